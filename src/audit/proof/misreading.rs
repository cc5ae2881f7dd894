//! Ways in which a whole file disagrees with payonce, so that it is more likely misread than right.

use itertools::{Itertools, chain};

use super::survey::{Comparison, FileSurvey, LARGEST_SHIFT, ZONE_STEP_MS};
use super::{LedgerFile, MINUTE_MS};
use crate::payment::{Currency, Money};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Misreading {
    /// Most amounts differ so, or all. The currency is one of those in which it shows.
    Unit(Comparison, Currency, bool),
    /// Every payment that was asked in this currency is listed in another.
    Currency(Currency),
    /// Most times are later by about so many zone steps.
    Time(i64),
    Ids,
}

impl Misreading {
    pub fn all_in(survey: &FileSurvey, file: &LedgerFile) -> Vec<Self> {
        if file.is_listing {
            return Vec::new();
        }
        let comparisons = || survey.amounts.keys().copied();
        // Where a currency has no minor unit, the two readings are the same.
        let telling = (survey.amounts.iter()).filter(|((currency, _), _)| currency.exponent() > 0);
        let total: u64 = telling.clone().map(|(_, count)| count).sum();
        let count = |wanted| -> u64 {
            let such = telling.clone().filter(|((_, it), _)| *it == wanted);
            such.map(|(_, count)| count).sum()
        };
        let unit = (telling.clone().filter(|_| file.export.is_none()))
            .filter(|((_, it), _)| matches!(it, Comparison::Smaller | Comparison::Larger))
            .find(|((_, it), _)| 2 * count(*it) > total)
            .map(|(&(currency, it), _)| Self::Unit(it, currency, count(it) == total));

        let is_foreign = |comparison| match comparison {
            Comparison::Converted => true,
            comparison => comparison == Comparison::OtherCurrency && file.is_currency_assumed,
        };
        let currencies = (comparisons().map(|(currency, _)| currency).dedup())
            .filter(|wanted| comparisons().all(|(of, it)| of != *wanted || is_foreign(it)));

        let shifted = survey.shifts.iter().filter(|(steps, _)| **steps != 0);
        let on_time = survey.shifts.get(&0).copied().unwrap_or(0);
        let is_most = shifted.clone().map(|(_, count)| count).sum::<u64>() >= on_time;
        let usual = shifted.max_by_key(|(_, count)| **count).filter(|_| is_most);
        let time = usual.map(|(steps, _)| Self::Time(*steps));

        let ids = (survey.id_sorts.is_empty() && survey.other_ids > 1).then_some(Self::Ids);
        chain!(unit, currencies.map(Self::Currency), time, ids).collect()
    }

    pub fn explains(self, booked: Money, asked: Money) -> bool {
        match self {
            Self::Unit(comparison, ..) => Comparison::of(booked, asked) == comparison,
            Self::Currency(currency) => asked.currency == currency,
            Self::Time(_) | Self::Ids => false,
        }
    }

    pub fn describe(self, file: &LedgerFile) -> String {
        let what = match self {
            Self::Unit(comparison, currency, is_all) => {
let how_many = if is_all { "every" } else { "the usual" };
                let times = 10_u64.pow(currency.exponent());
                let (way, unit) = match comparison {
                    Comparison::Smaller => ("smaller", "major"),
                    _ => ("larger", "minor"),
                };
                format!("{how_many} amount is {times} times {way} than its command's: try `--amounts {unit}`")
            }
            Self::Currency(currency) if file.is_currency_assumed => {
                format!("no payment in {currency} is read as one: try `--currency {currency}`")
            }
            Self::Currency(currency) => format!(
                "every payment in {currency} is listed in another currency: export the amount that the \
                 customer paid, and name it with `--column amount=NAME --column currency=NAME`"
            ),
            Self::Time(steps) => describe_shift(steps, file),
            Self::Ids => "no payment has the id that the gateway gave: check that the file is of this account, and which column `--column id=NAME` should name".into(),
        };
        format!("In {}, {what}.", file.name)
    }
}

fn describe_shift(steps: i64, file: &LedgerFile) -> String {
    let (sign, way) = if steps < 0 {
        ('-', "earlier")
    } else {
        ('+', "later")
    };
    let minutes = steps.unsigned_abs() * ZONE_STEP_MS / MINUTE_MS;
    let distance = format!("{:02}:{:02}", minutes / 60, minutes % 60);
    let hours = format!("{distance} hours");
    let (distance, advice) = match file.is_zone_stated {
        _ if steps.abs() > LARGEST_SHIFT => ("more than a day", "check `--date-order`".into()),
        true => (&*hours, "check `--time-zone`".into()),
        false => (&*hours, format!("try `--time-zone {sign}{distance}`")),
    };
    format!(
        "times are {distance} {way} than the calls were: {advice}, or read no times with `--column created=`"
    )
}
