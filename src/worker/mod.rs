//! The pipeline from delivery to reply. It runs on one thread, inside a `LocalSet`.
//!
//! Start with `steps.rs`, which takes one command through the protocol.

pub mod admin;
mod doubt;
mod errand;
mod gate;
pub mod import;
mod intake;
mod lanes;
pub mod operator;
mod outbox;
mod partition;
mod refusal;
mod resolver;
mod settle;
mod steps;
mod waiting;
mod watch;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::gateway::{Abilities, Gateway};
use crate::health::{Health, Stopped};
use crate::kafka::{Group, KafkaError, Publisher};
use crate::keys::{Backends, Current, KeyRepository};
use crate::payment::Mapping;
use crate::protocol::{Claimant, millis};
use gate::Gate;
use outbox::Outbox;

/// Kept back from the grace period, for the last commit and for leaving the group.
const LEAVING_SHARE: u32 = 8;

/// The outside systems that a worker runs on.
pub struct Parts {
    pub backends: Backends,
    pub group: Rc<dyn Group>,
    pub publisher: Rc<dyn Publisher>,
    pub gateway: Rc<dyn Gateway>,
    pub mapping: Mapping,
    /// The most calls at the gateway at once.
    pub concurrency: usize,
    pub shutdown_grace: Duration,
}

struct Worker {
    keys: Rc<KeyRepository>,
    outbox: Rc<Outbox>,
    gateway: Rc<dyn Gateway>,
    mapping: Rc<Mapping>,
    abilities: Abilities,
    gate: Rc<Gate>,
    concurrency: usize,
    shutdown_grace: Duration,
    tasks_so_far: Cell<u64>,
    partitions_held: Cell<usize>,
    /// Cancelled when no new work may be taken on.
    closing: CancellationToken,
    /// What a drain waits for.
    work: TaskTracker,
}

/// Works until `stop` ends, then drains. The first epoch must exist.
pub async fn run(
    parts: Parts,
    health: Rc<Health>,
    stop: impl Future<Output = ()>,
) -> Result<(), Stopped> {
    let repository = KeyRepository::new(parts.backends, health.clone());
    let mapping = Rc::new(parts.mapping);
    repository.serve_only(mapping.clone());
    repository.keep();
    health.spawn(repository.clone().follow_pauses());
    let gate = Rc::new(Gate::new(parts.concurrency, parts.gateway.pace()));
    let watched = gate.clone();
    let worker = Rc::new(Worker {
        outbox: Outbox::start(parts.publisher, &repository, move || watched.is_crowded()),
        keys: repository,
        abilities: parts.gateway.abilities(),
        gateway: parts.gateway,
        mapping,
        gate,
        concurrency: parts.concurrency,
        shutdown_grace: parts.shutdown_grace,
        tasks_so_far: Cell::default(),
        partitions_held: Cell::default(),
        closing: CancellationToken::new(),
        work: TaskTracker::new(),
    });
    health.spawn(worker.clone().resolve_for_ever());
    health.spawn(worker.clone().count_open_keys_for_ever());
    health.spawn(worker.clone().accept_partitions(parts.group.clone()));

    let stopped = health.guard(stop).await;
    tracing::info!("draining");
    let draining = health.stall();
    draining.quietly("draining");
    let deadline = Instant::now() + parts.shutdown_grace;
    worker.closing.cancel();
    worker.work.close();
    let drained = timeout_at(
        deadline - parts.shutdown_grace / LEAVING_SHARE,
        worker.drain(),
    )
    .await;
    let last_moment = deadline - Duration::from_millis(100);
    let left = timeout_at(last_moment, parts.group.leave()).await;
    let _out_of_time = timeout_at(last_moment, worker.outbox.await_copies()).await;
    stopped?;
    drop(draining);
    let stalls = health.stalls().join("; ");
    drained.map_err(|_| {
        Stopped(format!(
            "could not finish the work in hand within shutdown_grace. {stalls}"
        ))
    })??;
    match left {
        Ok(left) => left.map_err(|error| Stopped(format!("could not commit: {error}"))),
        Err(_) => Err(Stopped(
            "could not commit within shutdown_grace: Kafka does not answer".into(),
        )),
    }
}

impl Worker {
    async fn accept_partitions(self: Rc<Self>, group: Rc<dyn Group>) {
        let accept = async {
            loop {
                let assignment = match group.assigned().await {
                    Ok(assignment) => assignment,
                    Err(KafkaError::Unavailable(cause)) => {
                        self.keys
                            .health
                            .transient_stall(format!("cannot consume: {cause}"));
                        tokio::time::sleep(Duration::from_millis(200)).await;
                        continue;
                    }
                    Err(cause) => return self.keys.health.halt(cause).await,
                };
                self.spawn(self.clone().serve(assignment));
            }
        };
        self.closing.run_until_cancelled(accept).await;
    }

    async fn drain(&self) -> Result<(), Stopped> {
        let drained = self.keys.health.guard(self.work.wait()).await;
        if drained.is_err() {
            // Some tasks will never end, but calls under way may still get their outcomes recorded.
            self.gate.await_calls(self.concurrency).await;
            let _some_stay = timeout(Duration::from_secs(1), self.work.wait()).await;
        }
        drained
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.keys.health.spawn(self.work.track_future(task));
    }

    fn new_task(&self) -> u64 {
        self.tasks_so_far.replace(self.tasks_so_far.get() + 1)
    }

    /// How long a claim may wait for a gateway slot: for the call ahead of it, and a little more.
    fn patience(&self) -> Duration {
        self.abilities.timeout + self.keys.lease.duration
    }

    fn claimant(&self, task: u64, current: &Current) -> Claimant {
        Claimant {
            worker: self.keys.worker_id,
            task,
            epoch: current.number,
            now_ms: self.keys.clock.earliest_ms(),
            patience_ms: millis(self.patience()),
            gateway: self.abilities.identity,
            deduplicates_for_ms: self.abilities.deduplicates_for.map(millis),
        }
    }
}
