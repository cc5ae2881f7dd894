//! Records that cannot be read, and that an operator has told payonce to pass. Epochs carry them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Epoch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SkippedIn {
    Commands,
    Journal,
    Epochs,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    pub topic: SkippedIn,
    pub partition: u32,
    pub offsets: Range<u64>,
    pub who: String,
    pub reason: String,
}

impl Epoch {
    /// Where to go on, if this offset was skipped.
    pub fn after_skip(&self, topic: SkippedIn, partition: u32, offset: u64) -> Option<u64> {
        let here =
            (self.skipped.iter()).filter(|it| (it.topic, it.partition) == (topic, partition));
        (here
            .filter(|it| it.offsets.contains(&offset))
            .map(|it| it.offsets.end))
        .max()
    }
}

/// Ends every message about such a record.
pub fn advice_to_skip(topic: &str, partition: u32, offset: u64) -> String {
    format!(
        "To pass it and keep all else, run `payonce skip {topic}/{partition}/{offset} --reason TEXT`"
    )
}
