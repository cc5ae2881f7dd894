//! One key's facts, sorted by source, with repeats merged.

use super::facts::{Delivered, Fact, Journalled, Payment, Replied};
use crate::audit::ledger::{LedgerRow, RowStatus};
use crate::payment::{Kind, Status};

#[derive(Default)]
pub struct Dossier<'a> {
    /// In order of arrival.
    pub deliveries: Vec<Delivered<'a>>,
    /// The first record of each life, oldest first.
    pub lives: Vec<Journalled<'a>>,
    /// The first final reply with each value, oldest first.
    pub answers: Vec<Replied<'a>>,
    /// The latest row of each payment id, in the order of the files.
    pub rows: Vec<LedgerRow<'a>>,
    pub is_imported: bool,
}

/// What payonce holds to have happened.
#[derive(Clone, Copy)]
pub struct Belief<'a> {
    pub status: Status,
    pub payment_id: Option<&'a str>,
    pub begun_ms: u64,
    pub settled_ms: u64,
}

impl<'a> Dossier<'a> {
    pub fn refill(&mut self, facts: &[&Fact<'a>]) {
        self.deliveries.clear();
        self.lives.clear();
        self.answers.clear();
        self.rows.clear();
        self.is_imported = false;
        for fact in facts {
            match fact {
                Fact::Delivered(delivered) => self.deliveries.push(*delivered),
                Fact::Journalled(life) => self.lives.push(*life),
                Fact::Replied(reply) => self.answers.push(*reply),
                Fact::Booked(row) => self.rows.push(*row),
                Fact::Imported(_) => self.is_imported = true,
            }
        }
        self.deliveries
            .sort_unstable_by_key(|delivered| (delivered.arrived_ms, delivered.source));
        self.lives
            .sort_by_key(|life| (life.born_ms, !life.status.is_final()));
        self.lives.dedup_by_key(|life| life.born_ms);
        self.answers
            .sort_unstable_by_key(|reply| (reply.value_hash, reply.at_ms, reply.place));
        self.answers.dedup_by_key(|reply| reply.value_hash);
        self.answers
            .sort_unstable_by_key(|reply| (reply.at_ms, reply.place));
        self.merge_rows();
    }

    fn merge_rows(&mut self) {
        // A refund is listed under its charge's key in many exports, and is no second charge.
        let is_refund = self
            .deliveries
            .iter()
            .filter_map(|delivered| delivered.payment)
            .any(|payment| payment.kind == Kind::Refund);
        self.rows.retain(|row| is_refund || !row.is_refund);
        // Files may be given in any order, and a row that was decided does not turn pending again.
        self.rows.sort_unstable_by_key(|row| {
            let recency = (
                row.status != RowStatus::Pending,
                row.created_ms,
                row.file,
                row.line,
            );
            (row.id, std::cmp::Reverse(recency))
        });
        self.rows.dedup_by_key(|row| row.id);
        self.rows.sort_unstable_by_key(|row| (row.file, row.line));
    }

    pub fn is_in_range(&self) -> bool {
        self.deliveries.iter().any(|delivered| delivered.in_range)
    }

    /// The first delivery of the payment that ran. Without a journal, the ledger's amount tells which.
    pub fn command(&self) -> Option<(&Delivered<'a>, Payment<'a>)> {
        let commands = || {
            self.deliveries
                .iter()
                .filter_map(|delivered| Some((delivered, delivered.payment?)))
        };
        match self.life() {
            Some(life) => commands().find(|(_, payment)| payment.fingerprint == life.fingerprint),
            None => commands()
                .find(|(_, payment)| self.rows.iter().any(|row| row.money == payment.money))
                .or(commands().next()),
        }
    }

    /// Of several lives, the one that moved money matters most.
    fn life(&self) -> Option<&Journalled<'a>> {
        self.lives
            .iter()
            .find(|life| life.status == Status::Succeeded)
            .or(self.lives.last())
    }

    pub fn belief(&self) -> Option<Belief<'a>> {
        let arrived_ms = self
            .deliveries
            .first()
            .map_or(0, |delivered| delivered.arrived_ms);
        let told = |status| self.answers.iter().find(|reply| reply.status == status);
        match self.life() {
            Some(life) => Some(Belief {
                status: life.status,
                payment_id: life.payment_id,
                begun_ms: life.born_ms,
                settled_ms: told(life.status)
                    .map_or(life.settled_ms, |reply| reply.at_ms.min(life.settled_ms)),
            }),
            None => self.answers.first().map(|reply| Belief {
                status: reply.status,
                payment_id: reply.payment_id,
                begun_ms: arrived_ms,
                settled_ms: reply.at_ms,
            }),
        }
    }

    pub fn rows_that(&self, status: RowStatus) -> impl Iterator<Item = &LedgerRow<'a>> {
        self.rows.iter().filter(move |row| row.status == status)
    }

    pub fn names(&self) -> (Option<&'a str>, Option<&'a str>) {
        let delivered = self
            .deliveries
            .first()
            .map(|delivered| (delivered.account, delivered.key));
        let booked = || {
            self.rows
                .first()
                .map(|row| (row.account, row.idempotency_key.or(row.key)))
        };
        delivered.or_else(booked).unwrap_or_default()
    }
}
