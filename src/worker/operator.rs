//! What a person can decide about an open key. It goes through the same steps as a worker's writes.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::sleep;

use super::outbox::Outbox;
use super::settle::Takeover;
use crate::kafka::Publisher;
use crate::keys::{KeyRepository, Seen};
use crate::payment::{KeyId, Outcome, Status};
use crate::protocol::{Claimant, EARLIER_CONSUMER, Note, Open, Record, millis};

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
    /// The gateway refused a request. A resend of it may still be on its way, and succeed.
    Declined {
        lands_within: Duration,
        /// By the settings. A takeover may have wiped from the record that the key could be resent.
        gateway_takes_resends: bool,
    },
}

#[derive(Debug, PartialEq, Eq)]
pub enum Resolution {
    /// The decision stands, and its reply is published.
    Settled(Outcome),
    /// The key has another final, which stands.
    AlreadyFinal(Outcome),
    /// It never ran, or its record has expired.
    NoRecord,
    /// A call may still be booked until then.
    TooSoon { until_ms: u64 },
}

/// An operator's access to open keys. The books must be kept.
pub struct Operator {
    keys: Rc<KeyRepository>,
    outbox: Rc<Outbox>,
}

impl Operator {
    pub fn new(repository: Rc<KeyRepository>, publisher: Rc<dyn Publisher>) -> Self {
        Self {
            outbox: Outbox::start(publisher, &repository, || false),
            keys: repository,
        }
    }

    /// Waits while a live worker holds the key, as its call may yet bring the answer.
    pub async fn resolve(&self, id: KeyId, decision: &Decision) -> Resolution {
        self.resolve_if(id, decision, |_| true).await
    }

    /// A record that `is_meant` turns down counts as none.
    pub async fn resolve_if(
        &self,
        id: KeyId,
        decision: &Decision,
        is_meant: impl Fn(&Record) -> bool,
    ) -> Resolution {
        let repository = &self.keys;
        let note = || Note::Operator {
            who: decision.who.clone(),
            reason: decision.reason.clone(),
        };
        let mut seen = repository.read::<Record>(id.0).await;
        loop {
            let current = repository.trusted().await;
            let Some(known) = seen.filter(|seen| is_meant(&seen.value)) else {
                return Resolution::NoRecord;
            };
            let Some(open) = known.value.open() else {
                return self.finish(id, known, &decision.finding).await;
            };
            let claimant = Claimant {
                worker: repository.worker_id,
                task: 0,
                epoch: current.number,
                now_ms: repository.clock.earliest_ms(),
                patience_ms: 0,
                gateway: 0,
                deduplicates_for_ms: None,
            };
            if let Some(lands_within) = decision.finding.wait_for(open) {
                let until_ms = open.last_send_ms() + millis(lands_within);
                if claimant.now_ms < until_ms {
                    return Resolution::TooSoon { until_ms };
                }
            }
            seen = if claimant.holds(&known.value)
                || repository.holder_is_gone(open, LONGEST_HOLD).await
            {
                let takeover = claimant
                    .take_over(&known.value, open, None, false)
                    .without_resend();
                let created_ms = open.saved_command().and_then(|saved| saved.created_ms);
                match repository
                    .take_over(&current, id, &known, takeover, note())
                    .await
                {
                    Takeover::Held(held) => {
                        let outcome = decision.finding.outcome(&held.standing_outcome());
                        Some(
                            repository
                                .settle(*held, outcome, created_ms, note(), ())
                                .await,
                        )
                    }
                    Takeover::Settled(seen) => Some(seen),
                    Takeover::Lost => repository.read(id.0).await,
                }
            } else {
                sleep(Duration::from_millis(100)).await;
                repository.read(id.0).await
            };
        }
    }

    async fn finish(&self, id: KeyId, seen: Seen, finding: &Finding) -> Resolution {
        let Some(outcome) = seen.value.as_final().map(|settled| settled.outcome.clone()) else {
            return Resolution::NoRecord;
        };
        self.keys.pay(&self.outbox, id, seen, None).await;
        self.outbox.await_copies().await;
        if outcome == finding.outcome(&outcome) {
            Resolution::Settled(outcome)
        } else {
            Resolution::AlreadyFinal(outcome)
        }
    }
}

/// No live holder keeps a key this long under sane timeouts.
const LONGEST_HOLD: Duration = Duration::from_mins(5);

impl Finding {
    /// How long after the key's last send a call may land and make this finding false.
    fn wait_for(&self, open: &Open) -> Option<Duration> {
        match *self {
            Self::Charged { .. } => None,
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
            Self::NotCharged { .. } => {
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
