//! Judges one key. What cannot be told is a gap, never a finding and never a pass.

use super::basis::{Basis, ReplyCheck};
use super::citing::{cite, offset_text, outcome_text};
use super::gap::Gap;
use super::tally::Tally;
use crate::audit::AuditError;
use crate::audit::compare::{Comparison, Judge, Repeats};
use crate::audit::proof::orders::Paid;
use crate::audit::proof::{Delivered, KeyHistory, LedgerFile, Reading, Replied, Seen};
use crate::audit::report::{FindingKind, RowUse};
use crate::audit::spill::SpillWriter;
use crate::payment::{Source, Status};

pub struct Reconciler<'a> {
    pub(super) basis: &'a Basis,
    pub(super) files: &'a [LedgerFile],
    check_reply: &'a (dyn Fn(&Delivered<'_>) -> ReplyCheck + Sync),
    references: &'a Repeats,
    orders: SpillWriter<'a>,
    pub(super) tally: Tally,
    /// What the present key's own rows have come to.
    pub(super) usage: RowUse,
}

impl Judge for Reconciler<'_> {
    fn plain(&mut self, history: &KeyHistory<'_>) {
        self.judge(history, None);
    }

    fn other(&mut self, history: &KeyHistory<'_>, reading: &Reading) {
        self.judge(history, Some(reading));
    }
}

impl<'a> Reconciler<'a> {
    pub fn new(
        basis: &'a Basis,
        comparison: &'a Comparison,
        check_reply: &'a (dyn Fn(&Delivered<'_>) -> ReplyCheck + Sync),
        orders: SpillWriter<'a>,
    ) -> Self {
        Self {
            basis,
            files: &comparison.files,
            check_reply,
            references: &comparison.references,
            orders,
            tally: Tally::default(),
            usage: RowUse::Matched,
        }
    }

    pub fn finish(self) -> Result<Tally, AuditError> {
        self.orders.finish()?;
        Ok(self.tally)
    }

    /// With no `reading`, the ledger has nothing to add.
    fn judge(&mut self, history: &KeyHistory<'_>, reading: Option<&Reading>) {
        let is_in_range = history.is_in_range();
        self.usage = match is_in_range || history.deliveries.is_empty() {
            true => RowUse::Matched,
            false => RowUse::MatchedOutsideRange,
        };
        if is_in_range {
            self.check_replies(history);
            self.check_answers(history);
            self.tally
                .count_key(history, self.basis, !self.files.is_empty());
        }
        self.check_charges(history, reading);
        self.account_for_rows(history, reading);
        if let Some((account, reference)) = history.command.and_then(|(it, _)| it.order())
            && self.references.may_have(account, reference)
            && let Some(paid) = Paid::of(history, reading)
        {
            self.orders.push(paid.order(), &paid);
        }
    }

    /// A finding about the key's money.
    pub(super) fn find(
        &mut self,
        kind: FindingKind,
        history: &KeyHistory<'_>,
        detail: impl FnOnce() -> String,
    ) {
        self.usage = RowUse::Finding;
        self.report(kind, history, None, detail);
    }

    fn report(
        &mut self,
        kind: FindingKind,
        history: &KeyHistory<'_>,
        source: Option<Source>,
        detail: impl FnOnce() -> String,
    ) {
        (self.tally).find(kind, || cite(kind, detail(), history, source, self.files));
    }

    fn check_replies(&mut self, history: &KeyHistory<'_>) {
        for delivered in history
            .deliveries
            .iter()
            .filter(|it| it.seen == Seen::InRange)
        {
            match (self.check_reply)(delivered) {
                ReplyCheck::Found => {}
                _ if self.basis.is_anothers(delivered.source) => {}
                ReplyCheck::Unknown(gap) => self.tally.gap(gap),
                ReplyCheck::Missing => {
                    self.report(
                        FindingKind::MissingReply,
                        history,
                        Some(delivered.source),
                        || "The group has moved past this record, and it has no reply.".into(),
                    );
                }
            }
        }
    }

    /// Each life of a key has one final value, which is the journal's.
    fn check_answers(&mut self, history: &KeyHistory<'_>) {
        let (answers, first_life) = (&history.answers, history.lives().next());
        if history
            .status()
            .is_some_and(|status: Status| !status.is_final())
        {
            self.tally.gap(Gap::OpenKey);
        }
        // A reply may be newer than the end of the journal that was read.
        let is_contradicted = |reply: &&Replied<'_>| {
            first_life
                .is_some_and(|life| life.born_ms <= reply.at_ms || self.basis.journal_from_ms == 0)
                && history.lives().all(|life| {
                    life.status.is_final()
                        && (life.status, life.payment_id) != (reply.status, reply.payment_id)
                })
        };
        if answers.len() > history.lives().count().max(1) || answers.iter().any(is_contradicted) {
            self.report(FindingKind::DifferingReplies, history, None, || {
                let told = answers.iter().take(4).map(|reply| {
                    format!(
                        "{} (reply {})",
                        outcome_text(reply.status, reply.payment_id),
                        offset_text(reply.place)
                    )
                });
                let journal = first_life.map(|life| {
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
}
