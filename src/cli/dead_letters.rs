//! `payonce dead-letters`.

use std::path::PathBuf;

use super::output::{Column, Exit, cell, headed_table, print, to_the_second};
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
    let columns: [Column<Letter>; _] = [
        ("LETTER", |it| it.letter.clone()),
        ("REFUSED", |it| cell(it.refused_at.map(to_the_second))),
        ("ACCOUNT", |it| cell(it.account.as_ref())),
        ("KEY", |it| cell(it.idempotency_key.as_ref())),
        ("STATUS", |it| cell(it.status.as_ref())),
        ("REASON", |it| cell(it.reason.as_ref())),
    ];
    let (letters, listed) = (headed_table(columns, &report.letters), report.letters.len());
    format!("{letters}\nThe latest {listed} of {}.", report.count)
}

fn published_for_people(report: &mended::Report) -> String {
    let (published, left_out) = (report.published, report.left_out.len());
    let summary = match report.dry_run {
        true => format!("Would publish: {published}. Left out: {left_out}."),
        false => format!("Published: {published}. Left out: {left_out}."),
    };
    if left_out == 0 {
        return summary;
    }
    let columns: [Column<LeftOut>; _] = [
        ("LINE", |it| it.line.to_string()),
        ("ACCOUNT", |it| it.account.clone()),
        ("KEY", |it| it.idempotency_key.clone()),
        ("LEFT OUT BECAUSE", |it| it.cause.into()),
    ];
    format!("{}\n{summary}", headed_table(columns, &report.left_out))
}
