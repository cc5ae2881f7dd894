//! `payonce run`: the worker.

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::time::Instant;

use super::Servers;
use super::init::initialise;
use crate::audit::{Bound, Span, fix_span};
use crate::config::Settings;
use crate::gateway::Gateway;
use crate::health::Backoff;
use crate::kafka::{Admin, Cluster, KafkaError, Logs, Topic};
use crate::keys::{Current, RebuildError};
use crate::store::StoreError;
use crate::worker::{self, Parts};

const COMMIT_POLL_PERIOD: Duration = Duration::from_millis(250);
/// Time to join the group, and for the longest pause between two tries of waiting keys.
const NEXT_TRY_WITHIN: Duration = Duration::from_secs(20);

/// Starts a worker, and drains it once `stop` ends. It must run inside a `LocalSet`.
pub async fn work(
    settings: &Settings,
    gateway: Rc<dyn Gateway>,
    until_drained: bool,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let mut stop = pin!(stop);
    let cluster = Rc::new(Cluster::new(settings)?);
    let servers = Servers::on(cluster.clone(), settings, Cluster::logs)?;
    let publisher = cluster.publisher()?;
    start_admin(settings, &servers).await;

    let current = tokio::select! {
        current = servers.health.guard(await_first_epoch(&servers, settings)) => current??,
        () = &mut stop => return Ok(()),
    };
    if current.epoch.windows != settings.keys.windows() {
        tracing::warn!(
            "keys.max_age or keys.retry_window differs from the epoch's, which stays in force until `payonce rebuild`"
        );
    }
    let drained = async {
        if !until_drained {
            return std::future::pending().await;
        }
        await_drained(&*cluster, servers.logs()).await;
        await_waiting_keys(&servers, NEXT_TRY_WITHIN + settings.gateway.timeout).await;
    };
    let stop = async {
        tokio::select! {
            () = stop => {}
            () = drained => {}
        }
    };
    let parts = Parts {
        // A rebalance waits this long for calls under way. The next owner waits for any that are left.
        group: cluster.join(Duration::from_secs(5))?,
        backends: servers.backends.clone(),
        publisher,
        gateway,
        mapping: settings.commands.clone(),
        concurrency: settings.gateway.concurrency,
        shutdown_grace: settings.shutdown_grace,
    };
    Ok(worker::run(parts, servers.health.clone(), stop).await?)
}

/// Waits until the group has committed the ends that the command topic has now, through any outage.
pub async fn await_drained(cluster: &dyn Admin, logs: &dyn Logs) {
    let spans = poll(async || Ok(Some(command_spans(cluster, logs).await?))).await;
    poll(async || Ok(has_committed(cluster, &spans).await?.then_some(()))).await;
}

/// Their records are committed already. Waits as long as they keep getting fewer.
async fn await_waiting_keys(servers: &Servers, patience: Duration) {
    let count = async || {
        let waiting = servers.open_keys(|_, record, _| record.open()?.is_set_aside().then_some(()));
        Ok(Some(waiting.await?.0.len()))
    };
    let (mut fewest, mut since) = (poll(count).await, Instant::now());
    while fewest > 0 {
        if since.elapsed() > patience {
            return tracing::warn!(count = fewest, "commands are still waiting to be sent");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        let now = poll(count).await;
        if now < fewest {
            (fewest, since) = (now, Instant::now());
        }
    }
}

/// All that the command topic holds now.
pub async fn command_spans(cluster: &dyn Admin, logs: &dyn Logs) -> anyhow::Result<Vec<Span>> {
    let (from, to) = (&Bound::Earliest, &Bound::Latest);
    Ok(fix_span(cluster, logs, Topic::Commands, from, to).await?)
}

pub async fn has_committed(cluster: &dyn Admin, spans: &[Span]) -> Result<bool, KafkaError> {
    let commits = cluster.committed().await?;
    Ok(spans.iter().all(|span| {
        let commit = (commits.get(span.partition as usize)).and_then(Option::as_ref);
        span.offsets.is_empty() || commit.is_some_and(|commit| commit.offset >= span.offsets.end)
    }))
}

async fn poll<T>(look: impl AsyncFn() -> anyhow::Result<Option<T>>) -> T {
    loop {
        match look().await {
            Ok(Some(found)) => return found,
            Ok(None) => {}
            Err(error) => tracing::warn!("cannot tell whether the topic is drained: {error}"),
        }
        tokio::time::sleep(COMMIT_POLL_PERIOD).await;
    }
}

async fn start_admin(settings: &Settings, servers: &Servers) {
    match TcpListener::bind(settings.admin.listen).await {
        Ok(listener) => {
            tracing::info!(address = %listener.local_addr().unwrap_or(settings.admin.listen), "admin listening");
            tokio::task::spawn_local(worker::admin::serve(listener, servers.health.clone()));
        }
        // A second worker on one machine should still take payments.
        Err(error) => tracing::warn!(
            "no /healthz, /readyz or /metrics, as admin.listen {} is not free: {error}",
            settings.admin.listen
        ),
    }
}

/// Does what `init` does, and waits for servers that are not there yet.
async fn await_first_epoch(servers: &Servers, settings: &Settings) -> anyhow::Result<Current> {
    let stall = servers.health.stall();
    stall.quietly("starting");
    let mut backoff = Backoff::between(Duration::from_millis(100), Duration::from_secs(2));
    loop {
        match initialise(servers, settings, None, uuid::Uuid::new_v4()).await {
            Err(error) if may_pass(&error) => stall.because(error),
            result => return result,
        }
        backoff.wait().await;
    }
}

fn may_pass(error: &anyhow::Error) -> bool {
    error.is::<StoreError>()
        || matches!(error.downcast_ref(), Some(KafkaError::Unavailable(_)))
        || matches!(error.downcast_ref(), Some(RebuildError::Again(_)))
}
