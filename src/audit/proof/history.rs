//! One key's facts, sorted by source, with repeats merged.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::row::Fit;
use super::{
    Asked, Delivered, Fact, Journalled, Merged, OpenKey, Period, Replied, Row, RowStatus, Seen, Tie,
};
use crate::payment::{Kind, Money, Status, canonical_key};

/// Rows that are tied to no key have a history too, with nothing else in it.
#[derive(Default)]
pub struct KeyHistory<'a> {
    /// The command topic's records, in order of arrival.
    pub deliveries: Vec<&'a Delivered<'a>>,
    /// What the journal and the store say of its commands.
    recorded: Vec<&'a Delivered<'a>>,
    /// Oldest life first. Within a life, its finals come first, in the journal's order.
    entries: Vec<&'a Journalled<'a>>,
    /// The first final reply with each value, oldest first.
    pub answers: Vec<&'a Replied<'a>>,
    pub open: Option<&'a OpenKey<'a>>,
    /// The first delivery of the payment that ran.
    pub command: Option<(&'a Delivered<'a>, Asked<'a>)>,
    pub belief: Option<Belief<'a>>,
    /// It has had more than one life.
    pub is_reused: bool,
    /// A live row of its own has the id that payonce was told.
    pub is_booked_as_told: bool,
    /// Each type and amount that was asked under it, sorted.
    asked: Vec<(Kind, Option<Money>)>,
    /// The rows that can be its command's payment.
    pub own: Merged<'a>,
    /// The rest of its rows, such as fees, disputes and refunds.
    pub related: Merged<'a>,
    /// Rows that named this key, but may be another's. They count only once they are tied again.
    pub strays: Vec<&'a Row<'a>>,
    /// A row that could not be tied has one of its names. True if that row may be its payment.
    pub mention: Option<bool>,
    rows: Vec<(&'a Row<'a>, Tie)>,
}

/// What payonce holds to have happened.
#[derive(Clone, Copy)]
pub struct Belief<'a> {
    pub status: Status,
    pub payment_id: Option<&'a str>,
    /// From its claim until its outcome, or for ever if it has none.
    pub period: Period,
    /// If it has been in doubt, when a call may last have been begun.
    pub last_send_ms: Option<u64>,
}

impl<'a> KeyHistory<'a> {
    pub fn refill(&mut self, facts: impl Iterator<Item = &'a Fact<'a>>) {
        self.deliveries.clear();
        self.recorded.clear();
        self.entries.clear();
        self.answers.clear();
        self.rows.clear();
        (self.open, self.mention) = (None, None);
        for fact in facts {
            match fact {
                Fact::Delivered(delivered) => match delivered.seen {
                    Seen::InRange | Seen::OutOfRange => self.deliveries.push(delivered),
                    Seen::InRecord | Seen::InImport => self.recorded.push(delivered),
                },
                Fact::Journalled(entry) => self.entries.push(entry),
                Fact::Replied(reply) => self.answers.push(reply),
                Fact::Booked(row, tie) => self.rows.push((row, *tie)),
                Fact::Mentioned { may_be_its_payment } => {
                    self.mention = self.mention.max(Some(*may_be_its_payment));
                }
                Fact::Open(open) => {
                    self.open = Some(open);
                    self.entries.push(&open.state);
                }
            }
        }
        (self.deliveries).sort_unstable_by_key(|it| (it.arrived_ms, it.source));
        // Only the store has the command's reference.
        (self.recorded).sort_by_key(|it| it.asked.is_none_or(|asked| asked.reference.is_none()));
        (self.entries).sort_by_key(|entry| (entry.born_ms, !entry.status.is_final()));
        (self.answers).sort_unstable_by_key(|reply| (reply.value_hash, reply.at_ms, reply.place));
        self.answers.dedup_by_key(|reply| reply.value_hash);
        (self.answers).sort_unstable_by_key(|reply| (reply.at_ms, reply.place));
        let life = self.deciding_life();
        self.command = self.find_command(life);
        self.belief = self.find_belief(life);
        self.is_reused = self.lives().count() > 1;
        self.sort_rows();
        self.is_booked_as_told = self.told_id().is_some_and(|id| self.is_booked_as(id));
    }

    fn sort_rows(&mut self) {
        self.own.clear();
        self.related.clear();
        self.strays.clear();
        let mut asked = std::mem::take(&mut self.asked);
        asked.clear();
        asked.extend(self.commands().map(|(_, it)| (it.kind, it.money)));
        asked.sort_unstable();
        asked.dedup();
        self.asked = asked;
        let (kind, money) = (self.kind(), self.money());
        for &(row, tie) in &self.rows {
            match (self.is_own(row), tie) {
                (true, Tie::Named) if self.is_known() => self.own.add(row, tie, kind),
                (_, Tie::Named) => self.strays.push(row),
                (true, _) => self.own.add(row, tie, kind),
                (false, _) => self.related.add(row, tie, None),
            }
        }
        let is_refused = matches!(self.status(), Some(Status::Declined | Status::Failed));
        self.own.merge(money, is_refused);
        self.related.merge(None, false);
    }

    /// A key that was used again may stand for another payment each time, so any of them will do.
    fn is_own(&self, row: &Row<'_>) -> bool {
        let fits = |kind| match row.fit(kind) {
            Fit::Yes => self.asked.binary_search_by_key(&kind, |it| it.0).is_ok(),
            Fit::IfSameAmount => row.money.is_some_and(|money| self.was_asked(kind, money)),
            Fit::No => false,
        };
        match &self.asked[..] {
            [] if self.is_known() => row.fit(Kind::Custom) == Fit::Yes,
            [] => row.needs_a_command(),
            [(first, _), ..] => fits(*first) || Kind::ALL.into_iter().any(fits),
        }
    }

    pub fn was_asked(&self, kind: Kind, money: Money) -> bool {
        self.asked.binary_search(&(kind, Some(money))).is_ok()
    }

    fn commands(&self) -> impl Iterator<Item = (&'a Delivered<'a>, Asked<'a>)> {
        let all = self.deliveries.iter().chain(&self.recorded);
        all.filter_map(|delivered| Some((*delivered, delivered.asked?)))
    }

    /// Without a journal, the ledger's amount tells which payment ran.
    fn find_command(
        &self,
        life: Option<&Journalled<'_>>,
    ) -> Option<(&'a Delivered<'a>, Asked<'a>)> {
        if let Some(life) = life {
            return (self.commands()).find(|(_, it)| it.fingerprint == life.fingerprint);
        }
        let booked = BTreeSet::from_iter(self.rows.iter().map(|(row, _)| row.money));
        (self.commands().find(|(_, it)| booked.contains(&it.money))).or(self.commands().next())
    }

    /// The entry that stands for each life, oldest first.
    pub fn lives(&self) -> impl Iterator<Item = &'a Journalled<'a>> + Clone {
        let lives = self.entries.chunk_by(|a, b| a.born_ms == b.born_ms);
        lives.map(|entries| entries[0])
    }

    /// Of several lives, one that is to be settled matters most, and then one that moved money.
    fn deciding_life(&self) -> Option<&'a Journalled<'a>> {
        (self.open.map(|open| &open.state))
            .or_else(|| self.lives().find(|life| life.status == Status::Succeeded))
            .or_else(|| self.lives().last())
    }

    fn find_belief(&self, life: Option<&'a Journalled<'a>>) -> Option<Belief<'a>> {
        let Some(life) = life else {
            let arrived_ms = self.deliveries.first().map_or(0, |it| it.arrived_ms);
            return self.answers.first().map(|reply| Belief {
                status: reply.status,
                payment_id: reply.payment_id,
                period: Period::new(arrived_ms, reply.at_ms),
                last_send_ms: None,
            });
        };
        let mut doubts = (self.entries.iter())
            .filter(|entry| entry.born_ms == life.born_ms && !entry.status.is_final());
        let last_send_ms = doubts.clone().map(|entry| entry.until_ms).max();
        let told = self.answers.iter().find(|it| it.status == life.status);
        let (payment_id, until_ms) = match life.status.is_final() {
            true => (life.payment_id, life.until_ms),
            false => (doubts.find_map(|entry| entry.payment_id), u64::MAX),
        };
        let until_ms = told.map_or(until_ms, |reply| reply.at_ms.min(until_ms));
        Some(Belief {
            status: life.status,
            payment_id,
            period: Period::new(life.born_ms, until_ms.max(life.born_ms)),
            last_send_ms,
        })
    }

    /// Whether payonce has anything on this key, besides rows.
    pub fn is_known(&self) -> bool {
        !(self.deliveries.is_empty()
            && self.recorded.is_empty()
            && self.entries.is_empty()
            && self.answers.is_empty())
    }

    pub fn deliveries_in_range(&self) -> impl Iterator<Item = &&'a Delivered<'a>> {
        self.deliveries.iter().filter(|it| it.seen == Seen::InRange)
    }

    pub fn is_in_range(&self) -> bool {
        self.deliveries_in_range().next().is_some()
    }

    pub fn is_imported(&self) -> bool {
        self.recorded.iter().any(|it| it.seen == Seen::InImport)
            || self.open.is_some_and(|open| open.is_imported)
    }

    pub fn kind(&self) -> Option<Kind> {
        self.command.map(|(_, asked)| asked.kind)
    }

    pub fn money(&self) -> Option<Money> {
        self.command?.1.money
    }

    pub fn status(&self) -> Option<Status> {
        self.belief.map(|belief| belief.status)
    }

    pub fn has_succeeded(&self) -> bool {
        self.status() == Some(Status::Succeeded)
    }

    /// The id that payonce was told for its payment.
    pub fn told_id(&self) -> Option<&'a str> {
        self.belief?.payment_id
    }

    /// The payment that its command acts on.
    pub fn target(&self) -> Option<&'a str> {
        self.command?.1.target
    }

    pub fn reference(&self) -> Option<&'a str> {
        self.command?.1.reference
    }

    /// When its payment was made, if payonce made it.
    pub fn period_of_calls(&self) -> Option<Period> {
        (self.belief.filter(|_| !self.is_imported())).map(|belief| belief.period)
    }

    /// Every id that the gateway or an operator has given for it. Some may come twice.
    pub fn payment_ids(&self) -> impl Iterator<Item = &'a str> {
        let journalled = self.entries.iter().filter_map(|entry| entry.payment_id);
        journalled.chain(self.answers.iter().filter_map(|reply| reply.payment_id))
    }

    /// How many payments the journal itself shows. Lives that have one id were one payment.
    pub fn payments_in_journal(&self) -> usize {
        let paid = self.lives().filter(|life| life.status == Status::Succeeded);
        if self.entries.len() < 2 {
            return paid.count();
        }
        let ids = paid.map(|it| it.payment_id.ok_or(it.born_ms));
        ids.sorted_unstable().dedup().count()
    }

    /// A success that the gateway reported after the key had been given another final.
    pub fn late_success(&self) -> Option<&'a Journalled<'a>> {
        let lives = self.entries.chunk_by(|a, b| a.born_ms == b.born_ms);
        (lives.filter(|entries| entries[0].status != Status::Succeeded))
            .find_map(|entries| entries.iter().find(|it| it.status == Status::Succeeded))
            .copied()
    }

    /// The rows whose key cell has this key as payonce knows it.
    pub(super) fn rows_with_its_key(&self) -> impl Iterator<Item = &'a Row<'a>> {
        let delivered = self.deliveries.first().or(self.recorded.first());
        let has_it = move |(row, tie): &&(&Row<'_>, Tie)| {
            (row.bare_key().zip(delivered))
                .is_some_and(|(key, it)| *tie == Tie::Named || it.key == Some(&canonical_key(key)))
        };
        self.rows.iter().filter(has_it).map(|(row, _)| *row)
    }

    /// Whether a row of a live payment has this id.
    pub fn is_booked_as(&self, id: &str) -> bool {
        let names_it = |row: &Row<'_>| row.ids().chain(row.parent_id).any(|its| its == id);
        (self.own.rows()).any(|row| row.status.is_live() && names_it(row))
    }

    /// Whether the ledger shows just what payonce said, so that nothing else in it can matter.
    pub fn is_plain(&self) -> bool {
        let (Some(belief), [payment]) = (self.belief, &self.own.payments[..]) else {
            return false;
        };
        let agrees = match belief.status {
            Status::Succeeded => {
                payment.status == RowStatus::Succeeded
                    && payment.row.money == self.money()
                    && (belief.payment_id.is_none() || self.is_booked_as_told)
            }
            Status::Declined | Status::Failed => {
                !payment.status.is_live() && belief.last_send_ms.is_none()
            }
            _ => false,
        };
        agrees
            && !payment.is_contradictory
            && self.related.payments.is_empty()
            && !self.is_a_taken_hold()
    }

    /// Whether one of its payments, live or not, has the id that payonce was told.
    pub fn has_row_with_its_id(&self) -> bool {
        let mut ids = self.own.payments.iter().flat_map(|it| it.row.ids());
        ids.any(|id| Some(id) == self.told_id())
    }

    /// Whether it is an authorization whose own row says that the money was taken.
    pub fn is_a_taken_hold(&self) -> bool {
        self.kind() == Some(Kind::Authorize) && self.own.rows().any(|row| row.is_taken)
    }

    /// The account and the key.
    pub fn names(&self) -> (Option<&'a str>, Option<&'a str>) {
        let delivered = self.deliveries.first().or(self.recorded.first());
        let booked = || {
            let rows = self.own.rows().chain(self.related.rows());
            rows.map(|row| (row.account, row.bare_key())).max()
        };
        (delivered.map(|it| (it.account, it.key)))
            .or_else(booked)
            .unwrap_or_default()
    }
}
