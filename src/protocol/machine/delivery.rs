//! A record of the command topic, on its way to a reply.

use std::borrow::Cow;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;

use super::party::{Key, Move, Party};
use super::{Action, Alert, Context, Ending, Event, Reply};
use crate::payment::{
    Command, Fingerprint, Invalid, Message, Outcome, ReturnAddress, Source, Status, dead_letter,
    reply,
};
use crate::protocol::scheduler::{Denial, STEP_ASIDE_AFTER_MS, WaitingKey};
use crate::protocol::{
    Age, Answer, Handling, Note, Open, Record, SavedCommand, Situation, Stamp, judge,
};

const WAIT_FOR_HOLDER: Move = Move::Pause(Duration::ZERO, Duration::from_millis(200));
/// Fewer are a hiccup, which its caller need not hear of.
const REFUSALS_BEFORE_STEPPING_ASIDE: u32 = 4;
const BACKLOG_CHECK_PERIOD: Duration = Duration::from_millis(500);

pub struct Delivery {
    source: Source,
    stamp: Stamp,
    message: Message,
    command: Result<Rc<Command>, Box<Invalid>>,
    asked: Asked,
    /// It has put itself in the floor, so that no other worker runs it.
    is_barred: bool,
    /// It has looked at the key since it learnt that another worker has answered it.
    has_looked_again: bool,
    /// The key's owner when it last made sure that the journal names that one.
    journalled_owner: Option<(Fingerprint, u64)>,
    holds_the_partition: bool,
    /// Few deliveries meet any.
    setbacks: Option<Box<Setbacks>>,
}

#[derive(Default)]
struct Setbacks {
    refusals: u32,
    /// The time of the first refusal, and how many calls had begun by then.
    first_refusal: Option<(u64, u64)>,
    /// The cause, if it is refused while others could go on.
    refused_alone: Option<String>,
    retry_after: Option<Duration>,
    /// The scheduler has just told it to.
    must_step_aside: bool,
    cause_to_step_aside: Option<String>,
    /// Why the command cannot run, once that is known. It is not sent again.
    failure: Option<Outcome>,
}

/// What it has asked for, and waits to hear of.
enum Asked {
    Admission,
    Call,
    /// With the epoch in which the wait began.
    EndOfBacklog(u64),
    /// With the epoch in which the record was seen.
    OwnerJournalled(u64),
    Bar,
    Refusal(Box<Outcome>),
    DeadLetter(Box<Outcome>),
}

impl Party for Delivery {
    fn decide(&mut self, key: &Key, context: &mut Context<'_>) -> Move {
        context.partition().backlog -= usize::from(std::mem::take(&mut self.holds_the_partition));
        if let Some(least) = self.take(|it| &mut it.retry_after) {
            return Move::Pause(least, Duration::MAX);
        }
        let must_step_aside = self.take(|it| &mut it.must_step_aside);
        let command = match &self.command {
            Ok(command) => command,
            Err(invalid) => {
                return self.refuse(Outcome::because(Status::Invalid, &invalid.reason), context);
            }
        };
        let mut situation = self.situation(context);
        let mut handling = judge(key.record(), command, situation);
        if self.is_barred && matches!(handling, Handling::Run { .. } | Handling::Lapse) {
            situation.answered_before = true;
            handling = judge(key.record(), command, situation);
        }
        let was_answered = situation.answered_before;
        match handling {
            Handling::Replay(outcome) => self.replay(outcome, key, context),
            _ if context.partition().is_given_up => Move::Finish(Ending::Unanswered),
            Handling::Run { until_ms } if must_step_aside => {
                let (claimant, from) =
                    (context.claimant(key.task), context.journal_position(key.id));
                Move::Take {
                    record: claimant.claim_to_set_aside(command, key.record(), from),
                    before_ms: Some(until_ms),
                }
            }
            Handling::Run { until_ms } => self.run(until_ms, key, context),
            // Only a claim may rest on the guess that the key has no record.
            _ if !key.has_looked => Move::Look,
            Handling::Contend => self.contend(key, context),
            Handling::Lapse => {
                let reason = "execute_before passed before it was begun";
                (self.setbacks().failure).get_or_insert(Outcome::because(Status::Failed, reason));
                self.claim(None, key, context)
            }
            Handling::Hold => {
                self.holds_the_partition = true;
                context.partition().backlog += 1;
                self.await_end_of_backlog(context.epoch_number, context)
            }
            Handling::Refuse(outcome) => {
                let first = match outcome.status {
                    Status::Conflict => self.before_conflict(key, context),
                    _ if self.is_barred || (was_answered && self.has_looked_again) => None,
                    // The floor may be newer than the look, and that worker may have taken the key up.
                    _ if was_answered => {
                        self.has_looked_again = true;
                        Some(Move::Look)
                    }
                    _ => Some(self.bar(key, context)),
                };
                first.unwrap_or_else(|| self.refuse(outcome, context))
            }
        }
    }

    fn act(&mut self, key: &mut Key, context: &mut Context<'_>) -> Move {
        let (_, open, _) = key.held();
        if let Some(lapsed) = key.lapsed_outcome() {
            return Move::Conclude(lapsed);
        } else if open.doubt.is_some() && open.is_to_be_set_aside() {
            return self.step_aside(context);
        } else if open.doubt.is_some() {
            return Move::Pursue {
                standing: key.standing_outcome(),
                someone_waits: true,
            };
        }
        match self.was_answered_meanwhile(key, context) {
            None => Move::ReadFloor,
            Some(true) => Move::Release,
            Some(false) if open.is_to_be_set_aside() => self.step_aside(context),
            Some(false) if let Some(failure) = self.take(|it| &mut it.failure) => {
                Move::Conclude(failure)
            }
            Some(false) => {
                let call = Action::Call {
                    command: self.command().clone(),
                    right: key.send_right(),
                    is_first: self.setbacks.as_ref().is_none_or(|it| it.refusals == 0),
                };
                self.ask(Asked::Call, call)
            }
        }
    }

    fn hear(&mut self, event: Event, key: &Key, context: &mut Context<'_>) -> Move {
        match (std::mem::replace(&mut self.asked, Asked::Admission), event) {
            (Asked::Call, Event::Called { answer, .. }) => self.take_answer(answer, key, context),
            (_, Event::Denied(Denial::Later)) => Move::Pause(BACKLOG_CHECK_PERIOD, Duration::MAX),
            (_, Event::Denied(Denial::StepAside(cause))) => {
                let setbacks = self.setbacks();
                (setbacks.must_step_aside, setbacks.cause_to_step_aside) = (true, Some(cause));
                self.decide(key, context)
            }
            (Asked::EndOfBacklog(epoch), _)
                if epoch == context.epoch_number && context.partition().backlog > 0 =>
            {
                self.await_end_of_backlog(epoch, context)
            }
            (Asked::OwnerJournalled(epoch), Event::Journalled(receipt))
                if receipt.epoch == epoch =>
            {
                self.enter_floor(key, context)
            }
            (Asked::Bar, _) => {
                self.is_barred = true;
                Move::Look
            }
            (Asked::Refusal(outcome), _) => self.send_dead_letter(outcome, context),
            (Asked::DeadLetter(outcome), _) => self.tell_refusal(&outcome),
            _ => Move::Look,
        }
    }

    fn note(&self, record: &Record) -> Note<'_> {
        let command = self.command();
        match record.open().is_some() && record.fingerprint == command.fingerprint {
            true => Note::Delivery {
                subject: Cow::Borrowed(&command.subject),
                source: self.source,
            },
            false => Note::None,
        }
    }

    fn saved_command(&self) -> Option<SavedCommand> {
        Some(SavedCommand::of(self.command(), &self.return_address()))
    }

    fn created_ms(&self, _: &Open) -> Option<u64> {
        self.command().created_ms
    }
}

impl Delivery {
    pub fn new(
        source: Source,
        stamp: Stamp,
        message: Message,
        command: Result<Command, Invalid>,
    ) -> Self {
        Self {
            source,
            stamp,
            message,
            command: command.map(Rc::new).map_err(Box::new),
            asked: Asked::Admission,
            is_barred: false,
            has_looked_again: false,
            journalled_owner: None,
            holds_the_partition: false,
            setbacks: None,
        }
    }

    fn run(&mut self, until_ms: u64, key: &Key, context: &mut Context<'_>) -> Move {
        if self
            .setbacks
            .as_ref()
            .is_some_and(|it| it.failure.is_some())
        {
            self.claim(None, key, context)
        } else if context.partition().backlog > 0 {
            // A duplicate is answered even so.
            match key.has_looked {
                true => self.await_end_of_backlog(context.epoch_number, context),
                false => Move::Look,
            }
        } else if key.is_admitted {
            self.claim(Some(until_ms), key, context)
        } else {
            // A duplicate needs no room at the gateway, so a long wait begins with a look.
            let admit = Action::Admit {
                command: self.command().clone(),
                refused_alone: self.take(|it| &mut it.refused_alone),
                is_brief: !key.has_looked,
            };
            self.ask(Asked::Admission, admit)
        }
    }

    /// With no `send_until_ms` the claim is for saying `failed`. That stays true however long we
    /// stall, because whoever takes the claim over may not send either.
    fn claim(&self, send_until_ms: Option<u64>, key: &Key, context: &mut Context<'_>) -> Move {
        let (claimant, from) = (context.claimant(key.task), context.journal_position(key.id));
        let claim = |until_ms| claimant.claim(self.command(), key.record(), until_ms, from);
        let (record, before_ms) = match send_until_ms {
            Some(until_ms) => (claim(until_ms), until_ms),
            None => (
                claim(claimant.now_ms).without_resend(),
                self.runnable_until_ms(context),
            ),
        };
        let before_ms = Some(before_ms);
        Move::Take { record, before_ms }
    }

    fn take_answer(&mut self, answer: Option<Answer>, key: &Key, context: &Context<'_>) -> Move {
        let least = match answer {
            Some(Answer::NotRun(refusal)) => {
                tracing::debug!(key = %key.id, cause = refusal.cause, "the gateway did not run it");
                let (setbacks, outlook, now_ms) =
                    (self.setbacks(), context.outlook, context.earliest_ms);
                let (since_ms, calls_before) =
                    *(setbacks.first_refusal).get_or_insert((now_ms, outlook.calls.begun));
                setbacks.refusals += 1;
                let is_alone = setbacks.refusals >= REFUSALS_BEFORE_STEPPING_ASIDE
                    && now_ms >= since_ms + STEP_ASIDE_AFTER_MS
                    && (outlook.are_others_behind
                        || (outlook.calls.last_answered > calls_before
                            && !outlook.is_breaker_open));
                setbacks.refused_alone = is_alone.then_some(refusal.cause);
                match is_alone {
                    true => Duration::ZERO,
                    false => refusal
                        .retry_after
                        .unwrap_or_default()
                        .max(Duration::from_millis(
                            100 * 3_u64.pow(setbacks.refusals.min(3) - 1),
                        )),
                }
            }
            Some(answer) => {
                let mut failure = None;
                let next = key.after_call(answer, &mut failure);
                if failure.is_some() {
                    self.setbacks().failure = failure;
                }
                return next;
            }
            None => Duration::from_millis(100),
        };
        self.setbacks().retry_after = Some(least.min(Duration::from_secs(60)));
        Move::Release
    }

    fn step_aside(&mut self, context: &mut Context<'_>) -> Move {
        let cause = self.take(|it| &mut it.cause_to_step_aside);
        let lapses_ms = self.command().execute_before_ms.unwrap_or(u64::MAX);
        let cause = cause.unwrap_or_else(|| "an earlier worker could not send it".into());
        Move::SetAside(cause, self.runnable_until_ms(context).min(lapses_ms))
    }

    fn setbacks(&mut self) -> &mut Setbacks {
        self.setbacks.get_or_insert_default()
    }

    fn take<T: Default>(&mut self, field: impl FnOnce(&mut Setbacks) -> &mut T) -> T {
        (self.setbacks.as_deref_mut()).map_or_else(T::default, |it| std::mem::take(field(it)))
    }

    /// Someone has claimed the key, and may have called. While that worker lives, wait for its
    /// outcome. Once it is gone, take the key over: `KeyMachine::pursue` then resends if the
    /// gateway would recognise the key, looks it up if it can, and otherwise parks it as `unknown`.
    fn contend(&mut self, key: &Key, context: &mut Context<'_>) -> Move {
        let (record, open) = key.open().expect("only an open key is contended");
        let claimant = context.claimant(key.task);
        // Our own, left from an epoch that ended before we could use it.
        if claimant.holds(record) && open.doubt.is_none() {
            return Move::Release;
        }
        // Taken over during a pause, the key would be parked without the calls that could settle it.
        if (open.resend_until_ms > 0 || context.gateway.looks_up) && !context.may_call {
            return WAIT_FOR_HOLDER;
        }
        if let Some(first) = key.before_takeover(context.longest_hold(), WAIT_FOR_HOLDER, context) {
            return first;
        }
        let Some(is_forbidden) = self.was_answered_meanwhile(key, context) else {
            return Move::ReadFloor;
        };
        // A record that the floor forbids vouches for no call. It takes the key over even so, because
        // it may be the only delivery left to say where the final goes.
        let is_runnable = !is_forbidden && context.latest_ms < self.runnable_until_ms(context);
        Move::take(claimant.take_over(record, open, self.saved_command(), is_runnable))
    }

    /// A claim is followed by a look at the floor, and a refusal by a look at the key, so one sees the
    /// other. `None` if that look is due. It is spared unless someone else can have refused the record.
    fn was_answered_meanwhile(&self, key: &Key, context: &mut Context<'_>) -> Option<bool> {
        let tolerance_ms = context.epoch.windows.future_tolerance_ms();
        let was_in_the_future =
            self.command().created_ms > Some(self.arrived_ms(context) + tolerance_ms);
        let moment = key.moment(context);
        let partition = context.partition();
        let is_due =
            (was_in_the_future && !key.has_read_floor) || partition.may_have_a_successor(moment);
        (!is_due).then(|| partition.answered_before(self.source.offset))
    }

    fn await_end_of_backlog(&mut self, epoch: u64, context: &mut Context<'_>) -> Move {
        let partition = self.source.partition;
        context.alert = (self.holds_the_partition).then_some(Alert::Backlog { partition });
        let sleep = Action::Sleep(BACKLOG_CHECK_PERIOD);
        self.ask(Asked::EndOfBacklog(epoch), sleep)
    }

    /// `None` once no rebuild can give the key to this payment.
    fn before_conflict(&mut self, key: &Key, context: &mut Context<'_>) -> Option<Move> {
        let record = key.record()?;
        if record.may_be_outranked(context.epoch_number) {
            let renew = || Move::take(record.renewed(context.epoch_number, context.earliest_ms));
            let first = key.before_takeover(context.longest_hold(), WAIT_FOR_HOLDER, context);
            return Some(first.unwrap_or_else(renew));
        }
        (!self.is_barred || self.journalled_owner != Some(record.key_owner()))
            .then(|| self.bar(key, context))
    }

    /// Bars the delivery, then looks at its key again. The first look may have been at a store that
    /// was replaced, or just before the partition's former owner claimed the key.
    fn bar(&mut self, key: &Key, context: &mut Context<'_>) -> Move {
        match key.record().and_then(Record::evidence) {
            Some(evidence) => self.ask(
                Asked::OwnerJournalled(context.epoch_number),
                context.journal(key.id, &evidence, Note::None),
            ),
            None => self.enter_floor(key, context),
        }
    }

    fn enter_floor(&mut self, key: &Key, context: &mut Context<'_>) -> Move {
        self.journalled_owner = key.record().map(Record::key_owner);
        context.partition().refuse(self.source.offset);
        self.ask(Asked::Bar, Action::SaveFloor(self.source.offset))
    }

    /// Makes sure that the record will never run, before it is told so.
    fn refuse(&mut self, outcome: Outcome, context: &mut Context<'_>) -> Move {
        let offset = self.source.offset;
        if context.partition().finished_before(offset) {
            return self.tell_refusal(&outcome);
        }
        context.partition().refuse(offset);
        self.ask(Asked::Refusal(Box::new(outcome)), Action::SaveFloor(offset))
    }

    fn send_dead_letter(&mut self, outcome: Box<Outcome>, context: &mut Context<'_>) -> Move {
        let (Source { partition, offset }, status) = (self.source, outcome.status);
        tracing::warn!(partition, offset, %status, reason = outcome.reason, "refused");
        if status == Status::Expired {
            return self.tell_refusal(&outcome);
        }
        let letter = dead_letter::message(
            &self.message,
            status,
            outcome.reason.as_deref().unwrap_or_default(),
            self.source,
            context.command_topic,
            self.arrived_ms(context),
        );
        self.ask(Asked::DeadLetter(outcome), Action::DeadLetter(letter))
    }

    fn tell_refusal(&mut self, outcome: &Outcome) -> Move {
        let value = match &self.command {
            Ok(command) => reply::value(&command.subject, outcome),
            Err(_) if reply::is_returned(&self.message) => return Move::Finish(Ending::Done),
            Err(invalid) => reply::invalid_value(invalid),
        };
        self.reply(outcome.status, value, false)
    }

    fn replay(&mut self, outcome: &Outcome, key: &Key, context: &mut Context<'_>) -> Move {
        let (command, windows) = (self.command(), context.epoch.windows);
        if let Some((record, created_ms)) = key.record().zip(command.created_ms)
            && let Some(longer) = record.outliving(created_ms, windows, context.earliest_ms)
        {
            return Move::Restate(longer);
        }
        let waiting = key
            .record()
            .and_then(|it| it.waiting_key(key.id, context.is_ordered, &context.epoch.origin));
        let is_here = |it: &WaitingKey| it.position.source.partition == self.source.partition;
        context.alert = waiting
            .filter(is_here)
            .map(|it| Alert::Waiting(it.into()))
            .or(context.alert.take());
        if key.is_own_doing {
            tracing::debug!(key = %key.id, state = %outcome.status, "stored");
        }
        let value = reply::value(&command.subject, outcome);
        self.reply(outcome.status, value, !key.is_own_doing)
    }

    fn reply(&self, status: Status, value: Bytes, is_replay: bool) -> Move {
        let reply = Reply::new(status, value, self.return_address(), is_replay);
        Move::Ask(Action::Reply(reply))
    }

    fn ask(&mut self, asked: Asked, action: Action) -> Move {
        self.asked = asked;
        Move::Ask(action)
    }

    fn command(&self) -> &Rc<Command> {
        (self.command.as_ref()).expect("an invalid record is refused at once")
    }

    fn return_address(&self) -> ReturnAddress {
        let reference = (self.command.as_ref().ok()).and_then(|it| it.reference.as_deref());
        ReturnAddress::of(&self.message, self.source).with_reference(reference)
    }

    fn arrived_ms(&self, context: &mut Context<'_>) -> u64 {
        let now_ms = context.earliest_ms;
        (context.partition()).arrival_ms(self.source.offset, self.stamp, now_ms)
    }

    fn age(&self, context: &mut Context<'_>) -> Age {
        let (arrived_ms, now_ms) = (self.arrived_ms(context), context.earliest_ms);
        Age::of(self.command(), arrived_ms, context.epoch, now_ms)
    }

    fn runnable_until_ms(&self, context: &mut Context<'_>) -> u64 {
        match self.age(context) {
            Age::Runnable { until_ms } => until_ms,
            _ => 0,
        }
    }

    fn situation<'a>(&self, context: &mut Context<'a>) -> Situation<'a> {
        let offset = self.source.offset;
        // A record is barred before its reply, and another worker may have run it just then. If it
        // has waited so long that its final may have expired, it is a backlog like any other.
        let answered_before = !self.is_barred
            && context.partition().answered_before(offset)
            && (context.partition().finished_before(offset) || self.age(context) != Age::Backlog);
        Situation {
            epoch: context.epoch,
            answered_before,
            arrived_ms: self.arrived_ms(context),
            now_ms: context.earliest_ms,
        }
    }
}
