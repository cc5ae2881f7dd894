//! Stripe as the gateway.

mod answers;
mod client;
mod form;
mod lookup;
mod objects;
pub mod units;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::endpoint::{Failure, not_run};
use super::{Abilities, Answer, Gateway, Pace, Request};
use crate::config::{GatewaySettings, Misconfigured};
use crate::payment::{KeyId, Kind, Outcome, Status};
use client::Target;
pub use client::{API_VERSION, Client, Unanswered};
use form::Details;

const KEEPS_KEYS_FOR: Duration = Duration::from_hours(24);
const MOST_FUTILE_KEYS: usize = 10_000;
const FUTILE_FOR: Duration = Duration::from_hours(1);

/// Its calls must run inside a `LocalSet`.
pub struct StripeGateway {
    client: Client,
    abilities: Abilities,
    marks_captures: bool,
    /// Keys in doubt that Stripe asked us not to send again: when, and with what cause.
    /// Forgetting one is safe, since a resend only brings back the answer that Stripe kept.
    futile: RefCell<foldhash::HashMap<KeyId, (Instant, String)>>,
}

impl StripeGateway {
    pub fn new(settings: &GatewaySettings) -> Result<Self, Misconfigured> {
        let window = settings.deduplicates_for.unwrap_or(KEEPS_KEYS_FOR);
        if window > KEEPS_KEYS_FOR {
            let why = "gateway.deduplicates_for is longer than the 24h for which Stripe keeps keys";
            return Err(Misconfigured(why.into()));
        }
        let client = Client::new(settings)?;
        Ok(Self {
            abilities: Abilities {
                identity: client.identity,
                deduplicates_for: settings.stripe.resends.then_some(window),
                looks_up: true,
                // Some calls read the earlier payment first.
                timeout: 2 * settings.timeout,
            },
            client,
            marks_captures: settings.stripe.marks_captures,
            futile: RefCell::default(),
        })
    }

    /// An error is an answer that came before anything was posted.
    async fn send(
        &self,
        request: Request<'_>,
        may_send: &dyn Fn() -> bool,
    ) -> Result<Answer, Answer> {
        let details = Details::of(request).map_err(rejected)?;
        let (path, form) = form::write(request, &details, self.marks_captures).map_err(rejected)?;
        let account = self.client.account_for(&request.subject.account);
        if account.is_some_and(|account| !objects::is_id(account)) {
            return Err(rejected("account is not the id of a connected account"));
        }
        if let Kind::Capture | Kind::Cancel | Kind::Refund = request.subject.kind {
            Box::pin(self.check_earlier_payment(request, &details, account)).await?;
        }

        let path = &path;
        let posted = (self.client).post(Target { account, path }, request.id, form, may_send);
        let response = match posted.await {
            Ok(response) => response,
            Err(failure) => return Ok(failure.into()),
        };
        let answer = answers::to_call(&response, request);
        if let Answer::Doubt(cause) = &answer
            && answers::should_retry(&response) == Some(false)
        {
            let mut futile = self.futile.borrow_mut();
            if futile.len() >= MOST_FUTILE_KEYS {
                futile.clear();
            }
            futile.insert(request.id, (Instant::now(), cause.clone()));
        }
        Ok(answer)
    }

    /// These calls take no currency, so Stripe would refund 10.00 USD where 1000 JPY were meant.
    async fn check_earlier_payment(
        &self,
        request: Request<'_>,
        details: &Details<'_>,
        account: Option<&str>,
    ) -> Result<(), Answer> {
        let Some(money) = request.subject.money else {
            return Ok(());
        };
        let id = details.earlier_payment().map_err(rejected)?;
        let path = &format!("{}/{id}", form::payment_kind(&id).1);
        let response = self.client.fetch(Target { account, path }, &[]).await;
        let response = response.map_err(Failure::NotRun)?;
        if !response.status.is_success() {
            return Err(match answers::to_error(&response) {
                answer @ (Answer::NotRun(_) | Answer::Rejected(_) | Answer::Unfit(_)) => answer,
                Answer::Doubt(cause) => not_run(cause, true, None),
                Answer::Said(_) => not_run("Stripe does not show the payment".into(), true, None),
            });
        }
        let payment = answers::object(&response).map_err(|cause| not_run(cause, true, None))?;
        if !answers::is_in_currency(&payment, money) {
            return Err(rejected("currency differs from the earlier payment's"));
        }
        if request.subject.kind == Kind::Cancel && units::to_stripe(money) != Ok(payment.amount) {
            return Err(rejected("Stripe cancels only the whole amount"));
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Gateway for StripeGateway {
    fn abilities(&self) -> Abilities {
        self.abilities
    }

    fn pace(&self) -> Rc<Pace> {
        self.client.pace.clone()
    }

    async fn call(&self, request: Request<'_>, may_send: &dyn Fn() -> bool) -> Answer {
        if let Some((since, cause)) = self.futile.borrow().get(&request.id)
            && since.elapsed() < FUTILE_FOR
        {
            return Answer::Doubt(cause.clone());
        }
        let (Ok(answer) | Err(answer)) = self.send(request, may_send).await;
        answer
    }

    async fn look_up(&self, request: Request<'_>, payment_id: Option<&str>) -> Option<Outcome> {
        let found = lookup::find(&self.client, request, payment_id).await;
        let outcome = found.transpose()?;
        let outcome = outcome.and_then(|object| answers::outcome(&object, request));
        let warn = |cause: &String| tracing::warn!(key = %request.id, "a lookup failed: {cause}");
        outcome.inspect_err(warn).ok()
    }

    async fn seems_healthy(&self) -> bool {
        true
    }
}

fn rejected(reason: impl Into<String>) -> Answer {
    Answer::Rejected(Outcome::because(Status::Failed, reason))
}
