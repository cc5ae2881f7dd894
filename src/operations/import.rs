//! `payonce import`: records outcomes from before payonce, so that their retries are answered and not run.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, anyhow};
use futures_util::{StreamExt, stream};
use itertools::Itertools;
use serde::Serialize;

use super::Servers;
use super::wording::describe;
use crate::client::{Spool, Spooled};
use crate::config::{Misconfigured, Settings};
use crate::input::outcomes::{self, OUTCOME_COLUMNS};
use crate::input::{InputError, Rows};
use crate::kafka::Cluster;
use crate::keys::Current;
use crate::payment::{Command, Mapping, Message, Outcome, Subject};
use crate::protocol::machine::{Import, Standing};
use crate::protocol::{Record, State, Stored};
use crate::stderr::{BadRows, progress_bar};
use crate::store::{MAX_BATCH, Operation, SlotResult};
use crate::worker::Table;

const KEYS_AT_ONCE: usize = 4096;
const MOST_LISTED: usize = 1000;

#[derive(Default, Serialize)]
pub struct Report {
    pub dry_run: bool,
    pub settled: u64,
    pub parked: u64,
    pub already_recorded: u64,
    pub disagreeing: u64,
    pub repeated_rows: u64,
    pub key_only_rows: u64,
    pub disagreements: Vec<Disagreement>,
}

#[derive(Serialize)]
pub struct Disagreement {
    pub line: u64,
    pub account: String,
    pub idempotency_key: String,
    pub file_says: String,
    pub record_says: String,
}

struct Checked {
    line: u64,
    command: Rc<Command>,
    outcome: Outcome,
}

/// Who imports, and why. Without one it is a dry run.
pub type Author<'a> = (&'a str, &'a str);

/// With `unmapped`, it takes keys and accounts that the mapping never gives.
pub async fn import_file(
    settings: &Settings,
    path: &Path,
    unmapped: bool,
    author: Option<Author<'_>>,
) -> anyhow::Result<Report> {
    let mut report = Report {
        dry_run: author.is_none(),
        ..Report::default()
    };
    let rows = check(path, unmapped, &settings.commands, &mut report)
        .with_context(|| format!("nothing from {} was imported", path.display()))?;
    let servers = Servers::new(settings)?;
    let current = servers.current().await?;
    // The rows were checked against these settings, which says nothing if the workers have others.
    (current.epoch.check_keys(&settings.commands)).map_err(Misconfigured)?;
    match author {
        None => compare(&servers, &current, rows, &mut report).await?,
        Some(author) => {
            let table = servers.table(Cluster::new(settings)?.publisher()?);
            let imported = servers.patiently(import(&table, author, rows, &mut report));
            (imported.await)
                .context("the import is not complete: run it again before any retry arrives")?;
        }
    }
    report.disagreements.sort_by_key(|listed| listed.line);
    Ok(report)
}

/// Reads the whole file, and keeps one row for each key.
fn check(
    path: &Path,
    unmapped: bool,
    mapping: &Mapping,
    report: &mut Report,
) -> anyhow::Result<Spooled> {
    let file = File::open(path).map_err(|error| Misconfigured(error.to_string()))?;
    let mut rows = Rows::open(file, &OUTCOME_COLUMNS)?;
    for column in rows.unknown_columns() {
        eprintln!(
            "note: the column {column:?} is no field of a command or an outcome, and is left out"
        );
    }
    let (mut spool, mut bad_rows) = (Spool::new()?, BadRows::default());
    let (mut firsts, hasher) = (foldhash::HashMap::default(), RandomState::new());
    loop {
        let (line, read) = match rows.next_row() {
            Ok(Some(row)) => (row.line, outcomes::read(&row)),
            Ok(None) => break,
            Err(InputError::Line { line, cause }) => (line, Err(cause)),
            Err(error) => return Err(error.into()),
        };
        let read = read.and_then(|row| {
            let Subject { account, key, .. } = &row.command.subject;
            mapping.check_spelling(account, key)?;
            match mapping.check_could_give(account, key) {
                Err(cause) if !unmapped => Err(format!(
                    "{cause}. If its retries come through `serve`, `publish` or the client, add --unmapped"
                )),
                _ => Ok(row),
            }
        });
        let Ok(row) = read.inspect_err(|cause| bad_rows.name(line, cause)) else {
            continue;
        };
        let outcome = &row.outcome;
        let content =
            hasher.hash_one((row.command.fingerprint, outcome.status, &outcome.payment_id));
        match firsts.entry(row.command.id) {
            Entry::Vacant(first) => {
                first.insert((line, content));
                report.key_only_rows += u64::from(row.is_key_only);
                let key = Some(postcard::to_vec(&(line, outcome))?.into());
                spool.push(&Message { key, ..row.message })?;
            }
            Entry::Occupied(first) if first.get().1 == content => report.repeated_rows += 1,
            Entry::Occupied(first) => {
                let (first, _) = first.get();
                let cause = format!(
                    "line {first} has this key with other fields or another outcome: keep one"
                );
                bad_rows.name(line, &cause);
            }
        }
    }
    bad_rows.require_none()?;
    Ok(spool.finish()?)
}

impl Checked {
    fn from_spool(message: &Message) -> anyhow::Result<Self> {
        let (line, outcome) = postcard::from_bytes(message.key.as_deref().unwrap_or_default())?;
        let command = Command::read(message).map_err(|invalid| anyhow!(invalid.reason))?;
        Ok(Self {
            line,
            command: command.into(),
            outcome,
        })
    }
}

async fn import(
    table: &Table,
    (who, reason): Author<'_>,
    mut rows: Spooled,
    report: &mut Report,
) -> anyhow::Result<()> {
    let progress = progress_bar("importing", rows.remaining() as u64)?;
    while let Some(batch) = rows.next_batch()? {
        let import_one = async |message: Message| {
            let row = Checked::from_spool(&message)?;
            let import = Import {
                command: row.command.clone(),
                outcome: row.outcome.clone(),
                who: who.into(),
                reason: reason.into(),
            };
            let found = table.import(import).await;
            anyhow::Ok((row, found))
        };
        let mut results = stream::iter(batch)
            .map(import_one)
            .buffer_unordered(KEYS_AT_ONCE);
        while let Some((row, found)) = results.next().await.transpose()? {
            report.count(row, found.as_deref());
            progress.inc(1);
        }
    }
    Ok(())
}

/// It starts no rebuild, as that would be a change.
async fn compare(
    servers: &Servers,
    current: &Current,
    mut rows: Spooled,
    report: &mut Report,
) -> anyhow::Result<()> {
    while let Some(batch) = rows.next_batch()? {
        for messages in batch.chunks(MAX_BATCH) {
            let rows: Vec<_> = messages.iter().map(Checked::from_spool).try_collect()?;
            let reads = Vec::from_iter(rows.iter().map(|row| Operation::Read(row.command.id.0)));
            let applied = servers.backends.store.apply(current.marker(), &reads).await;
            let applied = applied.context("Redis is not trusted: run `payonce rebuild`")?;
            for (row, result) in rows.into_iter().zip(applied.results) {
                let found = match result {
                    SlotResult::Found(Some(bytes)) => Some(Record::decode(&bytes)?),
                    _ => None,
                };
                report.count(row, found.as_ref());
            }
        }
    }
    Ok(())
}

impl Report {
    /// `found` is the record that the key had already.
    fn count(&mut self, row: Checked, found: Option<&Record>) {
        let standing = Standing::of(found, row.command.fingerprint, &row.outcome);
        let count = match standing {
            Standing::Free | Standing::Begun if row.outcome.status.is_final() => &mut self.settled,
            Standing::Free | Standing::Begun => &mut self.parked,
            Standing::Agrees => &mut self.already_recorded,
            Standing::OtherPayment | Standing::OtherOutcome => &mut self.disagreeing,
        };
        *count += 1;
        let record_says = match (standing, found.map(|record| &record.state)) {
            (Standing::OtherPayment, _) => "a payment with other fields".into(),
            (Standing::OtherOutcome, Some(State::Final(settled))) => describe(&settled.outcome),
            (Standing::OtherOutcome, Some(State::Open(open))) if open.is_set_aside() => {
                "waiting, and it will be sent unless you `resolve` it first".into()
            }
            (Standing::OtherOutcome, _) => "still open".into(),
            _ => return,
        };
        if self.disagreements.len() < MOST_LISTED {
            self.disagreements.push(Disagreement {
                line: row.line,
                account: row.command.subject.account.clone(),
                idempotency_key: row.command.subject.key.clone(),
                file_says: describe(&row.outcome),
                record_says,
            });
        }
    }
}
