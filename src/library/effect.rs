//! What a program implements to have a side effect of its own run once for each key.

use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::gateway::Request;
use crate::payment::{KeyId, Subject};

/// A side effect that must not happen twice.
///
/// Each call has a thread to itself, inside the context of the runtime that awaits
/// [`run_worker`](crate::run_worker). It may use that runtime's sockets and timers, and it may
/// block. A panic is doubt. So is a call that outlasts `gateway.timeout`, whose future is dropped.
///
/// ```
/// use payonce::{Call, Effect, Outcome};
///
/// /// Writes each command to a file, which is also the proof that it ran.
/// struct Archive(std::path::PathBuf);
///
/// impl Effect for Archive {
///     const LOOKS_UP: bool = true;
///
///     async fn run(&self, call: &Call) -> Outcome {
///         match std::fs::write(self.0.join(call.id()), call.json()) {
///             Ok(()) => Outcome::Done(None),
///             Err(error) => Outcome::Doubt(error.to_string()),
///         }
///     }
///
///     async fn look_up(&self, call: &Call) -> Option<Outcome> {
///         let written = std::fs::read(self.0.join(call.id())).ok()?;
///         (written == call.json()).then_some(Outcome::Done(None))
///     }
/// }
/// ```
///
#[doc = include_str!("guide.md")]
pub trait Effect: Send + Sync + 'static {
    /// Whether the worker asks [`look_up`](Self::look_up) about keys in doubt.
    const LOOKS_UP: bool = false;

    /// Makes one attempt, with no retries of its own, and says how it ended.
    fn run(&self, call: &Call) -> impl Future<Output = Outcome>;

    /// Finds out what became of a call in doubt, and changes nothing. Only `Done` and `Declined`
    /// settle the key. Finding nothing is no proof, as the call may still be on its way.
    fn look_up(&self, _call: &Call) -> impl Future<Output = Option<Outcome>> {
        async { None }
    }

    /// Declares that a second run with the same [`Call::id`] has no second effect, even while the
    /// first is under way. The worker then runs a call in doubt again. It asks once, as it starts.
    fn deduplication(&self) -> Option<Deduplication> {
        None
    }
}

/// The promise that [`Effect::deduplication`] makes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deduplication {
    /// Names the system that remembers the ids. A call is repeated only under the name it began with.
    pub system: String,
    /// How long that system remembers an id. The worker uses the first half.
    pub window: Duration,
}

/// How one attempt ended. Its text goes into replies and logs, and is cut at 1,024 bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It happened. The reply is `succeeded`, with this as its `payment_id`.
    Done(Option<String>),
    /// It was refused for good, for this reason. The reply is `declined`.
    Declined(String),
    /// It is certain that nothing happened, so the worker tries again later.
    NotRun(String),
    /// It may have happened. The reply is `unknown`, unless a lookup or deduplication settles it.
    Doubt(String),
}

/// One command, as an [`Effect`] gets it. Every attempt for a key gets the same.
#[derive(Clone)]
pub struct Call {
    id: KeyId,
    subject: Subject,
    body: Bytes,
}

impl Call {
    pub(super) fn of(request: Request<'_>) -> Self {
        Self {
            id: request.id,
            subject: request.subject.clone(),
            body: request.body.clone(),
        }
    }

    /// A UUID made of the account and the key. Give it to a system that takes idempotency keys.
    pub fn id(&self) -> String {
        self.id.to_string()
    }

    /// The command's account.
    pub fn account(&self) -> &str {
        &self.subject.account
    }

    /// The command's idempotency key. Another account may use the same one.
    pub fn key(&self) -> &str {
        &self.subject.key
    }

    /// The command in canonical JSON. Fields of your own are under `params`.
    pub fn json(&self) -> &[u8] {
        &self.body
    }

    /// Reads [`json`](Self::json) into a type of your own. The error may quote the command.
    pub fn parse<Command: DeserializeOwned>(&self) -> serde_json::Result<Command> {
        serde_json::from_slice(&self.body)
    }
}
