//! What goes into the scheduler, and what comes out.

use super::account::AccountId;
use super::gateway::CallCounts;
use super::waitlist::Position;
use crate::payment::KeyId;

/// What the state machine is told of the gateway.
#[derive(Clone, Copy, Default)]
pub struct Outlook {
    pub calls: CallCounts,
    pub is_breaker_open: bool,
    pub are_others_behind: bool,
}

/// A delivery that wants to call.
pub struct Applicant<'a> {
    pub task: u64,
    pub account: &'a str,
    pub position: Position,
    pub is_brief: bool,
    /// The cause, if the gateway keeps refusing it while it answers others.
    pub refused_alone: Option<String>,
}

/// What a delivery gets in the place of a permit.
#[derive(Debug, PartialEq, Eq)]
pub enum Denial {
    LookAgain,
    Later,
    StepAside(String),
}

/// The right to one claim and one call. It must be given to [`super::Scheduler::release`].
#[derive(Clone, Copy, Debug)]
pub struct Permit {
    pub(super) account: AccountId,
    pub(super) probes_account: bool,
    pub(super) probes_gateway: Option<usize>,
    /// The size of the command, if it is a waiting one.
    pub(super) retry_bytes: Option<usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Grantee {
    Task(u64),
    Waiting {
        id: KeyId,
        partition: u32,
        is_last_try: bool,
    },
}

pub struct Call {
    pub permit: Permit,
    pub(super) number: u64,
    pub(super) began_ms: u64,
}

/// How the try of a waiting key ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tried {
    /// It waits no more.
    Gone,
    NotSent,
    Refused {
        may_be_the_command: bool,
    },
}

/// An account whose commands do not get through.
pub struct Stuck<'a> {
    pub account: &'a str,
    pub cause: &'a str,
    pub waiting: usize,
    pub is_new: bool,
    /// The gateway has answered nobody since it began to refuse this account.
    pub stops_all: bool,
}
