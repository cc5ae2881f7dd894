//! One partition's records, in order and each once, taken from librdkafka without blocking.

use std::sync::Arc;

use rdkafka::consumer::Consumer;
use rdkafka::types::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};
use tokio::sync::Notify;

use super::names::Name;
use super::native::{Arrival, Native, Queue};
use super::properties::Properties;
use super::{Fetched, KafkaError, Right, client, rights};
use crate::protocol::advice_to_skip;

/// The record that passes it is the last.
const MOST_BYTES_AT_ONCE: usize = 2 << 20;

pub struct Feed {
    queue: Queue,
    topic: Name,
    partition: u32,
    next_offset: u64,
    /// librdkafka may still complain of what lies before this.
    skipped_until: u64,
    /// Reported after the records before it, and for ever if it is fatal.
    failure: Option<KafkaError>,
    /// Whether that failure is a broker's word that it lacks the offset.
    is_out_of_range: bool,
}

impl Feed {
    /// Adds the partition to `assignment`, for the caller to assign: its queue must be split off
    /// before fetching starts.
    pub fn open(
        consumer: Arc<dyn Native>,
        topic: &Name,
        partition: u32,
        from: u64,
        assignment: &mut TopicPartitionList,
    ) -> Result<Self, KafkaError> {
        let failed = || {
            KafkaError::Fatal(format!(
                "cannot read {topic}/{partition} from offset {from}"
            ))
        };
        let queue = Queue::split(consumer, topic.as_c_str(), partition).ok_or_else(failed)?;
        let offset = Offset::Offset(from.cast_signed());
        (assignment.add_partition_offset(topic.as_str(), partition.cast_signed(), offset))
            .map_err(|_| failed())?;
        Ok(Self {
            queue,
            topic: topic.clone(),
            partition,
            next_offset: from,
            skipped_until: 0,
            failure: None,
            is_out_of_range: false,
        })
    }

    /// Reads each partition from its offset on, through one new consumer that joins no group.
    /// An error names `place`.
    pub async fn outside_the_group(
        properties: &Properties,
        topic: &Name,
        starts: Vec<(u32, u64)>,
        place: String,
    ) -> Result<Vec<Self>, KafkaError> {
        let (properties, topic) = (properties.clone(), topic.clone());
        client::off_thread(move || {
            let consumer = properties.outsider()?;
            let mut assignment = TopicPartitionList::new();
            let open = |(partition, from)| {
                Self::open(consumer.clone(), &topic, partition, from, &mut assignment)
            };
            let feeds = starts.into_iter().map(open).collect::<Result<_, _>>()?;
            (consumer.assign(&assignment))
                .map_err(|error| KafkaError::Fatal(format!("reading {place}: {error}")))?;
            Ok(feeds)
        })
        .await
    }

    /// Wakes those who began to wait before `take` found nothing.
    pub fn filled(&self) -> Arc<Notify> {
        self.queue.filled()
    }

    /// Passes over the records before `offset`, and says whether there may be any.
    pub fn skip_to(&mut self, offset: u64) -> bool {
        let ahead = offset > self.next_offset;
        if ahead {
            (self.next_offset, self.skipped_until) = (offset, offset);
            self.failure
                .take_if(|it| matches!(it, KafkaError::Unreadable { .. }));
        }
        ahead
    }

    /// The offset that a broker said it lacks, until that is settled.
    pub fn denied_offset(&self) -> Option<u64> {
        self.is_out_of_range.then_some(self.next_offset)
    }

    /// If fetching has begun anew, the denial is reported once, as a passing failure.
    pub fn settle_denial(&mut self, is_fetching: bool) {
        self.is_out_of_range = false;
        if is_fetching {
            self.failure = Some(KafkaError::Unavailable(format!(
                "a broker wrongly denied having {}/{} at offset {}",
                self.topic, self.partition, self.next_offset
            )));
        }
    }

    /// `None` if nothing is waiting.
    pub fn take(&mut self, most: usize) -> Result<Option<Fetched>, KafkaError> {
        let mut deliveries = Vec::new();
        let (mut reached_end, mut size_bytes) = (false, 0);
        while self.failure.is_none()
            && deliveries.len() < most.max(1)
            && size_bytes < MOST_BYTES_AT_ONCE
        {
            match self.queue.take() {
                // A rebalance makes librdkafka fetch again, perhaps from before what was taken.
                Some(Arrival::Record(delivery)) if delivery.offset < self.next_offset => {}
                Some(Arrival::Record(delivery)) => {
                    self.next_offset = delivery.offset + 1;
                    size_bytes += delivery.message.size_bytes();
                    deliveries.push(delivery);
                }
                Some(Arrival::End(offset)) => {
                    self.next_offset = self.next_offset.max(offset);
                    reached_end = true;
                }
                Some(Arrival::Unpackable(offset)) if offset < self.skipped_until => {}
                Some(Arrival::Unpackable(_)) => {
                    let (topic, partition, offset) =
                        (self.topic.as_str(), self.partition, self.next_offset);
                    let advice = advice_to_skip(topic, partition, offset);
                    let text = format!(
                        "reading {topic}/{partition} at offset {offset}: the record is damaged, or unpacks to more than receive.message.max.bytes. {advice}"
                    );
                    self.failure = Some(KafkaError::Unreadable { offset, text });
                }
                Some(Arrival::Failure(code, reason)) => {
                    self.is_out_of_range = is_out_of_range(code);
                    self.failure = Some(self.explain(code, &reason));
                }
                None => break,
            }
        }
        if reached_end || !deliveries.is_empty() {
            return Ok(Some(Fetched {
                deliveries,
                next_offset: self.next_offset,
            }));
        }
        match &self.failure {
            Some(fatal @ (KafkaError::Fatal(_) | KafkaError::Unreadable { .. })) => {
                Err(fatal.clone())
            }
            _ => self.failure.take().map_or(Ok(None), Err),
        }
    }

    /// librdkafka goes on past a batch that it cannot read, so only errors known to skip nothing may pass.
    fn explain(&self, code: Code, reason: &str) -> KafkaError {
        let (topic, partition, next_offset) = (&self.topic, self.partition, self.next_offset);
        let place = format!("reading {topic}/{partition} at offset {next_offset}");
        match code {
            _ if is_out_of_range(code) => KafkaError::Fatal(format!(
                "{place}: Kafka no longer has that offset ({reason})"
            )),
            Code::UnknownTopic
            | Code::UnknownPartition
            | Code::UnknownTopicOrPartition
            | Code::TopicAuthorizationFailed
            | Code::InconsistentTopicId
            | Code::BrokerTransportFailure
            | Code::NetworkException
            | Code::OperationTimedOut
            | Code::RequestTimedOut
            | Code::Unknown => KafkaError::Unavailable(format!(
                "{place}: {reason}{}",
                rights::hint(code, Right::Read)
            )),
            _ => KafkaError::Fatal(format!("{place}: {reason}")),
        }
    }
}

fn is_out_of_range(code: Code) -> bool {
    matches!(code, Code::AutoOffsetReset | Code::OffsetOutOfRange)
}
