//! One assignment of one partition, shared between the worker's thread and the group's.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::client::lock;
use super::feed::Feed;
use super::{Assignment, Commit, Fetched, Position, Result, Revocation};

/// Asks the consumer, without waiting, to fetch from this offset on.
pub type Seek = Box<dyn Fn(u64) + Send>;

pub struct PartitionAssignment {
    pub position: Position,
    state: Mutex<State>,
    filled: Arc<Notify>,
    revoked: CancellationToken,
    released: Condvar,
}

struct State {
    /// Gone when the assignment ends, as the partition's next assignment reads the same queue.
    source: Option<(Feed, Seek)>,
    finished: Option<Commit>,
    revocation: Revocation,
    /// Whether the worker has an `Assignment` for it.
    held: bool,
}

impl PartitionAssignment {
    pub fn new(position: Position, feed: Feed, seek: Seek) -> Self {
        Self {
            position,
            filled: feed.filled(),
            state: Mutex::new(State {
                source: Some((feed, seek)),
                finished: None,
                revocation: Revocation::Orderly,
                held: false,
            }),
            revoked: CancellationToken::new(),
            released: Condvar::new(),
        }
    }

    pub fn hand_out(self: Arc<Self>) -> Box<dyn Assignment> {
        lock(&self.state).held = true;
        Box::new(AssignmentHandle(self))
    }

    pub fn finished(&self) -> Option<Commit> {
        lock(&self.state).finished.clone()
    }

    pub fn revoke(&self, revocation: Revocation) {
        lock(&self.state).revocation = revocation;
        self.revoked.cancel();
    }

    /// Blocks for up to `span`, and says whether the worker has let go.
    pub fn wait_for_release(&self, span: Duration) -> bool {
        let waited = self
            .released
            .wait_timeout_while(lock(&self.state), span, |state| state.held);
        !waited.unwrap_or_else(PoisonError::into_inner).0.held
    }

    pub fn denied_offset(&self) -> Option<u64> {
        lock(&self.state).source.as_ref()?.0.denied_offset()
    }

    pub fn settle_denial(&self, is_fetching: bool) {
        if let Some((feed, _)) = &mut lock(&self.state).source {
            feed.settle_denial(is_fetching);
        }
        self.filled.notify_waiters();
    }

    /// From here on the worker can neither fetch nor commit.
    pub fn end(&self) {
        lock(&self.state).source = None;
    }
}

struct AssignmentHandle(Arc<PartitionAssignment>);

#[async_trait(?Send)]
impl Assignment for AssignmentHandle {
    fn position(&self) -> Position {
        self.0.position
    }

    async fn fetch(&self, most: usize) -> Result<Fetched> {
        loop {
            let filled = self.0.filled.notified();
            if let Some((feed, _)) = &mut lock(&self.0.state).source {
                match feed.take(most).transpose() {
                    // The group's thread finds out whether it is true.
                    Some(Err(_)) if feed.denied_offset().is_some() => {}
                    Some(fetched) => return fetched,
                    None => {}
                }
            }
            filled.await;
        }
    }

    fn skip_to(&self, offset: u64) {
        // Fetching from beyond the end would be fatal.
        let offset = offset.min(self.0.position.end);
        if let Some((feed, seek)) = &mut lock(&self.0.state).source
            && feed.skip_to(offset)
        {
            seek(offset);
        }
    }

    fn commit(&self, offset: u64, tag: &str) {
        let mut state = lock(&self.0.state);
        if state.source.is_some() {
            let finished = state.finished.get_or_insert_default();
            finished.offset = offset;
            tag.clone_into(&mut finished.tag);
        }
    }

    async fn revoked(&self) -> Revocation {
        self.0.revoked.cancelled().await;
        lock(&self.0.state).revocation
    }
}

impl Drop for AssignmentHandle {
    fn drop(&mut self) {
        lock(&self.0.state).held = false;
        self.0.released.notify_all();
    }
}
