//! One try to send a waiting key. Its machine starts with the permit for it.

use std::rc::Rc;

use super::party::{Key, Move, Party};
use super::{Action, Context, Ending, Event};
use crate::payment::Outcome;
use crate::protocol::scheduler::Tried;
use crate::protocol::{Answer, Open};

pub struct Retry {
    /// It was refused for long, while others of its account went through.
    is_last_try: bool,
    tried: Tried,
    /// Why the command cannot run, once that is known.
    failure: Option<Outcome>,
}

impl Retry {
    pub fn new(is_last_try: bool) -> Self {
        Self {
            is_last_try,
            tried: Tried::NotSent,
            failure: None,
        }
    }
}

impl Party for Retry {
    fn decide(&mut self, key: &Key, context: &mut Context<'_>) -> Move {
        let gone = Ending::Tried(Tried::Gone);
        // One that was taken over keeps its place until it is parked, as a flush may undo the takeover.
        let has_a_place = |open: &Open| open.is_set_aside() || open.holder.is_some();
        let Some((record, open)) = key.open().filter(|(_, open)| has_a_place(open)) else {
            return match key.is_own_doing {
                true => Move::ReplyAndFinish(gone),
                false => Move::Finish(gone),
            };
        };
        let claimant = context.claimant(key.task);
        // The resolver looks after a key whose holder is gone.
        let until_ms = (record.may_run_until_ms(context.epoch.windows))
            .filter(|_| open.holder.is_none() || claimant.holds(record));
        match until_ms {
            Some(until_ms) if self.failure.is_some() || until_ms <= context.earliest_ms => {
                Move::take(claimant.take_over(record, open, None, false))
            }
            Some(until_ms) if key.is_admitted && context.partition().lets_calls_begin() => {
                Move::Take {
                    record: claimant.resume(
                        record,
                        open,
                        until_ms,
                        context.journal_position(key.id),
                    ),
                    before_ms: Some(until_ms),
                }
            }
            _ => Move::Finish(Ending::Tried(self.tried)),
        }
    }

    fn act(&mut self, key: &mut Key, _: &mut Context<'_>) -> Move {
        match (key.lapsed_outcome(), key.held().1.saved_command()) {
            (None, Some(saved)) => Move::Ask(Action::Call {
                command: Rc::new(saved.command(key.id, key.held().0.fingerprint)),
                right: key.send_right(),
                is_first: false,
            }),
            (lapsed, _) => Move::Conclude(self.failure.take().or(lapsed).expect("it waits")),
        }
    }

    fn hear(&mut self, event: Event, key: &Key, _: &mut Context<'_>) -> Move {
        let Event::Called {
            answer: Some(answer),
            ..
        } = event
        else {
            return Move::Release;
        };
        if let Answer::NotRun(refusal) = &answer {
            let may_be_the_command = refusal.may_be_the_command;
            if !(self.is_last_try && may_be_the_command) {
                self.tried = Tried::Refused { may_be_the_command };
                return Move::Release;
            }
        }
        key.after_call(answer, &mut self.failure)
    }
}
