//! What a script sees of a call, and what it can have the sandbox do.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::payment::Status;

/// One POST.
#[derive(Clone, Debug)]
pub struct Call {
    /// The `Idempotency-Key` header, or empty.
    pub key: String,
    /// Counts the calls with this key, from 1.
    pub attempt: u32,
    /// Counts all calls, from 1.
    pub arrival: u64,
    /// Empty if the body cannot be read. Such a call gets 400 and reaches no script.
    pub command: Payment,
    pub body: Bytes,
}

/// The fields of a command that the sandbox reads.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Payment {
    pub account: String,
    pub idempotency_key: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub amount: Option<u64>,
    pub currency: Option<String>,
    pub payment_method: Option<String>,
    pub reference: Option<String>,
}

/// Keeps calls waiting until it is released. Clones are the same hold.
#[derive(Clone, Debug, Default)]
pub struct Hold(CancellationToken);

impl Hold {
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets go of the calls that wait, and of all later ones.
    pub fn release(&self) {
        self.0.cancel();
    }
}

#[derive(Clone, Debug, Default)]
pub struct Wait {
    pub delay: Duration,
    pub hold: Option<Hold>,
}

impl Wait {
    pub(super) async fn pass(&self) {
        if let Some(Hold(released)) = &self.hold {
            released.cancelled().await;
        }
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Whole,
    /// The head and half the body, then silence.
    HalfBody,
    Silence,
    Reset,
}

/// What to do with a call. Start from what is booked, then add waits and a way to answer:
/// `Behaviour::succeed().hold_booking(&hold).answer(502, "<html>")`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Behaviour {
    pub booking: Option<Status>,
    pub turn: Option<(Status, Wait)>,
    pub before_booking: Wait,
    pub before_answer: Wait,
    pub status: StatusCode,
    pub body: Option<Bytes>,
    /// Sent as `Retry-After`, in whole seconds.
    pub retry_after: Option<Duration>,
    pub ending: Ending,
}

impl Behaviour {
    /// Books a success, and answers 200.
    pub fn succeed() -> Self {
        Self::book(Status::Succeeded)
    }

    /// Books a decline, and answers 402.
    pub fn decline() -> Self {
        Self::book(Status::Declined).status(402)
    }

    /// Books the payment as pending, and answers 200.
    pub fn pend() -> Self {
        Self::book(Status::Pending)
    }

    /// Books nothing, and answers with this status.
    pub fn refuse(status: u16) -> Self {
        Self::default().status(status)
    }

    /// The default script: success, but for a few magic payment methods.
    pub fn by_payment_method(call: &Call) -> Self {
        match call.command.payment_method.as_deref() {
            Some("pm_declined") => Self::decline(),
            Some("pm_timeout") => Self::succeed().never_answer(),
            Some("pm_error") => Self::succeed().server_error(),
            Some("pm_pending") => Self::pend().turn(Status::Succeeded, Duration::from_secs(5)),
            _ => Self::succeed(),
        }
    }

    fn book(status: Status) -> Self {
        Self {
            booking: Some(status),
            ..Self::default()
        }
    }

    /// Changes the booking's status this long after it was made.
    pub fn turn(mut self, status: Status, delay: Duration) -> Self {
        self.turn = Some((status, Wait { delay, hold: None }));
        self
    }

    pub fn hold_booking(mut self, hold: &Hold) -> Self {
        self.before_booking.hold = Some(hold.clone());
        self
    }

    /// Answers with this status and the usual body. Panics unless it has three digits.
    pub fn status(mut self, status: u16) -> Self {
        self.status = StatusCode::from_u16(status).expect("a status has three digits");
        self
    }

    /// Answers with this status and body, whatever was booked.
    pub fn answer(mut self, status: u16, body: impl Into<Bytes>) -> Self {
        self.body = Some(body.into());
        self.status(status)
    }

    /// Answers 500, whatever was booked.
    pub fn server_error(self) -> Self {
        self.answer(500, r#"{"error":"internal error"}"#)
    }

    pub fn never_answer(mut self) -> Self {
        self.ending = Ending::Silence;
        self
    }

    /// Resets the TCP connection. Over HTTP/2, that hits every call on it.
    pub fn reset(mut self) -> Self {
        self.ending = Ending::Reset;
        self
    }
}
