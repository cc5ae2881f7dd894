//! Begins an epoch, and builds the store for it from the journal.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use foldhash::{HashSet, HashSetExt};
use futures_util::future::try_join;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep};

use super::journal::JournalReader;
use super::{Current, KeyRepository, epochs, read_journal};
use crate::kafka::{KafkaError, Topic};
use crate::payment::KeyId;
use crate::protocol::{Checkpoint, Entry, Epoch, Floor, Fold, Record, Seen, Stored, merge, slot};
use crate::store::{Expect, Marker, Operation, Phase, SlotResult, StoreError, Write};

/// Enough to keep the store busy while this thread decodes the next part of the journal.
const BATCHES_AT_THE_STORE: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum RebuildError {
    /// Another try, in a new epoch, may work.
    #[error("{0}")]
    Again(String),
    /// It needs a person.
    #[error("{0}")]
    Stop(String),
}

impl From<StoreError> for RebuildError {
    fn from(error: StoreError) -> Self {
        Self::Again(error.to_string())
    }
}

impl From<KafkaError> for RebuildError {
    fn from(error: KafkaError) -> Self {
        match error {
            KafkaError::Unavailable(cause) => Self::Again(cause),
            error => Self::Stop(error.to_string()),
        }
    }
}

#[derive(Debug)]
pub struct Rebuilt {
    pub current: Current,
    pub records: u64,
    pub took: Duration,
}

/// Where a rebuild starts to read, and the floors that it would miss by starting there.
struct Plan {
    journal_from: Vec<u64>,
    floors: BTreeMap<u32, Floor>,
}

impl Plan {
    /// Every ripe checkpoint holds by itself, so the furthest counts. That need not be the latest:
    /// a worker that stalls writes its checkpoint long after it found the journal's ends.
    fn skip_to(&mut self, checkpoint: Checkpoint, epoch: &Epoch) {
        for (from, skippable) in self.journal_from.iter_mut().zip(checkpoint.journal_from) {
            *from = skippable.max(*from);
        }
        if checkpoint.origin_ms == epoch.origin.at_ms {
            for (partition, floor) in checkpoint.floors {
                merge_floor(&mut self.floors, partition, floor);
            }
        }
    }
}

fn merge_floor(floors: &mut BTreeMap<u32, Floor>, partition: u32, floor: Floor) {
    let earlier = floors.remove(&partition).map(|it| it.merged(&floor));
    floors.insert(partition, earlier.unwrap_or(floor));
}

impl KeyRepository {
    /// Connects afresh, and says whose marker the store holds.
    pub async fn survey(&self) -> Result<Option<u128>, StoreError> {
        let asked = self.clock.moment();
        let survey = self.store.survey().await?;
        self.clock.observe(survey.now_ms, asked);
        Ok(survey.installation)
    }

    pub fn store_name(&self) -> String {
        self.store.name()
    }

    /// Another installation's records would pass for ours.
    pub fn check_ownership(&self, holder: Option<u128>, epoch: &Epoch) -> Result<(), RebuildError> {
        if holder.is_none_or(|installation| installation == epoch.installation) {
            return Ok(());
        }
        Err(RebuildError::Stop(format!(
            "{} holds the keys of another payonce installation with this `name`. If Kafka's topics were deleted, \
             restore them. Otherwise use another name or another Redis",
            self.store.name()
        )))
    }

    pub(super) async fn take_the_lock(&self) -> Result<bool, StoreError> {
        let duration = self.lease.get().duration;
        self.store.lock(self.worker_id, duration).await
    }

    pub async fn await_the_lock(&self) -> Result<(), StoreError> {
        while !self.take_the_lock().await? {
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    /// Keeps the rebuild lock during `work`. It only saves effort: two rebuilds at once are safe.
    pub async fn holding_the_lock<T>(&self, work: impl Future<Output = T>) -> T {
        let extend = async {
            loop {
                sleep(self.lease.get().renewal_period()).await;
                let _best_effort = self.take_the_lock().await;
            }
        };
        let output = tokio::select! {
            biased;
            output = work => output,
            never = extend => never,
        };
        let _best_effort = self.store.lock(self.worker_id, Duration::ZERO).await;
        output
    }

    pub async fn rebuild(&self, epoch: Epoch) -> Result<Rebuilt, RebuildError> {
        let began = Instant::now();
        // Planned first, so that a journal that cannot serve leaves the present epoch standing.
        let plan = self.plan(&epoch).await?;
        let number = self.logs.append(Topic::Epochs, 0, epoch.encode()).await? + 1;
        if !self.took_effect(number, &epoch).await? {
            let cause = "someone else began an epoch on other terms at the same moment";
            return Err(RebuildError::Again(cause.into()));
        }
        let cause = &epoch.cause;
        tracing::info!(epoch = number, cause, "rebuilding Redis from the journal");
        self.health.metrics.rebuilds.inc();
        let current = Current { number, epoch };
        let marker = Marker {
            phase: Phase::Building,
            ..current.marker()
        };
        self.store.begin_build(marker).await?;
        // Only now, after the epoch was written: any entry that this misses will fail its confirmation.
        let ends = self.read_journal_ends(&current.epoch).await;
        let target = Target::new(self, &current.epoch, marker);
        let mut build = Build {
            target,
            floors: plan.floors,
            holders: BTreeSet::new(),
            records: 0,
        };
        for partition in current.epoch.key_partitions() {
            let offsets = plan.journal_from[partition as usize]..ends[partition as usize];
            build.restore_partition(partition, offsets).await?;
        }
        let records = build.finish().await?;
        let took = began.elapsed();
        let took_ms = crate::protocol::millis(took);
        tracing::info!(epoch = number, records, took_ms, "rebuilt Redis");
        Ok(Rebuilt {
            current,
            records,
            took,
        })
    }

    async fn took_effect(&self, number: u64, epoch: &Epoch) -> Result<bool, KafkaError> {
        // Only an epoch that came in between can make it void.
        if number == epoch.follows + 1 {
            return Ok(true);
        }
        let (_, in_force) = epochs::read_epochs(&*self.logs).await?;
        Ok(in_force.iter().any(|(in_force, _)| *in_force == number))
    }

    /// Whether the journal is the epoch's, and reaches back as far as its windows need.
    pub async fn journal_serves(&self, epoch: &Epoch) -> Result<bool, RebuildError> {
        match self.plan(epoch).await {
            Err(RebuildError::Stop(_)) => Ok(false),
            plan => plan.map(|_| true),
        }
    }

    async fn plan(&self, epoch: &Epoch) -> Result<Plan, RebuildError> {
        epochs::check_topics(&*self.logs, epoch).await?;
        let ends = self.read_journal_ends(epoch).await;
        let plan = self.plan_from_checkpoints(epoch, &ends).await?;
        for partition in epoch.key_partitions() {
            let kept = self.logs.start(Topic::Journal, partition).await?..=ends[partition as usize];
            let from = plan.journal_from[partition as usize];
            if !kept.contains(&from) {
                let (start, end) = kept.into_inner();
                let what = format!(
                    "is cut short (partition {partition} has offsets {start} to {end}, and these windows need it from {from})"
                );
                let cause = epochs::damaged_journal(&*self.logs, &what);
                return Err(RebuildError::Stop(cause));
            }
        }
        Ok(plan)
    }

    async fn plan_from_checkpoints(&self, epoch: &Epoch, ends: &[u64]) -> Result<Plan, KafkaError> {
        let partition = Epoch::CHECKPOINT_PARTITION;
        let end = ends[partition as usize];
        let start = self.logs.start(Topic::Journal, partition).await?;
        let start = start.max(epoch.journal_from[partition as usize]);
        let mut reader = read_journal(&*self.logs, epoch, partition, start.min(end)..end);
        let now_ms = self.clock.earliest_ms();
        let mut plan = Plan {
            journal_from: epoch.journal_from.clone(),
            floors: BTreeMap::new(),
        };
        let mut skip_if_ripe = |_: &_, entry| match entry {
            Entry::Checkpoint(checkpoint) if checkpoint.is_ripe(epoch, now_ms) => {
                plan.skip_to(checkpoint, epoch)
            }
            _ => {}
        };
        while reader.visit(&mut skip_if_ripe).await? {}
        Ok(plan)
    }
}

type Built<T> = Result<T, RebuildError>;

/// What has been read of the journal so far.
struct Build<'a> {
    target: Target<'a>,
    floors: BTreeMap<u32, Floor>,
    holders: BTreeSet<u64>,
    records: u64,
}

impl Build<'_> {
    async fn restore_partition(&mut self, partition: u32, offsets: Range<u64>) -> Built<()> {
        let target = self.target;
        let read = || {
            read_journal(
                &*target.repository.logs,
                target.epoch,
                partition,
                offsets.clone(),
            )
        };
        let mut reader = read();
        let mut fold = Fold::bounded();
        let mut ready = Some(Vec::new());
        while let Some(records) = ready {
            ((), ready) =
                try_join(target.restore(records), self.read(&mut reader, &mut fold)).await?;
        }
        let mut shortened = fold.take_shortened();
        target.restore(self.admit(fold.finish())).await?;
        let (mut reader, mut has_more) = (read(), true);
        while has_more && !shortened.is_empty() {
            let mut ready = Vec::new();
            let complete = |_: &_, entry| ready.extend(shortened.complete(&entry));
            has_more = reader.visit(complete).await?;
            target.restore(self.admit(ready)).await?;
        }
        assert!(shortened.is_empty(), "each body came from this journal");
        Ok(())
    }

    /// The next records that are ready for the store, or `None` at the end.
    async fn read(
        &mut self,
        reader: &mut JournalReader<'_>,
        fold: &mut Fold,
    ) -> Built<Option<Vec<Restoring>>> {
        let epoch = self.target.epoch;
        let mut ready = Vec::new();
        let visit = |_: &_, entry| match entry {
            Entry::Key { id, record, .. } => {
                ready.extend(fold.add(id, record.into_owned()).map(|record| (id, record)))
            }
            Entry::Floor {
                origin_ms,
                partition,
                floor,
            } if origin_ms == epoch.origin.at_ms => merge_floor(&mut self.floors, partition, floor),
            Entry::Floor { .. } | Entry::Checkpoint(_) => {}
        };
        Ok(reader.visit(visit).await?.then(|| self.admit(ready)))
    }

    /// Leaves out what has expired.
    fn admit(&mut self, mut records: Vec<(KeyId, Record)>) -> Vec<Restoring> {
        let now_ms = self.target.repository.clock.earliest_ms();
        let windows = self.target.epoch.windows;
        records.retain(|(_, record)| record.expires_ms(windows).is_none_or(|ms| ms > now_ms));
        self.records += records.len() as u64;
        let holders = records.iter().filter_map(|(_, record)| record.holder());
        self.holders.extend(holders.map(|holder| holder.worker));
        let restoring = |(id, record)| (id, Seen::new(record), None);
        records.into_iter().map(restoring).collect()
    }

    async fn finish(self) -> Built<u64> {
        let repository = self.target.repository;
        let floors = self.floors.iter().map(|(partition, floor)| {
            Operation::Write(Write {
                slot: slot::floor(*partition),
                expect: Expect::Anything,
                value: floor.encode(),
                expires_ms: None,
            })
        });
        // Holders get a fresh lease, so that a rebuild by itself parks nothing.
        let now_ms = repository.clock.earliest_ms();
        let grant = |worker: &u64| Operation::Write(repository.lease.get().grant(*worker, now_ms));
        let writes = Vec::from_iter(floors.chain(self.holders.iter().map(grant)));
        self.target.write(&writes).await?;
        repository.store.finish_build(self.target.marker).await?;
        Ok(self.records)
    }
}

/// A key's record, and what the store was last found to hold in its place.
type Restoring = (KeyId, Seen, Option<Box<Seen>>);

/// A store that is being filled. Every batch checks that it is still the one that was marked.
#[derive(Clone, Copy, derive_more::Constructor)]
struct Target<'a> {
    repository: &'a KeyRepository,
    epoch: &'a Epoch,
    marker: Marker,
}

impl Target<'_> {
    /// Merges records into the store, each key's in order.
    async fn restore(&self, mut round: Vec<Restoring>) -> Built<()> {
        while !round.is_empty() {
            // A round's batches may overtake each other, so a key's later records wait.
            let mut ids = HashSet::with_capacity(round.len());
            let later: Vec<_> = round.extract_if(.., |(id, ..)| !ids.insert(*id)).collect();
            let writes = round.iter().map(|(id, record, there)| {
                Operation::Write(record.replacing(*id, there.as_deref(), self.epoch.windows))
            });
            let results = self.write(&writes.collect::<Vec<_>>()).await?;
            let mut next_round = Vec::new();
            for ((id, record, _), result) in round.into_iter().zip(results) {
                match result {
                    SlotResult::Found(Some(bytes)) => {
                        let what = format_args!("the record {id} in Redis");
                        let there = Seen::<Record>::decode(bytes);
                        let there = there.map_err(|it| RebuildError::Stop(it.in_reading(what)))?;
                        let merged = Seen::new(merge(there.value.clone(), record.value));
                        next_round.push((id, merged, Some(Box::new(there))));
                    }
                    SlotResult::Found(None) => next_round.push((id, record, None)),
                    SlotResult::Written | SlotResult::Full => {}
                }
            }
            next_round.extend(later);
            round = next_round;
        }
        Ok(())
    }

    /// Waits for memory, since a new epoch would find no more. So it never returns `SlotResult::Full`.
    async fn write(&self, operations: &[Operation]) -> Built<Vec<SlotResult>> {
        let apply = async |batch| loop {
            let results = self.repository.apply(self.marker, batch).await?;
            if !results.contains(&SlotResult::Full) {
                return Ok(results);
            }
            self.repository.report_full();
            sleep(Duration::from_millis(500)).await;
        };
        let batches = stream::iter(Operation::batches(operations)).map(apply);
        batches.buffered(BATCHES_AT_THE_STORE).try_concat().await
    }
}
