//! The store that decides who runs a key. It knows slots and bytes, and none of the protocol's rules.
//!
//! A store may lose data at any time. It must only never hide that: once anything written under a
//! marker may be gone (other than by its own expiry), every call with that marker is `Untrusted`.

mod memory;
mod redis;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

pub use self::memory::{MemoryStore, Snapshot};
pub use self::redis::{RedisStore, Vitals};
pub use crate::protocol::slot::{Expect, Slot, Write};

/// The most operations that one call to [`Store::apply`] may carry.
pub const MAX_BATCH: usize = 1024;

/// About the most bytes of one batch or page. A single value may be larger.
pub const BATCH_BYTES: usize = 2 << 20;

/// A clock that goes back further than this may have expired values early, which ends the marker.
const MAX_CLOCK_SETBACK_MS: u64 = 60_000;

/// What the store was built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    pub installation: u128,
    pub epoch: u64,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Building,
    Ready,
}

#[derive(Clone, Debug)]
pub enum Operation {
    Read(Slot),
    Write(Write),
}

impl Operation {
    /// Splits them into batches that are bounded by count and by bytes.
    pub fn batches(operations: &[Self]) -> impl Iterator<Item = &[Self]> {
        let (mut count, mut size_bytes) = (0, 0);
        operations.chunk_by(move |last, _| {
            (count, size_bytes) = (count + 1, size_bytes + last.size_bytes());
            let has_room = count < MAX_BATCH && size_bytes < BATCH_BYTES;
            if !has_room {
                (count, size_bytes) = (0, 0);
            }
            has_room
        })
    }

    fn size_bytes(&self) -> usize {
        match self {
            Self::Write(Write {
                value,
                expect: Expect::Value(expected),
                ..
            }) => value.len() + expected.len(),
            Self::Write(write) => write.value.len(),
            Self::Read(_) => 0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SlotResult {
    Written,
    /// What a read found, or what stood in a write's way.
    Found(Option<Bytes>),
    /// The slot is absent as expected, but the store is out of memory. Other writes still go through.
    Full,
}

#[derive(Debug)]
pub struct Applied {
    /// The store's clock during the call. With several servers, the latest of those reached.
    pub now_ms: u64,
    /// One for each operation, in order.
    pub results: Vec<SlotResult>,
}

/// A step of a walk over the lasting values. A value that stays for the whole walk comes at least once.
#[derive(Debug)]
pub struct Page {
    pub values: Vec<(Slot, Bytes)>,
    pub next: Option<Cursor>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    pub shard: u16,
    pub position: u64,
    /// How many values to ask for, by the size of those so far. Zero at first.
    pub count: usize,
}

/// Sorted by what the caller must do. No text holds a password.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// Try again. The call may have taken effect, in whole or in part, or still may.
    #[error("{0}")]
    Unavailable(String),
    /// A setting of the server makes it unsafe. Wait for someone to change it; the text names it.
    #[error("{0}")]
    Unfit(String),
    /// The marker is missing or does not match. Only a rebuild helps.
    #[error("{0}")]
    Untrusted(String),
}

/// Every method ends within a few seconds, and is safe to drop halfway.
#[async_trait(?Send)]
pub trait Store {
    /// Where the store is, without credentials. The same for all workers that share it.
    fn name(&self) -> String;

    /// Runs the operations in order, atomically with the check of the marker in each shard.
    /// With no operations, it checks every shard.
    async fn apply(&self, marker: Marker, operations: &[Operation]) -> Result<Applied, StoreError>;

    async fn lasting(&self, marker: Marker, cursor: Cursor) -> Result<Page, StoreError>;

    /// Drops every lasting value and sets the marker, whose phase is `Building`. It marks one server
    /// for each shard at most, and leaves alone a marker of this installation for this epoch or a later one.
    async fn begin_build(&self, marker: Marker) -> Result<(), StoreError>;

    /// Turns that marker to `Ready`, if it still holds.
    async fn finish_build(&self, marker: Marker) -> Result<(), StoreError>;

    /// Connects afresh, so as to reach today's primary, and checks that it is fit. Needs no marker.
    async fn survey(&self) -> Result<Survey, StoreError>;

    /// Takes or extends the rebuild lock, and says whether `holder` has it. A zero `duration` gives
    /// it up. Needs no marker, and works when the store is full.
    async fn lock(&self, holder: u64, duration: Duration) -> Result<bool, StoreError>;
}

#[derive(Clone, Copy, Debug)]
pub struct Survey {
    pub now_ms: u64,
    /// Whose marker the store holds, trusted or not.
    pub installation: Option<u128>,
}
