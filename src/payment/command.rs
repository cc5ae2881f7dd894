//! A command that has been read and checked.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::json::{self, Members};
use super::{KeyId, Money};

// Stored records hold a variant's position, so add new ones at the end.
/// A command's `type`. [`Intent`](crate::Intent) has a constructor for each.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[schemars(description = "What a command asks for.")]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Charge,
    Authorize,
    Capture,
    Cancel,
    Refund,
    Transfer,
    Custom,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 7] = [
        Self::Charge,
        Self::Authorize,
        Self::Capture,
        Self::Cancel,
        Self::Refund,
        Self::Transfer,
        Self::Custom,
    ];

    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub(crate) fn needs_amount(self) -> bool {
        !matches!(self, Self::Cancel | Self::Custom)
    }

    /// The field that says what it acts on.
    pub(crate) fn target(self) -> Option<&'static str> {
        match self {
            Self::Capture | Self::Cancel | Self::Refund => Some("payment_id"),
            Self::Transfer => Some("destination"),
            Self::Charge | Self::Authorize | Self::Custom => None,
        }
    }

    /// The kind with this name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|kind| kind.as_str().eq_ignore_ascii_case(name))
    }
}

/// What every reply says about its command. It is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    pub account: String,
    /// In its one canonical spelling.
    pub key: String,
    pub kind: Kind,
    pub money: Option<Money>,
}

impl Subject {
    pub fn id(&self) -> KeyId {
        KeyId::of(&self.account, &self.key)
    }

    /// `account/key`, with `%` and `/` in the account percent-encoded, so no two keys share one.
    pub fn record_key(&self) -> Bytes {
        let mut record_key = Vec::with_capacity(self.account.len() + 1 + self.key.len());
        for byte in self.account.bytes() {
            match byte {
                b'%' => record_key.extend(b"%25"),
                b'/' => record_key.extend(b"%2F"),
                _ => record_key.push(byte),
            }
        }
        record_key.push(b'/');
        record_key.extend(self.key.as_bytes());
        record_key.into()
    }
}

/// Equal for two commands exactly when the gateway would get the same payment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint(pub [u8; 16]);

impl Fingerprint {
    /// Never change this hash or the canonical body: every retry of a stored key would get `conflict`.
    pub fn of(body: &[u8]) -> Self {
        let digest = Sha256::new()
            .chain_update(b"payonce body 1")
            .chain_update(body)
            .finalize();
        Self(std::array::from_fn(|index| digest[index]))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    pub id: KeyId,
    pub fingerprint: Fingerprint,
    pub subject: Subject,
    /// What goes to the gateway, in canonical JSON. Equal fingerprints mean equal bodies.
    pub body: Bytes,
    pub reference: Option<String>,
    pub created_ms: Option<u64>,
    /// When it was first published, if this is a dead letter that was published again.
    pub original_ms: Option<u64>,
    pub execute_before_ms: Option<u64>,
    /// Boxed, as few commands have one.
    pub objection: Option<Box<Objection>>,
}

/// Why a command must not begin: its key looks like a second spelling of another. That very key may
/// have run under an earlier release, so only a key with no record is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Objection {
    pub reason: String,
}

impl Objection {
    /// Goes with every refusal of a spelling, since the new spelling is a new key.
    pub const WARNING: &str = "Never respell a key that may have run in payonce";
}

impl Command {
    /// A parked key carries the body into the journal, where it must fit a record.
    pub const MOST_BODY_BYTES: usize = 256 * 1024;

    /// A text member of a canonical body, which is all that a stored key keeps of its command.
    pub fn text_in(body: &[u8], name: &str) -> Option<String> {
        let members = Members::parse(str::from_utf8(body).ok()?).ok()?;
        json::string(members.get(name).ok()??.get()).map(Into::into)
    }
}

/// Why a record cannot be read, with as much of its identity as could be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid {
    /// Names the field and the cause. It quotes no payment details.
    pub reason: String,
    pub account: Option<String>,
    pub key: Option<String>,
}
