//! A key's record, and the ways it can change.
//!
//! ```text
//! absent, released --claim--> claimed --answer--> final
//!                                |  \--never sent--> released
//!                                |--doubt--> parked <--> taken over --answer--> final
//!                                \--owner gone--------------^
//! ```

use bytes::Bytes;
use derive_more::Constructor;
use serde::{Deserialize, Serialize};

use super::format::are_plausible;
use super::{NO_GATEWAY, Stored, Windows};
use crate::payment::{Command, Fingerprint, KeyId, Outcome, ReturnAddress, Status, Subject};

/// In the place of a gateway's identity. It is no worker's, so nobody may send the key.
pub const EARLIER_CONSUMER: u64 = u64::MAX;
const WORKER_STOPPED: &str = "its worker stopped before the gateway's answer was recorded";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub fingerprint: Fingerprint,
    pub version: Version,
    pub state: State,
}

impl Stored for Record {
    fn format_version(&self) -> u8 {
        1 + u8::from(self.open().is_some_and(Open::is_set_aside))
    }

    /// Times that come from a command are not judged: a producer must not make a record unreadable.
    fn is_sound(&self) -> bool {
        let is_state_sound = match &self.state {
            State::Open(open) => {
                are_plausible([open.changed_ms, open.last_send_ms()])
                    && (open.doubt.as_ref()).is_none_or(|doubt| !doubt.outcome.status.is_final())
                    && (!open.is_set_aside() || open.saved_command().is_some())
            }
            State::Released => true,
            State::Final(settled) => settled.outcome.status.is_final(),
        };
        is_state_sound && are_plausible([self.version.born_ms]) && self.version.sequence < u32::MAX
    }
}

/// The order of the fields is the order in which records win a merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version {
    /// The epoch of the latest claim or takeover.
    pub epoch: u64,
    /// The time of the claim that began this life of the key. It also names that life.
    pub born_ms: u64,
    pub sequence: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Open(Open),
    /// The claim's owner knows that it sent nothing.
    Released,
    Final(Final),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Open {
    pub holder: Option<Holder>,
    /// The time of the latest claim or takeover.
    pub changed_ms: u64,
    /// No final of this life, and not this version's own entry, lies before this journal offset.
    pub journal_from: u64,
    /// The identity of the gateway that the first claim was for.
    pub gateway: u64,
    /// Until then that gateway would recognise the key. Zero if it never would.
    pub resend_until_ms: u64,
    /// Absent only under the first claim.
    pub doubt: Option<Box<Doubt>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Constructor)]
pub struct Holder {
    pub worker: u64,
    /// Tells a worker's tasks apart, so that one whose answer was lost knows its own claim.
    pub task: u64,
    /// The holder begins no send after this.
    pub send_by_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Doubt {
    /// `unknown` or `pending`.
    pub outcome: Outcome,
    pub stage: Stage,
    /// No earlier holder began a send after this.
    pub last_send_ms: u64,
    /// Absent if no delivery has met the key since its first owner vanished.
    pub saved: Option<SavedCommand>,
}

/// The first two are stored as the `bool` that format 1 has here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Unparked,
    /// The outcome has been journalled, and may be told.
    Parked,
    /// Parked, and never sent. It may be sent until then.
    Waiting {
        until_ms: u64,
    },
    /// Its holder took it while it was waiting, and may have sent it.
    Sending {
        until_ms: u64,
    },
}

/// What it takes to settle a key and reply, once its delivery is gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedCommand {
    pub subject: Subject,
    pub body: Bytes,
    pub created_ms: Option<u64>,
    pub address: ReturnAddress,
}

impl SavedCommand {
    pub fn of(command: &Command, address: &ReturnAddress) -> Self {
        Self {
            subject: command.subject.clone(),
            body: command.body.clone(),
            created_ms: command.created_ms,
            address: address.clone(),
        }
    }

    /// With all that a call needs of it.
    pub fn command(&self, id: KeyId, fingerprint: Fingerprint) -> Command {
        Command {
            id,
            fingerprint,
            subject: self.subject.clone(),
            body: self.body.clone(),
            reference: None,
            created_ms: self.created_ms,
            original_ms: None,
            execute_before_ms: None,
            objection: None,
        }
    }

    pub fn reference(&self) -> Option<String> {
        Command::text_in(&self.body, "reference")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Constructor)]
pub struct Final {
    pub outcome: Outcome,
    /// How long after its birth the record's lifetime starts to run.
    pub aging_after_ms: u64,
    pub pending_reply: PendingReply,
}

/// Whether someone who was told `unknown` or `pending` still waits for this outcome.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PendingReply {
    None,
    Unsent(Box<UnsentReply>),
    /// Written only by someone who has read the journal, so this is the life's first final.
    Sent,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnsentReply {
    pub subject: Subject,
    pub address: ReturnAddress,
    pub journal_from: u64,
}

/// Who is about to claim a key or take it over, and what they know.
#[derive(Clone, Copy, Debug)]
pub struct Claimant {
    pub worker: u64,
    pub task: u64,
    pub epoch: u64,
    pub now_ms: u64,
    /// How long a claim may wait for a gateway slot.
    pub patience_ms: u64,
    pub gateway: u64,
    pub deduplicates_for_ms: Option<u64>,
}

impl Claimant {
    /// Half the window is margin: for a frozen process, a slow network, and a gateway that books late.
    pub(super) fn resend_until_ms(&self, born_ms: u64) -> Option<u64> {
        self.deduplicates_for_ms
            .map(|window_ms| born_ms + window_ms / 2)
    }

    pub(super) fn holder(&self, limit_ms: u64) -> Holder {
        let send_by_ms = limit_ms.min(self.now_ms + self.patience_ms);
        Holder::new(self.worker, self.task, send_by_ms)
    }

    pub fn holds(&self, record: &Record) -> bool {
        record
            .holder()
            .is_some_and(|holder| (holder.worker, holder.task) == (self.worker, self.task))
    }

    /// Until when this claimant may send an open key again.
    pub fn may_resend_until_ms(&self, record: &Record) -> u64 {
        match record.open() {
            Some(open) if open.gateway == self.gateway => {
                let own_limit_ms = self.resend_until_ms(record.version.born_ms).unwrap_or(0);
                open.resend_until_ms.min(own_limit_ms)
            }
            _ => 0,
        }
    }

    /// The first claim of a key that is absent or `released`.
    pub fn claim(
        &self,
        command: &Command,
        released: Option<&Record>,
        runnable_until_ms: u64,
        journal_from: u64,
    ) -> Record {
        // It must outrank the release, even if our clock lags the releaser's.
        let born_ms = released.map_or(self.now_ms, |record| {
            self.now_ms.max(record.version.born_ms + 1)
        });
        let lapses_ms = command.execute_before_ms.unwrap_or(u64::MAX);
        let resend_until_ms = self
            .resend_until_ms(born_ms)
            .map(|until_ms| until_ms.min(lapses_ms));
        // The window binds the first send too: someone may have taken the key over and sent it first.
        let limit_ms = runnable_until_ms.min(resend_until_ms.unwrap_or(lapses_ms));
        Record {
            fingerprint: command.fingerprint,
            version: Version {
                epoch: self.epoch,
                born_ms,
                sequence: 0,
            },
            state: State::Open(Open {
                holder: Some(self.holder(limit_ms)),
                changed_ms: self.now_ms,
                journal_from,
                gateway: self.gateway,
                resend_until_ms: resend_until_ms.unwrap_or(0),
                doubt: None,
            }),
        }
    }

    /// Takes an open key from whoever has it, or from nobody. `runnable` says that the command could
    /// be claimed now if it had no record.
    pub fn take_over(
        &self,
        record: &Record,
        open: &Open,
        saved: Option<SavedCommand>,
        runnable: bool,
    ) -> Record {
        // A first claim that was slow to reach the store may have found an earlier run's record
        // expired. Its owner would have noticed and released it; we can only tell by the age.
        // And a takeover may have reached the journal only after its delivery was refused.
        let vouched = open.was_parked() || runnable;
        let resend_until_ms = if vouched { open.resend_until_ms } else { 0 };
        let limit_ms = self.may_resend_until_ms(record).min(resend_until_ms);
        let mut doubt = open.doubt_or(WORKER_STOPPED);
        match doubt.stage {
            // Its taker may stall and then fail it, so nobody may send it from now on.
            Stage::Waiting { .. } => doubt.stage = Stage::Waiting { until_ms: 0 },
            Stage::Sending { .. } => {
                doubt.outcome = Outcome::because(Status::Unknown, WORKER_STOPPED);
                doubt.stage = Stage::Parked;
            }
            Stage::Unparked | Stage::Parked => {}
        }
        let is_disowned = open.gateway == NO_GATEWAY && !runnable;
        if doubt.saved.is_none() && saved.is_some() {
            // The journal does not have this command yet.
            (doubt.saved, doubt.stage) = (saved, Stage::Unparked);
        }
        doubt.last_send_ms = open.last_send_ms();
        Record {
            version: record.version.next_in(self.epoch),
            state: State::Open(Open {
                holder: Some(self.holder(limit_ms)),
                changed_ms: self.now_ms,
                gateway: if is_disowned { 0 } else { open.gateway },
                resend_until_ms,
                doubt: Some(doubt),
                ..*open
            }),
            ..*record
        }
    }
}

impl Version {
    pub(super) fn next_in(mut self, epoch: u64) -> Self {
        (self.epoch, self.sequence) = (epoch, self.sequence + 1);
        self
    }
}

impl Open {
    /// `claimed`, `waiting`, `unknown` or `pending`.
    pub fn status(&self) -> &'static str {
        match self.doubt.as_ref().filter(|_| !self.is_first_try()) {
            None => "claimed",
            Some(_) if self.is_set_aside() => "waiting",
            Some(doubt) => doubt.outcome.status.as_str(),
        }
    }

    /// The latest time at which anyone may have begun, or may yet begin, a send.
    pub fn last_send_ms(&self) -> u64 {
        let earlier_ms = self.doubt.as_ref().map_or(0, |doubt| doubt.last_send_ms);
        earlier_ms.max(self.holder.map_or(0, |holder| holder.send_by_ms))
    }

    /// Only a holder whose epoch was confirmed parks a key, so every trusted store since has known it.
    pub(super) fn was_parked(&self) -> bool {
        self.stage().is_some_and(|stage| stage != Stage::Unparked)
    }

    /// Whether to leave the key to its delivery, which alone can vouch for a send.
    pub fn awaits_delivery(&self) -> bool {
        self.doubt.is_none()
            || (!self.was_parked() && self.resend_until_ms > 0)
            || self.is_to_be_set_aside()
    }

    pub fn saved_command(&self) -> Option<&SavedCommand> {
        self.doubt.as_ref()?.saved.as_ref()
    }

    pub(super) fn pending_reply(&self) -> PendingReply {
        self.saved_command().map_or(PendingReply::None, |saved| {
            PendingReply::Unsent(Box::new(UnsentReply {
                subject: saved.subject.clone(),
                // An import, or an earlier release, parks a key with the reference only in its body.
                address: (saved.address.clone()).with_reference(saved.reference().as_deref()),
                journal_from: self.journal_from,
            }))
        })
    }

    fn doubt_or(&self, reason: &str) -> Box<Doubt> {
        self.doubt.clone().unwrap_or_else(|| {
            let outcome = Outcome::because(Status::Unknown, reason);
            Box::new(Doubt {
                outcome,
                stage: Stage::Unparked,
                last_send_ms: 0,
                saved: None,
            })
        })
    }
}

impl Record {
    pub fn open(&self) -> Option<&Open> {
        match &self.state {
            State::Open(open) => Some(open),
            _ => None,
        }
    }

    /// One word for the logs.
    pub fn stage(&self) -> &'static str {
        match &self.state {
            State::Open(open) => open.status(),
            State::Released => "released",
            State::Final(settled) => settled.outcome.status.as_str(),
        }
    }

    pub fn as_final(&self) -> Option<&Final> {
        match &self.state {
            State::Final(settled) => Some(settled),
            _ => None,
        }
    }

    pub fn holder(&self) -> Option<Holder> {
        self.open()?.holder
    }

    /// The `unknown` or `pending` that may be told. It promises a final reply, so the journal must have
    /// the saved command, and every rebuild must find it.
    pub fn standing(&self, windows: Windows, now_ms: u64) -> Option<&Outcome> {
        let open = self.open()?;
        let doubt = open.doubt.as_ref()?;
        // A stalled holder may park a key that others have settled. Once that final has expired, the
        // key looks open, though checkpoints have passed it by. Only a finished takeover rules that out.
        let known_open_ms = match open.holder {
            Some(_) => self.version.born_ms,
            None => self.version.born_ms.max(open.changed_ms),
        };
        let is_surely_open = now_ms < known_open_ms.saturating_add(windows.lifetime_ms());
        (open.was_parked() && !open.is_first_try() && doubt.saved.is_some() && is_surely_open)
            .then_some(&doubt.outcome)
    }

    pub fn unsent_reply(&self) -> Option<&UnsentReply> {
        match &self.as_final()?.pending_reply {
            PendingReply::Unsent(unsent) => Some(unsent),
            _ => None,
        }
    }

    /// The record after its holder found that it had sent nothing. A takeover cannot be released,
    /// as an earlier holder may have sent.
    pub fn released(&self) -> Option<Self> {
        let open = self.open()?;
        let state = match open.stage() {
            None => State::Released,
            Some(Stage::Sending { until_ms }) => State::Open(open.put_back(until_ms)),
            Some(_) => return None,
        };
        Some(Self {
            version: self.version.next_in(self.version.epoch),
            state,
            ..*self
        })
    }

    /// A claim or takeover whose holder means to say that no money moved. Whoever takes the key from
    /// a stalled holder must not send it, or the holder's final might land first and be false.
    pub fn without_resend(mut self) -> Self {
        if let State::Open(open) = &mut self.state {
            open.resend_until_ms = 0;
        }
        self
    }

    /// The record after its holder gave up for now. `sent_ms` is when the holder last began a send.
    pub fn parked(
        &self,
        open: &Open,
        outcome: Outcome,
        saved: Option<SavedCommand>,
        sent_ms: u64,
    ) -> Self {
        let earlier = open.doubt_or("");
        let last_send_ms = earlier.last_send_ms.max(sent_ms);
        let doubt = Doubt {
            outcome,
            stage: Stage::Parked,
            last_send_ms,
            saved: earlier.saved.or(saved),
        };
        Self {
            version: self.version.next_in(self.version.epoch),
            state: State::Open(Open {
                holder: None,
                doubt: Some(Box::new(doubt)),
                ..*open
            }),
            ..*self
        }
    }

    /// The record after its holder learned the final outcome.
    pub fn settled(
        &self,
        open: &Open,
        outcome: Outcome,
        created_ms: Option<u64>,
        now_ms: u64,
    ) -> Self {
        let aging_from_ms = now_ms.max(created_ms.unwrap_or(0));
        let aging_after_ms = aging_from_ms.saturating_sub(self.version.born_ms);
        let state = State::Final(Final::new(outcome, aging_after_ms, open.pending_reply()));
        Self { state, ..*self }
    }

    /// The record after its outcome was told. Retries count from then.
    pub fn replied(&self, settled: &Final, now_ms: u64) -> Self {
        let age_ms = now_ms.saturating_sub(self.version.born_ms);
        let (outcome, aging_after_ms) =
            (settled.outcome.clone(), settled.aging_after_ms.max(age_ms));
        let state = State::Final(Final::new(outcome, aging_after_ms, PendingReply::Sent));
        Self { state, ..*self }
    }

    /// Where the journal entries begin that a rebuild needs for this record, if it never expires.
    pub fn needs_journal_from(&self) -> Option<u64> {
        self.open()
            .map(|open| open.journal_from)
            .or(self.unsent_reply().map(|unsent| unsent.journal_from))
    }

    /// For a record that is about to be written to a journal which has none of its history.
    pub fn move_to_journal(&mut self, offset: u64) {
        match &mut self.state {
            State::Open(open) => open.journal_from = offset,
            State::Final(Final {
                pending_reply: PendingReply::Unsent(unsent),
                ..
            }) => unsent.journal_from = offset,
            State::Final(_) | State::Released => {}
        }
    }

    /// The final with a longer life, if a duplicate with this date would outlive it and so run again.
    pub fn outliving(&self, created_ms: u64, windows: Windows, now_ms: u64) -> Option<Self> {
        let is_plausible = created_ms <= now_ms + windows.future_tolerance_ms();
        let is_outlived =
            is_plausible && self.expires_ms(windows)? < created_ms + windows.max_age_ms;
        let settled = self.as_final().filter(|_| is_outlived)?;
        Some(self.replied(settled, created_ms))
    }

    pub fn expires_ms(&self, windows: Windows) -> Option<u64> {
        let aging_after_ms = self.as_final().map_or(0, |settled| settled.aging_after_ms);
        let expires_ms =
            (self.version.born_ms + windows.lifetime_ms()).saturating_add(aging_after_ms);
        self.needs_journal_from().is_none().then_some(expires_ms)
    }
}
