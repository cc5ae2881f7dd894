//! Holds what payonce said of a key against the money that moved.

use super::citing::outcome_text;
use super::gap::Gap;
use super::reconcile::Reconciler;
use crate::audit::proof::{
    Absence, Belief, EDGE_MS, KeyHistory, Payment, Period, Reading, Row, RowKind, RowStatus, Shown,
};
use crate::audit::report::{FindingKind, RowUse};
use crate::payment::{Kind, Money};

impl Reconciler<'_> {
    pub(super) fn check_charges(&mut self, history: &KeyHistory<'_>, reading: Option<&Reading>) {
        let is_in_range = history.is_in_range();
        let is_ours = |payment: &Payment<'_>| self.is_ours_to_explain(payment, history);
        if !is_in_range && !history.own.live().any(is_ours) {
            return;
        }
        let shown = reading.map(|reading| reading.show(history));
        self.check_double_charge(history, shown.as_ref());
        if is_in_range
            && let Some(late) = history.late_success()
            && !history.own.has_success()
        {
            self.find(FindingKind::UnexpectedCharge, history, || {
                let said = outcome_text(late.status, late.payment_id);
                format!("After another final had been told, the gateway said {said}.")
            });
        }
        let Some((reading, shown)) = reading.zip(shown) else {
            return;
        };
        let has_bounced = !history.own.has_live() && history.has_succeeded();
        if matches!(shown, Shown::Contradiction) && !has_bounced {
            self.gap(Gap::ContradictoryRows);
        } else if is_in_range {
            self.check_outcome(history, reading, &shown);
        }
        match history.is_known() {
            true if is_in_range => self.check_amounts(history, reading),
            true => {}
            false => self.check_rows_alone(history, reading),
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
            // Some exports give each refund its charge's id.
            _ if !history.is_known() && history.own.live().all(|it| it.row.is_refund()) => return,
            (Some(Shown::Several(count)), _) => {
                format!("The ledger has {count} payments for this key.")
            }
            (_, count @ 2..) => format!("The journal has {count} payments for this key."),
            (Some(Shown::Other(payment)), _) if history.has_succeeded() => {
                format!(
                    "The ledger has the payment {} for this key, and the gateway answered with another.",
                    payment.row.id
                )
            }
            _ => return,
        };
        self.find(FindingKind::DoubleCharge, history, || {
            match history.is_reused {
                true => format!("{detail} The key was used again after its record had expired."),
                false => detail,
            }
        });
    }

    fn check_outcome(&mut self, history: &KeyHistory<'_>, reading: &Reading, shown: &Shown<'_>) {
        let is_charged = history.own.has_success();
        let is_pending = !is_charged && history.own.has_live();
        let was_anothers = (history.deliveries.iter()).any(|it| self.basis.is_anothers(it.source));
        if history.is_a_taken_hold() && !reading.follow_ups.has(Kind::Capture, history) {
            self.gap(Gap::TakenHold);
        }
        match reading.follow_ups.is_borne_out_by_hold(history) {
            Some(true) => return self.tally.count_command(history),
            Some(false) => return self.tally.gap(Gap::TypeNotInLedger),
            None => {}
        }
        let is_believed = history.has_succeeded();
        match history.belief {
            Some(belief) if !belief.status.is_final() => {}
            Some(_) if is_believed && has_used_its_hold(history, reading) => {}
            Some(_) if is_pending => self.tally.gap(Gap::PendingInLedger),
            // The hold was granted or not, and has been given up since.
            Some(_) if matches!(shown, Shown::EndedHold) => {}
            Some(_) if is_believed && is_charged && bears_out(history) => {}
            Some(belief) if is_believed => self.check_missing_charge(history, reading, belief),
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
        let is_before_range = |it: &Payment<'_>| self.basis.begins_after(it.time);
        if history.own.succeeded().any(journal_would_know) {
            self.find(FindingKind::UnexpectedCharge, history, || {
                "payonce never sent this command, but the ledger shows that money moved.".into()
            });
        } else if !history.own.succeeded().all(is_before_range) {
            self.gap(Gap::UntracedRow);
        }
    }

    fn check_amounts(&mut self, history: &KeyHistory<'_>, reading: &Reading) {
        let Some((_, command)) = history.command.filter(|(_, it)| it.kind != Kind::Cancel) else {
            return;
        };
        let Some(asked) = command.money else { return };
        let is_captured_part = |booked: Money| {
            booked.currency == asked.currency
                && booked.amount < asked.amount
                && reading.follow_ups.shows_its_captures(history)
        };
        // A key that was used again may stand for another payment each time.
        let may_differ = history.is_reused || history.lives().next().is_none();
        let is_wrong = |booked: Money| {
            booked != asked
                && !is_captured_part(booked)
                && !(may_differ && history.was_asked(command.kind, booked))
        };
        let wrong = (history.own.live().map(|payment| payment.row)).filter(|row| {
            row.money.is_some_and(is_wrong) && !reading.is_amount_misread(row, asked)
        });
        let (of_holds, wrong): (Vec<&Row>, Vec<&Row>) = wrong.partition(|row| {
            (reading.file_of(row)).has_amount_of_hold(row, command.kind, command.money)
        });
        if !of_holds.is_empty() {
            self.gap(Gap::TypeNotInLedger);
        }
        if let Some(booked) = wrong.iter().filter_map(|row| row.money).min() {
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
        let moves_no_money =
            kind == Kind::Cancel || (history.command.is_some() && history.money().is_none());
        // A refund that cannot be tied is only a gap, so the lack of it can be no more.
        let may_be_an_untraced_refund = kind == Kind::Refund
            && history.money().is_some_and(|money| {
                reading.may_hide(Absence {
                    history,
                    kind,
                    money,
                    window: belief.period,
                    is_decisive: false,
                })
            });
        let may_be_another_row = history.mention == Some(true)
            || history.own.has_live()
            || may_be_an_untraced_refund
            || (history.money())
                .is_some_and(|money| reading.may_have_untied((kind, money), belief.period));
        let takes_money = matches!(kind, Kind::Charge | Kind::Authorize | Kind::Capture);
        let lack = match history.has_row_with_its_id() {
            true if takes_money && reading.follow_ups.has(Kind::Cancel, history) => return,
            true => Ok("shows it as failed"),
            // It moves no money, so a ledger need not have it.
            false if moves_no_money && !reading.lists_surely(kind) => return,
            false if may_be_another_row => Err(Gap::UnprovenAbsence),
            false if reading.may_lack_with_its_hold(history) => Err(Gap::OutsideLedger),
            // The journal has the time of the import, and the charge may be of any age.
            false if history.is_imported() && reading.lists(kind) => Err(Gap::BeforePayonce),
            false => match reading.should_have(kind, belief.period) {
                Ok(()) => Ok("has no such payment"),
                Err(obstacle) => Err(obstacle.into()),
            },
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
        let payment = history.kind().zip(history.money());
        let Some((kind, money)) = payment.filter(|_| !history.is_imported()) else {
            return;
        };
        let has_its_row = (history.own.payments.iter()).any(|it| it.status == RowStatus::Failed);
        if has_its_row && belief.last_send_ms.is_none() {
            return;
        }
        // A call that had no answer may have been booked later. The margins allow for clocks.
        let (begun_ms, settled_ms) = (belief.period.from_ms, belief.period.until_ms);
        let landed_ms =
            (belief.last_send_ms).map_or(0, |ms| ms.saturating_add(reading.terms.lands_within_ms));
        let window = Period::new(
            settled_ms.min(begun_ms + EDGE_MS),
            begun_ms.max(landed_ms.min(settled_ms).saturating_sub(EDGE_MS)),
        );
        let absence = Absence {
            history,
            kind,
            money,
            window,
            is_decisive: false,
        };
        match reading.covers(absence) {
            Err(obstacle) => self.tally.gap(obstacle.into()),
            Ok(()) if reading.may_hide(absence) => self.tally.gap(Gap::UnprovenAbsence),
            Ok(()) => {}
        }
    }

    /// For rows that are tied to no key.
    fn check_rows_alone(&mut self, history: &KeyHistory<'_>, reading: &Reading) {
        let basis = self.basis;
        let command_would_show = |payment: &&Payment<'_>| {
            let shows_from_ms = basis.commands_from_ms.saturating_add(basis.max_age_ms);
            basis.commands_from_ms == 0
                || (payment.time).is_some_and(|time| time.from_ms >= shows_from_ms)
        };
        let could_be_tied = |payment: &Payment<'_>| {
            payment.row.bare_key().is_some()
                || (self.could_be_tied(payment) && !reading.ties_nothing(payment.row))
        };
        let ours = (history.own.live()).filter(|it| self.is_ours_to_explain(it, history));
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

    /// With no key in the row, only an outcome's payment id can tie it to a command.
    pub(super) fn could_be_tied(&self, payment: &Payment<'_>) -> bool {
        let is_before = |ms| payment.time.is_some_and(|it| it.until_ms + EDGE_MS < ms);
        self.basis.untied_from_ms.is_none_or(is_before)
    }
}

/// Whether one of the key's successes can be the payment that its reply told of.
fn bears_out(history: &KeyHistory<'_>) -> bool {
    let kind = history.kind().unwrap_or(Kind::Custom);
    history.is_booked_as_told
        || (!history.has_row_with_its_id()
            && history.own.succeeded().any(|it| !it.is_only_alike(kind)))
}

/// A hold that was captured or canceled was granted, whether or not it has a row of its own.
fn has_used_its_hold(history: &KeyHistory<'_>, reading: &Reading) -> bool {
    let is_use = |row: &Row<'_>| row.takes_money() || row.kind == RowKind::Operation(Kind::Cancel);
    let was_sent = |kind| reading.follow_ups.has(kind, history);
    history.kind() == Some(Kind::Authorize)
        && (was_sent(Kind::Capture)
            || was_sent(Kind::Cancel)
            || history.related.live().any(|payment| is_use(payment.row)))
}
