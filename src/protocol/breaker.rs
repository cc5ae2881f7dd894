//! When to stop calling a gateway, or calling it for one account, because the calls keep failing.

use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A probe that ends in doubt may park a key, so those are spaced further apart.
const LONGEST_PAUSE_AFTER_DOUBT: Duration = Duration::from_secs(60);
const LONGEST_PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(5);
/// It never grows, since the commands may really be bad, and must then drain.
const PAUSE_AFTER_REJECTION: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallResult {
    Answered,
    Refused,
    Doubtful,
    /// The gateway found the request malformed, which fails its command.
    Rejected,
    /// So does a command that no request can be made of, but that says nothing of the gateway.
    Unfit,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Breaker {
    failures_in_a_row: u32,
    rejections_in_a_row: u32,
    /// The time between probes, after too many failures.
    pause: Option<Duration>,
}

impl Breaker {
    pub const THRESHOLD: u32 = 8;
    /// So many suggest a wrong template rather than wrong commands.
    pub const REJECTIONS: u32 = 50;

    /// The time between probes, while it is open.
    pub fn pause(&self) -> Option<Duration> {
        (self.pause).or(self.is_rejecting().then_some(PAUSE_AFTER_REJECTION))
    }

    pub fn is_rejecting(&self) -> bool {
        self.rejections_in_a_row >= Self::REJECTIONS
    }

    /// Whether a call has failed since the last answer.
    pub fn has_failed(&self) -> bool {
        self.failures_in_a_row > 0 || self.pause().is_some()
    }

    pub fn open(&mut self) {
        self.pause.get_or_insert(FIRST_PAUSE);
    }

    /// Counts a command's first call. Later ones that fail must not be counted, or a single bad
    /// command would open the breaker for all.
    pub fn count(&mut self, result: CallResult) {
        match result {
            CallResult::Answered => *self = Self::default(),
            CallResult::Rejected => {
                (self.failures_in_a_row, self.pause) = (0, None);
                self.count(CallResult::Unfit);
            }
            CallResult::Unfit => {
                self.rejections_in_a_row = self.rejections_in_a_row.saturating_add(1)
            }
            CallResult::Refused | CallResult::Doubtful => {
                self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
                if self.failures_in_a_row >= Self::THRESHOLD {
                    self.open();
                }
            }
        }
    }

    pub fn count_probe(&mut self, result: CallResult) {
        let longest = match result {
            CallResult::Refused => LONGEST_PAUSE_AFTER_REFUSAL,
            CallResult::Doubtful => LONGEST_PAUSE_AFTER_DOUBT,
            _ => return self.count(result),
        };
        self.pause = self.pause().map(|pause| (pause * 2).min(longest));
    }
}
