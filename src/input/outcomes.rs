//! Turning a row into a command and what an earlier consumer made of it.

use std::borrow::Cow;
use std::sync::LazyLock;

use super::cells::Value;
use super::commands::{self, COLUMNS, CREATED_AT, KEY};
use super::{ROUNDED_BY_SPREADSHEET, Row, is_rounded_by_spreadsheet, is_same_name};
use crate::payment::{Command, Kind, Message, Outcome, Status};

const STATUS: &str = "status";
const REASON: &str = "reason";
const OUTCOME_ID: &str = "outcome_id";
const PAYMENT_ID: &str = "payment_id";
const MOST_TEXT_BYTES: usize = 4096;

/// Not `error` or `canceled`: neither says whether money moved.
const STATUS_WORDS: [(Status, &[&str]); 5] = [
    (Status::Succeeded, SUCCEEDED),
    (Status::Declined, &["declined"]),
    (Status::Failed, &["failed"]),
    (Status::Pending, &["pending"]),
    (Status::Unknown, UNKNOWN),
];
const SUCCEEDED: &[&str] = &["succeeded", "success", "successful", "paid"];
const UNKNOWN: &[&str] = &[
    "unknown",
    "claimed",
    "in progress",
    "processing",
    "timeout",
    "timed out",
];

pub static OUTCOME_COLUMNS: LazyLock<Vec<&str>> =
    LazyLock::new(|| [&COLUMNS[..], &[STATUS, OUTCOME_ID, REASON]].concat());

pub struct Earlier {
    /// The record that `command` is read from.
    pub message: Message,
    pub command: Command,
    pub outcome: Outcome,
    /// The row was too little for a command, so one of type `custom` stands in for it.
    pub is_key_only: bool,
}

/// An error names the field and the cause.
pub fn read(row: &Row) -> Result<Earlier, String> {
    row.get(KEY).ok_or(format!("{KEY}: is missing"))?;
    let kind = row.get("type").and_then(|name| Kind::named(&name));
    let acts_on_a_payment = kind.and_then(Kind::target) == Some(PAYMENT_ID);
    let id_column = match acts_on_a_payment || row.get(OUTCOME_ID).is_some() {
        true => OUTCOME_ID,
        false => PAYMENT_ID,
    };
    let outcome = outcome(row, id_column)?;
    // No time is part of a fingerprint, and an imported key ages from its import.
    let is_a_time = |name: &str| [CREATED_AT, "execute_before"].contains(&name);
    let is_outcome = |name: &str| [STATUS, REASON, OUTCOME_ID, id_column].contains(&name);
    let whole = command(part(row, |name| !is_a_time(name) && !is_outcome(name)));
    let is_key_only = (whole.as_ref()).is_err_and(|cause| cause.contains(": is missing"));
    let (message, command) = match is_key_only {
        false => whole?,
        true => {
            let mut names = part(row, |name| [KEY, "account"].contains(&name));
            (names.fields).push(("type".into(), Value::Cell(Kind::Custom.as_str())));
            command(names)?
        }
    };
    Ok(Earlier {
        message,
        command,
        outcome,
        is_key_only,
    })
}

fn part<'a>(row: &Row<'a>, is_kept: impl Fn(&str) -> bool) -> Row<'a> {
    let fields = row.fields.iter().filter(|(name, _)| is_kept(name));
    Row {
        line: row.line,
        fields: fields.cloned().collect(),
    }
}

fn command(row: Row) -> Result<(Message, Command), String> {
    let message = commands::draft(&row, None)?.unchecked();
    let command = Command::read(&message).map_err(|invalid| invalid.reason)?;
    match &command.objection {
        Some(objection) => Err(objection.reason.clone()),
        None => Ok((message, command)),
    }
}

fn outcome(row: &Row, id_column: &str) -> Result<Outcome, String> {
    let text = |name| match row.get(name) {
        Some(text) if text.len() > MOST_TEXT_BYTES => {
            Err(format!("{name}: is longer than {MOST_TEXT_BYTES} bytes"))
        }
        Some(text) if is_rounded_by_spreadsheet(&text) => {
            Err(format!("{name}: {ROUNDED_BY_SPREADSHEET}"))
        }
        text => Ok(text.map(Cow::into_owned)),
    };
    let word = row.get(STATUS).unwrap_or_default();
    let (status, _) = (STATUS_WORDS.into_iter())
        .find(|(_, words)| words.iter().any(|known| is_same_name(known, &word)))
        .ok_or("status: must be succeeded, declined, failed, pending or unknown")?;
    let in_doubt =
        (!status.is_final()).then(|| "the earlier consumer did not learn the outcome".into());
    Ok(Outcome {
        status,
        payment_id: text(id_column)?,
        reason: text(REASON)?.or(in_doubt),
        result: None,
    })
}
