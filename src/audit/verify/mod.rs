//! Reconciles commands, journal and replies with the gateway's ledger.
//!
//! `scope` fixes what to read. `gather` turns it into facts, spilled by key. `aliases` finds the
//! keys of ledger rows that name none. `reconcile` judges one key's facts, and `tally` adds up.

mod aliases;
mod dossier;
mod facts;
mod gather;
mod reconcile;
mod references;
mod scope;
mod tally;
mod timeline;

pub(super) use aliases::key_of;
pub(super) use scope::EDGE_MS;
pub use scope::{Request, Scope};

use super::AuditError;
use super::report::Report;
use super::spill::Spill;
use super::threads::share;
use crate::config::Settings;
use dossier::Dossier;
use tally::Tally;

impl Scope {
    /// Blocks until done. `progress` is told of each step, out of [`Scope::steps`].
    pub fn verify(
        &self,
        settings: &Settings,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Report, AuditError> {
        let facts = Spill::new(self.steps())?;
        let keyless = Spill::new(self.steps() / 2)?;
        let gathered = gather::gather(self, settings, &facts, &keyless, progress)?;
        if !keyless.is_empty() {
            aliases::find_keys(self, &facts, &keyless)?;
        }

        let references = Spill::new(self.steps() / 4)?;
        let buckets = facts.buckets();
        let steps_each = self.steps_after_reading() / buckets.len() as u64;
        let tallies = share(buckets, |buckets| {
            let (mut tally, mut bytes, mut paid) =
                (Tally::default(), Vec::new(), references.writer());
            for bucket in buckets {
                let mut dossier = Dossier::default();
                facts.groups(bucket, &mut bytes, |_, facts| {
                    dossier.refill(facts);
                    reconcile::reconcile(&dossier, self, &gathered, &mut tally);
                    references::note(&dossier, &mut paid);
                })?;
                progress(steps_each);
            }
            paid.finish()?;
            Ok(tally)
        })?;
        let tally = tallies.into_iter().fold(Tally::default(), Tally::merged);
        Ok(tally.into_report(self, gathered, references::repeated(&references)?))
    }
}
