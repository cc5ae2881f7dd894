//! The waiting keys of a worker's partitions, in the order of their record keys. The store has their commands.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use super::AccountId;
use crate::payment::{KeyId, ReturnAddress, Source};

/// Past either limit, commands stay in Kafka.
pub const MOST_WAITING_KEYS: usize = 100_000;
const MOST_WAITING_BYTES: usize = 256 << 20;
/// For this long a command must be refused while others of its account go through, to be blamed.
const BLAME_AFTER_MS: u64 = 60_000;

/// Where a command stands in the order of its record key.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub source: Source,
    /// Absent if it has no record key, or order does not matter.
    pub lane: Option<u64>,
}

/// Two record keys that happen to share a lane only wait for each other.
pub fn lane_of(record_key: &[u8]) -> u64 {
    foldhash::fast::FixedState::default().hash_one(ReturnAddress::kept_of(record_key))
}

#[derive(Clone)]
pub struct WaitingKey {
    pub id: KeyId,
    pub account: String,
    pub cause: String,
    pub position: Position,
    pub size_bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    BehindAnother,
    InLine,
    BeingTried,
}

pub struct Entry {
    pub account: AccountId,
    pub position: Position,
    pub size_bytes: usize,
    pub progress: Progress,
    /// How many calls had begun when it was last refused in a way that may be its own fault.
    refused_after: Option<u64>,
    /// Since when it has been refused, each time after an answer for its account.
    suspect_since_ms: Option<u64>,
}

impl Entry {
    /// `last_answered` is the number of its account's latest call that was answered.
    pub fn note_refusal(&mut self, calls_begun: Option<u64>, last_answered: u64, now_ms: u64) {
        if calls_begun.is_none() {
            self.suspect_since_ms = None;
        } else if self.follows_an_answer(last_answered) {
            self.suspect_since_ms.get_or_insert(now_ms);
        }
        self.refused_after = calls_begun;
    }

    /// Whether one more such refusal shows that the command alone is to blame.
    pub fn is_at_last_try(&self, last_answered: u64, now_ms: u64) -> bool {
        self.follows_an_answer(last_answered)
            && (self.suspect_since_ms).is_some_and(|since_ms| now_ms >= since_ms + BLAME_AFTER_MS)
    }

    fn follows_an_answer(&self, last_answered: u64) -> bool {
        self.refused_after
            .is_some_and(|count| last_answered > count)
    }
}

#[derive(Default)]
pub struct Waitlist {
    pub entries: BTreeMap<KeyId, Entry>,
    /// By partition, lane and offset.
    lanes: BTreeSet<(u32, u64, u64, KeyId)>,
    size_bytes: usize,
}

impl Waitlist {
    pub fn is_full(&self) -> bool {
        self.entries.len() >= MOST_WAITING_KEYS || self.size_bytes >= MOST_WAITING_BYTES
    }

    /// The earliest waiting key with this record key.
    pub fn first_in_lane(&self, Position { source, lane }: Position) -> Option<KeyId> {
        let (partition, lane) = (source.partition, lane?);
        let first = self
            .lanes
            .range((partition, lane, 0, KeyId::default())..)
            .next()?;
        ((first.0, first.1) == (partition, lane)).then_some(first.3)
    }

    /// Whether no other with its record key is before it.
    pub fn is_first(&self, id: KeyId) -> bool {
        (self.first_in_lane(self.entries[&id].position)).is_none_or(|first| first == id)
    }

    pub fn set_progress(&mut self, id: KeyId, progress: Progress) -> &Entry {
        let entry = self.entries.get_mut(&id).expect("it is waiting");
        entry.progress = progress;
        entry
    }

    pub fn add(&mut self, key: &WaitingKey, account: AccountId) {
        let entry = Entry {
            account,
            position: key.position,
            size_bytes: key.size_bytes,
            progress: Progress::BehindAnother,
            refused_after: None,
            suspect_since_ms: None,
        };
        self.lanes.extend(in_lane(key.id, key.position));
        self.size_bytes += key.size_bytes;
        self.entries.insert(key.id, entry);
    }

    pub fn remove(&mut self, id: KeyId) -> Option<Entry> {
        let entry = self.entries.remove(&id)?;
        in_lane(id, entry.position).map(|it| self.lanes.remove(&it));
        self.size_bytes -= entry.size_bytes;
        Some(entry)
    }
}

fn in_lane(id: KeyId, Position { source, lane }: Position) -> Option<(u32, u64, u64, KeyId)> {
    Some((source.partition, lane?, source.offset, id))
}
