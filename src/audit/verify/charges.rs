//! Holds what payonce said of a key against the money that moved.

use super::citing::outcome_text;
use super::gap::Gap;
use super::reconcile::Reconciler;
use crate::audit::proof::ties::Tie;
use crate::audit::proof::{
    Belief, EDGE_MS, KeyHistory, Payment, Period, Reading, RowStatus, Shown,
};
use crate::audit::report::{FindingKind, RowUse};
use crate::payment::{Kind, Status};

impl Reconciler<'_> {
    pub(super) fn check_charges(&mut self, history: &KeyHistory<'_>, reading: Option<&Reading>) {
        let is_in_range = history.is_in_range();
        if !is_in_range
            && !history
                .own
                .live()
                .any(|payment| self.is_ours_to_explain(payment, history))
        {
            return;
        }
        let shown = reading.map(|reading| reading.show(history));
        self.check_double_charge(history, shown.as_ref());
        if let Some(late) = history
            .late_success()
            .filter(|_| is_in_range && history.own.succeeded().next().is_none())
        {
            self.find(FindingKind::UnexpectedCharge, history, || {
                format!(
                    "After another final had been told, the gateway said {}.",
                    outcome_text(late.status, late.payment_id)
                )
            });
        }
        let Some((reading, shown)) = reading.zip(shown) else {
            return;
        };
        let has_bounced =
            history.own.live().next().is_none() && history.status() == Some(Status::Succeeded);
        if matches!(shown, Shown::Contradiction) && !has_bounced {
            self.gap(Gap::ContradictoryRows);
        } else if is_in_range {
            self.check_outcome(history, reading, &shown);
        }
        match history.is_known() {
            true if is_in_range => self.check_amounts(history, reading),
            true => {}
            false => self.check_rows_alone(history),
        }
    }

    fn gap(&mut self, gap: Gap) {
        self.usage = self.usage.max(RowUse::Unexplained);
        self.tally.gap(gap);
    }

    fn is_ours_to_explain(&self, payment: &Payment<'_>, history: &KeyHistory<'_>) -> bool {
        self.basis.has_in_period(payment.time) && (history.is_known() || !payment.row.is_skipped)
    }

    fn check_double_charge(&mut self, history: &KeyHistory<'_>, shown: Option<&Shown<'_>>) {
        let detail = match (shown, history.payments_in_journal()) {
            (Some(Shown::Several(count)), _) => {
                format!("The ledger has {count} payments for this key.")
            }
            (_, count @ 2..) => format!("The journal has {count} payments for this key."),
            (Some(Shown::Other(payment)), _) if history.status() == Some(Status::Succeeded) => {
                format!(
                    "The ledger has the payment {} for this key, and the gateway answered with another.",
                    payment.row.id
                )
            }
            _ => return,
        };
        self.find(FindingKind::DoubleCharge, history, || {
            match history.lives().nth(1) {
                Some(_) => format!("{detail} The key was used again after its record had expired."),
                None => detail,
            }
        });
    }

    fn check_outcome(&mut self, history: &KeyHistory<'_>, reading: &Reading, shown: &Shown<'_>) {
        let is_charged = history.own.succeeded().next().is_some();
        let is_pending = !is_charged && history.own.live().next().is_some();
        let was_anothers = (history.deliveries.iter()).any(|it| self.basis.is_anothers(it.source));
        match history.belief {
            Some(belief) if !belief.status.is_final() => {}
            Some(_) if is_pending => self.tally.gap(Gap::PendingInLedger),
            // The hold was granted or not, and has been given up since.
            Some(_) if matches!(shown, Shown::EndedHold) => {}
            Some(belief) if belief.status == Status::Succeeded && is_charged => {}
            Some(belief) if belief.status == Status::Succeeded => {
                self.check_missing_charge(history, reading, belief)
            }
            Some(_) if was_anothers => {}
            Some(Belief { status, .. }) if is_charged => {
                self.find(FindingKind::UnexpectedCharge, history, || {
                    format!("The reply was {status}, but the ledger shows that money moved.")
                })
            }
            Some(belief) => self.check_no_charge(history, reading, belief),
            None if was_anothers && !is_charged && self.basis.first_offsets.is_some() => {
                self.tally.gap(Gap::BeforePayonce)
            }
            None if was_anothers => {}
            None if is_charged => self.check_unsent_charge(history),
            None if is_pending => self.gap(Gap::UntracedRow),
            None => {}
        }
    }

    /// The command may be a late retry of a charge that is older than what was read of the journal.
    fn check_unsent_charge(&mut self, history: &KeyHistory<'_>) {
        let journal_from_ms = self.basis.journal_from_ms;
        let journal_would_know = |payment: &Payment<'_>| {
            journal_from_ms == 0
                || (payment.time)
                    .is_some_and(|time| time.from_ms >= journal_from_ms.saturating_add(EDGE_MS))
        };
        if history.own.succeeded().any(journal_would_know) {
            self.find(FindingKind::UnexpectedCharge, history, || {
                "payonce never sent this command, but the ledger shows that money moved.".into()
            });
        } else if !history
            .own
            .succeeded()
            .all(|it| self.basis.begins_after(it.time))
        {
            self.gap(Gap::UntracedRow);
        }
    }

    fn check_amounts(&mut self, history: &KeyHistory<'_>, reading: &Reading) {
        let Some(asked) = history
            .money()
            .filter(|_| history.kind() != Some(Kind::Cancel))
        else {
            return;
        };
        // A key that was used again may stand for another payment each time.
        let is_reused = history.lives().count() != 1;
        let was_ever_asked = |money| history.commands().any(|(_, it)| it.money == Some(money));
        let wrong = (history
            .own
            .live()
            .filter(|it| !reading.is_amount_misread(it.row, asked)))
        .filter_map(|payment| payment.row.money)
        .filter(|booked| *booked != asked && !(is_reused && was_ever_asked(*booked)));
        if let Some(booked) = wrong.min_by_key(|money| (money.currency, money.amount)) {
            self.find(FindingKind::WrongAmount, history, || {
                format!("The command asked for {asked}, and the ledger has {booked}.")
            });
        }
    }

    fn check_missing_charge(
        &mut self,
        history: &KeyHistory<'_>,
        reading: &Reading,
        belief: Belief<'_>,
    ) {
        let said = outcome_text(belief.status, belief.payment_id);
        let kind = history.kind().unwrap_or(Kind::Charge);
        let is_its =
            |payment: &Payment<'_>| payment.row.ids().any(|id| Some(id) == belief.payment_id);
        let lack = match history.own.payments.iter().any(is_its) {
            true => Ok("shows it as failed"),
            // It moves no money, so a ledger need not have it.
            false
                if history.command.is_some()
                    && history.money().is_none()
                    && !reading.lists_surely(kind) =>
            {
                return;
            }
            // The journal has the time of the import, and the charge may be of any age.
            false if history.is_imported() && reading.lists(kind) => Err(Gap::BeforePayonce),
            false => (reading
                .should_have(kind, belief.period)
                .map(|()| "has no such payment"))
            .map_err(Gap::from),
        };
        match lack {
            Ok(lack) => self.find(FindingKind::MissingCharge, history, || {
                format!("The reply was {said}, but the ledger {lack}.")
            }),
            Err(gap) => self.tally.gap(gap),
        }
    }

    /// A key that was declined or has failed is borne out only by a ledger that would show its payment.
    fn check_no_charge(&mut self, history: &KeyHistory<'_>, reading: &Reading, belief: Belief<'_>) {
        let Some(payment) = history
            .kind()
            .zip(history.money())
            .filter(|_| !history.is_imported())
        else {
            return;
        };
        let has_its_row = (history.own.payments.iter()).any(|it| it.status == RowStatus::Failed);
        if has_its_row && belief.last_send_ms.is_none() {
            return;
        }
        // A call that had no answer may have been booked later. The margins allow for clocks.
        let Period {
            from_ms: begun_ms,
            until_ms: settled_ms,
        } = belief.period;
        let landed_ms =
            (belief.last_send_ms).map_or(0, |ms| ms.saturating_add(reading.terms.lands_within_ms));
        let window = Period::new(
            settled_ms.min(begun_ms + EDGE_MS),
            begun_ms.max(landed_ms.min(settled_ms).saturating_sub(EDGE_MS)),
        );
        match reading.covers(history, payment, window, true) {
            Err(obstacle) => self.tally.gap(obstacle.into()),
            Ok(()) if reading.may_hide(history, payment.0, payment.1) => {
                self.tally.gap(Gap::UnprovenAbsence)
            }
            Ok(()) => {}
        }
    }

    /// For rows that are tied to no key.
    fn check_rows_alone(&mut self, history: &KeyHistory<'_>) {
        let basis = self.basis;
        let command_would_show = |payment: &&Payment<'_>| {
            let shows_from_ms = basis.commands_from_ms.saturating_add(basis.max_age_ms);
            basis.commands_from_ms == 0
                || payment
                    .time
                    .is_some_and(|time| time.from_ms >= shows_from_ms)
        };
        // With no key in the row, only an outcome's payment id can tie it to a command.
        let could_be_tied = |Payment { row, time, .. }: &Payment<'_>| {
            let is_before = |ms| time.is_some_and(|time| time.until_ms + EDGE_MS < ms);
            row.bare_key().is_some() || basis.untied_from_ms.is_none_or(is_before)
        };
        let ours = history
            .own
            .live()
            .filter(|it| self.is_ours_to_explain(it, history));
        if ours.clone().all(|payment| payment.row.is_refund()) {
            self.gap(Gap::UntracedRefund);
        } else if ours.filter(command_would_show).any(could_be_tied) {
            self.find(FindingKind::UnexpectedCharge, history, || {
                "The ledger has a payment that no command accounts for.".into()
            });
        } else {
            self.gap(Gap::UntracedRow);
        }
    }

    /// Gives each of the key's rows its one use, and counts the money that no delivery did.
    pub(super) fn account_for_rows(&mut self, history: &KeyHistory<'_>, reading: Option<&Reading>) {
        let (basis, is_known) = (self.basis, history.is_known());
        let is_counted_by_time =
            history.deliveries.is_empty() && !(is_known && basis.begins_at_offsets);
        for payment in history.own.payments.iter().filter(|it| it.tie != Tie::Copy) {
            let usage = self
                .left_out(payment, history, reading)
                .unwrap_or(self.usage);
            let has_moved =
                payment.status == RowStatus::Succeeded && basis.has_in_period(payment.time);
            if is_counted_by_time && has_moved && !usage.is_left_out() {
                self.tally.count_payment(payment);
            }
            self.tally.rows.add(payment.row, usage);
        }
        for payment in &history.related.payments {
            let (row, is_in_period) = (payment.row, basis.has_in_period(payment.time));
            // A row that names its key surely is no other key's.
            let may_be_anothers = !is_known || row.is_refund() || payment.tie >= Tie::Reference;
            let usage = match self.left_out(payment, history, reading) {
                Some(usage) => usage,
                None if is_in_period
                    && may_be_anothers
                    && reading.is_some_and(|it| it.may_be_a_double(payment, history)) =>
                {
                    self.tally.gap(if row.is_refund() {
                        Gap::UntracedRefund
                    } else {
                        Gap::Lookalike
                    });
                    RowUse::Unexplained
                }
                None if is_known => RowUse::Related,
                None => RowUse::Bookkeeping,
            };
            if row.is_refund() && payment.status == RowStatus::Succeeded && is_in_period {
                self.tally.count_refund(row);
            }
            self.tally.rows.add(row, usage);
        }
        for row in history.own.repeats.iter().chain(&history.related.repeats) {
            self.tally.rows.add(row, RowUse::Repeated);
        }
    }

    /// Why the row is left out, if it is. One that is tied to a key never is.
    fn left_out(
        &mut self,
        payment: &Payment<'_>,
        history: &KeyHistory<'_>,
        reading: Option<&Reading>,
    ) -> Option<RowUse> {
        if history.is_known() {
            None
        } else if payment.row.is_skipped {
            Some(RowUse::Skipped)
        } else if !payment.status.is_live() {
            Some(RowUse::MovedNoMoney)
        } else if self.basis.has_in_period(payment.time) {
            None
        } else if payment.row.needs_a_command()
            && reading.is_some_and(|it| it.is_time_in_doubt(payment.row))
        {
            self.tally.gap(Gap::TimeInDoubt);
            Some(RowUse::Unexplained)
        } else {
            Some(RowUse::OutsideRange)
        }
    }
}
