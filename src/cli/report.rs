//! What the commands that report share: tables for people, and JSON for programs.

use std::io;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::output::Stdout;
pub use crate::audit::report::timestamp as time;
pub use crate::audit::wording::{cell, escaped, table};
use crate::payment::{Kind, Money, Outcome, Subject};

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

/// Shows only on a terminal, and until it is dropped.
pub fn progress_bar(label: &'static str, steps: u64) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left")?;
    let bar = ProgressBar::new(steps)
        .with_style(style)
        .with_message(label);
    Ok(bar.with_finish(ProgressFinish::AndClear))
}

/// Names the first few bad rows of a file as they are found, and counts them all.
#[derive(Default)]
pub struct BadRows(u64);

impl BadRows {
    const MOST_NAMED: u64 = 20;

    pub fn name(&mut self, line: u64, cause: &str) {
        self.0 += 1;
        if self.0 <= Self::MOST_NAMED {
            eprintln!("line {line}: {cause}");
        }
    }

    pub fn require_none(&self) -> anyhow::Result<()> {
        anyhow::ensure!(self.0 == 0, "bad rows: {}", self.0);
        Ok(())
    }
}

/// The status, with the payment id and the reason where there are any.
pub fn describe(outcome: &Outcome) -> String {
    let id = outcome.payment_id.as_ref().map(|id| format!(" as {id}"));
    let reason = outcome.reason.as_ref().map(|reason| format!(": {reason}"));
    format!("{}{}{}", outcome.status, cell(id), cell(reason))
}

/// A command's type and amount, under the names that a reply gives them.
#[derive(Serialize)]
pub struct Payment {
    #[serde(rename = "type")]
    pub kind: Option<Kind>,
    amount: Option<u64>,
    currency: Option<String>,
    #[serde(skip)]
    pub money: Option<Money>,
}

impl Payment {
    pub fn of(subject: Option<&Subject>) -> Self {
        let money = subject.and_then(|subject| subject.money);
        Self {
            kind: subject.map(|subject| subject.kind),
            amount: money.map(|money| money.amount),
            currency: money.map(|money| money.currency.to_string()),
            money,
        }
    }
}
