//! The ways that holding a key begins and ends: take over, release, park, settle, and pay the reply.

use std::cell::Cell;

use super::outbox::Outbox;
use crate::keys::{Current, KeyRepository, Seen, Swapped};
use crate::payment::{KeyId, Outcome, Source, reply};
use crate::protocol::{Note, Open, Record, SavedCommand};
use crate::store::SlotResult;

/// A claim or takeover that is journalled, with its epoch confirmed.
pub struct Held {
    pub id: KeyId,
    pub seen: Seen,
    /// Of its journal entry. No final of this life comes before it.
    offset: u64,
    /// The stretch of the lease in which it was taken.
    stretch: Option<u64>,
    /// When a send was last allowed.
    pub(super) sent_ms: Cell<u64>,
}

impl Held {
    pub fn new(id: KeyId, seen: Seen, offset: u64, stretch: Option<u64>) -> Self {
        Self {
            id,
            seen,
            offset,
            stretch,
            sent_ms: Cell::new(0),
        }
    }

    pub fn open(&self) -> &Open {
        self.seen.value.open().expect("a held key is open")
    }
}

pub enum Takeover {
    Held(Box<Held>),
    /// The journal had the outcome already, and now the store has it too.
    Settled(Seen),
    /// Someone else was quicker, or the epoch ended. Look again.
    Lost,
}

impl KeyRepository {
    /// The last check before a send.
    pub fn may_send(&self, held: &Held) -> bool {
        let now_ms = self.clock.latest_ms();
        let in_time = held
            .open()
            .holder
            .is_some_and(|holder| now_ms < holder.send_by_ms);
        let allowed = in_time
            && self.switch.allows(now_ms)
            && held.stretch.is_some()
            && self.lease.generation(now_ms) == held.stretch;
        if allowed {
            held.sent_ms.set(now_ms);
        }
        allowed
    }

    /// Puts `takeover` in the place of `seen`, journals it, and looks for an outcome that the store missed.
    pub async fn take_over(
        &self,
        current: &Current,
        id: KeyId,
        seen: &Seen,
        takeover: Record,
        note: Note<'_>,
    ) -> Takeover {
        let takeover = Seen::new(takeover);
        let stretch = self.lease.generation(self.clock.earliest_ms());
        let swapped = self
            .write_slot(current.number, takeover.replacing(id, Some(seen), current))
            .await;
        if !matches!(swapped, Swapped::Done(SlotResult::Written)) {
            return Takeover::Lost;
        }
        let receipt = self.journal(current, id, &takeover.value, note).await;
        if receipt.epoch != current.number {
            return Takeover::Lost;
        }
        tracing::debug!(key = %id, "took over");
        let held = Held::new(id, takeover, receipt.offset, stretch);
        match self
            .first_final(
                id,
                &held.seen.value,
                held.open().journal_from..=receipt.offset,
            )
            .await
        {
            Some(first) => Takeover::Settled(self.merge_record(id, &first, Some(held.seen)).await),
            None => Takeover::Held(Box::new(held)),
        }
    }

    /// Gives up a first claim that sent nothing, and returns what the store has now.
    pub async fn release(&self, id: KeyId, claim: Seen) -> Option<Seen> {
        let released = Seen::new(
            claim
                .value
                .released()
                .expect("only a first claim is released"),
        );
        loop {
            let current = self.trusted().await;
            let found = match self
                .write_slot(
                    current.number,
                    released.replacing(id, Some(&claim), &current),
                )
                .await
            {
                Swapped::Done(SlotResult::Written) => Some(released.clone()),
                Swapped::Done(SlotResult::Found(bytes)) => self.decode(id.0, bytes).await,
                Swapped::Done(SlotResult::Full) | Swapped::TooLate => continue,
            };
            // If the key was taken over meanwhile, the takeover outranks this entry.
            let receipt = self
                .journal(&current, id, &released.value, Note::None)
                .await;
            // A rebuild that began in between has brought the claim back.
            if receipt.epoch == current.number {
                return found;
            }
        }
    }

    /// Leaves the key open with this outcome, and returns what the store has now.
    pub async fn park(&self, held: Held, outcome: Outcome, saved: Option<SavedCommand>) -> Seen {
        let current = self.trusted().await;
        if held.open().doubt.as_ref().is_none_or(|doubt| !doubt.parked) {
            tracing::error!(key = %held.id, status = %outcome.status, reason = outcome.reason, "parked a key");
        }
        let open = Open {
            journal_from: held.offset,
            ..held.open().clone()
        };
        let parked = held
            .seen
            .value
            .parked(&open, outcome, saved, held.sent_ms.get());
        self.journal(&current, held.id, &parked, Note::None).await;
        self.merge_record(held.id, &parked, Some(held.seen)).await
    }

    /// Steps 5 and 6. Returns the key's final, which is not this outcome if the journal has an earlier
    /// one. `until_journalled` is kept for as long as a crash would leave the key in doubt.
    pub async fn settle(
        &self,
        held: Held,
        outcome: Outcome,
        created_ms: Option<u64>,
        note: Note<'_>,
        until_journalled: impl Sized,
    ) -> Seen {
        let current = self.trusted().await;
        let id = held.id;
        let settled = Seen::new(held.seen.value.settled(
            held.open(),
            outcome,
            created_ms,
            self.clock.earliest_ms(),
        ));
        let receipt = self.journal(&current, id, &settled.value, note).await;
        drop(until_journalled);
        // Everyone else takes the key over before journalling a final. So if the first claim still
        // stands, in the epoch it was made in, this final is the first.
        if held.open().doubt.is_none() && receipt.epoch == held.seen.value.version.epoch {
            let write = settled.replacing(id, Some(&held.seen), &current);
            if let Swapped::Done(SlotResult::Written) = self.write_slot(receipt.epoch, write).await
            {
                return settled;
            }
        }
        Box::pin(self.settle_by_the_journal(held, settled.value, receipt.offset)).await
    }

    async fn settle_by_the_journal(&self, held: Held, ours: Record, offset: u64) -> Seen {
        let id = held.id;
        let Some(first) = self.first_final(id, &ours, held.offset..=offset).await else {
            return self
                .health
                .halt(format!(
                    "the journal lost the outcome of key {id} at offset {offset}"
                ))
                .await;
        };
        let seen = self.merge_record(id, &first, Some(held.seen)).await;
        if let (Some(first), Some(late)) = (first.as_final(), ours.as_final())
            && (first.outcome.status, &first.outcome.payment_id)
                != (late.outcome.status, &late.outcome.payment_id)
        {
            self.health.metrics.contradictions.inc();
            let (stands, late) = (&first.outcome, &late.outcome);
            tracing::error!(
                key = %id, stands = %stands.status, late = %late.status, late_payment_id = late.payment_id,
                "a late answer contradicts the final outcome: check this payment at the gateway"
            );
            // A rebuild from a checkpoint may see only the late answer, unless the first is said again.
            let current = self.trusted().await;
            if seen.value.unsent_reply().is_none() {
                self.journal(
                    &current,
                    id,
                    &ours.replied(first, self.clock.earliest_ms()),
                    Note::None,
                )
                .await;
            }
        }
        seen
    }

    /// Sends the reply that a final still owes, unless that delivery has just been `told`.
    pub(super) async fn pay(&self, outbox: &Outbox, id: KeyId, seen: Seen, told: Option<Source>) {
        let (Some(settled), Some(unsent)) = (seen.value.as_final(), seen.value.unsent_reply())
        else {
            return;
        };
        if told != Some(unsent.address.source) {
            outbox
                .reply(
                    settled.outcome.status,
                    reply::value(&unsent.subject, &settled.outcome),
                    &unsent.address,
                    false,
                )
                .await;
        }
        tracing::info!(key = %id, status = %settled.outcome.status, "settled a key that was in doubt");
        let paid = seen.value.replied(settled, self.clock.earliest_ms());
        self.restate(id, &paid, Some(seen)).await;
    }

    /// Journals and stores a final again, with the outcome that it had.
    pub(super) async fn restate(&self, id: KeyId, record: &Record, last: Option<Seen>) {
        self.journal(&*self.trusted().await, id, record, Note::None)
            .await;
        self.merge_record(id, record, last).await;
    }
}
