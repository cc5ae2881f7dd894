//! Records an outcome from before payonce: the steps of a delivery, without the call and the reply.

use std::rc::Rc;

use super::party::{Key, Move, Party};
use super::{Context, Ending};
use crate::payment::{Command, Fingerprint, Outcome, ReturnAddress, Source};
use crate::protocol::{
    Claimant, EARLIER_CONSUMER, Note, Open, PendingReply, Record, SavedCommand, State,
};

pub struct Import {
    pub command: Rc<Command>,
    pub outcome: Outcome,
    pub who: String,
    pub reason: String,
}

impl Party for Import {
    fn decide(&mut self, key: &Key, context: &mut Context<'_>) -> Move {
        let claimant = Claimant {
            gateway: EARLIER_CONSUMER,
            ..context.claimant(key.task)
        };
        let standing = Standing::of(key.record(), self.command.fingerprint, &self.outcome);
        match (standing, key.record()) {
            (Standing::Agrees, _) if key.is_own_doing => Move::Finish(Ending::Done),
            // A claim whose epoch ended is not released: a retry could run in the gap.
            (Standing::Free, released) | (_, released @ None) => {
                let from = context.journal_position(key.id);
                Move::take(claimant.claim(&self.command, released, claimant.now_ms, from))
            }
            (Standing::Begun, Some(record)) if let Some(open) = record.open() => (key
                .before_takeover_by_hand(context))
            .unwrap_or_else(|| Move::take(claimant.take_over(record, open, None, false))),
            (_, Some(record)) => Move::Finish(Ending::NotImported(Box::new(record.clone()))),
        }
    }

    fn act(&mut self, key: &mut Key, context: &mut Context<'_>) -> Move {
        // The earlier consumer's call may still be on its way.
        key.note_send(context.latest_ms);
        Move::Conclude(self.outcome.clone())
    }

    fn note(&self, record: &Record) -> Note<'_> {
        record.open().map_or(Note::None, |_| Note::Import {
            subject: Box::new(self.command.subject.clone()),
            who: self.who.clone(),
            reason: self.reason.clone(),
        })
    }

    fn saved_command(&self) -> Option<SavedCommand> {
        let address = ReturnAddress {
            source: Source::NOWHERE,
            key: Some(self.command.subject.record_key()),
            headers: Vec::new(),
        };
        Some(SavedCommand::of(&self.command, &address))
    }

    fn created_ms(&self, _: &Open) -> Option<u64> {
        None
    }
}

/// How a key's record compares with an imported outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Nothing has run under the key.
    Free,
    /// An import has claimed the key, and is still at work or was cut short.
    Begun,
    Agrees,
    OtherPayment,
    OtherOutcome,
}

impl Standing {
    pub fn of(record: Option<&Record>, fingerprint: Fingerprint, outcome: &Outcome) -> Self {
        let Some(record) = record else {
            return Self::Free;
        };
        let agrees = match &record.state {
            State::Released => return Self::Free,
            _ if record.fingerprint != fingerprint => return Self::OtherPayment,
            State::Open(open) if open.gateway != EARLIER_CONSUMER => false,
            State::Open(open) if !open.was_parked() => return Self::Begun,
            State::Open(_) => !outcome.status.is_final(),
            // An imported doubt that was settled since has had a reply to send.
            State::Final(settled) if !outcome.status.is_final() => {
                settled.pending_reply != PendingReply::None
            }
            State::Final(settled) => settled.outcome.agrees_with(outcome),
        };
        if agrees {
            Self::Agrees
        } else {
            Self::OtherOutcome
        }
    }
}
