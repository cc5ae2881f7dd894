//! What cannot be told. It is never a finding, and never a pass.

use crate::audit::proof::Obstacle;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    Unanswered,
    OpenKey,
    PendingInLedger,
    ContradictoryRows,
    OutsideLedger,
    TypeNotInLedger,
    UnprovenAbsence,
    UntracedRow,
    UntracedRefund,
    TakenHold,
    Lookalike,
    TimeInDoubt,
    BeforePayonce,
    ReplyMayBeDeleted,
}

impl Gap {
    pub fn text(self) -> &'static str {
        match self {
            Self::Unanswered => "Commands that have not been answered yet",
            Self::OpenKey => "Keys that are still open, as `payonce list` shows",
            Self::PendingInLedger => "Settled payments that the ledger still shows as pending",
            Self::ContradictoryRows => {
                "Keys whose rows may be one payment or two, or a payment that was undone (`--row-type WORD=other` marks a type that is no payment)"
            }
            Self::OutsideLedger => {
                "Payments made outside the ledger's period or at its edge, for which a wider or newer ledger is needed"
            }
            Self::TypeNotInLedger => "Payments of a type that this ledger does not list",
            Self::UnprovenAbsence => {
                "Payments that the ledger lacks, where it has not shown that it would have them"
            }
            Self::UntracedRow => {
                "Ledger rows that cannot be tied to a command, as they have no key or are older than the records that were read"
            }
            Self::TakenHold => {
                "Holds that the ledger shows as captured, with no capture that accounts for it"
            }
            Self::UntracedRefund => {
                "Refunds that no command accounts for, which were made by hand or made twice (`--skip` leaves out those that are known)"
            }
            Self::Lookalike => {
                "Rows outside the range, or labelled as bookkeeping, that have the amount of one of its payments and may be that payment again (`--row-type WORD=other` marks a type that is no payment)"
            }
            Self::TimeInDoubt => {
                "Ledger rows that seem to lie outside the range, in a file whose clock or zone differs from that of known payments (widen the range, or see `--time-zone`)"
            }
            Self::BeforePayonce => {
                "Keys from before payonce took the topic over that have no charge in the ledger"
            }
            Self::ReplyMayBeDeleted => "Commands whose replies may have been deleted",
        }
    }
}

/// For a key that has no row.
impl From<Obstacle> for Gap {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::OutsideLedger => Self::OutsideLedger,
            Obstacle::NotListed => Self::TypeNotInLedger,
            _ => Self::UnprovenAbsence,
        }
    }
}
