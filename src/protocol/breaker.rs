//! When to stop calling a gateway that is in trouble, and when one command is the trouble.

use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A probe that ends in doubt may park a key, so those are spaced further apart.
const LONGEST_PAUSE_AFTER_DOUBT: Duration = Duration::from_secs(60);
const LONGEST_PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallResult {
    Answered,
    Refused,
    Doubtful,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Breaker {
    failures_in_a_row: u32,
    /// The time between probes, while it is open.
    pause: Option<Duration>,
    answers: u64,
}

impl Breaker {
    pub const THRESHOLD: u32 = 8;

    pub fn pause(&self) -> Option<Duration> {
        self.pause
    }

    /// Counts a command's first call. Later ones that fail must not be counted, or a single bad
    /// command would open the breaker for all.
    pub fn count(&mut self, result: CallResult) {
        if result == CallResult::Answered {
            *self = Self {
                answers: self.answers + 1,
                ..Self::default()
            };
            return;
        }
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        if self.failures_in_a_row >= Self::THRESHOLD {
            self.pause.get_or_insert(FIRST_PAUSE);
        }
    }

    pub fn count_probe(&mut self, result: CallResult) {
        let longest = match result {
            CallResult::Answered => return self.count(result),
            CallResult::Refused => LONGEST_PAUSE_AFTER_REFUSAL,
            CallResult::Doubtful => LONGEST_PAUSE_AFTER_DOUBT,
        };
        self.pause = self.pause.map(|pause| (pause * 2).min(longest));
    }

    /// Starts to count one command's refusals.
    pub fn watch(&self) -> Refusals {
        Refusals {
            answers_at_start: self.answers,
            in_a_row: 0,
        }
    }
}

/// The refusals that may be one command's own fault.
#[derive(Clone, Copy, Debug)]
pub struct Refusals {
    answers_at_start: u64,
    in_a_row: u32,
}

impl Refusals {
    const ENOUGH: u32 = 6;

    /// Counts a refusal, and says whether the command alone is to blame: it was refused again and
    /// again while others went through.
    pub fn convict(&mut self, may_be_the_command: bool, breaker: &Breaker) -> bool {
        if !may_be_the_command || breaker.pause.is_some() {
            *self = breaker.watch();
            return false;
        }
        self.in_a_row += 1;
        self.in_a_row >= Self::ENOUGH && breaker.answers > self.answers_at_start
    }
}
