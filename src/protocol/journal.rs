//! Journal entries. One Kafka record holds a version byte, the installation's id, and many entries.

use std::borrow::Cow;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::format::{self, FormatError};
use super::{Epoch, Floor, Record, Stored};
use crate::payment::{KeyId, Source, Subject};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry<'a> {
    Key {
        id: KeyId,
        record: Cow<'a, Record>,
        note: Note<'a>,
    },
    Floor {
        origin_ms: u64,
        partition: u32,
        floor: Floor,
    },
    Checkpoint(Checkpoint),
}

/// What the audit trail says beyond the record. No decision rests on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Note<'a> {
    None,
    Delivery {
        subject: Cow<'a, Subject>,
        source: Source,
    },
    Operator {
        who: String,
        reason: String,
    },
    /// On the claim of a key that ran before payonce.
    Import {
        subject: Box<Subject>,
        who: String,
        reason: String,
    },
}

/// Says that the entries before `journal_from` only matter for finals settled by `at_ms`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub at_ms: u64,
    /// For each partition of the journal.
    pub journal_from: Vec<u64>,
    pub origin_ms: u64,
    pub floors: Vec<(u32, Floor)>,
}

impl Checkpoint {
    /// Whether all those finals have expired, so that a rebuild may start here.
    pub fn is_ripe(&self, epoch: &Epoch, now_ms: u64) -> bool {
        self.at_ms + epoch.longest_tolerance_ms + epoch.windows.lifetime_ms() <= now_ms
    }
}

impl Entry<'_> {
    fn is_sound(&self) -> bool {
        match self {
            Self::Key { record, .. } => record.is_sound(),
            Self::Floor { floor, .. } => floor.is_sound(),
            Self::Checkpoint(checkpoint) => {
                format::are_plausible([checkpoint.at_ms])
                    && checkpoint.floors.iter().all(|(_, floor)| floor.is_sound())
            }
        }
    }

    /// Its format version, and then its bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(192);
        bytes.push(match self {
            Self::Key { record, .. } => record.format_version(),
            Self::Floor { floor, .. } => floor.format_version(),
            Self::Checkpoint(_) => 1,
        });
        format::append(self, bytes)
    }
}

/// The value of one Kafka record of the journal.
pub struct Batch(Vec<u8>);

impl Batch {
    pub fn new(installation: u128) -> Self {
        Self([&[1][..], &installation.to_be_bytes()].concat())
    }

    pub fn push(&mut self, encoded_entry: &[u8]) {
        if let [version, bytes @ ..] = encoded_entry {
            self.0[0] = self.0[0].max(*version);
            self.0.extend_from_slice(bytes);
        }
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn finish(self) -> Bytes {
        self.0.into()
    }

    /// Whether that installation wrote the record, in whatever format.
    pub fn is_of(value: &[u8], installation: u128) -> bool {
        (value.get(1..)).is_some_and(|rest| rest.starts_with(&installation.to_be_bytes()))
    }

    /// Gives each entry of a record to `visit`, in order.
    pub fn read(
        value: &[u8],
        installation: u128,
        mut visit: impl FnMut(Entry<'static>),
    ) -> Result<(), FormatError> {
        let (writer, mut rest) = format::after_version(value)?
            .split_first_chunk()
            .ok_or(FormatError::Damaged)?;
        if u128::from_be_bytes(*writer) != installation {
            return Err(FormatError::Foreign);
        }
        while !rest.is_empty() {
            let (entry, tail) = (postcard::take_from_bytes::<Entry>(rest).ok())
                .filter(|(entry, _)| entry.is_sound())
                .ok_or(FormatError::Damaged)?;
            visit(entry);
            rest = tail;
        }
        Ok(())
    }
}
