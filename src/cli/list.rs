//! `payonce list`: the open keys. It only reads.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::Exit;
use super::report::{self, Payment, cell, table};
use super::wiring::Wiring;
use crate::config::Settings;
use crate::payment::{Currency, KeyId, Status};
use crate::protocol::{Record, SavedCommand};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only keys with this status. Without it, keys whose first call is under way are listed too
    #[arg(long, ignore_case = true)]
    status: Option<OpenStatus>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OpenStatus {
    /// Money may have moved
    Unknown,
    /// The gateway has not decided
    Pending,
}

#[derive(Serialize)]
struct Report {
    keys: Vec<OpenKey>,
    totals: Vec<Total>,
}

/// A record holds its command only once a delivery has parked it.
#[derive(Serialize)]
struct OpenKey {
    idempotency_key: Option<String>,
    account: Option<String>,
    gateway_key: String,
    status: &'static str,
    #[serde(flatten)]
    payment: Payment,
    reference: Option<String>,
    payment_id: Option<String>,
    reason: Option<String>,
    since: Timestamp,
    age_seconds: u64,
}

#[derive(Serialize)]
struct Total {
    currency: String,
    keys: u64,
    /// Wider than one amount, so that no sum overflows.
    amount: u128,
    #[serde(skip)]
    exponent: u32,
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let wiring = Wiring::to_read(settings)?;
    let (mut keys, _) = wiring.open_keys(OpenKey::of).await?;
    if let Some(wanted) = arguments.status {
        let wanted = match wanted {
            OpenStatus::Unknown => Status::Unknown,
            OpenStatus::Pending => Status::Pending,
        };
        keys.retain(|key| key.status == wanted.as_str());
    }
    keys.sort_by_key(|key| key.since);
    let totals = totals(&keys);
    report::print(&Report { keys, totals }, arguments.json, for_people)?;
    Ok(Exit::Fine)
}

impl OpenKey {
    fn of(id: KeyId, record: &Record, now_ms: u64) -> Option<Self> {
        let open = record.open()?;
        let subject = open.saved_command().map(|saved| &saved.subject);
        let outcome = open.doubt.as_ref().map(|doubt| &doubt.outcome);
        Some(Self {
            idempotency_key: subject.map(|subject| subject.key.clone()),
            account: subject.map(|subject| subject.account.clone()),
            gateway_key: id.to_string(),
            status: open.status(),
            payment: Payment::of(subject),
            reference: open.saved_command().and_then(SavedCommand::reference),
            payment_id: outcome.and_then(|outcome| outcome.payment_id.clone()),
            reason: outcome.and_then(|outcome| outcome.reason.clone()),
            since: report::time(record.version.born_ms),
            age_seconds: now_ms.saturating_sub(record.version.born_ms) / 1000,
        })
    }
}

fn totals(keys: &[OpenKey]) -> Vec<Total> {
    let mut totals = BTreeMap::<Currency, Total>::new();
    for money in keys.iter().filter_map(|key| key.payment.money) {
        let total = totals.entry(money.currency).or_insert_with(|| Total {
            currency: money.currency.to_string(),
            keys: 0,
            amount: 0,
            exponent: money.currency.exponent(),
        });
        total.keys += 1;
        total.amount += u128::from(money.amount);
    }
    totals.into_values().collect()
}

impl Total {
    fn in_major_units(&self) -> String {
        let places = self.exponent as usize;
        let mut digits = format!("{:01$}", self.amount, places + 1);
        if places > 0 {
            digits.insert(digits.len() - places, '.');
        }
        digits
    }
}

fn for_people(report: &Report) -> String {
    if report.keys.is_empty() {
        return "No open keys.".into();
    }
    let key_row = |key: &OpenKey| {
        let unnamed = || format!("(gateway key {})", key.gateway_key);
        [
            cell(key.account.as_ref()),
            key.idempotency_key.clone().unwrap_or_else(unnamed),
            key.status.into(),
            cell(key.payment.kind),
            cell(key.payment.money),
            humantime::format_duration(Duration::from_secs(key.age_seconds)).to_string(),
            cell(key.reason.as_ref()),
            cell(key.reference.as_ref()),
            cell(key.payment_id.as_ref()),
        ]
    };
    let head = [
        "ACCOUNT",
        "KEY",
        "STATUS",
        "TYPE",
        "AMOUNT",
        "AGE",
        "REASON",
        "REFERENCE",
        "PAYMENT ID",
    ]
    .map(String::from);
    let keys = table(std::iter::once(head).chain(report.keys.iter().map(key_row)));
    if report.totals.is_empty() {
        return keys;
    }
    let total_row = |total: &Total| {
        [
            total.currency.clone(),
            total.keys.to_string(),
            total.in_major_units(),
        ]
    };
    let head = ["CURRENCY", "KEYS", "TOTAL"].map(String::from);
    let totals = table(std::iter::once(head).chain(report.totals.iter().map(total_row)));
    format!("{keys}\n{totals}")
}
