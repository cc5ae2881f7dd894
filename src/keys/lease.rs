//! This worker's sign of life. Safety never rests on it: it only says when others may stop waiting.

use std::cell::Cell;
use std::time::Duration;

use bytes::Bytes;

use crate::protocol::{millis, slot};
use crate::store::{Expect, Operation, Write};

pub struct Lease {
    pub duration: Duration,
    until_ms: Cell<u64>,
    unbroken_since_ms: Cell<u64>,
}

impl Lease {
    pub(super) fn new(duration: Duration) -> Self {
        Self {
            duration,
            until_ms: Cell::default(),
            unbroken_since_ms: Cell::default(),
        }
    }

    pub(super) fn renewal_period(&self) -> Duration {
        self.duration / 4
    }

    /// The write that gives a worker a lease from now.
    pub(super) fn grant(&self, worker: u64, now_ms: u64) -> Operation {
        Operation::Write(Write {
            slot: slot::lease(worker),
            expect: Expect::Anything,
            value: Bytes::from_static(b"1"),
            expires_ms: Some(now_ms + millis(self.duration)),
        })
    }

    /// The grant made at `asked_ms` had been applied by `answered_ms`.
    pub(super) fn renewed(&self, asked_ms: u64, answered_ms: u64) {
        if answered_ms >= self.until_ms.replace(asked_ms + millis(self.duration)) {
            self.unbroken_since_ms.set(answered_ms);
        }
    }

    /// Names the present stretch without a lapse. After a lapse, claims may have been taken over.
    pub fn generation(&self, now_ms: u64) -> Option<u64> {
        (now_ms < self.until_ms.get()).then(|| self.unbroken_since_ms.get())
    }

    /// After an outage of the store every lease has lapsed. Live workers get time to renew theirs.
    pub(super) fn may_judge_others(&self, now_ms: u64) -> bool {
        self.generation(now_ms)
            .is_some_and(|since_ms| now_ms >= since_ms + millis(self.duration) / 2)
    }
}
