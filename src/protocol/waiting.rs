//! A key whose command was set aside unsent.
//!
//! ```text
//! absent --claim for no gateway--> waiting --resume--> sending --answer--> final
//!                                   |   \--never sent--/   \--doubt--> parked
//!                                   \--takeover, which ends its time to run--> failed
//! ```
//!
//! Only the holder of a sending key can put it back. That loses to any takeover, as a release does.

use super::scheduler::{Position, WaitingKey, lane_of};
use super::{Claimant, Doubt, Open, Origin, Record, SavedCommand, Stage, State, Windows};
use crate::payment::{Command, KeyId, Outcome, Status};

/// In the place of a gateway's identity, while all who have held a new key meant to set it aside.
/// If they die it is in no doubt, and its delivery sets it aside after all.
pub const NO_GATEWAY: u64 = u64::MAX - 1;

const PREAMBLE: &str = "waiting to be sent: ";

impl Claimant {
    pub fn claim_to_set_aside(
        self,
        command: &Command,
        released: Option<&Record>,
        from: u64,
    ) -> Record {
        let claimant = Self {
            gateway: NO_GATEWAY,
            deduplicates_for_ms: None,
            ..self
        };
        claimant.claim(command, released, 0, from)
    }

    /// Takes a waiting key in order to send it. The gateway's window begins now.
    pub fn resume(&self, record: &Record, open: &Open, until_ms: u64, journal_from: u64) -> Record {
        let resend_until_ms = self.resend_until_ms(self.now_ms).map(|ms| ms.min(until_ms));
        Record {
            version: record.version.next_in(self.epoch),
            state: State::Open(Open {
                holder: Some(self.holder(resend_until_ms.unwrap_or(until_ms))),
                changed_ms: self.now_ms,
                journal_from,
                gateway: self.gateway,
                resend_until_ms: resend_until_ms.unwrap_or(0),
                doubt: open.doubt_at(Stage::Sending { until_ms }),
            }),
            ..*record
        }
    }
}

impl Open {
    pub fn stage(&self) -> Option<Stage> {
        self.doubt.as_ref().map(|doubt| doubt.stage)
    }

    /// Present if it is waiting, and so was never sent.
    pub fn waiting_until_ms(&self) -> Option<u64> {
        match self.stage()? {
            Stage::Waiting { until_ms } => Some(until_ms),
            _ => None,
        }
    }

    /// Whether it is waiting, or may be put back to wait.
    pub fn is_set_aside(&self) -> bool {
        matches!(
            self.stage(),
            Some(Stage::Waiting { .. } | Stage::Sending { .. })
        )
    }

    pub fn is_to_be_set_aside(&self) -> bool {
        self.gateway == NO_GATEWAY && !self.was_parked()
    }

    /// Whether nobody before its holder can have sent it, or can still settle it.
    pub fn is_first_try(&self) -> bool {
        matches!(self.stage(), None | Some(Stage::Sending { .. }))
    }

    /// After its holder found that it had sent nothing.
    pub(super) fn put_back(&self, until_ms: u64) -> Self {
        Self {
            holder: None,
            resend_until_ms: 0,
            doubt: self.doubt_at(Stage::Waiting { until_ms }),
            ..*self
        }
    }

    fn doubt_at(&self, stage: Stage) -> Option<Box<Doubt>> {
        let mut doubt = self.doubt.clone()?;
        doubt.stage = stage;
        Some(doubt)
    }
}

impl Record {
    /// The record after the holder of a claim for no gateway has made sure that it may run.
    pub fn set_aside(&self, open: &Open, saved: SavedCommand, cause: &str, until_ms: u64) -> Self {
        let outcome = Outcome::because(Status::Pending, format!("{PREAMBLE}{cause}"));
        let mut record = self.parked(open, outcome, Some(saved), 0);
        if let State::Open(open) = &mut record.state {
            *open = open.put_back(until_ms);
        }
        record
    }

    /// Present if it is waiting. Windows that were shortened since bind it too: a stalled worker's
    /// entry may make it look so again, once its final has expired.
    pub fn may_run_until_ms(&self, windows: Windows) -> Option<u64> {
        let until_ms = self.open()?.waiting_until_ms()?;
        Some(until_ms.min(self.version.born_ms + windows.max_age_ms))
    }

    /// What the scheduler needs to know of it, if it is set aside.
    pub fn waiting_key(&self, id: KeyId, is_ordered: bool, origin: &Origin) -> Option<WaitingKey> {
        let doubt = self.open().filter(|it| it.is_set_aside())?.doubt.as_ref()?;
        let SavedCommand {
            subject,
            body,
            address,
            ..
        } = doubt.saved.as_ref()?;
        let record_key = address.key.as_deref().filter(|_| is_ordered);
        // An earlier command topic may have had more partitions, and its keys go before this one's.
        let mut source = address.source;
        match self.version.born_ms < origin.at_ms {
            true => source.partition %= origin.floors.len().max(1) as u32,
            false => source.offset |= 1 << 63,
        }
        Some(WaitingKey {
            id,
            account: subject.account.clone(),
            cause: doubt
                .outcome
                .reason
                .as_deref()?
                .trim_start_matches(PREAMBLE)
                .into(),
            position: Position {
                source,
                lane: record_key.map(lane_of),
            },
            size_bytes: body.len() + address.size_bytes(),
        })
    }
}
