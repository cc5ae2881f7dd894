//! Which records of a partition were answered before, and how long the others may have waited.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Stored;
use super::format::are_plausible;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Floor {
    /// Every record below has had its reply.
    pub offset: u64,
    /// Records at or above `offset` that were told that they did not run. Nothing else remembers that.
    pub refused: BTreeSet<u64>,
    pub seen_end: SeenEnd,
}

impl Stored for Floor {
    fn is_sound(&self) -> bool {
        are_plausible([self.seen_end.at_ms])
    }
}

/// A record's Kafka timestamp, by whose clock it was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stamp {
    Broker(u64),
    Producer(u64),
    /// Absent, zero or negative.
    Missing,
}

impl Stamp {
    pub fn ms(self) -> Option<u64> {
        match self {
            Self::Broker(ms) | Self::Producer(ms) => Some(ms),
            Self::Missing => None,
        }
    }
}

/// At that time the partition ended at that offset, so records from there on arrived later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeenEnd {
    pub offset: u64,
    pub at_ms: u64,
}

impl Floor {
    pub fn new(offset: u64, seen_end: SeenEnd) -> Self {
        Self {
            offset,
            refused: BTreeSet::new(),
            seen_end,
        }
    }

    pub fn forbids(&self, offset: u64) -> bool {
        offset < self.offset || self.refused.contains(&offset)
    }

    pub fn raise(&mut self, offset: u64) {
        self.offset = self.offset.max(offset);
        self.refused = self.refused.split_off(&self.offset);
    }

    /// Merged with `earlier`, it comes to the same.
    pub fn news_since(&self, earlier: &Self) -> Self {
        Self {
            refused: &self.refused - &earlier.refused,
            ..*self
        }
    }

    pub fn merged(mut self, other: &Self) -> Self {
        self.refused.extend(&other.refused);
        self.raise(other.offset);
        if other.seen_end.at_ms > self.seen_end.at_ms {
            self.seen_end = other.seen_end;
        }
        self
    }
}

impl SeenEnd {
    /// When a record reached Kafka. A producer's clock is believed only as far as it is possible.
    pub fn arrival_ms(self, offset: u64, stamp: Stamp, now_ms: u64) -> u64 {
        match stamp {
            Stamp::Broker(ms) => ms,
            Stamp::Producer(ms) if offset < self.offset => ms.min(self.at_ms),
            Stamp::Producer(ms) if ms <= now_ms => ms.max(self.at_ms),
            Stamp::Producer(_) | Stamp::Missing => self.at_ms,
        }
    }
}
