//! The only way to standard output, and the exit codes. A reader that leaves early, as `head` does,
//! is no failure: the command finishes its work unheard, and keeps its exit code.

#![allow(clippy::disallowed_methods)]

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;

pub use crate::audit::wording::{cell, escaped, table};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Fine = 0,
    /// A failure or a finding.
    Failed = 1,
    Misused = 2,
    /// Nothing is wrong in what could be seen, but not everything could.
    Incomplete = 3,
}

impl Exit {
    pub fn fine_if(is_fine: bool) -> Self {
        if is_fine { Self::Fine } else { Self::Failed }
    }
}

/// Prints the report as one line of JSON, or else as `for_people` words it.
pub fn print<Report: Serialize>(
    report: &Report,
    json: bool,
    for_people: impl FnOnce(&Report) -> String,
) -> io::Result<()> {
    let text = match json {
        true => serde_json::to_string(report)?,
        false => for_people(report),
    };
    Stdout::line(text.trim_end())
}

pub fn to_the_second(time: jiff::Timestamp) -> String {
    format!("{time:.0}")
}

pub fn key_cell(key: &Option<String>, gateway_key: &str) -> String {
    (key.clone()).unwrap_or_else(|| format!("(gateway key {gateway_key})"))
}

/// A heading, and the cell that a row has under it.
pub type Column<Row> = (&'static str, fn(&Row) -> String);

pub fn headed_table<Row, const N: usize>(columns: [Column<Row>; N], rows: &[Row]) -> String {
    let head = columns.map(|(heading, _)| heading.into());
    let cells = |row| columns.map(|(_, cell_of)| cell_of(row));
    table(std::iter::once(head).chain(rows.iter().map(cells)))
}

static IS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Any other error, such as a full disk, is still one.
pub struct Stdout;

impl Stdout {
    /// Work that does nothing but print can stop then.
    pub fn is_closed() -> bool {
        IS_CLOSED.load(Ordering::Relaxed)
    }

    pub fn is_terminal() -> bool {
        io::stdout().is_terminal()
    }

    pub fn line(text: impl Display) -> io::Result<()> {
        writeln!(Self, "{text}")
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(|| io::stdout().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(|| io::stdout().flush())
    }
}

fn unless_closed(write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    if Stdout::is_closed() {
        return Ok(());
    }
    write().or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => {
            IS_CLOSED.store(true, Ordering::Relaxed);
            Ok(())
        }
        _ => Err(error),
    })
}
