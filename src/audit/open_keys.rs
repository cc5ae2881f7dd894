//! Holds the open keys against a ledger, for `resolve`.

use super::AuditError;
use super::compare::records::{asked, journalled, recorded, target};
use super::compare::{Comparison, Judge, Scope, gather};
use super::proof::{
    self, Asked, Fact, KeyHistory, Obstacle, OpenKey, Proof, Reading, Seen, SettlingTerms, Terms,
};
use crate::config::Settings;
use crate::payment::KeyId;
use crate::protocol::{EARLIER_CONSUMER, Record};

pub struct Proofs {
    /// One for each key, in the order in which they were given.
    pub proofs: Vec<Result<Proof, Obstacle>>,
    /// A sentence for each way in which the ledger seems to be misread.
    pub misreadings: Vec<String>,
}

impl Scope {
    /// Blocks until done. The scope must begin no later than the oldest key.
    pub fn prove(
        &self,
        settings: &Settings,
        keys: &[(KeyId, Record)],
        lacking_is_not_charged: bool,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Proofs, AuditError> {
        let (comparison, gathered) = gather(self, settings, progress)?;
        let mut facts = comparison.writer();
        for (place, (id, record)) in keys.iter().enumerate() {
            let Some((open, state)) = record.open().zip(journalled(record)) else {
                continue;
            };
            if let Some(case) = open.saved_command() {
                let (reference, target) = (case.reference(), target(&case.subject, &case.body));
                let asked = Asked {
                    reference: reference.as_deref(),
                    target: target.as_deref(),
                    ..asked(&case.subject, record.fingerprint)
                };
                let delivered = recorded(&case.subject, asked, Seen::InRecord);
                facts.push(*id, &Fact::Delivered(delivered));
            }
            let open = OpenKey {
                place,
                is_parked: open.saved_command().is_some(),
                is_imported: open.gateway == EARLIER_CONSUMER,
                state,
            };
            facts.push(*id, &Fact::Open(open));
        }
        facts.finish()?;
        let settling = SettlingTerms {
            lacking_is_not_charged,
            knows_all_commands: gathered.has_all_commands(self),
        };
        prove(comparison, keys.len(), self.terms, settling)
    }
}

/// Judges the keys that the comparison has as open, whose places are below `count`.
pub fn prove(
    mut comparison: Comparison,
    count: usize,
    terms: Terms,
    settling: SettlingTerms,
) -> Result<Proofs, AuditError> {
    // Even a row that names its key in full may have another key's payment id.
    comparison.tie_rows()?;
    let new_judge = || Prover {
        terms: settling,
        proofs: Vec::new(),
    };
    let judged = comparison.judge(terms, new_judge, &|_| ())?;
    let (provers, reading) = judged.expect("the rows are tied");
    let mut proofs = vec![Err(Obstacle::NotParked); count];
    for (place, proof) in provers.into_iter().flat_map(|prover| prover.proofs) {
        proofs[place] = proof;
    }
    Ok(Proofs {
        proofs,
        misreadings: reading.misreadings(),
    })
}

struct Prover {
    terms: SettlingTerms,
    proofs: Vec<(usize, Result<Proof, Obstacle>)>,
}

impl Judge for Prover {
    const SETTLES: bool = true;

    /// An open key is never plain.
    fn plain(&mut self, _: &KeyHistory<'_>) {}

    fn other(&mut self, history: &KeyHistory<'_>, reading: &Reading) {
        if let Some(open) = history.open {
            let proof = proof::settle(history, open, reading, self.terms);
            self.proofs.push((open.place, proof));
        }
    }
}
