//! What goes into the machine, and what comes out. Each action is answered by exactly one event.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;

use crate::payment::{Command, KeyId, Message, Outcome, ReturnAddress, Status};
use crate::protocol::scheduler::{Denial, Outlook, Tried, WaitingKey};
use crate::protocol::slot::{Slot, Write};
use crate::protocol::{
    Abilities, Answer, Claimant, Entry, Epoch, FormatError, Lease, Note, Progress, Record,
    SavedCommand, SendRight, millis,
};

pub enum Action {
    /// Gets `Found` or `TooLate`.
    Read(Slot),
    /// Gets `Written`, `Found`, `Full` or `TooLate`.
    Write {
        epoch: u64,
        write: Write,
    },
    /// Gets `Journalled`.
    Journal {
        partition: u32,
        entry: Vec<u8>,
    },
    /// Gets `FirstFinal`.
    FindFirstFinal(Scan),
    /// Gets `Admitted` once the gateway is about to have room. Or it gets `Denied`.
    Admit {
        command: Rc<Command>,
        /// The cause, if the gateway keeps refusing it while others could go on.
        refused_alone: Option<String>,
        is_brief: bool,
    },
    /// Gets `Called`.
    Call {
        command: Rc<Command>,
        right: SendRight,
        is_first: bool,
    },
    /// Gets `Called`, or `TooLate` if the gateway has no room for long.
    Resend {
        saved: Box<SavedCommand>,
        right: SendRight,
        after: Duration,
        someone_waits: bool,
    },
    /// Gets `LookedUp`.
    LookUp {
        saved: Box<SavedCommand>,
        payment_id: Option<String>,
    },
    /// Gets `Done` once a saved floor forbids this offset.
    SaveFloor(u64),
    /// Gets `Done` once Kafka has it, as does a reply.
    DeadLetter(Message),
    Reply(Reply),
    /// Gets `Done`.
    Sleep(Duration),
    /// A value that cannot be read stops the process: taking it for absent would charge again.
    StopUnreadable(Slot, FormatError),
    /// So does a final that the journal acknowledged at this offset, and does not have.
    StopLost(u64),
    Finish(Ending),
}

#[derive(derive_more::Constructor)]
pub struct Reply {
    pub status: Status,
    pub value: Bytes,
    pub to: ReturnAddress,
    pub is_replay: bool,
}

#[derive(derive_more::From)]
pub enum Event {
    /// It also starts a machine.
    Done,
    Written,
    /// What a read found, or what stood in a write's way. It also starts a machine whose record is at hand.
    Found(Option<Bytes>),
    /// The store has no memory for a new value.
    Full,
    /// The epoch ended first. A write may have reached the store of the old one.
    TooLate,
    #[from]
    Journalled(Receipt),
    FirstFinal(Option<Box<Record>>),
    /// It also starts the retry of a waiting key.
    Admitted,
    Denied(Denial),
    /// With no answer, nothing was sent. `sent_ms` is when a send was last allowed.
    Called {
        answer: Option<Answer>,
        sent_ms: u64,
    },
    LookedUp(Option<Outcome>),
}

#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    pub offset: u64,
    /// Kafka's epoch, read after it had acknowledged the entry.
    pub epoch: u64,
}

/// Asks for the first final of one life of a key. There is none before `offsets`.
pub struct Scan {
    /// The key, and the time of its first claim.
    pub life: (KeyId, u64),
    pub offsets: RangeInclusive<u64>,
}

pub enum Ending {
    Done,
    /// The partition was given up while no claim was held. The next worker answers the delivery.
    Unanswered,
    Tried(Tried),
    Resolved(Resolution),
    /// The record that the key had already, which was left alone.
    NotImported(Box<Record>),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Resolution {
    /// The decision stands, and its reply is published.
    Settled(Outcome),
    /// The key has another final, which stands.
    AlreadyFinal(Outcome),
    /// It never ran, or its record has expired.
    NoRecord,
    /// It was to be failed only if it was waiting, and it may have been sent.
    NotWaiting,
    /// A call may still be booked until then.
    TooSoon { until_ms: u64 },
}

/// What a person, or the scheduler, should be told of.
pub enum Alert {
    Waiting(Box<WaitingKey>),
    StoreIsFull,
    Backlog { partition: u32 },
    Contradiction,
}

/// What the process knows at the moment of a step.
pub struct Context<'a> {
    /// The epoch that the store is trusted for.
    pub epoch_number: u64,
    pub epoch: &'a Epoch,
    /// The store's clock shows at least this. For stamping records and for refusing.
    pub earliest_ms: u64,
    /// It shows at most this. For deciding that a send is still allowed.
    pub latest_ms: u64,
    pub worker: u64,
    pub lease: Lease,
    /// For each journal partition, an offset that the next entry cannot come before.
    pub journal_ends: &'a [u64],
    pub command_topic: &'a str,
    pub gateway: Abilities,
    pub outlook: Outlook,
    /// Commands with one record key run one after the other.
    pub is_ordered: bool,
    /// No pause is in force.
    pub may_call: bool,
    pub is_closing: bool,
    /// That of a delivery.
    pub partition: Option<&'a mut Progress>,
    /// The step may set it.
    pub alert: Option<Alert>,
}

impl Context<'_> {
    pub(super) fn partition(&mut self) -> &mut Progress {
        self.partition.as_mut().expect("a delivery has a partition")
    }

    pub(super) fn claimant(&self, task: u64) -> Claimant {
        Claimant {
            worker: self.worker,
            task,
            epoch: self.epoch_number,
            now_ms: self.earliest_ms,
            patience_ms: millis(self.gateway.patience(self.lease.duration)),
            gateway: self.gateway.identity,
            deduplicates_for_ms: self.gateway.deduplicates_for.map(millis),
        }
    }

    /// No live worker needs a key for longer.
    pub(super) fn longest_hold(&self) -> Duration {
        2 * self.gateway.patience(self.lease.duration)
    }

    pub(super) fn journal_position(&self, id: KeyId) -> u64 {
        self.journal_ends[self.epoch.partition_of_key(id) as usize]
    }

    pub(super) fn journal(&self, id: KeyId, record: &Record, note: Note<'_>) -> Action {
        tracing::debug!(key = %id, state = record.stage(), "journalling");
        let record = Cow::Borrowed(record);
        Action::Journal {
            partition: self.epoch.partition_of_key(id),
            entry: Entry::Key { id, record, note }.encode(),
        }
    }
}
