//! Stretches of time.

use std::hash::Hash;

use derive_more::Deref;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

pub const MINUTE_MS: u64 = 60_000;
pub const DAY_MS: u64 = 24 * 60 * MINUTE_MS;
/// Allows for the clocks of Kafka, Redis and the gateway at the edge of a period.
pub const EDGE_MS: u64 = 5000;
/// How long after its call a payment usually takes to reach a settlement report.
pub const SETTLING_MS: u64 = 7 * DAY_MS;

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Period {
    pub from_ms: u64,
    pub until_ms: u64,
}

impl Period {
    pub const ALWAYS: Self = Self::new(0, u64::MAX);
    /// It overlaps nothing, and leaves what it is joined to as it was.
    pub const NEVER: Self = Self::new(u64::MAX, 0);

    pub const fn new(from_ms: u64, until_ms: u64) -> Self {
        Self { from_ms, until_ms }
    }

    pub fn at(ms: u64) -> Self {
        Self::new(ms, ms)
    }

    pub fn widened(self, before_ms: u64, after_ms: u64) -> Self {
        let from_ms = self.from_ms.saturating_sub(before_ms);
        Self::new(from_ms, self.until_ms.saturating_add(after_ms))
    }

    pub fn narrowed(self, start_ms: u64, end_ms: u64) -> Self {
        let from_ms = self.from_ms.saturating_add(start_ms);
        Self::new(from_ms, self.until_ms.saturating_sub(end_ms))
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.from_ms.max(other.from_ms) <= self.until_ms.min(other.until_ms)
    }

    /// From the earlier beginning to the later end.
    pub fn joined(self, other: Self) -> Self {
        let from_ms = self.from_ms.min(other.from_ms);
        Self::new(from_ms, self.until_ms.max(other.until_ms))
    }

    pub fn join(&mut self, other: Self) {
        *self = self.joined(other);
    }
}

impl Default for Period {
    fn default() -> Self {
        Self::NEVER
    }
}

/// For each name, the period that spans all that were noted under it.
#[derive(Deref, SmartDefault)]
pub(super) struct Periods<Name>(HashMap<Name, Period>);

impl<Name: Eq + Hash> Periods<Name> {
    pub fn note(&mut self, name: Name, period: Period) {
        self.0.entry(name).or_default().join(period);
    }

    pub fn merge(&mut self, other: Self) {
        for (name, period) in other.0 {
            self.note(name, period);
        }
    }

    pub fn overlaps(&self, name: &Name, period: Period) -> bool {
        self.get(name).is_some_and(|it| it.overlaps(period))
    }
}

/// When a row might be dated that these calls left.
pub(super) fn around(calls: Period) -> Period {
    calls.widened(DAY_MS, SETTLING_MS)
}
