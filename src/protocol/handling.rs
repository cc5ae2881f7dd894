//! What to do with a delivery, given its key's record.

use super::{Age, Epoch, Record, State};
use crate::payment::{Command, Outcome, Status};

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub epoch: &'a Epoch,
    /// The floor says that this very record was answered before, so it must never run.
    pub answered_before: bool,
    pub arrived_ms: u64,
    pub now_ms: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Handling<'a> {
    /// Answer with the key's own outcome.
    Replay(&'a Outcome),
    /// Answer that nothing ran.
    Refuse(Outcome),
    /// Wait for the holder, or take the key over if it is gone.
    Contend,
    Run {
        until_ms: u64,
    },
    /// Claim the key and settle it as `failed`, with no call.
    Lapse,
    /// Wait for an operator.
    Hold,
}

pub fn judge<'a>(
    record: Option<&'a Record>,
    command: &Command,
    situation: Situation<'_>,
) -> Handling<'a> {
    let refuse = |status, reason: &str| Handling::Refuse(Outcome::because(status, reason));
    if record.is_some_and(|record| record.fingerprint != command.fingerprint) {
        return refuse(Status::Conflict, "this key belongs to another payment");
    }
    let (epoch, now_ms) = (situation.epoch, situation.now_ms);
    match record.map(|record| &record.state) {
        Some(State::Final(settled)) => Handling::Replay(&settled.outcome),
        Some(State::Open(_)) => record
            .and_then(|record| record.standing(epoch.windows, now_ms))
            .map_or(Handling::Contend, Handling::Replay),
        Some(State::Released) | None if situation.answered_before => refuse(
            Status::Expired,
            "this record was answered before, and its key has no outcome now",
        ),
        Some(State::Released) | None => match Age::of(command, situation.arrived_ms, epoch, now_ms)
        {
            Age::Backlog => Handling::Hold,
            Age::Expired => refuse(
                Status::Expired,
                "the command is too old to tell whether it ran before",
            ),
            Age::FromTheFuture => refuse(Status::Invalid, "created_at: it is far in the future"),
            _ if let Some(objection) = &command.objection => {
                refuse(Status::Invalid, &objection.reason)
            }
            _ if command.execute_before_ms.is_some_and(|ms| ms <= now_ms) => Handling::Lapse,
            Age::Runnable { until_ms } => Handling::Run { until_ms },
        },
    }
}
