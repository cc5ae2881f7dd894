//! The consumer group: who has which partition, and what is committed.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use async_trait::async_trait;
use payonce::kafka::{
    self, Admin, Assignment, Fetched, Group, KafkaError, Neighbour, Position, Revocation, Topic,
};
use tokio::sync::Notify;

use crate::faults::Step;
use crate::history::{Commit, Source};
use crate::plan::Plan;
use crate::process::{Link, Process};
use crate::world::World;

/// How long a rebalance waits for an assignment to be dropped.
const HANDOVER_MS: u64 = 2000;

#[derive(Default)]
pub struct Membership {
    offers: RefCell<VecDeque<Rc<Tenure>>>,
    offered: Notify,
    heartbeat_ms: Cell<u64>,
}

struct Tenure {
    owner: u64,
    position: Position,
    revocation: OnceCell<(Revocation, u64)>,
    revoked: Notify,
    is_dropped: Cell<bool>,
}

#[derive(Default)]
struct Seat {
    tenure: RefCell<Option<Rc<Tenure>>>,
    committed: Cell<Option<u64>>,
}

pub struct Coordinator {
    seats: Vec<Seat>,
    pub command_arrived: Notify,
}

impl Coordinator {
    pub fn new(plan: &Plan) -> Self {
        Self {
            seats: (0..plan.command_partitions)
                .map(|_| Seat::default())
                .collect(),
            command_arrived: Notify::new(),
        }
    }

    pub fn committed(&self, partition: u32) -> u64 {
        self.seats[partition as usize].committed.get().unwrap_or(0)
    }

    fn load(&self, process: &Process) -> usize {
        let tenures = self
            .seats
            .iter()
            .filter_map(|seat| seat.tenure.borrow().clone());
        tenures
            .filter(|tenure| tenure.owner == process.number)
            .count()
    }
}

impl World {
    /// Takes partitions from silent members, and gives free ones to those with the fewest.
    pub fn coordinate(&self) {
        let (coordinator, now_ms) = (&self.coordinator, self.now_ms());
        let mut members = self.workers();
        members.retain(|member| member.runs());
        for member in &members {
            member.membership.heartbeat_ms.set(now_ms);
        }
        members.retain(|member| !member.sigterm.is_cancelled());
        for (partition, seat) in (0..).zip(&coordinator.seats) {
            let idlest = members.iter().min_by_key(|member| coordinator.load(member));
            let Some(tenure) = seat.tenure.borrow().clone() else {
                idlest.inspect(|member| self.assign(partition, member));
                continue;
            };
            let owner = self.processes.borrow()[tenure.owner as usize].clone();
            let is_silent = now_ms > owner.membership.heartbeat_ms.get() + self.plan.session_ms;
            let revoked_ms = tenure.revocation.get().map(|(_, at_ms)| *at_ms);
            let is_overdue = revoked_ms.is_some_and(|at_ms| now_ms > at_ms + HANDOVER_MS);
            if is_silent || is_overdue || tenure.is_dropped.get() {
                self.revoke(partition, Revocation::Lost);
            } else if idlest
                .is_some_and(|idlest| coordinator.load(idlest) + 1 < coordinator.load(&owner))
            {
                self.revoke(partition, Revocation::Orderly);
            }
        }
    }

    fn assign(&self, partition: u32, member: &Process) {
        let seat = &self.coordinator.seats[partition as usize];
        let position = Position {
            partition,
            committed: seat.committed.get(),
            start: 0,
            end: self.topics.log(Topic::Commands, partition).end(),
        };
        self.log(format_args!("p{} is given {position:?}", member.number));
        let tenure = Rc::new(Tenure {
            owner: member.number,
            position,
            revocation: OnceCell::new(),
            revoked: Notify::new(),
            is_dropped: Cell::default(),
        });
        seat.tenure.replace(Some(tenure.clone()));
        member.membership.offers.borrow_mut().push_back(tenure);
        member.membership.offered.notify_one();
    }

    pub fn revoke(&self, partition: u32, revocation: Revocation) {
        let seat = &self.coordinator.seats[partition as usize];
        let Some(tenure) = seat.tenure.borrow().clone() else {
            return;
        };
        if tenure.revocation.set((revocation, self.now_ms())).is_ok() {
            self.log(format_args!(
                "p{} loses partition {partition}: {revocation:?}",
                tenure.owner
            ));
            tenure.revoked.notify_waiters();
        }
        if revocation == Revocation::Lost {
            seat.tenure.take();
        }
    }

    /// A new group has no commits at all.
    pub fn rewind(&self, is_new_group: bool) {
        for (partition, seat) in (0..).zip(&self.coordinator.seats) {
            self.revoke(partition, Revocation::Lost);
            let earlier = self.draw(0..self.coordinator.committed(partition) / 2 + 1);
            seat.committed.set((!is_new_group).then_some(earlier));
        }
    }
}

#[async_trait(?Send)]
impl Group for Link {
    async fn assigned(&self) -> Result<Box<dyn Assignment>, KafkaError> {
        let membership = &self.process.membership;
        while membership.offers.borrow().is_empty() {
            membership.offered.notified().await;
        }
        let tenure = membership.offers.borrow_mut().pop_front().unwrap();
        Ok(Box::new(Consumer {
            link: self.clone(),
            next_offset: Cell::new(tenure.position.committed.unwrap_or(0)),
            tenure,
        }))
    }

    async fn leave(&self) -> Result<(), KafkaError> {
        Ok(())
    }
}

#[async_trait(?Send)]
impl Admin for Link {
    fn group_name(&self) -> &str {
        "payonce"
    }

    async fn neighbours(&self) -> Result<Vec<Neighbour>, KafkaError> {
        Ok(Vec::new())
    }

    async fn create_missing_topics(&self) -> Result<(), KafkaError> {
        Ok(())
    }

    async fn topic_settings(&self, _: Topic) -> Result<BTreeMap<String, String>, KafkaError> {
        Ok(BTreeMap::new())
    }

    async fn group_is_live(&self) -> Result<bool, KafkaError> {
        (self.ask_kafka(Step::ReadEnd, |link| !link.world.workers().is_empty())).await
    }

    async fn committed(&self) -> Result<Vec<Option<kafka::Commit>>, KafkaError> {
        let read = |link: &Self| {
            let tag = String::new;
            let commit = |seat: &Seat| {
                Some(kafka::Commit {
                    offset: seat.committed.get()?,
                    tag: tag(),
                })
            };
            link.world.coordinator.seats.iter().map(commit).collect()
        };
        self.ask_kafka(Step::ReadEnd, read).await
    }

    async fn commit(&self, commits: &[kafka::Commit]) -> Result<(), KafkaError> {
        let offsets = Vec::from_iter(commits.iter().map(|commit| commit.offset));
        let commit = move |link: &Self| {
            if !link.world.workers().is_empty() {
                return Err(KafkaError::Unavailable("the group has members".into()));
            }
            (0..)
                .zip(offsets)
                .for_each(|(partition, offset)| link.set_commit(partition, offset));
            Ok(())
        };
        self.ask_kafka(Step::JournalUpkeep, commit).await?
    }

    async fn committed_end(&self, topic: Topic, partition: u32) -> Result<u64, KafkaError> {
        Ok(self.world.topics.log(topic, partition).end())
    }

    async fn offsets_at(&self, topic: Topic, time_ms: u64) -> Result<Vec<u64>, KafkaError> {
        let offset = |partition| {
            let records = self.world.topics.log(topic, partition).records.borrow();
            records.partition_point(|record| record.stamp.ms() < Some(time_ms)) as u64
        };
        Ok((0..self.world.plan.command_partitions)
            .map(offset)
            .collect())
    }
}

impl Link {
    fn set_commit(&self, partition: u32, offset: u64) {
        let Link { world, process } = self;
        let seat = &world.coordinator.seats[partition as usize];
        if seat.committed.replace(Some(offset)) != Some(offset) {
            world.log(format_args!(
                "p{} commits {partition}/{offset}",
                process.number
            ));
            let (next, at_ms) = (Source { partition, offset }, world.now_ms());
            (world.history.borrow_mut().commits).push(Commit { next, at_ms });
        }
    }
}

struct Consumer {
    link: Link,
    tenure: Rc<Tenure>,
    next_offset: Cell<u64>,
}

impl Drop for Consumer {
    fn drop(&mut self) {
        // The group learns of a crash only by the silence.
        self.tenure.is_dropped.set(self.link.process.runs());
    }
}

#[async_trait(?Send)]
impl Assignment for Consumer {
    fn position(&self) -> Position {
        self.tenure.position
    }

    async fn fetch(&self, most: usize) -> Result<Fetched, KafkaError> {
        let world = &self.link.world;
        let log = world.topics.log(Topic::Commands, self.position().partition);
        while log.end() <= self.next_offset.get() {
            world.coordinator.command_arrived.notified().await;
        }
        let first = self.next_offset.get();
        let next_offset = log.end().min(first + world.draw(1..20).min(most as u64));
        self.next_offset.set(next_offset);
        let deliveries = log.records.borrow()[first as usize..next_offset as usize].to_vec();
        Ok(Fetched {
            deliveries,
            next_offset,
        })
    }

    fn skip_to(&self, offset: u64) {
        self.next_offset.set(offset);
    }

    fn commit(&self, offset: u64, _tag: &str) {
        let (Link { world, process }, partition) = (&self.link, self.position().partition);
        let seat = &world.coordinator.seats[partition as usize];
        let is_ours =
            (seat.tenure.borrow().as_ref()).is_some_and(|tenure| Rc::ptr_eq(tenure, &self.tenure));
        if is_ours && process.runs() {
            self.link.set_commit(partition, offset);
        }
    }

    async fn revoked(&self) -> Revocation {
        loop {
            match self.tenure.revocation.get() {
                Some((revocation, _)) => return *revocation,
                None => self.tenure.revoked.notified().await,
            }
        }
    }
}
