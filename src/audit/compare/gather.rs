//! Reads the topics and the ledger side by side, and spills what they say about each key.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Deserialize;

use super::records::{asked, journalled, recorded, target};
use super::scope::{Part, Scope};
use super::{Comparison, FactWriter};
use crate::audit::ledger::Ledger;
use crate::audit::proof::{Asked, Delivered, Fact, Group, Replied, Seen};
use crate::audit::threads::share;
use crate::audit::{AuditError, Span};
use crate::config::Settings;
use crate::kafka::{Cluster, Delivery, KafkaError, Logs, Topic};
use crate::keys::{SkippingReader, read_journal};
use crate::payment::{KeyId, Mapping, Source, Status, Subject, reply};
use crate::protocol::{Entry, Epoch, Fold, Note, Record};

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
}

impl Gathered {
    fn new(scope: &Scope) -> Self {
        let zeros = |count| (0..count).map(|_| AtomicU64::new(0)).collect();
        let bits = |span: &Span| {
            let Range { start, end } = span.offsets;
            (start, zeros((end - start).div_ceil(64)))
        };
        let from_ms = |part: &Part| (part.topic, part.from_ms.into());
        Self {
            replied: scope.range.iter().map(bits).collect(),
            floors: zeros(scope.range.len() as u64),
            whole_from_ms: scope.topics.iter().map(from_ms).collect(),
            untied_from_ms: AtomicU64::new(if was_always_ours(scope) { u64::MAX } else { 0 }),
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

    pub fn untied_from_ms(&self) -> u64 {
        self.untied_from_ms.load(Ordering::Relaxed)
    }

    /// Whether every command that was ever run for this topic has been read.
    pub fn has_all_commands(&self, scope: &Scope) -> bool {
        self.whole_from_ms(Topic::Commands) == 0 && was_always_ours(scope)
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
    Partition(&'a Part, &'a Span),
}

pub fn gather(
    scope: &Scope,
    settings: &Settings,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<(Comparison, Gathered), AuditError> {
    let (mut comparison, gathered) = (Comparison::new(scope.steps())?, Gathered::new(scope));
    let files = OnceLock::new();
    // The ledger first: it is the longest job, and the likeliest to be refused.
    let mut jobs = Vec::from_iter(scope.ledger.as_ref().map(Job::Ledger));
    for part in &scope.topics {
        let has_keys = |span: &&Span| {
            part.topic != Topic::Journal || span.partition != Epoch::CHECKPOINT_PARTITION
        };
        let spans = part.spans.iter().filter(has_keys);
        jobs.extend(spans.map(|span| Job::Partition(part, span)));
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
            facts: comparison.writer(),
            progress,
        };
        for job in jobs {
            match job {
                Job::Ledger(ledger) => drop(files.set(comparison.read_ledger(ledger)?)),
                Job::Partition(part, span) => {
                    runtime.block_on(reader.read_partition(&*logs, part, span))?
                }
            }
        }
        reader.facts.finish()
    })?;
    comparison.files = files.into_inner().unwrap_or_default();
    Ok((comparison, gathered))
}

struct Gatherer<'a> {
    scope: &'a Scope,
    mapping: &'a Mapping,
    gathered: &'a Gathered,
    facts: FactWriter<'a>,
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
    async fn read_partition(
        &mut self,
        logs: &dyn Logs,
        part: &Part,
        span: &Span,
    ) -> Result<(), KafkaError> {
        let first_ms = match (part.topic, &self.scope.epoch) {
            (Topic::Journal, Some(epoch)) => self.read_entries(logs, epoch, span).await?,
            (topic, _) => self.read_messages(logs, topic, span).await?,
        };
        if span.lacks_head {
            let first_ms = first_ms.unwrap_or(self.scope.terms.now_ms);
            self.gathered.whole_from_ms[&part.topic].fetch_max(first_ms, Ordering::Relaxed);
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
        let mut reader = SkippingReader::new(logs, topic, span.partition, span.offsets.clone());
        let mut first_ms = None;
        while let Some(records) = reader.next().await? {
            for record in &records {
                first_ms = first_ms.or(record.stamp.ms());
                let (partition, offset) = (span.partition, record.offset);
                match topic {
                    Topic::Commands => self.note_command(Source { partition, offset }, record),
                    _ => self.note_reply(Source { partition, offset }, record),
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
        loop {
            let from = next_offset;
            let note = |record: &Delivery, entry| {
                first_ms = first_ms.or(record.stamp.ms());
                next_offset = record.offset + 1;
                self.note_entry(epoch, entry, &mut fold);
            };
            if !reader.visit(note).await? {
                break;
            }
            (self.progress)(next_offset - from);
        }
        for (id, record) in fold.finish() {
            let Some(open) = journalled(&record).filter(|it| !it.status.is_final()) else {
                continue;
            };
            if open.payment_id.is_none() {
                (self.gathered.untied_from_ms).fetch_min(open.born_ms, Ordering::Relaxed);
            }
            self.facts.push(id, &Fact::Journalled(open));
        }
        Ok(first_ms)
    }

    fn note_command(&mut self, source: Source, record: &Delivery) {
        let range = self.scope.range.get(source.partition as usize);
        let bare = Delivered {
            source,
            arrived_ms: record.stamp.ms().unwrap_or(0),
            seen: match range.is_some_and(|span| span.offsets.contains(&record.offset)) {
                true => Seen::InRange,
                false => Seen::OutOfRange,
            },
            account: None,
            key: None,
            asked: None,
        };
        match self.mapping.read(&record.message) {
            Ok(command) => {
                let target = target(&command.subject, &command.body);
                let delivered = Delivered {
                    account: Some(&command.subject.account),
                    key: Some(&command.subject.key),
                    asked: Some(Asked {
                        reference: command.reference.as_deref(),
                        target: target.as_deref(),
                        ..asked(&command.subject, command.fingerprint)
                    }),
                    ..bare
                };
                self.facts.push(command.id, &Fact::Delivered(delivered));
            }
            Err(_) if reply::is_returned(&record.message) => {}
            Err(invalid) => {
                let (account, key) = (invalid.account.as_deref(), invalid.key.as_deref());
                let group = match account.zip(key) {
                    Some((account, key)) => KeyId::of(account, key).into(),
                    None => Group::named("record", bare.source),
                };
                let delivered = Delivered {
                    account,
                    key,
                    ..bare
                };
                self.facts.push(group, &Fact::Delivered(delivered));
            }
        }
    }

    fn note_reply(&mut self, place: Source, record: &Delivery) {
        let source = Source::named_for(&self.scope.topics[0].name, &record.message);
        // A reply topic may serve other command topics too. Consumers believe a reply with no source.
        if source.is_none() && Source::named_in(&record.message).is_some() {
            return;
        }
        if let Some((word, bit)) = source.and_then(|source| self.gathered.bit(source)) {
            word.fetch_or(bit, Ordering::Relaxed);
        }
        let value = record.message.value.as_deref().unwrap_or_default();
        let text = str::from_utf8(value).ok();
        let reply = text.and_then(|text| serde_json::from_str::<ReplyFields>(text).ok());
        if let Some(reply) = reply.filter(|reply| reply.status.is_final()) {
            let hash = foldhash::quality::FixedState::default().hash_one(value);
            let replied = Replied {
                place,
                at_ms: record.stamp.ms().unwrap_or(u64::MAX),
                value_hash: hash.to_le_bytes(),
                status: reply.status,
                payment_id: reply.payment_id.as_deref(),
            };
            let id = KeyId::of(&reply.account, &reply.idempotency_key);
            self.facts.push(id, &Fact::Replied(replied));
        }
    }

    fn note_entry(&mut self, epoch: &Epoch, entry: Entry<'_>, fold: &mut Fold) {
        match entry {
            Entry::Key { id, record, note } => {
                self.note_subject(id, &record, &note);
                // A claim matters only if nothing follows it, and the fold keeps those.
                let is_told = record.holder().is_none();
                if let Some(entry) = journalled(&record).filter(|_| is_told) {
                    self.facts.push(id, &Fact::Journalled(entry));
                }
                fold.add(id, record.into_owned());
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

    /// The journal stands in for a command that is not read.
    fn note_subject(&mut self, id: KeyId, record: &Record, note: &Note<'_>) {
        let is_read = |source: &Source| {
            let span = self.scope.topics[0].spans.get(source.partition as usize);
            span.is_some_and(|span| span.offsets.contains(&source.offset))
        };
        let (subject, seen): (&Subject, _) = match note {
            Note::Import { subject, .. } => (subject, Seen::InImport),
            Note::Delivery { subject, source } if !is_read(source) => (subject, Seen::InRecord),
            _ => return,
        };
        let delivered = recorded(subject, asked(subject, record.fingerprint), seen);
        self.facts.push(id, &Fact::Delivered(delivered));
    }
}
