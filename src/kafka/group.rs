//! Membership of the consumer group. Rebalances and commits block, so they have a thread of their own.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::future::try_join_all;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError as ClientError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{Offset, TopicPartitionList};
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::admin::{commit_list, read_commits};
use super::assignment::PartitionAssignment;
use super::client::{self, RETRY_PAUSE, Reporting, lock};
use super::cluster::Cluster;
use super::feed::Feed;
use super::names::Name;
use super::probe::Probe;
use super::{Assignment, Group, KafkaError, Position, Result, Revocation};

/// How often the group's thread stores offsets, and looks whether it should stop.
const TICK: Duration = Duration::from_millis(100);
const COMMIT_PATIENCE: Duration = Duration::from_secs(3);
const GOODBYE_PATIENCE: Duration = Duration::from_secs(2);

type SharedAssignment = Arc<PartitionAssignment>;

/// What the worker's thread and the group's tell each other.
#[derive(Default)]
struct Mailbox {
    /// At most one for each partition.
    unclaimed: Mutex<VecDeque<SharedAssignment>>,
    failure: OnceLock<KafkaError>,
    news: Notify,
    leaving: AtomicBool,
    gone: CancellationToken,
}

struct Membership {
    mailbox: Arc<Mailbox>,
    last_commit: RefCell<Option<oneshot::Receiver<Result<()>>>>,
}

impl Cluster {
    /// `patience` is how long a revoke waits for its assignments to be dropped.
    pub fn join(&self, patience: Duration) -> Result<Rc<dyn Group>> {
        let mailbox = Arc::new(Mailbox::default());
        let member = Member {
            topic: self.topics.name(super::Topic::Commands).clone(),
            probe: self.probe()?.clone(),
            patience,
            mailbox: mailbox.clone(),
            assignments: Mutex::default(),
            consumer: OnceLock::new(),
            failed_commit: Mutex::default(),
        };
        let context = self.properties.reporter.with(member);
        let consumer: Arc<GroupConsumer> =
            Arc::new(client::create(&self.properties.member(patience), context)?);
        let (report, last_commit) = oneshot::channel();
        let gone = mailbox.gone.clone().drop_guard();
        client::spawn("kafka-group", move || {
            let _ = report.send(consumer.context().state.take_part(&consumer));
            // Dropping the consumer is what leaves the group.
            drop(consumer);
            drop(gone);
        })?;
        Ok(Rc::new(Membership {
            mailbox,
            last_commit: RefCell::new(Some(last_commit)),
        }))
    }
}

#[async_trait(?Send)]
impl Group for Membership {
    async fn assigned(&self) -> Result<Box<dyn Assignment>> {
        let mailbox = &*self.mailbox;
        loop {
            let news = mailbox.news.notified();
            if let Some(failure) = mailbox.failure.get() {
                return Err(failure.clone());
            }
            if let Some(assignment) = lock(&mailbox.unclaimed).pop_front() {
                return Ok(assignment.hand_out());
            }
            if mailbox.leaving.load(Ordering::Relaxed) {
                return std::future::pending().await;
            }
            if mailbox.gone.is_cancelled() {
                return Err(client::thread_died());
            }
            mailbox.gone.run_until_cancelled(news).await;
        }
    }

    async fn leave(&self) -> Result<()> {
        self.mailbox.leaving.store(true, Ordering::Relaxed);
        let Some(last_commit) = self.last_commit.take() else {
            return Err(KafkaError::Fatal("the group was left before".into()));
        };
        let Ok(committed) = timeout(COMMIT_PATIENCE + 5 * TICK, last_commit).await else {
            let reason = "Kafka did not confirm the last commit in time";
            return Err(KafkaError::Unavailable(reason.into()));
        };
        // Without the goodbye, the others only wait for the session to time out.
        let _ = timeout(GOODBYE_PATIENCE, self.mailbox.gone.cancelled()).await;
        committed.map_err(|_| client::thread_died())?
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.mailbox.leaving.store(true, Ordering::Relaxed);
    }
}

type GroupConsumer = BaseConsumer<Reporting<Member>>;

/// The consumer's state. Its methods run on the group's thread.
struct Member {
    topic: Name,
    probe: Probe,
    patience: Duration,
    mailbox: Arc<Mailbox>,
    assignments: Mutex<Vec<SharedAssignment>>,
    consumer: OnceLock<Weak<GroupConsumer>>,
    /// A revoke's commit that failed while the worker was leaving.
    failed_commit: Mutex<Option<KafkaError>>,
}

impl Member {
    /// Polls until it is time to stop, and returns what became of the last commit.
    fn take_part(&self, consumer: &Arc<GroupConsumer>) -> Result<()> {
        self.consumer.get_or_init(|| Arc::downgrade(consumer));
        if let Err(error) = consumer.subscribe(&[self.topic.as_str()]) {
            self.fail(error);
        }
        while !self.is_stopping() {
            match consumer.poll(TICK) {
                Some(Ok(_)) => self.fail("a record bypassed its partition's queue"),
                Some(Err(error @ ClientError::MessageConsumptionFatal(_))) => self.fail(error),
                // Other errors were logged, and librdkafka tries again.
                Some(Err(_)) | None => {}
            }
            for assignment in lock(&self.assignments).iter() {
                self.check_denial(consumer, assignment);
            }
            // Storing again each time also repairs a stored offset that a seek has wiped.
            let finished = self.finished(&lock(&self.assignments));
            if let Err(error) = finished.and_then(|list| consumer.store_offsets(&list)) {
                debug!("could not store offsets for {}: {error}", self.topic);
            }
        }
        self.give_up(consumer, |_| true);
        lock(&self.failed_commit).take().map_or(Ok(()), Err)
    }

    /// librdkafka stops fetching at an offset that is out of range, and only a new assignment restarts it.
    fn check_denial(&self, consumer: &GroupConsumer, assignment: &PartitionAssignment) {
        let Some(offset) = assignment.denied_offset() else {
            return;
        };
        let partition = assignment.position.partition;
        let restart = || {
            let mut list = TopicPartitionList::new();
            let offset = Offset::Offset(offset.cast_signed());
            list.add_partition_offset(self.topic.as_str(), partition.cast_signed(), offset)?;
            consumer.incremental_unassign(&list)?;
            consumer.incremental_assign(&list)
        };
        match client::block_on(self.probe.holds(&self.topic, partition, offset)) {
            Err(KafkaError::Unavailable(cause)) => consumer.context().warn_seldom(&cause),
            holds => assignment.settle_denial(matches!(holds, Ok(true)) && restart().is_ok()),
        }
    }

    fn is_stopping(&self) -> bool {
        self.mailbox.leaving.load(Ordering::Relaxed) || self.mailbox.failure.get().is_some()
    }

    fn fail(&self, reason: impl std::fmt::Display) {
        let failure = || KafkaError::Fatal(format!("consuming {}: {reason}", self.topic));
        self.mailbox.failure.get_or_init(failure);
        self.mailbox.news.notify_waiters();
    }

    fn finished(&self, assignments: &[SharedAssignment]) -> KafkaResult<TopicPartitionList> {
        let finished = (assignments.iter())
            .filter_map(|assignment| Some((assignment.position.partition, assignment.finished()?)));
        commit_list(&self.topic, finished)
    }

    fn positions(&self, consumer: &GroupConsumer, partitions: &[u32]) -> Result<Vec<Position>> {
        let commits = read_commits(consumer, &self.topic, partitions.iter().copied())?;
        let commits = partitions.iter().zip(commits);
        let positions = commits.map(|(&partition, commit)| async move {
            Ok(Position {
                partition,
                committed: commit.map(|commit| commit.offset),
                start: self.probe.start(&self.topic, partition).await?,
                end: self.probe.end(&self.topic, partition).await?,
            })
        });
        client::block_on(try_join_all(positions))
    }

    /// Starts an assignment for each partition, unless the member stops first.
    fn take_on(&self, consumer: &GroupConsumer, partitions: &[u32]) -> anyhow::Result<()> {
        let Some(consumer) = self.consumer.get().and_then(Weak::upgrade) else {
            // The consumer is being dropped, and still needs an answer.
            return Ok(consumer.incremental_assign(&TopicPartitionList::new())?);
        };
        let mut positions = Vec::new();
        while positions.len() < partitions.len() && !self.is_stopping() {
            match self.positions(&consumer, partitions) {
                Ok(found) => positions = found,
                Err(error) => {
                    consumer.context().warn_seldom(&error.to_string());
                    std::thread::sleep(RETRY_PAUSE);
                }
            }
        }
        let mut list = TopicPartitionList::new();
        let mut assignments = Vec::new();
        for position in positions {
            let partition = position.partition;
            let from = position.committed.unwrap_or(0).max(position.start);
            let feed = Feed::open(consumer.clone(), &self.topic, partition, from, &mut list)?;
            let (consumer, topic) = (consumer.clone(), self.topic.clone());
            let number = partition.cast_signed();
            let seek = Box::new(move |offset: u64| {
                let offset = Offset::Offset(offset.cast_signed());
                // If this fails, the feed passes over the records one by one.
                let _ = consumer.seek(topic.as_str(), number, offset, Duration::ZERO);
            });
            assignments.push(Arc::new(PartitionAssignment::new(position, feed, seek)));
        }
        consumer.incremental_assign(&list)?;
        lock(&self.assignments).extend(assignments.iter().cloned());
        lock(&self.mailbox.unclaimed).extend(assignments);
        self.mailbox.news.notify_waiters();
        Ok(())
    }

    /// Ends these partitions' assignments once the worker lets go, and commits what it finished.
    fn give_up(&self, consumer: &GroupConsumer, is_going: impl Fn(u32) -> bool) {
        let is_going = |assignment: &PartitionAssignment| is_going(assignment.position.partition);
        lock(&self.mailbox.unclaimed).retain(|assignment| !is_going(assignment));
        let going: Vec<_> = lock(&self.assignments)
            .extract_if(.., |assignment| is_going(assignment))
            .collect();
        let is_lost = || consumer.assignment_lost() || self.mailbox.failure.get().is_some();
        let began = Instant::now();
        loop {
            let revocation = if is_lost() {
                Revocation::Lost
            } else {
                Revocation::Orderly
            };
            going.iter().for_each(|it| it.revoke(revocation));
            let waits = revocation == Revocation::Orderly
                && !self.is_stopping()
                && began.elapsed() < self.patience;
            if !waits || going.iter().all(|it| it.wait_for_release(TICK)) {
                break;
            }
        }
        going.iter().for_each(|it| it.end());
        if let Err(error) = self.commit(consumer, &going) {
            let topic = &self.topic;
            let text = format!("the last offsets of {topic} were not committed: {error}");
            warn!("{text}");
            if self.is_stopping() {
                *lock(&self.failed_commit) = Some(KafkaError::Unavailable(text));
            }
        }
    }

    fn commit(&self, consumer: &GroupConsumer, going: &[SharedAssignment]) -> KafkaResult<()> {
        let finished = self.finished(going)?;
        if finished.count() == 0 {
            return Ok(());
        }
        // Unassigning commits whatever is stored, which must not be older than this.
        let _ = consumer.store_offsets(&finished);
        let began = Instant::now();
        loop {
            // It fails for a moment while the group moves to its next generation.
            match consumer.commit(&finished, CommitMode::Sync) {
                Err(_) if !consumer.assignment_lost() && began.elapsed() < COMMIT_PATIENCE => {
                    std::thread::sleep(RETRY_PAUSE);
                }
                result => return result,
            }
        }
    }
}

impl ConsumerContext for Reporting<Member> {
    fn rebalance(
        &self,
        consumer: &GroupConsumer,
        kind: RDKafkaRespErr,
        list: &mut TopicPartitionList,
    ) {
        let partitions: Vec<_> = (list.elements().iter())
            .map(|element| element.partition().cast_unsigned())
            .collect();
        let member = &self.state;
        let result = if kind != RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            member.give_up(consumer, |partition| partitions.contains(&partition));
            consumer.incremental_unassign(list).map_err(Into::into)
        } else {
            member.take_on(consumer, &partitions)
        };
        if let Err(error) = result
            && !member.is_stopping()
        {
            member.fail(error);
        }
    }
}
