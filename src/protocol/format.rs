//! How values are stored: a version byte, then postcard.
//!
//! postcard writes fields and variants by position. Reordering or inserting one changes the format,
//! which needs a new version byte and a reader for the old one. The golden tests guard this.
//! Version 2 adds the stages of a waiting key, and an epoch's skipped records. A value is written in
//! the oldest version that can hold it, which lets workers be upgraded one at a time.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) const VERSION: u8 = 2;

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

    fn format_version(&self) -> u8 {
        1
    }

    fn encode(&self) -> Bytes {
        let mut bytes = Vec::with_capacity(128);
        bytes.push(self.format_version());
        append(self, bytes).into()
    }

    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        Some(whole(bytes)?)
            .filter(Self::is_sound)
            .ok_or(FormatError::Damaged)
    }
}

/// The value that takes all the bytes after the version.
pub(super) fn whole<Value: DeserializeOwned>(bytes: &[u8]) -> Result<Value, FormatError> {
    match postcard::take_from_bytes(after_version(bytes)?) {
        Ok((value, [])) => Ok(value),
        _ => Err(FormatError::Damaged),
    }
}

pub(super) fn append(value: &impl Serialize, mut bytes: Vec<u8>) -> Vec<u8> {
    postcard::to_extend(value, &mut bytes).expect("stored types have known lengths");
    bytes
}

pub(super) fn after_version(bytes: &[u8]) -> Result<&[u8], FormatError> {
    match bytes {
        [1..=VERSION, rest @ ..] => Ok(rest),
        [version, ..] => Err(FormatError::Version(*version)),
        [] => Err(FormatError::Damaged),
    }
}
