//! `payonce list`.

use std::time::Duration;

use super::output::{Column, Exit, cell, headed_table, key_cell, print};
use crate::config::Settings;
use crate::operations::Servers;
use crate::operations::list::{OpenKey, Report, Total, list};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only keys with this status. Without it, keys whose first call is under way are listed too
    #[arg(long, ignore_case = true)]
    status: Option<OpenStatus>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum OpenStatus {
    /// Money may have moved
    Unknown,
    /// The gateway has not decided
    Pending,
    /// Set aside, and never sent
    Waiting,
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let status = arguments.status.map(Into::into);
    let report = list(&Servers::to_read(settings)?, status).await?;
    print(&report, arguments.json, for_people)?;
    Ok(Exit::Fine)
}

fn for_people(report: &Report) -> String {
    if report.keys.is_empty() {
        return "No open keys.".into();
    }
    let columns: [Column<OpenKey>; _] = [
        ("ACCOUNT", |it| cell(it.account.as_ref())),
        ("KEY", |it| key_cell(&it.idempotency_key, &it.gateway_key)),
        ("STATUS", |it| it.status.into()),
        ("TYPE", |it| cell(it.payment.kind)),
        ("AMOUNT", |it| cell(it.payment.money)),
        ("AGE", age),
        ("REASON", |it| cell(it.reason.as_ref())),
        ("REFERENCE", |it| cell(it.reference.as_ref())),
        ("PAYMENT ID", |it| cell(it.payment_id.as_ref())),
    ];
    let keys = headed_table(columns, &report.keys);
    if report.totals.is_empty() {
        return keys;
    }
    let columns: [Column<Total>; _] = [
        ("CURRENCY", |it| it.currency.clone()),
        ("KEYS", |it| it.keys.to_string()),
        ("TOTAL", Total::in_major_units),
    ];
    format!("{keys}\n{}", headed_table(columns, &report.totals))
}

fn age(key: &OpenKey) -> String {
    humantime::format_duration(Duration::from_secs(key.age_seconds)).to_string()
}
