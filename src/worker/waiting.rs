//! A runnable delivery's waits: for a gateway slot, before a retry, and behind a held backlog.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Worker;
use super::errand::Errand;
use super::gate::Pass;
use super::partition::Partition;
use super::settle::Held;
use crate::keys::Current;

/// A duplicate needs no gateway slot. After waiting this long for one, look whether this is a duplicate.
const LOOK_AFTER: Duration = Duration::from_millis(250);

impl Worker {
    pub(super) async fn retry_later(
        &self,
        errand: &mut Errand<'_>,
        held: Held,
        pass: Pass<'_>,
        after: Option<Duration>,
    ) -> Option<()> {
        errand.saw(self.keys.release(held.id, held.seen).await);
        drop(pass);
        let least = after
            .unwrap_or_default()
            .clamp(Duration::from_millis(100), Duration::from_secs(60));
        errand.pause(least, Duration::MAX).await
    }

    /// A duplicate is answered even so, which is why the first wait is only a look.
    pub(super) async fn await_backlog(&self, errand: &mut Errand<'_>) -> Option<()> {
        if errand.looked {
            let Partition {
                abandon, backlog, ..
            } = errand.partition;
            abandon.run_until_cancelled(backlog.wait()).await?;
        }
        self.look(errand).await
    }

    pub(super) async fn hold(&self, errand: &mut Errand<'_>, current: &Current) -> Option<()> {
        let _holds_the_partition = errand.partition.backlog.token();
        let cause = format!(
            "partition {} holds a backlog that waited longer than max_age. Raise keys.max_age and run `payonce rebuild` \
             to run it, or run `payonce rebuild --expire-backlog` to answer it `expired`",
            errand.partition.number
        );
        let alert = async {
            loop {
                self.keys.health.transient_stall(cause.clone());
                sleep(Duration::from_secs(1)).await;
            }
        };
        tokio::select! {
            biased;
            () = errand.partition.abandon.cancelled() => return None,
            () = self.keys.epoch_after(current.number) => {}
            () = alert => {}
        }
        self.look(errand).await
    }

    /// Waits for a gateway slot. Before the first look at the key, it waits only briefly and then looks.
    pub(super) async fn await_pass(&self, errand: &mut Errand<'_>) -> Option<Option<Pass<'_>>> {
        if self.gate.pace.is_limited() && !errand.looked {
            // A duplicate must not wait in a slow line.
            return self.look(errand).await.map(|()| None);
        }
        let abandon = &errand.partition.abandon;
        let mut admission = std::pin::pin!(self.admit());
        if let Ok(pass) = timeout(LOOK_AFTER, &mut admission).await {
            return Some(Some(pass));
        }
        if !errand.looked {
            self.look(errand).await?;
            if errand.seen.is_some() {
                return Some(None);
            }
        }
        Box::pin(abandon.run_until_cancelled(admission))
            .await
            .map(Some)
    }
}
