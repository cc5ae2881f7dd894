//! `payonce list`: the open keys. It only reads.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::Servers;
use super::wording::Payment;
use crate::audit::report::timestamp;
use crate::payment::{Currency, KeyId};
use crate::protocol::{Record, SavedCommand};

#[derive(Serialize)]
pub struct Report {
    pub keys: Vec<OpenKey>,
    pub totals: Vec<Total>,
}

/// A record holds its command only once a delivery has parked it.
#[derive(Serialize)]
pub struct OpenKey {
    pub idempotency_key: Option<String>,
    pub account: Option<String>,
    pub gateway_key: String,
    pub status: &'static str,
    #[serde(flatten)]
    pub payment: Payment,
    pub reference: Option<String>,
    pub payment_id: Option<String>,
    pub reason: Option<String>,
    pub since: Timestamp,
    pub age_seconds: u64,
}

#[derive(Serialize)]
pub struct Total {
    pub currency: String,
    pub keys: u64,
    /// Wider than one amount, so that no sum overflows.
    pub amount: u128,
    #[serde(skip)]
    pub exponent: u32,
}

pub async fn list(servers: &Servers, status: Option<&str>) -> anyhow::Result<Report> {
    let (mut keys, _) = servers.open_keys(OpenKey::of).await?;
    keys.retain(|key| status.is_none_or(|wanted| key.status == wanted));
    keys.sort_by_key(|key| key.since);
    let totals = totals(&keys);
    Ok(Report { keys, totals })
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
            since: timestamp(record.version.born_ms),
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
    pub fn in_major_units(&self) -> String {
        let places = self.exponent as usize;
        let mut digits = format!("{:01$}", self.amount, places + 1);
        if places > 0 {
            digits.insert(digits.len() - places, '.');
        }
        digits
    }
}
