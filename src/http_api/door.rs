//! Takes one request to its response.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::accounts::Accounts;
use super::answer::{Answer, JSON, Problem, Response, respond};
use super::fields::{self, ROUTES, Route};
use super::lookup::Lookup;
use super::openapi;
use super::ticket::{self, Ticket};
use crate::client::{Client, ClientError, Intent, Reply, Sent};
use crate::config::ServeSettings;
use crate::keys::system_clock;
use crate::payment::{Command, Mapping, Message, Outcome, Status, reply};

/// For the bodies of all requests that are arriving or waiting.
const MOST_HELD_BYTES: usize = 64 << 20;
/// However short the wait for a reply, Kafka gets this long to confirm.
const LEAST_PATIENCE: Duration = Duration::from_secs(3);

pub struct Door {
    settings: ServeSettings,
    mapping: Mapping,
    accounts: Accounts,
    client: Client,
    lookup: Lookup,
    document: Bytes,
    places: Semaphore,
    room_bytes: Semaphore,
    waits_ended: CancellationToken,
}

impl Door {
    pub fn new(
        settings: ServeSettings,
        mapping: Mapping,
        accounts: Accounts,
        client: Client,
        lookup: Lookup,
    ) -> Self {
        Self {
            places: Semaphore::new(settings.max_waiting),
            room_bytes: Semaphore::new(MOST_HELD_BYTES),
            waits_ended: CancellationToken::new(),
            document: openapi::document(),
            settings,
            mapping,
            accounts,
            client,
            lookup,
        }
    }

    /// Makes every wait run out now.
    pub fn end_waits(&self) {
        self.waits_ended.cancel();
    }

    pub async fn respond(&self, request: Request<Incoming>) -> Response {
        self.route(request).await.unwrap_or_else(Problem::response)
    }

    async fn route(&self, request: Request<Incoming>) -> Result<Response, Problem> {
        let path = request.uri().path();
        let require = |allowed: &'static Method| match request.method() == allowed {
            true => Ok(()),
            false => Err(Problem::WrongMethod {
                allowed: allowed.as_str(),
            }),
        };
        if let Some(route) = ROUTES.iter().find(|route| route.path == path) {
            require(&Method::POST)?;
            let account = self.accounts.of(request.headers())?;
            let key = fields::key(request.headers())?;
            self.post(route, account, key, request.into_body()).await
        } else if let Some(ticket) = path.strip_prefix(ticket::PREFIX) {
            require(&Method::GET)?;
            let account = self.accounts.of(request.headers())?;
            let ticket = Ticket::read(account, ticket).ok_or(Problem::NotFound)?;
            // Boxed, here and below, so that the many requests that only wait stay small.
            Box::pin(self.poll(account, ticket)).await
        } else if path == openapi::PATH {
            require(&Method::GET)?;
            Ok(respond(StatusCode::OK, JSON, self.document.clone()))
        } else {
            Err(Problem::NotFound)
        }
    }

    async fn post(
        &self,
        route: &Route,
        account: &str,
        key: String,
        body: Incoming,
    ) -> Result<Response, Problem> {
        let received = timeout(self.settings.header_timeout, self.receive(body)).await;
        let (body, _room) = received.map_err(|_| Problem::TooSlow)??;
        let intent = Intent::from_json(&route.command(account, &key, &body)?)
            .map_err(|invalid| Problem::Invalid(invalid.to_string()))?;
        drop(body);
        let _place = self.places.try_acquire().map_err(|_| Problem::Busy)?;
        let sent = self.client.enqueue(&intent).map_err(problem)?;
        match self.await_reply(&sent).await? {
            Some(reply) if !reply.is_open() => Answer::from(reply).response(String::new),
            open => Box::pin(self.defer(&intent, open)).await,
        }
    }

    async fn receive(&self, mut body: Incoming) -> Result<(Vec<u8>, SemaphorePermit<'_>), Problem> {
        let take =
            |bytes: usize| (self.room_bytes.try_acquire_many(bytes as u32)).or(Err(Problem::Busy));
        let (mut bytes, mut room) = (Vec::new(), take(0)?);
        let most_bytes = self.settings.max_body;
        if body.size_hint().lower() > most_bytes as u64 {
            return Err(Problem::TooLarge);
        }
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| Problem::Invalid("the body is cut short".into()))?;
            let data = frame.into_data().unwrap_or_default();
            if bytes.len() + data.len() > most_bytes {
                return Err(Problem::TooLarge);
            }
            room.merge(take(data.len())?);
            bytes.extend_from_slice(&data);
        }
        Ok((bytes, room))
    }

    /// `None` if the wait ran out, and Kafka has the command.
    async fn await_reply(&self, sent: &Sent) -> Result<Option<Reply>, Problem> {
        let wait = self.settings.wait;
        let waiting = async {
            if let Ok(reply) = timeout(wait, sent.reply()).await {
                return reply.map(drop);
            }
            let published = timeout(LEAST_PATIENCE.saturating_sub(wait), sent.published()).await;
            published.unwrap_or(Ok(()))
        };
        match self.waits_ended.run_until_cancelled(waiting).await {
            _ if sent.is_published() => Ok(sent.latest_reply()),
            Some(Err(error)) => Err(problem(error)),
            _ => Err(Problem::Unconfirmed),
        }
    }

    async fn defer(&self, intent: &Intent, open: Option<Reply>) -> Result<Response, Problem> {
        let command = Command::read(&Message {
            value: Some(Bytes::copy_from_slice(intent.as_json())),
            ..Message::default()
        });
        let command = command.map_err(|invalid| Problem::Invalid(invalid.reason))?;
        let ends = (self.lookup.command_ends().await).ok_or(Problem::Unconfirmed)?;
        let ticket = Ticket::new(&command, system_clock()(), ends);
        let answer = open.map_or_else(|| foreseen(&command, None), Answer::from);
        answer.response(|| ticket.location(intent.account()))
    }

    async fn poll(&self, account: &str, ticket: Ticket) -> Result<Response, Problem> {
        let _place = self.places.try_acquire().map_err(|_| Problem::Busy)?;
        let mut command = ticket.command(account);
        command.objection = self.mapping.objection_to(&command.subject);
        let outcome = self.lookup.outcome(&ticket, &command).await;
        foreseen(&command, outcome).response(|| ticket.location(account))
    }
}

/// The reply that a worker would write for this outcome.
fn foreseen(command: &Command, outcome: Option<Outcome>) -> Answer {
    let outcome = outcome
        .unwrap_or_else(|| Outcome::because(Status::Pending, "there is no answer yet: ask again"));
    Answer {
        value: reply::value(&command.subject, &outcome),
        status: outcome.status,
        reason: outcome.reason,
        replayed: true,
    }
}

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        Self {
            status: reply.status,
            reason: reply.reason,
            value: reply.value,
            replayed: reply.replayed,
        }
    }
}

fn problem(error: ClientError) -> Problem {
    match error {
        ClientError::Full => Problem::Busy,
        ClientError::TooLarge(_) => Problem::TooLarge,
        cause => {
            tracing::warn!(%cause, "cannot publish a request");
            Problem::Unconfirmed
        }
    }
}
