//! The processes that people start: workers, rebuilds, and decisions on open keys.

use std::rc::Rc;
use std::time::Duration;

use payonce::health::Stopped;
use payonce::kafka::Topic;
use payonce::keys::{Current, KeyRepository};
use payonce::payment::{KeyId, Status};
use payonce::protocol::machine::{Decision, Finding, Operator};
use payonce::protocol::{Epoch, Origin};
use payonce::store::Store;
use payonce::worker::{self, Parts, Table};

use crate::kafka::INSTALLATION;
use crate::plan::LANDS_WITHIN_MS;
use crate::process::{Link, Process, Role};
use crate::world::{BEGINNING_MS, World};

impl World {
    pub fn start_worker(self: &Rc<Self>) -> Rc<Process> {
        self.launch(Role::Worker, async |link: Link| {
            let Link { world, process } = &link;
            let parts = Parts {
                backends: link.backends(),
                group: Rc::new(link.clone()),
                publisher: Rc::new(link.clone()),
                gateway: Rc::new(link.clone()),
                mapping: payonce::payment::Mapping::default(),
                concurrency: world.plan.concurrency,
                shutdown_grace: Duration::from_secs(8),
            };
            let cuts = world.topics.cuts.get();
            let ended =
                worker::run(parts, process.health.clone(), process.sigterm.cancelled()).await;
            if let Err(Stopped(cause)) = ended {
                world.log(format_args!("p{} stops: {cause}", process.number));
                // Faults can outlast the grace period, and retention can overtake a frozen reader.
                let is_excused = cause.contains("within shutdown_grace")
                    && process.sigterm.is_cancelled()
                    || ["retention deleted", "cut short"]
                        .iter()
                        .any(|text| cause.contains(text))
                        && world.topics.cuts.get() > cuts;
                if !is_excused {
                    world.complain(format!("a worker stopped: {cause}"));
                }
            }
        })
    }

    pub fn first_epoch(&self) -> Epoch {
        let plan = &self.plan;
        let offsets = (0..plan.command_partitions).map(|_| (0, 0));
        let origin = Origin::new(Topic::Commands as u128, self.now_ms(), offsets);
        let store = self.servers.store().name();
        Epoch::first(
            INSTALLATION,
            store,
            plan.windows,
            Topic::Journal as u128,
            plan.journal_partitions,
            origin,
        )
    }

    /// What `payonce rebuild` starts from.
    pub fn next_epoch(&self) -> Epoch {
        let current = Current {
            number: self.topics.epoch_number(),
            epoch: self.topics.epoch(),
        };
        current.successor("payonce rebuild".into(), self.now_ms())
    }

    /// `payonce rebuild`. If it fails, the workers rebuild or the operator comes back.
    pub fn rebuild(self: &Rc<Self>, epoch: Epoch) {
        self.launch(Role::Rebuild, async |link: Link| {
            let repository = KeyRepository::new(link.backends(), link.process.health.clone());
            let rebuild = async {
                repository.await_the_lock().await?;
                repository.survey().await?;
                repository.holding_the_lock(repository.rebuild(epoch)).await
            };
            let records = repository
                .health
                .guard(rebuild)
                .await
                .map(|built| built.map(|built| built.records));
            link.world.log(format_args!(
                "p{} rebuilt: {records:?}",
                link.process.number
            ));
            link.world
                .witness
                .borrow_mut()
                .left_build(link.process.number);
        });
    }

    /// Does what the alert about a held backlog asks for.
    pub fn heed_alerts(self: &Rc<Self>) {
        let mut alerts = self
            .workers()
            .into_iter()
            .flat_map(|worker| worker.health.stalls());
        if !alerts.any(|alert| alert.contains("holds a backlog"))
            || !self
                .living(|process| process.role == Role::Rebuild)
                .is_empty()
        {
            return;
        }
        let mut epoch = self.next_epoch();
        if self.plan.cuts_journal {
            epoch.expire_backlog_before_ms = self.now_ms();
        } else {
            epoch.windows.max_age_ms = self.now_ms() - BEGINNING_MS + self.plan.windows.max_age_ms;
            self.witness
                .borrow_mut()
                .window_raised_ms
                .get_or_insert(self.now_ms());
        }
        self.rebuild(epoch);
    }

    /// `payonce resolve`, for an open key, with what the ledger shows.
    pub fn resolve_a_key(self: &Rc<Self>) {
        let mut open = self.producer.ids();
        open.retain(|id| {
            self.servers
                .record(*id)
                .is_some_and(|record| record.open().is_some())
        });
        if let Some(id) = self.pick(&open) {
            self.resolve(id);
        }
    }

    pub fn resolve(self: &Rc<Self>, id: KeyId) -> Rc<Process> {
        let charge = self.bank.charge(id);
        let role = Role::Resolve {
            id,
            says_charged: charge.is_some(),
        };
        let lands_within = Duration::from_millis(LANDS_WITHIN_MS);
        let decision = Decision {
            finding: match charge {
                Some(payment_id) => Finding::Charged { payment_id },
                None if self.bank.status(id) == Some(Status::Declined) => Finding::Declined {
                    lands_within,
                    gateway_takes_resends: self.plan.deduplicates_for_ms.is_some(),
                },
                None => Finding::NotCharged { lands_within },
            },
            who: "an operator".into(),
            reason: "the ledger says so".into(),
        };
        self.launch(role, async move |link: Link| {
            let repository = KeyRepository::new(link.backends(), link.process.health.clone());
            let table = Table::without_gateway(repository, Rc::new(link.clone()));
            let resolve = table.resolve(
                id,
                Operator {
                    decision,
                    judged: None,
                },
            );
            let resolution = table.keys.health.guard(resolve).await;
            link.world.log(format_args!(
                "p{} resolved: {resolution:?}",
                link.process.number
            ));
        })
    }
}
