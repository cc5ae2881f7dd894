//! The sandbox's own account of what it booked, as JSON Lines.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::listener::naming;
use crate::payment::Status;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LedgerRow {
    pub id: String,
    /// The `Idempotency-Key` header.
    pub key: String,
    pub account: String,
    pub idempotency_key: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub amount: Option<u64>,
    pub currency: Option<String>,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    pub created: jiff::Timestamp,
}

impl LedgerRow {
    /// One row for each operation in a ledger file, with its latest status.
    pub fn read_file(path: &Path) -> io::Result<Vec<Self>> {
        std::fs::read(path)
            .and_then(|lines| latest_rows(&lines))
            .map_err(|error| naming(path.display(), error))
    }
}

pub(super) struct Ledger {
    file: Option<(PathBuf, File)>,
    /// The lines that are not in the file: all of them, if there is none.
    unwritten: Vec<u8>,
}

impl Ledger {
    pub fn open(path: Option<&Path>) -> io::Result<Self> {
        let open = |path: &Path| match File::options().create(true).append(true).open(path) {
            Ok(file) => Ok((path.to_owned(), file)),
            Err(error) => Err(naming(path.display(), error)),
        };
        Ok(Self {
            file: path.map(open).transpose()?,
            unwritten: Vec::new(),
        })
    }

    pub fn append(&mut self, row: &LedgerRow) {
        serde_json::to_writer(&mut self.unwritten, row).expect("a row is plain data");
        self.unwritten.push(b'\n');
    }

    /// What a failure leaves unwritten goes with the next flush.
    pub fn flush(&mut self) -> io::Result<()> {
        while let Some((path, file)) = &mut self.file
            && !self.unwritten.is_empty()
        {
            let written = file.write(&self.unwritten);
            let written_bytes = written.map_err(|error| naming(path.display(), error))?;
            self.unwritten.drain(..written_bytes);
        }
        Ok(())
    }

    pub fn rows(&mut self) -> io::Result<Vec<LedgerRow>> {
        self.flush()?;
        match &self.file {
            Some((path, _)) => LedgerRow::read_file(path),
            None => latest_rows(&self.unwritten),
        }
    }
}

fn latest_rows(lines: &[u8]) -> io::Result<Vec<LedgerRow>> {
    let mut rows = Vec::new();
    let mut positions = HashMap::new();
    for row in serde_json::Deserializer::from_slice(lines).into_iter::<LedgerRow>() {
        let row = row?;
        let position = *positions.entry(row.id.clone()).or_insert(rows.len());
        match rows.get_mut(position) {
            Some(earlier) => *earlier = row,
            None => rows.push(row),
        }
    }
    Ok(rows)
}
