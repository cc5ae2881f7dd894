//! Carries out the scheduler's decisions, so that a command is claimed only when the gateway is about to take it.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep};

use super::inbox::Inbox;
use super::outbox::Outbox;
use crate::gateway::{Gateway, Pace, Place};
use crate::kafka::Publisher;
use crate::keys::KeyRepository;
use crate::protocol::machine::Event;
use crate::protocol::millis;
use crate::protocol::scheduler::{Grantee, Permit, Scheduler, TICK_MS};

pub struct Admission {
    keys: Rc<KeyRepository>,
    pub outbox: Rc<Outbox>,
    pub gateway: Rc<dyn Gateway>,
    pub pace: Rc<Pace>,
    pub schedule: Rc<Schedule>,
    calls: Semaphore,
    /// Resends and lookups get half the calls at most, since one account's may all hang.
    pub follow_ups: Semaphore,
}

/// The scheduler, with its clock.
pub struct Schedule {
    pub scheduler: RefCell<Scheduler>,
    began: Instant,
    changed: Notify,
    woke: Notify,
}

/// The right to make one claim.
pub struct ClaimPermit {
    pub permit: Permit,
    /// Given up when the call leaves.
    pub place: Place,
    schedule: Rc<Schedule>,
}

impl Drop for ClaimPermit {
    fn drop(&mut self) {
        self.schedule.change().release(self.permit);
    }
}

impl Schedule {
    pub fn ms_at(&self, instant: Instant) -> u64 {
        millis(instant - self.began)
    }

    pub fn now_ms(&self) -> u64 {
        self.ms_at(Instant::now())
    }

    /// For a change that may let someone call.
    pub fn change(&self) -> RefMut<'_, Scheduler> {
        let scheduler = self.scheduler.borrow_mut();
        self.changed.notify_one();
        if scheduler.is_idle() {
            self.woke.notify_one();
        }
        scheduler
    }

    pub async fn tick_for_ever(&self, inbox: &Inbox) {
        loop {
            if self.scheduler.borrow().is_idle() {
                self.woke.notified().await;
            }
            sleep(Duration::from_millis(TICK_MS)).await;
            let denials = self.scheduler.borrow_mut().tick(self.now_ms());
            self.changed.notify_one();
            for (task, denial) in denials {
                inbox.push(task, Event::Denied(denial));
            }
        }
    }
}

impl Admission {
    pub fn new(
        keys: Rc<KeyRepository>,
        publisher: Rc<dyn Publisher>,
        gateway: Rc<dyn Gateway>,
        concurrency: usize,
    ) -> Self {
        let schedule = Rc::new(Schedule {
            scheduler: RefCell::new(Scheduler::new(concurrency)),
            began: Instant::now(),
            changed: Notify::new(),
            woke: Notify::new(),
        });
        let watched = schedule.clone();
        Self {
            outbox: Outbox::start(publisher, &keys, move || {
                watched.scheduler.borrow().is_crowded()
            }),
            keys,
            pace: gateway.pace(),
            gateway,
            schedule,
            calls: Semaphore::new(concurrency),
            follow_ups: Semaphore::new(concurrency.div_ceil(2)),
        }
    }

    pub async fn call_slot(&self) -> SemaphorePermit<'_> {
        self.calls.acquire().await.expect("it is never closed")
    }

    pub async fn await_calls(&self, concurrency: usize) {
        let _all = self.calls.acquire_many(concurrency as u32).await;
    }

    pub async fn admit_for_ever(&self, admit: impl Fn(Grantee, ClaimPermit)) {
        let (schedule, scheduler) = (&self.schedule, &self.schedule.scheduler);
        loop {
            let next = scheduler.borrow_mut().peek(schedule.now_ms());
            let Some(is_probe) = next else {
                schedule.changed.notified().await;
                continue;
            };
            self.keys.await_leave_to_call().await;
            // Charging without being able to say so would only pile up unanswered payments.
            self.outbox.flowing().await;
            if is_probe && !self.gateway.seems_healthy().await {
                (scheduler.borrow_mut()).count_failed_health_check(schedule.now_ms());
                continue;
            }
            let mut place = self.pace.join_line().await;
            let now_ms = schedule.now_ms();
            let grant = || {
                let mut scheduler = scheduler.borrow_mut();
                (scheduler.peek(now_ms)? <= is_probe).then(|| scheduler.grant(now_ms))?
            };
            let may_claim = !self.outbox.is_stuck() && self.keys.switch.was_on();
            // Under a rate limit, each needs a place of its own.
            let most = if place.is_some() { 1 } else { usize::MAX };
            for (grantee, permit) in
                std::iter::from_fn(grant).take(if may_claim { most } else { 0 })
            {
                let (place, schedule) = (place.take(), schedule.clone());
                admit(
                    grantee,
                    ClaimPermit {
                        permit,
                        place,
                        schedule,
                    },
                );
            }
        }
    }
}
