//! The shell that moves batches between the state machine and Kafka, Redis and the gateway. It runs
//! on one thread, inside a `LocalSet`. Start with `table.rs`.

pub mod admin;
mod admission;
mod calls;
mod consumer;
mod inbox;
mod intake;
mod lanes;
mod outbox;
mod partition;
mod scout;
mod stuck;
mod sweeper;
mod table;
mod waiting;
mod watch;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use table::Table;

use crate::gateway::Gateway;
use crate::health::{Health, Stopped};
use crate::kafka::{Group, KafkaError, Publisher};
use crate::keys::{Backends, KeyRepository};
use crate::payment::Mapping;
use admission::Admission;
use calls::Calls;
use consumer::Consumer;
use intake::Intake;
use sweeper::Sweeper;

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

/// Works until `stop` ends, then drains. The first epoch must exist.
pub async fn run(
    parts: Parts,
    health: Rc<Health>,
    stop: impl Future<Output = ()>,
) -> Result<(), Stopped> {
    // What a drain waits for.
    let work = TaskTracker::new();
    let consumer = Rc::new(start(&parts, &health));
    let (calls, table) = (&consumer.calls, &consumer.intake.table);
    let sweep = Sweeper::sweep_for_ever(table.clone(), work.clone());
    let accept = accept_partitions(consumer.clone(), parts.group.clone(), work.clone());
    let taking_on_work = (calls.closing.clone()).run_until_cancelled_owned(join(sweep, accept));
    health.spawn(taking_on_work.map(drop));

    let stopped = health.guard(stop).await;
    tracing::info!("draining");
    let draining = health.stall();
    draining.quietly("draining");
    let deadline = Instant::now() + parts.shutdown_grace;
    calls.closing.cancel();
    work.close();
    let drain = async {
        let drained = health.guard(work.wait()).await;
        if drained.is_err() {
            // Some deliveries will never end, but calls under way may still get their outcomes recorded.
            calls.admission.await_calls(parts.concurrency).await;
            let _some_stay = timeout(Duration::from_secs(1), work.wait()).await;
        }
        drained
    };
    let drained = timeout_at(deadline - parts.shutdown_grace / LEAVING_SHARE, drain).await;
    let last_moment = deadline - Duration::from_millis(100);
    let left = timeout_at(last_moment, parts.group.leave()).await;
    let _out_of_time = timeout_at(last_moment, table.outbox.await_copies()).await;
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

fn start(parts: &Parts, health: &Rc<Health>) -> Consumer {
    let keys = KeyRepository::new(parts.backends.clone(), health.clone());
    let mapping = Rc::new(parts.mapping.clone());
    keys.serve_only(mapping.clone());
    keys.keep();
    health.spawn(keys.clone().follow_pauses());
    health.spawn(watch::count_open_keys_for_ever(keys.clone()));
    let (publisher, gateway) = (parts.publisher.clone(), parts.gateway.clone());
    let calls = Rc::new(Calls {
        keys: keys.clone(),
        abilities: gateway.abilities(),
        admission: Admission::new(keys.clone(), publisher, gateway, parts.concurrency),
        is_ordered: mapping.is_ordered(),
        searches: Default::default(),
        closing: CancellationToken::new(),
    });
    let outbox = calls.admission.outbox.clone();
    let table = Table::start(keys.clone(), outbox, Some(calls.clone()));
    let (calling, rows) = (calls.clone(), table.clone());
    health.spawn(async move {
        let (keys, schedule) = (&calling.keys, &calling.admission.schedule);
        tokio::join!(
            (calling.admission).admit_for_ever(|grantee, permit| rows.admit(grantee, permit)),
            schedule.tick_for_ever(&rows.inbox),
            stuck::report_for_ever(keys, schedule),
            waiting::search_for_ever(keys, &calling.searches, calling.is_ordered),
        );
    });
    let intake = Intake {
        table,
        mapping,
        concurrency: parts.concurrency,
        partitions_held: Cell::default(),
        buffered_bytes: Rc::default(),
    };
    Consumer {
        keys,
        calls,
        intake,
        shutdown_grace: parts.shutdown_grace,
    }
}

async fn accept_partitions(consumer: Rc<Consumer>, group: Rc<dyn Group>, work: TaskTracker) {
    let health = &consumer.keys.health;
    loop {
        match group.assigned().await {
            Ok(assignment) => health.spawn(work.track_future(consumer.clone().serve(assignment))),
            Err(KafkaError::Unavailable(cause)) => {
                health.transient_stall(format!("cannot consume: {cause}"));
                sleep(Duration::from_millis(200)).await;
            }
            Err(cause) => return health.halt(cause).await,
        }
    }
}
