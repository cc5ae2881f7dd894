//! One partition, from assignment to release: its floor, its drain and its commit.

use std::cell::OnceCell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::calls::Calls;
use super::intake::Intake;
use super::partition::Partition;
use super::scout::Scout;
use super::watch::watch_lag;
use crate::kafka::{Assignment, Position, Revocation, Topic};
use crate::keys::KeyRepository;
use crate::protocol::machine::Event;
use crate::protocol::{Floor, Progress, SeenEnd, slot};

const COMMIT_PERIOD: Duration = Duration::from_millis(250);
/// How long a drain goes on with fetched deliveries. Leaving none half done spares the next worker
/// from answering again what came after them.
const FINISH_FETCHED_FOR: Duration = Duration::from_secs(3);

pub struct Consumer {
    pub keys: Rc<KeyRepository>,
    pub calls: Rc<Calls>,
    pub intake: Intake,
    pub shutdown_grace: Duration,
}

impl Consumer {
    pub async fn serve(self: Rc<Self>, assignment: Box<dyn Assignment>) {
        let assignment = &*assignment;
        let position = assignment.position();
        let number = position.partition;
        tracing::info!(partition = number, "partition assigned");
        self.intake.partitions_held.update(|count| count + 1);
        let revoked = self.calls.closing.run_until_cancelled(assignment.revoked());
        let mut ended = pin!(async { revoked.await.unwrap_or(Revocation::Orderly) });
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
            Some(partition) => partition.watermark(),
            None => position.committed.unwrap_or(0).max(position.start),
        };
        tokio::select! {
            biased;
            () = work => {}
            () = watch_lag(&self.calls, number, position.end, unfinished) => {}
        }
        self.keys.health.metrics.forget_lag(number);
        self.intake.partitions_held.update(|count| count - 1);
        tracing::info!(partition = number, "partition released");
    }

    async fn work_on(
        &self,
        partition: &Rc<Partition>,
        assignment: &dyn Assignment,
        ended: impl Future<Output = Revocation>,
    ) {
        let scout = Scout {
            logs: &*self.keys.logs,
            mapping: &self.intake.mapping,
            schedule: &self.calls.admission.schedule,
            partition,
        };
        let fetch_then_drain = async {
            let revocation = tokio::select! {
                biased;
                revocation = ended => revocation,
                never = self.intake.fetch_for_ever(partition, assignment) => never,
                never = self.watch_the_end(partition) => never,
                never = self.search_after_rebuilds(partition) => never,
                never = scout.look_for_ever() => never,
            };
            if revocation == Revocation::Orderly {
                let patience = FINISH_FETCHED_FOR.min(self.shutdown_grace / 8);
                let _rest_is_abandoned = timeout(patience, partition.until_empty()).await;
            }
            self.intake.table.give_up(partition);
            // A call is never cancelled. If the group will not wait for it, the next owner does.
            partition.until_empty().await;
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
        let (keys, number) = (&self.keys, position.partition);
        let (committed, start, end) = (position.committed, position.start, position.end);
        let current = keys.trusted().await;
        let sibling = keys.read::<Floor>(slot::floor(0)).await.map(|it| it.value);
        let first = current.epoch.origin.first_floor(number, sibling.as_ref());
        let stored = keys.read::<Floor>(slot::floor(number)).await;
        let known = stored.as_ref().map_or(&first, |seen| &seen.value);
        // Saving confirms the epoch. A plain read could come from a store that has been replaced.
        let saved = keys.save_floor(number, known, None, stored.clone()).await;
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
        let ask_again = || keys.logs.end(Topic::Commands, number);
        if end < floor.offset && ask_again().await.is_ok_and(|end| end < floor.offset) {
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
        // A new group starts at the floor. One that was rewound meets its records again.
        let first_offset = committed.unwrap_or(floor.offset).max(start);
        let progress = Progress::new(number, floor, first_offset);
        let (tag, buffered_bytes) = (
            current.epoch.commit_tag(),
            self.intake.buffered_bytes.clone(),
        );
        // After the floor, so that it has every key that was set aside below it.
        let waiting = self.calls.searches.ask(number).await;
        let partition = Rc::new(Partition::new(progress, saved, tag, buffered_bytes));
        self.intake.table.take_on(partition.clone(), waiting);
        partition
    }

    /// A rebuild undoes a takeover that never reached the journal, and the key may then be waiting again.
    async fn search_after_rebuilds(&self, partition: &Rc<Partition>) -> Revocation {
        let mut searched_in = self.keys.trusted_now().map(|current| current.number);
        loop {
            sleep(Duration::from_secs(1)).await;
            let epoch = self.keys.trusted().await.number;
            if searched_in.replace(epoch) != Some(epoch) {
                let waiting = self.calls.searches.ask(partition.number).await;
                self.intake.table.take_on(partition.clone(), waiting);
            }
        }
    }

    /// Notes now and then where the partition ends. That bounds how long later records can have waited.
    async fn watch_the_end(&self, partition: &Partition) -> Revocation {
        loop {
            let max_age = Duration::from_millis(self.keys.trusted().await.epoch.windows.max_age_ms);
            let at_ms = self.keys.clock.earliest_ms();
            if partition.progress.borrow().end_ahead.is_none()
                && let Ok(offset) = self.keys.logs.end(Topic::Commands, partition.number).await
            {
                partition.progress.borrow_mut().end_ahead = Some(SeenEnd { offset, at_ms });
            }
            sleep((max_age / 8).min(Duration::from_secs(60))).await;
        }
    }

    async fn commit(&self, partition: &Partition, assignment: &dyn Assignment) {
        let offset = partition.watermark();
        let floor = partition.progress.borrow_mut().next_floor();
        let mut saved = partition.saved_floor.borrow().clone();
        if saved.value.clone().merged(&floor) != saved.value {
            // A checkpoint can miss the latest save, so each entry repeats that one's news.
            let before_last = partition.earlier_floor.replace(Some(saved.value.clone()));
            saved = (self.keys)
                .save_floor(partition.number, &floor, before_last.as_ref(), Some(saved))
                .await;
        }
        let mut awaiting = partition.awaiting_save.borrow_mut();
        for (task, _) in awaiting.extract_if(.., |(_, offset)| saved.value.forbids(*offset)) {
            self.intake.table.inbox.push(task, Event::Done);
        }
        partition.saved_floor.replace(saved);
        assignment.commit(offset, &partition.commit_tag);
    }
}
