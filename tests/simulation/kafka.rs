//! Kafka's topics. They keep what they acknowledged, until retention cuts the journal.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use payonce::kafka::{Delivery, Description, KafkaError, Logs, Outgoing, Publisher, Reader, Topic};
use payonce::payment::Message;
use payonce::protocol::{Batch, Checkpoint, Entry, Epoch, PauseCommand, Record, Stamp, Stored};

use crate::faults::Step;
use crate::history::{DeadLetter, Reply, Source};
use crate::milestones::Milestone;
use crate::plan::Plan;
use crate::process::Link;
use crate::world::World;

pub const INSTALLATION: u128 = 7;
/// Longer than any freeze.
const STRAGGLERS_LAND_WITHIN_MS: u64 = 30_000;

#[derive(Default)]
pub struct Log {
    start: Cell<u64>,
    pub records: RefCell<Vec<Delivery>>,
}

impl Log {
    pub fn end(&self) -> u64 {
        self.records.borrow().len() as u64
    }

    pub fn push(&self, stamp: Stamp, message: Message) -> u64 {
        let offset = self.end();
        self.records.borrow_mut().push(Delivery {
            offset,
            stamp,
            message,
        });
        offset
    }
}

pub struct Topics {
    logs: BTreeMap<Topic, Vec<Log>>,
    checkpoints: RefCell<Vec<Checkpoint>>,
    pub cuts: Cell<u64>,
}

impl Topics {
    pub fn new(plan: &Plan) -> Self {
        let sizes = [
            (Topic::Commands, plan.command_partitions),
            (Topic::Journal, plan.journal_partitions),
            (Topic::Epochs, 2),
        ];
        let logs =
            sizes.map(|(topic, count)| (topic, (0..count).map(|_| Log::default()).collect()));
        Self {
            logs: logs.into(),
            checkpoints: RefCell::default(),
            cuts: Cell::default(),
        }
    }

    pub fn log(&self, topic: Topic, partition: u32) -> &Log {
        &self.logs[&topic][partition as usize]
    }

    pub fn epoch_number(&self) -> u64 {
        self.log(Topic::Epochs, 0).end()
    }

    pub fn pause_count(&self) -> u64 {
        self.log(Topic::Epochs, PauseCommand::PARTITION).end()
    }

    pub fn is_paused(&self) -> bool {
        let records = self
            .log(Topic::Epochs, PauseCommand::PARTITION)
            .records
            .borrow();
        let last = records.last().and_then(|it| it.message.value.as_ref());
        last.is_some_and(|value| PauseCommand::decode(value).unwrap().paused)
    }

    /// The epoch in force, which the last record is not if it is void.
    pub fn epoch(&self) -> Epoch {
        let records = self.log(Topic::Epochs, 0).records.borrow();
        let decode = |record: &Delivery| Epoch::decode(record.message.value.as_ref().unwrap());
        let epochs = records.iter().map(|record| decode(record).unwrap());
        Epoch::in_force((1..).zip(epochs).collect())
            .pop()
            .unwrap()
            .1
    }
}

impl World {
    /// Harsh retention: it deletes what a ripe checkpoint calls needless. Real retention lasts far
    /// longer than a key, so it spares the offsets that a later claim still names.
    pub fn cut_journal(&self) {
        let (topics, epoch) = (&self.topics, self.topics.epoch());
        let checkpoints = topics.checkpoints.borrow();
        let is_ripe = |checkpoint: &&Checkpoint| checkpoint.is_ripe(&epoch, self.now_ms() - 1000);
        let Some(checkpoint) = checkpoints.iter().rfind(is_ripe) else {
            return;
        };
        if self.now_ms() < self.clock.last_jump_ms.get() + STRAGGLERS_LAND_WITHIN_MS {
            return;
        }
        for partition in epoch.key_partitions() {
            let log = topics.log(Topic::Journal, partition);
            let (start, mut from) = (&log.start, checkpoint.journal_from[partition as usize]);
            let first = from as usize;
            let mut spare = |id, record: &Record| {
                if epoch.partition_of_key(id) == partition {
                    from = record.needs_journal_from().unwrap_or(from).min(from);
                }
            };
            for id in self.producer.ids() {
                self.servers.record(id).inspect(|record| spare(id, record));
            }
            for batch in &log.records.borrow()[first..] {
                let visit = |entry| {
                    if let Entry::Key { id, record, .. } = entry {
                        spare(id, &record)
                    }
                };
                Batch::read(batch.message.value.as_ref().unwrap(), INSTALLATION, visit).unwrap();
            }
            if from > start.get() {
                self.log(format_args!("journal {partition} is cut to {from}"));
                start.set(from);
                self.witness
                    .borrow_mut()
                    .expect_rebuild(Milestone::RebuildFromACutJournal);
                topics.cuts.update(|count| count + 1);
            }
        }
    }
}

fn unanswered() -> KafkaError {
    KafkaError::Unavailable("Kafka did not answer".into())
}

impl Link {
    pub async fn ask_kafka<T: 'static>(
        &self,
        step: Step,
        effect: impl FnOnce(&Self) -> T + 'static,
    ) -> Result<T, KafkaError> {
        self.request(step, effect).await.ok_or_else(unanswered)
    }

    fn receive(&self, record: &Outgoing) {
        let (world, message) = (&self.world, &record.message);
        let (source, at_ms) = (message.header("payonce-source"), world.now_ms());
        if record.topic == Topic::DeadLetters {
            let source = Source::parse(source.unwrap());
            return world
                .history
                .borrow_mut()
                .dead_letters
                .push(DeadLetter { source, at_ms });
        }
        let value = message.value.as_ref().unwrap();
        let reply = Reply::parse(value, source, message.header("idempotent-replayed"), at_ms);
        let (number, text) = (self.process.number, String::from_utf8_lossy(value));
        world.log(format_args!(
            "p{number} replies to {:?}: {text}",
            reply.source
        ));
        world.history.borrow_mut().replies.push(reply);
    }
}

#[async_trait(?Send)]
impl Logs for Link {
    fn name(&self, topic: Topic) -> &str {
        match topic {
            Topic::Commands => "commands",
            Topic::Replies => "replies",
            Topic::DeadLetters => "dead-letters",
            Topic::Journal => "journal",
            Topic::Epochs => "epochs",
        }
    }

    async fn describe(&self, topic: Topic) -> Result<Option<Description>, KafkaError> {
        Ok(Some(Description {
            id: topic as u128,
            partitions: self.world.topics.logs[&topic].len() as u32,
        }))
    }

    async fn append(&self, topic: Topic, partition: u32, value: Bytes) -> Result<u64, KafkaError> {
        let mut entries = Vec::new();
        if topic == Topic::Journal {
            Batch::read(&value, INSTALLATION, |entry| entries.push(entry)).unwrap();
        }
        let changes = entries.iter().filter_map(|entry| match entry {
            Entry::Key { record, .. } => Some(Step::Journal(record.as_ref().into())),
            _ => None,
        });
        let step = match topic {
            Topic::Epochs if partition == 0 => Step::BeginEpoch,
            _ => changes.max().unwrap_or(Step::JournalUpkeep),
        };
        self.ask_kafka(step, move |Self { world, process }| {
            let message = Message {
                value: Some(value),
                ..Message::default()
            };
            let offset =
                (world.topics.log(topic, partition)).push(Stamp::Broker(world.now_ms()), message);
            let number = process.number;
            if step == Step::BeginEpoch {
                world.log(format_args!("p{number} begins epoch {}", offset + 1));
            }
            (world.operators.promises_no_call).update(|it| it && world.topics.is_paused());
            for entry in entries {
                match entry {
                    Entry::Key { id, record, .. } => {
                        world.log(format_args!(
                            "p{number} journals {partition}/{offset} {id} {record:?}"
                        ));
                        world
                            .witness
                            .borrow_mut()
                            .journalled(world, process, id, &record);
                    }
                    Entry::Checkpoint(checkpoint) => {
                        world.log(format_args!("p{number} journals {checkpoint:?}"));
                        world.topics.checkpoints.borrow_mut().push(checkpoint);
                    }
                    Entry::Floor { .. } => world.log(format_args!("p{number} journals {entry:?}")),
                }
            }
            offset
        })
        .await
    }

    async fn start(&self, topic: Topic, partition: u32) -> Result<u64, KafkaError> {
        Ok(self.world.topics.log(topic, partition).start.get())
    }

    async fn end(&self, topic: Topic, partition: u32) -> Result<u64, KafkaError> {
        let step = if (topic, partition) == (Topic::Epochs, 0) {
            Step::ReadEpoch
        } else {
            Step::ReadEnd
        };
        self.ask_kafka(step, move |link| {
            link.world.topics.log(topic, partition).end()
        })
        .await
    }

    fn read(&self, topic: Topic, partition: u32, offsets: Range<u64>) -> Box<dyn Reader> {
        Box::new(Reading {
            link: self.clone(),
            topic,
            partition,
            offsets,
        })
    }
}

struct Reading {
    link: Link,
    topic: Topic,
    partition: u32,
    offsets: Range<u64>,
}

#[async_trait(?Send)]
impl Reader for Reading {
    async fn next(&mut self) -> Result<Option<Vec<Delivery>>, KafkaError> {
        if self.offsets.is_empty() {
            return Ok(None);
        }
        let (topic, partition, first) = (self.topic, self.partition, self.offsets.start);
        let end = self.offsets.end.min(first + self.link.world.draw(10..200));
        let fetch = move |link: &Link| {
            let log = link.world.topics.log(topic, partition);
            let is_kept = first >= log.start.get();
            is_kept.then(|| log.records.borrow()[first as usize..end as usize].to_vec())
        };
        let records = self.link.ask_kafka(Step::ReadLog, fetch).await?;
        self.offsets.start = end;
        let deleted =
            || KafkaError::Fatal(format!("retention deleted offset {first} of the journal"));
        records.map(Some).ok_or_else(deleted)
    }
}

#[async_trait(?Send)]
impl Publisher for Link {
    fn copy(&self, _: &Message, _: payonce::payment::Caller<'_>) {
        unreachable!("no simulated record names a reply topic");
    }

    async fn await_copies(&self) -> u64 {
        0
    }

    async fn publish(&self, records: &[Outgoing]) -> Vec<Result<(), KafkaError>> {
        let sent = records.to_vec();
        let receive = move |link: &Self| sent.iter().for_each(|record| link.receive(record));
        vec![self.ask_kafka(Step::Reply, receive).await; records.len()]
    }
}
