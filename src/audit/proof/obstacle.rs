//! Why a ledger proves nothing about a key.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    #[error("no delivery has parked it, so its amount is not known")]
    NotParked,
    #[error("the ledger has more than one payment for it")]
    SeveralCharges,
    #[error("the ledger names another payment than the gateway did")]
    OtherPayment,
    #[error("rows with its payment's id contradict each other")]
    ContradictoryRows,
    #[error("the ledger has another amount or currency")]
    WrongAmount,
    #[error("the ledger has it as pending")]
    Pending,
    #[error("its row is older than its first call: check --time-zone")]
    OlderRow,
    #[error("its hold has ended, and nothing shows whether it was granted")]
    EndedHold,
    #[error("a row may be its own, but cannot be tied to it")]
    UnclearRow,
    #[error("the gateway has acknowledged it, so only a row can say how it ended")]
    Acknowledged,
    #[error("it was imported, so nothing says when its call was, or under which name")]
    Imported,
    #[error("the ledger lacks it, and --not-charged was not given")]
    NotInLedger,
    #[error("a call may still be booked (gateway.lands_within)")]
    TooSoon,
    #[error("the ledger disagrees with the payments that payonce knows")]
    MisreadLedger,
    #[error("the ledger lacks or misstates other payments: `payonce verify` names them")]
    IncompleteLedger,
    // A file is tried for these in order, so a later one says more.
    #[error("this ledger need not list a command of its type: add an export that has such rows")]
    NotListed,
    #[error("a settlement report lists a payment only once it has settled")]
    OnlySettled,
    #[error(
        "the ledger has no known payment of its account and currency to show that it is read rightly"
    )]
    UnprovenLedger,
    #[error("the ledger's period does not cover its calls: see --ledger-from and --ledger-to")]
    OutsideLedger,
    #[error(
        "it may show only in the row of the payment that it acts on: export from that payment until now, as one file"
    )]
    ParentNotListed,
}

pub(super) fn require(is_met: bool, otherwise: Obstacle) -> Result<(), Obstacle> {
    is_met.then_some(()).ok_or(otherwise)
}
