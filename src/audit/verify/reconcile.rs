//! Judges one key. What cannot be told is a gap, never a finding and never a pass.

use itertools::Itertools;

use super::basis::{Basis, ReplyCheck};
use super::citing::{cite, offset_text, outcome_text};
use super::gap::Gap;
use super::tally::Tally;
use crate::audit::AuditError;
use crate::audit::compare::{Comparison, Judge};
use crate::audit::proof::orders::Paid;
use crate::audit::proof::{Delivered, KeyHistory, Reading, Replied};
use crate::audit::report::{FindingKind, RowUse};
use crate::audit::spill::SpillWriter;
use crate::payment::Source;

pub struct Reconciler<'a> {
    pub(super) basis: &'a Basis,
    comparison: &'a Comparison,
    check_reply: &'a (dyn Fn(&Delivered<'_>) -> ReplyCheck + Sync),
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
            comparison,
            check_reply,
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
            let by_ledger = !self.comparison.files.is_empty();
            self.tally.count_key(history, self.basis, by_ledger);
        }
        self.check_charges(history, reading);
        self.account_for_rows(history, reading);
        if let Some((account, reference)) = history.command.and_then(|(it, _)| it.order())
            && self.comparison.references.may_have(account, reference)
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
        let files = &self.comparison.files;
        (self.tally).find(kind, || cite(kind, detail(), history, source, files));
    }

    fn check_replies(&mut self, history: &KeyHistory<'_>) {
        for delivered in history.deliveries_in_range() {
            match (self.check_reply)(delivered) {
                ReplyCheck::Found => {}
                _ if self.basis.is_anothers(delivered.source) => {}
                ReplyCheck::Unknown(gap) => self.tally.gap(gap),
                ReplyCheck::Missing => {
                    let detail =
                        || "The group has moved past this record, and it has no reply.".into();
                    let source = Some(delivered.source);
                    self.report(FindingKind::MissingReply, history, source, detail);
                }
            }
        }
    }

    /// Each life of a key has one final value, which is the journal's.
    fn check_answers(&mut self, history: &KeyHistory<'_>) {
        let (answers, first_life) = (&history.answers, history.lives().next());
        if history.status().is_some_and(|status| !status.is_final()) {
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
                    let said = outcome_text(reply.status, reply.payment_id);
                    format!("{said} (reply {})", offset_text(reply.place))
                });
                let journal = first_life.map_or(String::new(), |life| {
                    let said = outcome_text(life.status, life.payment_id);
                    format!(" The journal has {said}.")
                });
                format!("Final replies disagree: {}.{journal}", told.format(", "))
            });
        }
    }
}
