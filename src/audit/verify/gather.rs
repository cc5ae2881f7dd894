//! Reads the topics and the ledger side by side, and spills what they say about each key.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Deserialize;

use super::aliases;
use super::facts::{Delivered, Fact, Journalled, Payment, Replied, group_named, group_of};
use super::scope::{EDGE_MS, Reading, Scope};
use crate::audit::ledger::{FileSummary, Ledger, LedgerRow};
use crate::audit::spill::{Spill, SpillWriter};
use crate::audit::threads::share;
use crate::audit::{AuditError, Span};
use crate::config::Settings;
use crate::kafka::{Cluster, Delivery, KafkaError, Logs, Topic};
use crate::payment::{Command, KeyId, Mapping, Source, Status, reply};
use crate::protocol::{Entry, Epoch, Fold, Note, Record, State};
use crate::worker::books::read_journal;

/// What is not about any one key.
pub struct Gathered {
    /// For each partition of the range, a bit for each offset that has a reply.
    replied: Vec<(u64, Vec<AtomicU64>)>,
    /// For each partition of commands, the highest floor in the journal.
    floors: Vec<AtomicU64>,
    /// For each topic, the time from which no record has been deleted or passed over.
    whole_from_ms: BTreeMap<Topic, AtomicU64>,
    /// From then on a call may have been made whose payment id the journal does not have.
    untied_from_ms: AtomicU64,
    pub ledgers: OnceLock<Vec<FileSummary>>,
}

impl Gathered {
    fn new(scope: &Scope) -> Self {
        let zeros = |count| (0..count).map(|_| AtomicU64::new(0)).collect();
        let bits = |span: &Span| {
            (
                span.offsets.start,
                zeros((span.offsets.end - span.offsets.start).div_ceil(64)),
            )
        };
        Self {
            replied: scope.range.iter().map(bits).collect(),
            floors: zeros(scope.range.len() as u64),
            whole_from_ms: scope
                .topics
                .iter()
                .map(|reading| (reading.topic, reading.from_ms.into()))
                .collect(),
            untied_from_ms: AtomicU64::new(if was_always_ours(scope) { u64::MAX } else { 0 }),
            ledgers: OnceLock::new(),
        }
    }

    fn bit(&self, source: Source) -> Option<(&AtomicU64, u64)> {
        let (first, words) = self.replied.get(source.partition as usize)?;
        let index = source.offset.checked_sub(*first)?;
        Some((words.get(index as usize / 64)?, 1 << (index % 64)))
    }

    pub fn has_reply(&self, source: Source) -> bool {
        self.bit(source)
            .is_some_and(|(word, bit)| word.load(Ordering::Relaxed) & bit != 0)
    }

    pub fn floor(&self, partition: u32) -> u64 {
        self.floors[partition as usize].load(Ordering::Relaxed)
    }

    /// Whether the journal has the payment id of every call that may have been booked at this time.
    pub fn had_outcomes_at(&self, booked_ms: Option<u64>) -> bool {
        let untied_from_ms = self.untied_from_ms.load(Ordering::Relaxed);
        untied_from_ms == u64::MAX || booked_ms.is_some_and(|ms| ms + EDGE_MS < untied_from_ms)
    }

    /// Zero for a topic that was read from its very first record.
    pub fn whole_from_ms(&self, topic: Topic) -> u64 {
        self.whole_from_ms
            .get(&topic)
            .map_or(u64::MAX, |ms| ms.load(Ordering::Relaxed))
    }
}

/// Whether payonce has been the consumer of every command that is read.
fn was_always_ours(scope: &Scope) -> bool {
    scope.epoch.as_ref().is_some_and(|epoch| {
        let mut partitions = epoch.origin.floors.iter().zip(&scope.topics[0].spans);
        partitions.all(|(floor, span)| floor.offset <= span.offsets.start)
    })
}

enum Job<'a> {
    Ledger(&'a Ledger),
    Partition(&'a Reading, &'a Span),
}

pub fn gather(
    scope: &Scope,
    settings: &Settings,
    facts: &Spill,
    keyless: &Spill,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Gathered, AuditError> {
    let gathered = Gathered::new(scope);
    // The ledger first: it is the longest job, and the likeliest to be refused.
    let mut jobs = Vec::from_iter(scope.ledger.as_ref().map(Job::Ledger));
    for reading in &scope.topics {
        let has_keys = |span: &&Span| {
            reading.topic != Topic::Journal || span.partition != Epoch::CHECKPOINT_PARTITION
        };
        jobs.extend(
            reading
                .spans
                .iter()
                .filter(has_keys)
                .map(|span| Job::Partition(reading, span)),
        );
    }
    share(jobs, |jobs| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let logs = Cluster::new(settings)?.logs_to_read()?;
        let mut reader = Gatherer {
            scope,
            mapping: &settings.commands,
            gathered: &gathered,
            facts: facts.writer(),
            progress,
        };
        for job in jobs {
            match job {
                Job::Ledger(ledger) => reader.read_ledger(ledger, keyless.writer())?,
                Job::Partition(reading, span) => {
                    runtime.block_on(reader.read_partition(&*logs, reading, span))?
                }
            }
        }
        Ok(reader.facts.finish()?)
    })?;
    Ok(gathered)
}

struct Gatherer<'a> {
    scope: &'a Scope,
    mapping: &'a Mapping,
    gathered: &'a Gathered,
    facts: SpillWriter<'a>,
    progress: &'a (dyn Fn(u64) + Sync),
}

/// The little of a reply that is compared with other sources.
#[derive(Deserialize)]
struct ReplyFields<'a> {
    #[serde(borrow)]
    account: Cow<'a, str>,
    #[serde(borrow)]
    idempotency_key: Cow<'a, str>,
    status: Status,
    payment_id: Option<String>,
}

impl Gatherer<'_> {
    fn read_ledger(
        &mut self,
        ledger: &Ledger,
        mut keyless: SpillWriter<'_>,
    ) -> Result<(), AuditError> {
        let summaries = ledger.read(&mut |row| match aliases::key_of(&row) {
            Some(id) => {
                // The header only names a row that has nothing better, and it is a third of its size.
                let key = row.key.filter(|_| row.idempotency_key.is_none());
                self.facts
                    .push(group_of(id), &Fact::Booked(LedgerRow { key, ..row }));
            }
            None => aliases::set_aside(row, &mut keyless),
        })?;
        self.gathered.ledgers.get_or_init(|| summaries);
        Ok(keyless.finish()?)
    }

    async fn read_partition(
        &mut self,
        logs: &dyn Logs,
        reading: &Reading,
        span: &Span,
    ) -> Result<(), KafkaError> {
        let first_ms = match (reading.topic, &self.scope.epoch) {
            (Topic::Journal, Some(epoch)) => self.read_entries(logs, epoch, span).await?,
            (topic, _) => self.read_messages(logs, topic, span).await?,
        };
        if span.lacks_head {
            let first_ms = first_ms.unwrap_or(self.scope.checked_at_ms);
            self.gathered.whole_from_ms[&reading.topic].fetch_max(first_ms, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Returns the time of the first record that has one.
    async fn read_messages(
        &mut self,
        logs: &dyn Logs,
        topic: Topic,
        span: &Span,
    ) -> Result<Option<u64>, KafkaError> {
        let mut reader = logs.read(topic, span.partition, span.offsets.clone());
        let mut first_ms = None;
        while let Some(records) = reader.next().await? {
            for record in &records {
                first_ms = first_ms.or(record.stamp.ms());
                match topic {
                    Topic::Commands => self.note_command(span.partition, record),
                    _ => self.note_reply(span.partition, record),
                }
            }
            (self.progress)(records.len() as u64);
        }
        Ok(first_ms)
    }

    /// Like [`Self::read_messages`], for the journal.
    async fn read_entries(
        &mut self,
        logs: &dyn Logs,
        epoch: &Epoch,
        span: &Span,
    ) -> Result<Option<u64>, KafkaError> {
        let mut reader = read_journal(logs, epoch, span.partition, span.offsets.clone());
        let mut fold = Fold::default();
        let (mut first_ms, mut next_offset) = (None, span.offsets.start);
        let mut note = |record: &Delivery, entry| {
            if record.offset >= next_offset {
                first_ms = first_ms.or(record.stamp.ms());
                next_offset = record.offset + 1;
                (self.progress)(1);
            }
            self.note_entry(epoch, entry, &mut fold);
        };
        while reader.visit(&mut note).await? {}
        for (id, record) in fold.finish() {
            self.note_record(id, &record);
        }
        Ok(first_ms)
    }

    fn note_command(&mut self, partition: u32, record: &Delivery) {
        let range = self.scope.range.get(partition as usize);
        let bare = Delivered {
            source: Source {
                partition,
                offset: record.offset,
            },
            arrived_ms: record.stamp.ms().unwrap_or(0),
            in_range: range.is_some_and(|span| span.offsets.contains(&record.offset)),
            account: None,
            key: None,
            payment: None,
        };
        match self.mapping.read(&record.message) {
            Ok(Command {
                id,
                fingerprint,
                subject,
                reference,
                ..
            }) => {
                let payment = Some(Payment {
                    fingerprint,
                    kind: subject.kind,
                    money: subject.money,
                    reference: reference.as_deref(),
                });
                let delivered = Delivered {
                    account: Some(&subject.account),
                    key: Some(&subject.key),
                    payment,
                    ..bare
                };
                self.facts.push(group_of(id), &Fact::Delivered(delivered));
            }
            Err(_) if reply::is_returned(&record.message) => {}
            Err(invalid) => {
                let (account, key) = (invalid.account.as_deref(), invalid.key.as_deref());
                let group = match account.zip(key) {
                    Some((account, key)) => group_of(KeyId::of(account, key)),
                    None => group_named(
                        "record",
                        &[&partition.to_le_bytes(), &record.offset.to_le_bytes()],
                    ),
                };
                self.facts.push(
                    group,
                    &Fact::Delivered(Delivered {
                        account,
                        key,
                        ..bare
                    }),
                );
            }
        }
    }

    fn note_reply(&mut self, partition: u32, record: &Delivery) {
        let source = Source::named_for(&self.scope.topics[0].name, &record.message);
        // A reply topic may serve other command topics too. Consumers believe a reply with no source.
        if source.is_none() && Source::named_in(&record.message).is_some() {
            return;
        }
        if let Some((word, bit)) = source.and_then(|source| self.gathered.bit(source)) {
            word.fetch_or(bit, Ordering::Relaxed);
        }
        let value = record.message.value.as_deref().unwrap_or_default();
        let reply = str::from_utf8(value)
            .ok()
            .and_then(|text| serde_json::from_str::<ReplyFields>(text).ok());
        if let Some(reply) = reply.filter(|reply| reply.status.is_final()) {
            let replied = Replied {
                place: Source {
                    partition,
                    offset: record.offset,
                },
                at_ms: record.stamp.ms().unwrap_or(u64::MAX),
                value_hash: foldhash::quality::FixedState::default()
                    .hash_one(value)
                    .to_le_bytes(),
                status: reply.status,
                payment_id: reply.payment_id.as_deref(),
            };
            self.facts.push(
                group_of(KeyId::of(&reply.account, &reply.idempotency_key)),
                &Fact::Replied(replied),
            );
        }
    }

    fn note_entry(&mut self, epoch: &Epoch, entry: Entry<'_>, fold: &mut Fold) {
        match entry {
            Entry::Key { id, record, note } => {
                if let Note::Import { subject, .. } = &note {
                    self.facts.push(group_of(id), &Fact::Imported(&subject.key));
                }
                if let Some(record) = fold.add(id, record.into_owned()) {
                    self.note_record(id, &record);
                }
            }
            Entry::Floor {
                origin_ms,
                partition,
                floor,
            } if origin_ms == epoch.origin.at_ms => {
                if let Some(highest) = self.gathered.floors.get(partition as usize) {
                    highest.fetch_max(floor.offset, Ordering::Relaxed);
                }
            }
            Entry::Floor { .. } | Entry::Checkpoint(_) => {}
        }
    }

    fn note_record(&mut self, id: KeyId, record: &Record) {
        let born_ms = record.version.born_ms;
        let (status, payment_id, settled_ms) = match &record.state {
            State::Released => return,
            State::Open(open) => {
                let payment_id = open
                    .doubt
                    .as_ref()
                    .and_then(|doubt| doubt.outcome.payment_id.as_deref());
                if payment_id.is_none() {
                    self.gathered
                        .untied_from_ms
                        .fetch_min(born_ms, Ordering::Relaxed);
                }
                (Status::Unknown, payment_id, u64::MAX)
            }
            State::Final(settled) => (
                settled.outcome.status,
                settled.outcome.payment_id.as_deref(),
                born_ms.saturating_add(settled.aging_after_ms),
            ),
        };
        let journalled = Journalled {
            born_ms,
            settled_ms,
            fingerprint: record.fingerprint,
            status,
            payment_id,
        };
        self.facts.push(group_of(id), &Fact::Journalled(journalled));
    }
}
