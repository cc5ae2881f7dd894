//! Writing records, and learning what became of a whole batch with one wake-up.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use foldhash::HashMap;
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};
use rdkafka::types::RDKafkaErrorCode as Code;
use rdkafka::{ClientConfig, Message as _};
use tokio::sync::oneshot;

use super::client::{self, Reporter, Reporting, lock};
use super::cluster::Cluster;
use super::names::{Name, Topics};
use super::reply_copier::ReplyCopier;
use super::{KafkaError, Outgoing, Publisher, Right, Topic, native, rights};
use crate::payment::{Caller, Message, Source};

/// Long enough for the brokers' threads to notice, and over before the next batch is queued.
const FLUSH_SPAN: Duration = Duration::from_millis(2);
/// A record's ticket is its batch's number, followed by its index in this many bits.
const INDEX_BITS: u32 = usize::BITS / 2;
const INDEX_MASK: usize = (1 << INDEX_BITS) - 1;

/// A record's offset, or why it has none.
type Receipt = Result<i64, Code>;

struct Batch {
    receipts: Vec<Receipt>,
    awaited: usize,
    done: oneshot::Sender<Vec<Receipt>>,
}

/// Each has a record in librdkafka's queue, which is bounded.
#[derive(Default)]
struct PendingBatches(Mutex<HashMap<usize, Batch>>);

impl PendingBatches {
    fn settle(&self, ticket: usize, receipt: Receipt) {
        let number = ticket >> INDEX_BITS;
        let mut batches = lock(&self.0);
        let Some(batch) = batches.get_mut(&number) else {
            return;
        };
        batch.receipts[ticket & INDEX_MASK] = receipt;
        batch.awaited -= 1;
        if batch.awaited == 0
            && let Some(batch) = batches.remove(&number)
        {
            drop(batches);
            // The caller may have stopped waiting.
            let _ = batch.done.send(batch.receipts);
        }
    }
}

impl ProducerContext for Reporting<PendingBatches> {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, ticket: usize) {
        let receipt = match result {
            Ok(record) => Ok(record.offset()),
            Err((error, _)) => Err(error.rdkafka_error_code().unwrap_or(Code::Fail)),
        };
        self.state.settle(ticket, receipt);
    }
}

pub struct Writer {
    producer: Arc<BaseProducer<Reporting<PendingBatches>>>,
    next_batch: Cell<usize>,
}

impl Writer {
    pub fn new(config: &ClientConfig, reporter: &Reporter) -> Result<Self, KafkaError> {
        let pending = reporter.with(PendingBatches::default());
        Ok(Self {
            producer: client::serve(client::create(config, pending)?, BaseProducer::poll)?,
            next_batch: Cell::new(0),
        })
    }

    /// Queues the records before it returns. The future only waits for their receipts.
    fn send<'a, R>(&self, records: R) -> impl Future<Output = Vec<Receipt>> + use<R>
    where
        R: ExactSizeIterator<Item = (&'a Name, Option<u32>, &'a Message)>,
    {
        let number = self
            .next_batch
            .replace((self.next_batch.get() + 1) & INDEX_MASK);
        let (done, receipts) = oneshot::channel();
        let awaited = records.len();
        let unanswered = move || vec![Err(Code::Fail); awaited];
        let pending = &self.producer.context().state;
        if awaited > 0 {
            let batch = Batch {
                receipts: unanswered(),
                awaited,
                done,
            };
            lock(&pending.0).insert(number, batch);
        }
        for (index, (topic, partition, message)) in records.enumerate() {
            let ticket = number << INDEX_BITS | index;
            let queued =
                native::produce(&self.producer, topic.as_c_str(), partition, message, ticket);
            if let Err(code) = queued {
                pending.settle(ticket, Err(code));
            }
        }
        async move { receipts.await.unwrap_or_else(|_| unanswered()) }
    }

    pub async fn append(
        &self,
        topic: &Name,
        partition: u32,
        message: &Message,
    ) -> Result<u64, KafkaError> {
        let receipts = self
            .send([(topic, Some(partition), message)].into_iter())
            .await;
        // A broker that recognises a resent record may no longer know where it put it.
        let offset =
            receipts[0].and_then(|offset| offset.try_into().or(Err(Code::DuplicateSequenceNumber)));
        offset.map_err(|code| self.explain(&format!("{topic}/{partition}"), code))
    }

    fn explain(&self, place: &str, code: Code) -> KafkaError {
        if let Some((_, reason)) = self.producer.client().fatal_error() {
            return KafkaError::Fatal(format!("writing to {place}: {reason}"));
        }
        let text = format!(
            "writing to {place}: {code}{}",
            rights::hint(code, Right::Write)
        );
        if is_too_large(code) {
            KafkaError::TooLarge(text)
        } else {
            KafkaError::Unavailable(text)
        }
    }
}

fn is_too_large(code: Code) -> bool {
    matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge)
}

/// Lets records linger while a batch is queued, then sends them: one request for each partition.
struct KafkaPublisher {
    writer: Writer,
    topics: Topics,
    flush: SyncSender<()>,
    copier: ReplyCopier,
    /// Held while a record is sent by itself, so that two such do not share a request.
    alone: tokio::sync::Mutex<()>,
    /// The topics that have refused a record with no key, as compacted ones do.
    needing_keys: RefCell<BTreeSet<Topic>>,
}

impl Cluster {
    pub fn publisher(&self) -> Result<Rc<dyn Publisher>, KafkaError> {
        let writer = Writer::new(&self.properties.publisher(), &self.properties.reporter)?;
        let (flush, requests) = sync_channel(1);
        let producer = writer.producer.clone();
        client::spawn("kafka-flush", move || {
            for () in requests {
                native::suspend_linger(&*producer, FLUSH_SPAN);
            }
        })?;
        Ok(Rc::new(KafkaPublisher {
            writer,
            topics: self.topics.clone(),
            flush,
            copier: ReplyCopier::new(&self.allowed, &self.properties),
            alone: Default::default(),
            needing_keys: Default::default(),
        }))
    }
}

impl KafkaPublisher {
    /// Where a topic needs it, a record with no key gets its source as one, which no other replaces.
    fn with_keys<'a>(&self, records: &'a [Outgoing]) -> Cow<'a, [Outgoing]> {
        let mut records = Cow::Borrowed(records);
        for topic in &*self.needing_keys.borrow() {
            for Outgoing { message, .. } in
                records.to_mut().iter_mut().filter(|it| it.topic == *topic)
            {
                let source = message.header(Source::HEADER).map(Bytes::copy_from_slice);
                message.key = message.key.take().or(source);
            }
        }
        records
    }

    async fn send(&self, records: &[Outgoing]) -> Vec<Receipt> {
        let addressed =
            (records.iter()).map(|record| (self.topics.name(record.topic), None, &record.message));
        let receipts = self.writer.send(addressed);
        // A full channel means that a flush is coming anyway.
        let _ = self.flush.try_send(());
        receipts.await
    }
}

#[async_trait(?Send)]
impl Publisher for KafkaPublisher {
    async fn publish(&self, records: &[Outgoing]) -> Vec<Result<(), KafkaError>> {
        let records = &*self.with_keys(records);
        let mut results = Vec::with_capacity(records.len());
        for (record, mut receipt) in records.iter().zip(self.send(records).await) {
            // The caller tries again.
            if receipt == Err(Code::InvalidRecord) && record.message.key.is_none() {
                self.needing_keys.borrow_mut().insert(record.topic);
            }
            // A broker refuses a request as a whole, and other batches may have shared it.
            if receipt.is_err_and(is_too_large) {
                let _alone = self.alone.lock().await;
                receipt = self.send(std::slice::from_ref(record)).await[0];
            }
            let topic = self.topics.name(record.topic).as_str();
            let explain = |code| self.writer.explain(topic, code);
            results.push(receipt.map(drop).map_err(explain));
        }
        results
    }

    fn copy(&self, reply: &Message, to: Caller<'_>) {
        self.copier.copy(reply, to);
    }

    async fn await_copies(&self) -> u64 {
        self.copier.idle().await
    }
}
