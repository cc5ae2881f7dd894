//! The rows of one file that might be the payment of a key which seems to have none.

use super::period::Periods;
use super::row::Fit;
use super::{KeyHistory, Period, Row, RowKind, RowStatus, Tie};
use crate::payment::{Currency, Kind, Money};

#[derive(Default)]
pub(super) struct Unexplained {
    /// When rows were booked that a command of this type might have left.
    by_amount: Periods<(Kind, Money)>,
    by_currency: Periods<(Kind, Option<Currency>)>,
    /// When payments were booked that name no key, and no order that is known.
    pub nameless: Times,
    /// The same for those with a key that payonce does not know.
    pub strangers: Times,
    /// The same for payouts and voids, which may be how the gateway lists a transfer or a refund.
    pub outgoing: Times,
}

/// Once finished, none overlaps another.
#[derive(Default)]
pub(super) struct Times(Vec<Period>);

impl Times {
    fn finish(&mut self) {
        self.0.sort_unstable();
        self.0.dedup_by(|next, kept| {
            let overlaps = next.overlaps(*kept);
            kept.join(if overlaps { *next } else { Period::NEVER });
            overlaps
        });
    }

    pub fn has_any_in(&self, period: Period) -> bool {
        let first = self.0.partition_point(|it| it.until_ms < period.from_ms);
        self.0.get(first).is_some_and(|it| it.overlaps(period))
    }
}

/// Each unexplained row of the history. A row is explained only as the one payment of a key, or by a
/// key that it names in full.
pub(super) fn rows_of<'a>(history: &KeyHistory<'a>) -> impl Iterator<Item = (&'a Row<'a>, Tie)> {
    let (is_known, is_sole) = (history.is_known(), history.own.live().nth(1).is_none());
    let own = (history.own.live()).filter(move |it| {
        let is_its = is_sole && is_known && it.row.money == history.money();
        (it.tie > Tie::Key && !is_its) || (it.tie == Tie::Contested && history.open.is_some())
    });
    let related = (history.related.payments.iter()).filter(|it| {
        it.status.is_live() || (is_void(it.row) && it.row.status == RowStatus::EndedHold)
    });
    (own.chain(related).map(|payment| (payment.row, payment.tie)))
        .filter(move |(row, _)| is_known || !row.is_skipped)
}

fn is_void(row: &Row<'_>) -> bool {
    row.kind == RowKind::Operation(Kind::Cancel)
}

impl Unexplained {
    pub fn note(&mut self, row: &Row<'_>, tie: Tie, is_tied: bool) {
        let time = row.time.unwrap_or(Period::ALWAYS);
        // The label of such a row may be as wrong as its key.
        let may_be_any = !is_tied && row.needs_a_command();
        for kind in Kind::ALL {
            if let Some(money) = row.money.filter(|_| may_be_any || row.fit(kind) != Fit::No) {
                self.by_amount.note((kind, money), time);
            }
            if row.fit(kind) == Fit::Yes {
                let currency = row.money.map(|money| money.currency);
                self.by_currency.note((kind, currency), time);
            }
        }
        let times = match row.bare_key() {
            _ if is_tied || tie == Tie::Shared => return,
            None if may_be_any => &mut self.nameless,
            Some(_) if may_be_any => &mut self.strangers,
            _ if row.kind == RowKind::Payout || is_void(row) => &mut self.outgoing,
            _ => return,
        };
        times.0.push(time);
    }

    pub fn merge(&mut self, other: Self) {
        self.nameless.0.extend(other.nameless.0);
        self.strangers.0.extend(other.strangers.0);
        self.outgoing.0.extend(other.outgoing.0);
        self.by_amount.merge(other.by_amount);
        self.by_currency.merge(other.by_currency);
    }

    pub fn finish(&mut self) {
        self.nameless.finish();
        self.strangers.finish();
        self.outgoing.finish();
    }

    /// Whether a row of that period has this amount, or may have been converted from it.
    /// Unless `are_amounts_right`, any amount may be this one misread.
    pub fn has_amount(
        &self,
        (kind, money): (Kind, Money),
        period: Period,
        are_amounts_right: bool,
    ) -> bool {
        let is_cleared = |currency| are_amounts_right && currency == Some(money.currency);
        let mut others = (self.by_currency.iter())
            .filter(|((of, currency), _)| *of == kind && !is_cleared(*currency));
        self.by_amount.overlaps(&(kind, money), period)
            || others.any(|(_, rows)| rows.overlaps(period))
    }
}
