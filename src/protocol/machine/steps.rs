//! The steps by which a key is claimed, taken over, released, settled and parked.

use std::time::Duration;

use bytes::Bytes;

use super::party::{Answered, Hold, Key, Move, Party};
use super::{Action, Alert, Context, Ending, Event, Receipt, Reply, Scan};
use crate::payment::{KeyId, Outcome, Source, Status, reply};
use crate::protocol::slot::{self, Expect, Slot};
use crate::protocol::{Answer, Floor, Note, Open, Record, SavedCommand, Seen, Stage, merge};

/// Resends that a delivery waits for. The resolver makes one, and comes back later.
const RESENDS_BEFORE_PARKING: u32 = 5;
const PAUSE_FOR_MEMORY: Duration = Duration::from_millis(500);

/// One party's dealings with one key. It waits for one event at a time.
pub struct KeyMachine {
    party: Box<dyn Party>,
    key: Key,
    step: Step,
    pauses: u32,
    /// Present while a pending reply is sent and recorded.
    ending: Option<Box<Ending>>,
}

/// What the machine is waiting for.
enum Step {
    Claiming(Box<Seen>),
    Confirming,
    Calling,
    JournallingFinal(Box<Seen>),
    /// With the offset of the final's entry.
    Storing(Box<Seen>, u64),
    /// With whom it tells what, and whether that is a replay.
    Replying(Source, Status, bool),

    Starting,
    Waiting,
    Pausing,
    Reading(Slot),
    /// For the record of a waiting key, with its permit in hand.
    Fetching,
    /// With the epoch and the lease's generation before the read.
    ReadingFloor(Slot, (u64, Option<u64>)),
    CheckingTakeover,
    Resending(Box<Pursuit>),
    LookingUp(Box<Outcome>),
    Releasing(Box<Seen>, u64),
    /// With what the store had, and the epoch of that answer.
    JournallingRelease(Option<Box<Seen>>, u64),
    FindingFirstFinal(Box<Seen>, u64),
    SendingPendingReply,
    TellingOfDoubt,
    SendingDeadLetter,
    JournallingToMerge(Box<Record>),
    Merging(Box<Merging>),
    JournallingFirstAgain(Box<Seen>),
}

struct Pursuit {
    saved: SavedCommand,
    standing: Outcome,
    someone_waits: bool,
    resends: u32,
}

/// A journalled record on its way into the store.
#[derive(derive_more::Constructor)]
struct Merging {
    record: Record,
    merged: Seen,
    /// What to journal afterwards, if a late answer has contradicted the record.
    restatement: Option<Record>,
}

impl KeyMachine {
    pub fn step(&mut self, event: Event, context: &mut Context<'_>) -> Action {
        match (std::mem::replace(&mut self.step, Step::Waiting), event) {
            // 1. Claim: the store has taken the claim, so nobody else has the key.
            // 2. Journal it, so that no loss of the store can hide it.
            (Step::Claiming(claim), Event::Written) => self.journal_claim(claim, context),
            // 3. Confirm that no rebuild began meanwhile. Only then may the party act.
            (Step::Confirming, Event::Journalled(receipt)) => self.confirm(receipt, context),
            // 4. Call: the party makes an outcome of the gateway's answer, and concludes.
            (Step::Calling, event) => self.hear(event, context),
            // 5. Journal the outcome. Within a life, the first final in the journal wins.
            (Step::JournallingFinal(settled), Event::Journalled(receipt)) => {
                self.store(settled, receipt, context)
            }
            // 6. Store it. The party now finds a final, as every duplicate will.
            (Step::Storing(settled, _), Event::Written) => self.decide_on(Some(settled), context),
            // 7. Reply. Once Kafka has it, the delivery is finished.
            (Step::Replying(told, status, replayed), _) => {
                tracing::debug!(key = %self.key.id, %status, replayed, "replied");
                self.send_pending_reply(Some(told), Ending::Done, context)
            }
            (step, event) => self.step_aside(step, event, context),
        }
    }

    pub fn new(id: KeyId, task: u64, party: Box<dyn Party>) -> Self {
        Self {
            party,
            key: Key {
                id,
                task,
                ..Key::default()
            },
            step: Step::Starting,
            pauses: 0,
            ending: None,
        }
    }

    pub fn id(&self) -> KeyId {
        self.key.id
    }

    /// Whether it still needs the permit that came with [`Event::Admitted`].
    pub fn is_admitted(&self) -> bool {
        self.key.is_admitted
    }

    /// Whether it could end here, and leave nothing half done.
    pub fn may_be_dropped(&self) -> bool {
        use Step::*;
        let waits = matches!(
            self.step,
            Starting | Waiting | Pausing | Reading(_) | Fetching | ReadingFloor(..)
        );
        waits && self.key.hold.is_none()
    }

    /// Whether its next step must wait until the store is trusted.
    pub fn needs_the_store(&self) -> bool {
        !matches!(self.step, Step::Replying(..) | Step::SendingDeadLetter)
    }

    /// Everything off the straight way.
    fn step_aside(&mut self, step: Step, event: Event, context: &mut Context<'_>) -> Action {
        let id = self.key.id;
        match (step, event) {
            (Step::Starting | Step::TellingOfDoubt, Event::Done) => self.decide(context),
            (Step::Starting, Event::Admitted) => {
                self.key.is_admitted = true;
                self.ask(Step::Fetching, Action::Read(id.0))
            }
            (Step::Fetching, Event::Found(bytes)) => self.decoding(bytes, |this, found| {
                this.key.saw(found);
                this.decide(context)
            }),
            (Step::Fetching, _) => self.ask(Step::Fetching, Action::Read(id.0)),
            (Step::Waiting, Event::Admitted) => {
                self.key.is_admitted = true;
                self.decide(context)
            }
            (Step::Waiting | Step::SendingDeadLetter, event) => self.hear(event, context),
            (Step::Reading(slot), Event::Found(lease)) if slot != id.0 => {
                self.key.holder_has_lease = Some(lease.is_some());
                self.decide(context)
            }
            (Step::Starting | Step::Reading(_) | Step::Claiming(_), Event::Found(bytes)) => {
                self.decoding(bytes, |this, found| this.decide_on(found, context))
            }
            (Step::ReadingFloor(slot, looked_in), Event::Found(bytes)) => {
                match bytes.map(Seen::<Floor>::decode).transpose() {
                    Ok(floor) => context.partition().learn(floor, looked_in),
                    Err(error) => return Action::StopUnreadable(slot, error),
                }
                self.key.has_read_floor = true;
                match self.key.hold {
                    Some(_) => self.act(context),
                    None => self.decide(context),
                }
            }
            (step @ (Step::Reading(slot) | Step::ReadingFloor(slot, _)), _) => {
                self.ask(step, Action::Read(slot))
            }
            (Step::Claiming(_), Event::Full) => {
                context.alert = Some(Alert::StoreIsFull);
                self.make(Move::Pause(PAUSE_FOR_MEMORY, PAUSE_FOR_MEMORY), context)
            }
            (Step::Claiming(_) | Step::Pausing, _) => self.make(Move::Look, context),

            (Step::CheckingTakeover, Event::FirstFinal(first)) => {
                let is_ours = context.claimant(self.key.task).holds(self.key.held().0);
                self.key.is_own_doing |= is_ours && first.is_some();
                match first {
                    // The journal had the outcome already, and the store had missed it.
                    Some(first) => self.merge(*first, None, context),
                    None if is_ours => self.act(context),
                    None => self.make(Move::Look, context),
                }
            }
            (Step::Resending(pursuit), Event::Called { answer, sent_ms }) => {
                self.key.note_send(sent_ms);
                match answer {
                    Some(Answer::Said(outcome)) => self.conclude(outcome, context),
                    // A refusal or rejection of this attempt says nothing of the earlier ones.
                    _ => self.pursue(pursuit, context),
                }
            }
            (Step::Resending(pursuit), _) => self.look_up(*pursuit, context),
            (Step::LookingUp(standing), Event::LookedUp(found)) => {
                self.conclude(found.unwrap_or(*standing), context)
            }

            (Step::Releasing(released, epoch), Event::Written) => {
                self.journal_release(&released.value.clone(), Some(released), epoch, context)
            }
            (Step::Releasing(released, epoch), Event::Found(bytes)) => self
                .decoding(bytes, |this, found| {
                    this.journal_release(&released.value, found, epoch, context)
                }),
            (Step::JournallingRelease(found, epoch), Event::Journalled(receipt))
                if receipt.epoch == epoch =>
            {
                self.decide_on(found, context)
            }
            // A rebuild that began in between has brought the claim back.
            (Step::Releasing(..) | Step::JournallingRelease(..), _) => self.release(context),

            (Step::Storing(settled, offset), _) => self.find_first_final(settled, offset),
            (Step::FindingFirstFinal(ours, offset), Event::FirstFinal(first)) => match first {
                Some(first) => self.settle_by_the_journal(*first, &ours.value, context),
                None => Action::StopLost(offset),
            },
            (Step::SendingPendingReply, _) => self.record_reply(context),
            (Step::JournallingToMerge(record), _) => self.merge(*record, None, context),
            (Step::JournallingFirstAgain(merged), _) => self.decide_on(Some(merged), context),
            (Step::Merging(merging), event) => self.go_on_merging(merging, event, context),
            _ => unreachable!("each action gets one of the events that it names"),
        }
    }

    fn make(&mut self, next: Move, context: &mut Context<'_>) -> Action {
        match next {
            Move::Look => {
                self.key.hold = None;
                self.read(self.key.id.0)
            }
            Move::Pause(least, most) => {
                self.key.hold = None;
                let pause = doubled(5, self.pauses).min(Duration::from_secs(5));
                self.pauses += 1;
                self.ask(Step::Pausing, Action::Sleep(pause.min(most).max(least)))
            }
            Move::ReadLease(worker) => self.read(slot::lease(worker)),
            Move::ReadFloor => {
                let slot = slot::floor(context.partition().number);
                let step = Step::ReadingFloor(slot, self.key.moment(context));
                self.ask(step, Action::Read(slot))
            }
            Move::Take { record, before_ms } => self.claim(record, before_ms, context),
            Move::Release => self.release(context),
            Move::Pursue {
                standing,
                someone_waits,
            } => {
                // It is in doubt already, and must not keep other accounts from claiming.
                self.key.is_admitted = false;
                let saved = self.party.saved_command();
                let saved = saved.or_else(|| self.key.held().1.saved_command().cloned());
                let pursuit = Pursuit {
                    saved: saved.expect("only a key with a command is pursued"),
                    standing,
                    someone_waits,
                    resends: 0,
                };
                self.pursue(Box::new(pursuit), context)
            }
            Move::Conclude(outcome) => self.conclude(outcome, context),
            Move::SetAside(cause, until_ms) => self.set_aside(&cause, until_ms, context),
            Move::Restate(record) => self.journal_and_merge(record, context),
            Move::Ask(action @ Action::Call { .. }) => self.ask(Step::Calling, action),
            Move::Ask(action @ Action::DeadLetter(_)) => self.ask(Step::SendingDeadLetter, action),
            Move::Ask(Action::Reply(reply)) => {
                // A reply waits for others. What is freed before that is still in the processor's cache.
                self.party = Box::new(Answered);
                let (is_own_doing, was_set_aside) = (self.key.is_own_doing, self.key.was_set_aside);
                let has_news = |it: &Seen| was_set_aside || it.value.unsent_reply().is_some();
                (self.key.seen).take_if(|it| !is_own_doing || !has_news(it));
                let step = Step::Replying(reply.to.source, reply.status, reply.is_replay);
                self.ask(step, Action::Reply(reply))
            }
            Move::Ask(action) => self.ask(Step::Waiting, action),
            Move::Finish(ending) => Action::Finish(ending),
            Move::ReplyAndFinish(ending) => self.send_pending_reply(None, ending, context),
        }
    }

    fn ask(&mut self, step: Step, action: Action) -> Action {
        self.step = step;
        action
    }

    fn read(&mut self, slot: Slot) -> Action {
        self.ask(Step::Reading(slot), Action::Read(slot))
    }

    fn decoding(
        &mut self,
        bytes: Option<Bytes>,
        then: impl FnOnce(&mut Self, Option<Box<Seen>>) -> Action,
    ) -> Action {
        match bytes.map(Seen::decode).transpose() {
            Ok(found) => then(self, found.map(Box::new)),
            Err(error) => Action::StopUnreadable(self.key.id.0, error),
        }
    }

    fn decide_on(&mut self, seen: Option<Box<Seen>>, context: &mut Context<'_>) -> Action {
        self.key.saw(seen);
        (self.key.hold, self.key.is_admitted) = (None, false);
        self.decide(context)
    }

    fn decide(&mut self, context: &mut Context<'_>) -> Action {
        if let Some(ending) = self.ending.take() {
            return Action::Finish(*ending);
        }
        let next = self.party.decide(&self.key, context);
        self.key.is_admitted &= matches!(next, Move::Take { .. });
        self.make(next, context)
    }

    fn act(&mut self, context: &mut Context<'_>) -> Action {
        let next = self.party.act(&mut self.key, context);
        self.make(next, context)
    }

    fn hear(&mut self, event: Event, context: &mut Context<'_>) -> Action {
        if let Event::Called { sent_ms, .. } = event {
            self.key.note_send(sent_ms);
        }
        let next = self.party.hear(event, &self.key, context);
        self.make(next, context)
    }

    /// Writes the record in the place of the one that was last seen.
    fn write(&self, record: &Seen, epoch: u64, context: &Context<'_>) -> Action {
        let windows = context.epoch.windows;
        let mut write = record.replacing(self.key.id, self.key.seen.as_deref(), windows);
        // From then on, an empty slot no longer shows that the key is unused.
        if let Some(before_ms) = self.key.hold.and_then(|hold| hold.before_ms)
            && self.key.seen.is_none()
        {
            write.expect = Expect::AbsentBefore(before_ms);
        }
        Action::Write { epoch, write }
    }

    fn claim(&mut self, record: Record, before_ms: Option<u64>, context: &Context<'_>) -> Action {
        self.key.was_set_aside = self.key.open().is_some_and(|(_, open)| open.is_set_aside());
        self.key.hold = Some(Hold {
            epoch: context.epoch_number,
            lease_generation: context.lease.generation(context.earliest_ms),
            before_ms,
            offset: 0,
            sent_ms: 0,
        });
        let claim = Box::new(Seen::new(record));
        let write = self.write(&claim, context.epoch_number, context);
        self.ask(Step::Claiming(claim), write)
    }

    fn journal_claim(&mut self, claim: Box<Seen>, context: &mut Context<'_>) -> Action {
        tracing::debug!(key = %self.key.id, "claimed");
        // The store's answer may have been slow, so that by now it is too late to send.
        let before_ms = self.key.hold.and_then(|hold| hold.before_ms);
        let journal = (before_ms.is_none_or(|before_ms| context.latest_ms < before_ms))
            .then(|| context.journal(self.key.id, &claim.value, self.party.note(&claim.value)));
        self.key.saw(Some(claim));
        match journal {
            Some(journal) => self.ask(Step::Confirming, journal),
            None => self.release(context),
        }
    }

    fn confirm(&mut self, receipt: Receipt, context: &mut Context<'_>) -> Action {
        let hold = self.key.hold.as_mut().expect("it is being claimed");
        hold.offset = receipt.offset;
        let (is_confirmed, may_release) = (receipt.epoch == hold.epoch, hold.before_ms.is_some());
        match self.key.open() {
            _ if !is_confirmed && may_release => self.release(context),
            Some((_, open)) if is_confirmed && open.is_first_try() => self.act(context),
            Some((record, open)) if is_confirmed => {
                tracing::debug!(key = %self.key.id, "took over");
                let scan = Scan {
                    life: (self.key.id, record.version.born_ms),
                    offsets: open.journal_from..=receipt.offset,
                };
                self.ask(Step::CheckingTakeover, Action::FindFirstFinal(scan))
            }
            _ => self.make(Move::Look, context),
        }
    }

    fn release(&mut self, context: &Context<'_>) -> Action {
        let released = self.key.record().and_then(Record::released);
        let released = Box::new(Seen::new(released.expect("only a first try is released")));
        let write = self.write(&released, context.epoch_number, context);
        self.ask(Step::Releasing(released, context.epoch_number), write)
    }

    /// If the key was taken over meanwhile, the takeover outranks this entry.
    fn journal_release(
        &mut self,
        released: &Record,
        found: Option<Box<Seen>>,
        epoch: u64,
        context: &Context<'_>,
    ) -> Action {
        let journal = context.journal(self.key.id, released, Note::None);
        self.ask(Step::JournallingRelease(found, epoch), journal)
    }

    fn pursue(&mut self, mut pursuit: Box<Pursuit>, context: &mut Context<'_>) -> Action {
        let (right, someone_waits) = (self.key.send_right(), pursuit.someone_waits);
        let is_wanted = match someone_waits {
            true => pursuit.resends < RESENDS_BEFORE_PARKING && !context.outlook.is_breaker_open,
            false => pursuit.resends == 0,
        };
        // A first claim's holder is bound by the window only where there is one.
        let may_resend = self.key.held().1.resend_until_ms > 0
            && right.holds(context.lease, context.latest_ms)
            && (context.may_call && !context.is_closing);
        if !is_wanted || !may_resend || context.gateway.only_looks_up(&pursuit.standing) {
            return self.look_up(*pursuit, context);
        }
        let resend = Action::Resend {
            saved: Box::new(pursuit.saved.clone()),
            right,
            after: doubled(50, pursuit.resends),
            someone_waits,
        };
        pursuit.resends += 1;
        self.ask(Step::Resending(pursuit), resend)
    }

    fn look_up(&mut self, pursuit: Pursuit, context: &mut Context<'_>) -> Action {
        if !context.gateway.looks_up {
            return self.conclude(pursuit.standing, context);
        }
        let look_up = Action::LookUp {
            saved: Box::new(pursuit.saved),
            payment_id: pursuit.standing.payment_id.clone(),
        };
        self.ask(Step::LookingUp(Box::new(pursuit.standing)), look_up)
    }

    fn conclude(&mut self, outcome: Outcome, context: &mut Context<'_>) -> Action {
        self.key.is_own_doing = true;
        let (id, (record, open, hold)) = (self.key.id, self.key.held());
        if outcome.status.is_final() {
            let created_ms = self.party.created_ms(open);
            let settled = Seen::new(record.settled(open, outcome, created_ms, context.earliest_ms));
            let journal = context.journal(id, &settled.value, self.party.note(&settled.value));
            return self.ask(Step::JournallingFinal(Box::new(settled)), journal);
        }
        if open.stage() != Some(Stage::Parked) {
            tracing::error!(key = %id, status = %outcome.status, reason = outcome.reason, "parked a key");
        }
        let open = Open {
            journal_from: hold.offset,
            ..open.clone()
        };
        let parked = record.parked(&open, outcome, self.party.saved_command(), hold.sent_ms);
        self.journal_and_merge(parked, context)
    }

    fn set_aside(&mut self, cause: &str, until_ms: u64, context: &Context<'_>) -> Action {
        self.key.is_own_doing = true;
        let (record, open, _) = self.key.held();
        let saved = self
            .party
            .saved_command()
            .expect("only a delivery steps aside");
        self.journal_and_merge(record.set_aside(open, saved, cause, until_ms), context)
    }

    fn store(&mut self, settled: Box<Seen>, receipt: Receipt, context: &Context<'_>) -> Action {
        // A crash can no longer leave the key in doubt.
        self.key.is_admitted = false;
        // Everyone else takes the key over before journalling a final. So if the first claim still
        // stands, in the epoch that it was made in, this final is the first.
        let (claim, open, _) = self.key.held();
        if !open.is_first_try() || receipt.epoch != claim.version.epoch {
            return self.find_first_final(settled, receipt.offset);
        }
        let write = self.write(&settled, receipt.epoch, context);
        self.ask(Step::Storing(settled, receipt.offset), write)
    }

    fn find_first_final(&mut self, ours: Box<Seen>, offset: u64) -> Action {
        let scan = Action::FindFirstFinal(Scan {
            life: (self.key.id, ours.value.version.born_ms),
            offsets: self.key.held().2.offset..=offset,
        });
        self.ask(Step::FindingFirstFinal(ours, offset), scan)
    }

    fn settle_by_the_journal(
        &mut self,
        first: Record,
        ours: &Record,
        context: &mut Context<'_>,
    ) -> Action {
        let mut restatement = None;
        if let Some((first, late)) = first.as_final().zip(ours.as_final())
            && !first.outcome.agrees_with(&late.outcome)
        {
            let (stands, late) = (&first.outcome, &late.outcome);
            tracing::error!(
                key = %self.key.id, stands = %stands.status, late = %late.status, late_payment_id = late.payment_id,
                "a late answer contradicts the final outcome: check this payment at the gateway"
            );
            context.alert = Some(Alert::Contradiction);
            // A rebuild from a checkpoint may see only the late answer, unless the first is said again.
            restatement = Some(ours.replied(first, context.earliest_ms));
        }
        self.merge(first, restatement, context)
    }

    fn send_pending_reply(
        &mut self,
        told: Option<Source>,
        ending: Ending,
        context: &mut Context<'_>,
    ) -> Action {
        let record = self.key.record();
        let Some((settled, unsent)) = record.and_then(|it| it.as_final().zip(it.unsent_reply()))
        else {
            return self.tell_of_doubt(told, ending);
        };
        let status = settled.outcome.status;
        tracing::info!(key = %self.key.id, %status, "settled a key that was open");
        self.ending = Some(Box::new(ending));
        if told == Some(unsent.address.source) {
            return self.record_reply(context);
        }
        let value = reply::value(&unsent.subject, &settled.outcome);
        let reply = Reply::new(status, value, unsent.address.clone(), false);
        self.ask(Step::SendingPendingReply, Action::Reply(reply))
    }

    /// A caller who heard that the key was waiting should learn that it may have been sent. Unlike a
    /// final, this is not said again after a crash.
    fn tell_of_doubt(&mut self, told: Option<Source>, ending: Ending) -> Action {
        let is_news = self.key.was_set_aside && self.key.is_own_doing;
        let open = self.key.open().map(|(_, open)| open);
        let parked = open.filter(|it| is_news && it.holder.is_none() && !it.is_set_aside());
        let news = parked.and_then(|open| open.doubt.as_ref().zip(open.saved_command()));
        let Some((doubt, saved)) = news.filter(|(_, it)| told != Some(it.address.source)) else {
            return Action::Finish(ending);
        };
        let value = reply::value(&saved.subject, &doubt.outcome);
        let reply = Reply::new(doubt.outcome.status, value, saved.address.clone(), false);
        self.ending = Some(Box::new(ending));
        self.ask(Step::TellingOfDoubt, Action::Reply(reply))
    }

    /// Retries count from now.
    fn record_reply(&mut self, context: &Context<'_>) -> Action {
        let replied = |it: &Record| Some(it.replied(it.as_final()?, context.earliest_ms));
        let replied = self.key.record().and_then(replied);
        self.journal_and_merge(replied.expect("only a final has a pending reply"), context)
    }

    fn journal_and_merge(&mut self, record: Record, context: &Context<'_>) -> Action {
        let journal = context.journal(self.key.id, &record, Note::None);
        self.ask(Step::JournallingToMerge(Box::new(record)), journal)
    }

    /// The record that was last seen is only a guess at what the store has.
    fn merge(
        &mut self,
        record: Record,
        restatement: Option<Record>,
        context: &Context<'_>,
    ) -> Action {
        self.key.hold = None;
        let merged = Seen::new(match self.key.record() {
            Some(there) => merge(there.clone(), record.clone()),
            None => record.clone(),
        });
        let write = self.write(&merged, context.epoch_number, context);
        let merging = Merging::new(record, merged, restatement);
        self.ask(Step::Merging(Box::new(merging)), write)
    }

    fn go_on_merging(
        &mut self,
        merging: Box<Merging>,
        event: Event,
        context: &mut Context<'_>,
    ) -> Action {
        match event {
            Event::Written => {
                let is_unsent = merging.merged.value.unsent_reply().is_some();
                let merged = Box::new(merging.merged);
                let Some(restatement) = merging.restatement.filter(|_| !is_unsent) else {
                    return self.decide_on(Some(merged), context);
                };
                let journal = context.journal(self.key.id, &restatement, Note::None);
                self.ask(Step::JournallingFirstAgain(merged), journal)
            }
            Event::Found(bytes) => self.decoding(bytes, |this, found| {
                this.key.saw(found);
                this.merge(merging.record, merging.restatement, context)
            }),
            Event::Full => {
                context.alert = Some(Alert::StoreIsFull);
                self.ask(Step::Merging(merging), Action::Sleep(PAUSE_FOR_MEMORY))
            }
            _ => self.merge(merging.record, merging.restatement, context),
        }
    }
}

fn doubled(first_ms: u64, times: u32) -> Duration {
    Duration::from_millis(first_ms << times.min(16))
}
