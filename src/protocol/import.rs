//! What to do with an outcome from before payonce, given its key's record.

use super::{PendingReply, Record, State};
use crate::payment::{Fingerprint, Outcome};

/// In the place of a gateway's identity. It is no worker's, so nobody may send the key.
pub const EARLIER_CONSUMER: u64 = u64::MAX;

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
            // An imported doubt that was settled since has owed a reply.
            State::Final(settled) if !outcome.status.is_final() => {
                settled.pending_reply != PendingReply::None
            }
            State::Final(settled) => {
                (settled.outcome.status, &settled.outcome.payment_id)
                    == (outcome.status, &outcome.payment_id)
            }
        };
        if agrees {
            Self::Agrees
        } else {
            Self::OtherOutcome
        }
    }
}
