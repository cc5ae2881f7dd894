//! Keys that someone else holds, or whose call may have run: waiting, taking over, asking the gateway.

use std::time::Duration;

use tokio::time::timeout;

use super::Worker;
use super::errand::Errand;
use super::settle::{Held, Takeover};
use crate::gateway::{Answer, Place, Request};
use crate::health::Backoff;
use crate::keys::Current;
use crate::payment::{KeyId, Outcome, Status};
use crate::protocol::{CallResult, Open, SavedCommand};

/// Resends that a delivery waits for. The resolver makes the rest.
const RESENDS_BEFORE_PARKING: u32 = 5;

impl Worker {
    /// One round of waiting for an open key, or of taking it over.
    pub(super) async fn contend(&self, errand: &mut Errand<'_>, current: &Current) -> Option<()> {
        let id = errand.command.id;
        let Some(seen) = errand.seen.clone() else {
            return Some(());
        };
        let Some(open) = seen.value.open() else {
            return Some(());
        };
        // Our own, left from an epoch that ended before we could use it.
        let is_ours = self.claimant(errand.task, current).holds(&seen.value);
        if is_ours && open.doubt.is_none() {
            errand.saw(self.keys.release(id, seen).await);
            return Some(());
        }
        // Taken over during a pause, the key would be parked without the calls that could settle it.
        let awaits_calls =
            (open.resend_until_ms > 0 || self.abilities.looks_up) && !self.keys.may_call();
        if awaits_calls
            || (!is_ours
                && !errand
                    .partition
                    .abandon
                    .run_until_cancelled(self.holder_is_gone(open))
                    .await?)
        {
            errand
                .pause(Duration::ZERO, Duration::from_millis(200))
                .await?;
            return self.look(errand).await;
        }
        let stretch = self.keys.lease.generation(self.keys.clock.earliest_ms());
        // A record that the floor forbids vouches for no call. It takes the key over even so, because
        // it may be the only delivery left to say where the final goes.
        let is_forbidden = self.was_answered_meanwhile(errand, current, stretch).await;
        let saved = errand.saved_command();
        let takeover = self.claimant(errand.task, current).take_over(
            &seen.value,
            open,
            Some(saved.clone()),
            !is_forbidden && self.is_runnable(errand, current),
        );
        match self
            .keys
            .take_over(current, id, &seen, takeover, errand.note())
            .await
        {
            Takeover::Held(held) => {
                let outcome = self
                    .pursue(&held, &saved, held.standing_outcome(), true)
                    .await;
                self.conclude(errand, *held, outcome, None).await;
            }
            Takeover::Settled(seen) => {
                errand.is_original = true;
                errand.saw(Some(seen));
            }
            Takeover::Lost => errand.saw(self.keys.read(id.0).await),
        }
        Some(())
    }

    pub(super) async fn holder_is_gone(&self, open: &Open) -> bool {
        self.keys.holder_is_gone(open, 2 * self.patience()).await
    }

    /// Tries what the gateway is declared to allow, and returns the best outcome known. A delivery
    /// that waits gets several quick resends; the resolver gets one, and comes back later.
    pub(super) async fn pursue(
        &self,
        held: &Held,
        saved: &SavedCommand,
        standing: Outcome,
        someone_waits: bool,
    ) -> Outcome {
        let request = request(held.id, saved);
        let may_resend = || {
            let is_wanted =
                !self.closing.is_cancelled() && (!someone_waits || self.gate.is_open_for_all());
            // A first claim's holder is bound by the window only where there is one.
            is_wanted && held.open().resend_until_ms > 0 && self.keys.may_send(held)
        };
        let mut backoff = Backoff::between(Duration::from_millis(50), Duration::from_secs(1));
        for _ in 0..if someone_waits {
            RESENDS_BEFORE_PARKING
        } else {
            1
        } {
            if self.is_only_looked_up(&standing) || !may_resend() {
                break;
            }
            backoff.wait().await;
            let Some(place) = self.place_to_follow_up().await else {
                break;
            };
            // A refusal or rejection of this attempt says nothing of the earlier ones.
            if let Some(Answer::Said(outcome)) = self.call(request, place, &may_resend).await {
                self.count_call(CallResult::Answered, false, "");
                return outcome;
            }
        }
        let found = self.look_up(held.id, saved, Some(&standing)).await;
        found.unwrap_or(standing)
    }

    pub(super) async fn look_up(
        &self,
        id: KeyId,
        saved: &SavedCommand,
        standing: Option<&Outcome>,
    ) -> Option<Outcome> {
        if !self.abilities.looks_up || self.closing.is_cancelled() || !self.keys.may_call() {
            return None;
        }
        let place = self.place_to_follow_up().await?;
        let _slot = self.gate.call_slot().await;
        self.gate.pace.take_turn().await;
        drop(place);
        if self.gate.pace.is_held() || !self.keys.may_call() {
            return None;
        }
        let payment_id = standing.and_then(|outcome| outcome.payment_id.as_deref());
        let found = self.gateway.look_up(request(id, saved), payment_id).await;
        let status = found
            .as_ref()
            .map_or("nothing", |found| found.status.as_str());
        tracing::debug!(key = %id, found = status, "looked up");
        found
    }

    /// `None` if the wait is long. The key is then parked, and the resolver comes back to it.
    async fn place_to_follow_up(&self) -> Option<Place<'_>> {
        let place = timeout(self.keys.lease.duration, self.gate.pace.join_second_line());
        self.closing.run_until_cancelled(place).await?.ok()
    }

    /// Whether a resend would only replay the first answer, where a lookup gives the latest.
    pub(super) fn is_only_looked_up(&self, standing: &Outcome) -> bool {
        standing.status == Status::Pending && self.abilities.looks_up
    }
}

fn request(id: KeyId, saved: &SavedCommand) -> Request<'_> {
    Request {
        id,
        subject: &saved.subject,
        body: &saved.body,
    }
}

impl Held {
    /// What was known when the key was taken over.
    pub(super) fn standing_outcome(&self) -> Outcome {
        self.open()
            .doubt
            .as_ref()
            .expect("a takeover records its doubt")
            .outcome
            .clone()
    }
}
