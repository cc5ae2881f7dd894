//! Where callers leave their commands, and replies find their callers.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use smart_default::SmartDefault;
use tokio::sync::Notify;
use uuid::Uuid;

use super::attempt::{Attempt, wait_for};
use super::{ClientError, Intent, Reply};
use crate::kafka::lock;
use crate::payment::{Header, Message};

const CORRELATION: &str = "correlation-id";
pub const CAPACITY: usize = 100_000;
const MOST_UNACKNOWLEDGED_BYTES: usize = 256 << 20;

#[derive(SmartDefault)]
pub struct Exchange {
    /// Tells this client's correlation headers from all others. An attempt's number follows it.
    #[default(format!("{}-", Uuid::new_v4().simple()))]
    prefix: String,
    hasher: RandomState,
    state: Mutex<State>,
    /// For the client's thread: there are commands, or there will be no more.
    queued: Notify,
    /// All is acknowledged, or the client has stopped.
    quiet: Notify,
    stopped: Notify,
}

#[derive(Default)]
struct State {
    next_number: u64,
    waiting: HashMap<u64, Arc<Attempt>>,
    /// For each of those, a hash of its account and key, and its number.
    by_key: BTreeSet<(u64, u64)>,
    queue: Vec<Queued>,
    unacknowledged: usize,
    unacknowledged_bytes: usize,
    is_closed: bool,
    failure: Option<ClientError>,
}

pub struct Queued {
    number: u64,
    intent: Intent,
    attempt: Arc<Attempt>,
}

impl Exchange {
    fn key_hash(&self, Attempt { subject, .. }: &Attempt) -> u64 {
        self.hasher.hash_one((&*subject.account, &*subject.key))
    }

    /// The attempt is listed before its command can leave, so no reply comes too early for it.
    pub fn enter(&self, intent: &Intent) -> Result<(u64, Arc<Attempt>), ClientError> {
        let attempt = Arc::new(Attempt::new(intent.subject.clone()));
        let key_hash = self.key_hash(&attempt);
        let mut state = lock(&self.state);
        if let Some(failure) = &state.failure {
            return Err(failure.clone());
        }
        if state.waiting.len().max(state.unacknowledged) >= CAPACITY
            || state.unacknowledged_bytes >= MOST_UNACKNOWLEDGED_BYTES
        {
            return Err(ClientError::Full);
        }
        let number = state.next_number;
        state.next_number += 1;
        state.waiting.insert(number, attempt.clone());
        state.by_key.insert((key_hash, number));
        state.unacknowledged += 1;
        state.unacknowledged_bytes += intent.json.len();
        state.queue.push(Queued {
            number,
            intent: intent.clone(),
            attempt: attempt.clone(),
        });
        if state.queue.len() == 1 {
            drop(state);
            self.queued.notify_one();
        }
        Ok((number, attempt))
    }

    pub fn leave(&self, number: u64, attempt: &Attempt) {
        let key_hash = self.key_hash(attempt);
        let mut state = lock(&self.state);
        state.waiting.remove(&number);
        state.by_key.remove(&(key_hash, number));
    }

    /// Waits for commands and takes them all. `None` once there will be no more.
    pub async fn take(&self) -> Option<Vec<Queued>> {
        let find = |state: &mut State| match state.queue.is_empty() {
            false => Some(Some(std::mem::take(&mut state.queue))),
            true => state.is_closed.then_some(None),
        };
        wait_for(&self.state, &self.queued, find).await
    }

    pub fn record(&self, Queued { number, intent, .. }: &Queued) -> Message {
        let correlation = [&self.prefix, itoa::Buffer::new().format(*number)].concat();
        Message {
            key: Some(intent.record_key.clone()),
            value: Some(intent.json.clone()),
            headers: vec![Header::new(CORRELATION, correlation)],
        }
    }

    /// Takes Kafka's word on each command of a batch.
    pub fn acknowledge(
        &self,
        batch: &[Queued],
        results: impl Iterator<Item = Result<(), ClientError>>,
    ) {
        let size_bytes: usize = batch.iter().map(|queued| queued.intent.json.len()).sum();
        for (Queued { attempt, .. }, result) in batch.iter().zip(results) {
            match result {
                Ok(()) => attempt.acknowledge(),
                Err(error @ ClientError::Stopped(_)) => return self.stop(error),
                Err(error) => attempt.fail(error),
            }
        }
        let mut state = lock(&self.state);
        state.unacknowledged -= batch.len();
        state.unacknowledged_bytes -= size_bytes;
        if state.unacknowledged == 0 {
            drop(state);
            self.quiet.notify_waiters();
        }
    }

    /// Hands records of the reply topic to those who wait for them. Parsing and waking are done
    /// outside the lock, which callers need.
    pub fn deliver(&self, records: impl Iterator<Item = Message>) {
        if lock(&self.state).waiting.is_empty() {
            return;
        }
        let read = |record| Some((self.number_in(&record), Arc::new(Reply::read(record)?)));
        let replies: Vec<_> = records.filter_map(read).collect();
        let (mut answers, mut settlements) = (Vec::with_capacity(replies.len()), Vec::new());
        let state = lock(&self.state);
        for (number, reply) in &replies {
            let addressee = number.and_then(|number| state.waiting.get(&number));
            answers.extend(addressee.map(|attempt| (attempt.clone(), reply)));
            // A key is settled by a reply that is no replay, and is kept long after. A replay may
            // be the last word of a payment whose key has since expired and gone to another.
            if reply.status.is_final()
                && !reply.replayed
                && let Some(account_and_key) = reply.account_and_key()
            {
                let key_hash = self.hasher.hash_one(account_and_key);
                let others = (state.by_key.range((key_hash, 0)..=(key_hash, u64::MAX)))
                    .filter(|(_, other)| Some(*other) != *number);
                settlements.extend(others.map(|(_, other)| (state.waiting[other].clone(), reply)));
            }
        }
        drop(state);
        for (attempt, reply) in answers {
            attempt.answer(reply.clone());
        }
        for (attempt, reply) in settlements {
            attempt.overhear(reply.clone());
        }
    }

    fn number_in(&self, record: &Message) -> Option<u64> {
        let correlation = str::from_utf8(record.header(CORRELATION)?).ok()?;
        correlation.strip_prefix(&self.prefix)?.parse().ok()
    }

    /// Nobody is left to publish or to wait.
    pub fn close(&self) {
        lock(&self.state).is_closed = true;
        self.queued.notify_one();
    }

    /// Fails every wait, now and later. The first cause stands.
    pub fn stop(&self, cause: ClientError) {
        let mut state = lock(&self.state);
        let cause = state.failure.get_or_insert(cause).clone();
        let waiting: Vec<_> = state.waiting.values().cloned().collect();
        drop(state);
        for attempt in waiting {
            attempt.fail(cause.clone());
        }
        self.quiet.notify_waiters();
        self.stopped.notify_waiters();
    }

    pub async fn flushed(&self) -> Result<(), ClientError> {
        let find = |state: &mut State| match state.unacknowledged {
            0 => Some(Ok(())),
            _ => state.failure.clone().map(Err),
        };
        wait_for(&self.state, &self.quiet, find).await
    }

    pub async fn stopped(&self) -> ClientError {
        wait_for(&self.state, &self.stopped, |state| state.failure.clone()).await
    }
}
