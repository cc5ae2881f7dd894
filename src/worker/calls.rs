//! Carries out calls, resends and lookups, each in its turn at the gateway.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::admission::Admission;
use super::line::Line;
use crate::gateway::{Place, Request};
use crate::keys::KeyRepository;
use crate::payment::{Command, KeyId, Outcome};
use crate::protocol::machine::Event;
use crate::protocol::{Abilities, Answer, CallResult, SavedCommand, SendRight};

pub struct Calls {
    pub keys: Rc<KeyRepository>,
    pub abilities: Abilities,
    pub admission: Admission,
    pub line: Line,
    /// Cancelled when no new work may be taken on.
    pub closing: CancellationToken,
}

/// What a call under a first claim goes with.
pub struct FirstCall {
    pub command: Rc<Command>,
    pub right: SendRight,
    pub place: Place,
    pub is_probe: bool,
    /// The gateway has not refused the command before.
    pub is_first: bool,
}

impl Calls {
    pub async fn call(&self, call: FirstCall, is_wanted: impl Fn() -> bool) -> Event {
        let (command, is_probe) = (&call.command, call.is_probe);
        let request = Request::new(command.id, &command.subject, &command.body);
        let is_wanted = || (is_probe || self.admission.is_open_for_all()) && is_wanted();
        let (answer, sent_ms) = self.send(request, call.place, call.right, is_wanted).await;
        let counted = (answer.as_ref()).and_then(|it| it.for_breaker(call.is_first || is_probe));
        if let Some((result, cause)) = counted {
            self.admission.count_call(result, is_probe, cause);
        }
        Event::Called { answer, sent_ms }
    }

    pub async fn resend(
        &self,
        (id, saved): (KeyId, &SavedCommand),
        right: SendRight,
        after: Duration,
        someone_waits: bool,
    ) -> Event {
        sleep(after).await;
        let Some(place) = self.place_to_follow_up().await else {
            return Event::TooLate;
        };
        let is_wanted =
            || !self.closing.is_cancelled() && (!someone_waits || self.admission.is_open_for_all());
        let request = Request::new(id, &saved.subject, &saved.body);
        let (answer, sent_ms) = self.send(request, place, right, is_wanted).await;
        if let Some(Answer::Said(_)) = answer {
            self.admission.count_call(CallResult::Answered, false, "");
        }
        Event::Called { answer, sent_ms }
    }

    pub async fn look_up(
        &self,
        (id, saved): (KeyId, &SavedCommand),
        payment_id: Option<&str>,
    ) -> Option<Outcome> {
        if self.closing.is_cancelled() || !self.keys.may_call() {
            return None;
        }
        let place = self.place_to_follow_up().await?;
        let Admission { gateway, pace, .. } = &self.admission;
        let _slot = self.admission.call_slot().await;
        pace.take_turn().await;
        drop(place);
        if pace.is_held() || !self.keys.may_call() {
            return None;
        }
        let request = Request::new(id, &saved.subject, &saved.body);
        let found = gateway.look_up(request, payment_id).await;
        let status = (found.as_ref()).map_or("nothing", |found| found.status.as_str());
        tracing::debug!(key = %id, found = status, "looked up");
        found
    }

    /// `None` if the wait is long. The key is then parked, and the resolver comes back to it.
    async fn place_to_follow_up(&self) -> Option<Place> {
        let line = self.admission.pace.join_second_line();
        let place = timeout(self.keys.lease.get().duration, line);
        self.closing.run_until_cancelled(place).await?.ok()
    }

    /// Gives no answer if the send was forbidden, so that nothing left. Also says when it was last allowed.
    async fn send(
        &self,
        request: Request<'_>,
        place: Place,
        right: SendRight,
        is_wanted: impl Fn() -> bool,
    ) -> (Option<Answer>, u64) {
        let Admission { gateway, pace, .. } = &self.admission;
        let _slot = self.admission.call_slot().await;
        if place.is_some() {
            Box::pin(pace.take_turn()).await;
        }
        drop(place);
        let (was_held, sent_ms) = (Cell::new(false), Cell::new(0));
        let may_send = || {
            let (keys, now) = (&self.keys, self.keys.clock.moment());
            let now_ms = keys.clock.latest_ms_at(now);
            let is_allowed =
                right.holds(keys.lease.get(), now_ms) && keys.switch.allows(now) && is_wanted();
            sent_ms.update(|before_ms| if is_allowed { now_ms } else { before_ms });
            is_allowed
        };
        let may_send_now = || {
            was_held.set(pace.is_held());
            !was_held.get() && may_send()
        };
        if !may_send_now() {
            return (None, 0);
        }
        tracing::debug!(key = %request.id, "calling the gateway");
        let metrics = &self.keys.health.metrics;
        let timer = metrics.gateway.time();
        let answer = gateway.call(request, &may_send_now).await;
        drop(timer);
        let result = metrics.count_call(&answer);
        tracing::debug!(key = %request.id, result, "the call ended");
        let was_forbidden = matches!(answer, Answer::NotRun(_)) && (was_held.get() || !may_send());
        ((!was_forbidden).then_some(answer), sent_ms.get())
    }
}
