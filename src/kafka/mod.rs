//! Kafka, as the worker needs it: logs to append to and read, partitions to consume, replies to publish.

mod admin;
mod allowed;
mod assignment;
mod client;
mod cluster;
mod examination;
mod feed;
mod group;
mod logs;
mod mock;
mod names;
mod native;
mod neighbours;
mod placement;
mod probe;
mod producer;
mod properties;
mod reply_copier;
mod rights;
mod tail;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;

pub use self::cluster::Cluster;
pub use self::mock::MockBroker;
pub use self::placement::Placement;
pub use self::rights::{Replicas, Right, Role, Sight};
pub use self::tail::Tail;
use crate::payment::{Caller, Message};
use crate::protocol::Stamp;
pub(crate) use client::{keep_until_threads_end, lock};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    Commands,
    Replies,
    DeadLetters,
    Journal,
    Epochs,
}

/// Sorted by what the caller must do. The text names the topic, partition and offset.
#[derive(Clone, Debug, thiserror::Error)]
pub enum KafkaError {
    /// Try again. A write may have taken effect.
    #[error("{0}")]
    Unavailable(String),
    /// This record will never fit its topic.
    #[error("{0}")]
    TooLarge(String),
    /// Stop: the client is beyond repair, or the records that were asked for are gone or unreadable.
    #[error("{0}")]
    Fatal(String),
    /// Stop, unless an operator has skipped the records at this offset, which cannot be unpacked.
    #[error("{text}")]
    Unreadable { offset: u64, text: String },
}

type Result<T, E = KafkaError> = std::result::Result<T, E>;

fn unavailable(activity: impl Display, reason: impl Display) -> KafkaError {
    KafkaError::Unavailable(format!("{activity}: {reason}"))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub offset: u64,
    pub stamp: Stamp,
    pub message: Message,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Description {
    /// Kafka's topic id, which changes when a topic is deleted and created again.
    pub id: u128,
    pub partitions: u32,
}

/// Topics as plain logs, outside any consumer group. Every method is safe to drop halfway.
#[async_trait(?Send)]
pub trait Logs {
    /// The topic's name in Kafka.
    fn name(&self, topic: Topic) -> &str;

    /// `None` if the cluster says that there is no such topic.
    async fn describe(&self, topic: Topic) -> Result<Option<Description>>;

    /// Returns the record's offset once all in-sync replicas have it.
    async fn append(&self, topic: Topic, partition: u32, value: Bytes) -> Result<u64>;

    /// The offset of the first record that is still kept.
    async fn start(&self, topic: Topic, partition: u32) -> Result<u64>;

    /// The high watermark, asked of the leader after this call began. Never a cached value, nor that of
    /// a leader who has been replaced.
    async fn end(&self, topic: Topic, partition: u32) -> Result<u64>;

    /// Reads these offsets in order, in bounded memory.
    fn read(&self, topic: Topic, partition: u32, offsets: Range<u64>) -> Box<dyn Reader>;
}

#[async_trait(?Send)]
pub trait Reader {
    /// The next records, or `None` once the whole range was read. It never skips a deleted record.
    async fn next(&mut self) -> Result<Option<Vec<Delivery>>>;
}

#[derive(Clone, Debug)]
pub struct Outgoing {
    pub topic: Topic,
    pub message: Message,
}

#[async_trait(?Send)]
pub trait Publisher {
    /// Publishes all of them, partitioned by key, and waits for each acknowledgement. They are
    /// queued in the first poll, so calls that overlap keep their order.
    async fn publish(&self, records: &[Outgoing]) -> Vec<Result<()>>;

    /// Starts a copy of a reply on its way to the caller's topic, if that is allowed. A failure is logged.
    fn copy(&self, reply: &Message, to: Caller<'_>);

    /// Waits until no copy is under way, and returns how many were given up so far.
    async fn await_copies(&self) -> u64;
}

/// This worker's membership of the consumer group.
#[async_trait(?Send)]
pub trait Group {
    /// Waits for the next partition that is given to this worker. Safe to drop halfway.
    async fn assigned(&self) -> Result<Box<dyn Assignment>>;

    /// Makes sure that Kafka has the offsets given to [`Assignment::commit`], then leaves the group.
    async fn leave(&self) -> Result<()>;
}

/// One partition of the command topic, from being assigned until being revoked. Dropping it lets a
/// rebalance go on. Not calling `fetch` pauses the partition, and no other.
#[async_trait(?Send)]
pub trait Assignment {
    fn position(&self) -> Position;

    /// Waits until there are records or the end is reached anew, and takes up to `most` records of
    /// what is waiting. Safe to drop halfway.
    async fn fetch(&self, most: usize) -> Result<Fetched>;

    /// A hint, given after a fetch, that records before this offset are not wanted.
    fn skip_to(&self, offset: u64);

    /// Commits, soon, that everything before `offset` is finished, with `tag` as the commit's
    /// metadata. Does nothing once the partition has gone to another worker.
    fn commit(&self, offset: u64, tag: &str);

    /// Ends when the group wants the partition back. Safe to drop halfway.
    async fn revoked(&self) -> Revocation;
}

/// Where a partition stood when it was assigned. Reading begins at `committed` or `start`, whichever is later.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub partition: u32,
    pub committed: Option<u64>,
    pub start: u64,
    pub end: u64,
}

#[derive(Debug)]
pub struct Fetched {
    pub deliveries: Vec<Delivery>,
    /// Nothing before this offset is still to come. It passes transaction markers and aborted records.
    pub next_offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Revocation {
    /// The group waits a little for the assignment to be dropped.
    Orderly,
    /// Another worker may have the partition already.
    Lost,
}

/// A group's committed offset in one partition, with its metadata.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Commit {
    pub offset: u64,
    pub tag: String,
}

pub struct Neighbour {
    pub group: String,
    pub is_live: bool,
}

/// Setting topics up, and moving a group that is stopped.
#[async_trait(?Send)]
pub trait Admin {
    fn group_name(&self) -> &str;

    /// The other groups with a commit by payonce on the command topic, as far as our rights let us see.
    async fn neighbours(&self) -> Result<Vec<Neighbour>>;

    /// Returns once every partition of every topic has a leader that answers.
    async fn create_missing_topics(&self) -> Result<()>;

    async fn topic_settings(&self, topic: Topic) -> Result<BTreeMap<String, String>>;

    async fn group_is_live(&self) -> Result<bool>;

    /// The group's commit in each partition of the command topic.
    async fn committed(&self) -> Result<Vec<Option<Commit>>>;

    /// Sets the commits of partitions 0, 1 and so on. Kafka refuses while the group has members.
    async fn commit(&self, commits: &[Commit]) -> Result<()>;

    /// Where a reader has to stop for now: at the first open transaction, or else at the end.
    async fn committed_end(&self, topic: Topic, partition: u32) -> Result<u64>;

    /// For each partition, the first record stamped at or after this time, or else the end.
    async fn offsets_at(&self, topic: Topic, time_ms: u64) -> Result<Vec<u64>>;
}
