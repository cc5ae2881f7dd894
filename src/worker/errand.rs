//! What one delivery knows of its key and its circumstances.

use std::borrow::Cow;
use std::time::Duration;

use tokio::time::sleep;

use super::Worker;
use super::partition::Partition;
use crate::health::Backoff;
use crate::kafka::Delivery;
use crate::keys::{Current, Seen};
use crate::payment::{Command, Fingerprint, Outcome, ReturnAddress};
use crate::protocol::{Age, Note, Record, Refusals, SavedCommand, Situation};

/// A readable delivery on its way to an answer.
pub struct Errand<'a> {
    pub partition: &'a Partition,
    pub delivery: &'a Delivery,
    pub command: &'a Command,
    pub address: &'a ReturnAddress,
    pub task: u64,
    /// The key's record when we last looked. Before the first look we guess that it is absent.
    pub seen: Option<Seen>,
    pub looked: bool,
    /// Whether we have put it in the floor, so that no other worker runs it.
    pub is_barred: bool,
    /// What [`Self::tenant`] was when we last made sure that the journal names it.
    pub journalled_tenant: Option<(Fingerprint, u64)>,
    /// Whether the outcome is this delivery's own doing.
    pub is_original: bool,
    /// Present once the gateway has refused it.
    pub refusals: Option<Refusals>,
    /// Why the command cannot run, once a call has shown it. It is not sent again.
    pub failure: Option<Box<Outcome>>,
    /// Begun at the first pause.
    backoff: Option<Box<Backoff>>,
}

impl<'a> Errand<'a> {
    pub fn new(
        partition: &'a Partition,
        delivery: &'a Delivery,
        command: &'a Command,
        address: &'a ReturnAddress,
        task: u64,
    ) -> Self {
        Self {
            partition,
            delivery,
            command,
            address,
            task,
            seen: None,
            looked: false,
            is_barred: false,
            journalled_tenant: None,
            is_original: false,
            refusals: None,
            failure: None,
            backoff: None,
        }
    }

    pub fn saved_command(&self) -> SavedCommand {
        SavedCommand::of(self.command, self.address)
    }

    pub fn note(&self) -> Note<'_> {
        Note::Delivery {
            subject: Cow::Borrowed(&self.command.subject),
            source: self.address.source,
        }
    }

    /// The payment that we saw under the key, and the epoch of its claim.
    pub fn tenant(&self) -> Option<(Fingerprint, u64)> {
        let record = &self.seen.as_ref()?.value;
        Some((record.fingerprint, record.version.epoch))
    }

    pub fn saw(&mut self, seen: Option<Seen>) {
        (self.seen, self.looked) = (seen, true);
    }

    pub async fn pause(&mut self, least: Duration, most: Duration) -> Option<()> {
        let backoff = self.backoff.get_or_insert_with(|| {
            Box::new(Backoff::between(
                Duration::from_millis(5),
                Duration::from_secs(5),
            ))
        });
        let pause = backoff.pause().min(most).max(least);
        self.partition
            .abandon
            .run_until_cancelled(sleep(pause))
            .await
    }
}

impl Worker {
    pub(super) async fn look(&self, errand: &mut Errand<'_>) -> Option<()> {
        let read = self.keys.read(errand.command.id.0);
        errand.saw(Box::pin(errand.partition.abandon.run_until_cancelled(read)).await?);
        Some(())
    }

    pub(super) fn situation<'a>(&self, errand: &Errand<'_>, current: &'a Current) -> Situation<'a> {
        let Errand {
            partition,
            delivery,
            ..
        } = errand;
        let now_ms = self.keys.clock.earliest_ms();
        let arrived_ms = partition.arrival_ms(delivery.offset, delivery.stamp, now_ms);
        // A record is barred before its reply, and another worker may have run it just then. If it
        // has waited so long that its final may have expired, it is a backlog like any other.
        let is_backlog = || {
            !partition.finished_before(delivery.offset)
                && Age::of(errand.command, arrived_ms, &current.epoch, now_ms) == Age::Backlog
        };
        Situation {
            epoch: &current.epoch,
            answered_before: !errand.is_barred
                && partition.answered_before(delivery.offset)
                && !is_backlog(),
            arrived_ms,
            now_ms,
        }
    }

    pub(super) fn longer_life(&self, errand: &Errand<'_>, current: &Current) -> Option<Record> {
        let (record, created_ms) = (&errand.seen.as_ref()?.value, errand.command.created_ms?);
        record.outliving(
            created_ms,
            current.epoch.windows,
            self.keys.clock.earliest_ms(),
        )
    }

    /// From then on, an empty slot no longer shows that the key is unused.
    pub(super) fn runnable_until_ms(&self, errand: &Errand<'_>, current: &Current) -> u64 {
        let Situation {
            arrived_ms,
            now_ms,
            epoch,
            ..
        } = self.situation(errand, current);
        match Age::of(errand.command, arrived_ms, epoch, now_ms) {
            Age::Runnable { until_ms } => until_ms,
            _ => 0,
        }
    }

    pub(super) fn is_runnable(&self, errand: &Errand<'_>, current: &Current) -> bool {
        let arrived_ms = self.situation(errand, current).arrived_ms;
        let age = Age::of(
            errand.command,
            arrived_ms,
            &current.epoch,
            self.keys.clock.latest_ms(),
        );
        matches!(age, Age::Runnable { .. })
    }
}
