//! `payonce dead-letters`: lists refused records, and writes them to a file to be mended.

pub mod mended;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::Context;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use self::mended::source_of;
use crate::audit::report::timestamp;
use crate::kafka::{Delivery, Topic};
use crate::operations::Servers;
use crate::payment::{Mapping, Message, dead_letter};

const MOST_LISTED: usize = 1000;

#[derive(Serialize)]
pub struct Report {
    pub count: u64,
    /// The latest, oldest first.
    pub letters: Vec<Letter>,
}

#[derive(Serialize)]
pub struct Letter {
    /// Its partition and offset among the dead letters.
    pub letter: String,
    pub refused_at: Option<Timestamp>,
    pub source: Option<String>,
    pub account: Option<String>,
    pub idempotency_key: Option<String>,
    pub status: Option<String>,
    pub reason: Option<String>,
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

/// With `export`, it also writes them to that file.
pub async fn list(
    servers: &Servers,
    mapping: &Mapping,
    since_ms: Option<u64>,
    export: Option<&Path>,
) -> anyhow::Result<Report> {
    let mut extents = servers.extents(Topic::DeadLetters).await?;
    if let Some(since_ms) = since_ms {
        let starts = servers.admin.offsets_at(Topic::DeadLetters, since_ms);
        for (extent, start) in extents.iter_mut().zip(starts.await?) {
            extent.start = start;
        }
    }
    let mut export = export.map(create).transpose()?;
    let (mut count, mut latest) = (0, BTreeMap::new());
    for (partition, extent) in (0..).zip(extents) {
        let mut reader = servers.logs().read(Topic::DeadLetters, partition, extent);
        while let Some(records) = reader.next().await? {
            for record in records {
                let letter = Letter::of(partition, &record, mapping);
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
    Ok(Report { count, letters })
}

/// An existing file may hold someone's mending, and the new one will hold payment details.
fn create(path: &Path) -> anyhow::Result<BufWriter<File>> {
    let mut options = File::options();
    let file = options.write(true).create_new(true).mode(0o600).open(path);
    let file = file.with_context(|| format!("cannot create {}", path.display()))?;
    Ok(BufWriter::new(file))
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
            refused_at: record.stamp.ms().map(timestamp),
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
