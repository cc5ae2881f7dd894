//! How values are stored: a version byte, then postcard.
//!
//! postcard writes fields and variants by position. Reordering or inserting one changes the format,
//! which needs a new version byte and a reader for the old one. The golden tests guard this.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) const VERSION: u8 = 1;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("its format version is {0}, and this release reads up to {VERSION}: upgrade payonce")]
    Version(u8),
    #[error("it is damaged, or was not written by payonce")]
    Damaged,
    #[error("it belongs to another payonce installation")]
    Foreign,
}

impl FormatError {
    pub fn in_reading(&self, what: impl std::fmt::Display) -> String {
        format!("cannot read {what}: {self}")
    }
}

/// No clock reads this much, and sums of many such times cannot overflow.
pub(super) fn are_plausible(times_ms: impl IntoIterator<Item = u64>) -> bool {
    times_ms.into_iter().all(|ms| ms < 1 << 56)
}

pub trait Stored: Serialize + DeserializeOwned {
    /// Whether payonce could have written this. Damaged bytes may decode all the same.
    fn is_sound(&self) -> bool;

    fn encode(&self) -> Bytes {
        let mut bytes = Vec::with_capacity(128);
        bytes.push(VERSION);
        append(self, bytes).into()
    }

    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        match postcard::take_from_bytes::<Self>(after_version(bytes)?) {
            Ok((value, [])) if value.is_sound() => Ok(value),
            _ => Err(FormatError::Damaged),
        }
    }
}

pub(super) fn append(value: &impl Serialize, bytes: Vec<u8>) -> Vec<u8> {
    postcard::to_extend(value, bytes).expect("stored types have known lengths, and a Vec grows")
}

pub(super) fn after_version(bytes: &[u8]) -> Result<&[u8], FormatError> {
    match bytes {
        [VERSION, rest @ ..] => Ok(rest),
        [version, ..] => Err(FormatError::Version(*version)),
        [] => Err(FormatError::Damaged),
    }
}
