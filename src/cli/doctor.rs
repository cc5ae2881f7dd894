//! `payonce doctor`.

use super::output::{Exit, print, table};
use crate::config::{Misconfigured, Settings};
use crate::operations::doctor::{Level, Report, diagnose};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub async fn execute(
    arguments: Arguments,
    settings: Result<Settings, Misconfigured>,
) -> anyhow::Result<Exit> {
    let report = diagnose(settings).await;
    print(&report, arguments.json, for_people)?;
    Ok(Exit::fine_if(report.ok))
}

fn for_people(report: &Report) -> String {
    let rows = report.findings.iter().flat_map(|finding| {
        let level = match finding.level {
            Level::Ok => "ok",
            Level::Note => "note",
            Level::Warning => "warning",
            Level::Failure => "FAILURE",
        };
        let remedy = (finding.remedy.iter())
            .map(|remedy| [String::new(), String::new(), format!("-> {remedy}")]);
        std::iter::once([level.into(), finding.check.into(), finding.found.clone()]).chain(remedy)
    });
    let levels = || report.findings.iter().map(|finding| finding.level);
    let count = |level| levels().filter(|it| *it == level).count();
    let (failures, warnings) = (count(Level::Failure), count(Level::Warning));
    table(rows) + &format!("\nFailures: {failures}. Warnings: {warnings}.")
}
