//! Publishes replies and dead letters in batches, until Kafka has acknowledged each.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::health::{Health, STALL_AFTER};
use crate::kafka::{KafkaError, Outgoing, Publisher, Topic};
use crate::keys::{KeyRepository, Queue, Responder};
use crate::payment::{Message, dead_letter, reply};
use crate::protocol::machine::{Event, Reply};

const MOST_RECORDS: usize = 4096;
/// A batch costs Kafka a request for each partition. While commands queue for the gateway, a reply's
/// wait holds none of them up, so replies gather for this long.
const GATHER_STEP: Duration = Duration::from_millis(3);
const GATHER_STEPS: u32 = 8;
const COPY_PATIENCE: Duration = Duration::from_secs(5);

pub struct Outbox {
    publisher: Rc<dyn Publisher>,
    health: Rc<Health>,
    pub command_topic: String,
    records: Queue<Outgoing, Event>,
    stuck: Cell<bool>,
    freed: Notify,
}

impl Outbox {
    pub fn start(
        publisher: Rc<dyn Publisher>,
        repository: &KeyRepository,
        is_crowded: impl Fn() -> bool + 'static,
    ) -> Rc<Self> {
        let outbox = Rc::new(Self {
            publisher,
            health: repository.health.clone(),
            command_topic: repository.logs.name(Topic::Commands).into(),
            records: Queue::default(),
            stuck: Cell::new(false),
            freed: Notify::new(),
        });
        (repository.health).spawn(outbox.clone().publish_batches(is_crowded));
        outbox
    }

    pub fn reply(&self, told: Reply, done: Responder<Event>) {
        let (to, replayed) = (&told.to, told.is_replay);
        self.health.metrics.count_reply(told.status, replayed);
        let message = reply::message(told.value, to, &self.command_topic, replayed);
        if let Some(caller) = to.caller() {
            self.publisher.copy(&message, caller);
        }
        let topic = Topic::Replies;
        self.records.push(Outgoing { topic, message }, done);
    }

    pub fn dead_letter(&self, message: Message, done: Responder<Event>) {
        let topic = Topic::DeadLetters;
        self.records.push(Outgoing { topic, message }, done);
    }

    /// Before the process ends, since nothing else waits for the copies to callers' topics.
    pub async fn await_copies(&self) {
        let copied = timeout(COPY_PATIENCE, self.publisher.await_copies()).await;
        if copied.is_err() {
            tracing::warn!("some replies were not yet copied to their callers' topics");
        }
    }

    pub fn is_stuck(&self) -> bool {
        self.stuck.get()
    }

    pub async fn flowing(&self) {
        while self.is_stuck() {
            self.freed.notified().await;
        }
    }

    async fn publish_batches(self: Rc<Self>, is_crowded: impl Fn() -> bool) {
        loop {
            for _ in (0..GATHER_STEPS).take_while(|_| is_crowded()) {
                sleep(GATHER_STEP).await;
            }
            let (records, responders) = self.records.take(MOST_RECORDS).await;
            let _timer = self.health.metrics.reply.time();
            let left = RefCell::new(records);
            let publish = || self.publish(&left);
            let mut publishing = pin!(self.health.retry_forever("publish replies", publish));
            if timeout(STALL_AFTER / 4, &mut publishing).await.is_err() {
                self.stuck.set(true);
                publishing.await;
                self.stuck.set(false);
                self.freed.notify_waiters();
            }
            (responders.into_iter()).for_each(|it| it.respond(Event::Done));
        }
    }

    /// Leaves in `left` the records that must be tried again.
    async fn publish(&self, left: &RefCell<Vec<Outgoing>>) -> Result<(), KafkaError> {
        let mut outcome = Ok(());
        while outcome.is_ok() && !left.borrow().is_empty() {
            let records = left.take();
            let results = self.publisher.publish(&records).await;
            for (mut record, result) in records.into_iter().zip(results) {
                match result {
                    Ok(()) => continue,
                    Err(KafkaError::TooLarge(_))
                        if record.topic == Topic::DeadLetters
                            && let Some(shorter) = dead_letter::shortened(&record.message) =>
                    {
                        record.message = shorter
                    }
                    Err(KafkaError::TooLarge(cause)) => {
                        outcome = outcome.and(Err(KafkaError::Unavailable(cause)))
                    }
                    Err(error @ KafkaError::Fatal(_)) => return Err(error),
                    Err(error) => outcome = outcome.and(Err(error)),
                }
                left.borrow_mut().push(record);
            }
        }
        outcome
    }
}
