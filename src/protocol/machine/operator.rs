//! A person's decision on an open key. It waits while a live worker holds the key, as its call may
//! yet bring the answer.

use std::time::Duration;

use super::party::{Key, Move, Party};
use super::{Context, Ending, Resolution};
use crate::payment::{Outcome, Status};
use crate::protocol::{EARLIER_CONSUMER, Note, Open, Record, millis};

pub struct Operator {
    pub decision: Decision,
    /// If the decision was made on one state of the key, any other counts as no record.
    pub judged: Option<Judged>,
}

#[derive(Clone, Copy)]
pub struct Judged {
    born_ms: u64,
    last_send_ms: u64,
}

impl Judged {
    pub fn of(record: &Record) -> Self {
        Self {
            born_ms: record.version.born_ms,
            last_send_ms: record.open().map_or(0, Open::last_send_ms),
        }
    }
}

pub struct Decision {
    pub finding: Finding,
    pub who: String,
    pub reason: String,
}

pub enum Finding {
    Charged {
        payment_id: String,
    },
    /// Believed only once no request can still be on its way.
    NotCharged {
        lands_within: Duration,
    },
    /// Nobody has looked at the gateway, so it holds only for a key that is still waiting.
    NeverSent,
    /// The gateway refused a request. A resend of it may still be on its way, and succeed.
    Declined {
        lands_within: Duration,
        /// By the settings. A takeover may have wiped from the record that the key could be resent.
        gateway_takes_resends: bool,
    },
}

impl Party for Operator {
    fn decide(&mut self, key: &Key, context: &mut Context<'_>) -> Move {
        if !key.has_looked {
            return Move::Look;
        }
        let (finding, record) = (&self.decision.finding, key.record());
        let record = record.filter(|record| self.is_meant(record));
        if let Some(settled) = record.and_then(Record::as_final) {
            let outcome = settled.outcome.clone();
            let resolution = match outcome == finding.outcome(&outcome) {
                true => Resolution::Settled(outcome),
                false => Resolution::AlreadyFinal(outcome),
            };
            return Move::ReplyAndFinish(Ending::Resolved(resolution));
        }
        let Some((record, open)) = record.and(key.open()) else {
            return Move::Finish(Ending::Resolved(Resolution::NoRecord));
        };
        if matches!(finding, Finding::NeverSent) && open.waiting_until_ms().is_none() {
            // A try that is under way may put it back.
            let wait = (key.before_takeover_by_hand(context)).filter(|_| open.is_set_aside());
            return wait.unwrap_or(Move::Finish(Ending::Resolved(Resolution::NotWaiting)));
        }
        let until_ms = (finding.wait_for(open)).map(|wait| open.last_send_ms() + millis(wait));
        if let Some(until_ms) = until_ms.filter(|until_ms| context.earliest_ms < *until_ms) {
            return Move::Finish(Ending::Resolved(Resolution::TooSoon { until_ms }));
        }
        key.before_takeover_by_hand(context).unwrap_or_else(|| {
            let takeover = (context.claimant(key.task)).take_over(record, open, None, false);
            Move::take(takeover.without_resend())
        })
    }

    fn act(&mut self, key: &mut Key, _: &mut Context<'_>) -> Move {
        Move::Conclude(self.decision.finding.outcome(&key.standing_outcome()))
    }

    fn note(&self, _: &Record) -> Note<'_> {
        Note::Operator {
            who: self.decision.who.clone(),
            reason: self.decision.reason.clone(),
        }
    }
}

impl Operator {
    /// A ledger's silence says nothing of a call that was made after the key was judged.
    fn is_meant(&self, record: &Record) -> bool {
        let is_charged = matches!(self.decision.finding, Finding::Charged { .. });
        self.judged.is_none_or(|judged| {
            let now = Judged::of(record);
            now.born_ms == judged.born_ms && (is_charged || now.last_send_ms <= judged.last_send_ms)
        })
    }
}

impl Finding {
    /// How long after the key's last send a call may land and make this finding false.
    fn wait_for(&self, open: &Open) -> Option<Duration> {
        match *self {
            Self::Charged { .. } | Self::NeverSent => None,
            Self::NotCharged { lands_within } => Some(lands_within),
            Self::Declined {
                lands_within,
                gateway_takes_resends,
            } => {
                let may_be_resent = gateway_takes_resends
                    || open.resend_until_ms > 0
                    || open.gateway == EARLIER_CONSUMER;
                may_be_resent.then_some(lands_within)
            }
        }
    }

    /// Who decided and why stays in the journal: a reply may reach a customer.
    fn outcome(&self, standing: &Outcome) -> Outcome {
        match self {
            Self::Charged { payment_id } => Outcome {
                payment_id: Some(payment_id.clone()),
                ..Outcome::because(
                    Status::Succeeded,
                    "an operator found the payment at the gateway",
                )
            },
            Self::NotCharged { .. } | Self::NeverSent => {
                Outcome::because(Status::Failed, "an operator found that it was not done")
            }
            Self::Declined { .. } => Outcome {
                payment_id: standing.payment_id.clone(),
                ..Outcome::because(
                    Status::Declined,
                    "an operator found that the gateway declined it",
                )
            },
        }
    }
}
