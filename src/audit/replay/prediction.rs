//! The worker's verdict on a record, allowing for what the records before it would have done.

use std::borrow::Cow;

use serde::{Serialize, Serializer};

use self::ReplayResult::{Answered, Duplicate, Held, InProgress, WouldFail, WouldRun};
use super::first_copies::{FirstCopies, MOST_KEYS};
use super::parse::Parsed;
use crate::payment::{Outcome, Source, Status};
use crate::protocol::{Epoch, Floor, Handling, Record, Situation, State, judge};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReplayResult {
    /// A reply with this status, and no call.
    Answered(Status),
    WouldRun,
    WouldFail,
    /// A copy of an earlier record that would run or fail. It would get that one's outcome.
    Duplicate,
    InProgress,
    Held,
}

impl ReplayResult {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Answered(status) => status.as_str(),
            Self::WouldRun => "would_run",
            Self::WouldFail => "would_fail",
            Self::Duplicate => "duplicate",
            Self::InProgress => "in_progress",
            Self::Held => "held",
        }
    }

    fn plainly<'a>(self) -> ReplayPrediction<'a> {
        ReplayPrediction {
            result: self,
            stored: None,
            reason: None,
        }
    }

    fn because(self, reason: &str) -> ReplayPrediction<'_> {
        ReplayPrediction {
            reason: Some(reason.into()),
            ..self.plainly()
        }
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::WouldRun => "would run",
            Self::WouldFail => "would fail",
            Self::InProgress => "in progress",
            _ => self.as_str(),
        }
    }
}

impl Serialize for ReplayResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

pub struct ReplayPrediction<'a> {
    pub result: ReplayResult,
    /// The key's own outcome, if that is the answer.
    pub stored: Option<&'a Outcome>,
    pub reason: Option<Cow<'a, str>>,
}

pub struct Judge<'a> {
    epoch: &'a Epoch,
    floors: Vec<Floor>,
    /// Nothing in a partition runs after a record that waits for an operator.
    held_partition: Option<u32>,
    pub first_copies: FirstCopies,
}

impl<'a> Judge<'a> {
    pub fn new(epoch: &'a Epoch, floors: Vec<Floor>) -> Self {
        Self {
            epoch,
            floors,
            held_partition: None,
            first_copies: FirstCopies::with_room_for(MOST_KEYS),
        }
    }

    pub fn predict<'r>(
        &mut self,
        parsed: &'r Parsed,
        record: Option<&'r Record>,
        now_ms: u64,
    ) -> ReplayPrediction<'r> {
        let command = match &parsed.command {
            Ok(command) => command,
            Err(invalid) => return Answered(Status::Invalid).because(&invalid.reason),
        };
        let is_unclaimed = record.is_none_or(|record| record.state == State::Released);
        if is_unclaimed && let Some(agrees) = self.first_copies.agrees_with(command) {
            return match agrees {
                true => Duplicate.plainly(),
                false => Answered(Status::Conflict)
                    .because("an earlier record would take this key for another payment"),
            };
        }
        let Source { partition, offset } = parsed.source;
        let floor = &self.floors[partition as usize];
        let situation = Situation {
            epoch: self.epoch,
            answered_before: floor.forbids(offset),
            arrived_ms: floor.seen_end.arrival_ms(offset, parsed.stamp, now_ms),
            now_ms,
        };
        match judge(record, command, situation) {
            Handling::Replay(outcome) => ReplayPrediction {
                result: Answered(outcome.status),
                stored: Some(outcome),
                reason: outcome.reason.as_deref().map(Cow::from),
            },
            Handling::Refuse(outcome) => ReplayPrediction {
                reason: outcome.reason.map(Cow::from),
                ..Answered(outcome.status).plainly()
            },
            Handling::Contend => InProgress.plainly(),
            Handling::Hold => {
                self.held_partition = Some(partition);
                Held.because("it has waited longer than max_age")
            }
            Handling::Run { .. } if self.held_partition == Some(partition) => {
                Held.because("an earlier record holds its partition")
            }
            Handling::Run { .. } => {
                self.first_copies.add(command);
                WouldRun.plainly()
            }
            Handling::Lapse => {
                self.first_copies.add(command);
                WouldFail.because("execute_before has passed")
            }
        }
    }
}
