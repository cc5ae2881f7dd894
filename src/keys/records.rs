//! Keys' records and floors in the store, as values rather than bytes.

use std::time::Duration;

use bytes::Bytes;

use super::{Current, KeyRepository, Swapped};
use crate::health::Stopped;
use crate::payment::KeyId;
use crate::protocol::slot::{self, Content};
use crate::protocol::{Entry, Floor, FormatError, Seen, Stored};
use crate::store::{Slot, SlotResult};

impl KeyRepository {
    /// A value that cannot be read stops the worker: taking it for absent would charge again.
    pub async fn decode<Value: Stored>(&self, slot: Slot, bytes: Bytes) -> Seen<Value> {
        match Seen::decode(bytes) {
            Ok(seen) => seen,
            Err(error) => self.health.halt(self.unreadable(slot, &error)).await,
        }
    }

    /// Visits each key that is open or has a reply pending, as [`Self::walk`] does.
    pub async fn walk_keys(
        &self,
        current: &Current,
        mut visit: impl AsyncFnMut(KeyId, Seen),
    ) -> Option<()> {
        let visit = async |slot, bytes| {
            if let Content::Key(id) = slot::content(slot) {
                visit(id, self.decode(slot, bytes).await).await;
            }
        };
        self.walk(current, visit).await
    }

    pub fn unreadable(&self, slot: Slot, error: &FormatError) -> Stopped {
        let what = format!("the record {} in {}", KeyId(slot), self.store.name());
        Stopped(error.in_reading(what))
    }

    pub async fn read<Value: Stored>(&self, slot: Slot) -> Option<Seen<Value>> {
        Some(self.decode(slot, self.read_slot(slot).await?).await)
    }

    /// Journals a floor and merges it into the store. The result covers every floor saved before.
    /// The entry leaves out the refusals of `journalled`.
    pub async fn save_floor(
        &self,
        partition: u32,
        floor: &Floor,
        journalled: Option<&Floor>,
        mut last: Option<Seen<Floor>>,
    ) -> Seen<Floor> {
        let current = self.trusted().await;
        let entry = Entry::Floor {
            origin_ms: current.epoch.origin.at_ms,
            partition,
            floor: journalled.map_or_else(|| floor.clone(), |it| floor.news_since(it)),
        };
        let journal_partition = current.epoch.partition_of_floor(partition);
        self.append(&current.epoch, journal_partition, &entry).await;
        let slot = slot::floor(partition);
        loop {
            let there = last.as_ref().map_or(floor, |seen| &seen.value);
            let merged = Seen::new(there.clone().merged(floor));
            let write = merged.over(slot, last.as_ref(), None);
            match self.write_slot(self.trusted().await.number, write).await {
                Swapped::Done(SlotResult::Written) => return merged,
                Swapped::Done(SlotResult::Found(None)) => last = None,
                Swapped::Done(SlotResult::Found(Some(it))) => {
                    last = Some(self.decode(slot, it).await)
                }
                Swapped::Done(SlotResult::Full) => {
                    self.report_full();
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
                Swapped::TooLate => {}
            }
        }
    }

    pub fn report_full(&self) {
        let store = self.store.name();
        (self.health).transient_stall(format!("{store} is out of memory: raise its maxmemory"));
    }
}
