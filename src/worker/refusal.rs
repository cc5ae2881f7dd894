//! Deliveries that will never run: barring them in the floor, and sending their dead letters.

use std::time::Duration;

use super::Worker;
use super::errand::Errand;
use super::partition::Partition;
use crate::kafka::Delivery;
use crate::keys::{Current, Seen};
use crate::payment::{Outcome, Source, Status, dead_letter};
use crate::protocol::Note;

impl Worker {
    /// One round of writing the key's tenant again in this epoch, or of waiting for its holder to.
    pub(super) async fn renew_tenant(
        &self,
        errand: &mut Errand<'_>,
        current: &Current,
    ) -> Option<()> {
        let (id, abandon) = (errand.command.id, &errand.partition.abandon);
        let Some(seen) = errand.seen.clone() else {
            return Some(());
        };
        let renewed = || (seen.value).renewed(current.number, self.keys.clock.earliest_ms());
        match seen.value.open() {
            Some(open)
                if !abandon
                    .run_until_cancelled(self.holder_is_gone(open))
                    .await? => {}
            Some(_) => {
                (self
                    .keys
                    .take_over(current, id, &seen, renewed(), Note::None))
                .await;
            }
            None => {
                let write = Seen::new(renewed()).replacing(id, Some(&seen), current);
                self.keys.write_slot(current.number, write).await;
            }
        }
        errand
            .pause(Duration::ZERO, Duration::from_millis(200))
            .await?;
        self.look(errand).await
    }

    /// Bars the delivery, then looks at its key again. The first look may have been at a store that
    /// was replaced, or just before the partition's former owner claimed the key.
    pub(super) async fn bar(&self, errand: &mut Errand<'_>, current: &Current) -> Option<()> {
        if let Some(evidence) = errand.seen.as_ref().and_then(|seen| seen.value.evidence()) {
            let receipt = self
                .keys
                .journal(current, errand.command.id, &evidence, Note::None)
                .await;
            if receipt.epoch != current.number {
                return self.look(errand).await;
            }
        }
        errand.journalled_tenant = errand.tenant();
        let barring = errand.partition.refuse(errand.delivery.offset);
        errand
            .partition
            .abandon
            .run_until_cancelled(barring)
            .await?;
        errand.is_barred = true;
        self.look(errand).await
    }

    /// Records that the delivery will never run, and sends its dead letter.
    pub(super) async fn refuse(
        &self,
        partition: &Partition,
        delivery: &Delivery,
        outcome: &Outcome,
    ) -> Option<()> {
        if partition.finished_before(delivery.offset) {
            return Some(());
        }
        partition
            .abandon
            .run_until_cancelled(partition.refuse(delivery.offset))
            .await?;
        tracing::warn!(partition = partition.number, offset = delivery.offset, status = %outcome.status, reason = outcome.reason, "refused");
        if outcome.status != Status::Expired {
            let source = Source {
                partition: partition.number,
                offset: delivery.offset,
            };
            let arrived_ms = partition.arrival_ms(
                delivery.offset,
                delivery.stamp,
                self.keys.clock.earliest_ms(),
            );
            let reason = outcome.reason.as_deref().unwrap_or_default();
            let letter = dead_letter::message(
                &delivery.message,
                outcome.status,
                reason,
                source,
                &self.outbox.command_topic,
                arrived_ms,
            );
            self.outbox.dead_letter(letter).await;
        }
        Some(())
    }

    /// A claim is followed by a look at the floor, and a refusal by a look at the key, so one sees the
    /// other. The look is spared unless someone else can have refused what we find runnable.
    pub(super) async fn was_answered_meanwhile(
        &self,
        errand: &Errand<'_>,
        current: &Current,
        stretch: Option<u64>,
    ) -> bool {
        let Errand {
            partition,
            delivery,
            command,
            ..
        } = errand;
        let was_in_the_future = command.created_ms.is_some_and(|created_ms| {
            created_ms
                > self.situation(errand, current).arrived_ms
                    + current.epoch.windows.future_tolerance_ms()
        });
        if was_in_the_future || partition.may_have_a_successor(current.number, stretch) {
            Box::pin(partition.catch_up(&self.keys, current.number, stretch)).await;
        }
        partition.answered_before(delivery.offset)
    }
}
