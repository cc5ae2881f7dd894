//! Ledgers to hand to `verify`, and what it says of them.

use std::io::Write;

use jiff::Timestamp;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::support::record::Record;
use crate::support::stack::{Settings, Stack};
use crate::support::wait;

pub struct Verified {
    pub code: i32,
    pub report: Value,
}

#[track_caller]
pub fn verify_with(stack: &Stack, arguments: &[&str], overrides: Settings) -> Verified {
    let (code, output) = stack.run(&[&["verify", "--json"], arguments].concat(), overrides);
    let mut lines = output.lines().filter_map(|line| line.parse::<Value>().ok());
    let report = lines.find(|line| line.get("verdict").is_some());
    let report = report.unwrap_or_else(|| panic!("verify {arguments:?}: {output}"));
    Verified { code, report }
}

/// Verifies against a ledger of these rows, written just now.
#[track_caller]
pub fn verify(stack: &Stack, rows: &[Value], arguments: &[&str]) -> Verified {
    let ledger = ledger_file(rows);
    let arguments = [&["--ledger", path(&ledger)], arguments].concat();
    verify_with(stack, &arguments, &[])
}

impl Verified {
    #[track_caller]
    fn assert_verdict(&self, code: i32, verdict: &str) -> &Self {
        let found = (self.code, text(&self.report["verdict"]));
        assert_eq!(found, (code, verdict), "{:#}", self.report);
        self
    }

    #[track_caller]
    pub fn assert_pass(&self) -> &Self {
        self.assert_verdict(0, "pass")
    }

    /// Expects one gap for each of these texts, in order, and no other.
    #[track_caller]
    pub fn assert_incomplete(&self, causes: &[&str]) -> &Self {
        self.assert_verdict(3, "incomplete");
        let gaps = members(&self.report["gaps"]);
        let mut pairs = gaps.iter().zip(causes);
        let are_named = pairs.all(|(gap, cause)| text(gap).contains(cause));
        assert!(are_named && gaps.len() == causes.len(), "{gaps:#?}");
        self
    }

    /// Expects these kinds and keys, in order, and no other finding.
    #[track_caller]
    pub fn assert_fail(&self, expected: &[(&str, &str)]) -> &Self {
        self.assert_verdict(1, "fail");
        let findings = members(&self.report["findings"]).iter();
        let named: Vec<_> = findings
            .map(|found| (text(&found["kind"]), text(&found["idempotency_key"])))
            .collect();
        assert_eq!(named, expected, "{:#}", self.report);
        self
    }

    /// Expects the finding at this place in the list to have these fields, among others.
    #[track_caller]
    pub fn assert_cites(&self, place: usize, fields: Value) -> &Self {
        let finding = &self.report["findings"][place];
        for (name, value) in fields.as_object().unwrap() {
            assert_eq!(&finding[name], value, "{name} in {finding:#}");
        }
        self
    }

    /// How many rows of the ledger had each use.
    pub fn row_uses(&self) -> Value {
        let uses = members(&self.report["rows"]).iter();
        uses.map(|rows| (text(&rows["use"]), rows["count"].clone()))
            .collect()
    }

    pub fn count(&self, name: &str) -> u64 {
        self.report["counts"][name].as_u64().unwrap()
    }
}

/// An empty text for `null`.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn members(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

/// Has a worker answer these records, and stops it.
pub fn work_off(stack: &Stack, records: &[Record]) {
    let mut worker = stack.worker();
    stack.send(records);
    stack.await_drained();
    worker.stop();
}

/// The sandbox's ledger.
pub fn booked(stack: &Stack) -> Vec<Value> {
    let rows = stack.sandbox.ledger().into_iter();
    rows.map(|row| serde_json::to_value(row).unwrap()).collect()
}

#[track_caller]
pub fn row_of<'a>(rows: &'a mut [Value], key: &str) -> &'a mut Value {
    let mut rows = rows.iter_mut();
    rows.find(|row| text(&row["idempotency_key"]) == key)
        .unwrap()
}

/// The key's row, with these cells changed.
pub fn like(rows: &[Value], key: &str, changes: Value) -> Value {
    let mut row = row_of(&mut rows.to_vec(), key).clone();
    (changes.as_object().unwrap().iter()).for_each(|(name, value)| row[name] = value.clone());
    row
}

pub fn with(rows: &[Value], more: &[Value]) -> Vec<Value> {
    [rows, more].concat()
}

pub fn without(rows: &[Value], key: &str) -> Vec<Value> {
    let others = rows.iter().filter(|row| row["idempotency_key"] != key);
    others.cloned().collect()
}

/// Adds a second payment for the key.
pub fn charge_again(rows: &mut Vec<Value>, key: &str) {
    let mut second = row_of(rows, key).clone();
    second["id"] = "pay_again".into();
    rows.push(second);
}

pub fn ledger_file(rows: &[Value]) -> NamedTempFile {
    file_of(&String::from_iter(
        rows.iter().map(|row| format!("{row}\n")),
    ))
}

pub fn file_of(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

/// Leaves the four columns that every ledger has, and these, each under its new name.
pub fn exported(rows: &[Value], columns: &[(&str, &str)]) -> Vec<Value> {
    let always = ["id", "amount", "currency", "status"].map(|name| (name, name));
    let export = |row: &Value| {
        let columns = always.iter().chain(columns);
        (columns.map(|(old, new)| (*new, row[old].clone()))).collect()
    };
    rows.iter().map(export).collect()
}

pub fn path(file: &NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

pub fn time(ms: u64) -> String {
    Timestamp::from_millisecond(ms as i64).unwrap().to_string()
}

/// A millisecond after all that has happened, and before all that will.
pub fn moment_ms() -> u64 {
    let moment_ms = wait::now_ms() + 1;
    await_time(moment_ms);
    moment_ms
}

pub fn await_time(ms: u64) {
    wait::until("the clock", || wait::now_ms() > ms);
}
