//! One account's line at the gateway, and its health there.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use super::circuit::Circuit;
use crate::payment::KeyId;
use crate::protocol::CallResult;

/// Waiting keys that keep being refused are tried less than once a second.
const RETRY_PAUSE_MS: std::ops::RangeInclusive<u64> = 1250..=15_000;
/// Refusals for this long are no hiccup.
const STUCK_AFTER_MS: u64 = 5000;
/// Longer than any pause between two tries.
const TROUBLE_LASTS_MS: u64 = 90_000;

/// Two accounts that happen to share one only share their line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AccountId(u64);

impl AccountId {
    pub fn of(name: &str) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one(name))
    }
}

/// The account with the fewest permits goes next, and of those the one that has waited longest.
pub type Turn = (usize, u64, AccountId);

#[derive(Default)]
pub struct Account {
    /// These tasks go first, since most have had their brief wait.
    pub patient: VecDeque<u64>,
    /// Each with when it joined.
    pub brief: VecDeque<(u64, u64)>,
    /// Its waiting keys that have no other before them.
    pub ready: VecDeque<KeyId>,
    pub waiting: usize,
    pub retries: Retries,
    pub permits: usize,
    pub turn: Option<Turn>,
    pub last_turn: u64,
    /// Flips at each turn.
    pub is_odd_turn: bool,
    pub circuit: Circuit,
    /// By the gateway's `Retry-After`.
    pub held_until_ms: u64,
    /// The number of its latest call that was answered.
    pub last_answered: u64,
    /// From a call that fails until one is answered.
    pub trouble: Option<Trouble>,
    pub name: String,
    /// What the gateway last said against it.
    pub cause: String,
    pub was_reported: bool,
}

#[derive(Clone, Copy)]
pub struct Trouble {
    pub since_ms: u64,
    /// How many calls had begun by then. Only the answer to a later one shows that others go on.
    pub calls_before: u64,
    pub last_ms: u64,
    pub is_refusal: bool,
}

/// How fast an account's waiting keys are tried: one at a time, and one more for each that goes through.
#[derive(Default)]
pub struct Retries {
    pub running: usize,
    further: usize,
    pub next_ms: u64,
    pub failing_since_ms: Option<u64>,
}

impl Retries {
    pub fn count(&mut self, result: CallResult, now_ms: u64) {
        if !matches!(result, CallResult::Refused | CallResult::Doubtful) {
            (self.further, self.failing_since_ms) = (self.further + 1, None);
            return;
        }
        let failing_ms = now_ms - *self.failing_since_ms.get_or_insert(now_ms);
        let pause_ms = (failing_ms / 4).clamp(*RETRY_PAUSE_MS.start(), *RETRY_PAUSE_MS.end());
        (self.further, self.next_ms) = (0, now_ms + pause_ms);
    }
}

impl Account {
    pub fn has_tasks(&self) -> bool {
        !self.patient.is_empty() || !self.brief.is_empty()
    }

    pub fn may_retry(&self, now_ms: u64) -> bool {
        let retries = &self.retries;
        !self.ready.is_empty() && retries.running <= retries.further && now_ms >= retries.next_ms
    }

    /// Whether only a probe may go, or nothing.
    pub fn is_held(&self, now_ms: u64) -> bool {
        self.circuit.is_open() || now_ms < self.held_until_ms
    }

    pub fn is_suspect(&self) -> bool {
        self.circuit.breaker.has_failed() || self.waiting > 0
    }

    pub fn is_idle(&self) -> bool {
        !self.has_tasks() && self.permits == 0 && self.waiting == 0
    }

    pub fn has_recent_trouble(&self, now_ms: u64) -> bool {
        let is_recent = |trouble: Trouble| now_ms < trouble.last_ms + TROUBLE_LASTS_MS;
        self.trouble.is_some_and(is_recent) || now_ms < self.held_until_ms
    }

    pub fn keeps_being_refused(&self, now_ms: u64) -> bool {
        let lasts = |it: Trouble| it.is_refusal && it.last_ms >= it.since_ms + STUCK_AFTER_MS;
        self.trouble.is_some_and(lasts) && self.has_recent_trouble(now_ms)
    }

    pub fn note_trouble(&mut self, calls_before: u64, is_refusal: bool, now_ms: u64) {
        let trouble = self.trouble.get_or_insert(Trouble {
            since_ms: now_ms,
            calls_before,
            last_ms: now_ms,
            is_refusal,
        });
        (trouble.last_ms, trouble.is_refusal) = (now_ms, is_refusal);
    }

    pub fn next_task(&mut self) -> Option<u64> {
        // Behind a long run of bad commands there may be a good one, whose answer ends the probing.
        match self.circuit.breaker.is_rejecting() && self.is_odd_turn {
            true => (self.brief.pop_back().map(|it| it.0)).or_else(|| self.patient.pop_back()),
            false => (self.patient.pop_front()).or_else(|| Some(self.brief.pop_front()?.0)),
        }
    }
}
