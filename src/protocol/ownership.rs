//! What makes sure that a key stays with one payment, before another is told `conflict`.

use super::{Claimant, Open, Record, State};
use crate::payment::Fingerprint;

/// A worker that has no lease, so that anyone may take a key from it.
const NOBODY: u64 = 0;

impl Record {
    /// The payment that has the key, and the epoch of its claim.
    pub(super) fn key_owner(&self) -> (Fingerprint, u64) {
        (self.fingerprint, self.version.epoch)
    }

    /// Whether a rebuild may yet give the key to another payment. A record that was never confirmed
    /// may have been missing from a later epoch, and a claim made there may still reach the journal.
    pub fn may_be_outranked(&self, epoch: u64) -> bool {
        let was_confirmed = match &self.state {
            State::Open(open) => open.was_parked(),
            State::Released => false,
            State::Final(_) => true,
        };
        !was_confirmed && self.version.epoch < epoch
    }

    /// The same owner, in a version that outranks all of earlier epochs. An open key looks as if
    /// someone had taken it over and died, so its own delivery still decides on a resend.
    pub fn renewed(&self, epoch: u64, now_ms: u64) -> Self {
        let Some(open) = self.open() else {
            let mut renewed = self.clone();
            renewed.version = self.version.next_in(epoch);
            return renewed;
        };
        let nobody = Claimant {
            worker: NOBODY,
            task: 0,
            epoch,
            now_ms,
            patience_ms: 0,
            gateway: open.gateway,
            deduplicates_for_ms: None,
        };
        nobody.take_over(self, open, None, true)
    }

    /// What to journal before a `conflict` rests on this record, which the journal may not have yet.
    /// A first claim is left to its owner: a release of the same version names the payment, and loses to it.
    pub fn evidence(&self) -> Option<Self> {
        match &self.state {
            State::Final(_) | State::Open(Open { holder: None, .. }) => None,
            State::Open(Open { doubt: Some(_), .. }) => Some(self.clone()),
            State::Open(_) | State::Released => Some(Self {
                state: State::Released,
                ..*self
            }),
        }
    }
}
