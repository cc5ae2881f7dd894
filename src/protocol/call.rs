//! What a gateway can do, what it answers, and when it may be called.

use std::time::Duration;

use super::{CallResult, Lease};
use crate::payment::{Outcome, Status};

/// How one call ended. It speaks of that call alone, never of an earlier one for the same key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The gateway said what happened: `succeeded`, `declined` or `pending`.
    Said(Outcome),
    /// The gateway refused the request as malformed. The outcome is `failed`.
    Rejected(Outcome),
    /// No request can be made of the command, so none was sent. The text names the field.
    Unfit(String),
    /// There is proof that the call did not run.
    NotRun(Refusal),
    /// Money may have moved. The text goes into replies and logs, so it holds no payment details.
    Doubt(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub cause: String,
    /// The command itself may be to blame (403, 404, 405), not only the gateway or our settings.
    pub may_be_the_command: bool,
    /// The gateway itself said no, so it may take other accounts' commands.
    pub has_reached_it: bool,
    pub retry_after: Option<Duration>,
}

/// What the gateway is declared to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Abilities {
    /// Changes whenever a command would go to another place, with other bytes or under another key.
    pub identity: u64,
    pub deduplicates_for: Option<Duration>,
    pub looks_up: bool,
    /// No method of the gateway takes longer.
    pub timeout: Duration,
}

/// What a claim allows its holder. It is checked last of all, just before the first byte leaves.
#[derive(Clone, Copy)]
pub struct SendRight {
    pub(super) until_ms: u64,
    /// In which the claim was made.
    pub(super) lease_generation: Option<u64>,
}

impl SendRight {
    pub fn holds(self, lease: Lease, now_ms: u64) -> bool {
        now_ms < self.until_ms
            && self.lease_generation.is_some()
            && lease.generation(now_ms) == self.lease_generation
    }
}

impl Abilities {
    /// How long a claim may wait for a gateway slot: for the call ahead of it, and a little more.
    pub fn patience(&self, lease: Duration) -> Duration {
        self.timeout + lease
    }

    /// Whether a resend would only replay the first answer, where a lookup gives the latest.
    pub(super) fn only_looks_up(&self, standing: &Outcome) -> bool {
        standing.status == Status::Pending && self.looks_up
    }
}

impl Answer {
    /// What it tells a breaker, and the cause.
    pub fn for_breaker(&self) -> (CallResult, &str) {
        match self {
            Self::Said(_) => (CallResult::Answered, ""),
            Self::Rejected(_) => (
                CallResult::Rejected,
                "it rejects every request as malformed",
            ),
            Self::Unfit(cause) => (CallResult::Unfit, cause),
            Self::NotRun(refusal) => (CallResult::Refused, &refusal.cause),
            Self::Doubt(cause) => (CallResult::Doubtful, cause),
        }
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::NotRun(refusal) => Some(refusal),
            _ => None,
        }
    }
}
