//! Judges one key. What cannot be told is a gap, never a finding and never a pass.

use super::dossier::{Belief, Dossier};
use super::facts::Delivered;
use super::gather::Gathered;
use super::scope::{EDGE_MS, Scope};
use super::tally::{Gap, Tally};
use crate::audit::ledger::{LedgerRow, RowStatus, Stage};
use crate::audit::report::FindingKind;
use crate::kafka::Topic;
use crate::payment::{Source, Status};

pub fn reconcile(dossier: &Dossier<'_>, scope: &Scope, gathered: &Gathered, tally: &mut Tally) {
    let mut judge = Judge {
        dossier,
        scope,
        gathered,
        tally,
    };
    if dossier.is_in_range() {
        judge.check_replies();
        judge.check_answers();
        judge.check_charges();
        tally.count(dossier, scope);
    } else if dossier.rows.iter().any(|row| judge.is_ours_to_explain(row)) {
        judge.check_rows_alone();
    }
}

struct Judge<'a, 'fact> {
    dossier: &'a Dossier<'fact>,
    scope: &'a Scope,
    gathered: &'a Gathered,
    tally: &'a mut Tally,
}

impl Judge<'_, '_> {
    fn find(&mut self, kind: FindingKind, detail: impl FnOnce() -> String) {
        self.tally
            .find(kind, self.dossier, None, self.gathered, detail);
    }

    /// Whether the record came before payonce took the topic over.
    fn is_anothers(&self, source: Source) -> bool {
        self.scope.epoch.as_ref().is_none_or(|epoch| {
            epoch
                .origin
                .floors
                .get(source.partition as usize)
                .is_some_and(|floor| source.offset < floor.offset)
        })
    }

    fn check_replies(&mut self) {
        for &Delivered {
            source,
            arrived_ms,
            in_range,
            ..
        } in &self.dossier.deliveries
        {
            if !in_range || self.gathered.has_reply(source) || self.is_anothers(source) {
                continue;
            }
            let committed = self
                .scope
                .committed
                .get(source.partition as usize)
                .copied()
                .unwrap_or(0);
            let whole_from_ms = self.gathered.whole_from_ms(Topic::Replies);
            if source.offset >= committed.max(self.gathered.floor(source.partition)) {
                self.tally.gap(Gap::Unanswered);
            } else if whole_from_ms > 0 && arrived_ms <= whole_from_ms {
                self.tally.gap(Gap::ReplyMayBeDeleted);
            } else {
                let detail = || "The group has moved past this record, and it has no reply.".into();
                self.tally.find(
                    FindingKind::MissingReply,
                    self.dossier,
                    Some(source),
                    self.gathered,
                    detail,
                );
            }
        }
    }

    /// Each life of a key has one final value, which is the journal's.
    fn check_answers(&mut self) {
        let Dossier { answers, lives, .. } = self.dossier;
        let journal_from_ms = self.gathered.whole_from_ms(Topic::Journal);
        // A reply may be newer than the end of the journal that was read.
        let is_contradicted = |reply: &super::facts::Replied<'_>| {
            let is_judged = lives
                .first()
                .is_some_and(|life| life.born_ms <= reply.at_ms || journal_from_ms == 0);
            is_judged
                && lives.iter().all(|life| {
                    life.status.is_final()
                        && (life.status, life.payment_id) != (reply.status, reply.payment_id)
                })
        };
        if answers.len() > lives.len().max(1) || answers.iter().any(is_contradicted) {
            self.find(FindingKind::DifferingReplies, || {
                let told = answers.iter().take(4).map(|reply| {
                    let Source { partition, offset } = reply.place;
                    format!(
                        "{} (reply {partition}/{offset})",
                        outcome_text(reply.status, reply.payment_id)
                    )
                });
                let journal = lives.first().map(|life| {
                    format!(
                        " The journal has {}.",
                        outcome_text(life.status, life.payment_id)
                    )
                });
                format!(
                    "Final replies disagree: {}.{}",
                    told.collect::<Vec<_>>().join(", "),
                    journal.unwrap_or_default()
                )
            });
        }
    }

    fn check_charges(&mut self) {
        let belief = self.dossier.belief();
        if belief.is_some_and(|belief| !belief.status.is_final()) {
            self.tally.gap(Gap::OpenKey);
        }
        if self.scope.ledger.is_none() {
            return;
        }
        self.check_double_charge();
        self.check_amounts();
        let is_charged = self
            .dossier
            .rows_that(RowStatus::Succeeded)
            .next()
            .is_some();
        let is_pending = self.dossier.rows_that(RowStatus::Pending).next().is_some();
        let deliveries = &self.dossier.deliveries;
        let was_anothers = deliveries
            .iter()
            .any(|delivered| self.is_anothers(delivered.source));
        match belief {
            Some(belief) if !belief.status.is_final() => {}
            Some(_) if is_pending && !is_charged => self.tally.gap(Gap::PendingInLedger),
            Some(belief) if belief.status == Status::Succeeded && !is_charged => {
                self.check_missing_charge(belief)
            }
            Some(Belief {
                status: status @ (Status::Declined | Status::Failed),
                ..
            }) if is_charged && !was_anothers => {
                self.find(FindingKind::UnexpectedCharge, || {
                    format!("The reply was {status}, but the ledger shows that money moved.")
                });
            }
            None if was_anothers && !is_charged && self.scope.epoch.is_some() => {
                self.tally.gap(Gap::BeforePayonce)
            }
            None if is_charged && !was_anothers => self.check_unsent_charge(),
            _ => {}
        }
    }

    /// The command may be a late retry of a charge that is older than what was read of the journal.
    fn check_unsent_charge(&mut self) {
        let journal_from_ms = self.gathered.whole_from_ms(Topic::Journal);
        let charges = || self.dossier.rows_that(RowStatus::Succeeded);
        let journal_would_know = |row: &LedgerRow<'_>| {
            journal_from_ms == 0 || row.created_ms >= Some(journal_from_ms + EDGE_MS)
        };
        if charges().any(journal_would_know) {
            self.find(FindingKind::UnexpectedCharge, || {
                "payonce never sent this command, but the ledger shows that money moved.".into()
            });
        } else if !charges().all(|row| self.scope.begins_after(row)) {
            self.tally.gap(Gap::UntracedRow);
        }
    }

    fn check_double_charge(&mut self) {
        let charges = self
            .dossier
            .rows
            .iter()
            .filter(|row| row.status != RowStatus::Failed)
            .count();
        if charges > 1 {
            let reused = if self.dossier.lives.len() > 1 {
                " The key was used again after its record had expired."
            } else {
                ""
            };
            self.find(FindingKind::DoubleCharge, || {
                format!("The ledger has {charges} payments for this key.{reused}")
            });
        }
    }

    fn check_amounts(&mut self) {
        let Some(asked) = self
            .dossier
            .command()
            .and_then(|(_, payment)| payment.money)
        else {
            return;
        };
        // A key that was used again may stand for another payment each time.
        let is_right = |row: &LedgerRow<'_>| {
            let was_ever_asked = || {
                self.dossier.deliveries.iter().any(|delivered| {
                    delivered
                        .payment
                        .is_some_and(|payment| payment.money == row.money)
                })
            };
            row.money.is_none_or(|money| money == asked)
                || (self.dossier.lives.len() != 1 && was_ever_asked())
        };
        let wrong = self
            .dossier
            .rows
            .iter()
            .find(|row| row.status != RowStatus::Failed && !is_right(row));
        if let Some(booked) = wrong.and_then(|row| row.money) {
            self.find(FindingKind::WrongAmount, || {
                format!("The command asked for {asked}, and the ledger has {booked}.")
            });
        }
    }

    fn check_missing_charge(&mut self, belief: Belief<'_>) {
        let payment = self.dossier.command().map(|(_, payment)| payment);
        let failed_row = self
            .dossier
            .rows
            .iter()
            .find(|row| Some(row.id) == belief.payment_id);
        let stage = payment.map_or(Stage::Payment, |payment| self.scope.stage_of(payment.kind));
        // A capture or a cancel is listed under the date of its authorization, however old.
        let dated_from_ms = match stage {
            Stage::Capture | Stage::Cancel => 0,
            Stage::Payment | Stage::EndedHold => belief.begun_ms,
        };
        let is_listed = |kind| {
            self.scope
                .ledger
                .as_ref()
                .is_some_and(|ledger| ledger.lists(kind))
        };
        let said = outcome_text(belief.status, belief.payment_id);
        if failed_row.is_some_and(|row| row.stage == Stage::EndedHold) {
            // The hold was granted, and has been given up since.
        } else if failed_row.is_some() {
            self.find(FindingKind::MissingCharge, || {
                format!("The reply was {said}, but the ledger shows it as failed.")
            });
        } else if stage == Stage::Payment && payment.is_some_and(|it| it.money.is_none()) {
            // It moves no money, so a ledger need not have it.
        } else if payment.is_some_and(|payment| !is_listed(payment.kind)) {
            self.tally.gap(Gap::TypeNotInLedger);
        } else if self.dossier.is_imported {
            // The journal has the time of the import, and the charge may be of any age.
            self.tally.gap(Gap::BeforePayonce);
        } else if self.scope.ledger_covers(dated_from_ms, belief.settled_ms) {
            self.find(FindingKind::MissingCharge, || {
                format!("The reply was {said}, but the ledger has no such payment.")
            });
        } else {
            self.tally.gap(Gap::OutsideLedger);
        }
    }

    fn is_ours_to_explain(&self, row: &LedgerRow<'_>) -> bool {
        row.status != RowStatus::Failed && self.scope.has_in_period(row)
    }

    /// For rows whose key has no command in the range.
    fn check_rows_alone(&mut self) {
        let Dossier {
            deliveries,
            lives,
            answers,
            rows,
            ..
        } = self.dossier;
        self.check_double_charge();
        if !(deliveries.is_empty() && lives.is_empty() && answers.is_empty()) {
            return;
        }
        let whole_from_ms = self.gathered.whole_from_ms(Topic::Commands);
        let command_would_show = |row: &LedgerRow<'_>| {
            whole_from_ms == 0
                || row
                    .created_ms
                    .is_some_and(|ms| ms >= whole_from_ms + self.scope.max_age_ms)
        };
        // With no key in the row, only an outcome's payment id can tie it to a command.
        let could_be_tied = |row: &LedgerRow<'_>| {
            row.key.or(row.idempotency_key).is_some()
                || self.gathered.had_outcomes_at(row.created_ms)
        };
        if rows.iter().any(|row| {
            self.is_ours_to_explain(row) && command_would_show(row) && could_be_tied(row)
        }) {
            self.find(FindingKind::UnexpectedCharge, || {
                "The ledger has a payment that no command accounts for.".into()
            });
        } else {
            self.tally.gap(Gap::UntracedRow);
        }
    }
}

fn outcome_text(status: Status, payment_id: Option<&str>) -> String {
    payment_id.map_or_else(|| status.to_string(), |id| format!("{status} as {id}"))
}
