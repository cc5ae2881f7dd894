//! Runs other people's code where it cannot hold up the worker, its leases or another call.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use super::Outcome;

const LONGEST_WAIT_FOR_A_THREAD: Duration = Duration::from_secs(5);

pub struct Threads {
    /// The runtime whose sockets and timers the code uses.
    pub host: Handle,
    /// A runtime that only lends its blocking pool: those of the host and the worker must not fill up.
    pub pool: Handle,
    /// Code that blocks past its timeout keeps its permit. Closed once nobody awaits the worker.
    pub free: Arc<Semaphore>,
    pub timeout: Duration,
}

impl Threads {
    /// `run` takes no longer than this.
    pub fn longest(&self) -> Duration {
        self.patience() + self.timeout
    }

    fn patience(&self) -> Duration {
        self.timeout.min(LONGEST_WAIT_FOR_A_THREAD)
    }

    /// Asks `may_begin` only when a thread stands ready, so that no queue lies between its yes and `code`.
    pub async fn run<T: Send + 'static>(
        &self,
        may_begin: &dyn Fn() -> bool,
        code: impl AsyncFnOnce() -> T + Send + 'static,
    ) -> Result<T, Outcome> {
        let (report_ready, ready) = oneshot::channel();
        let (begin, begun) = oneshot::channel();
        let (_interest, interest_lost) = oneshot::channel::<()>();
        let attend = async move || {
            report_ready.send(()).ok()?;
            begun.await.ok()?;
            tokio::select! {
                biased;
                _ = interest_lost => None,
                output = code() => Some(output),
            }
        };
        let find_thread = async {
            let permit = self.free.clone().acquire_owned().await.ok()?;
            let host = self.host.clone();
            let thread = self.pool.spawn_blocking(move || {
                let _permit = permit;
                host.block_on(attend())
            });
            ready.await.ok().map(|()| thread)
        };
        let Ok(Some(thread)) = timeout(self.patience(), find_thread).await else {
            return Err(Outcome::NotRun("no thread is free for the effect".into()));
        };
        if self.free.is_closed() || !may_begin() || begin.send(()).is_err() {
            return Err(Outcome::NotRun("the call was withdrawn unsent".into()));
        }
        match timeout(self.timeout, thread).await {
            Ok(Ok(Some(output))) => Ok(output),
            // The panic's own text may hold payment details.
            Ok(_) => Err(Outcome::Doubt("the effect panicked".into())),
            Err(_) => Err(Outcome::Doubt(format!(
                "the effect did not end within {}",
                humantime::format_duration(self.timeout)
            ))),
        }
    }
}
