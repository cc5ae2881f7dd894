//! One partition, from assignment to release: its floor, its drain and its commit.

use std::cell::{Cell, OnceCell, RefCell};
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Worker;
use super::intake::Intake;
use crate::kafka::{Assignment, Position, Revocation, Topic};
use crate::keys::{KeyRepository, Seen};
use crate::protocol::{Floor, SeenEnd, Stamp, Watermark, slot};

const COMMIT_PERIOD: Duration = Duration::from_millis(250);
/// How long a drain goes on with fetched deliveries. Leaving none half done spares the next worker
/// from answering again what came after them.
const FINISH_FETCHED_FOR: Duration = Duration::from_secs(3);

pub struct Partition {
    pub number: u32,
    commit_tag: String,
    /// Cancelled when deliveries that hold no claim must give up.
    pub abandon: CancellationToken,
    /// Deliveries that waited too long. While there are any, nothing runs: a retry of one must not pass it.
    pub backlog: TaskTracker,
    /// What was answered before this assignment, or by a successor that we did not know of.
    inherited: RefCell<Floor>,
    /// The epoch, and the stretch of the lease, in which the store's floor was last looked at.
    looked_in: Cell<(u64, Option<u64>)>,
    /// What the next save will say.
    floor: RefCell<Floor>,
    saved: RefCell<Seen<Floor>>,
    save_wanted: Notify,
    was_saved: Notify,
    /// A sighting of the end that the floor has not reached yet.
    end_ahead: Cell<Option<SeenEnd>>,
    pub watermark: RefCell<Watermark>,
    pub intake: Intake,
    pub running: TaskTracker,
}

impl Partition {
    pub fn answered_before(&self, offset: u64) -> bool {
        self.inherited.borrow().forbids(offset)
    }

    /// Whether its dead letter, if it has one, is known to be out.
    pub fn finished_before(&self, offset: u64) -> bool {
        offset < self.inherited.borrow().offset
    }

    pub fn arrival_ms(&self, offset: u64, stamp: Stamp, now_ms: u64) -> u64 {
        let ahead = self.end_ahead.get().filter(|end| end.offset <= offset);
        ahead
            .unwrap_or(self.floor.borrow().seen_end)
            .arrival_ms(offset, stamp, now_ms)
    }

    /// A worker that was frozen or cut off may have lost the partition without knowing it yet.
    pub fn may_have_a_successor(&self, epoch: u64, stretch: Option<u64>) -> bool {
        self.looked_in.get() != (epoch, stretch)
    }

    /// Learns what other workers have answered.
    pub async fn catch_up(&self, repository: &KeyRepository, epoch: u64, stretch: Option<u64>) {
        if let Some(stored) = repository.read::<Floor>(slot::floor(self.number)).await {
            self.inherited
                .replace_with(|known| stored.value.merged(known));
        }
        self.looked_in.set((epoch, stretch));
    }

    /// Makes sure that this record will never run, before it is told so.
    pub async fn refuse(&self, offset: u64) {
        self.floor.borrow_mut().refused.insert(offset);
        self.save_wanted.notify_one();
        while !self.saved.borrow().value.forbids(offset) {
            self.was_saved.notified().await;
        }
    }
}

/// Its `wait` ends whenever it is empty.
fn closed_tracker() -> TaskTracker {
    let tracker = TaskTracker::new();
    tracker.close();
    tracker
}

impl Worker {
    pub(super) async fn serve(self: Rc<Self>, assignment: Box<dyn Assignment>) {
        let assignment = &*assignment;
        let number = assignment.position().partition;
        tracing::info!(partition = number, "partition assigned");
        self.partitions_held.update(|count| count + 1);
        let mut ended = pin!(async {
            self.closing
                .run_until_cancelled(assignment.revoked())
                .await
                .unwrap_or(Revocation::Orderly)
        });
        let position = assignment.position();
        let opened = OnceCell::new();
        let work = async {
            let partition = tokio::select! {
                biased;
                _ = &mut ended => return,
                partition = self.open_partition(position) => opened.get_or_init(|| partition),
            };
            self.work_on(partition, assignment, ended).await;
        };
        let unfinished = || match opened.get() {
            Some(partition) => partition.watermark.borrow().offset(),
            None => position.committed.unwrap_or(0).max(position.start),
        };
        tokio::select! {
            biased;
            () = work => {}
            () = self.watch_lag(number, position.end, unfinished) => {}
        }
        self.keys.health.metrics.forget_lag(number);
        self.partitions_held.update(|count| count - 1);
        tracing::info!(partition = number, "partition released");
    }

    async fn work_on(
        self: &Rc<Self>,
        partition: &Rc<Partition>,
        assignment: &dyn Assignment,
        ended: impl Future<Output = Revocation>,
    ) {
        let fetch_then_drain = async {
            let revocation = tokio::select! {
                biased;
                revocation = ended => revocation,
                never = self.fetch_for_ever(partition, assignment) => never,
                never = self.watch_the_end(partition) => never,
            };
            if revocation == Revocation::Orderly {
                let _rest_is_abandoned = timeout(
                    FINISH_FETCHED_FOR.min(self.shutdown_grace / 8),
                    partition.running.wait(),
                )
                .await;
            }
            partition.abandon.cancel();
            // A call is never cancelled. If the group will not wait for it, the next owner does.
            partition.running.wait().await;
        };
        let commit_for_ever = async {
            loop {
                let _or_it_is_time = timeout(COMMIT_PERIOD, partition.save_wanted.notified()).await;
                self.commit(partition, assignment).await;
            }
        };
        tokio::select! {
            biased;
            () = fetch_then_drain => self.commit(partition, assignment).await,
            () = commit_for_ever => {}
        }
    }

    async fn open_partition(&self, position: Position) -> Rc<Partition> {
        let Position {
            partition: number,
            committed,
            start,
            end,
        } = position;
        let current = self.keys.trusted().await;
        let sibling = self.keys.read::<Floor>(slot::floor(0)).await;
        let first = current
            .epoch
            .origin
            .first_floor(number, sibling.as_ref().map(|seen| &seen.value));
        let stored = self.keys.read::<Floor>(slot::floor(number)).await;
        // Saving confirms the epoch. A plain read could come from a store that has been replaced.
        let saved = self
            .keys
            .save_floor(
                number,
                stored.as_ref().map_or(&first, |seen| &seen.value),
                stored.clone(),
            )
            .await;
        let floor = saved.value.clone();

        let topic = self.keys.logs.name(Topic::Commands);
        let unanswered_from = floor.offset.max(committed.unwrap_or(0));
        if start > unanswered_from {
            let cause = format!(
                "retention deleted offsets {unanswered_from} to {} of {topic} partition {number} before they were answered. \
                 To go on without them, run `payonce rewind --to earliest`",
                start - 1
            );
            return self.keys.health.halt(cause).await;
        }
        if end < floor.offset
            && self
                .keys
                .logs
                .end(Topic::Commands, number)
                .await
                .is_ok_and(|end| end < floor.offset)
        {
            let cause = format!(
                "{topic} partition {number} ends at offset {end}, but records up to {} were answered: it was cut short or \
                 created again. If that is intended, run `payonce rebuild --new-command-topic earliest|latest`",
                floor.offset
            );
            return self.keys.health.halt(cause).await;
        }
        if unanswered_from > floor.offset {
            tracing::error!(
                partition = number,
                from = floor.offset,
                to = unanswered_from,
                "the group was moved past unanswered records"
            );
        }
        Rc::new(Partition {
            number,
            commit_tag: current.epoch.commit_tag(),
            abandon: CancellationToken::new(),
            backlog: closed_tracker(),
            // A new group starts at the floor. One that was rewound meets its records again.
            watermark: RefCell::new(Watermark::new(committed.unwrap_or(floor.offset).max(start))),
            floor: RefCell::new(floor.clone()),
            inherited: RefCell::new(floor),
            looked_in: Cell::default(),
            saved: RefCell::new(saved),
            save_wanted: Notify::new(),
            was_saved: Notify::new(),
            end_ahead: Cell::default(),
            intake: Intake::default(),
            running: closed_tracker(),
        })
    }

    /// Notes now and then where the partition ends. That bounds how long later records can have waited.
    async fn watch_the_end(&self, partition: &Partition) -> Revocation {
        loop {
            let max_age = Duration::from_millis(self.keys.trusted().await.epoch.windows.max_age_ms);
            let at_ms = self.keys.clock.earliest_ms();
            if partition.end_ahead.get().is_none()
                && let Ok(offset) = self.keys.logs.end(Topic::Commands, partition.number).await
            {
                partition.end_ahead.set(Some(SeenEnd { offset, at_ms }));
            }
            sleep((max_age / 8).min(Duration::from_secs(60))).await;
        }
    }

    /// The floor is journalled before the offset is committed, so no rewind can get below it unnoticed.
    async fn commit(&self, partition: &Partition, assignment: &dyn Assignment) {
        let offset = partition.watermark.borrow().offset();
        let floor = {
            let mut floor = partition.floor.borrow_mut();
            floor.raise(offset);
            if let Some(end) = partition
                .end_ahead
                .get()
                .filter(|end| end.offset <= floor.offset)
            {
                floor.seen_end = end;
                partition.end_ahead.set(None);
            }
            floor.clone()
        };
        let last = partition.saved.borrow().clone();
        if last.value.clone().merged(&floor) != last.value {
            let saved = self
                .keys
                .save_floor(partition.number, &floor, Some(last))
                .await;
            partition.saved.replace(saved);
            partition.was_saved.notify_waiters();
        }
        assignment.commit(offset, &partition.commit_tag);
    }
}
