//! One server's worth of store in memory, for the demo and the simulation.
//!
//! It is deterministic, and none of its calls yields.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::{
    Applied, Cursor, Expect, MAX_BATCH, MAX_CLOCK_SETBACK_MS, Marker, Operation, Page, Phase, Slot,
    SlotResult, Store, StoreError, Survey, Write,
};

const PAGE_VALUES: usize = 256;

/// The public fields let a simulation do to it what can befall a real server.
pub struct MemoryStore {
    name: String,
    pub clock: Rc<dyn Fn() -> u64>,
    pub server: RefCell<Server>,
}

/// The values and the marker: what a dump file or a replica would hold.
#[derive(Clone, Default)]
pub struct Snapshot {
    mark: Option<Mark>,
    lasting: BTreeMap<Slot, Bytes>,
    pub expiring: BTreeMap<Slot, (Bytes, u64)>,
}

#[derive(Default)]
pub struct Server {
    pub data: Snapshot,
    pub identity: u64,
    pub evictions: u64,
    pub full: bool,
    pub lock: Option<Lock>,
}

#[derive(Clone, Copy)]
struct Mark {
    marker: Marker,
    identity: u64,
    evictions: u64,
    latest_ms: u64,
    clock_went_back: bool,
}

#[derive(Clone, Copy)]
pub struct Lock {
    holder: u64,
    expires_ms: u64,
}

impl MemoryStore {
    /// `clock` gives milliseconds since 1970.
    pub fn new(name: &str, clock: Rc<dyn Fn() -> u64>) -> Self {
        Self {
            name: name.into(),
            clock,
            server: RefCell::default(),
        }
    }

    /// The time, if the marker holds.
    fn check(&self, marker: Marker) -> Result<u64, StoreError> {
        let now_ms = (self.clock)();
        match self.server.borrow_mut().distrust(marker, now_ms) {
            None => Ok(now_ms),
            Some(cause) => Err(StoreError::Untrusted(format!("{}: {cause}", self.name()))),
        }
    }
}

impl Server {
    fn distrust(&mut self, wanted: Marker, now_ms: u64) -> Option<&'static str> {
        let Some(mark) = &mut self.data.mark else {
            return Some("the marker is missing");
        };
        mark.latest_ms = mark.latest_ms.max(now_ms);
        mark.clock_went_back |= mark.latest_ms - now_ms > MAX_CLOCK_SETBACK_MS;
        if mark.identity != self.identity {
            Some("the server restarted or failed over")
        } else if mark.evictions != self.evictions {
            Some("the server evicted keys")
        } else if mark.clock_went_back {
            Some("the server's clock went back")
        } else if mark.marker.installation != wanted.installation {
            Some("the marker is of another installation")
        } else if mark.marker.epoch != wanted.epoch {
            Some("the marker is for another epoch")
        } else if mark.marker.phase != wanted.phase {
            Some("the marker is in another phase")
        } else {
            None
        }
    }

    pub fn read(&self, slot: &Slot, now_ms: u64) -> Option<&Bytes> {
        self.data.lasting.get(slot).or_else(|| {
            let (value, expires_ms) = self.data.expiring.get(slot)?;
            (*expires_ms > now_ms).then_some(value)
        })
    }

    fn write(&mut self, write: &Write, now_ms: u64) -> SlotResult {
        let found = self.read(&write.slot, now_ms);
        let as_expected = match &write.expect {
            Expect::AbsentBefore(limit_ms) if now_ms >= *limit_ms => false,
            Expect::Absent | Expect::AbsentBefore(_) if found.is_none() && self.full => {
                return SlotResult::Full;
            }
            Expect::Absent | Expect::AbsentBefore(_) => found.is_none(),
            Expect::Value(value) => found == Some(value),
            Expect::Anything => true,
        };
        if !as_expected && found != Some(&write.value) {
            return SlotResult::Found(found.cloned());
        }
        let (data, value) = (&mut self.data, write.value.clone());
        data.lasting.remove(&write.slot);
        data.expiring.remove(&write.slot);
        match write.expires_ms {
            None => {
                data.lasting.insert(write.slot, value);
            }
            Some(expires_ms) if expires_ms > now_ms => {
                data.expiring.insert(write.slot, (value, expires_ms));
            }
            Some(_) => {}
        }
        SlotResult::Written
    }
}

/// A cursor has room for the first half of a slot.
fn position_of(slot: &Slot) -> u64 {
    (u128::from_be_bytes(*slot) >> 64) as u64
}

#[async_trait(?Send)]
impl Store for MemoryStore {
    fn name(&self) -> String {
        format!("memory://{}", self.name)
    }

    async fn apply(&self, marker: Marker, operations: &[Operation]) -> Result<Applied, StoreError> {
        assert!(operations.len() <= MAX_BATCH, "the batch is too large");
        let now_ms = self.check(marker)?;
        let mut server = self.server.borrow_mut();
        let run = |operation: &Operation| match operation {
            Operation::Read(slot) => SlotResult::Found(server.read(slot, now_ms).cloned()),
            Operation::Write(write) => server.write(write, now_ms),
        };
        let results = operations.iter().map(run).collect();
        Ok(Applied { now_ms, results })
    }

    async fn lasting(&self, marker: Marker, cursor: Cursor) -> Result<Page, StoreError> {
        self.check(marker)?;
        let first = (u128::from(cursor.position) << 64).to_be_bytes();
        let mut values = Vec::new();
        let mut previous = cursor.position;
        for (slot, value) in self.server.borrow().data.lasting.range(first..) {
            let position = position_of(slot);
            if values.len() >= PAGE_VALUES && position != previous {
                let next = Some(Cursor {
                    position,
                    ..Cursor::default()
                });
                return Ok(Page { values, next });
            }
            previous = position;
            values.push((*slot, value.clone()));
        }
        Ok(Page { values, next: None })
    }

    async fn begin_build(&self, marker: Marker) -> Result<(), StoreError> {
        let server = &mut *self.server.borrow_mut();
        let begun = server.data.mark.is_some_and(|mark| {
            mark.marker.installation == marker.installation && mark.marker.epoch >= marker.epoch
        });
        if !begun {
            let phase = Phase::Building;
            server.data.lasting.clear();
            server.data.mark = Some(Mark {
                marker: Marker { phase, ..marker },
                identity: server.identity,
                evictions: server.evictions,
                latest_ms: (self.clock)(),
                clock_went_back: false,
            });
        }
        Ok(())
    }

    async fn finish_build(&self, marker: Marker) -> Result<(), StoreError> {
        let in_phase = |phase| Marker { phase, ..marker };
        self.check(in_phase(Phase::Building))
            .or_else(|_| self.check(in_phase(Phase::Ready)))?;
        if let Some(mark) = &mut self.server.borrow_mut().data.mark {
            mark.marker.phase = Phase::Ready;
        }
        Ok(())
    }

    async fn survey(&self) -> Result<Survey, StoreError> {
        let mark = self.server.borrow().data.mark;
        Ok(Survey {
            now_ms: (self.clock)(),
            installation: mark.map(|mark| mark.marker.installation),
        })
    }

    async fn lock(&self, holder: u64, duration: Duration) -> Result<bool, StoreError> {
        let now_ms = (self.clock)();
        let lock = &mut self.server.borrow_mut().lock;
        if lock.is_some_and(|lock| lock.holder != holder && lock.expires_ms > now_ms) {
            return Ok(false);
        }
        let expires_ms = now_ms + duration.as_millis() as u64;
        *lock = (expires_ms > now_ms).then_some(Lock { holder, expires_ms });
        Ok(lock.is_some())
    }
}
