//! Takes one delivery through the protocol: claim, journal, confirm, call, journal, store, reply.
//!
//! A function here returns `None` when the partition is given up. That happens only while the
//! delivery holds no claim, and leaves its offset unfinished for the next worker.

use std::cell::Cell;

use bytes::Bytes;

use super::Worker;
use super::errand::Errand;
use super::gate::Pass;
use super::intake::Job;
use super::partition::Partition;
use super::settle::Held;
use crate::gateway::{Answer, Place, Refusal, Request};
use crate::keys::{Current, Seen, Swapped};
use crate::payment::{Outcome, ReturnAddress, Source, Status, reply};
use crate::protocol::{CallResult, Handling, Note, judge};
use crate::store::{Expect, SlotResult};

impl Worker {
    /// `glimpse` is the key's record, if the store was just found to have one.
    pub(super) async fn deliver(
        &self,
        partition: &Partition,
        Job {
            delivery, command, ..
        }: &Job,
        prefetch: Option<Bytes>,
    ) -> Option<()> {
        let source = Source {
            partition: partition.number,
            offset: delivery.offset,
        };
        let reference = command.as_ref().ok().and_then(|it| it.reference.as_deref());
        let address = ReturnAddress::of(&delivery.message, source).with_reference(reference);
        let command = match command {
            Ok(command) => command,
            Err(invalid) => {
                let outcome = Outcome::because(Status::Invalid, invalid.reason.as_str());
                Box::pin(self.refuse(partition, delivery, &outcome)).await?;
                if !reply::is_returned(&delivery.message) {
                    let value = reply::invalid_value(invalid);
                    self.outbox
                        .reply(Status::Invalid, value, &address, false)
                        .await;
                }
                return Some(());
            }
        };
        tracing::debug!(key = %command.id, partition = partition.number, offset = delivery.offset, "received");
        let mut errand = Errand::new(partition, delivery, command, &address, self.new_task());
        if prefetch.is_some() {
            errand.saw(self.keys.decode(command.id.0, prefetch).await);
        }
        let (status, value, replayed) = self.find_answer(&mut errand).await?;
        partition.intake.count_answer(replayed);
        // Step 7: reply. Once Kafka has it, the offset is finished.
        self.outbox.reply(status, value, &address, replayed).await;
        tracing::debug!(key = %command.id, %status, replayed, "replied");
        if let Some(seen) = errand
            .seen
            .filter(|seen| errand.is_original && seen.value.unsent_reply().is_some())
        {
            Box::pin(self.keys.pay(&self.outbox, command.id, seen, Some(source))).await;
        }
        Some(())
    }

    /// Acts on the key's record until it yields a reply's status and value, and whether it is a replay.
    async fn find_answer(&self, errand: &mut Errand<'_>) -> Option<(Status, Bytes, bool)> {
        let Errand {
            partition,
            delivery,
            command,
            ..
        } = *errand;
        let mut pass = None;
        loop {
            let current = match self.keys.trusted_now() {
                Some(current) => current,
                None => {
                    Box::pin(partition.abandon.run_until_cancelled(self.keys.trusted())).await?
                }
            };
            let record = errand.seen.as_ref().map(|seen| &seen.value);
            let mut situation = self.situation(errand, &current);
            let mut verdict = judge(record, command, situation);
            if errand.is_barred && matches!(verdict, Handling::Run { .. } | Handling::Lapse) {
                situation.answered_before = true;
                verdict = judge(record, command, situation);
            }
            let admitted = pass
                .take()
                .filter(|_| matches!(verdict, Handling::Run { .. }));
            match verdict {
                Handling::Replay(outcome) => {
                    if let Some(longer) = self.longer_life(errand, &current) {
                        let id = command.id;
                        Box::pin(self.keys.restate(id, &longer, errand.seen.clone())).await;
                    }
                    return Some((
                        outcome.status,
                        reply::value(&command.subject, outcome),
                        !errand.is_original,
                    ));
                }
                _ if partition.abandon.is_cancelled() => return None,
                Handling::Run { .. } if errand.failure.is_some() => {
                    Box::pin(self.fail(errand, &current)).await;
                }
                Handling::Run { .. } if !partition.backlog.is_empty() => {
                    drop(admitted);
                    Box::pin(self.await_backlog(errand)).await?;
                }
                Handling::Run { until_ms } => match admitted.or_else(|| self.admit_now()) {
                    // Boxed, so that the many deliveries that wait or are duplicates stay small.
                    Some(pass) => Box::pin(self.run(errand, &current, until_ms, pass)).await?,
                    None => pass = self.await_pass(errand).await?,
                },
                _ if !errand.looked => self.look(errand).await?,
                Handling::Refuse(Outcome {
                    status: Status::Conflict,
                    ..
                }) if record.is_some_and(|it| it.may_be_outranked(current.number)) => {
                    Box::pin(self.renew_tenant(errand, &current)).await?;
                }
                Handling::Refuse(Outcome { status, .. })
                    if match status {
                        Status::Conflict => {
                            !errand.is_barred || errand.journalled_tenant != errand.tenant()
                        }
                        _ => !errand.is_barred && !situation.answered_before,
                    } =>
                {
                    Box::pin(self.bar(errand, &current)).await?;
                }
                Handling::Refuse(outcome) => {
                    Box::pin(self.refuse(partition, delivery, &outcome)).await?;
                    return Some((
                        outcome.status,
                        reply::value(&command.subject, &outcome),
                        false,
                    ));
                }
                Handling::Contend => Box::pin(self.contend(errand, &current)).await?,
                Handling::Lapse => Box::pin(self.fail(errand, &current)).await,
                Handling::Hold => Box::pin(self.hold(errand, &current)).await?,
            }
        }
    }

    /// Steps 1 to 6, for a key that has not run.
    async fn run(
        &self,
        errand: &mut Errand<'_>,
        current: &Current,
        until_ms: u64,
        pass: Pass<'_>,
    ) -> Option<()> {
        // Steps 1 to 3: claim, journal, confirm.
        let Some(held) = self.claim(errand, current, Some(until_ms)).await else {
            return Some(());
        };

        // Step 4: call.
        let command = errand.command;
        let refusals = errand
            .refusals
            .unwrap_or_else(|| self.gate.breaker.borrow().watch());
        let may_send = || {
            self.keys.may_send(&held)
                && self.gate.lets_through(&pass)
                && errand.partition.backlog.is_empty()
                && !errand.partition.abandon.is_cancelled()
        };
        let request = Request {
            id: command.id,
            subject: &command.subject,
            body: &command.body,
        };
        let answer = self.call(request, pass.place.take(), &may_send).await;
        let is_first_call = errand.refusals.is_none();

        let speaks_of_the_key = matches!(answer, Some(Answer::Said(_) | Answer::Doubt(_)));
        let outcome = match answer {
            Some(Answer::Said(outcome) | Answer::Rejected(outcome)) => {
                self.report(&pass, is_first_call, CallResult::Answered, "");
                outcome
            }
            Some(Answer::Unfit(cause)) => Outcome::because(Status::Failed, cause),
            Some(Answer::Doubt(cause)) => {
                self.report(&pass, true, CallResult::Doubtful, &cause);
                let saved = errand.saved_command();
                Box::pin(self.pursue(
                    &held,
                    &saved,
                    Outcome::because(Status::Unknown, cause),
                    true,
                ))
                .await
            }
            Some(Answer::NotRun(Refusal {
                cause,
                may_be_the_command,
                retry_after,
            })) => {
                self.report(&pass, is_first_call, CallResult::Refused, &cause);
                if !errand
                    .refusals
                    .insert(refusals)
                    .convict(may_be_the_command, &self.gate.breaker.borrow())
                {
                    tracing::debug!(key = %command.id, cause, "the gateway did not run it");
                    return Box::pin(self.retry_later(errand, held, pass, retry_after)).await;
                }
                Outcome::because(
                    Status::Failed,
                    format!("the gateway keeps refusing this command: {cause}"),
                )
            }
            None => return Box::pin(self.retry_later(errand, held, pass, None)).await,
        };

        // That our call did not run says nothing of a resend by someone who took the key over. A
        // release loses to any takeover, and if it stands the key fails under a claim of its own.
        if !speaks_of_the_key && held.open().resend_until_ms > 0 {
            errand.failure = Some(Box::new(outcome));
            errand.saw(Box::pin(self.keys.release(held.id, held.seen)).await);
            return Some(());
        }

        // Steps 5 and 6: journal the outcome, confirm, store.
        self.conclude(errand, held, outcome, Some(pass)).await;
        Some(())
    }

    /// Returns the claim once it is journalled and its epoch confirmed. Otherwise the errand has
    /// learned what stands in the way. With no `send_until_ms`, nobody may send under this claim.
    async fn claim(
        &self,
        errand: &mut Errand<'_>,
        current: &Current,
        send_until_ms: Option<u64>,
    ) -> Option<Held> {
        let id = errand.command.id;
        let claimant = self.claimant(errand.task, current);
        let released = errand.seen.as_ref().map(|seen| &seen.value);
        let journal_from = self.keys.journal_position(current, id);
        let claim = |until_ms| claimant.claim(errand.command, released, until_ms, journal_from);
        let claim = Seen::new(match send_until_ms {
            Some(until_ms) => claim(until_ms),
            None => claim(claimant.now_ms).without_resend(),
        });
        let stretch = self.keys.lease.generation(claimant.now_ms);
        let mut write = claim.replacing(id, errand.seen.as_ref(), current);
        if released.is_none() {
            write.expect = Expect::AbsentBefore(self.runnable_until_ms(errand, current));
        }
        match self.keys.write_slot(current.number, write).await {
            Swapped::Done(SlotResult::Written) => tracing::debug!(key = %id, "claimed"),
            Swapped::Done(SlotResult::Found(bytes)) => {
                errand.saw(self.keys.decode(id.0, bytes).await);
                return None;
            }
            Swapped::Done(SlotResult::Full) => {
                Box::pin(self.keys.await_room()).await;
                return None;
            }
            Swapped::TooLate => return None,
        }
        // The claim's answer may have been slow, and by now it is too late to send.
        if !self.is_runnable(errand, current) {
            errand.saw(Box::pin(self.keys.release(id, claim)).await);
            return None;
        }
        let receipt = self
            .keys
            .journal(current, id, &claim.value, errand.note())
            .await;
        if receipt.epoch != current.number
            || self.was_answered_meanwhile(errand, current, stretch).await
        {
            errand.saw(Box::pin(self.keys.release(id, claim)).await);
            return None;
        }
        Some(Held::new(id, claim, receipt.offset, stretch))
    }

    /// Takes a gateway slot and calls. `None` if `may_send` or a pause forbade it, so that nothing was sent.
    pub(super) async fn call(
        &self,
        request: Request<'_>,
        place: Place<'_>,
        may_send: &dyn Fn() -> bool,
    ) -> Option<Answer> {
        let _slot = self.gate.call_slot().await;
        if place.is_some() {
            Box::pin(self.gate.pace.take_turn()).await;
        }
        drop(place);
        let was_held = Cell::new(false);
        let may_send_now = || {
            was_held.set(self.gate.pace.is_held());
            !was_held.get() && may_send()
        };
        if !may_send_now() {
            return None;
        }
        tracing::debug!(key = %request.id, "calling the gateway");
        let metrics = &self.keys.health.metrics;
        let timer = metrics.gateway.time();
        let answer = self.gateway.call(request, &may_send_now).await;
        drop(timer);
        let result = metrics.count_call(&answer);
        tracing::debug!(key = %request.id, result, "the call ended");
        (!matches!(answer, Answer::NotRun(_)) || (!was_held.get() && may_send())).then_some(answer)
    }

    pub(super) async fn conclude(
        &self,
        errand: &mut Errand<'_>,
        held: Held,
        outcome: Outcome,
        pass: Option<Pass<'_>>,
    ) {
        let seen = if outcome.status.is_final() {
            self.keys
                .settle(held, outcome, errand.command.created_ms, Note::None, pass)
                .await
        } else {
            Box::pin(self.keys.park(held, outcome, Some(errand.saved_command()))).await
        };
        tracing::debug!(key = %errand.command.id, state = seen.value.stage(), "stored");
        errand.is_original = true;
        errand.saw(Some(seen));
    }

    /// Settles a key that has not run as `failed`. That stays true however long we stall, because
    /// whoever takes the claim over may not send either.
    async fn fail(&self, errand: &mut Errand<'_>, current: &Current) {
        let Some(held) = self.claim(errand, current, None).await else {
            return;
        };
        let outcome = match errand.failure.take() {
            Some(failure) => *failure,
            None => Outcome::because(Status::Failed, "execute_before passed before it was begun"),
        };
        self.conclude(errand, held, outcome, None).await;
    }
}
