//! What a replay covered and found. `--json` prints this as it is.

use std::collections::BTreeMap;

use serde::Serialize;

use super::ReplayResult;
use crate::audit::Span;

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub topic: String,
    /// Absent before the first epoch.
    pub epoch: Option<u64>,
    pub records: u64,
    /// Results that did not occur are left out.
    pub results: BTreeMap<ReplayResult, u64>,
    pub replies_sent: u64,
    /// Of those, how many did not reach the topic that their record names.
    pub copies_failed: u64,
    /// Records that would run or fail, met after [`super::MOST_KEYS`] others. Some may be copies.
    pub past_key_limit: u64,
    pub partitions: Vec<Covered>,
}

#[derive(Debug, Serialize)]
pub struct Covered {
    pub partition: u32,
    pub from: u64,
    /// Not included.
    pub to: u64,
    pub head_deleted: bool,
    pub open_transaction: bool,
}

impl Summary {
    pub(super) fn new(topic: &str, epoch: Option<u64>, spans: &[Span]) -> Self {
        let covered = |span: &Span| Covered {
            partition: span.partition,
            from: span.offsets.start,
            to: span.offsets.end,
            head_deleted: span.lacks_head,
            open_transaction: span.lacks_tail,
        };
        Self {
            topic: topic.into(),
            epoch,
            partitions: spans.iter().map(covered).collect(),
            ..Self::default()
        }
    }

    pub(super) fn count(&mut self, result: ReplayResult) {
        self.records += 1;
        *self.results.entry(result).or_default() += 1;
    }
}
