//! Gives each row of a key its one use, and counts the money that no delivery did.

use super::gap::Gap;
use super::reconcile::Reconciler;
use crate::audit::proof::{KeyHistory, Payment, Reading, RowStatus, Tie};
use crate::audit::report::{FindingKind, RowUse};
use crate::payment::Kind;

impl Reconciler<'_> {
    pub(super) fn account_for_rows(&mut self, history: &KeyHistory<'_>, reading: Option<&Reading>) {
        let (basis, is_known, own_usage) = (self.basis, history.is_known(), self.usage);
        let is_counted_by_time =
            history.deliveries.is_empty() && !(is_known && basis.begins_at_offsets);
        for payment in history.own.payments.iter().filter(|it| it.tie != Tie::Copy) {
            let untied = reading.filter(|_| !is_known);
            let usage =
                (untied.and_then(|reading| self.left_out(payment, reading))).unwrap_or(own_usage);
            let has_moved =
                payment.status == RowStatus::Succeeded && basis.has_in_period(payment.time);
            if is_counted_by_time && has_moved && !usage.is_left_out() {
                self.tally.count_payment(payment);
            }
            self.tally.rows.add(payment.row, usage);
        }
        if let Some(reading) = reading {
            let was_refunded = reading.follow_ups.has(Kind::Refund, history);
            for payment in &history.related.payments {
                let usage = match is_known {
                    true => self.use_of_related(payment, history, reading, was_refunded),
                    false => (self.left_out(payment, reading)).unwrap_or_else(|| {
                        self.unless_a_double(payment, reading, RowUse::Bookkeeping)
                    }),
                };
                self.tally.rows.add(payment.row, usage);
            }
        }
        for row in history.own.repeats.iter().chain(&history.related.repeats) {
            self.tally.rows.add(row, RowUse::Repeated);
        }
    }

    /// For a row that is tied to the key, and is not its payment.
    fn use_of_related(
        &mut self,
        payment: &Payment<'_>,
        history: &KeyHistory<'_>,
        reading: &Reading,
        was_refunded: bool,
    ) -> RowUse {
        let (row, is_in_period) = (payment.row, self.basis.has_in_period(payment.time));
        let has_moved = payment.status == RowStatus::Succeeded && is_in_period;
        if row.takes_money() && payment.status.is_live() && (is_in_period || history.is_in_range())
        {
            return self.use_of_capture(payment, history, has_moved);
        }
        if row.is_refund() && has_moved {
            self.tally.count_refund(row);
        }
        // Any other row that names its key surely is no other key's.
        let may_be_anothers = match row.is_refund() {
            true => !reading.is_by_hand(payment, history, was_refunded),
            false => payment.tie >= Tie::Reference,
        };
        match may_be_anothers {
            true => self.unless_a_double(payment, reading, RowUse::Related),
            false => RowUse::Related,
        }
    }

    /// For money that was taken from the key's hold, with no command found for that.
    fn use_of_capture(
        &mut self,
        payment: &Payment<'_>,
        history: &KeyHistory<'_>,
        has_moved: bool,
    ) -> RowUse {
        if has_moved {
            self.tally.count_payment(payment);
        }
        if payment.status != RowStatus::Succeeded || !self.could_be_tied(payment) {
            self.tally.gap(Gap::UntracedRow);
            return RowUse::Unexplained;
        }
        self.find(FindingKind::UnexpectedCharge, history, || {
            let id = payment.row.operation_id.unwrap_or(payment.row.id);
            format!("Money was taken from this hold as {id}, and no capture accounts for that.")
        });
        RowUse::Finding
    }

    fn unless_a_double(
        &mut self,
        payment: &Payment<'_>,
        reading: &Reading,
        usage: RowUse,
    ) -> RowUse {
        // A second charge may come just after the range ends.
        if self.basis.begins_after(reading.time_of(payment)) || !reading.may_be_a_double(payment) {
            return usage;
        }
        self.tally.gap(match payment.row.is_refund() {
            true => Gap::UntracedRefund,
            false => Gap::Lookalike,
        });
        RowUse::Unexplained
    }

    /// The use of a row that is tied to no key, unless it moved money within the range.
    fn left_out(&mut self, payment: &Payment<'_>, reading: &Reading) -> Option<RowUse> {
        if payment.row.is_skipped {
            Some(RowUse::Skipped)
        } else if !payment.status.is_live() {
            Some(RowUse::MovedNoMoney)
        } else if self.basis.has_in_period(payment.time) {
            None
        } else if payment.row.needs_a_command()
            && (reading.is_time_in_doubt(payment.row)
                || self.basis.has_in_period(reading.time_of(payment)))
        {
            self.tally.gap(Gap::TimeInDoubt);
            Some(RowUse::Unexplained)
        } else {
            Some(self.unless_a_double(payment, reading, RowUse::OutsideRange))
        }
    }
}
