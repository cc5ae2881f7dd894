//! What each source says about a key, in the form in which it is grouped.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::{Row, Tie};
use crate::payment::{Fingerprint, KeyId, Kind, Money, Source, Status};

#[derive(Serialize, Deserialize)]
pub enum Fact<'a> {
    #[serde(borrow)]
    Delivered(Delivered<'a>),
    Journalled(Journalled<'a>),
    Replied(Replied<'a>),
    /// Boxed, since it is twice as large as the rest and most facts are not rows.
    Booked(Box<Row<'a>>, Tie),
    /// A row has one of this key's names, but could not be tied to it.
    Mentioned {
        may_be_its_payment: bool,
    },
    /// The key is open in the store, and is to be settled if the ledger allows.
    Open(OpenKey<'a>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Delivered<'a> {
    pub source: Source,
    /// Zero if the record has no timestamp.
    pub arrived_ms: u64,
    pub seen: Seen,
    pub account: Option<&'a str>,
    pub key: Option<&'a str>,
    /// Absent if the record is no valid command.
    pub asked: Option<Asked<'a>>,
}

impl<'a> Delivered<'a> {
    /// Its account and reference.
    pub fn order(&self) -> Option<(&'a str, &'a str)> {
        self.account.zip(self.asked?.reference)
    }
}

/// Where a command was found.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Seen {
    InRange,
    OutOfRange,
    /// In the journal or the store, which tell of commands that the topic may have lost.
    InRecord,
    /// It ran before payonce did.
    InImport,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Asked<'a> {
    pub fingerprint: Fingerprint,
    pub kind: Kind,
    pub money: Option<Money>,
    pub reference: Option<&'a str>,
    /// The payment that it captures, cancels or refunds.
    pub target: Option<&'a str>,
}

/// A final of a key, or an open state: then its status is `unknown` or `pending`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Journalled<'a> {
    /// It names the key's life.
    pub born_ms: u64,
    /// For a final, when it was settled. Otherwise when a call may last have been begun.
    pub until_ms: u64,
    pub fingerprint: Fingerprint,
    pub status: Status,
    pub payment_id: Option<&'a str>,
}

/// A final reply.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Replied<'a> {
    /// Its own place in the reply topic.
    pub place: Source,
    pub at_ms: u64,
    pub value_hash: [u8; 8],
    pub status: Status,
    pub payment_id: Option<&'a str>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct OpenKey<'a> {
    /// Its place among the keys that are to be settled.
    pub place: usize,
    /// Whether a delivery has parked it, so that a reply can be sent.
    pub is_parked: bool,
    pub is_imported: bool,
    #[serde(borrow)]
    pub state: Journalled<'a>,
}

/// What facts are grouped by: a key, or some other name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Group(pub [u8; 16]);

impl Group {
    /// `what` keeps the sorts of name apart. The seeds are random, so nobody can aim at a collision.
    pub fn named(what: &str, name: impl Hash) -> Self {
        static HALVES: LazyLock<[RandomState; 2]> = LazyLock::new(Default::default);
        let [high, low] = HALVES.each_ref().map(|half| half.hash_one((what, &name)));
        Self((u128::from(high) << 64 | u128::from(low)).to_le_bytes())
    }

    pub fn of_payment(id: &str) -> Self {
        Self::named("payment", id)
    }
}

impl From<KeyId> for Group {
    fn from(id: KeyId) -> Self {
        Self(id.0)
    }
}
