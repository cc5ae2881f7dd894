//! Keys' records and floors in the store, as values rather than bytes.

use std::time::Duration;

use bytes::Bytes;

use super::{Current, KeyRepository, Swapped};
use crate::payment::KeyId;
use crate::protocol::{Entry, Floor, Open, Record, Stored, merge, millis, slot};
use crate::store::{Expect, Slot, SlotResult, Write};

/// A value with the exact bytes that the store has for it, which a later write is conditional on.
#[derive(Clone, Debug)]
pub struct Seen<Value = Record> {
    pub value: Value,
    pub bytes: Bytes,
}

impl<Value: Stored> Seen<Value> {
    pub fn new(value: Value) -> Self {
        Self {
            bytes: value.encode(),
            value,
        }
    }

    fn over(&self, slot: Slot, earlier: Option<&Self>, expires_ms: Option<u64>) -> Write {
        let expect = earlier.map_or(Expect::Absent, |earlier| {
            Expect::Value(earlier.bytes.clone())
        });
        Write {
            slot,
            expect,
            value: self.bytes.clone(),
            expires_ms,
        }
    }
}

impl Seen {
    /// The write that puts this record in the place of `earlier`.
    pub fn replacing(&self, id: KeyId, earlier: Option<&Self>, current: &Current) -> Write {
        self.over(id.0, earlier, self.value.expires_ms(current.epoch.windows))
    }
}

impl KeyRepository {
    /// A value that cannot be read stops the worker: taking it for absent would charge again.
    pub async fn decode<Value: Stored>(
        &self,
        slot: Slot,
        bytes: Option<Bytes>,
    ) -> Option<Seen<Value>> {
        let bytes = bytes?;
        match Value::decode(&bytes) {
            Ok(value) => Some(Seen { value, bytes }),
            Err(error) => {
                let what = format!("the record {} in {}", KeyId(slot), self.store.name());
                self.health.halt(error.in_reading(what)).await
            }
        }
    }

    pub async fn read<Value: Stored>(&self, slot: Slot) -> Option<Seen<Value>> {
        self.decode(slot, self.read_slot(slot).await).await
    }

    /// Merges a journalled record into the store, and returns what stands. `last` is a guess at what is there.
    pub async fn merge_record(&self, id: KeyId, record: &Record, last: Option<Seen>) -> Seen {
        let merged = |there: Option<&Record>| {
            there.map_or_else(
                || record.clone(),
                |there| merge(there.clone(), record.clone()),
            )
        };
        self.update(id.0, last, merged, |record, current| {
            record.expires_ms(current.epoch.windows)
        })
        .await
    }

    /// Journals a floor and merges it into the store. The result covers every floor saved before.
    pub async fn save_floor(
        &self,
        partition: u32,
        floor: &Floor,
        last: Option<Seen<Floor>>,
    ) -> Seen<Floor> {
        let current = self.trusted().await;
        let entry = Entry::Floor {
            origin_ms: current.epoch.origin.at_ms,
            partition,
            floor: floor.clone(),
        };
        self.append(
            &current,
            current.epoch.partition_of_floor(partition),
            &entry,
        )
        .await;
        let merged = |there: Option<&Floor>| {
            there.map_or_else(|| floor.clone(), |there| there.clone().merged(floor))
        };
        self.update(slot::floor(partition), last, merged, |_, _| None)
            .await
    }

    async fn update<Value: Stored>(
        &self,
        slot: Slot,
        mut last: Option<Seen<Value>>,
        change: impl Fn(Option<&Value>) -> Value,
        expires_ms: impl Fn(&Value, &Current) -> Option<u64>,
    ) -> Seen<Value> {
        loop {
            let current = self.trusted().await;
            let next = Seen::new(change(last.as_ref().map(|seen| &seen.value)));
            let write = next.over(slot, last.as_ref(), expires_ms(&next.value, &current));
            match self.write_slot(current.number, write).await {
                Swapped::Done(SlotResult::Written) => return next,
                Swapped::Done(SlotResult::Found(bytes)) => last = self.decode(slot, bytes).await,
                Swapped::Done(SlotResult::Full) => self.await_room().await,
                Swapped::TooLate => {}
            }
        }
    }

    /// Pauses after the store refused a new value for lack of memory.
    pub async fn await_room(&self) {
        self.health.transient_stall(format!(
            "{} is out of memory: raise its maxmemory",
            self.store.name()
        ));
        tokio::time::sleep(Duration::from_millis(500)).await;
    }

    /// Whether an open key may be taken from its holder. `patience` is the longest that a live holder needs.
    pub async fn holder_is_gone(&self, open: &Open, patience: Duration) -> bool {
        let Some(holder) = open.holder else {
            return true;
        };
        let lease_lapsed = holder.worker != self.worker_id
            && self.read_slot(slot::lease(holder.worker)).await.is_none();
        // A claim can outlive its task, if the store applied it long after a timeout.
        let forgotten = self.clock.earliest_ms() > open.changed_ms + millis(patience);
        (lease_lapsed || forgotten) && self.lease.may_judge_others(self.clock.earliest_ms())
    }
}
