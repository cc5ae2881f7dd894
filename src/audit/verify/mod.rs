//! Reconciles commands, journal and replies with the gateway's ledger.
//!
//! `reconcile`, `charges` and `rows` turn what `proof` shows of a key into findings and gaps. `tally` adds them up.

mod accounting;
mod basis;
mod charges;
mod citing;
mod gap;
mod orders;
mod reconcile;
mod rows;
mod tally;
mod timeline;

pub use basis::{Basis, ReplyCheck};

use super::AuditError;
use super::compare::{Comparison, Scope, gather};
use super::proof::Delivered;
use super::report::Report;
use super::spill::Spill;
use crate::config::Settings;
use reconcile::Reconciler;
use tally::Tally;

impl Scope {
    /// Blocks until done. `progress` is told of each step, out of [`Scope::steps`].
    pub fn verify(
        &self,
        settings: &Settings,
        allows_repeated_references: bool,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Report, AuditError> {
        let (comparison, gathered) = gather(self, settings, progress)?;
        let basis = Basis::of(self, &gathered, allows_repeated_references);
        let check_reply = |delivered: &Delivered<'_>| ReplyCheck::of(delivered, self, &gathered);
        let steps = self.steps_after_reading() as f64;
        verify(comparison, &basis, &check_reply, &|share| {
            progress((share * steps) as u64)
        })
    }
}

pub fn verify(
    mut comparison: Comparison,
    basis: &Basis,
    check_reply: &(dyn Fn(&Delivered<'_>) -> ReplyCheck + Sync),
    progress: &(dyn Fn(f64) + Sync),
) -> Result<Report, AuditError> {
    loop {
        let orders = Spill::new(comparison.expected_facts / 4)?;
        let new_judge = || Reconciler::new(basis, &comparison, check_reply, orders.writer());
        if let Some((judges, reading)) = comparison.judge(basis.terms, new_judge, progress)? {
            let mut tally = Tally::default();
            for judge in judges {
                tally.merge(judge.finish()?);
            }
            tally.merge(orders::check(&orders, &reading, basis)?);
            return Ok(tally.into_report(basis, &comparison.files, reading.misreadings()));
        }
        comparison.tie_rows()?;
    }
}
