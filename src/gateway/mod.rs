//! The system that moves the money.

mod connector;
mod endpoint;
mod examination;
mod generic;
mod http1;
mod opening;
mod pace;
mod pool;
mod secrets;
pub mod stripe;

use std::cell::Cell;
use std::rc::Rc;

use async_trait::async_trait;
use bytes::Bytes;

use crate::payment::{KeyId, Outcome, Subject};
pub use crate::protocol::{Abilities, Answer, Refusal};
pub use connector::cryptography;
pub use examination::Reach;
pub use generic::HttpGateway;
pub use opening::{examine, open};
pub use pace::{Pace, Place};

thread_local! {
    /// A worker has a thread to itself, and shares it with its gateway.
    static OTHER_MONEY_ALARMS: Cell<u64> = const { Cell::new(0) };
}

/// How often this thread's gateway has reported a success with another `amount` or `currency`.
pub fn other_money_alarms() -> u64 {
    OTHER_MONEY_ALARMS.get()
}

/// Raises the alarm for a success with another `amount` or `currency`, and returns the cause of doubt.
fn alarm_for_other_money(id: KeyId, payment_id: Option<&str>, field: &str) -> String {
    let cause = format!("the gateway reported a success whose {field} differs from the command's");
    OTHER_MONEY_ALARMS.set(other_money_alarms() + 1);
    tracing::error!(key = %id, payment_id, "{cause}: check this payment at the gateway");
    cause
}

/// One payment as the gateway gets it. Every attempt for a key is the same request.
#[derive(Clone, Copy, derive_more::Constructor)]
pub struct Request<'a> {
    pub id: KeyId,
    pub subject: &'a Subject,
    /// The command in canonical JSON.
    pub body: &'a Bytes,
}

#[async_trait(?Send)]
pub trait Gateway {
    fn abilities(&self) -> Abilities;

    /// What the worker waits for before each call and lookup.
    fn pace(&self) -> Rc<Pace> {
        Rc::new(Pace::new(None))
    }

    /// Sends the request at most once. `may_send` is asked after any connecting, just before the
    /// first byte leaves; if it says no, the answer is `NotRun`.
    async fn call(&self, request: Request<'_>, may_send: &dyn Fn() -> bool) -> Answer;

    /// What the gateway knows of a key. `None` covers "not found" and errors: neither proves anything.
    /// `payment_id` is that of the key's standing `pending` or `unknown` outcome.
    async fn look_up(&self, request: Request<'_>, payment_id: Option<&str>) -> Option<Outcome>;

    /// False only if the gateway has a health check and fails it.
    async fn seems_healthy(&self) -> bool;
}
