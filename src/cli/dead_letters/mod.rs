//! `payonce dead-letters`: lists refused records, and writes them to a file to be mended.

mod mended;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::Exit;
use super::report::{self, cell, table};
use super::wiring::Wiring;
use crate::config::Settings;
use crate::input::time;
use crate::kafka::{Delivery, Topic};
use crate::payment::{Mapping, Message, Source, dead_letter};

const MOST_LISTED: usize = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only those that were refused at or after this time
    #[arg(long, value_name = "TIME", value_parser = time::parse_ms)]
    since: Option<u64>,
    /// Also write them to this new file, as JSON Lines, to be mended
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    /// Publish the mended letters of this file to the command topic
    #[arg(long, value_name = "FILE", conflicts_with_all = ["since", "export"])]
    publish: Option<PathBuf>,
    /// Say what would be published, and publish nothing
    #[arg(long, requires = "publish")]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    count: u64,
    /// The latest, oldest first.
    letters: Vec<Letter>,
}

#[derive(Serialize)]
struct Letter {
    /// Its partition and offset among the dead letters.
    letter: String,
    refused_at: Option<Timestamp>,
    source: Option<String>,
    account: Option<String>,
    idempotency_key: Option<String>,
    status: Option<String>,
    reason: Option<String>,
}

/// Nothing but `headers` and `value` can be mended, so nothing else here looks like a command's field.
#[derive(Serialize)]
struct Exported<'a> {
    letter: &'a str,
    source: Option<&'a str>,
    reason: Option<&'a str>,
    headers: BTreeMap<&'a str, &'a str>,
    value: Box<RawValue>,
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let wiring = Wiring::new(settings)?;
    if let Some(path) = &arguments.publish {
        return mended::publish(&wiring, &settings.commands, path, &arguments).await;
    }
    let mut extents = wiring.extents(Topic::DeadLetters).await?;
    if let Some(since_ms) = arguments.since {
        let starts = wiring
            .cluster
            .offsets_at(Topic::DeadLetters, since_ms)
            .await?;
        for (extent, start) in extents.iter_mut().zip(starts) {
            extent.start = start;
        }
    }
    let mut export = arguments.export.as_deref().map(create).transpose()?;
    let (mut count, mut latest) = (0, BTreeMap::new());
    for (partition, extent) in (0..).zip(extents) {
        let mut reader = wiring.logs().read(Topic::DeadLetters, partition, extent);
        while let Some(records) = reader.next().await? {
            for record in records {
                let letter = Letter::of(partition, &record, &settings.commands);
                if let Some(file) = &mut export {
                    writeln!(file, "{}", letter.exported(&record.message)?)?;
                }
                count += 1;
                latest.insert((letter.refused_at, partition, record.offset), letter);
                if latest.len() > MOST_LISTED {
                    latest.pop_first();
                }
            }
        }
    }
    export.as_mut().map_or(Ok(()), Write::flush)?;
    let letters = latest.into_values().collect();
    report::print(&Report { count, letters }, arguments.json, for_people)?;
    Ok(Exit::Fine)
}

/// An existing file may hold someone's mending, and the new one will hold payment details.
fn create(path: &Path) -> anyhow::Result<BufWriter<File>> {
    let file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path);
    Ok(BufWriter::new(file.with_context(|| {
        format!("cannot create {}", path.display())
    })?))
}

fn source_of(letter: &Message) -> Option<String> {
    Source::named_in(letter).map(|Source { partition, offset }| format!("{partition}/{offset}"))
}

impl Letter {
    fn of(partition: u32, record: &Delivery, mapping: &Mapping) -> Self {
        let header =
            |name| Some(String::from_utf8_lossy(record.message.header(name)?).into_owned());
        let (account, idempotency_key) = match mapping.read(&record.message) {
            Ok(command) => (Some(command.subject.account), Some(command.subject.key)),
            Err(invalid) => (invalid.account, invalid.key),
        };
        Self {
            letter: format!("{partition}/{}", record.offset),
            refused_at: record.stamp.ms().map(report::time),
            source: source_of(&record.message),
            account,
            idempotency_key,
            status: header(dead_letter::STATUS),
            reason: header(dead_letter::REASON),
        }
    }

    fn exported(&self, message: &Message) -> serde_json::Result<String> {
        let text = String::from_utf8_lossy(message.value.as_deref().unwrap_or_default());
        let value = match serde_json::from_str::<&RawValue>(&text) {
            // JSON has line breaks only between tokens.
            Ok(json) if json.get().starts_with('{') => {
                RawValue::from_string(json.get().replace(['\r', '\n'], " "))
            }
            _ => to_raw_value(&text),
        };
        let headers = dead_letter::their_headers(message).filter_map(|header| {
            let value = str::from_utf8(header.value.as_deref()?).ok()?;
            Some((str::from_utf8(&header.name).ok()?, value))
        });
        serde_json::to_string(&Exported {
            letter: &self.letter,
            source: self.source.as_deref(),
            reason: self.reason.as_deref(),
            headers: headers.collect(),
            value: value?,
        })
    }
}

fn for_people(report: &Report) -> String {
    if report.count == 0 {
        return "No dead letters.".into();
    }
    let row = |letter: &Letter| {
        [
            letter.letter.clone(),
            cell(letter.refused_at.map(|at| format!("{at:.0}"))),
            cell(letter.account.as_ref()),
            cell(letter.idempotency_key.as_ref()),
            cell(letter.status.as_ref()),
            cell(letter.reason.as_ref()),
        ]
    };
    let head = ["LETTER", "REFUSED", "ACCOUNT", "KEY", "STATUS", "REASON"].map(String::from);
    let letters = table(std::iter::once(head).chain(report.letters.iter().map(row)));
    format!(
        "{letters}\nThe latest {} of {}.",
        report.letters.len(),
        report.count
    )
}
