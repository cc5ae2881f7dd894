//! Adds up what the keys showed, and makes the report.

use std::collections::BTreeMap;

use itertools::chain;
use smart_default::SmartDefault;

use super::accounting::Accounting;
use super::basis::Basis;
use super::gap::Gap;
use super::timeline::Counter;
use crate::audit::proof::{KeyHistory, LedgerFile, Payment, Row, RowKind, Seen};
use crate::audit::report::{
    Counts, Coverage, Finding, FindingCount, FindingKind, RepeatedReference, Report, Sum, Total,
    Verdict, timestamp,
};
use crate::payment::{Currency, Kind, Money};

/// For each kind and thread, so that a flood of one kind hides no other.
const MOST_KEPT: usize = Report::MOST_LISTED / 4;

#[derive(Default)]
pub struct Tally {
    findings: BTreeMap<FindingKind, Listed<Finding>>,
    references: Listed<RepeatedReference>,
    gaps: BTreeMap<Gap, u64>,
    sums: BTreeMap<Currency, [Sum; 4]>,
    counts: Counts,
    timeline: Counter,
    pub rows: Accounting,
}

/// How many there are, and those that are kept.
#[derive(SmartDefault)]
struct Listed<T>(u64, Vec<T>);

impl<T> Listed<T> {
    fn add(&mut self, most: usize, make: impl FnOnce() -> T) {
        self.0 += 1;
        self.1.extend((self.1.len() < most).then(make));
    }

    fn merge(&mut self, other: Self) {
        self.0 += other.0;
        self.1.extend(other.1);
    }
}

#[derive(Clone, Copy)]
enum Column {
    Charged,
    Transferred,
    Refunded,
    DuplicatesStopped,
}

impl Column {
    fn of(kind: Kind) -> Option<Self> {
        match kind {
            Kind::Charge | Kind::Capture => Some(Self::Charged),
            Kind::Transfer => Some(Self::Transferred),
            Kind::Refund => Some(Self::Refunded),
            Kind::Authorize | Kind::Cancel | Kind::Custom => None,
        }
    }

    fn of_row(row: &Row<'_>) -> Option<Self> {
        match row.kind {
            _ if row.is_refund() => Some(Self::Refunded),
            RowKind::Operation(kind) => Self::of(kind),
            RowKind::Payout => Some(Self::Transferred),
            _ => Some(Self::Charged),
        }
    }
}

impl Tally {
    pub fn gap(&mut self, gap: Gap) {
        *self.gaps.entry(gap).or_default() += 1;
    }

    pub fn find(&mut self, kind: FindingKind, make: impl FnOnce() -> Finding) {
        self.findings.entry(kind).or_default().add(MOST_KEPT, make);
    }

    pub fn list_reference(&mut self, make: impl FnOnce() -> RepeatedReference) {
        self.references.add(Report::MOST_LISTED / 10, make);
    }

    /// Counts a key that has a delivery in the range.
    pub fn count_key(&mut self, history: &KeyHistory<'_>, basis: &Basis, by_ledger: bool) {
        self.counts.deliveries += history.deliveries_in_range().count() as u64;
        let booked = history.own.succeeded();
        let Some((first, asked)) = history.command else {
            return booked.for_each(|payment| self.count_payment(payment));
        };
        self.counts.keys += 1;
        let is_believed = history.has_succeeded();
        let charges = match by_ledger {
            true => booked.clone().count(),
            false => usize::from(is_believed),
        };
        // A payment belongs to the range of its first delivery, so that ranges add up.
        let is_late_retry =
            history.belief.is_none() && booked.clone().all(|it| basis.begins_after(it.time));
        let is_first = match first.seen {
            Seen::InRange | Seen::OutOfRange => first.seen == Seen::InRange,
            Seen::InRecord | Seen::InImport => {
                booked.clone().any(|it| basis.has_in_period(it.time))
            }
        };
        if is_first && !is_late_retry {
            self.count_charges(first.arrived_ms, charges as u64);
            if by_ledger {
                booked.for_each(|payment| self.add(Column::of(asked.kind), payment.row.money));
            } else if is_believed {
                self.add(Column::of(asked.kind), asked.money);
            }
        }
        let copies = (history.deliveries.iter()).filter(|delivered| {
            (delivered.asked).is_some_and(|copy| copy.fingerprint == asked.fingerprint)
        });
        let duplicates = (copies.skip(charges.max(1))).filter(|_| charges > 0 || is_believed);
        for duplicate in duplicates.filter(|delivered| delivered.seen == Seen::InRange) {
            self.counts.duplicates_stopped += 1;
            self.timeline.add(duplicate.arrived_ms, 0, 1);
            self.add(Some(Column::DuplicatesStopped), asked.money);
        }
    }

    /// Counts money that moved in the range, though no delivery there asked for it.
    pub fn count_payment(&mut self, Payment { row, time, .. }: &Payment<'_>) {
        self.count_charges(time.map_or(0, |time| time.from_ms), 1);
        self.add(Column::of_row(row), row.money);
    }

    /// Counts a payment that another key's row bears out.
    pub fn count_command(&mut self, history: &KeyHistory<'_>) {
        if let Some((first, asked)) = history.command.filter(|(it, _)| it.seen == Seen::InRange) {
            self.count_charges(first.arrived_ms, 1);
            self.add(Column::of(asked.kind), asked.money);
        }
    }

    /// Counts a refund of one of our payments that was made without payonce.
    pub fn count_refund(&mut self, row: &Row<'_>) {
        self.add(Some(Column::Refunded), row.money);
    }

    fn count_charges(&mut self, at_ms: u64, count: u64) {
        self.counts.charges += count;
        self.timeline.add(at_ms, count, 0);
    }

    fn add(&mut self, column: Option<Column>, money: Option<Money>) {
        if let Some((column, Money { amount, currency })) = column.zip(money) {
            self.sums.entry(currency).or_default()[column as usize] += Sum::of(amount);
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (kind, more) in other.findings {
            self.findings.entry(kind).or_default().merge(more);
        }
        for (gap, more) in other.gaps {
            *self.gaps.entry(gap).or_default() += more;
        }
        for (currency, more) in other.sums {
            let sums = self.sums.entry(currency).or_default().iter_mut();
            sums.zip(more).for_each(|(sum, more)| *sum += more);
        }
        self.references.merge(other.references);
        self.rows.merge(other.rows);
        self.counts.deliveries += other.counts.deliveries;
        self.counts.keys += other.counts.keys;
        self.counts.charges += other.counts.charges;
        self.counts.duplicates_stopped += other.counts.duplicates_stopped;
        self.timeline.merge(other.timeline);
    }

    pub fn into_report(
        self,
        basis: &Basis,
        files: &[LedgerFile],
        misreadings: Vec<String>,
    ) -> Report {
        let counted = (self.gaps.iter()).map(|(gap, count)| format!("{}: {count}.", gap.text()));
        let gaps = Vec::from_iter(chain!(basis.unread.clone(), misreadings, counted));
        let finding_counts = (self.findings.iter())
            .map(|(&kind, &Listed(count, _))| FindingCount { kind, count })
            .collect();
        let mut findings: Vec<_> = self.findings.into_values().flat_map(|it| it.1).collect();
        findings.sort_by(|a, b| order(a).cmp(&order(b)));
        findings.truncate(Report::MOST_LISTED);
        let Listed(repeated_reference_count, mut references) = self.references;
        references.sort_by(|a, b| (&a.account, &a.reference).cmp(&(&b.account, &b.reference)));
        let total = |(currency, sums): (_, [Sum; 4])| Total {
            currency,
            charged: sums[Column::Charged as usize],
            transferred: sums[Column::Transferred as usize],
            refunded: sums[Column::Refunded as usize],
            duplicates_stopped: sums[Column::DuplicatesStopped as usize],
        };
        Report {
            verdict: match (findings.is_empty(), gaps.is_empty()) {
                (false, _) => Verdict::Fail,
                (true, false) => Verdict::Incomplete,
                (true, true) => Verdict::Pass,
            },
            findings,
            finding_counts,
            repeated_references: references,
            repeated_reference_count,
            gaps,
            totals: self.sums.into_iter().map(total).collect(),
            rows: self.rows.counts(),
            counts: self.counts,
            timeline: self.timeline.finish(),
            coverage: Coverage {
                checked_at: timestamp(basis.terms.now_ms),
                from: basis.from_ms.map(timestamp),
                to: basis.to_ms.map(timestamp),
                topics: basis.topics.clone(),
                ledgers: self.rows.summaries(files),
            },
        }
    }
}

fn order(it: &Finding) -> impl Ord {
    let key = (&it.account, &it.idempotency_key);
    (it.kind, key, &it.payment_ids, &it.offsets)
}
