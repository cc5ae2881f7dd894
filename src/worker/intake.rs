//! Fetches a partition's deliveries within a bound, and puts them in the table.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::partition::{Partition, Share};
use super::table::Table;
use crate::kafka::{Assignment, Delivery, KafkaError, Revocation};
use crate::payment::{KeyId, Mapping, Source};
use crate::protocol::SkippedIn;
use crate::protocol::machine::{self, Event};
use crate::protocol::scheduler::{Position, lane_of};
use crate::store::MAX_BATCH;

/// The bound on unfinished deliveries. One partition may take it all, and the others then still get their shares.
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
    pub partitions_held: Cell<usize>,
    pub buffered_bytes: Rc<Cell<usize>>,
}

impl Intake {
    pub async fn fetch_for_ever(
        &self,
        partition: &Rc<Partition>,
        assignment: &dyn Assignment,
    ) -> Revocation {
        let (keys, first_wanted) = (&self.table.keys, partition.watermark());
        let (mut may_skip, mut last_skipped) = (true, None);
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
                Err(KafkaError::Unreadable { offset, .. })
                    if last_skipped.replace(offset) != Some(offset)
                        && let Some(next) = (keys.trusted().await.epoch).after_skip(
                            SkippedIn::Commands,
                            partition.number,
                            offset,
                        ) =>
                {
                    tracing::warn!(
                        partition = partition.number,
                        offset,
                        next,
                        "passing skipped records"
                    );
                    assignment.skip_to(next);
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
            let source = Source {
                partition: partition.number,
                offset,
            };
            let record_key = message.key.as_deref().filter(|_| self.mapping.is_ordered());
            let share = Share {
                ticket: partition.progress.borrow_mut().watermark.begin(offset),
                position: Position {
                    source,
                    lane: record_key.map(lane_of),
                },
                size_bytes: ROW_BYTES + message.size_bytes(),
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
            let has_memory =
                bytes < BUFFER_BYTES / sharers || self.buffered_bytes.get() < BUFFER_BYTES;
            partition.is_full.set(room == 0 || !has_memory);
            if !partition.is_full.get() {
                return room.min(MAX_BATCH);
            }
            partition.finished_one.notified().await;
        }
    }
}
