//! A breaker, the turn of its one probe, and the watch for calls that get no answer.

use crate::protocol::{Breaker, CallResult, millis};

#[derive(Default)]
pub struct Circuit {
    pub breaker: Breaker,
    pub next_probe_ms: u64,
    pub is_probing: bool,
    /// The calls under way that began after the last answer, and when the first of them did.
    unanswered: u32,
    silent_since_ms: u64,
}

impl Circuit {
    pub fn is_open(&self) -> bool {
        self.breaker.pause().is_some()
    }

    pub fn admits(&self, now_ms: u64) -> bool {
        !self.is_open() || (!self.is_probing && now_ms >= self.next_probe_ms)
    }

    /// Whether the call that it admits is a probe.
    pub fn admit(&mut self) -> bool {
        self.is_probing |= self.is_open();
        self.is_open()
    }

    pub fn begin_call(&mut self, now_ms: u64) {
        if self.unanswered == 0 {
            self.silent_since_ms = now_ms;
        }
        self.unanswered += 1;
    }

    pub fn end_call(&mut self, result: Option<CallResult>) {
        self.unanswered = match result {
            None | Some(CallResult::Doubtful | CallResult::Unfit) => {
                self.unanswered.saturating_sub(1)
            }
            Some(_) => 0,
        };
    }

    pub fn count(&mut self, result: CallResult, is_probe: bool, now_ms: u64) {
        let was_open = self.is_open();
        match is_probe {
            true => self.breaker.count_probe(result),
            false => self.breaker.count(result),
        }
        if is_probe || !was_open {
            self.plan_probe(now_ms);
        }
    }

    /// Opens before the first timeout, since each further call would leave its key in doubt.
    pub fn opens_on_silence(&mut self, patience_ms: u64, now_ms: u64) -> bool {
        let opens = self.unanswered >= Breaker::THRESHOLD
            && now_ms >= self.silent_since_ms + patience_ms
            && !self.is_open();
        if opens {
            self.breaker.open();
            self.plan_probe(now_ms);
        }
        opens
    }

    fn plan_probe(&mut self, now_ms: u64) {
        self.next_probe_ms = now_ms + self.breaker.pause().map_or(0, millis);
    }
}
