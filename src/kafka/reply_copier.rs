//! Copies of replies, for the topics that callers name.
//!
//! Nothing waits for a copy, and copies have a thread and a producer of their own, so that no
//! caller's topic can hold up a payment. librdkafka never forgets a topic, so it is only given
//! those that the cluster lists: made-up names cost no memory.

use std::cell::OnceCell;
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use rdkafka::Message as _;
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};

use super::allowed::AllowedTopics;
use super::client::{self, REQUEST_TIMEOUT, Reporting};
use super::names::Name;
use super::properties::Properties;
use super::{KafkaError, Result, native, unavailable};
use crate::payment::{Caller, Message};

/// How long a copy is tried again: while its topic is looked for, and then while it is written.
const PATIENCE: Duration = Duration::from_secs(30);
const MOST_QUEUED: usize = 32_768;
const MOST_UNPLACED: usize = 8192;
/// The producer is replaced once it remembers this many topics that were deleted.
const MOST_DELETED_TOPICS: usize = 64;
const LISTING_INTERVAL: Duration = Duration::from_millis(500);
const WARNING_INTERVAL: Duration = Duration::from_secs(1);
const IDLE_CHECK_INTERVAL: Duration = Duration::from_millis(5);

struct ReplyCopy {
    topic: String,
    partition: Option<u32>,
    message: Message,
    since: Instant,
}

#[derive(Default)]
struct Counts {
    under_way: AtomicU64,
    given_up: AtomicU64,
    last_warning: Mutex<Option<Instant>>,
}

impl Counts {
    fn finish(&self) {
        self.under_way.fetch_sub(1, SeqCst);
    }

    fn give_up(&self, topic: &str, reason: impl Display) {
        let so_far = self.given_up.fetch_add(1, SeqCst) + 1;
        if client::is_due(&self.last_warning, WARNING_INTERVAL) {
            tracing::warn!(topic, %reason, so_far, "a reply was not copied to its caller's topic");
        }
        self.finish();
    }
}

pub(super) struct ReplyCopier {
    allowed: AllowedTopics,
    properties: Properties,
    counts: Arc<Counts>,
    /// The thread starts with the first copy.
    copies: OnceCell<SyncSender<ReplyCopy>>,
}

impl ReplyCopier {
    pub fn new(allowed: &AllowedTopics, properties: &Properties) -> Self {
        Self {
            allowed: allowed.clone(),
            properties: properties.clone(),
            counts: Arc::default(),
            copies: OnceCell::new(),
        }
    }

    pub fn copy(&self, reply: &Message, Caller { topic, partition }: Caller<'_>) {
        self.counts.under_way.fetch_add(1, SeqCst);
        let topic = match self.allowed.admit(topic) {
            Ok(topic) => topic,
            Err(reason) => {
                let shown = str::from_utf8(topic).ok();
                let shown = shown.filter(|name| Name::is_legal_for_topic(name));
                return self.counts.give_up(shown.unwrap_or_default(), reason);
            }
        };
        if partition.is_none() && self.allowed.is_reply_topic(topic) {
            return self.counts.finish();
        }
        let copy = ReplyCopy {
            topic: topic.into(),
            partition,
            message: reply.clone(),
            since: Instant::now(),
        };
        if let Err(reason) = self.queue(copy) {
            self.counts.give_up(topic, reason);
        }
    }

    fn queue(&self, copy: ReplyCopy) -> Result<()> {
        if self.copies.get().is_none() {
            let (sender, receiver) = sync_channel(MOST_QUEUED);
            let thread = CopierThread {
                producer: producer(&self.properties, &self.counts)?,
                properties: self.properties.clone(),
                counts: self.counts.clone(),
                listed: HashMap::default(),
                listed_at: None,
                used: HashSet::default(),
                unplaced: Vec::new(),
            };
            client::spawn("kafka-copies", move || thread.run(&receiver))?;
            self.copies.get_or_init(|| sender);
        }
        let queued = (self.copies.get()).and_then(|copies| copies.try_send(copy).ok());
        queued.ok_or_else(|| KafkaError::Unavailable("too many copies are waiting".into()))
    }

    pub async fn idle(&self) -> u64 {
        while self.counts.under_way.load(SeqCst) > 0 {
            tokio::time::sleep(IDLE_CHECK_INTERVAL).await;
        }
        self.counts.given_up.load(SeqCst)
    }
}

type Receipts = Reporting<Arc<Counts>>;

impl ProducerContext for Receipts {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, _: usize) {
        match result {
            Ok(_) => self.state.finish(),
            Err((error, record)) => self.state.give_up(record.topic(), error),
        }
    }
}

/// What the copier's thread keeps.
struct CopierThread {
    properties: Properties,
    counts: Arc<Counts>,
    producer: Arc<BaseProducer<Receipts>>,
    /// The topics that the cluster listed last, with their numbers of partitions.
    listed: HashMap<String, (Name, usize)>,
    listed_at: Option<Instant>,
    /// The topics that this producer was given.
    used: HashSet<Name>,
    /// Copies for places that are not listed. The next listing decides.
    unplaced: Vec<ReplyCopy>,
}

impl CopierThread {
    fn run(mut self, copies: &Receiver<ReplyCopy>) {
        loop {
            let wait = match self.unplaced.is_empty() {
                true => Duration::MAX,
                false => self.until_listing(),
            };
            match copies.recv_timeout(wait) {
                Ok(copy) if self.send(&copy).is_err() => self.unplaced.push(copy),
                Ok(_) | Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            let is_due = !self.unplaced.is_empty() && self.until_listing().is_zero();
            if is_due || self.unplaced.len() >= MOST_UNPLACED {
                self.place();
            }
        }
    }

    fn until_listing(&self) -> Duration {
        let left = |at: Instant| LISTING_INTERVAL.saturating_sub(at.elapsed());
        self.listed_at.map_or(Duration::ZERO, left)
    }

    /// Fails if the place is not listed.
    fn send(&mut self, copy: &ReplyCopy) -> Result<(), &'static str> {
        let (topic, partitions) = (self.listed.get(&copy.topic))
            .ok_or("there is no such topic, or payonce may not describe it")?;
        if (copy.partition).is_some_and(|partition| partition as usize >= *partitions) {
            return Err("the topic has no such partition");
        }
        self.used.insert(topic.clone());
        let (name, message) = (topic.as_c_str(), &copy.message);
        if let Err(code) = native::produce(&self.producer, name, copy.partition, message, 0) {
            self.counts.give_up(&copy.topic, code);
        }
        Ok(())
    }

    fn place(&mut self) {
        let listing = self.list();
        self.listed_at = Some(Instant::now());
        let has_room = self.unplaced.len() < MOST_UNPLACED;
        for copy in std::mem::take(&mut self.unplaced) {
            match &listing {
                Ok(()) => (self.send(&copy))
                    .unwrap_or_else(|reason| self.counts.give_up(&copy.topic, reason)),
                Err(_) if has_room && copy.since.elapsed() < PATIENCE => {
                    self.unplaced.push(copy);
                }
                Err(error) => self.counts.give_up(&copy.topic, error),
            }
        }
    }

    fn list(&mut self) -> Result<()> {
        let is_deleted = |name: &&Name| !self.listed.contains_key(name.as_str());
        if self.used.iter().filter(is_deleted).count() >= MOST_DELETED_TOPICS {
            let fresh = producer(&self.properties, &self.counts)?;
            let worn = self.producer.clone();
            client::spawn("kafka-flush", move || {
                while worn.in_flight_count() > 0 {
                    std::thread::sleep(client::RETRY_PAUSE);
                }
            })?;
            self.producer = fresh;
            self.used.clear();
            tracing::info!("forgot the deleted topics of callers");
        }
        let metadata = (self.producer.client().fetch_metadata(None, REQUEST_TIMEOUT))
            .map_err(|error| unavailable("listing topics", error))?;
        let topics = metadata.topics().iter().filter_map(|topic| {
            let place = (Name::of_topic(topic.name())?, topic.partitions().len());
            Some((topic.name().to_owned(), place))
        });
        self.listed = topics.collect();
        Ok(())
    }
}

fn producer(properties: &Properties, counts: &Arc<Counts>) -> Result<Arc<BaseProducer<Receipts>>> {
    let receipts = properties.reporter.with(counts.clone());
    let producer = client::create(&properties.copier(PATIENCE), receipts)?;
    client::serve(producer, BaseProducer::poll)
}
