//! Looks after open keys in the background: asks the gateway again, sends replies that are owed,
//! and keeps their journal entries young. One worker at a time does it, though more would be safe.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::Worker;
use super::settle::Takeover;
use crate::keys::{Current, Seen, Swapped};
use crate::payment::KeyId;
use crate::protocol::slot::{self, Content};
use crate::protocol::{Note, Open, Record, millis};
use crate::store::{Expect, SlotResult, Write};

const KEYS_AT_ONCE: usize = 64;
const LONGEST_PAUSE_MS: u64 = 10 * 60 * 1000;

/// When each key is next due. A key that is being seen to is due never.
type Agenda = Rc<RefCell<BTreeMap<KeyId, u64>>>;

impl Worker {
    pub(super) async fn resolve_for_ever(self: Rc<Self>) {
        let agenda = Agenda::default();
        let hands = Arc::new(Semaphore::new(KEYS_AT_ONCE));
        let resolve = async {
            loop {
                let current = self.keys.trusted().await;
                let began = Instant::now();
                if self.is_the_resolver(&current).await {
                    self.keys.checkpoint_if_due(&current).await;
                    self.sweep(&current, &agenda, &hands).await;
                }
                // With very many open keys, sweeping must not crowd out payments.
                sleep(
                    self.sweep_period()
                        .max(began.elapsed().min(self.keys.lease.duration / 2)),
                )
                .await;
            }
        };
        self.closing.run_until_cancelled(resolve).await;
    }

    fn sweep_period(&self) -> Duration {
        (self.keys.lease.duration / 4).min(Duration::from_secs(1))
    }

    async fn is_the_resolver(&self, current: &Current) -> bool {
        let write = Write {
            slot: slot::RESOLVER,
            expect: Expect::Absent,
            value: Bytes::copy_from_slice(&self.keys.worker_id.to_be_bytes()),
            expires_ms: Some(self.keys.clock.earliest_ms() + millis(self.keys.lease.duration)),
        };
        // A full store may never empty unless open keys are settled.
        matches!(
            self.keys.write_slot(current.number, write).await,
            Swapped::Done(SlotResult::Written | SlotResult::Full)
        )
    }

    async fn sweep(
        self: &Rc<Self>,
        current: &Rc<Current>,
        agenda: &Agenda,
        hands: &Arc<Semaphore>,
    ) {
        let mut still_open = std::collections::BTreeSet::new();
        let visit = async |slot, bytes| {
            let Content::Key(id) = slot::content(slot) else {
                return;
            };
            let Some(seen) = self.keys.decode::<Record>(slot, Some(bytes)).await else {
                return;
            };
            let now_ms = self.keys.clock.earliest_ms();
            // It is its delivery's business, unless no delivery ever comes.
            if seen
                .value
                .open()
                .is_some_and(|open| open.awaits_delivery() && !is_stale(open, current, now_ms))
            {
                return;
            }
            still_open.insert(id);
            // Whoever changed it last gets a moment to finish.
            if now_ms
                < *agenda
                    .borrow_mut()
                    .entry(id)
                    .or_insert(now_ms + millis(self.sweep_period()))
            {
                return;
            }
            let hand = hands.clone().acquire_owned().await;
            agenda.borrow_mut().insert(id, u64::MAX);
            let (worker, current, agenda) = (self.clone(), current.clone(), agenda.clone());
            self.spawn(async move {
                let born_ms = seen.value.version.born_ms;
                worker.see_to(&current, id, seen).await;
                let now_ms = worker.keys.clock.earliest_ms();
                let longest_ms = LONGEST_PAUSE_MS.min(current.epoch.windows.checkpoint_period_ms());
                agenda.borrow_mut().insert(
                    id,
                    now_ms + (now_ms.saturating_sub(born_ms) / 8).min(longest_ms),
                );
                drop(hand);
            });
        };
        if self.keys.walk(current, visit).await.is_some() {
            agenda.borrow_mut().retain(|id, _| still_open.contains(id));
        }
    }

    async fn see_to(&self, current: &Current, id: KeyId, seen: Seen) {
        let seen = match seen.value.open() {
            Some(open) => self.try_again(current, id, &seen, open).await,
            // The sweep's copy may be old, and a second reply would be noise.
            None => self.keys.read(id.0).await,
        };
        if let Some(seen) = seen {
            self.keys.pay(&self.outbox, id, seen, None).await;
        }
    }

    /// Takes the key over if that can change something, and returns its new record.
    async fn try_again(
        &self,
        current: &Current,
        id: KeyId,
        seen: &Seen,
        open: &Open,
    ) -> Option<Seen> {
        if !self.holder_is_gone(open).await {
            return None;
        }
        let standing = open.doubt.as_ref().map(|doubt| &doubt.outcome);
        let found = match open.saved_command() {
            Some(saved) => self
                .look_up(id, saved, standing)
                .await
                .filter(|found| Some(found) != standing),
            None => None,
        };
        let claimant = self.claimant(self.new_task(), current);
        let saved = open
            .saved_command()
            .filter(|_| !standing.is_some_and(|standing| self.is_only_looked_up(standing)))
            .filter(|_| self.keys.may_call())
            .filter(|_| claimant.now_ms < claimant.may_resend_until_ms(&seen.value));
        if found.is_none()
            && saved.is_none()
            && open.holder.is_none()
            && !is_stale(open, current, claimant.now_ms)
        {
            return None;
        }
        let takeover = claimant.take_over(&seen.value, open, None, false);
        let held = match self
            .keys
            .take_over(current, id, seen, takeover, Note::None)
            .await
        {
            Takeover::Held(held) => *held,
            Takeover::Settled(seen) => return Some(seen),
            Takeover::Lost => return None,
        };
        let outcome = match (found, saved) {
            (Some(found), _) => found,
            (None, Some(saved)) => {
                self.pursue(&held, saved, held.standing_outcome(), false)
                    .await
            }
            (None, None) => held.standing_outcome(),
        };
        Some(if outcome.status.is_final() {
            let created_ms = open.saved_command().and_then(|saved| saved.created_ms);
            self.keys
                .settle(held, outcome, created_ms, Note::None, ())
                .await
        } else {
            self.keys.park(held, outcome, None).await
        })
    }
}

/// Whether the key's latest entry is holding checkpoints back.
fn is_stale(open: &Open, current: &Current, now_ms: u64) -> bool {
    now_ms >= open.changed_ms + current.epoch.windows.checkpoint_period_ms()
}
