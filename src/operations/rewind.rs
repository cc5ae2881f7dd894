//! `payonce rewind`: moves the stopped group, but never past a record that could still be answered.

use std::ops::Range;

use itertools::izip;
use serde::Serialize;

use super::Servers;
use crate::kafka::{Commit, Topic};
use crate::keys::Current;
use crate::protocol::{Floor, slot};

#[derive(Serialize)]
pub struct Report {
    pub partitions: Vec<Move>,
}

#[derive(Serialize)]
pub struct Move {
    pub partition: u32,
    pub from: Option<u64>,
    pub to: u64,
    /// It stops short of the time, as the records from `to` on may be unanswered.
    pub held_back: bool,
    pub deleted_unanswered: Option<Range<u64>>,
}

/// `to_ms` is zero for the earliest record.
pub async fn rewind(servers: &Servers, to_ms: u64) -> anyhow::Result<Report> {
    let current = servers.current().await?;
    servers.require_stopped_group().await?;
    current.check_command_topic(servers.logs()).await?;
    let extents = servers.extents(Topic::Commands).await?;
    let wanted = match to_ms {
        0 => extents.iter().map(|extent| extent.start).collect(),
        ms => servers.admin.offsets_at(Topic::Commands, ms).await?,
    };
    let commits = servers.admin.committed().await?;
    let mut partitions = Vec::new();
    for (partition, extent, wanted, commit) in izip!(0.., extents, wanted, commits) {
        let from = commit.map(|commit| commit.offset);
        let floor = known_floor(servers, &current, partition).await;
        let unanswered_from = floor.max(from.unwrap_or(0));
        let to = wanted.min(unanswered_from).max(extent.start);
        partitions.push(Move {
            partition,
            from,
            to,
            held_back: to < wanted,
            deleted_unanswered: Some(unanswered_from..extent.start).filter(|gap| !gap.is_empty()),
        });
    }
    let commit = |moved: &Move| Commit {
        offset: moved.to,
        tag: current.epoch.commit_tag(),
    };
    let commits: Vec<_> = partitions.iter().map(commit).collect();
    servers.admin.commit(&commits).await?;
    Ok(Report { partitions })
}

/// A floor only rises, so without Redis the first one is a safe bound.
async fn known_floor(servers: &Servers, current: &Current, partition: u32) -> u64 {
    let stored = servers.peek::<Floor>(current, slot::floor(partition)).await;
    let stored = stored.ok().and_then(|(floor, _)| floor);
    let first = current.epoch.origin.floors.get(partition as usize);
    stored.as_ref().or(first).map_or(0, |floor| floor.offset)
}
