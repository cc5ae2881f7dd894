//! What a process knows of the store and the journal, and whether it trusts the store.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;

use super::clock::{Clock, WallClock};
use super::queue::Queue;
use super::switch::Switch;
use super::{Current, epochs};
use crate::health::Health;
use crate::kafka::Logs;
use crate::payment::Mapping;
use crate::protocol::Lease;
use crate::protocol::machine::{Event, Receipt, Scan};
use crate::store::{Operation, SlotResult, Store};

/// Where keys are kept.
#[derive(Clone)]
pub struct Backends {
    pub logs: Rc<dyn Logs>,
    pub store: Rc<dyn Store>,
    pub wall_clock: WallClock,
    /// Random, and different for each process.
    pub worker_id: u64,
    pub lease: Duration,
}

pub struct KeyRepository {
    pub health: Rc<Health>,
    pub clock: Clock,
    pub logs: Rc<dyn Logs>,
    pub worker_id: u64,
    pub lease: Cell<Lease>,
    pub switch: Switch,
    pub(super) store: Rc<dyn Store>,
    /// The epoch that the store is known to be built for. `None` while it is not trusted.
    pub(super) trust: RefCell<Option<Rc<Current>>>,
    pub(super) trust_changed: Notify,
    /// What this process reads commands through, if it reads any.
    pub(super) mapping: RefCell<Option<Rc<Mapping>>>,
    /// The highest epoch that Kafka has reported.
    newest_epoch: Cell<u64>,
    /// For each journal partition, an offset that the next entry cannot come before.
    pub journal_ends: RefCell<Vec<u64>>,
    /// Each with the epoch that it was decided in.
    pub slots: Queue<(u64, Operation), Swapped>,
    pub entries: Queue<EntryRequest, Receipt>,
    pub scans: Queue<Scan, Event>,
}

pub enum Swapped {
    Done(SlotResult),
    /// The epoch ended first. The write may have reached the store of the old one.
    TooLate,
}

impl From<Swapped> for Event {
    fn from(swapped: Swapped) -> Self {
        match swapped {
            Swapped::Done(SlotResult::Written) => Self::Written,
            Swapped::Done(SlotResult::Found(bytes)) => Self::Found(bytes),
            Swapped::Done(SlotResult::Full) => Self::Full,
            Swapped::TooLate => Self::TooLate,
        }
    }
}

#[derive(derive_more::Constructor)]
pub struct EntryRequest {
    pub installation: u128,
    pub partition: u32,
    pub entry: Vec<u8>,
}

impl KeyRepository {
    /// Opens nothing and starts nothing: enough for a rebuild.
    pub fn new(backends: Backends, health: Rc<Health>) -> Rc<Self> {
        Rc::new(Self {
            health,
            clock: Clock::new(backends.wall_clock),
            logs: backends.logs,
            worker_id: backends.worker_id,
            lease: Cell::new(Lease::new(backends.lease)),
            switch: Switch::default(),
            store: backends.store,
            trust: RefCell::default(),
            trust_changed: Notify::new(),
            mapping: RefCell::default(),
            newest_epoch: Cell::default(),
            journal_ends: RefCell::default(),
            slots: Queue::default(),
            entries: Queue::default(),
            scans: Queue::default(),
        })
    }

    /// From now on, an epoch whose keys are found in another way stops the worker.
    pub fn serve_only(&self, mapping: Rc<Mapping>) {
        self.mapping.replace(Some(mapping));
    }

    /// Waits until the store is trusted, for an epoch no older than any that Kafka has reported to us.
    pub async fn trusted(&self) -> Rc<Current> {
        loop {
            match self.trusted_now() {
                Some(current) => return current,
                None => self.trust_changed.notified().await,
            }
        }
    }

    pub fn trusted_now(&self) -> Option<Rc<Current>> {
        self.trust.borrow().clone()
    }

    pub(super) fn set_trust(&self, current: Option<Rc<Current>>) {
        let current = current.filter(|current| current.number >= self.newest_epoch.get());
        self.trust.replace(current);
        self.trust_changed.notify_waiters();
    }

    pub(super) fn distrust(&self, number: u64) {
        if self.trusted_now().is_some_and(|it| it.number == number) {
            self.set_trust(None);
        }
    }

    /// Reads Kafka's epoch, and stops trusting a store that was built for an earlier one.
    pub(super) async fn confirm(&self) -> u64 {
        let known = self.newest_epoch.get();
        let read = || self.logs.end(crate::kafka::Topic::Epochs, 0);
        let number = self.health.retry_forever("read the epoch", read).await;
        if number < known {
            return self.health.halt(epochs::went_back(&*self.logs)).await;
        }
        self.newest_epoch.set(self.newest_epoch.get().max(number));
        if self.trusted_now().is_some_and(|it| it.number < number) {
            self.set_trust(None);
        }
        number
    }
}
