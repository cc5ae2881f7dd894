//! Finds the key of a row that does not name one in full.
//!
//! The row is tried under each of its names in turn, the surest first. Each key says under which names
//! a ledger might list it. A row that several keys could own goes to none of them.

use serde::{Deserialize, Serialize};

use super::survey::id_sort;
use super::{Group, KeyHistory, Row, Tie};
use crate::payment::{Kind, Money, Status, canonical_key};

/// A row's names, in the order in which they are tried.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter)]
pub enum Round {
    OperationId,
    Id,
    /// It ties no row, and only shows whose payment the row acts on.
    Kin,
    Key,
    Reference,
    OtherReference,
    /// The commands that act on the row's parent.
    Target,
    /// The parent itself.
    Parent,
}

impl Round {
    /// Whether the name is the merchant's. The others are the gateway's ids.
    pub fn is_by_text(self) -> bool {
        matches!(self, Self::Key | Self::Reference | Self::OtherReference)
    }

    pub fn name_of(self, row: &Row<'_>, search: &Search) -> Option<Group> {
        let id = Some(row.id).filter(|id| !id.is_empty());
        match self {
            Self::OperationId => {
                (row.operation_id.filter(|it| *it != row.id)).map(Group::of_payment)
            }
            Self::Id => id.map(Group::of_payment),
            Self::Kin => (row.parent_id.filter(|it| *it != row.id)).map(Group::of_payment),
            Self::Key => row.bare_key().map(by_text),
            Self::Reference => row.references[0].map(by_text),
            Self::OtherReference => row.references[1].map(by_text),
            Self::Target => search.target.or(row.parent_id.map(by_target)),
            Self::Parent => row.parent_id.map(Group::of_payment),
        }
    }
}

pub(super) fn by_text(text: &str) -> Group {
    Group::named("text", canonical_key(text.trim()))
}

pub(super) fn by_target(id: &str) -> Group {
    Group::named("target", id)
}

/// A key, as it answers to one name.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Candidate {
    pub key: Group,
    /// `Named` if it has the name only from a row that names it in full.
    pub(super) tie: Tie,
    pub(super) account: Option<Group>,
    pub(super) bare_key: Option<Group>,
    /// The name under which the commands that act on its payment answer.
    pub(super) as_target: Option<Group>,
    /// The payment that it acts on, and the sort of that id.
    pub(super) target: Option<(Group, u64)>,
    /// The same for its own payment, if that is a hold that was granted.
    pub(super) hold: Option<(Group, u64)>,
    pub(super) kind: Kind,
    pub(super) money: Option<Money>,
    pub(super) need: Need,
}

/// How much a key is in need of a row, the least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Need {
    /// It was declined or has failed, so it left no payment.
    None,
    Usual,
    /// It is open, and has no payment id to be found by.
    Open,
}

/// Gives each name that a ledger might have for this key, if it is known: its texts, or else its ids.
pub fn announce(
    key: Group,
    history: &KeyHistory<'_>,
    by_texts: bool,
    mut announce: impl FnMut(Group, &Candidate),
) {
    if !history.is_known() {
        return;
    }
    let (account, bare_key) = history.names();
    let is_a_hold = by_texts && history.kind() == Some(Kind::Authorize) && history.has_succeeded();
    let with_sort = |id| (by_target(id), id_sort(id));
    let candidate = Candidate {
        key,
        tie: Tie::None,
        account: account.filter(|_| by_texts).map(by_account),
        bare_key: bare_key.filter(|_| by_texts).map(by_text),
        as_target: as_target(history).filter(|_| !by_texts),
        target: history.target().map(with_sort),
        hold: history.told_id().filter(|_| is_a_hold).map(with_sort),
        kind: history.kind().unwrap_or(Kind::Custom),
        money: history.money(),
        need: match (history.status(), history.told_id()) {
            (Some(Status::Declined | Status::Failed), _) => Need::None,
            (Some(Status::Unknown | Status::Pending), None) => Need::Open,
            _ => Need::Usual,
        },
    };
    let mut under = |name, tie| announce(name, &Candidate { tie, ..candidate });
    if by_texts {
        bare_key.inspect(|text| under(by_text(text), Tie::BareKey));
        (history.reference()).inspect(|text| under(by_text(text), Tie::Reference));
        return;
    }
    // The same row may come with its key in one file, and without it in another.
    // A hold's row that has been captured is the capture's, which is found through the hold.
    let taken = (history.strays.iter().copied())
        .filter(|row| history.kind() == Some(Kind::Authorize) && row.takes_money());
    let booked = (history.own.rows().chain(taken).flat_map(Row::ids)).map(|id| (id, Tie::Named));
    let mut ids: Vec<_> = (history.payment_ids().map(|id| (id, Tie::Id)).chain(booked)).collect();
    ids.sort_unstable_by_key(|(id, tie)| (*id, *tie == Tie::Named));
    ids.dedup_by_key(|(id, _)| *id);
    for (id, tie) in ids {
        under(Group::of_payment(id), tie);
    }
    if let Some(target) = history.target() {
        under(by_target(target), Tie::Reference);
    }
}

fn as_target(history: &KeyHistory<'_>) -> Option<Group> {
    history.told_id().map(by_target)
}

pub(super) fn by_account(account: &str) -> Group {
    Group::named("account", account)
}

/// The keys that have an id only from a row, though the gateway gave it to another key of their type.
pub fn false_owners<'a>(
    candidates: impl Iterator<Item = &'a Candidate> + Clone,
) -> impl Iterator<Item = Group> {
    let mut is_given = [false; Kind::ALL.len()];
    for candidate in candidates.clone().filter(|it| it.tie == Tie::Id) {
        is_given[candidate.kind as usize] = true;
    }
    candidates
        .filter(move |it| it.tie == Tie::Named && is_given[it.kind as usize])
        .map(|it| it.key)
}

/// What the rounds so far have shown of a row that has no owner yet.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Search {
    /// A key that it is only about, such as the charge of a refund.
    pub(super) fallback: Option<(Group, Tie)>,
    /// That key's payment as payonce knows it, which the ledger may call by another sort of id.
    pub(super) target: Option<Group>,
    /// Several accounts use its bare key, so it is one of theirs.
    pub(super) is_key_shared: bool,
    /// It could be the payment of some key that has one of its names.
    pub(super) is_name_known: bool,
    pub(super) kin: Kin,
}

/// What a row's ids have to do with a key that could not own it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Kin {
    #[default]
    None,
    /// One of its ids, or its parent, is this key's payment.
    Of {
        key: Group,
        as_target: Option<Group>,
    },
    /// Its only id is one that the gateway gave to a command of another type.
    Same,
}

impl Search {
    /// For a row that names this key in full, but is not its payment.
    pub fn from_key(key: Group, history: &KeyHistory<'_>) -> Self {
        Self {
            fallback: history.is_known().then_some((key, Tie::Key)),
            target: as_target(history),
            ..Self::default()
        }
    }

    /// Where the row goes once no round is left. Rows with one unknown key still show a double charge.
    pub fn end(self, row: &Row<'_>) -> (Group, Tie) {
        let sort = (row.needs_a_command(), row.is_refund(), row.is_skipped);
        let apart = || match (row.key_id(), row.bare_key().filter(|_| !self.is_key_shared)) {
            (Some(id), _) => Group::named("key", (sort, id)),
            (None, Some(key)) => Group::named("bare key", (sort, canonical_key(key))),
            (None, None) if row.id.is_empty() => Group::named("row", (sort, row.marks.cells)),
            (None, None) => Group::named("id", (sort, row.id)),
        };
        let tie = if self.is_name_known {
            Tie::Shared
        } else {
            Tie::None
        };
        self.fallback.unwrap_or_else(|| (apart(), tie))
    }
}
