//! Fetches a partition's deliveries within a bound, and puts them in the table.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::partition::{Partition, Share};
use super::table::Table;
use crate::kafka::{Assignment, Delivery, KafkaError, Revocation};
use crate::payment::{KeyId, Mapping, Message, Source};
use crate::protocol::machine::{self, Event};
use crate::store::MAX_BATCH;

/// The bound on unfinished deliveries, shared among the worker's partitions.
const BUFFER_BYTES: usize = 64 << 20;
/// What a delivery takes beside its record.
const ROW_BYTES: usize = 1024;
/// More deliveries under way would only queue for the gateway. Those behind a busy record key do not count.
const READ_AHEAD: usize = 4096;
/// How far a partition may run ahead of its lowest unfinished offset.
const MOST_SPAN: usize = 1 << 16;
const TOPIC_CHECK_LASTS: Duration = Duration::from_secs(1);

pub struct Intake {
    pub table: Rc<Table>,
    pub mapping: Rc<Mapping>,
    pub concurrency: usize,
    pub partitions_held: std::cell::Cell<usize>,
}

impl Intake {
    pub async fn fetch_for_ever(
        &self,
        partition: &Rc<Partition>,
        assignment: &dyn Assignment,
    ) -> Revocation {
        let (keys, first_wanted) = (&self.table.keys, partition.watermark());
        let mut may_skip = true;
        let mut topic_checked: Option<Instant> = None;
        loop {
            let mut fetched = match assignment.fetch(self.await_room(partition).await).await {
                Ok(fetched) => fetched,
                Err(KafkaError::Unavailable(cause)) => {
                    (keys.health).transient_stall(format!("cannot fetch: {cause}"));
                    topic_checked = None;
                    sleep(Duration::from_millis(200)).await;
                    continue;
                }
                Err(cause) => return keys.health.halt(cause).await,
            };
            // Kafka's client would read on at the same offset in a topic that was created again.
            if topic_checked.is_none_or(|checked| checked.elapsed() > TOPIC_CHECK_LASTS) {
                topic_checked = Some(Instant::now());
                keys.check_topics().await;
            }
            if std::mem::take(&mut may_skip) && fetched.next_offset < first_wanted {
                assignment.skip_to(first_wanted);
            }
            (fetched.deliveries).retain(|delivery| delivery.offset >= first_wanted);
            self.take_in(partition, fetched.deliveries).await;
            (partition.progress.borrow_mut().watermark).advance(fetched.next_offset);
        }
    }

    async fn take_in(&self, partition: &Rc<Partition>, deliveries: Vec<Delivery>) {
        let read = |delivery: &Delivery| self.mapping.read(&delivery.message);
        let commands = Vec::from_iter(deliveries.iter().map(read));
        // A claim finds a duplicate too, but a read costs far less and waits for no gateway slot.
        let slots = commands.iter().flatten().map(|command| command.id.0);
        let mut records = match partition.lead_of_duplicates.get() {
            ..=0 => Vec::new(),
            1.. => self.table.keys.prefetch(slots).await,
        }
        .into_iter();
        for (delivery, command) in deliveries.into_iter().zip(commands) {
            let (offset, message) = (delivery.offset, delivery.message);
            let id = command.as_ref().map_or(KeyId::default(), |it| it.id);
            tracing::debug!(key = %id, partition = partition.number, offset, "received");
            let record = command.as_ref().ok().and_then(|_| records.next()?);
            let start = record.map_or(Event::Done, |record| Event::Found(Some(record)));
            let share = Share {
                ticket: partition.progress.borrow_mut().watermark.begin(offset),
                lane: (message.key.as_ref()).map(|key| partition.lanes.borrow().lane_of(key)),
                size_bytes: ROW_BYTES + size_bytes(&message),
            };
            let source = Source {
                partition: partition.number,
                offset,
            };
            let party = machine::Delivery::new(source, delivery.stamp, message, command);
            (self.table).deliver((id, Box::new(party)), start, (partition.clone(), share));
        }
    }

    /// How many deliveries may be fetched. Not fetching is what pauses the partition.
    async fn await_room(&self, partition: &Partition) -> usize {
        loop {
            let sharers = self.partitions_held.get().max(1);
            let most = (READ_AHEAD.max(8 * self.concurrency) / sharers).max(64);
            let (count, bytes) = partition.unfinished.get();
            let span = partition.progress.borrow().watermark.span();
            let room = (most.saturating_sub(count - partition.lanes.borrow().waiting))
                .min(MOST_SPAN.saturating_sub(span));
            if room > 0 && bytes < BUFFER_BYTES / sharers {
                return room.min(MAX_BATCH);
            }
            partition.finished_one.notified().await;
        }
    }
}

fn size_bytes(message: &Message) -> usize {
    let headers = message.headers.iter().map(|header| header.size_bytes());
    let parts = message.key.iter().chain(&message.value);
    parts.map(|bytes| bytes.len()).chain(headers).sum()
}
