//! `payonce import`.

use std::path::PathBuf;

use super::options::{text, user_name};
use super::output::{Column, Exit, headed_table, print, table};
use crate::config::Settings;
use crate::operations::import::{Disagreement, Report, import_file};

#[derive(clap::Args)]
pub struct Arguments {
    /// JSON Lines or CSV: each command's fields, with its `status` and `payment_id`
    file: PathBuf,
    /// Where the outcomes come from. It is kept in the journal
    #[arg(long, value_name = "TEXT", value_parser = text, required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Who imports them. By default, the user who runs this
    #[arg(long, value_name = "NAME", value_parser = text)]
    by: Option<String>,
    /// Take keys and accounts that the mapping never gives, for callers of `serve`, `publish` or the client
    #[arg(long)]
    unmapped: bool,
    /// Check the file and compare it with the records. Change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let who = arguments.by.unwrap_or_else(user_name);
    let reason = arguments.reason.filter(|_| !arguments.dry_run);
    let author = reason.as_deref().map(|reason| (&*who, reason));
    let report = import_file(settings, &arguments.file, arguments.unmapped, author).await?;
    print(&report, arguments.json, for_people)?;
    Ok(Exit::fine_if(report.disagreeing == 0))
}

fn for_people(report: &Report) -> String {
    let too_short = "Rows too short for a command, whose retries get `conflict`";
    let counts = [
        ("Settled", report.settled),
        ("Parked", report.parked),
        ("Already recorded", report.already_recorded),
        ("Disagreeing, and left alone", report.disagreeing),
        ("Repeated rows", report.repeated_rows),
        (too_short, report.key_only_rows),
    ];
    let mut text = table(counts.map(|(name, count)| [name.into(), count.to_string()]));
    if !report.disagreements.is_empty() {
        let columns: [Column<Disagreement>; _] = [
            ("LINE", |it| it.line.to_string()),
            ("ACCOUNT", |it| it.account.clone()),
            ("KEY", |it| it.idempotency_key.clone()),
            ("THE FILE SAYS", |it| it.file_says.clone()),
            ("THE RECORD SAYS", |it| it.record_says.clone()),
        ];
        text = format!("{text}\n{}", headed_table(columns, &report.disagreements));
    }
    if report.dry_run {
        text += "\nThis was a dry run. Nothing has changed.";
    }
    text
}
