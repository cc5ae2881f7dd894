//! The worker inside another program, with that program's own side effect.

mod adapter;
mod effect;
mod threads;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::LocalSet;
use tokio_util::sync::CancellationToken;

pub use effect::{Call, Deduplication, Effect, Outcome};

use crate::config::{GatewayKind, Misconfigured, Settings};
use crate::gateway::Pace;
use adapter::Adapter;
use threads::Threads;

const MOST_THREADS: usize = 4096;
const LONGEST_WINDOW: Duration = Duration::from_hours(10 * 366 * 24);
/// Closing a Kafka client can block for as long as its broker is away.
const LONGEST_CLOSING: Duration = Duration::from_secs(5);

/// Why a worker did not start, or did not end cleanly. The text says what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WorkerError {
    /// A setting is wrong, so starting again will not help.
    #[error("{0}")]
    Misconfigured(String),
    /// It could not go on, or could not drain within `shutdown_grace`. The next worker takes over.
    #[error("{0}")]
    Failed(String),
}

/// Does what `payonce run` does, with `effect` as the gateway, until `stop` ends and the work in
/// hand is drained.
///
/// Await it in a tokio runtime of either flavour that has timers enabled. The worker has a thread
/// of its own. If this future is dropped, no further effect begins, and the worker drains unwatched.
///
/// ```no_run
/// # struct Mailer;
/// # impl payonce::Effect for Mailer {
/// #     async fn run(&self, _: &payonce::Call) -> payonce::Outcome { payonce::Outcome::Done(None) }
/// # }
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let settings = payonce::Settings::load(Some("payonce.toml".as_ref()))?;
/// payonce::run_worker(&settings, Mailer, tokio::signal::ctrl_c()).await?;
/// # Ok(())
/// # }
/// ```
pub async fn run_worker(
    settings: &Settings,
    effect: impl Effect,
    stop: impl Future,
) -> Result<(), WorkerError> {
    let deduplication = effect.deduplication();
    check(settings, deduplication.as_ref()).map_err(|wrong| WorkerError::Misconfigured(wrong.0))?;
    let leash = Leash {
        stopping: CancellationToken::new(),
        free_threads: Arc::new(Semaphore::new(settings.gateway.concurrency)),
    };
    let (report, mut reported) = oneshot::channel();
    let (alive, closed) = oneshot::channel::<()>();
    let (settings, host) = (settings.clone(), Handle::current());
    let (stopping, free) = (leash.stopping.clone(), leash.free_threads.clone());
    let thread = std::thread::Builder::new().name("payonce-worker".into());
    let spawned = thread.spawn(move || {
        // A program that exits under librdkafka's live threads can crash in OpenSSL's clean-up.
        crate::kafka::keep_until_threads_end(alive);
        let (runtime, pool) = match runtimes(settings.gateway.concurrency) {
            Ok(runtimes) => runtimes,
            Err(error) => return drop(report.send(Err(cannot_start(error)))),
        };
        let gateway = Rc::new(Adapter {
            effect: Arc::new(effect),
            deduplication,
            pace: Rc::new(Pace::new(settings.gateway.rate_limit)),
            threads: Threads {
                host,
                pool: pool.handle().clone(),
                free,
                timeout: settings.gateway.timeout,
            },
        });
        let tasks = LocalSet::new();
        let work = crate::operations::run::work(&settings, gateway, false, stopping.cancelled());
        // It reports how it ended, and only then closes its connections.
        let _nobody_waits = report.send(tasks.block_on(&runtime, work).map_err(explain));
        pool.shutdown_background();
        let _context = runtime.enter();
        drop(tasks);
    });
    spawned.map_err(cannot_start)?;

    let relay_stop = async {
        stop.await;
        leash.stopping.cancel();
    };
    let result = tokio::select! {
        result = &mut reported => result,
        () = relay_stop => reported.await,
    };
    let _left_to_itself = tokio::time::timeout(LONGEST_CLOSING, closed).await;
    result.unwrap_or_else(|_| Err(WorkerError::Failed("the worker panicked".into())))
}

/// Ends the worker when nobody awaits it any more, as the runtime that effects need may go next.
struct Leash {
    stopping: CancellationToken,
    free_threads: Arc<Semaphore>,
}

impl Drop for Leash {
    fn drop(&mut self) {
        self.stopping.cancel();
        self.free_threads.close();
    }
}

/// The worker's own, and the one whose blocking pool runs the effects.
fn runtimes(effect_threads: usize) -> std::io::Result<(Runtime, Runtime)> {
    let worker = Builder::new_current_thread().enable_all().build()?;
    let pool = Builder::new_current_thread()
        .thread_name("payonce-effect")
        .max_blocking_threads(effect_threads)
        .build()?;
    Ok((worker, pool))
}

fn explain(error: anyhow::Error) -> WorkerError {
    match error.is::<Misconfigured>() {
        true => WorkerError::Misconfigured(format!("{error:#}")),
        false => WorkerError::Failed(format!("{error:#}")),
    }
}

fn cannot_start(error: std::io::Error) -> WorkerError {
    WorkerError::Failed(format!("cannot start the worker: {error}"))
}

fn check(settings: &Settings, deduplication: Option<&Deduplication>) -> Result<(), Misconfigured> {
    settings.check()?;
    let gateway = &settings.gateway;
    let ignored = (gateway.url.as_ref().map(|_| "url"))
        .or((gateway.kind != GatewayKind::Http).then_some("kind"))
        .or(gateway.deduplicates_for.map(|_| "deduplicates_for"))
        .or(gateway.first_for_http_only());
    let windows = Duration::from_secs(1)..=LONGEST_WINDOW;
    let problem = if let Some(setting) = ignored {
        format!("gateway.{setting} is not for an effect of your own: remove it")
    } else if gateway.concurrency > MOST_THREADS {
        format!("gateway.concurrency must be at most {MOST_THREADS}, as each effect has a thread")
    } else if deduplication.is_some_and(|declared| !windows.contains(&declared.window)) {
        "the effect's deduplication window must be between 1s and 10 years".into()
    } else {
        return Ok(());
    };
    Err(Misconfigured(problem))
}
