//! `payonce list`.

use std::time::Duration;

use super::output::{Exit, cell, headed_table, print};
use crate::config::Settings;
use crate::operations::Servers;
use crate::operations::list::{OpenKey, Report, Total, list};
use crate::payment::Status;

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

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let status = arguments.status.map(|wanted| match wanted {
        OpenStatus::Unknown => Status::Unknown,
        OpenStatus::Pending => Status::Pending,
    });
    let report = list(&Servers::to_read(settings)?, status).await?;
    print(&report, arguments.json, for_people)?;
    Ok(Exit::Fine)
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
    ];
    let keys = headed_table(head, report.keys.iter().map(key_row));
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
    let head = ["CURRENCY", "KEYS", "TOTAL"];
    let totals = headed_table(head, report.totals.iter().map(total_row));
    format!("{keys}\n{totals}")
}
