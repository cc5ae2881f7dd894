//! Carries out calls, resends and lookups, each in its turn at the gateway.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::admission::Admission;
use super::waiting::Searches;
use crate::gateway::{Place, Request};
use crate::keys::KeyRepository;
use crate::payment::{Command, KeyId, Outcome};
use crate::protocol::machine::Event;
use crate::protocol::scheduler::{AccountId, Permit};
use crate::protocol::{Abilities, Answer, SavedCommand, SendRight, millis};

pub struct Calls {
    pub keys: Rc<KeyRepository>,
    pub abilities: Abilities,
    pub admission: Admission,
    pub is_ordered: bool,
    pub searches: Searches,
    /// Cancelled when no new work may be taken on.
    pub closing: CancellationToken,
}

/// What a call under a first claim goes with.
pub struct FirstCall {
    pub command: Rc<Command>,
    pub right: SendRight,
    pub place: Place,
    pub permit: Permit,
    /// The gateway has not refused the command before.
    pub is_first: bool,
}

impl Calls {
    pub async fn call(&self, call: FirstCall, is_wanted: impl Fn() -> bool) -> Event {
        let (command, permit, schedule) = (&call.command, call.permit, &self.admission.schedule);
        let request = Request::new(command.id, &command.subject, &command.body);
        let begun = Cell::new(None);
        let is_wanted = |now: Instant| {
            let (mut scheduler, now_ms) = (schedule.scheduler.borrow_mut(), schedule.ms_at(now));
            let is_wanted = scheduler.is_wanted(permit, now_ms) && is_wanted();
            begun.set(
                begun
                    .take()
                    .or_else(|| is_wanted.then(|| scheduler.begin_call(permit, now_ms))),
            );
            is_wanted
        };
        let (answer, sent_ms) = self.send(request, call.place, call.right, is_wanted).await;
        if let Some(begun) = begun.take() {
            (schedule.change()).end_call(begun, answer.as_ref(), call.is_first, schedule.now_ms());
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
        let (account, schedule) = (
            AccountId::of(&saved.subject.account),
            &self.admission.schedule,
        );
        let Some((_share, place)) = self.place_to_follow_up(account).await else {
            return Event::TooLate;
        };
        let is_wanted = |now: Instant| {
            let (scheduler, now_ms) = (schedule.scheduler.borrow(), schedule.ms_at(now));
            (!self.closing.is_cancelled() && now_ms >= scheduler.held_until_ms(account))
                && (!someone_waits || scheduler.lets_through(account, now_ms))
        };
        let request = Request::new(id, &saved.subject, &saved.body);
        let (answer, sent_ms) = self.send(request, place, right, is_wanted).await;
        match &answer {
            Some(Answer::Said(_)) => schedule.change().count_answer(account, schedule.now_ms()),
            Some(Answer::NotRun(refusal)) if let Some(pause) = refusal.retry_after => {
                (schedule.change()).hold(account, schedule.now_ms() + millis(pause));
            }
            _ => {}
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
        let (_share, place) = self
            .place_to_follow_up(AccountId::of(&saved.subject.account))
            .await?;
        let Admission { gateway, pace, .. } = &self.admission;
        let _slot = self.admission.call_slot().await;
        pace.take_turn().await;
        drop(place);
        if pace.is_held() || !self.keys.may_call() {
            return None;
        }
        let request = Request::new(id, &saved.subject, &saved.body);
        let sent_ms = self.keys.clock.latest_ms();
        let found = gateway.look_up(request, payment_id).await;
        if found.is_none() {
            self.make_way(&saved.subject.account, sent_ms);
        }
        let status = (found.as_ref()).map_or("nothing", |found| found.status.as_str());
        tracing::debug!(key = %id, found = status, "looked up");
        found
    }

    /// `None` if the wait is long. The key is then parked, and the resolver comes back to it.
    async fn place_to_follow_up(&self, account: AccountId) -> Option<(SemaphorePermit<'_>, Place)> {
        let schedule = &self.admission.schedule;
        let line = async {
            let held_until_ms = schedule.scheduler.borrow().held_until_ms(account);
            if let Some(left_ms) = held_until_ms.checked_sub(schedule.now_ms()) {
                sleep(Duration::from_millis(left_ms)).await;
            }
            let share = self.admission.follow_ups.acquire().await;
            let share = share.expect("it is never closed");
            (share, self.admission.pace.join_second_line().await)
        };
        let place = timeout(self.keys.lease.get().duration, line);
        self.closing.run_until_cancelled(place).await?.ok()
    }

    fn make_way(&self, account: &str, sent_ms: u64) {
        let schedule = &self.admission.schedule;
        let took_ms = self.keys.clock.latest_ms().saturating_sub(sent_ms);
        // The store's clock may have jumped.
        let took_ms = took_ms.min(millis(self.abilities.timeout));
        (schedule.change()).make_way(AccountId::of(account), took_ms, schedule.now_ms());
    }

    fn warn_of_pause(&self, account: &str, pause: Duration) {
        let schedule = &self.admission.schedule;
        let held_until_ms = (schedule.scheduler.borrow()).held_until_ms(AccountId::of(account));
        if held_until_ms <= schedule.now_ms() && !pause.is_zero() {
            let pause = humantime::format_duration(pause);
            tracing::warn!(account, "the gateway asked for a pause of {pause}");
        }
    }

    /// Gives no answer if the send was forbidden, so that nothing left. Also says when it was last allowed.
    async fn send(
        &self,
        request: Request<'_>,
        place: Place,
        right: SendRight,
        is_wanted: impl Fn(Instant) -> bool,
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
            let is_allowed = right.holds(keys.lease.get(), now_ms)
                && keys.switch.allows(now)
                && is_wanted(now.instant);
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
        if let Some(pause) = answer.refusal().and_then(|it| it.retry_after) {
            self.warn_of_pause(&request.subject.account, pause);
        } else if matches!(answer, Answer::Doubt(_)) {
            self.make_way(&request.subject.account, sent_ms.get());
        }
        let was_forbidden = matches!(answer, Answer::NotRun(_)) && (was_held.get() || !may_send());
        ((!was_forbidden).then_some(answer), sent_ms.get())
    }
}
