//! The health of the gateway as a whole, and how many claims it can take.

use super::circuit::Circuit;
use crate::protocol::CallResult;

/// Claims run ahead of the calls by this long, which is time to journal a claim and an outcome.
const LEAD_MS: f64 = 20.0;
const NEXT_ACCOUNT_MS: u64 = 250;
const LEAST_SILENCE_MS: u64 = 2000;

/// Calls are numbered from 1, as they begin.
#[derive(Clone, Copy, Default)]
pub struct CallCounts {
    pub begun: u64,
    pub last_answered: u64,
}

#[derive(Default)]
pub struct Gateway {
    /// Both count every call. The second paces the probes by accounts that have failed before, so
    /// that those take none from the others.
    pub circuits: [Circuit; 2],
    pub closed_since_ms: u64,
    /// Why it is open.
    pub cause: String,
    pub calls: CallCounts,
    usual_ms: Option<f64>,
    /// It fades with each quicker answer.
    slowest_ms: u64,
}

impl Gateway {
    pub fn is_open(&self) -> bool {
        self.circuits.iter().any(Circuit::is_open)
    }

    /// A crash leaves every claim in doubt, so a slow gateway gets hardly more claims than calls.
    pub fn most_permits(&self, concurrency: usize) -> usize {
        let share = self.usual_ms.map_or(0.0, |ms| LEAD_MS / ms.max(LEAD_MS));
        concurrency + (concurrency as f64 * share) as usize
    }

    /// How long calls may all go unanswered before no more are sent.
    pub fn patience_ms(&self) -> u64 {
        LEAST_SILENCE_MS.max(3 * self.slowest_ms)
    }

    pub fn note_answer(&mut self, number: u64, took_ms: u64) {
        self.calls.last_answered = self.calls.last_answered.max(number);
        let usual_ms = self.usual_ms.get_or_insert(took_ms as f64);
        *usual_ms += (took_ms as f64 - *usual_ms) / 64.0;
        self.slowest_ms = took_ms.max(self.slowest_ms * 255 / 256);
    }

    /// A refusal parks no key, and the next account may well be sound.
    pub fn try_another_account_soon(&mut self, now_ms: u64) {
        let [for_others, _] = &mut self.circuits;
        for_others.next_probe_ms = for_others.next_probe_ms.min(now_ms + NEXT_ACCOUNT_MS);
    }

    /// `probed` is the circuit whose probe the call was.
    pub fn count(&mut self, result: CallResult, probed: Option<usize>, cause: &str, now_ms: u64) {
        let was_open = self.is_open();
        for (place, circuit) in self.circuits.iter_mut().enumerate() {
            circuit.count(result, probed == Some(place), now_ms);
        }
        if self.is_open() && (!was_open || probed.is_some()) {
            cause.clone_into(&mut self.cause);
        } else if was_open && !self.is_open() {
            self.closed_since_ms = now_ms;
        }
    }
}
