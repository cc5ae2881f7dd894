//! What keeps the worker from working: stalls that it waits out, and the failure that stops it.

mod metrics;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::FutureExt;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep, timeout};

use self::metrics::Metrics;
use crate::kafka::KafkaError;

/// A step that takes this long counts as stalled.
pub const STALL_AFTER: Duration = Duration::from_secs(2);

/// Why the worker cannot go on, and what to do about it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Stopped(pub String);

#[derive(Default)]
pub struct Health {
    pub metrics: Metrics,
    stalls: RefCell<BTreeMap<u64, String>>,
    stalls_so_far: Cell<u64>,
    /// How many of the stalls have alerted.
    faults: Cell<usize>,
    /// Causes that many tasks run into, each with when it last happened.
    transient_stalls: RefCell<BTreeMap<String, Instant>>,
    failure: SetOnce<Stopped>,
}

/// A reason not to be ready, for as long as this lives.
#[derive(derive_more::Constructor)]
pub struct Stall {
    health: Rc<Health>,
    number: u64,
    alerted: Cell<bool>,
}

impl Stall {
    /// For a wait that is no fault.
    pub fn quietly(&self, cause: &str) {
        (self.health.stalls.borrow_mut()).insert(self.number, cause.into());
    }

    /// Alerts when the cause is new.
    pub fn because(&self, cause: impl ToString) {
        let cause = cause.to_string();
        let mut stalls = self.health.stalls.borrow_mut();
        if stalls.get(&self.number) != Some(&cause) {
            tracing::error!("stalled: {cause}");
            if !self.alerted.replace(true) {
                self.health.faults.update(|count| count + 1);
            }
            stalls.insert(self.number, cause);
        }
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        if let Some(cause) = self.health.stalls.borrow_mut().remove(&self.number)
            && self.alerted.get()
        {
            self.health.faults.update(|count| count - 1);
            tracing::info!("no longer stalled: {cause}");
        }
    }
}

impl Health {
    /// Empty when the worker is ready.
    pub fn stalls(&self) -> Vec<String> {
        let mut stalls = Vec::from_iter(self.stalls.borrow().values().cloned());
        let transient_stalls = self.transient_stalls.borrow();
        let recent = transient_stalls.iter().filter(|(_, last)| is_recent(last));
        stalls.extend(recent.map(|(cause, _)| cause.clone()));
        stalls
    }

    /// Whether an operator has stopped gateway calls. That is also among the stalls.
    pub fn is_paused(&self) -> bool {
        self.metrics.paused.get() > 0
    }

    /// Whether any of the stalls is a fault, unlike starting, draining or a pause.
    pub fn has_fault(&self) -> bool {
        self.faults.get() > 0 || self.transient_stalls.borrow().values().any(is_recent)
    }

    /// A stall that lasts for as long as it keeps being reported. Causes must be few.
    pub fn transient_stall(&self, cause: String) {
        let mut transient_stalls = self.transient_stalls.borrow_mut();
        if !transient_stalls.get(&cause).is_some_and(is_recent) {
            tracing::error!("stalled: {cause}");
        }
        transient_stalls.insert(cause, Instant::now());
    }

    /// It counts from its first cause on.
    pub fn stall(self: &Rc<Self>) -> Stall {
        let number = self.stalls_so_far.replace(self.stalls_so_far.get() + 1);
        Stall::new(self.clone(), number, Cell::new(false))
    }

    pub fn fail(&self, failure: Stopped) {
        let _first_counts = self.failure.set(failure);
    }

    /// Stops the worker, and leaves the calling task where it is.
    pub async fn halt<T>(&self, cause: impl ToString) -> T {
        self.fail(Stopped(cause.to_string()));
        std::future::pending().await
    }

    pub async fn failure(&self) -> Stopped {
        self.failure.wait().await.clone()
    }

    /// Runs `work` unless the worker fails first.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Result<T, Stopped> {
        tokio::select! {
            biased;
            failure = self.failure() => Err(failure),
            output = work => Ok(output),
        }
    }

    /// A task that panics stops the worker, as its delivery would pin an offset for ever.
    pub fn spawn(self: &Rc<Self>, task: impl Future<Output = ()> + 'static) {
        struct FailOnPanic(Rc<Health>);
        impl Drop for FailOnPanic {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    self.0.fail(Stopped("a task panicked".into()));
                }
            }
        }
        let guard = FailOnPanic(self.clone());
        // An `async` block would hold the task's state twice.
        tokio::task::spawn_local(task.map(|()| drop(guard)));
    }

    /// Repeats a Kafka call until it works. While it fails or hangs, the worker is stalled.
    pub async fn retry_forever<T, Call>(self: &Rc<Self>, what: &str, call: impl Fn() -> Call) -> T
    where
        Call: Future<Output = Result<T, KafkaError>>,
    {
        let stall = self.stall();
        let mut backoff = Backoff::between(Duration::from_millis(50), Duration::from_secs(2));
        loop {
            let mut attempt = pin!(call());
            let result = match timeout(STALL_AFTER, &mut attempt).await {
                Ok(result) => result,
                Err(_) => {
                    stall.because(format_args!("cannot {what}: Kafka does not answer"));
                    attempt.await
                }
            };
            match result {
                Ok(value) => return value,
                Err(KafkaError::Unavailable(cause)) => {
                    stall.because(format_args!("cannot {what}: {cause}"))
                }
                Err(cause) => return self.halt(format!("cannot {what}: {cause}")).await,
            }
            backoff.wait().await;
        }
    }
}

fn is_recent(last: &Instant) -> bool {
    last.elapsed() < STALL_AFTER
}

/// Doubling pauses, without end.
pub struct Backoff(backon::ExponentialBackoff);

impl Backoff {
    pub fn between(first: Duration, longest: Duration) -> Self {
        let builder = ExponentialBuilder::new()
            .with_min_delay(first)
            .with_max_delay(longest);
        // The seed keeps a simulation repeatable. No jitter is drawn from it.
        Self(builder.without_max_times().with_jitter_seed(0).build())
    }

    pub fn pause(&mut self) -> Duration {
        self.0.next().unwrap_or_default()
    }

    pub async fn wait(&mut self) {
        sleep(self.pause()).await;
    }
}
