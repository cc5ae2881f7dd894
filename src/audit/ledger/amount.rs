//! Amounts as they are written, turned into minor units exactly or not at all.

use itertools::{Itertools, chain};

use crate::input::{ROUNDED_BY_SPREADSHEET, is_rounded_by_spreadsheet};
use crate::payment::{Currency, Inexact, times_power_of_ten};

const NOT_AN_AMOUNT: &str = "is not an amount such as 1999, 19.99 or -1.234,50 EUR";
const NO_UNIT: &str = "looks like major units: give --amounts major, or --amounts minor if not";
const TOO_FINE: &str = "is not a whole number of the currency's minor units, and is never \
    rounded: check --amounts and --decimal-mark";
/// Marks that only ever stand between thousands.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];
const MINUSES: [char; 3] = ['-', '−', '–'];

#[rustfmt::skip]
const SYMBOLS: [(&str, &str); 22] = [
    ("$", "USD CAD AUD NZD SGD HKD MXN ARS CLP COP TWD UYU DOP JMD"), ("¥", "JPY CNY"),
    ("￥", "JPY CNY"), ("kr", "SEK NOK DKK ISK"), ("€", "EUR"), ("£", "GBP"), ("US$", "USD"),
    ("CA$", "CAD"), ("A$", "AUD"), ("AU$", "AUD"), ("NZ$", "NZD"), ("HK$", "HKD"), ("S$", "SGD"),
    ("MX$", "MXN"), ("R$", "BRL"), ("₹", "INR"), ("₩", "KRW"), ("₪", "ILS"), ("₺", "TRY"),
    ("zł", "PLN"), ("Kč", "CZK"), ("円", "JPY"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Unit {
    /// 1999 is 19.99 USD
    Minor,
    /// 19.99 is 19.99 USD
    Major,
}

/// A decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mark {
    #[value(alias = ".", alias = "dot")]
    Point,
    #[value(alias = ",")]
    Comma,
}

impl Mark {
    fn letter(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    fn other(self) -> Self {
        match self {
            Self::Point => Self::Comma,
            Self::Comma => Self::Point,
        }
    }
}

/// What the digits alone say about the decimal mark.
#[derive(Clone, Copy)]
pub enum Form {
    Unmarked,
    Shows(Mark),
    /// As in 1,234, where this mark could be either.
    Ambiguous(Mark),
}

#[derive(Clone, Copy)]
pub struct Amount<'a> {
    pub is_negative: bool,
    pub form: Form,
    number: &'a str,
    /// A currency's code or symbol, or nothing.
    label: &'a str,
}

impl<'a> Amount<'a> {
    pub fn parse(text: &'a str) -> Result<Self, &'static str> {
        let is_digit = |letter: char| letter.is_ascii_digit();
        let mut amount = Self {
            is_negative: false,
            form: Form::Unmarked,
            number: text,
            label: "",
        };
        if !text.is_empty() && has_only_digits(text) {
            return Ok(amount);
        }
        if is_rounded_by_spreadsheet(text) {
            return Err(ROUNDED_BY_SPREADSHEET);
        }
        let mut start = text.find(is_digit).ok_or(NOT_AN_AMOUNT)?;
        let end = text.rfind(is_digit).ok_or(NOT_AN_AMOUNT)? + 1;
        // The mark in `.50` belongs to the number, and the one in `kr.50` does not.
        let unmarked = text[..start].strip_suffix(['.', ',']);
        start -= usize::from(unmarked.is_some_and(|rest| !rest.ends_with(char::is_alphabetic)));
        let (before, after) = (&text[..start], &text[end..]);

        let is_sign = |letter: char| "+()".contains(letter) || MINUSES.contains(&letter);
        let signs: String = chain!(before.chars(), ['1'], after.chars())
            .filter(|letter| *letter == '1' || is_sign(*letter))
            .collect();
        amount.is_negative = match signs.replace(MINUSES, "-").as_str() {
            "1" | "+1" => false,
            "-1" | "1-" | "(1)" => true,
            _ => return Err(NOT_AN_AMOUNT),
        };
        let is_padding = |letter: char| is_sign(letter) || letter.is_whitespace() || letter == '\'';
        amount.label = match [before, after].map(|side| side.trim_matches(is_padding)) {
            [label, ""] | ["", label] => label,
            // As in `$19.99 CAD`.
            [symbol, code] if codes_of(symbol).is_some_and(|it| it.split(' ').contains(&code)) => {
                code
            }
            _ => return Err(NOT_AN_AMOUNT),
        };
        amount.number = &text[start..end];
        amount.form = form_of(amount.number);
        Ok(amount)
    }

    pub fn has_known_label(&self) -> bool {
        self.label.is_empty() || self.codes().is_some()
    }

    /// The currencies that the label can stand for.
    fn codes(&self) -> Option<&str> {
        codes_of(self.label).or_else(|| self.label.parse::<Currency>().ok().and(Some(self.label)))
    }

    /// The row's own currency must agree with the label. `assumed` is for rows that name none.
    pub fn currency(
        &self,
        named: Option<Currency>,
        assumed: Option<Currency>,
    ) -> Result<Currency, &'static str> {
        if self.label.is_empty() {
            return named.or(assumed).ok_or(
                "has no currency: give --currency CODE, or name its column with --column currency=NAME",
            );
        }
        let codes = self.codes().ok_or(NOT_AN_AMOUNT)?;
        let fits = |currency: &Currency| {
            (codes.split(' ')).any(|code| code.eq_ignore_ascii_case(currency.as_str()))
        };
        match named {
            Some(named) => (Some(named).filter(fits)).ok_or("is not in the row's currency"),
            None => (codes.parse().ok().or(assumed.filter(fits)))
                .ok_or("could be in several currencies: say which with --currency CODE"),
        }
    }

    /// The decimal mark of an ambiguous amount, if only one reading is a sum that can be paid.
    pub fn mark_by_currency(&self, unit: Option<Unit>, currency: Currency) -> Option<Mark> {
        let Form::Ambiguous(mark) = self.form else {
            return None;
        };
        // With no unit stated, 1.234 KWD may well be in major units.
        let as_decimal = self.minor_units(mark, unit.or(Some(Unit::Major)), currency);
        as_decimal.is_err().then_some(mark.other())
    }

    pub fn minor_units(
        &self,
        mark: Mark,
        unit: Option<Unit>,
        currency: Currency,
    ) -> Result<u64, &'static str> {
        let (whole, fraction) =
            (self.number.split_once(mark.letter())).unwrap_or((self.number, ""));
        if !has_only_digits(fraction)
            || !(has_only_digits(whole) || is_grouped(whole, mark.other()))
        {
            return Err(NOT_AN_AMOUNT);
        }
        let places = match unit {
            Some(Unit::Major) => currency.exponent() as usize,
            None if !fraction.is_empty() || !self.label.is_empty() => return Err(NO_UNIT),
            _ => 0,
        };
        let digits = whole.bytes().filter(u8::is_ascii_digit);
        let power = places as i64 - fraction.len() as i64;
        times_power_of_ten(digits.chain(fraction.bytes()), power).map_err(|cause| match cause {
            Inexact::TooFine => TOO_FINE,
            Inexact::TooLarge => "is too large for an amount",
        })
    }
}

fn codes_of(symbol: &str) -> Option<&'static str> {
    let symbol = symbol.trim_end_matches('.');
    let mut symbols = SYMBOLS.iter();
    symbols.find_map(|(known, codes)| known.eq_ignore_ascii_case(symbol).then_some(*codes))
}

fn form_of(number: &str) -> Form {
    let Some(index) = number.rfind(['.', ',']) else {
        return Form::Unmarked;
    };
    let (before, after) = (&number[..index], &number[index + 1..]);
    let last = if number[index..].starts_with('.') {
        Mark::Point
    } else {
        Mark::Comma
    };
    if before.contains(last.letter()) {
        Form::Shows(last.other())
    } else if after.len() == 3 && is_first_group(before) {
        Form::Ambiguous(last)
    } else {
        Form::Shows(last)
    }
}

fn has_only_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_first_group(text: &str) -> bool {
    matches!(text.as_bytes(), [b'1'..=b'9', rest @ ..] if rest.len() < 3 && rest.iter().all(u8::is_ascii_digit))
}

/// In threes, or as in India, where all groups but the last are pairs.
fn is_grouped(whole: &str, separator: Mark) -> bool {
    let mut groups =
        whole.split(|letter| letter == separator.letter() || SPACERS.contains(&letter));
    let has_digits = |group: &str, count| group.len() == count && has_only_digits(group);
    groups.next().is_some_and(is_first_group)
        && groups.next_back().is_some_and(|last| has_digits(last, 3))
        && (2..=3).any(|count| groups.clone().all(|group| has_digits(group, count)))
}
