//! Takes the rows that lack a key through the rounds of [`crate::audit::proof::ties`].

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::{Comparison, FactWriter, each_history};
use crate::audit::AuditError;
use crate::audit::proof::ties::{self, Candidate, Round, Search};
use crate::audit::proof::{Candidates, Fact, Group, Row, Tie, acted_on};
use crate::audit::spill::{Spill, SpillWriter};
use crate::audit::threads::share;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Untied<'a> {
    #[serde(borrow)]
    row: Row<'a>,
    search: Search,
}

/// Sends a row on to the next round in which it has a name, or else to where it ends.
struct Router<'a> {
    rounds: Vec<SpillWriter<'a>>,
    facts: FactWriter<'a>,
}

impl<'a> Router<'a> {
    fn new(rounds: &'a [Spill], comparison: &'a Comparison) -> Self {
        Self {
            rounds: rounds.iter().map(Spill::writer).collect(),
            facts: comparison.writer(),
        }
    }

    fn pass_on(&mut self, untied: Untied<'_>, after: Option<Round>) {
        let mut later = Round::iter().filter(|round| Some(*round) > after);
        match later.find_map(|round| Some((round, round.name_of(&untied.row, &untied.search)?))) {
            Some((round, name)) => self.rounds[round as usize].push(name, &untied),
            None => self.book(untied.row, untied.search.end(&untied.row)),
        }
    }

    fn begin(&mut self, row: &Row<'_>, search: Search) {
        self.pass_on(Untied { row: *row, search }, None);
    }

    fn book(&mut self, row: Row<'_>, (key, tie): (Group, Tie)) {
        self.facts.push(key, &Fact::Booked(Box::new(row), tie));
    }

    fn mention(&mut self, key: Group, may_be_its_payment: bool) {
        self.facts
            .push(key, &Fact::Mentioned { may_be_its_payment });
    }

    fn finish(self) -> Result<(), AuditError> {
        self.rounds.into_iter().try_for_each(SpillWriter::finish)?;
        self.facts.finish()
    }
}

impl Comparison {
    /// Adds each row to the facts of its key. Those that have none form groups of their own.
    pub fn tie_rows(&mut self) -> Result<(), AuditError> {
        let new_spill = || Spill::new(self.expected_facts / 2);
        let rounds: Vec<_> = (Round::iter().map(|_| new_spill())).collect::<Result<_, _>>()?;
        let (ids, texts) = (new_spill()?, new_spill()?);
        let targets = share(self.facts.buckets(), |buckets| {
            let (mut names, mut router) = (ids.writer(), Router::new(&rounds, self));
            let mut targets = Vec::new();
            each_history(&self.facts, buckets, |key, history| {
                targets.extend(history.open.and_then(|_| acted_on(history)));
                ties::announce(key, history, false, |name, it| names.push(name, it));
                for row in &history.strays {
                    router.begin(row, Search::from_key(key, history));
                }
            })?;
            names.finish()?;
            router.finish().map(|()| targets)
        })?;
        self.acted_on = targets.into_iter().flatten().collect();
        share(self.unnamed.buckets(), |buckets| {
            let (mut bytes, mut router) = (Vec::new(), Router::new(&rounds, self));
            for bucket in buckets {
                let bucket = self.unnamed.load::<Row>(bucket, &mut bytes)?;
                (bucket.groups().flat_map(|(_, rows)| rows))
                    .for_each(|row| router.begin(row, Search::default()));
            }
            router.finish()
        })?;
        for round in Round::iter() {
            if rounds[round as usize].is_empty() && round != Round::Id {
                continue;
            }
            if round.is_by_text() && texts.is_empty() {
                self.announce_texts(&texts)?;
            }
            let names = if round.is_by_text() { &texts } else { &ids };
            share(names.buckets(), |buckets| {
                let mut router = Router::new(&rounds, self);
                tie(round, names, &rounds[round as usize], buckets, &mut router)?;
                router.finish()
            })?;
        }
        self.are_rows_tied = true;
        Ok(())
    }

    fn announce_texts(&self, texts: &Spill) -> Result<(), AuditError> {
        share(self.facts.buckets(), |buckets| {
            let mut names = texts.writer();
            each_history(&self.facts, buckets, |key, history| {
                ties::announce(key, history, true, |name, it| names.push(name, it));
            })?;
            Ok(names.finish()?)
        })?;
        Ok(())
    }
}

fn tie(
    round: Round,
    names: &Spill,
    rows: &Spill,
    buckets: &mut dyn Iterator<Item = usize>,
    router: &mut Router<'_>,
) -> Result<(), AuditError> {
    let (mut name_bytes, mut row_bytes, mut keys) = (Vec::new(), Vec::new(), Vec::new());
    for bucket in buckets {
        let names = names.load::<Candidate>(bucket, &mut name_bytes)?;
        for (_, candidates) in names.groups().filter(|_| round == Round::Id) {
            ties::false_owners(candidates).for_each(|key| router.mention(key, true));
        }
        for (name, rows) in rows.load::<Untied>(bucket, &mut row_bytes)?.groups() {
            keys.clear();
            keys.extend(names.group(name).copied());
            let mut candidates = Candidates::new(round, &keys);
            for mut untied in rows.copied() {
                let mut sharers = candidates.sharers(&untied.row).into_iter();
                if let Some(first) = sharers.next() {
                    router.book(untied.row, (first, Tie::Id));
                    sharers.for_each(|key| router.book(untied.row, (key, Tie::Copy)));
                } else if let Some(owner) = candidates.owner(&untied.row, &mut untied.search) {
                    router.book(untied.row, owner);
                } else {
                    router.pass_on(untied, Some(round));
                }
            }
            for (key, may_be_its_payment) in candidates.mentioned() {
                router.mention(key, may_be_its_payment);
            }
        }
    }
    Ok(())
}
