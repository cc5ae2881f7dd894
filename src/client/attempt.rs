//! What is known of one published copy of an intent, and which replies count as its own.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::{ClientError, Reply};
use crate::kafka::lock;
use crate::payment::Subject;

pub struct Attempt {
    pub subject: Arc<Subject>,
    progress: Mutex<Progress>,
    // Apart, so that whoever waits only for a reply is woken only once.
    published: Notify,
    answered: Notify,
}

#[derive(Default)]
struct Progress {
    is_published: bool,
    failure: Option<Box<ClientError>>,
    /// The latest reply that carried this attempt's number.
    own: Option<Arc<Reply>>,
    /// The final that settled the key, whoever it was addressed to. It can overtake `own`.
    settlement: Option<Arc<Reply>>,
}

impl Progress {
    /// Only `pending` or `unknown` as its own reply shows that the key is this payment's. Until
    /// then, the settlement may be that of a payment with which this one conflicts.
    fn reply(&self) -> Option<Reply> {
        let own = self.own.as_deref()?;
        Some(match self.settlement.as_deref() {
            Some(settlement) if own.is_open() => Reply {
                replayed: own.replayed,
                ..settlement.clone()
            },
            _ => own.clone(),
        })
    }
}

impl Attempt {
    pub fn new(subject: Arc<Subject>) -> Self {
        Self {
            subject,
            progress: Mutex::default(),
            published: Notify::new(),
            answered: Notify::new(),
        }
    }

    pub fn acknowledge(&self) {
        lock(&self.progress).is_published = true;
        self.published.notify_waiters();
    }

    pub fn fail(&self, error: ClientError) {
        lock(&self.progress).failure = Some(Box::new(error));
        self.published.notify_waiters();
        self.answered.notify_waiters();
    }

    /// A worker that restarts can answer one record twice. An answer that is not open stands.
    pub fn answer(&self, reply: Arc<Reply>) {
        let mut progress = lock(&self.progress);
        if progress.own.as_ref().is_none_or(|own| own.is_open()) {
            progress.own = Some(reply);
        }
        // A reply can overtake the acknowledgement, and proves as much.
        progress.is_published = true;
        drop(progress);
        self.published.notify_waiters();
        self.answered.notify_waiters();
    }

    pub fn overhear(&self, settlement: Arc<Reply>) {
        if !settlement.is_about(&self.subject) {
            return;
        }
        let mut progress = lock(&self.progress);
        progress.settlement.get_or_insert(settlement);
        if progress.own.is_some() {
            drop(progress);
            self.answered.notify_waiters();
        }
    }

    pub fn is_published(&self) -> bool {
        lock(&self.progress).is_published
    }

    pub fn latest_reply(&self) -> Option<Reply> {
        lock(&self.progress).reply()
    }

    pub async fn published(&self) -> Result<(), ClientError> {
        let find = |progress: &Progress| progress.is_published.then_some(());
        self.wait(&self.published, find).await
    }

    pub async fn reply_that(&self, suffices: fn(&Reply) -> bool) -> Result<Reply, ClientError> {
        let find = |progress: &Progress| progress.reply().filter(suffices);
        self.wait(&self.answered, find).await
    }

    async fn wait<T>(
        &self,
        signal: &Notify,
        find: impl Fn(&Progress) -> Option<T>,
    ) -> Result<T, ClientError> {
        let ending = |progress: &mut Progress| match find(progress) {
            Some(found) => Some(Ok(found)),
            None => progress.failure.as_deref().cloned().map(Err),
        };
        wait_for(&self.progress, signal, ending).await
    }
}

/// Looks into `state` now, and after each signal, until `find` finds something.
pub async fn wait_for<State, T>(
    state: &Mutex<State>,
    signal: &Notify,
    find: impl Fn(&mut State) -> Option<T>,
) -> T {
    loop {
        let changed = signal.notified();
        if let Some(found) = find(&mut lock(state)) {
            return found;
        }
        changed.await;
    }
}
