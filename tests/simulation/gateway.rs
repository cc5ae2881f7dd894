//! A gateway with a ledger. Outside its deduplication window, it books every request that it gets.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use payonce::gateway::{Abilities, Answer, Gateway, Refusal, Request};
use payonce::payment::{KeyId, Outcome, Status, Subject};

use crate::faults::{Moment, Step};
use crate::history::{Booking, Call, Key, Payment};
use crate::plan::{GATEWAY_TIMEOUT_MS, LANDS_WITHIN_MS};
use crate::process::Link;
use crate::world::{World, sleep_ms};
use Mishap::*;

#[derive(Clone)]
struct Row {
    payment_id: String,
    status: Status,
    booked_ms: u64,
    pending_until_ms: u64,
}

impl Row {
    fn outcome(&self, now_ms: u64) -> Outcome {
        Outcome {
            status: if now_ms < self.pending_until_ms {
                Status::Pending
            } else {
                self.status
            },
            payment_id: Some(self.payment_id.clone()),
            reason: None,
            result: None,
        }
    }
}

/// What can befall a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    NotFound,
    BadRequest,
    /// No request is made of the command, as when a template lacks a field.
    Unfit,
    TooManyRequests,
    Unavailable,
    SlowAnswer,
    LostAnswer,
    LateBooking,
}

impl Mishap {
    /// Those that can fail a command.
    pub const REFUSALS: &[Self] = &[NotFound, BadRequest, Unfit];
    pub const OF_ACCOUNTS: &[Self] = &[
        NotFound,
        TooManyRequests,
        TooManyRequests,
        Unavailable,
        LostAnswer,
    ];
    const OF_ANY_CALL: &[Self] = &[
        BadRequest,
        TooManyRequests,
        Unavailable,
        SlowAnswer,
        LostAnswer,
        LateBooking,
    ];
}

#[derive(Default)]
pub struct Bank {
    rows: RefCell<BTreeMap<KeyId, Row>>,
    /// What befalls every call for a key, and until when.
    mishaps: RefCell<BTreeMap<KeyId, (Mishap, u64)>>,
    /// The same for every key of an account.
    account_mishaps: RefCell<BTreeMap<&'static str, (Mishap, u64)>>,
    pub accounts: RefCell<BTreeMap<KeyId, &'static str>>,
    /// What befalls the next call, whatever its key.
    pub next_mishap: Cell<Option<Mishap>>,
    pub down_until_ms: Cell<u64>,
}

impl Bank {
    pub fn afflict(&self, id: KeyId, mishap: Mishap, until_ms: u64) {
        self.mishaps.borrow_mut().insert(id, (mishap, until_ms));
    }

    pub fn afflict_account(&self, account: &'static str, mishap: Mishap, until_ms: u64) {
        (self.account_mishaps.borrow_mut()).insert(account, (mishap, until_ms));
    }

    pub fn heal(&self, id: KeyId) {
        self.mishaps.borrow_mut().remove(&id);
    }

    pub fn mishap(&self, id: KeyId, now_ms: u64) -> Option<Mishap> {
        let account = self.accounts.borrow().get(&id).copied();
        let of_account = account.and_then(|it| self.account_mishaps.borrow().get(it).copied());
        let mut mishaps = self
            .mishaps
            .borrow()
            .get(&id)
            .copied()
            .into_iter()
            .chain(of_account);
        mishaps.find_map(|(mishap, until_ms)| (now_ms < until_ms).then_some(mishap))
    }

    /// `succeeded` or `declined`, if the ledger has the key.
    pub fn status(&self, id: KeyId) -> Option<Status> {
        Some(self.rows.borrow().get(&id)?.status)
    }

    /// The payment id, if money moved.
    pub fn charge(&self, id: KeyId) -> Option<String> {
        let row = self.rows.borrow().get(&id)?.clone();
        (row.status == Status::Succeeded).then_some(row.payment_id)
    }
}

fn key_of(subject: &Subject) -> Key {
    Key {
        account: subject.account.to_string(),
        idempotency_key: subject.key.to_string(),
    }
}

fn refusal(cause: &str, may_be_the_command: bool) -> Answer {
    Answer::NotRun(Refusal {
        cause: cause.into(),
        may_be_the_command,
        has_reached_it: cause.starts_with('4'),
        retry_after: None,
    })
}

impl World {
    fn remembered(&self, id: KeyId) -> Option<Outcome> {
        let (row, now_ms) = (self.bank.rows.borrow().get(&id)?.clone(), self.now_ms());
        (now_ms < row.booked_ms + self.plan.deduplicates_for_ms?).then(|| row.outcome(now_ms))
    }

    /// A charge by the consumer before payonce, under a key of its own that the gateway has forgotten.
    pub fn book_elsewhere(&self, id: KeyId, subject: &Subject) -> Outcome {
        self.book(id, subject);
        let mut rows = self.bank.rows.borrow_mut();
        let row = rows.get_mut(&id).unwrap();
        (row.status, row.booked_ms, row.pending_until_ms) = (Status::Succeeded, 0, 0);
        self.history.borrow_mut().ledger.last_mut().unwrap().status = row.status;
        row.outcome(self.now_ms())
    }

    fn book(&self, id: KeyId, subject: &Subject) -> Outcome {
        if let Some(outcome) = self.remembered(id) {
            return outcome;
        }
        let now_ms = self.now_ms();
        let ledger = &mut self.history.borrow_mut().ledger;
        let is_pending = self.is_troubled(self.plan.gateway_trouble_permille / 3);
        let row = Row {
            payment_id: format!("pay_{}", ledger.len()),
            status: if !is_pending && self.one_in(5) {
                Status::Declined
            } else {
                Status::Succeeded
            },
            booked_ms: now_ms,
            pending_until_ms: now_ms + u64::from(is_pending) * self.draw(1..8000),
        };
        self.log(format_args!(
            "the gateway books {id} as {}: {}",
            row.payment_id, row.status
        ));
        ledger.push(Booking {
            key: key_of(subject),
            payment: Payment {
                amount: subject.money.map(|money| money.amount),
                currency: subject.money.map(|money| money.currency.as_str().into()),
            },
            payment_id: row.payment_id.clone(),
            status: row.status,
        });
        let outcome = row.outcome(now_ms);
        self.bank.rows.borrow_mut().insert(id, row);
        outcome
    }
}

impl Link {
    /// What becomes of a request that has left, and how long its answer takes.
    fn send(&self, id: KeyId, subject: &Subject, mishap: Option<Mishap>) -> (Answer, u64) {
        let world = &self.world;
        let latency_ms = world.draw(1..150);
        let rejection = || Answer::Rejected(Outcome::because(Status::Failed, "400"));
        match mishap {
            None => return (Answer::Said(world.book(id, subject)), latency_ms),
            Some(NotFound) => return (refusal("404", true), latency_ms),
            Some(BadRequest) => return (rejection(), latency_ms),
            Some(Unfit) => return (Answer::Unfit("unfit".into()), 0),
            Some(TooManyRequests) => return (refusal("429", false), latency_ms),
            Some(Unavailable) => return (Answer::Doubt("503".into()), latency_ms),
            Some(SlowAnswer) => return (Answer::Said(world.book(id, subject)), GATEWAY_TIMEOUT_MS),
            Some(LostAnswer) => drop(world.book(id, subject)),
            Some(LateBooking) => {
                let subject = subject.clone();
                world.after(world.draw(1..LANDS_WITHIN_MS), move |world| {
                    drop(world.book(id, &subject))
                });
            }
        }
        (Answer::Doubt("no answer".into()), GATEWAY_TIMEOUT_MS)
    }
}

#[async_trait(?Send)]
impl Gateway for Link {
    fn abilities(&self) -> Abilities {
        let plan = &self.world.plan;
        Abilities {
            identity: 1,
            deduplicates_for: plan.deduplicates_for_ms.map(Duration::from_millis),
            looks_up: plan.looks_up,
            timeout: Duration::from_millis(GATEWAY_TIMEOUT_MS),
        }
    }

    async fn call(&self, request: Request<'_>, may_send: &dyn Fn() -> bool) -> Answer {
        let world = &self.world;
        sleep_ms(1).await;
        self.pass(Moment::Before(Step::Call)).await;
        let (key, at_ms) = (key_of(request.subject), world.now_ms());
        let aimed = (world.bank.next_mishap.take()).or(world.bank.mishap(request.id, at_ms));
        let mishap = aimed.or_else(|| {
            let is_troubled = world.is_troubled(world.plan.gateway_trouble_permille);
            is_troubled.then(|| world.pick(Mishap::OF_ANY_CALL))?
        });
        if mishap != Some(Unfit) {
            if at_ms < world.bank.down_until_ms.get() {
                return refusal("connection refused", false);
            }
            if !may_send() {
                return refusal("not sent", false);
            }
            if world.operators.promises_no_call.get() {
                world.complain(format!("{} was called during a pause", request.id));
            }
            // A resend that the gateway recognises runs nothing, even if it crosses the final reply.
            if world.remembered(request.id).is_none() {
                world.check_turn(request.id, &key);
                world.history.borrow_mut().calls.push(Call { key, at_ms });
            }
        }
        let (answer, latency_ms) = self.send(request.id, request.subject, mishap);
        (world.witness.borrow_mut()).called(world, &self.process, request.id, mishap);
        world.log(format_args!(
            "p{} calls for {}: {answer:?}",
            self.process.number, request.id
        ));
        self.pass(Moment::After(Step::Call)).await;
        sleep_ms(latency_ms).await;
        answer
    }

    async fn look_up(&self, Request { id, .. }: Request<'_>, _: Option<&str>) -> Option<Outcome> {
        let find = move |Self { world, .. }: &Self| {
            Some(world.bank.rows.borrow().get(&id)?.outcome(world.now_ms()))
        };
        self.request(Step::LookUp, find).await.flatten()
    }

    async fn seems_healthy(&self) -> bool {
        true
    }
}
