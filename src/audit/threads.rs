//! Shares jobs among the machine's cores.

use std::panic::resume_unwind;
use std::sync::Mutex;

use super::AuditError;

/// Each thread holds a bucket or a partition's buffers, so more would only cost memory.
const MOST_THREADS: usize = 4;

/// Runs `work` on several threads. Each takes jobs until none is left, or until one thread fails.
pub fn share<Job: Send, Output: Send>(
    jobs: Vec<Job>,
    work: impl Fn(&mut dyn Iterator<Item = Job>) -> Result<Output, AuditError> + Sync,
) -> Result<Vec<Output>, AuditError> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // One more than there are cores, since each spends some of its time waiting for Kafka.
    let threads = (cores + 1).min(MOST_THREADS).min(jobs.len());
    let jobs = Mutex::new(jobs.into_iter());
    let jobs = || jobs.lock().expect("taking a job cannot panic");
    let run = || {
        work(&mut std::iter::from_fn(|| jobs().next()))
            .inspect_err(|_| jobs().by_ref().for_each(drop))
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
        (threads.into_iter())
            .map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}
