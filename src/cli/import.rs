//! `payonce import`: records outcomes from before payonce, so that their retries are answered and not run.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, anyhow};
use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::Exit;
use super::report::{self, BadRows, describe, progress_bar, table};
use super::resolve::{text, user_name};
use super::wiring::Wiring;
use crate::client::{Spool, Spooled};
use crate::config::{Misconfigured, Settings};
use crate::input::outcomes::{self, OUTCOME_COLUMNS};
use crate::input::{InputError, Rows};
use crate::keys::Current;
use crate::payment::{Command, Mapping, Message, Outcome, Subject};
use crate::protocol::machine::{Import, Standing};
use crate::protocol::{Record, State, Stored};
use crate::store::{MAX_BATCH, Operation, SlotResult};
use crate::worker::Table;

const KEYS_AT_ONCE: usize = 4096;
const MOST_LISTED: usize = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    /// JSON Lines or CSV: each command's fields, with its `status` and `payment_id`
    file: PathBuf,
    /// Where the outcomes come from. It is kept in the journal
    #[arg(long, value_name = "TEXT", value_parser = text, required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Who imports them. By default, the user who runs this
    #[arg(long, value_name = "NAME", value_parser = text)]
    by: Option<String>,
    /// Take keys and accounts that the mapping never gives, for callers of `serve`, `publish` or the client
    #[arg(long)]
    unmapped: bool,
    /// Check the file and compare it with the records. Change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Report {
    dry_run: bool,
    settled: u64,
    parked: u64,
    already_recorded: u64,
    disagreeing: u64,
    repeated_rows: u64,
    key_only_rows: u64,
    disagreements: Vec<Disagreement>,
}

#[derive(Serialize)]
struct Disagreement {
    line: u64,
    account: String,
    idempotency_key: String,
    file_says: String,
    record_says: String,
}

struct Checked {
    line: u64,
    command: Rc<Command>,
    outcome: Outcome,
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let mut report = Report {
        dry_run: arguments.dry_run,
        ..Report::default()
    };
    let rows = check(&arguments, &settings.commands, &mut report)
        .with_context(|| format!("nothing from {} was imported", arguments.file.display()))?;
    let wiring = Wiring::new(settings)?;
    let current = wiring.current().await?;
    // The rows were checked against these settings, which says nothing if the workers have others.
    (current.epoch.check_keys(&settings.commands)).map_err(Misconfigured)?;
    match arguments.reason.filter(|_| !arguments.dry_run) {
        None => compare(&wiring, &current, rows, &mut report).await?,
        Some(reason) => {
            let (table, who) = (wiring.table()?, arguments.by.unwrap_or_else(user_name));
            let imported = wiring
                .patiently(import(&table, (&who, &reason), rows, &mut report))
                .await;
            imported
                .context("the import is not complete: run it again before any retry arrives")?;
        }
    }
    report.disagreements.sort_by_key(|listed| listed.line);
    report::print(&report, arguments.json, for_people)?;
    Ok(if report.disagreeing == 0 {
        Exit::Fine
    } else {
        Exit::Failed
    })
}

/// Reads the whole file, and keeps one row for each key.
fn check(arguments: &Arguments, mapping: &Mapping, report: &mut Report) -> anyhow::Result<Spooled> {
    let file = File::open(&arguments.file).map_err(|error| Misconfigured(error.to_string()))?;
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
                Err(cause) if !arguments.unmapped => Err(format!(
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
                let key = Some(postcard::to_extend(&(line, outcome), Vec::new())?.into());
                spool.push(&Message { key, ..row.message })?;
            }
            Entry::Occupied(first) if first.get().1 == content => report.repeated_rows += 1,
            Entry::Occupied(first) => bad_rows.name(
                line,
                &format!(
                    "line {} has this key with other fields or another outcome: keep one",
                    first.get().0
                ),
            ),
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
    (who, reason): (&str, &str),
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
    wiring: &Wiring,
    current: &Current,
    mut rows: Spooled,
    report: &mut Report,
) -> anyhow::Result<()> {
    while let Some(batch) = rows.next_batch()? {
        for messages in batch.chunks(MAX_BATCH) {
            let rows: Vec<_> = messages
                .iter()
                .map(Checked::from_spool)
                .collect::<Result<_, _>>()?;
            let reads = Vec::from_iter(rows.iter().map(|row| Operation::Read(row.command.id.0)));
            let applied = wiring.backends.store.apply(current.marker(), &reads).await;
            let applied = applied.context("Redis is not trusted: run `payonce rebuild`")?;
            for (row, result) in rows.into_iter().zip(applied.results) {
                match result {
                    SlotResult::Found(Some(bytes)) => {
                        report.count(row, Some(&Record::decode(&bytes)?))
                    }
                    _ => report.count(row, None),
                }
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

fn for_people(report: &Report) -> String {
    let counts = [
        ("Settled", report.settled),
        ("Parked", report.parked),
        ("Already recorded", report.already_recorded),
        ("Disagreeing, and left alone", report.disagreeing),
        ("Repeated rows", report.repeated_rows),
        (
            "Rows too short for a command, whose retries get `conflict`",
            report.key_only_rows,
        ),
    ];
    let mut text = table(counts.map(|(name, count)| [name.into(), count.to_string()]));
    if !report.disagreements.is_empty() {
        let head = ["LINE", "ACCOUNT", "KEY", "THE FILE SAYS", "THE RECORD SAYS"].map(String::from);
        let row = |listed: &Disagreement| {
            [
                &listed.line.to_string(),
                &listed.account,
                &listed.idempotency_key,
                &listed.file_says,
                &listed.record_says,
            ]
            .map(String::clone)
        };
        text = format!(
            "{text}\n{}",
            table(std::iter::once(head).chain(report.disagreements.iter().map(row)))
        );
    }
    if report.dry_run {
        text += "\nThis was a dry run. Nothing has changed.";
    }
    text
}
