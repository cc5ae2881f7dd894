//! `payonce rewind`: moves the stopped group, but never past a record that could still be answered.

use std::ops::Range;

use serde::Serialize;

use super::Exit;
use super::report::{self, cell, table};
use super::wiring::Wiring;
use crate::config::Settings;
use crate::input::time::{self, BadTime};
use crate::kafka::{Commit, Topic};
use crate::keys::Current;
use crate::protocol::{Floor, slot};

#[derive(clap::Args)]
pub struct Arguments {
    /// `earliest`, or a time such as 2027-01-31T12:00:00Z. With no zone it is in UTC
    #[arg(long, value_name = "earliest|TIME", value_parser = target)]
    to: Target,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy)]
enum Target {
    Earliest,
    Time { ms: u64 },
}

fn target(text: &str) -> Result<Target, BadTime> {
    if text.trim().eq_ignore_ascii_case("earliest") {
        return Ok(Target::Earliest);
    }
    Ok(match time::parse_ms(text)? {
        0 => Target::Earliest,
        ms => Target::Time { ms },
    })
}

#[derive(Serialize)]
struct Report {
    partitions: Vec<Move>,
}

#[derive(Serialize)]
struct Move {
    partition: u32,
    from: Option<u64>,
    to: u64,
    /// It stops short of the time, as the records from `to` on may be unanswered.
    held_back: bool,
    deleted_unanswered: Option<Range<u64>>,
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let wiring = Wiring::new(settings)?;
    let current = wiring.current().await?;
    wiring.require_stopped_group().await?;
    current.check_command_topic(wiring.logs()).await?;
    let extents = wiring.extents(Topic::Commands).await?;
    let wanted = match arguments.to {
        Target::Earliest => extents.iter().map(|extent| extent.start).collect(),
        Target::Time { ms } => wiring.cluster.offsets_at(Topic::Commands, ms).await?,
    };
    let commits = wiring.cluster.committed().await?;
    let mut partitions = Vec::new();
    for (partition, ((extent, wanted), commit)) in
        (0..).zip(extents.into_iter().zip(wanted).zip(commits))
    {
        let from = commit.map(|commit| commit.offset);
        let floor = known_floor(&wiring, &current, partition).await;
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
    wiring.cluster.commit(&commits).await?;
    report::print(&Report { partitions }, arguments.json, for_people)?;
    Ok(Exit::Fine)
}

/// A floor only rises, so without Redis the first one is a safe bound.
async fn known_floor(wiring: &Wiring, current: &Current, partition: u32) -> u64 {
    let stored = wiring.peek::<Floor>(current, slot::floor(partition)).await;
    let stored = stored.ok().and_then(|(floor, _)| floor);
    let first = current.epoch.origin.floors.get(partition as usize);
    stored.as_ref().or(first).map_or(0, |floor| floor.offset)
}

fn for_people(report: &Report) -> String {
    let row = |moved: &Move| {
        let note = match &moved.deleted_unanswered {
            Some(gap) => format!(
                "offsets {} to {} were deleted unanswered",
                gap.start,
                gap.end - 1
            ),
            None if moved.held_back => "no further: later records may be unanswered".into(),
            None => String::new(),
        };
        [
            moved.partition.to_string(),
            cell(moved.from),
            moved.to.to_string(),
            note,
        ]
    };
    let head = ["PARTITION", "FROM", "TO", ""].map(String::from);
    table(std::iter::once(head).chain(report.partitions.iter().map(row)))
}
