//! Which offsets of a topic to read. They are fixed first, so that live traffic changes nothing.

use std::ops::Range;

use super::AuditError;
use super::report::timestamp;
use crate::config::Misconfigured;
use crate::input::time;
use crate::kafka::{Admin, Logs, Topic};

/// One end of a range. The first is included and the last is not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bound {
    Earliest,
    Latest,
    Time {
        ms: u64,
    },
    /// The same offset in every partition.
    Offset(u64),
    /// Partitions and their offsets. Other partitions are left out of the range.
    Offsets(Vec<(u32, u64)>),
}

impl std::str::FromStr for Bound {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let pair = |pair: &str| {
            let (partition, offset) = pair.split_once([':', '/', '='])?;
            Some((partition.trim().parse().ok()?, offset.trim().parse().ok()?))
        };
        if text.eq_ignore_ascii_case("earliest") {
            Ok(Self::Earliest)
        } else if text.eq_ignore_ascii_case("latest") {
            Ok(Self::Latest)
        } else if let Some(offsets) = text.split(',').map(pair).collect() {
            Ok(Self::Offsets(offsets))
        } else {
            match (text.parse(), time::parse_ms(text)) {
                (Ok(offset), Ok(ms)) => Err(format!(
                    "{text} could be a time or an offset: write {}, or PARTITION:{offset}",
                    timestamp(ms)
                )),
                (Ok(offset), Err(_)) => Ok(Self::Offset(offset)),
                (Err(_), Ok(ms)) => Ok(Self::Time { ms }),
                (Err(_), Err(cause)) => Err(format!(
                    "{text} {cause}. Offsets are written as in 0:120,1:80"
                )),
            }
        }
    }
}

impl Bound {
    pub fn time_ms(&self) -> Option<u64> {
        match self {
            Self::Time { ms } => Some(*ms),
            _ => None,
        }
    }
}

/// One partition's part of a range.
#[derive(Clone, Debug)]
pub struct Span {
    pub partition: u32,
    pub offsets: Range<u64>,
    /// What can be read of the partition. It ends before any transaction that is still open.
    pub readable: Range<u64>,
    /// Records of the range may have been deleted.
    pub lacks_head: bool,
    /// Records of the range lie behind an open transaction.
    pub lacks_tail: bool,
}

/// One span for each partition of the topic.
pub async fn fix_span(
    cluster: &dyn Admin,
    logs: &dyn Logs,
    topic: Topic,
    from: &Bound,
    to: &Bound,
) -> Result<Vec<Span>, AuditError> {
    let reversed = || Misconfigured("--from is after --to".into()).into();
    // Two times may come to the same offsets, and an empty range would pass.
    if (from.time_ms().zip(to.time_ms())).is_some_and(|(from_ms, to_ms)| from_ms > to_ms) {
        return Err(reversed());
    }
    let name = logs.name(topic);
    let description = logs.describe(topic).await?;
    let missing = || Misconfigured(format!("there is no topic {name}"));
    let partitions = description.ok_or_else(missing)?.partitions;
    let firsts = offsets(cluster, (topic, name), from, partitions).await?;
    let lasts = offsets(cluster, (topic, name), to, partitions).await?;
    let mut spans = Vec::new();
    for (partition, wanted) in (0..).zip(firsts.into_iter().zip(lasts)) {
        let start = logs.start(topic, partition).await?;
        // In this order, a record that arrives in between is not taken for an open transaction.
        let written_end = logs.end(topic, partition).await?;
        let end = cluster.committed_end(topic, partition).await?.max(start);
        let (first, last) = wanted.0.zip(wanted.1).unwrap_or((end, end));
        if first > last && !matches!(from, Bound::Latest) {
            return Err(reversed());
        }
        let is_wanted = wanted.0.and(wanted.1).is_some();
        // A time before the first record that is kept may have matched deleted ones.
        let reaches_before_start = first < start || (first == start && from.time_ms().is_some());
        spans.push(Span {
            partition,
            offsets: first.clamp(start, end)..last.clamp(start, end),
            readable: start..end,
            lacks_head: is_wanted && start > 0 && reaches_before_start,
            lacks_tail: is_wanted && last > end && written_end > end,
        });
    }
    Ok(spans)
}

async fn offsets(
    cluster: &dyn Admin,
    (topic, name): (Topic, &str),
    bound: &Bound,
    partitions: u32,
) -> Result<Vec<Option<u64>>, AuditError> {
    let everywhere = |offset| vec![Some(offset); partitions as usize];
    Ok(match bound {
        Bound::Earliest => everywhere(0),
        Bound::Latest => everywhere(u64::MAX),
        Bound::Offset(offset) => everywhere(*offset),
        Bound::Time { ms } => {
            let offsets = cluster.offsets_at(topic, *ms).await?;
            offsets.into_iter().map(Some).collect()
        }
        Bound::Offsets(named) => {
            let mut offsets = vec![None; partitions as usize];
            for (partition, offset) in named {
                let missing = || Misconfigured(format!("{name} has no partition {partition}"));
                *offsets.get_mut(*partition as usize).ok_or_else(missing)? = Some(*offset);
            }
            offsets
        }
    })
}
