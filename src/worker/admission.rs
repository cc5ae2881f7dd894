//! Lets a command be claimed only when the gateway is about to take it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{
    Mutex, Notify, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore, SemaphorePermit,
};
use tokio::time::{Instant, sleep_until};

use super::outbox::Outbox;
use crate::gateway::{Gateway, Pace, Place};
use crate::health::Stall;
use crate::kafka::Publisher;
use crate::keys::KeyRepository;
use crate::protocol::{Breaker, CallResult};

pub struct Admission {
    keys: Rc<KeyRepository>,
    pub outbox: Rc<Outbox>,
    pub gateway: Rc<dyn Gateway>,
    pub pace: Rc<Pace>,
    /// Twice the calls, so that the next claims are journalled while the gateway works. It bounds
    /// the keys that a crash can leave in doubt.
    claims: Arc<Semaphore>,
    calls: Semaphore,
    pub breaker: RefCell<Breaker>,
    /// Present while the breaker is open.
    outage: RefCell<Option<Stall>>,
    next_probe: Cell<Instant>,
    probe_turn: Arc<Mutex<()>>,
    closed_again: Notify,
}

/// The right to make one claim.
pub struct ClaimPermit {
    _claim: OwnedSemaphorePermit,
    probe: Option<OwnedMutexGuard<()>>,
    /// Given up when the call leaves.
    pub place: Place,
}

impl ClaimPermit {
    pub fn is_probe(&self) -> bool {
        self.probe.is_some()
    }
}

impl Admission {
    pub fn new(
        keys: Rc<KeyRepository>,
        publisher: Rc<dyn Publisher>,
        gateway: Rc<dyn Gateway>,
        concurrency: usize,
    ) -> Self {
        let claims = Arc::new(Semaphore::new(2 * concurrency));
        let watched = claims.clone();
        Self {
            outbox: Outbox::start(publisher, &keys, move || watched.available_permits() == 0),
            keys,
            pace: gateway.pace(),
            gateway,
            claims,
            calls: Semaphore::new(concurrency),
            breaker: RefCell::default(),
            outage: RefCell::default(),
            next_probe: Cell::new(Instant::now()),
            probe_turn: Arc::default(),
            closed_again: Notify::new(),
        }
    }

    pub fn is_open_for_all(&self) -> bool {
        self.breaker.borrow().pause().is_none()
    }

    pub async fn call_slot(&self) -> SemaphorePermit<'_> {
        self.calls.acquire().await.expect("it is never closed")
    }

    pub async fn await_calls(&self, concurrency: usize) {
        let _all = self.calls.acquire_many(concurrency as u32).await;
    }

    pub fn admit_now(&self) -> Option<ClaimPermit> {
        let permit = ClaimPermit {
            _claim: self.claims.clone().try_acquire_owned().ok()?,
            probe: None,
            place: None,
        };
        (!self.pace.is_limited() && !self.pace.is_held() && self.stands(&permit)).then_some(permit)
    }

    pub async fn admit(&self) -> ClaimPermit {
        loop {
            self.keys.await_leave_to_call().await;
            // Charging without being able to say so would only pile up unanswered payments.
            self.outbox.flowing().await;
            let probe = self.await_probe().await;
            let claim = self.claims.clone().acquire_owned().await;
            let permit = ClaimPermit {
                _claim: claim.expect("it is never closed"),
                probe,
                place: self.pace.join_line().await,
            };
            if self.stands(&permit) {
                return permit;
            }
        }
    }

    fn stands(&self, permit: &ClaimPermit) -> bool {
        (permit.is_probe() || self.is_open_for_all())
            && !self.outbox.is_stuck()
            && self.keys.switch.was_on()
    }

    /// Waits until the next probe is due and the last has ended, or until the breaker has closed.
    async fn await_probe(&self) -> Option<OwnedMutexGuard<()>> {
        while !self.is_open_for_all() {
            let due = async {
                let turn = self.probe_turn.clone().lock_owned().await;
                sleep_until(self.next_probe.get()).await;
                turn
            };
            let turn = tokio::select! {
                biased;
                () = self.closed_again.notified() => continue,
                turn = due => turn,
            };
            self.keys.await_leave_to_call().await;
            if self.gateway.seems_healthy().await {
                return Some(turn);
            }
            self.count_call(CallResult::Refused, true, "its health check fails");
        }
        None
    }

    pub fn count_call(&self, result: CallResult, is_probe: bool, cause: &str) {
        let mut breaker = self.breaker.borrow_mut();
        let was_open = breaker.pause().is_some();
        if is_probe {
            breaker.count_probe(result)
        } else {
            breaker.count(result)
        }
        match breaker.pause() {
            Some(pause) if is_probe || !was_open => {
                self.keys.health.metrics.breaker_open.set(1);
                self.next_probe.set(Instant::now() + pause);
                let mut outage = self.outage.borrow_mut();
                let stall = outage.get_or_insert_with(|| self.keys.health.stall());
                stall.because(format_args!(
                    "the circuit breaker is open, as the gateway keeps failing: {cause}"
                ));
            }
            None if was_open => {
                self.keys.health.metrics.breaker_open.set(0);
                self.outage.take();
                self.closed_again.notify_waiters();
            }
            _ => {}
        }
    }
}
