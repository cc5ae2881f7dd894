//! Whoever drives the machine: what they know of the key, and the moves that they can make.

use std::time::Duration;

use super::{Action, Context, Ending, Event};
use crate::payment::{KeyId, Outcome, Status};
use crate::protocol::{Answer, Note, Open, Record, Refusal, SavedCommand, Seen, SendRight};

pub trait Party {
    /// The next move while it holds nothing. Every other move leads back here.
    fn decide(&mut self, key: &Key, context: &mut Context<'_>) -> Move;

    /// The next move once its claim or takeover is journalled and confirmed.
    fn act(&mut self, key: &mut Key, context: &mut Context<'_>) -> Move {
        self.decide(key, context)
    }

    /// The next move after the answer to its own `Move::Ask`.
    fn hear(&mut self, _: Event, key: &Key, context: &mut Context<'_>) -> Move {
        self.decide(key, context)
    }

    /// What the journal says of it beside this claim, takeover or final.
    fn note(&self, _: &Record) -> Note<'_> {
        Note::None
    }

    /// The command, if it has one of its own.
    fn saved_command(&self) -> Option<SavedCommand> {
        None
    }

    /// When the command was made. Its final lives long enough for retries of that date.
    fn created_ms(&self, open: &Open) -> Option<u64> {
        open.saved_command()?.created_ms
    }
}

/// Stands in for a delivery once its reply is on its way.
pub struct Answered;

impl Party for Answered {
    fn decide(&mut self, _: &Key, _: &mut Context<'_>) -> Move {
        Move::Finish(Ending::Done)
    }
}

pub enum Move {
    /// Read the key's record.
    Look,
    /// Sleep, for longer each time within these bounds, and then look.
    Pause(Duration, Duration),
    ReadLease(u64),
    ReadFloor,
    /// Put this claim or takeover in the place of the record, journal it, and confirm its epoch.
    /// A claim with `before_ms` is released unless it is stored by then and confirmed.
    Take {
        record: Record,
        before_ms: Option<u64>,
    },
    /// Give up a first try that sent nothing.
    Release,
    /// Resend and look up as far as the gateway allows, and then conclude with the best outcome known.
    Pursue {
        standing: Outcome,
        someone_waits: bool,
    },
    /// Settle the held key, or park it if the outcome is no final.
    Conclude(Outcome),
    /// Park the held key unsent, for this cause. It may run until then.
    SetAside(String, u64),
    /// Journal and store a final again, with the outcome that it had.
    Restate(Record),
    /// A reply is a delivery's last move.
    Ask(Action),
    Finish(Ending),
    /// First send the reply that the final still has pending.
    ReplyAndFinish(Ending),
}

#[derive(Default)]
pub struct Key {
    pub id: KeyId,
    /// Tells this machine's claims from those of the process's others.
    pub task: u64,
    /// The record when it was last seen. Before the first look it is guessed to be absent.
    pub seen: Option<Box<Seen>>,
    pub has_looked: bool,
    /// These two were read since the record was last seen.
    pub holder_has_lease: Option<bool>,
    pub has_read_floor: bool,
    /// It may make one claim. That bounds the keys that a crash can leave in doubt.
    pub is_admitted: bool,
    /// Present from the write of a claim or takeover until its end.
    pub hold: Option<Hold>,
    /// This machine has stored the key's outcome.
    pub is_own_doing: bool,
    /// This machine took the key from among the waiting, and its caller has heard nothing since.
    pub was_set_aside: bool,
}

#[derive(Clone, Copy)]
pub struct Hold {
    pub epoch: u64,
    pub lease_generation: Option<u64>,
    pub before_ms: Option<u64>,
    /// Of its journal entry. No final of this life comes before it.
    pub offset: u64,
    /// When a send was last allowed.
    pub sent_ms: u64,
}

impl Key {
    pub fn saw(&mut self, seen: Option<Box<Seen>>) {
        (self.seen, self.has_looked) = (seen, true);
        (self.holder_has_lease, self.has_read_floor) = (None, false);
    }

    pub fn note_send(&mut self, sent_ms: u64) {
        if let Some(hold) = &mut self.hold {
            hold.sent_ms = hold.sent_ms.max(sent_ms);
        }
    }

    /// The epoch and the lease's generation in which the key was taken, or would be now.
    pub fn moment(&self, context: &Context<'_>) -> (u64, Option<u64>) {
        match self.hold {
            Some(hold) => (hold.epoch, hold.lease_generation),
            None => (
                context.epoch_number,
                context.lease.generation(context.earliest_ms),
            ),
        }
    }

    pub fn record(&self) -> Option<&Record> {
        self.seen.as_ref().map(|seen| &seen.value)
    }

    pub fn open(&self) -> Option<(&Record, &Open)> {
        let record = self.record()?;
        Some((record, record.open()?))
    }

    pub fn held(&self) -> (&Record, &Open, Hold) {
        let ((record, open), hold) = self.open().zip(self.hold).expect("a held key is open");
        (record, open, hold)
    }

    pub fn send_right(&self) -> SendRight {
        let (_, open, hold) = self.held();
        SendRight {
            until_ms: open.holder.map_or(0, |holder| holder.send_by_ms),
            lease_generation: hold.lease_generation,
        }
    }

    /// What was known when the key was taken over.
    pub fn standing_outcome(&self) -> Outcome {
        let doubt = self.held().1.doubt.as_ref();
        doubt.expect("a takeover records its doubt").outcome.clone()
    }

    /// For a waiting key that was taken over, which leaves it no time to run.
    pub fn lapsed_outcome(&self) -> Option<Outcome> {
        let reason =
            "it waited until execute_before or keys.max_age had passed, and was never sent";
        (self.held().1.waiting_until_ms()).map(|_| Outcome::because(Status::Failed, reason))
    }

    /// The move after a first try, where a refusal means that the command is to blame. It may leave
    /// in `failure` what the key must be settled with once it is released and taken again.
    pub fn after_call(&self, answer: Answer, failure: &mut Option<Outcome>) -> Move {
        let failed = match answer {
            Answer::Said(outcome) => return Move::Conclude(outcome),
            Answer::Doubt(cause) => {
                return Move::Pursue {
                    standing: Outcome::because(Status::Unknown, cause),
                    someone_waits: true,
                };
            }
            Answer::Rejected(outcome) => outcome,
            Answer::Unfit(cause) => Outcome::because(Status::Failed, cause),
            Answer::NotRun(Refusal { cause, .. }) => {
                let reason = format!("the gateway keeps refusing this command: {cause}");
                Outcome::because(Status::Failed, reason)
            }
        };
        // That our call did not run says nothing of a resend by someone who took the key over. A
        // release loses to any takeover, and if it stands the key fails under a claim of its own.
        if self.held().1.resend_until_ms > 0 {
            *failure = Some(failed);
            return Move::Release;
        }
        Move::Conclude(failed)
    }

    /// The move to make before the key may be taken from its holder, which is `wait` while that one
    /// lives. No live holder needs it for longer than `longest_hold`.
    pub fn before_takeover(
        &self,
        longest_hold: Duration,
        wait: Move,
        context: &Context<'_>,
    ) -> Option<Move> {
        let (_, open) = self.open()?;
        let holder = open.holder?;
        let has_lease = match self.holder_has_lease {
            _ if (holder.worker, holder.task) == (context.worker, self.task) => return None,
            _ if holder.worker == context.worker => true,
            Some(has_lease) => has_lease,
            None => return Some(Move::ReadLease(holder.worker)),
        };
        // A claim can outlive its machine, if the store applied it long after a timeout.
        let held_for = Duration::from_millis(context.earliest_ms.saturating_sub(open.changed_ms));
        let is_gone = (!has_lease || held_for > longest_hold)
            && context.lease.may_judge_others(context.earliest_ms);
        (!is_gone).then_some(wait)
    }

    /// For a person's command, which knows nothing of the workers' timeouts.
    pub fn before_takeover_by_hand(&self, context: &Context<'_>) -> Option<Move> {
        let pause = Duration::from_millis(100);
        self.before_takeover(Duration::from_mins(5), Move::Pause(pause, pause), context)
    }
}

impl Move {
    pub fn take(record: Record) -> Self {
        Self::Take {
            record,
            before_ms: None,
        }
    }
}
