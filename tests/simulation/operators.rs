//! The operators' commands, each in a process that the faults strike like any other.

use std::cell::Cell;
use std::fmt::Debug;
use std::rc::Rc;
use std::time::Duration;

use payonce::config::Settings;
use payonce::operations::{Servers, init, pause, rebuild, resolve, rewind};
use payonce::payment::{Command, KeyId, Message, Outcome, Status};
use payonce::protocol::machine::{Decision, Finding, Import};
use payonce::protocol::{PauseCommand, Windows};

use crate::kafka::INSTALLATION;
use crate::milestones::Milestone;
use crate::plan::LANDS_WITHIN_MS;
use crate::process::{Link, Process, Role};
use crate::world::{BEGINNING_MS, World, sleep_ms};

#[derive(Default)]
pub struct Operators {
    /// Jobs of several steps that are under way.
    pub jobs: Cell<u32>,
    pub keeps_workers_down: Cell<bool>,
    is_pausing: Cell<bool>,
    /// `payonce pause` has said that no call can begin, and no resume has reached Kafka since.
    pub promises_no_call: Cell<bool>,
    imports: Cell<u64>,
}

fn settings(windows: Windows) -> Settings {
    let mut settings = Settings::default();
    settings.keys.max_age = Duration::from_millis(windows.max_age_ms);
    settings.keys.retry_window = Duration::from_millis(windows.retry_window_ms);
    settings
}

/// A command's process, and what it gave if it ran to its end with no error.
type Started<T> = (Rc<Process>, Rc<Cell<Option<T>>>);

async fn result_of<T>((process, result): Started<T>) -> Option<T> {
    while !process.is_dead.get() {
        sleep_ms(20).await;
    }
    result.take()
}

impl World {
    fn command<T: Debug + 'static>(
        self: &Rc<Self>,
        role: Role,
        work: impl AsyncFnOnce(&Servers, &Link) -> anyhow::Result<T> + 'static,
    ) -> Started<T> {
        let result = Rc::new(Cell::new(None));
        let kept = result.clone();
        let process = self.launch(role, async move |link: Link| {
            let servers = Servers {
                admin: Rc::new(link.clone()),
                backends: link.backends(),
                health: link.process.health.clone(),
            };
            let (ended, number) = (work(&servers, &link).await, link.process.number);
            let shown = ended.as_ref().map_err(ToString::to_string);
            link.world.log(format_args!("p{number} ends: {shown:?}"));
            link.world.witness.borrow_mut().left_build(number);
            kept.set(ended.ok());
        });
        (process, result)
    }

    fn begin_job(self: &Rc<Self>, job: impl AsyncFnOnce(&Rc<Self>) + 'static) {
        let world = self.clone();
        self.operators.jobs.update(|count| count + 1);
        self.spawn(async move {
            job(&world).await;
            world.operators.jobs.update(|count| count - 1);
        });
    }

    /// Only the first one may change anything.
    pub fn init(self: &Rc<Self>) {
        let id = INSTALLATION + u128::from(self.topics.epoch_number());
        let settings = settings(self.plan.windows);
        self.command(Role::Rebuild, async move |servers, _| {
            let begin = init::initialise(servers, &settings, None, uuid::Uuid::from_u128(id));
            Ok(servers.patiently(begin).await?.number)
        });
    }

    /// If it fails, the workers rebuild or the operator comes back.
    pub fn rebuild(self: &Rc<Self>) {
        self.rebuild_with(self.topics.epoch().windows, rebuild::Options::default());
    }

    pub fn rebuild_with(self: &Rc<Self>, windows: Windows, options: rebuild::Options) {
        self.command(Role::Rebuild, async move |servers, _| {
            Ok((rebuild::rebuild(servers, &settings(windows), &options).await?).records)
        });
    }

    /// Does what the alert about a held backlog asks for.
    pub fn heed_alerts(self: &Rc<Self>) {
        let workers = self.workers().into_iter();
        let mut alerts = workers.flat_map(|worker| worker.health.stalls());
        let rebuilds = self.living(|process| process.role == Role::Rebuild);
        if !alerts.any(|alert| alert.contains("holds a backlog")) || !rebuilds.is_empty() {
            return;
        }
        let mut windows = self.topics.epoch().windows;
        if !self.plan.cuts_journal {
            windows.max_age_ms = self.now_ms() - BEGINNING_MS + self.plan.windows.max_age_ms;
            (self.witness.borrow_mut().window_raised_ms).get_or_insert(self.now_ms());
        }
        let options = rebuild::Options {
            expire_backlog: self.plan.cuts_journal,
            ..Default::default()
        };
        self.rebuild_with(windows, options);
    }

    /// For an open key, with what the ledger shows.
    pub fn resolve_a_key(self: &Rc<Self>) {
        let mut open = self.producer.ids();
        open.retain(|id| (self.servers.record(*id)).is_some_and(|record| record.open().is_some()));
        if let Some(id) = self.pick(&open) {
            match self.plan.bad_accounts > 0 && self.one_in(2) {
                // With no look at the ledger.
                true => self.resolve_as(id, Finding::NeverSent),
                false => self.resolve(id),
            };
        }
    }

    pub fn resolve(self: &Rc<Self>, id: KeyId) -> Rc<Process> {
        let lands_within = Duration::from_millis(LANDS_WITHIN_MS);
        let finding = match self.bank.charge(id) {
            Some(payment_id) => Finding::Charged { payment_id },
            None if self.bank.status(id) == Some(Status::Declined) => Finding::Declined {
                lands_within,
                gateway_takes_resends: self.plan.deduplicates_for_ms.is_some(),
            },
            None => Finding::NotCharged { lands_within },
        };
        self.resolve_as(id, finding)
    }

    fn resolve_as(self: &Rc<Self>, id: KeyId, finding: Finding) -> Rc<Process> {
        let role = Role::Resolve {
            id,
            says_charged: matches!(finding, Finding::Charged { .. }),
        };
        let decision = Decision {
            finding,
            who: "an operator".into(),
            reason: "the ledger says so".into(),
        };
        let work = async move |servers: &Servers, link: &Link| {
            resolve::resolve(servers, Rc::new(link.clone()), id, decision).await
        };
        self.command(role, work).0
    }

    /// Stops the workers first. The time may lie past records that have no answer yet.
    pub fn stop_and_rewind(self: &Rc<Self>) {
        if self.operators.keeps_workers_down.replace(true) {
            return;
        }
        let to_ms = self.pick(&[0, self.now_ms() - 2000, u64::MAX]).unwrap();
        self.workers().iter().for_each(|it| it.sigterm.cancel());
        self.begin_job(async move |world| {
            while !world.workers().is_empty() {
                sleep_ms(100).await;
            }
            let work = async move |servers: &Servers, _: &Link| {
                let report = rewind::rewind(servers, to_ms).await?;
                Ok(report.partitions.iter().any(|moved| moved.held_back))
            };
            let reached = result_of(world.command(Role::Other, work)).await;
            let milestone = |is_held_back| match is_held_back {
                true => Milestone::RewindStopsAtAnUnansweredRecord,
                false => Milestone::OperatorRewinds,
            };
            (world.witness.borrow_mut().reached).extend(reached.map(milestone));
            world.operators.keeps_workers_down.set(false);
        });
    }

    pub fn pause_for_a_while(self: &Rc<Self>) {
        if self.operators.is_pausing.replace(true) {
            return;
        }
        self.begin_job(async |world| {
            let count = world.topics.pause_count();
            let was_overtaken = result_of(world.give_pause_command(true)).await;
            if was_overtaken == Some(false) && world.topics.pause_count() == count + 1 {
                world.operators.promises_no_call.set(true);
                (world.witness.borrow_mut().reached).insert(Milestone::OperatorPauses);
                world.order();
            }
            sleep_ms(world.draw(0..3000)).await;
            world.operators.is_pausing.set(false);
        });
    }

    /// A pause that failed may reach Kafka even so, and late.
    pub fn resume_if_paused(self: &Rc<Self>) {
        if self.topics.is_paused() && !self.operators.is_pausing.replace(true) {
            self.begin_job(async |world| {
                result_of(world.give_pause_command(false)).await;
                world.operators.is_pausing.set(false);
            });
        }
    }

    fn give_pause_command(self: &Rc<Self>, paused: bool) -> Started<bool> {
        let command = PauseCommand {
            paused,
            who: "an operator".into(),
            reason: None,
            at_ms: self.now_ms(),
        };
        self.command(Role::Other, async move |servers, _| {
            Ok(pause::give(servers, &command).await?.is_some())
        })
    }

    /// An earlier consumer has charged a key. Its retries come once an import has run to its end.
    pub fn import(self: &Rc<Self>) {
        let number = self
            .operators
            .imports
            .replace(self.operators.imports.get() + 1);
        let mut order = self.order_with_key(format!("imported-{number}"), self.any_partition());
        let message = Message {
            value: Some(order.body(100).into()),
            ..Message::default()
        };
        let command = Rc::new(Command::read(&message).unwrap());
        let booked = self.book_elsewhere(command.id, &command.subject);
        let outcome = match self.one_in(3) {
            true => Outcome::because(Status::Unknown, "the earlier consumer had no answer"),
            false => booked,
        };
        self.begin_job(async move |world| {
            for attempt in 0.. {
                let import = Import {
                    command: command.clone(),
                    outcome: outcome.clone(),
                    who: "an operator".into(),
                    reason: "the earlier consumer's table".into(),
                };
                let work = async |servers: &Servers, link: &Link| {
                    let table = servers.table(Rc::new(link.clone()));
                    servers
                        .patiently(async { Ok(table.import(import).await) })
                        .await
                };
                if result_of(world.command(Role::Other, work)).await.is_some() {
                    let reached = (attempt > 0).then_some(Milestone::ImportIsRunAgain);
                    world.witness.borrow_mut().reached.extend(reached);
                    break;
                }
            }
            if world.is_in_retry_window(&order) && world.is_stormy.get() {
                order.source = world.next_source(order.source.partition);
                world.place(&order);
                (world.witness.borrow_mut().reached).insert(Milestone::ImportedKeyIsRetried);
            }
        });
    }
}
