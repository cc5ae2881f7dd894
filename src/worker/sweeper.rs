//! Walks the open keys in the background, and gives each that is due to the resolver. One worker at
//! a time does it, though more would be safe.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

use super::table::Table;
use crate::keys::{Current, KeyRepository, Swapped};
use crate::payment::KeyId;
use crate::protocol::machine::{Event, Resolver};
use crate::protocol::{Seen, millis, slot};
use crate::store::{Expect, SlotResult, Write};

const KEYS_AT_ONCE: usize = 64;

pub struct Sweeper {
    keys: Rc<KeyRepository>,
    table: Rc<Table>,
    /// What a drain waits for.
    work: TaskTracker,
    /// When each key is next due, by whether it is final. A key that is being seen to is due never.
    due_ms: RefCell<BTreeMap<(KeyId, bool), u64>>,
    room: Arc<Semaphore>,
}

impl Sweeper {
    pub async fn sweep_for_ever(table: Rc<Table>, work: TaskTracker) {
        let sweeper = Rc::new(Self {
            keys: table.keys.clone(),
            table,
            work,
            due_ms: RefCell::default(),
            room: Arc::new(Semaphore::new(KEYS_AT_ONCE)),
        });
        let keys = &sweeper.keys;
        loop {
            let current = keys.trusted().await;
            let began = Instant::now();
            if sweeper.is_the_resolver(&current).await {
                keys.checkpoint_if_due(&current).await;
                sweeper.sweep(&current).await;
            }
            // With very many open keys, sweeping must not crowd out payments.
            let rest = (began.elapsed() * 10).min(keys.lease.get().duration / 2);
            sleep(sweeper.sweep_period().max(rest)).await;
        }
    }

    fn sweep_period(&self) -> Duration {
        (self.keys.lease.get().duration / 4).min(Duration::from_secs(1))
    }

    async fn is_the_resolver(&self, current: &Current) -> bool {
        let lease_ms = millis(self.keys.lease.get().duration);
        let write = Write {
            slot: slot::RESOLVER,
            expect: Expect::Absent,
            value: Bytes::copy_from_slice(&self.keys.worker_id.to_be_bytes()),
            expires_ms: Some(self.keys.clock.earliest_ms() + lease_ms),
        };
        // A full store may never empty unless open keys are settled.
        let done = self.keys.write_slot(current.number, write).await;
        matches!(done, Swapped::Done(SlotResult::Written | SlotResult::Full))
    }

    async fn sweep(self: &Rc<Self>, current: &Current) {
        let (mut still_open, windows) = (BTreeSet::new(), current.epoch.windows);
        let visit = async |id, seen: Seen| {
            let now_ms = self.keys.clock.earliest_ms();
            if !Resolver::looks_after(&seen.value, windows, now_ms) {
                return;
            }
            let state = (id, seen.value.as_final().is_some());
            still_open.insert(state);
            // Whoever changed it last gets a moment to finish.
            let soon_ms = now_ms + millis(self.sweep_period());
            if now_ms < *self.due_ms.borrow_mut().entry(state).or_insert(soon_ms) {
                return;
            }
            let room = self.room.clone().acquire_owned().await;
            self.due_ms.borrow_mut().insert(state, u64::MAX);
            let (this, born_ms) = (self.clone(), seen.value.version.born_ms);
            let round = async move {
                let start = Event::Found(Some(seen.bytes));
                this.table.run(id, Resolver::default(), start).await;
                let next_ms =
                    Resolver::next_round_ms(born_ms, windows, this.keys.clock.earliest_ms());
                this.due_ms.borrow_mut().insert(state, next_ms);
                drop(room);
            };
            self.keys.health.spawn(self.work.track_future(round));
        };
        if self.keys.walk_keys(current, visit).await.is_some() {
            (self.due_ms.borrow_mut()).retain(|state, _| still_open.contains(state));
        }
    }
}
