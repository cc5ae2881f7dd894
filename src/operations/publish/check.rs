//! Checks a whole input before any of it is published. One thread reads rows while another checks them.

use std::io::Read;
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};

use anyhow::{Context, bail};

use crate::client::{Spool, Spooled};
use crate::input::commands::{self, BadRow, COLUMNS, Draft};
use crate::input::{InputError, Rows};
use crate::payment::Mapping;
use crate::stderr::BadRows;

const BATCH_BYTES: usize = 256 * 1024;
const BATCHES_AHEAD: usize = 8;
const UNWRITABLE: &str = "cannot write a temporary file";

/// A row's line, and its draft or why it has none.
type Drafted = (u64, Result<Draft, String>);

/// Reads the whole input, and names its bad rows.
pub fn check(
    input: impl Read,
    path: Option<&Path>,
    created_at: Option<&str>,
    mapping: &Mapping,
) -> anyhow::Result<Spooled> {
    let rows = Rows::open(input, &COLUMNS)?;
    for column in rows.unknown_columns() {
        eprintln!("note: the column {column:?} is not a field of a command, and is left out");
    }
    let (sender, drafts) = sync_channel(BATCHES_AHEAD);
    std::thread::scope(|scope| {
        let checker = scope.spawn(|| check_drafts(drafts.into_iter().flatten(), path, mapping));
        let read = draft_rows(rows, created_at, sender);
        let checked = checker.join();
        read?;
        checked.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Stops early if the checker has, which then gives the reason.
fn draft_rows(
    mut rows: Rows,
    created_at: Option<&str>,
    checker: SyncSender<Vec<Drafted>>,
) -> Result<(), InputError> {
    let (mut batch, mut size_bytes) = (Vec::new(), 0);
    let ending = loop {
        let (line, draft) = match rows.next_row() {
            Ok(Some(row)) => (row.line, commands::draft(&row, created_at)),
            Err(InputError::Line { line, cause }) => (line, Err(cause)),
            ending => break ending.map(drop),
        };
        size_bytes += draft.as_ref().map_or_else(String::len, Draft::size_bytes);
        batch.push((line, draft));
        if size_bytes >= BATCH_BYTES {
            size_bytes = 0;
            if checker.send(std::mem::take(&mut batch)).is_err() {
                return Ok(());
            }
        }
    };
    checker.send(batch).map_or(Ok(()), |()| ending)
}

fn check_drafts(
    drafts: impl Iterator<Item = Drafted>,
    path: Option<&Path>,
    mapping: &Mapping,
) -> anyhow::Result<Spooled> {
    let mut spool = Spool::new().context("cannot create a temporary file")?;
    let (mut bad_rows, mut can_fill) = (BadRows::default(), false);
    let mut lacks_keys = false;
    for (line, draft) in drafts {
        let draft = draft.map_err(BadRow::Wrong);
        let cause = match draft.and_then(|draft| draft.check(mapping)) {
            Ok(command) => {
                spool.push(&command).context(UNWRITABLE)?;
                continue;
            }
            Err(BadRow::Wrong(cause)) => cause,
            Err(BadRow::Lacks(field)) => {
                can_fill = true;
                lacks_keys |= field == commands::KEY;
                format!("{field}: is missing")
            }
        };
        bad_rows.name(line, &cause);
    }
    match (bad_rows.require_none(), can_fill) {
        (Ok(()), _) => spool.finish().context(UNWRITABLE),
        (Err(count), false) => Err(count),
        (Err(count), true) => bail!("{count}\n{}", mending_advice(path, lacks_keys)),
    }
}

fn mending_advice(path: Option<&Path>, lacks_keys: bool) -> String {
    let lacking = match lacks_keys {
        true => "keys and dates",
        false => "dates",
    };
    let fill = match path.filter(|path| path.is_file()) {
        Some(path) => format!("To write the missing {lacking} into the file, run:\n  payonce key --fill {}", shell_word(path)),
        None if lacks_keys => "Save the rows to a file, and write the missing keys and dates into it:\n  payonce key --fill FILE".into(),
        None => return "To date the rows that have none, add: --created-at now".into(),
    };
    match lacks_keys {
        true => fill,
        false => format!("{fill}\nOr date them for this run only, with: --created-at now"),
    }
}

fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let folder = if text.starts_with('-') { "./" } else { "" };
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-./".contains(letter);
    match text.chars().all(is_plain) {
        true => format!("{folder}{text}"),
        false => format!("'{folder}{}'", text.replace('\'', r"'\''")),
    }
}
