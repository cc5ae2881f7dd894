//! Several Redis servers, of which more than one may act as the primary.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use payonce::payment::KeyId;
use payonce::protocol::slot::{self, Content};
use payonce::protocol::{Record, Stored};
use payonce::store::{
    Applied, Cursor, Marker, MemoryStore, Operation, Page, Phase, SlotResult, Snapshot, Store,
    StoreError, Survey,
};

use crate::faults::Step;
use crate::memory_faults::StoreFaults;
use crate::milestones::Milestone;
use crate::process::{Link, Process, Role};
use crate::world::{Clock, World};

const SERVERS: usize = 3;

struct Server {
    store: MemoryStore,
    /// After it was replaced, it takes writes until then from those who still reach it.
    lingers_until_ms: Cell<u64>,
    was_demoted: Cell<bool>,
}

pub struct Servers {
    all: [Server; SERVERS],
    primary: Cell<usize>,
    /// What a dump file or a lagging replica holds.
    copy: RefCell<Snapshot>,
    evicted: Cell<Option<KeyId>>,
}

impl Servers {
    pub fn new(clock: &Rc<Clock>) -> Self {
        let server = |index| {
            let clock = clock.clone();
            Server {
                store: MemoryStore::new("redis", Rc::new(move || clock.now_ms()))
                    .with_identity(index as u64),
                lingers_until_ms: Cell::default(),
                was_demoted: Cell::default(),
            }
        };
        Self {
            all: std::array::from_fn(server),
            primary: Cell::default(),
            copy: RefCell::default(),
            evicted: Cell::default(),
        }
    }

    pub fn primary(&self) -> usize {
        self.primary.get()
    }

    pub fn store(&self) -> &MemoryStore {
        &self.all[self.primary()].store
    }

    pub fn record(&self, id: KeyId) -> Option<Record> {
        Some(Record::decode(&self.store().peek(id.0)?).unwrap())
    }

    pub fn replicate(&self) {
        self.copy.replace(self.store().snapshot());
    }

    pub fn restart(&self) {
        self.store().restore(self.copy.borrow().clone());
        self.store().change_identity();
    }

    fn takes_writes(&self, index: usize, now_ms: u64) -> bool {
        index == self.primary() || now_ms < self.all[index].lingers_until_ms.get()
    }
}

impl World {
    /// The replica learns of the eviction, but does not count it.
    pub fn evict(&self) {
        let slot = self.servers.store().evict(self.draw(0..1000));
        if let Some(Content::Key(id)) = slot.map(slot::content) {
            self.servers.evicted.set(Some(id));
        }
        self.servers.replicate();
    }

    pub fn fill_memory(self: &Rc<Self>, duration_ms: u64) {
        let index = self.servers.primary();
        self.servers.store().set_full(true);
        self.after(duration_ms, move |world| {
            world.servers.all[index].store.set_full(false)
        });
    }

    pub fn fail_over(&self, linger_ms: u64) {
        let servers = &self.servers;
        let mut known = self.producer.ids();
        known.retain(|id| servers.record(*id).is_some());
        let old = &servers.all[servers.primary()];
        old.lingers_until_ms.set(self.now_ms() + linger_ms);
        old.was_demoted.set(true);
        servers
            .primary
            .update(|old| (old + self.draw(1..SERVERS as u64) as usize) % SERVERS);
        servers.restart();
        self.log(format_args!("server {} is the primary", servers.primary()));

        let is_missing = |id| servers.record(id).is_none();
        let mut witness = self.witness.borrow_mut();
        if servers.evicted.take().is_some_and(is_missing) {
            witness.expect_rebuild(Milestone::EvictionHiddenByFailover);
        }
        if servers.all[servers.primary()].was_demoted.get() && known.into_iter().any(is_missing) {
            witness.expect_rebuild(Milestone::PrimaryReturnsWithoutAKey);
        }
    }

    /// As when a renewal lands late, over a newer one: the worker does not know that its lease lapsed.
    fn misses_a_lease(&self, operation: &Operation) -> bool {
        let mut workers = 0..self.processes.borrow().len() as u64;
        matches!(operation, Operation::Read(slot) if workers.any(|worker| *slot == slot::lease(worker)))
            && self.is_troubled(self.plan.lost_lease_permille)
    }

    /// Leads the process's connection to another server that takes writes, if there is one.
    pub fn flip(&self, process: &Process) {
        let is_other = |index: &usize| {
            *index != process.route.get() && self.servers.takes_writes(*index, self.now_ms())
        };
        if let Some(index) = self.pick(&(0..SERVERS).filter(is_other).collect::<Vec<_>>()) {
            process.route.set(index);
        }
    }
}

impl Link {
    async fn ask_redis<T: 'static>(
        &self,
        step: Step,
        result: impl AsyncFnOnce(&MemoryStore, &Self) -> Result<T, StoreError> + 'static,
    ) -> Result<T, StoreError> {
        let reach = move |link: &Self| {
            let (servers, index) = (&link.world.servers, link.process.route.get());
            if !servers.takes_writes(index, link.world.now_ms()) {
                link.process.route.set(servers.primary());
                return Err(StoreError::Unavailable("it is a replica".into()));
            }
            result(&servers.all[index].store, link)
                .now_or_never()
                .unwrap()
        };
        let answer = self.request(step, reach).await;
        answer.unwrap_or_else(|| Err(StoreError::Unavailable("Redis did not answer".into())))
    }

    /// An operator who found no charge looks once more before taking the key, so as to tell the truth.
    fn withdraws(&self) -> bool {
        matches!(self.process.role, Role::Resolve { id, says_charged: false } if self.world.bank.charge(id).is_some())
    }
}

fn key_write(operation: &Operation) -> Option<(KeyId, Record)> {
    let Operation::Write(write) = operation else {
        return None;
    };
    let Content::Key(id) = slot::content(write.slot) else {
        return None;
    };
    Some((id, Record::decode(&write.value).unwrap()))
}

#[async_trait(?Send)]
impl Store for Link {
    fn name(&self) -> String {
        self.world.servers.store().name()
    }

    async fn apply(&self, marker: Marker, operations: &[Operation]) -> Result<Applied, StoreError> {
        let writes: Vec<_> = operations.iter().map(key_write).collect();
        let changes = writes
            .iter()
            .flatten()
            .map(|(_, record)| Step::Store(record.into()));
        let step = match marker.phase {
            Phase::Building => Step::Restore,
            Phase::Ready => changes.max().unwrap_or(Step::StoreUpkeep),
        };
        if matches!(step, Step::Store(_)) && self.withdraws() {
            self.process.kill();
        }
        let operations = operations.to_vec();
        self.ask_redis(step, async move |store, Self { world, process }| {
            if marker.phase == Phase::Building {
                world
                    .witness
                    .borrow_mut()
                    .building_on(process, marker.epoch);
            }
            let mut applied = store.apply(marker, &operations).await?;
            for (operation, result) in operations.iter().zip(&mut applied.results) {
                if world.misses_a_lease(operation) {
                    *result = SlotResult::Found(None);
                }
            }
            for (write, result) in writes.iter().zip(&applied.results) {
                if let (Some((id, record)), SlotResult::Written) = (write, result) {
                    let (number, server) = (process.number, process.route.get());
                    world.log(format_args!(
                        "p{number} stores on {server} for epoch {} {:?} {id} {record:?}",
                        marker.epoch, marker.phase
                    ));
                    if marker.phase == Phase::Ready {
                        world
                            .witness
                            .borrow_mut()
                            .stored(world, process, *id, record);
                    }
                }
            }
            Ok(applied)
        })
        .await
    }

    async fn lasting(&self, marker: Marker, cursor: Cursor) -> Result<Page, StoreError> {
        self.ask_redis(Step::StoreUpkeep, async move |store, _| {
            store.lasting(marker, cursor).await
        })
        .await
    }

    async fn begin_build(&self, marker: Marker) -> Result<(), StoreError> {
        self.ask_redis(
            Step::BeginBuild,
            async move |store, Self { world, process }| {
                world.log(format_args!(
                    "p{} marks server {} for epoch {}",
                    process.number,
                    process.route.get(),
                    marker.epoch
                ));
                world
                    .witness
                    .borrow_mut()
                    .began_build(process, marker.epoch);
                store.begin_build(marker).await
            },
        )
        .await
    }

    async fn finish_build(&self, marker: Marker) -> Result<(), StoreError> {
        self.ask_redis(
            Step::FinishBuild,
            async move |store, Self { world, process }| {
                world
                    .witness
                    .borrow_mut()
                    .building_on(process, marker.epoch);
                store.finish_build(marker).await?;
                world.log(format_args!(
                    "p{} has built epoch {}",
                    process.number, marker.epoch
                ));
                world.witness.borrow_mut().finished_build(process);
                Ok(())
            },
        )
        .await
    }

    async fn survey(&self) -> Result<Survey, StoreError> {
        self.world
            .witness
            .borrow_mut()
            .left_build(self.process.number);
        // A process that is cut off with the old primary may not find the new one at once.
        if self.world.one_in(2) {
            self.process.route.set(self.world.servers.primary());
        }
        self.ask_redis(Step::StoreUpkeep, async |store, _| store.survey().await)
            .await
    }

    async fn lock(&self, holder: u64, duration: Duration) -> Result<bool, StoreError> {
        self.ask_redis(Step::StoreUpkeep, async move |store, _| {
            store.lock(holder, duration).await
        })
        .await
    }
}
