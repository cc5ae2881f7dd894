//! Lets a command be claimed only when the gateway is about to take it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::sync::{Mutex, MutexGuard, Notify, Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use super::Worker;
use crate::gateway::{Pace, Place};
use crate::health::Stall;
use crate::protocol::{Breaker, CallResult};

pub struct Gate {
    /// Twice the calls, so that the next claims are journalled while the gateway works. It bounds
    /// the keys that a crash can leave in doubt.
    claims: Semaphore,
    calls: Semaphore,
    pub pace: Rc<Pace>,
    pub breaker: RefCell<Breaker>,
    /// Present while the breaker is open.
    outage: RefCell<Option<Stall>>,
    next_probe: Cell<Instant>,
    probe_turn: Mutex<()>,
    closed_again: Notify,
}

/// The right to make one claim.
pub struct Pass<'a> {
    _claim: SemaphorePermit<'a>,
    probe: Option<MutexGuard<'a, ()>>,
    /// Given up when the call leaves.
    pub place: Cell<Place<'a>>,
}

impl Gate {
    pub fn new(concurrency: usize, pace: Rc<Pace>) -> Self {
        Self {
            pace,
            claims: Semaphore::new(2 * concurrency),
            calls: Semaphore::new(concurrency),
            breaker: RefCell::default(),
            outage: RefCell::default(),
            next_probe: Cell::new(Instant::now()),
            probe_turn: Mutex::new(()),
            closed_again: Notify::new(),
        }
    }

    pub fn is_open_for_all(&self) -> bool {
        self.breaker.borrow().pause().is_none()
    }

    /// Whether commands queue for their claims.
    pub fn is_crowded(&self) -> bool {
        self.claims.available_permits() == 0
    }

    pub fn lets_through(&self, pass: &Pass<'_>) -> bool {
        pass.probe.is_some() || self.is_open_for_all()
    }

    pub async fn call_slot(&self) -> SemaphorePermit<'_> {
        self.calls.acquire().await.expect("it is never closed")
    }

    pub async fn await_calls(&self, concurrency: usize) {
        let _all = self.calls.acquire_many(concurrency as u32).await;
    }
}

impl Worker {
    pub(super) fn admit_now(&self) -> Option<Pass<'_>> {
        if self.gate.pace.is_limited() || self.gate.pace.is_held() || !self.keys.switch.was_on() {
            return None;
        }
        let claim = self.gate.claims.try_acquire().ok()?;
        (self.gate.is_open_for_all() && !self.outbox.is_stuck()).then_some(Pass {
            _claim: claim,
            probe: None,
            place: Cell::new(None),
        })
    }

    pub(super) async fn admit(&self) -> Pass<'_> {
        loop {
            self.keys.await_leave_to_call().await;
            // Charging without being able to say so would only pile up unanswered payments.
            self.outbox.flowing().await;
            let probe = if self.gate.is_open_for_all() {
                None
            } else {
                Box::pin(self.await_probe()).await
            };
            let claim = self
                .gate
                .claims
                .acquire()
                .await
                .expect("it is never closed");
            let pass = Pass {
                _claim: claim,
                probe,
                place: Cell::new(Box::pin(self.gate.pace.join_line()).await),
            };
            if self.gate.lets_through(&pass) && !self.outbox.is_stuck() && self.keys.switch.was_on()
            {
                return pass;
            }
        }
    }

    /// Waits until it is this command's turn to probe, or the breaker has closed.
    async fn await_probe(&self) -> Option<MutexGuard<'_, ()>> {
        let gate = &self.gate;
        let turn = gate.probe_turn.lock().await;
        while !gate.is_open_for_all() {
            if timeout_at(gate.next_probe.get(), gate.closed_again.notified())
                .await
                .is_ok()
            {
                continue;
            }
            self.keys.await_leave_to_call().await;
            if self.gateway.seems_healthy().await {
                return Some(turn);
            }
            self.count_call(CallResult::Refused, true, "its health check fails");
        }
        None
    }

    /// Tells the breaker how a call went. A failure counts if it is a command's first, or a probe.
    pub(super) fn report(
        &self,
        pass: &Pass<'_>,
        is_first_call: bool,
        result: CallResult,
        cause: &str,
    ) {
        if is_first_call || pass.probe.is_some() || result == CallResult::Answered {
            self.count_call(result, pass.probe.is_some(), cause);
        }
    }

    pub(super) fn count_call(&self, result: CallResult, is_probe: bool, cause: &str) {
        let gate = &self.gate;
        let mut breaker = gate.breaker.borrow_mut();
        let was_open = breaker.pause().is_some();
        if is_probe {
            breaker.count_probe(result)
        } else {
            breaker.count(result)
        }
        match breaker.pause() {
            Some(pause) if is_probe || !was_open => {
                self.keys.health.metrics.breaker_open.set(1);
                gate.next_probe.set(Instant::now() + pause);
                let mut outage = gate.outage.borrow_mut();
                let stall = outage.get_or_insert_with(|| self.keys.health.stall());
                stall.because(format_args!(
                    "the circuit breaker is open, as the gateway keeps failing: {cause}"
                ));
            }
            None if was_open => {
                self.keys.health.metrics.breaker_open.set(0);
                gate.outage.take();
                gate.closed_again.notify_waiters();
            }
            _ => {}
        }
    }
}
