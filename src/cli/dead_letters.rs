//! `payonce dead-letters`.

use std::path::PathBuf;

use super::output::{Exit, cell, headed_table, print};
use crate::config::Settings;
use crate::input::time;
use crate::operations::Servers;
use crate::operations::dead_letters::mended::{self, LeftOut};
use crate::operations::dead_letters::{Letter, Report, list};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only those that were refused at or after this time
    #[arg(long, value_name = "TIME", value_parser = time::parse_ms)]
    since: Option<u64>,
    /// Also write them to this new file, as JSON Lines, to be mended
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    /// Publish the mended letters of this file to the command topic
    #[arg(long, value_name = "FILE", conflicts_with_all = ["since", "export"])]
    publish: Option<PathBuf>,
    /// Say what would be published, and publish nothing
    #[arg(long, requires = "publish")]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let (servers, export) = (Servers::new(settings)?, arguments.export.as_deref());
    if let Some(path) = &arguments.publish {
        let report = mended::publish(&servers, settings, path, arguments.dry_run).await?;
        print(&report, arguments.json, published_for_people)?;
        return Ok(Exit::fine_if(report.left_out.is_empty()));
    }
    let report = list(&servers, &settings.commands, arguments.since, export).await?;
    print(&report, arguments.json, for_people)?;
    Ok(Exit::Fine)
}

fn for_people(report: &Report) -> String {
    if report.count == 0 {
        return "No dead letters.".into();
    }
    let row = |letter: &Letter| {
        [
            letter.letter.clone(),
            cell(letter.refused_at.map(|at| format!("{at:.0}"))),
            cell(letter.account.as_ref()),
            cell(letter.idempotency_key.as_ref()),
            cell(letter.status.as_ref()),
            cell(letter.reason.as_ref()),
        ]
    };
    let head = ["LETTER", "REFUSED", "ACCOUNT", "KEY", "STATUS", "REASON"];
    let letters = headed_table(head, report.letters.iter().map(row));
    format!(
        "{letters}\nThe latest {} of {}.",
        report.letters.len(),
        report.count
    )
}

fn published_for_people(report: &mended::Report) -> String {
    let verb = if report.dry_run {
        "Would publish"
    } else {
        "Published"
    };
    let summary = format!(
        "{verb}: {}. Left out: {}.",
        report.published,
        report.left_out.len()
    );
    if report.left_out.is_empty() {
        return summary;
    }
    let row = |letter: &LeftOut| {
        [
            letter.line.to_string(),
            letter.account.clone(),
            letter.idempotency_key.clone(),
            letter.cause.into(),
        ]
    };
    let head = ["LINE", "ACCOUNT", "KEY", "LEFT OUT BECAUSE"];
    format!(
        "{}\n{summary}",
        headed_table(head, report.left_out.iter().map(row))
    )
}
