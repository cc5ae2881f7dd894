//! The controls of the sandbox that only tests use.

use std::time::Duration;

use payonce::payment::Status;
use payonce::sandbox::{Behaviour, Call, Ending, Hold, Sandbox, Wait};

pub trait Scripting {
    /// Changes the booking's status when the hold is released.
    fn turn_on_release(self, status: Status, hold: &Hold) -> Behaviour;

    fn book_after(self, delay: Duration) -> Behaviour;

    fn answer_after(self, delay: Duration) -> Behaviour;

    fn hold_answer(self, hold: &Hold) -> Behaviour;

    /// Adds a `Retry-After` header, in whole seconds.
    fn retry_after(self, delay: Duration) -> Behaviour;

    /// Sends the head and half the body, then falls silent.
    fn half_body(self) -> Behaviour;
}

impl Scripting for Behaviour {
    fn turn_on_release(mut self, status: Status, hold: &Hold) -> Self {
        let (delay, hold) = (Duration::ZERO, Some(hold.clone()));
        self.turn = Some((status, Wait { delay, hold }));
        self
    }

    fn book_after(mut self, delay: Duration) -> Self {
        self.before_booking.delay = delay;
        self
    }

    fn answer_after(mut self, delay: Duration) -> Self {
        self.before_answer.delay = delay;
        self
    }

    fn hold_answer(mut self, hold: &Hold) -> Self {
        self.before_answer.hold = Some(hold.clone());
        self
    }

    fn retry_after(mut self, delay: Duration) -> Self {
        self.retry_after = Some(delay);
        self
    }

    fn half_body(mut self) -> Self {
        self.ending = Ending::HalfBody;
        self
    }
}

pub trait SandboxControls {
    fn health_url(&self) -> String;

    fn set_healthy(&self, healthy: bool);

    /// Every POST in order of arrival. Panics unless `Options::record_calls` is set, since
    /// an empty list would pass for proof that nothing was sent.
    fn calls(&self) -> Vec<Call>;

    fn connections(&self) -> u64;
}

impl SandboxControls for Sandbox {
    fn health_url(&self) -> String {
        self.url().replace("/payments", "/health")
    }

    fn set_healthy(&self, healthy: bool) {
        self.state().healthy = healthy;
    }

    fn calls(&self) -> Vec<Call> {
        let calls = self.state().calls.clone();
        calls.expect("Options::record_calls is set")
    }

    fn connections(&self) -> u64 {
        self.state().connections
    }
}
