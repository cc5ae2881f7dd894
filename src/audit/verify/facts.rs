//! What each source says about a key, in the form in which it is spilled.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::audit::ledger::LedgerRow;
use crate::payment::{Fingerprint, KeyId, Kind, Money, Source, Status};

#[derive(Serialize, Deserialize)]
pub enum Fact<'a> {
    #[serde(borrow)]
    Delivered(Delivered<'a>),
    Journalled(Journalled<'a>),
    Replied(Replied<'a>),
    Booked(LedgerRow<'a>),
    /// The key, which ran before payonce did.
    Imported(&'a str),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Delivered<'a> {
    pub source: Source,
    /// Zero if the record has no timestamp.
    pub arrived_ms: u64,
    pub in_range: bool,
    pub account: Option<&'a str>,
    pub key: Option<&'a str>,
    /// Absent if the record is no valid command.
    pub payment: Option<Payment<'a>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Payment<'a> {
    pub fingerprint: Fingerprint,
    pub kind: Kind,
    pub money: Option<Money>,
    pub reference: Option<&'a str>,
}

/// One life of a key, as its entries merge. Its status is `unknown` while it is open.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Journalled<'a> {
    pub born_ms: u64,
    pub settled_ms: u64,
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

/// The group of a key's facts.
pub fn group_of(id: KeyId) -> u128 {
    u128::from_le_bytes(id.0)
}

/// The group of anything else, such as a payment id. `what` keeps such groups apart. The seeds are
/// random, so nobody can aim at a collision.
pub fn group_named(what: &str, parts: &[&[u8]]) -> u128 {
    static HALVES: LazyLock<[RandomState; 2]> = LazyLock::new(Default::default);
    let [high, low] = HALVES.each_ref().map(|half| half.hash_one((what, parts)));
    u128::from(high) << 64 | u128::from(low)
}
