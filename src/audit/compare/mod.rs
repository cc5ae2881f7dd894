//! Brings payonce's records and a ledger together key by key, in bounded memory, for `proof` to judge.
//!
//! `scope` fixes what to read, `gather` turns it into facts, and `ties` finds the keys of rows.

mod gather;
pub(super) mod records;
mod repeats;
mod scope;
mod ties;

use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashSet;
pub use gather::{Gathered, gather};
use repeats::Repeats;
pub use scope::{Part, Request, Scope};

use super::AuditError;
use super::ledger::Ledger;
use super::proof::{Fact, Group, KeyHistory, LedgerFile, Reading, Row, Survey, Terms, Tie};
use super::spill::{Spill, SpillWriter};
use super::threads::share;

const REFERENCES_AT_ONCE: usize = 1 << 16;

pub struct Comparison {
    pub(super) expected_facts: u64,
    facts: Spill,
    /// Rows that name no key in full.
    unnamed: Spill,
    pub files: Vec<LedgerFile>,
    pub(super) references: Repeats,
    are_rows_tied: bool,
    /// What the open keys act on. It is found when the rows are tied.
    acted_on: HashSet<Group>,
}

/// One thread's way to add facts.
pub struct FactWriter<'a> {
    facts: SpillWriter<'a>,
    references: &'a Repeats,
    /// The hashes of references that are yet to be noted.
    unnoted: Vec<u64>,
}

impl FactWriter<'_> {
    pub fn push(&mut self, key: impl Into<Group>, fact: &Fact<'_>) {
        if let Fact::Delivered(delivered) = fact
            && let Some((account, reference)) = delivered.order()
        {
            self.unnoted.push(self.references.hash(account, reference));
            if self.unnoted.len() == REFERENCES_AT_ONCE {
                self.references.note(&self.unnoted);
                self.unnoted.clear();
            }
        }
        self.facts.push(key.into(), fact);
    }

    pub fn finish(self) -> Result<(), AuditError> {
        self.references.note(&self.unnoted);
        Ok(self.facts.finish()?)
    }
}

/// Takes the keys of one thread. Each comes once.
pub trait Judge: Send {
    /// It settles open keys, and so needs the rows tied first.
    const SETTLES: bool = false;

    /// The ledger shows just what payonce said, or there is no ledger.
    fn plain(&mut self, history: &KeyHistory<'_>);

    fn other(&mut self, history: &KeyHistory<'_>, reading: &Reading);
}

impl Comparison {
    pub fn new(expected_facts: u64) -> Result<Self, AuditError> {
        Ok(Self {
            expected_facts,
            facts: Spill::new(expected_facts)?,
            unnamed: Spill::new(expected_facts / 4)?,
            files: Vec::new(),
            references: Repeats::new(expected_facts),
            are_rows_tied: false,
            acted_on: HashSet::default(),
        })
    }

    pub fn writer(&self) -> FactWriter<'_> {
        FactWriter {
            facts: self.facts.writer(),
            references: &self.references,
            unnoted: Vec::new(),
        }
    }

    /// Adds the rows. The caller puts what this returns into `files`.
    pub fn read_ledger(&self, ledger: &Ledger) -> Result<Vec<LedgerFile>, AuditError> {
        let (mut named, mut unnamed) = (self.writer(), self.unnamed.writer());
        let files = ledger.read(&mut |row| match row.key_id() {
            Some(id) => {
                // The header has done its work, and is a third of the row's size.
                let key = row.key.filter(|_| row.idempotency_key.is_none());
                named.push(id, &Fact::Booked(Box::new(Row { key, ..row }), Tie::Named));
            }
            None => unnamed.push(Group::named("line", (row.file, row.line)), &row),
        })?;
        named.finish()?;
        unnamed.finish()?;
        Ok(files)
    }

    /// Gives every key to a judge, and returns the judges and what the files have shown.
    /// `None` if it met a row that needs [`Self::tie_rows`] first, which most ledgers have not.
    pub fn judge<J: Judge>(
        &self,
        terms: Terms,
        new_judge: impl Fn() -> J + Sync,
        progress: &(dyn Fn(f64) + Sync),
    ) -> Result<Option<(Vec<J>, Reading)>, AuditError> {
        let needs_ties = AtomicBool::new(!self.are_rows_tied && !self.unnamed.is_empty());
        let others = Spill::new(self.expected_facts)?;
        let share_each = 1.0 / self.facts.buckets().len() as f64;
        let surveyed = share(self.facts.buckets(), |buckets| {
            let (mut judge, mut survey) = (new_judge(), Survey::default());
            let (mut bytes, mut put_off) = (Vec::new(), others.writer());
            for bucket in buckets.take_while(|_| !needs_ties.load(Ordering::Relaxed)) {
                let bucket = self.facts.load::<Fact>(bucket, &mut bytes)?;
                let mut history = KeyHistory::default();
                for (key, facts) in bucket.groups() {
                    history.refill(facts.clone());
                    survey.note(&history, &self.files);
                    if J::SETTLES {
                        survey.note_for_settling(&history, &self.acted_on);
                    } else if self.are_rows_tied {
                        survey.note_amount(&history);
                    } else if !history.strays.is_empty() {
                        needs_ties.store(true, Ordering::Relaxed);
                    }
                    match self.files.is_empty() || history.is_plain() {
                        true => judge.plain(&history),
                        false => facts.for_each(|fact| put_off.push(key, fact)),
                    }
                }
                progress(share_each);
            }
            put_off.finish()?;
            Ok((judge, survey))
        })?;
        if needs_ties.into_inner() {
            return Ok(None);
        }
        let (mut judges, surveys): (Vec<_>, Vec<_>) = surveyed.into_iter().unzip();
        let survey = surveys.into_iter().reduce(Survey::merged);
        let reading = Reading::new(survey.unwrap_or_default(), &self.files, terms);
        judges.extend(share(others.buckets(), |buckets| {
            let mut judge = new_judge();
            each_history(&others, buckets, |_, history| {
                judge.other(history, &reading)
            })?;
            Ok(judge)
        })?);
        Ok(Some((judges, reading)))
    }
}

fn each_history(
    facts: &Spill,
    buckets: &mut dyn Iterator<Item = usize>,
    mut visit: impl FnMut(Group, &KeyHistory<'_>),
) -> Result<(), AuditError> {
    let mut bytes = Vec::new();
    for bucket in buckets {
        let bucket = facts.load::<Fact>(bucket, &mut bytes)?;
        let mut history = KeyHistory::default();
        for (key, facts) in bucket.groups() {
            history.refill(facts);
            visit(key, &history);
        }
    }
    Ok(())
}
