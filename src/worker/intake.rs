//! Fetches a partition's deliveries within a bound, and starts each in its turn.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::Worker;
use super::lanes::Lanes;
use super::partition::Partition;
use crate::kafka::{Assignment, Delivery, KafkaError, Revocation};
use crate::payment::{Command, Invalid};
use crate::protocol::Ticket;
use crate::store::MAX_BATCH;

/// Bounds on unfinished deliveries, shared among the worker's partitions.
const BUFFER_DELIVERIES: usize = 4096;
const BUFFER_BYTES: usize = 64 << 20;
/// How far a partition may run ahead of its lowest unfinished offset.
const MOST_SPAN: usize = 1 << 16;
const TOPIC_CHECK_LASTS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Intake {
    lanes: RefCell<Lanes<Box<Job>>>,
    /// How many deliveries, and how many bytes.
    unfinished: Cell<(usize, usize)>,
    finished_one: Notify,
    /// By how many the duplicates lead the new keys of late.
    lead_of_duplicates: Cell<i8>,
}

pub struct Job {
    pub delivery: Delivery,
    pub command: Result<Command, Invalid>,
    ticket: Ticket,
}

impl Intake {
    pub fn count_answer(&self, replayed: bool) {
        let step = if replayed { 1 } else { -1 };
        self.lead_of_duplicates
            .update(|lead| lead.saturating_add(step));
    }
}

fn size_bytes(delivery: &Delivery) -> usize {
    let message = &delivery.message;
    let headers = message.headers.iter().map(|header| header.size_bytes());
    message
        .key
        .iter()
        .chain(&message.value)
        .map(|bytes| bytes.len())
        .chain(headers)
        .sum()
}

impl Worker {
    pub(super) async fn fetch_for_ever(
        self: &Rc<Self>,
        partition: &Rc<Partition>,
        assignment: &dyn Assignment,
    ) -> Revocation {
        let first_wanted = partition.watermark.borrow().offset();
        let mut may_skip = true;
        let mut topic_checked: Option<Instant> = None;
        loop {
            let mut fetched = match assignment.fetch(self.await_room(partition).await).await {
                Ok(fetched) => fetched,
                Err(KafkaError::Unavailable(cause)) => {
                    self.keys
                        .health
                        .transient_stall(format!("cannot fetch: {cause}"));
                    topic_checked = None;
                    sleep(Duration::from_millis(200)).await;
                    continue;
                }
                Err(cause) => return self.keys.health.halt(cause).await,
            };
            // Kafka's client would read on at the same offset in a topic that was created again.
            if topic_checked.is_none_or(|checked| checked.elapsed() > TOPIC_CHECK_LASTS) {
                topic_checked = Some(Instant::now());
                self.keys.check_topics().await;
            }
            if std::mem::take(&mut may_skip) && fetched.next_offset < first_wanted {
                assignment.skip_to(first_wanted);
            }
            (fetched.deliveries).retain(|delivery| delivery.offset >= first_wanted);
            self.take_in(partition, fetched.deliveries).await;
            (partition.watermark.borrow_mut()).advance(fetched.next_offset);
        }
    }

    async fn take_in(self: &Rc<Self>, partition: &Rc<Partition>, deliveries: Vec<Delivery>) {
        let intake = &partition.intake;
        let jobs: Vec<_> = (deliveries.into_iter())
            .map(|delivery| {
                Box::new(Job {
                    command: self.mapping.read(&delivery.message),
                    ticket: partition.watermark.borrow_mut().begin(delivery.offset),
                    delivery,
                })
            })
            .collect();
        // A claim finds a duplicate too, but a read costs far less and waits for no gateway slot.
        let mut prefetchs = match intake.lead_of_duplicates.get() {
            ..=0 => Vec::new(),
            1.. => {
                let commands = jobs.iter().flat_map(|job| &job.command);
                self.keys.prefetch(commands.map(|it| it.id.0)).await
            }
        }
        .into_iter();
        for job in jobs {
            let prefetch = job.command.as_ref().ok().and_then(|_| prefetchs.next()?);
            (intake.unfinished)
                .update(|(count, bytes)| (count + 1, bytes + size_bytes(&job.delivery)));
            let key = job.delivery.message.key.clone();
            if let Some(job) = intake.lanes.borrow_mut().enter(key, job) {
                let running = partition.running.token();
                let lane = (self.clone()).run_lane(partition.clone(), job, prefetch, running);
                self.keys.health.spawn(lane);
            }
        }
    }

    /// How many deliveries may be fetched. Not fetching is what pauses the partition.
    async fn await_room(&self, partition: &Partition) -> usize {
        loop {
            let sharers = self.partitions_held.get().max(1);
            let most = (BUFFER_DELIVERIES.max(8 * self.concurrency) / sharers).max(64);
            let (count, bytes) = partition.intake.unfinished.get();
            let room = most
                .saturating_sub(count)
                .min(MOST_SPAN.saturating_sub(partition.watermark.borrow().span()));
            if room > 0 && bytes < BUFFER_BYTES / sharers {
                return room.min(MAX_BATCH);
            }
            partition.intake.finished_one.notified().await;
        }
    }

    /// Only the first job has a glimpse: those behind it wait, and theirs would be stale.
    async fn run_lane(
        self: Rc<Self>,
        partition: Rc<Partition>,
        first: Box<Job>,
        mut prefetch: Option<Bytes>,
        _running: impl Sized,
    ) {
        let intake = &partition.intake;
        let mut next = Some(first);
        while let Some(job) = next {
            if (self.deliver(&partition, &job, prefetch.take()).await).is_none() {
                return;
            }
            partition.watermark.borrow_mut().finish(job.ticket);
            (intake.unfinished)
                .update(|(count, bytes)| (count - 1, bytes - size_bytes(&job.delivery)));
            intake.finished_one.notify_one();
            next = intake.lanes.borrow_mut().leave(job.delivery.message.key);
        }
    }
}
