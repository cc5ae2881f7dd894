//! One round of looking after a key that no delivery waits for: ask the gateway again, send a reply
//! that is pending, fail a key that has waited too long, or keep the key's journal entry young.

use super::party::{Key, Move, Party};
use super::{Action, Context, Ending, Event};
use crate::payment::Outcome;
use crate::protocol::{Open, Record, Windows};

const LONGEST_PAUSE_MS: u64 = 10 * 60 * 1000;

/// Its machine starts with the record that a walk of the store has met.
#[derive(Default)]
pub struct Resolver {
    has_looked_up: bool,
    /// What a lookup found, if that is news.
    found: Option<Outcome>,
    may_resend: bool,
    has_read_again: bool,
    has_tried_takeover: bool,
}

impl Resolver {
    /// A claim is its delivery's business, unless no delivery ever comes.
    pub fn looks_after(record: &Record, windows: Windows, now_ms: u64) -> bool {
        record
            .open()
            .is_none_or(|open| match record.may_run_until_ms(windows) {
                // Until then it is the business of its partition's worker.
                Some(until_ms) => until_ms <= now_ms,
                None => !open.awaits_delivery() || is_stale(open, windows, now_ms),
            })
    }

    /// The older a key, the longer the pause between two rounds.
    pub fn next_round_ms(born_ms: u64, windows: Windows, now_ms: u64) -> u64 {
        let longest_ms = LONGEST_PAUSE_MS.min(windows.checkpoint_period_ms());
        now_ms + (now_ms.saturating_sub(born_ms) / 8).min(longest_ms)
    }
}

impl Party for Resolver {
    fn decide(&mut self, key: &Key, context: &mut Context<'_>) -> Move {
        const DONE: Move = Move::Finish(Ending::Done);
        if key.is_own_doing || self.has_read_again {
            return Move::ReplyAndFinish(Ending::Done);
        } else if self.has_tried_takeover {
            return DONE;
        }
        let Some((record, open)) = key.open() else {
            // The walk's copy may be old, and a second reply would be noise.
            self.has_read_again = true;
            return Move::Look;
        };
        if let Some(first) = key.before_takeover(context.longest_hold(), DONE, context) {
            return first;
        }
        let claimant = context.claimant(key.task);
        if let Some(until_ms) = record.may_run_until_ms(context.epoch.windows) {
            self.has_tried_takeover = true;
            return match until_ms <= claimant.now_ms {
                true => Move::take(claimant.take_over(record, open, None, false)),
                false => DONE,
            };
        }
        let standing = open.doubt.as_ref().map(|doubt| &doubt.outcome);
        if let Some(saved) = open.saved_command()
            && context.gateway.looks_up
            && !std::mem::replace(&mut self.has_looked_up, true)
        {
            return Move::Ask(Action::LookUp {
                saved: Box::new(saved.clone()),
                payment_id: standing.and_then(|outcome| outcome.payment_id.clone()),
            });
        }
        self.found.take_if(|found| Some(&*found) == standing);
        self.may_resend = open.saved_command().is_some()
            && !standing.is_some_and(|standing| context.gateway.only_looks_up(standing))
            && context.may_call
            && claimant.now_ms < claimant.may_resend_until_ms(record);
        self.has_tried_takeover = self.found.is_some()
            || self.may_resend
            || open.holder.is_some()
            || is_stale(open, context.epoch.windows, claimant.now_ms);
        match self.has_tried_takeover {
            true => Move::take(claimant.take_over(record, open, None, false)),
            false => DONE,
        }
    }

    fn act(&mut self, key: &mut Key, _: &mut Context<'_>) -> Move {
        match self.found.take().or_else(|| key.lapsed_outcome()) {
            None if self.may_resend => Move::Pursue {
                standing: key.standing_outcome(),
                someone_waits: false,
            },
            found => Move::Conclude(found.unwrap_or_else(|| key.standing_outcome())),
        }
    }

    fn hear(&mut self, event: Event, key: &Key, context: &mut Context<'_>) -> Move {
        if let Event::LookedUp(found) = event {
            self.found = found;
        }
        self.decide(key, context)
    }
}

/// Whether the key's latest entry is holding checkpoints back.
fn is_stale(open: &Open, windows: Windows, now_ms: u64) -> bool {
    now_ms >= open.changed_ms + windows.checkpoint_period_ms()
}
