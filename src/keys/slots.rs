//! Batched reads and writes of the store, each bound to the epoch that it was decided in.

use std::rc::Rc;

use bytes::Bytes;

use super::Current;
use super::repository::{KeyRepository, Swapped};
use crate::store::{
    Applied, Cursor, MAX_BATCH, Marker, Operation, Slot, SlotResult, StoreError, Write,
};

impl KeyRepository {
    /// Waits through any outage of the store.
    pub async fn read_slot(&self, slot: Slot) -> Option<Bytes> {
        loop {
            let request = (self.trusted().await.number, Operation::Read(slot));
            if let Swapped::Done(SlotResult::Found(value)) = self.slots.ask(request).await {
                return value;
            }
        }
    }

    /// What these slots hold, in one call of their own. Empty if the store cannot say just now.
    pub async fn prefetch(&self, slots: impl Iterator<Item = Slot>) -> Vec<Option<Bytes>> {
        let reads: Vec<_> = slots.map(Operation::Read).collect();
        let Some(current) = self.trusted_now().filter(|_| !reads.is_empty()) else {
            return Vec::new();
        };
        let results = self.apply(current.marker(), &reads).await;
        let found = |result| match result {
            SlotResult::Found(value) => value,
            SlotResult::Written | SlotResult::Full => None,
        };
        results.into_iter().flatten().map(found).collect()
    }

    pub fn write_slot(&self, epoch: u64, write: Write) -> impl Future<Output = Swapped> + use<> {
        self.slots.ask((epoch, Operation::Write(write)))
    }

    /// Visits every lasting value, some perhaps twice. `None` if the store failed on the way.
    pub async fn walk(
        &self,
        current: &Current,
        mut visit: impl AsyncFnMut(Slot, Bytes),
    ) -> Option<()> {
        let mut next = Some(Cursor::default());
        while let Some(cursor) = next {
            let page = self.store.lasting(current.marker(), cursor).await;
            let page = page.inspect_err(|_| self.distrust(current.number)).ok()?;
            next = page.next;
            for (slot, value) in page.values {
                visit(slot, value).await;
            }
        }
        Some(())
    }

    pub(super) async fn apply(
        &self,
        marker: Marker,
        operations: &[Operation],
    ) -> Result<Vec<SlotResult>, StoreError> {
        let _timer = self.health.metrics.redis.time();
        let asked = self.clock.moment();
        let Applied { now_ms, results } = self.store.apply(marker, operations).await?;
        self.clock.observe(now_ms, asked);
        Ok(results)
    }

    pub(super) async fn apply_batches(self: Rc<Self>) {
        loop {
            let (requests, responders) = self.slots.take(MAX_BATCH).await;
            let current = self.trusted().await;
            let mut operations = Vec::with_capacity(requests.len());
            let mut waiting = Vec::with_capacity(requests.len());
            for ((epoch, operation), responder) in requests.into_iter().zip(responders) {
                if epoch == current.number {
                    operations.push(operation);
                    waiting.push(responder);
                } else {
                    responder.respond(Swapped::TooLate);
                }
            }
            let mut waiting = waiting.into_iter();
            for batch in Operation::batches(&operations) {
                let mut results = self.apply_within(&current, batch).await.into_iter();
                for responder in waiting.by_ref().take(batch.len()) {
                    responder.respond(results.next().map_or(Swapped::TooLate, Swapped::Done));
                }
            }
        }
    }

    /// Repeats the batch until it is answered or its epoch is over. Every operation is safe to repeat.
    async fn apply_within(&self, current: &Current, batch: &[Operation]) -> Vec<SlotResult> {
        while self.trusted().await.number == current.number {
            match self.apply(current.marker(), batch).await {
                Ok(results) => return results,
                Err(cause) => tracing::warn!("{cause}"),
            }
            self.distrust(current.number);
        }
        Vec::new()
    }
}
