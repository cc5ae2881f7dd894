//! The shell around the state machine: a table of machines, and one task that hands each its event
//! and queues the action that comes out. It decides nothing.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::rc::Rc;

use slab::Slab;
use tokio::sync::oneshot;

use super::admission::{ClaimPermit, Schedule};
use super::calls::{Calls, FirstCall};
use super::inbox::{Inbox, Input};
use super::outbox::Outbox;
use super::partition::{Partition, Share};
use crate::health::Stopped;
use crate::kafka::Publisher;
use crate::keys::{Current, EntryRequest, KeyRepository};
use crate::payment::KeyId;
use crate::protocol::Record;
use crate::protocol::machine::{
    Action, Alert, Context, Ending, Event, Import, KeyMachine, Operator, Party, Resolution, Retry,
};
use crate::protocol::scheduler::{Applicant, Denial, Grantee, Tried, WaitingKey};
use crate::store::Operation;

/// The bounds on a worker's buffers allow far fewer rows.
const PLACE_BITS: u32 = 24;

pub struct Table {
    pub keys: Rc<KeyRepository>,
    pub outbox: Rc<Outbox>,
    pub(super) inbox: Rc<Inbox>,
    /// Absent in a person's command.
    calls: Option<Rc<Calls>>,
    /// A task's number ends in its row's place, and is never used again.
    rows: RefCell<Slab<Row>>,
    tasks_so_far: Cell<u64>,
    partitions: RefCell<BTreeMap<u32, Rc<Partition>>>,
}

struct Row {
    task: u64,
    machine: KeyMachine,
    owner: Owner,
    permit: Option<ClaimPermit>,
}

enum Owner {
    Partition(Rc<Partition>, Share),
    Retry(Rc<Partition>),
    Caller(oneshot::Sender<Ending>),
}

impl Table {
    /// For parties that never call the gateway. It starts to keep the store trusted.
    pub fn without_gateway(keys: Rc<KeyRepository>, publisher: Rc<dyn Publisher>) -> Rc<Self> {
        keys.keep();
        let outbox = Outbox::start(publisher, &keys, || false);
        Self::start(keys, outbox, None)
    }

    pub(super) fn start(
        keys: Rc<KeyRepository>,
        outbox: Rc<Outbox>,
        calls: Option<Rc<Calls>>,
    ) -> Rc<Self> {
        let table = Rc::new(Self {
            keys,
            outbox,
            inbox: Rc::default(),
            calls,
            rows: RefCell::default(),
            tasks_so_far: Cell::default(),
            partitions: RefCell::default(),
        });
        table.keys.health.spawn(table.clone().step_for_ever());
        table
    }

    pub async fn resolve(&self, id: KeyId, operator: Operator) -> Resolution {
        let ending = self.run(id, operator, Event::Done).await;
        self.outbox.await_copies().await;
        match ending {
            Ending::Resolved(resolution) => resolution,
            _ => unreachable!("an operator's decision ends in a resolution"),
        }
    }

    /// `None` once the outcome is recorded. Otherwise the record that the key had, which is left alone.
    pub async fn import(&self, import: Import) -> Option<Box<Record>> {
        match self.run(import.command.id, import, Event::Done).await {
            Ending::NotImported(found) => Some(found),
            _ => None,
        }
    }

    /// Takes the party through the key's machine, to its end.
    pub(super) async fn run(&self, id: KeyId, party: impl Party + 'static, start: Event) -> Ending {
        let (sender, ending) = oneshot::channel();
        let task = self.insert(id, Box::new(party), |_| Owner::Caller(sender));
        self.inbox.push(task, start);
        ending.await.expect("the table keeps a row until it ends")
    }

    /// `start` counts only for the first in a lane. For those behind, what it holds would be stale.
    pub(super) fn deliver(
        &self,
        (id, party): (KeyId, Box<dyn Party>),
        start: Event,
        (partition, share): (Rc<Partition>, Share),
    ) {
        self.insert(id, party, |task| {
            if partition.enter(task, &share) {
                self.inbox.push(task, start);
            }
            Owner::Partition(partition, share)
        });
    }

    /// Ends the partition's deliveries that hold no claim. The others end once they hold none.
    pub(super) fn give_up(&self, partition: &Partition) {
        partition.progress.borrow_mut().is_given_up = true;
        let mut rows = self.rows.borrow_mut();
        let ended = rows.iter().filter(|(_, row)| row.is_to_be_dropped());
        for place in Vec::from_iter(ended.map(|(place, _)| place)) {
            self.finish(rows.remove(place), Ending::Unanswered);
        }
        let mut scheduler = self.schedule().change();
        scheduler.retain_tasks(|task| rows.get(place_of(*task)).is_some_and(|it| it.task == *task));
        if let Entry::Occupied(held) = self.partitions.borrow_mut().entry(partition.number)
            && std::ptr::eq(&**held.get(), partition)
        {
            scheduler.forget_partition(held.remove().number);
        }
    }

    pub(super) fn take_on(&self, partition: Rc<Partition>, waiting: Vec<WaitingKey>) {
        (self.partitions.borrow_mut()).insert(partition.number, partition);
        (waiting.into_iter()).for_each(|key| self.schedule().change().add_waiting(key));
    }

    pub(super) fn admit(&self, grantee: Grantee, permit: ClaimPermit) {
        let task = match grantee {
            Grantee::Task(task) => task,
            Grantee::Waiting {
                id,
                partition,
                is_last_try,
            } => {
                let partition = self.partitions.borrow()[&partition].clone();
                partition.retries.update(|count| count + 1);
                self.insert(id, Box::new(Retry::new(is_last_try)), |_| {
                    Owner::Retry(partition)
                })
            }
        };
        self.inbox.push_input(task, Input::Permit(permit));
    }

    fn schedule(&self) -> &Schedule {
        &self.calls().admission.schedule
    }

    fn insert(&self, id: KeyId, party: Box<dyn Party>, owner: impl FnOnce(u64) -> Owner) -> u64 {
        let mut rows = self.rows.borrow_mut();
        let serial = self.tasks_so_far.replace(self.tasks_so_far.get() + 1);
        let task = serial << PLACE_BITS | rows.vacant_key() as u64;
        rows.insert(Row {
            task,
            machine: KeyMachine::new(id, task, party),
            owner: owner(task),
            permit: None,
        });
        task
    }

    fn calls(&self) -> &Rc<Calls> {
        self.calls.as_ref().expect("only a worker's parties call")
    }

    async fn step_for_ever(self: Rc<Self>) {
        let mut current = self.keys.trusted().await;
        let (mut inputs, mut held_back) = (Vec::new(), Vec::new());
        loop {
            tokio::select! {
                biased;
                _ = self.keys.trusted(), if !held_back.is_empty() => inputs.append(&mut held_back),
                () = self.inbox.take(&mut inputs) => {}
            }
            let trusted = self.keys.trusted_now();
            let held_back = trusted.is_none().then_some(&mut held_back);
            current = trusted.unwrap_or(current);
            self.step_all(&mut inputs, &current, held_back);
        }
    }

    /// With `held_back` the store is not trusted, and inputs that need it go there.
    fn step_all(
        &self,
        inputs: &mut Vec<(u64, Input)>,
        current: &Current,
        mut held_back: Option<&mut Vec<(u64, Input)>>,
    ) {
        let (keys, calls) = (&self.keys, self.calls.as_deref());
        let now_ms = calls.map_or(0, |_| self.schedule().now_ms());
        let outlook = calls.map(|_| self.schedule().scheduler.borrow().outlook(now_ms));
        let (journal_ends, latest_ms) = (keys.journal_ends.borrow(), keys.clock.latest_ms());
        let shared = Context {
            epoch_number: current.number,
            epoch: &current.epoch,
            earliest_ms: keys.clock.earliest_ms(),
            latest_ms,
            worker: keys.worker_id,
            lease: keys.lease.get(),
            journal_ends: &journal_ends,
            command_topic: &self.outbox.command_topic,
            gateway: calls.map(|calls| calls.abilities).unwrap_or_default(),
            outlook: outlook.unwrap_or_default(),
            is_ordered: calls.is_some_and(|calls| calls.is_ordered),
            may_call: keys.may_call(),
            is_closing: calls.is_some_and(|calls| calls.closing.is_cancelled()),
            partition: None,
            alert: None,
        };
        let mut rows = self.rows.borrow_mut();
        for (task, input) in inputs.drain(..) {
            let Some(row) = rows.get_mut(place_of(task)).filter(|row| row.task == task) else {
                continue;
            };
            if let Some(held_back) = held_back.as_mut().filter(|_| row.machine.needs_the_store()) {
                held_back.push((task, input));
                continue;
            }
            let (action, alert) = row.step(input, &shared);
            if let Some(alert) = alert {
                self.raise(alert, row);
            }
            let ending = match self.carry_out(action, task, row, current, now_ms) {
                Some(ending) => ending,
                None if row.is_to_be_dropped() => Ending::Unanswered,
                None => continue,
            };
            self.finish(rows.remove(place_of(task)), ending);
        }
    }

    /// Queues the action, so that its event will reach the inbox.
    fn carry_out(
        &self,
        action: Action,
        task: u64,
        row: &mut Row,
        current: &Current,
        now_ms: u64,
    ) -> Option<Ending> {
        let (keys, inbox, id) = (&self.keys, &self.inbox, row.machine.id());
        let store = |epoch, operation| keys.slots.push((epoch, operation), inbox.responder(task));
        match action {
            Action::Read(slot) => store(current.number, Operation::Read(slot)),
            Action::Write { epoch, write } => store(epoch, Operation::Write(write)),
            Action::Journal { partition, entry } => {
                let request = EntryRequest::new(current.epoch.installation, partition, entry);
                keys.entries.push(request, inbox.responder(task));
            }
            Action::FindFirstFinal(scan) => keys.scans.push(scan, inbox.responder(task)),
            // A duplicate must not wait in a slow line.
            Action::Admit { is_brief: true, .. } if self.calls().admission.pace.is_limited() => {
                inbox.push(task, Event::Denied(Denial::LookAgain));
            }
            Action::Admit {
                command,
                refused_alone,
                is_brief,
            } => {
                let Owner::Partition(_, Share { position, .. }) = row.owner else {
                    unreachable!("only a delivery asks this");
                };
                let account = &command.subject.account;
                let applicant = Applicant {
                    task,
                    account,
                    position,
                    is_brief,
                    refused_alone,
                };
                if let Some(denial) = self.schedule().change().apply(applicant, now_ms) {
                    inbox.push(task, Event::Denied(denial));
                }
            }
            Action::Call {
                command,
                right,
                is_first,
            } => {
                let permit = row.permit.as_mut().expect("a first claim was admitted");
                let call = FirstCall {
                    command,
                    right,
                    place: permit.place.take(),
                    permit: permit.permit,
                    is_first,
                };
                let partition = row.partition().clone();
                let is_wanted = move || partition.progress.borrow().lets_calls_begin();
                self.spawn(task, async move |calls| calls.call(call, is_wanted).await);
            }
            Action::Resend {
                saved,
                right,
                after,
                someone_waits,
            } => self.spawn(task, async move |calls| {
                (calls.resend((id, &saved), right, after, someone_waits)).await
            }),
            Action::LookUp { saved, payment_id } => self.spawn(task, async move |calls| {
                Event::LookedUp(calls.look_up((id, &saved), payment_id.as_deref()).await)
            }),
            Action::SaveFloor(offset) => {
                let partition = row.partition();
                if partition.saved_floor.borrow().value.forbids(offset) {
                    inbox.push(task, Event::Done);
                } else {
                    partition.awaiting_save.borrow_mut().push((task, offset));
                    partition.save_wanted.notify_one();
                }
            }
            Action::DeadLetter(letter) => self.outbox.dead_letter(letter, inbox.responder(task)),
            Action::Reply(reply) => {
                if let Owner::Partition(partition, _) = &row.owner {
                    let step = if reply.is_replay { 1 } else { -1 };
                    (partition.lead_of_duplicates).update(|lead| lead.saturating_add(step));
                }
                self.outbox.reply(reply, inbox.responder(task));
            }
            Action::Sleep(pause) => inbox.wake_after(task, pause),
            Action::StopUnreadable(slot, error) => keys.health.fail(keys.unreadable(slot, &error)),
            Action::StopLost(offset) => keys.health.fail(Stopped(format!(
                "the journal lost the outcome of key {id} at offset {offset}"
            ))),
            Action::Finish(ending) => return Some(ending),
        }
        None
    }

    fn spawn(&self, task: u64, work: impl AsyncFnOnce(&Calls) -> Event + 'static) {
        let (calls, inbox) = (self.calls().clone(), self.inbox.clone());
        (self.keys.health).spawn(async move { inbox.push(task, work(&calls).await) });
    }

    fn finish(&self, row: Row, ending: Ending) {
        match row.owner {
            Owner::Caller(sender) => drop(sender.send(ending)),
            Owner::Retry(partition) => {
                let tried = if let Ending::Tried(tried) = ending {
                    tried
                } else {
                    Tried::NotSent
                };
                (self.schedule().change()).end_try(
                    row.machine.id(),
                    tried,
                    self.schedule().now_ms(),
                );
                partition.retries.update(|count| count - 1);
                partition.finished_one.notify_waiters();
            }
            Owner::Partition(partition, share) => {
                if let Some(next) = partition.leave(share, matches!(ending, Ending::Done)) {
                    self.inbox.push(next, Event::Done);
                }
            }
        }
    }

    fn raise(&self, alert: Alert, row: &Row) {
        let health = &self.keys.health;
        match alert {
            // The partition's next worker finds it.
            Alert::Waiting(_) if !self.partitions.borrow().contains_key(&row.partition().number) => {}
            Alert::Waiting(key) => self.schedule().change().add_waiting(*key),
            Alert::StoreIsFull => self.keys.report_full(),
            Alert::Contradiction => drop(health.metrics.contradictions.inc()),
            Alert::Backlog { partition } => health.transient_stall(format!(
                "partition {partition} holds a backlog that waited longer than max_age. Raise keys.max_age and run \
                 `payonce rebuild` to run it, or run `payonce rebuild --expire-backlog` to answer it `expired`"
            )),
        }
    }
}

impl Row {
    fn step(&mut self, input: Input, shared: &Context<'_>) -> (Action, Option<Alert>) {
        let event = match input {
            Input::Event(event) => event,
            Input::Permit(permit) => {
                self.permit = Some(permit);
                Event::Admitted
            }
        };
        let mut progress = self.owner.partition().map(|it| it.progress.borrow_mut());
        let mut context = Context {
            partition: progress.as_deref_mut(),
            alert: None,
            ..*shared
        };
        let action = self.machine.step(event, &mut context);
        self.permit.take_if(|_| !self.machine.is_admitted());
        (action, context.alert)
    }

    fn partition(&self) -> &Rc<Partition> {
        self.owner.partition().expect("a caller never asks this")
    }

    fn is_to_be_dropped(&self) -> bool {
        self.machine.may_be_dropped()
            && (self.owner.partition()).is_some_and(|it| it.progress.borrow().is_given_up)
    }
}

impl Owner {
    fn partition(&self) -> Option<&Rc<Partition>> {
        match self {
            Self::Partition(partition, _) | Self::Retry(partition) => Some(partition),
            Self::Caller(_) => None,
        }
    }
}

fn place_of(task: u64) -> usize {
    task as usize & ((1 << PLACE_BITS) - 1)
}
