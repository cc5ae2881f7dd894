//! A worker's sign of life. Safety never rests on it: it only says when others may stop waiting.

use std::time::Duration;

use bytes::Bytes;

use super::millis;
use super::slot::{self, Expect, Write};

#[derive(Clone, Copy)]
pub struct Lease {
    pub duration: Duration,
    until_ms: u64,
    unbroken_since_ms: u64,
}

impl Lease {
    pub fn new(duration: Duration) -> Self {
        Self {
            duration,
            until_ms: 0,
            unbroken_since_ms: 0,
        }
    }

    pub fn renewal_period(self) -> Duration {
        self.duration / 4
    }

    /// The write that gives a worker a lease from now.
    pub fn grant(self, worker: u64, now_ms: u64) -> Write {
        Write {
            slot: slot::lease(worker),
            expect: Expect::Anything,
            value: Bytes::from_static(b"1"),
            expires_ms: Some(now_ms + millis(self.duration)),
        }
    }

    /// The grant made at `asked_ms` had been applied by `answered_ms`.
    pub fn renewed(mut self, asked_ms: u64, answered_ms: u64) -> Self {
        if answered_ms >= self.until_ms {
            self.unbroken_since_ms = answered_ms;
        }
        self.until_ms = asked_ms + millis(self.duration);
        self
    }

    /// Names the present time without a lapse. After a lapse, claims may have been taken over.
    pub(super) fn generation(self, now_ms: u64) -> Option<u64> {
        (now_ms < self.until_ms).then_some(self.unbroken_since_ms)
    }

    /// After an outage of the store every lease has lapsed. Live workers get time to renew theirs.
    pub(super) fn may_judge_others(self, now_ms: u64) -> bool {
        self.generation(now_ms)
            .is_some_and(|since_ms| now_ms >= since_ms + millis(self.duration) / 2)
    }
}
