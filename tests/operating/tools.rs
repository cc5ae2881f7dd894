//! What these tests do again and again.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::support::process::Process;
use crate::support::record::ACCOUNT;
use crate::support::stack::{Settings, Stack};
use crate::support::wait;

/// A final is kept for 7 s.
pub const SHORT_WINDOWS: Settings = &[("keys.max_age", "5s"), ("keys.retry_window", "2s")];
pub const MAX_AGE: Duration = Duration::from_secs(5);
pub const LOOKUPS: (&str, &str) = ("gateway.lookup_url", "http://{sandbox}/payments/{key}");

/// Runs a command with `--json`, and returns its exit code and its report.
#[track_caller]
pub fn report(stack: &Stack, arguments: &[&str], overrides: Settings) -> (i32, Value) {
    let quiet = [overrides, &[("log.level", "off")]].concat();
    let (code, output) = stack.run(&[arguments, &["--json"]].concat(), &quiet);
    let line = output.lines().find(|line| line.starts_with('{'));
    let report = line.unwrap_or_else(|| panic!("payonce {arguments:?}: {output}"));
    (code, report.parse().unwrap())
}

#[track_caller]
pub fn inspect(stack: &Stack, key: &str) -> Value {
    report(stack, &["inspect", key, "--account", ACCOUNT], &[]).1
}

pub fn file_of(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// One field of each member of an array.
pub fn column(rows: &Value, field: &str) -> Vec<Value> {
    let rows = rows.as_array().unwrap().iter();
    rows.map(|row| row[field].clone()).collect()
}

#[track_caller]
pub fn listed(stack: &Stack) -> Vec<Value> {
    let (_, list) = report(stack, &["list", "--status", "unknown"], &[]);
    column(&list["keys"], "idempotency_key")
}

/// The arguments that settle a key as charged.
pub fn charged<'a>(key: &'a str, payment_id: &'a str) -> [&'a str; 6] {
    [
        "resolve",
        key,
        "--account",
        ACCOUNT,
        "--charged",
        payment_id,
    ]
}

#[track_caller]
pub fn payment_id(stack: &Stack, key: &str) -> String {
    let mut ledger = stack.sandbox.ledger().into_iter();
    ledger.find(|row| row.idempotency_key == key).unwrap().id
}

/// Waits until Redis no longer has the key's final.
#[track_caller]
pub fn await_expiry(stack: &Stack, key: &str) {
    let expires: Timestamp = serde_json::from_value(inspect(stack, key)["expires_at"].take())
        .expect("the key has an expiry");
    wait::until("the key's lifetime to end", || Timestamp::now() > expires);
    wait::until("it to show", || inspect(stack, key)["state"] == "expired");
}

pub fn seconds_from_now(seconds: i64) -> String {
    (Timestamp::now() + jiff::SignedDuration::from_secs(seconds)).to_string()
}

/// The whole response to `GET /readyz`.
pub fn readiness(worker: &Process) -> String {
    crate::support::admin::get(worker, "/readyz")
}

#[track_caller]
pub fn await_ready(worker: &Process) {
    wait::until("readiness", || {
        readiness(worker).starts_with("HTTP/1.1 200")
    });
}

#[track_caller]
pub fn await_stall(worker: &Process, cause: &str) {
    wait::until(&format!("/readyz to name `{cause}`"), || {
        let response = readiness(worker);
        response.starts_with("HTTP/1.1 503") && response.contains(cause)
    });
}

/// Topics and a group beyond a stack's own, deleted when this is dropped.
pub struct Leftovers<'a> {
    pub stack: &'a Stack,
    pub topics: Vec<String>,
    pub group: String,
}

impl Drop for Leftovers<'_> {
    fn drop(&mut self) {
        let topics: Vec<_> = self.topics.iter().map(String::as_str).collect();
        self.stack.kafka.delete(&topics, &self.group);
    }
}
