//! What can befall a real server, done to the store in memory.

use bytes::Bytes;
use payonce::store::{MemoryStore, Slot, Snapshot};

pub trait StoreFaults {
    /// Stores with different seeds never share an identity, so neither trusts the other's snapshot.
    #[must_use]
    fn with_identity(self, seed: u64) -> Self;

    fn flush(&self);

    fn snapshot(&self) -> Snapshot;

    /// A real server only loads older data along with a [`change_identity`](Self::change_identity).
    fn restore(&self, snapshot: Snapshot);

    /// As a restart or a promotion does. The count of evictions starts again.
    fn change_identity(&self);

    /// Drops the expiring value that `pick` chooses, if there is any, and counts the eviction.
    fn evict(&self, pick: u64) -> Option<Slot>;

    fn set_full(&self, full: bool);

    /// What a slot holds, whatever the marker says.
    fn peek(&self, slot: Slot) -> Option<Bytes>;
}

impl StoreFaults for MemoryStore {
    fn with_identity(mut self, seed: u64) -> Self {
        // The lower half counts the changes.
        self.server.get_mut().identity = seed << 32;
        self
    }

    fn flush(&self) {
        let mut server = self.server.borrow_mut();
        server.data = Snapshot::default();
        server.lock = None;
    }

    fn snapshot(&self) -> Snapshot {
        self.server.borrow().data.clone()
    }

    fn restore(&self, snapshot: Snapshot) {
        self.server.borrow_mut().data = snapshot;
    }

    fn change_identity(&self) {
        let mut server = self.server.borrow_mut();
        server.identity += 1;
        server.evictions = 0;
    }

    fn evict(&self, pick: u64) -> Option<Slot> {
        let now_ms = (self.clock)();
        let server = &mut *self.server.borrow_mut();
        let expiring = &mut server.data.expiring;
        expiring.retain(|_, (_, expires_ms)| *expires_ms > now_ms);
        let index = pick.checked_rem(expiring.len() as u64)?;
        let slot = *expiring.keys().nth(index as usize)?;
        expiring.remove(&slot);
        server.evictions += 1;
        Some(slot)
    }

    fn set_full(&self, full: bool) {
        self.server.borrow_mut().full = full;
    }

    fn peek(&self, slot: Slot) -> Option<Bytes> {
        self.server.borrow().read(&slot, (self.clock)()).cloned()
    }
}
