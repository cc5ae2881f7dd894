//! Publishes mended dead letters. The record key and the original time come from the topic, never from the file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde::Serialize;
use tokio::time::timeout;

use crate::config::{Misconfigured, Settings};
use crate::input::{InputError, Row, Rows};
use crate::kafka::{Cluster, Delivery, Outgoing, Topic};
use crate::operations::Servers;
use crate::operations::inspect::{CLOCK_MARGIN_MS, read_entries};
use crate::payment::{Command, Header, KeyId, Mapping, Message, Source, dead_letter};
use crate::protocol::{Entry, Epoch, State};
use crate::stderr::BadRows;

const COLUMNS: [&str; 4] = ["letter", "source", "value", "headers"];
/// They are held in memory.
const MOST_LETTERS: usize = 100_000;
const PUBLISHED_AT_ONCE: usize = 1000;
const PATIENCE: Duration = Duration::from_mins(1);

struct Mending {
    line: u64,
    source: Option<String>,
    value: String,
    headers: Option<BTreeMap<String, String>>,
}

struct Mended {
    line: u64,
    message: Message,
    command: Command,
}

#[derive(Serialize)]
pub struct Report {
    pub dry_run: bool,
    pub published: usize,
    pub left_out: Vec<LeftOut>,
}

#[derive(Serialize)]
pub struct LeftOut {
    pub line: u64,
    pub account: String,
    pub idempotency_key: String,
    pub cause: &'static str,
}

pub async fn publish(
    servers: &Servers,
    settings: &Settings,
    path: &Path,
    dry_run: bool,
) -> anyhow::Result<Report> {
    let letters = check(servers, &settings.commands, path).await;
    let letters =
        letters.with_context(|| format!("nothing from {} was published", path.display()))?;
    let epoch = servers.current().await?.epoch;
    let now_ms = Timestamp::now().as_millisecond().unsigned_abs();
    let young_from_ms = now_ms.saturating_sub(epoch.windows.max_age_ms);
    let used = used_keys(servers, &epoch, &letters, young_from_ms).await?;
    let (mut records, mut left_out) = (Vec::new(), Vec::new());
    for letter in letters {
        let (command, message) = (letter.command, letter.message);
        let cause = if used.contains(&command.id) {
            "its key has been used"
        } else if command.original_ms <= Some(young_from_ms) {
            "it is older than keys.max_age"
        } else {
            let topic = Topic::Commands;
            records.push(Outgoing { topic, message });
            continue;
        };
        left_out.push(LeftOut {
            line: letter.line,
            account: command.subject.account,
            idempotency_key: command.subject.key,
            cause,
        });
    }
    if !dry_run {
        let sent = send(settings, &records).await;
        sent.context(
            "some letters may not have been published: it is safe to publish the same file again",
        )?;
    }
    Ok(Report {
        dry_run,
        published: records.len(),
        left_out,
    })
}

async fn send(settings: &Settings, records: &[Outgoing]) -> anyhow::Result<()> {
    let publisher = Cluster::new(settings)?.publisher()?;
    for batch in records.chunks(PUBLISHED_AT_ONCE) {
        let results = timeout(PATIENCE, publisher.publish(batch)).await;
        for result in results.context("Kafka did not answer in time")? {
            result?;
        }
    }
    Ok(())
}

/// Joins each row with its letter, and reads the result as a worker would. They keep the file's order.
async fn check(servers: &Servers, mapping: &Mapping, path: &Path) -> anyhow::Result<Vec<Mended>> {
    let mut bad_rows = BadRows::default();
    let mut mendings = read_file(path, &mut bad_rows)?;
    let mut mended = Vec::new();
    for (partition, extent) in (0..).zip(servers.extents(Topic::DeadLetters).await?) {
        let place = |offset| Source { partition, offset };
        let mut wanted = mendings
            .range(place(extent.start)..place(extent.end))
            .map(|(place, _)| place.offset);
        let Some(first) = wanted.next() else {
            continue;
        };
        let last = wanted.next_back().unwrap_or(first);
        let mut reader = (servers.logs()).read(Topic::DeadLetters, partition, first..last + 1);
        while let Some(letters) = reader.next().await? {
            for letter in letters {
                if let Some(mending) = mendings.remove(&place(letter.offset)) {
                    let line = mending.line;
                    let read = mending.applied_to(&letter, mapping);
                    mended.extend(read.inspect_err(|cause| bad_rows.name(line, cause)));
                }
            }
        }
    }
    for mending in mendings.values() {
        bad_rows.name(mending.line, "letter: is not in the dead-letter topic");
    }
    bad_rows.require_none()?;
    mended.sort_by_key(|mended| mended.line);
    Ok(mended)
}

fn read_file(path: &Path, bad_rows: &mut BadRows) -> anyhow::Result<BTreeMap<Source, Mending>> {
    let file = File::open(path).map_err(|error| Misconfigured(error.to_string()))?;
    let (mut rows, mut mendings) = (Rows::open(file, &COLUMNS)?, BTreeMap::new());
    loop {
        match rows.next_row() {
            Ok(Some(row)) => match Mending::of(&row) {
                Ok((place, mending)) => {
                    if let Some(Mending { line, .. }) = mendings.insert(place, mending) {
                        bad_rows.name(row.line, &format!("letter: is on line {line} too"));
                    }
                }
                Err(cause) => bad_rows.name(row.line, cause),
            },
            Ok(None) => return Ok(mendings),
            Err(InputError::Line { line, cause }) => bad_rows.name(line, &cause),
            Err(error) => return Err(error.into()),
        }
        ensure!(
            mendings.len() <= MOST_LETTERS,
            "it has more than {MOST_LETTERS} letters: split it"
        );
    }
}

impl Mending {
    fn of(row: &Row) -> Result<(Source, Self), &'static str> {
        let place = row.get("letter").and_then(|text| {
            let (partition, offset) = text.split_once('/')?;
            let (partition, offset) = (partition.parse().ok()?, offset.parse().ok()?);
            Some(Source { partition, offset })
        });
        let place = place.ok_or("letter: must be as `dead-letters --export` wrote it")?;
        let headers = row.get("headers").map(|json| serde_json::from_str(&json));
        let mending = Self {
            line: row.line,
            source: row.get("source").map(Into::into),
            value: row.get("value").ok_or("value: is missing")?.into(),
            headers: headers
                .transpose()
                .map_err(|_| "headers: must be an object of strings")?,
        };
        Ok((place, mending))
    }

    fn applied_to(self, letter: &Delivery, mapping: &Mapping) -> Result<Mended, String> {
        let original = &letter.message;
        if self.source != source_of(original) {
            return Err("source: is not this letter's. Was it exported from another topic?".into());
        }
        if original.header(dead_letter::SHORTENED).is_some() {
            return Err("letter: was shortened, so its producer must send it again".into());
        }
        let was_text = str::from_utf8(original.value.as_deref().unwrap_or_default()).is_ok();
        if !was_text && self.value.contains(char::REPLACEMENT_CHARACTER) {
            return Err(
                "value: still has \u{fffd} in the place of bytes that were not UTF-8".into(),
            );
        }
        let mut headers: Vec<_> = dead_letter::their_headers(original).cloned().collect();
        if let Some(mended) = self.headers {
            // Those that are not text were not exported, and stay. One with such a name is never valid.
            headers.retain(|header| {
                let is_text =
                    (header.value.as_deref()).is_some_and(|value| str::from_utf8(value).is_ok());
                !is_text
                    && str::from_utf8(&header.name).is_ok_and(|name| !mended.contains_key(name))
            });
            headers.extend(mended.into_iter().map(|(name, value)| Header {
                name: name.into(),
                value: Some(value.into()),
            }));
        }
        let message = dead_letter::mended(original, letter.stamp.ms(), self.value.into(), headers)
            .ok_or("letter: has no original time, so it cannot be told whether it ran before")?;
        let command = mapping.read(&message).map_err(|invalid| invalid.reason)?;
        if let Some(objection) = command.objection {
            return Err(objection.reason);
        }
        Ok(Mended {
            line: self.line,
            message,
            command,
        })
    }
}

/// A key's record may expire while a letter that came late in its life is still young enough to run.
/// So this asks the journal, back to where any record began that a young letter could have met.
async fn used_keys(
    servers: &Servers,
    epoch: &Epoch,
    letters: &[Mended],
    young_from_ms: u64,
) -> anyhow::Result<BTreeSet<KeyId>> {
    let wanted: BTreeSet<_> = letters.iter().map(|letter| letter.command.id).collect();
    let times = letters.iter().filter_map(|it| it.command.original_ms);
    let oldest_ms = times.min().unwrap_or(0);
    let reach_ms = epoch.windows.lifetime_ms() + epoch.longest_tolerance_ms + CLOCK_MARGIN_MS;
    let since_ms = oldest_ms.max(young_from_ms).saturating_sub(reach_ms);
    let mut used = BTreeSet::new();
    for partition in BTreeSet::from_iter(wanted.iter().map(|id| epoch.partition_of_key(*id))) {
        let note = |_: &Delivery, entry| {
            if let Entry::Key { id, record, .. } = entry
                && wanted.contains(&id)
                && record.state != State::Released
            {
                used.insert(id);
            }
        };
        read_entries(servers, epoch, partition, (Some(since_ms), None), note).await?;
    }
    Ok(used)
}

pub(super) fn source_of(letter: &Message) -> Option<String> {
    Source::named_in(letter).map(|Source { partition, offset }| format!("{partition}/{offset}"))
}
