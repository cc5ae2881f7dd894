//! Keeps the store trusted: renews the lease, notices when trust is lost, and rebuilds or waits.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::rebuild::RebuildError;
use super::{Current, KeyRepository, epochs, read_current, scan};
use crate::health::{Backoff, Stall};
use crate::store::{Operation, StoreError};

/// What this worker remembers of epochs that others began.
#[derive(Default)]
struct Rivalry {
    last: Option<Rc<Current>>,
    /// Until then, whoever began the latest epoch is left to build it.
    yield_until: Option<Instant>,
    /// How often in a row we have overruled such an epoch. Two workers that reach two primaries
    /// would otherwise keep ending each other's rebuilds.
    rounds: u32,
}

impl KeyRepository {
    /// Starts the tasks that serve the other methods, and that rebuild the store whenever it needs it.
    pub fn keep(self: &Rc<Self>) {
        self.health.spawn(self.clone().keep_trust());
        self.health.spawn(self.clone().watch_topics());
        self.health.spawn(self.clone().apply_batches());
        self.health.spawn(self.clone().append_batches());
        for _ in 0..scan::AT_ONCE {
            self.health.spawn(self.clone().scan_batches());
        }
    }

    async fn keep_trust(self: Rc<Self>) {
        let mut rivalry = Rivalry::default();
        let mut backoff = recovery_backoff();
        loop {
            let current = self.regain_trust(&mut rivalry, &mut backoff).await;
            self.set_trust(Some(current.clone()));
            while self.trusted_now().is_some() {
                let period = self.lease.get().renewal_period();
                if timeout(period, self.trust_changed.notified()).await.is_ok() {
                    continue;
                }
                match self.renew_lease(&current).await {
                    Ok(()) => backoff = recovery_backoff(),
                    Err(_) => self.distrust(current.number),
                }
            }
            backoff.wait().await;
        }
    }

    async fn regain_trust(&self, rivalry: &mut Rivalry, backoff: &mut Backoff) -> Rc<Current> {
        let stall = self.health.stall();
        stall.quietly("checking Redis");
        loop {
            match self.try_to_trust(rivalry, &stall).await {
                Ok(Some(current)) => return current,
                Ok(None) => sleep(Duration::from_millis(100)).await,
                Err(RebuildError::Stop(cause)) => return self.health.halt(cause).await,
                Err(RebuildError::Again(cause)) => {
                    stall.because(cause);
                    backoff.wait().await;
                }
            }
        }
    }

    /// `None` while someone else may be rebuilding.
    async fn try_to_trust(
        &self,
        rivalry: &mut Rivalry,
        stall: &Stall,
    ) -> Result<Option<Rc<Current>>, RebuildError> {
        let holder = self.survey().await?;
        let current = self.follow_epochs(rivalry).await?;
        let cause = match self.trust_for(&current).await {
            Ok(()) => return Ok(Some(current)),
            Err(StoreError::Untrusted(cause)) => cause,
            Err(error) => return Err(error.into()),
        };
        self.check_ownership(holder, &current.epoch)?;
        if current.epoch.store != self.store.name() {
            return Err(RebuildError::Stop(format!(
                "this worker's Redis is {}, but the epoch is built on {}. Correct redis.url, or move every worker \
                 to this Redis with `payonce rebuild`",
                self.store.name(),
                current.epoch.store
            )));
        }
        stall.because(&cause);
        let yields = rivalry.yield_until > Some(Instant::now());
        if yields || !self.take_the_lock().await? {
            return Ok(None);
        }
        let rebuild = async {
            // Another worker may have finished a rebuild just before we got the lock.
            if self.confirm().await != current.number || self.trust_for(&current).await.is_ok() {
                return Ok(None);
            }
            let overrules = rivalry.yield_until.take().is_some();
            rivalry.rounds = u32::from(overrules) * (rivalry.rounds + 1).min(6);
            let next = current.successor(cause, self.clock.earliest_ms());
            self.rebuild(next).await.map(Some)
        };
        let Some(rebuilt) = self.holding_the_lock(rebuild).await? else {
            return Ok(None);
        };
        let current = rivalry.last.insert(Rc::new(rebuilt.current)).clone();
        self.trust_for(&current).await?;
        Ok(Some(current))
    }

    async fn follow_epochs(&self, rivalry: &mut Rivalry) -> Result<Rc<Current>, RebuildError> {
        let number = self.confirm().await;
        if let Some(last) = rivalry.last.as_ref().filter(|last| last.number == number) {
            return Ok(last.clone());
        }
        let current = read_current(&*self.logs).await?;
        let current =
            Rc::new(current.ok_or_else(|| RebuildError::Stop(epochs::went_back(&*self.logs)))?);
        epochs::check_topics(&*self.logs, &current.epoch).await?;
        if let Some(mapping) = &*self.mapping.borrow() {
            (current.epoch.check_keys(mapping)).map_err(RebuildError::Stop)?;
        }
        if let Some(last) = rivalry.last.replace(current.clone()) {
            let origin = |it: &Current| (it.epoch.installation, it.epoch.origin.at_ms);
            if origin(&last) != origin(&current) {
                let cause = "the command topic was taken over anew: start this worker again";
                return Err(RebuildError::Stop(cause.into()));
            }
            rivalry.yield_until =
                Some(Instant::now() + self.lease.get().duration * (1 << rivalry.rounds));
        }
        Ok(current)
    }

    async fn trust_for(&self, current: &Current) -> Result<(), StoreError> {
        self.apply(current.marker(), &[]).await?;
        self.read_journal_ends(&current.epoch).await;
        // Before any claim: a rebuilt store has no lease for a worker that held nothing.
        self.renew_lease(current).await
    }

    async fn renew_lease(&self, current: &Current) -> Result<(), StoreError> {
        let asked_ms = self.clock.earliest_ms();
        let grant = self.lease.get().grant(self.worker_id, asked_ms);
        self.apply(current.marker(), &[Operation::Write(grant)])
            .await?;
        (self.lease).update(|lease| lease.renewed(asked_ms, self.clock.latest_ms()));
        Ok(())
    }

    /// A worker that writes nothing must still notice a new epoch or a deleted topic.
    async fn watch_topics(self: Rc<Self>) {
        loop {
            sleep(self.lease.get().duration / 2).await;
            self.confirm().await;
            if let Some(current) = self.trusted_now() {
                self.check_topics().await;
                self.read_journal_ends(&current.epoch).await;
            }
        }
    }

    /// Stops the worker if the journal or the command topic is not the one that the epoch names.
    pub async fn check_topics(&self) {
        let current = self.trusted().await;
        let check = || epochs::check_topics(&*self.logs, &current.epoch);
        self.health.retry_forever("go on", check).await;
    }
}

fn recovery_backoff() -> Backoff {
    Backoff::between(Duration::from_millis(10), Duration::from_secs(1))
}
