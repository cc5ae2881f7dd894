//! Takes a call through its script: deduplicating, waiting and booking.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;

use super::ledger::Ledger;
use super::{Behaviour, Call, LedgerRow, Options, Payment, stripe};
use crate::kafka::lock;
use crate::payment::Status;

pub(super) struct Payments {
    pub options: Options,
    /// Random, so that payment ids differ between runs.
    id_prefix: String,
    state: Mutex<State>,
}

pub struct State {
    pub(super) script: Arc<dyn Fn(&Call) -> Behaviour + Send + Sync>,
    /// Whether the health path answers 200 or 503.
    pub healthy: bool,
    pub(super) ledger: Ledger,
    /// Every POST in order of arrival, if [`Options::record_calls`] is set.
    pub calls: Option<Vec<Call>>,
    /// How many have been accepted.
    pub connections: u64,
    arrivals: u64,
    keys: foldhash::HashMap<String, History>,
}

/// How a call is written and answered.
#[derive(Clone, Copy)]
pub(super) enum Dialect {
    Plain,
    Stripe,
}

#[derive(Default)]
struct History {
    attempts: u32,
    running: bool,
    /// When the deduplication window began.
    began: Option<jiff::Timestamp>,
    /// The answer that describes the latest booking.
    booked: Option<Bytes>,
}

impl State {
    fn history(&mut self, key: &str) -> &mut History {
        self.keys.get_mut(key).expect("a key is noted on arrival")
    }
}

impl Payments {
    pub fn open(options: Options) -> io::Result<Self> {
        let mut ledger = Ledger::open(options.ledger.as_deref())?;
        let keys = ledger.rows()?.into_iter().map(|row| {
            let history = History {
                began: Some(row.created),
                booked: Some(describe(&row)),
                ..History::default()
            };
            (row.key, history)
        });
        let state = State {
            script: Arc::new(Behaviour::by_payment_method),
            healthy: true,
            calls: options.record_calls.then(Vec::new),
            connections: 0,
            arrivals: 0,
            keys: keys.collect(),
            ledger,
        };
        Ok(Self {
            options,
            id_prefix: format!("pay_{:016x}_", uuid::Uuid::new_v4().as_u64_pair().1),
            state: Mutex::new(state),
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn look_up(&self, key: &str) -> Behaviour {
        let booked = self.state().keys.get(key).and_then(|it| it.booked.clone());
        match booked {
            Some(body) => self.once_written(Behaviour::default().answer(200, body)),
            None => Behaviour::refuse(404),
        }
    }

    /// Does all that comes before the answer, and says how to answer.
    pub async fn post(self: Arc<Self>, dialect: Dialect, key: String, body: Bytes) -> Behaviour {
        let command = match dialect {
            Dialect::Plain => serde_json::from_slice(&body).map_err(|error| error.to_string()),
            Dialect::Stripe => stripe::read(&body),
        };
        let unreadable = command.as_ref().err().cloned();
        let call = self.receive(key, command.unwrap_or_default(), body);
        if let Some(error) = unreadable {
            let body = serde_json::json!({ "error": error });
            return Behaviour::default().answer(400, body.to_string());
        }
        // The script runs unlocked, as it may wait for a thread that reads the ledger.
        let script = self.state().script.clone();
        let mut behaviour = script(&call);
        behaviour.before_answer.delay += self.options.latency;
        let Some(status) = behaviour.booking else {
            behaviour.before_booking.pass().await;
            behaviour.before_answer.pass().await;
            return behaviour;
        };
        let window = (self.options.deduplicates_for).filter(|_| !call.key.is_empty());
        if let Some(repeat) = window.and_then(|window| self.repeat_or_begin(&call.key, window)) {
            return self.once_written(repeat);
        }

        behaviour.before_booking.pass().await;
        let row = self.row(call, status);
        let description = self.book(dialect, &row);
        behaviour.body.get_or_insert(description);
        if let Some((status, wait)) = behaviour.turn.take() {
            let (payments, mut row) = (self.clone(), row.clone());
            tokio::task::spawn_local(async move {
                wait.pass().await;
                row.status = status;
                payments.book(dialect, &row);
                payments.flush();
            });
        }
        // The other calls that have arrived book meanwhile, and share the write.
        tokio::task::yield_now().await;
        let behaviour = self.once_written(behaviour);
        behaviour.before_answer.pass().await;
        if window.is_some() {
            self.state().history(&row.key).running = false;
        }
        behaviour
    }

    fn receive(&self, key: String, command: Payment, body: Bytes) -> Call {
        let mut state = self.state();
        state.arrivals += 1;
        let history = state.keys.entry(key.clone()).or_default();
        history.attempts += 1;
        let call = Call {
            key,
            attempt: history.attempts,
            arrival: state.arrivals,
            command,
            body,
        };
        if let Some(calls) = &mut state.calls {
            calls.push(call.clone());
        }
        call
    }

    /// The answer to a repeat, or `None` when this call is now the key's first.
    fn repeat_or_begin(&self, key: &str, window: Duration) -> Option<Behaviour> {
        let now = jiff::Timestamp::now();
        let mut state = self.state();
        let history = state.history(key);
        let is_recent = |began| now.duration_since(began).unsigned_abs() < window;
        if !history.began.is_some_and(is_recent) {
            (history.began, history.running) = (Some(now), true);
            return None;
        }
        Some(match &history.booked {
            Some(body) if !history.running => Behaviour::default().answer(200, body.clone()),
            _ => Behaviour::refuse(409),
        })
    }

    fn row(&self, call: Call, status: Status) -> LedgerRow {
        LedgerRow {
            id: [&self.id_prefix, itoa::Buffer::new().format(call.arrival)].concat(),
            key: call.key,
            account: call.command.account,
            idempotency_key: call.command.idempotency_key,
            kind: call.command.kind,
            amount: call.command.amount,
            currency: call.command.currency,
            status,
            reference: call.command.reference,
            created: jiff::Timestamp::now(),
        }
    }

    fn book(&self, dialect: Dialect, row: &LedgerRow) -> Bytes {
        let description = match dialect {
            Dialect::Plain => describe(row),
            Dialect::Stripe => stripe::describe(row),
        };
        let mut state = self.state();
        state.ledger.append(row);
        state.history(&row.key).booked = Some(description.clone());
        description
    }

    /// No answer tells of a booking that the file lacks.
    fn once_written(&self, behaviour: Behaviour) -> Behaviour {
        if self.flush() {
            behaviour
        } else {
            behaviour.server_error()
        }
    }

    pub fn flush(&self) -> bool {
        let flushed = self.state().ledger.flush();
        flushed
            .inspect_err(|error| tracing::error!("cannot write the ledger {error}"))
            .is_ok()
    }
}

fn describe(row: &LedgerRow) -> Bytes {
    #[derive(Serialize)]
    struct Description<'a> {
        id: &'a str,
        status: Status,
        amount: Option<u64>,
        currency: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        decline_code: Option<&'a str>,
    }
    let description = Description {
        id: &row.id,
        status: row.status,
        amount: row.amount,
        currency: row.currency.as_deref(),
        decline_code: (row.status == Status::Declined).then_some("card_declined"),
    };
    let json = serde_json::to_vec(&description);
    json.expect("a description is plain data").into()
}
