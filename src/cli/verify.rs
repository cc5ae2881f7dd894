//! `payonce verify`: did anyone get charged twice?

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::options::RangeArguments;
use super::output::{Exit, print};
use crate::audit::compare::{Request, Scope};
use crate::audit::ledger::LedgerOptions;
use crate::audit::report::{Report, Verdict};
use crate::audit::{csv, html, terminal};
use crate::config::{Misconfigured, Settings};
use crate::input::time;
use crate::operations::verify::{check_outputs, unwritable};
use crate::stderr::progress_bar;

#[derive(clap::Args)]
pub struct Arguments {
    /// The gateway's ledger, as JSON Lines or CSV. Give several files if need be; they may overlap
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "stripe_ledger")]
    ledger: Vec<PathBuf>,
    #[command(flatten)]
    range: RangeArguments,
    /// When the ledger's period begins, if its payments do not show it
    #[arg(long, value_name = "TIME", value_parser = time::parse_ms)]
    ledger_from: Option<u64>,
    /// When the ledger's period ends, if its payments do not show it
    #[arg(long, value_name = "TIME", value_parser = time::parse_ms)]
    ledger_to: Option<u64>,
    /// Only list orders that were paid under two keys, as for equal instalments under one reference
    #[arg(long)]
    allow_repeated_references: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Also write the report as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write the findings as CSV
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    #[command(flatten)]
    ledger_options: LedgerOptions,
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let (page, sheet) = (arguments.html.as_deref(), arguments.csv.as_deref());
    check_outputs(page.into_iter().chain(sheet), &arguments.ledger)?;
    let request = Request {
        from: arguments.range.from,
        to: arguments.range.to,
        ledgers: arguments.ledger,
        ledger_options: arguments.ledger_options,
        ledger_from_ms: arguments.ledger_from,
        ledger_to_ms: arguments.ledger_to,
        reads_replies: true,
    };
    let scope = Scope::fix(&request, settings).await?;
    let progress = progress_bar("verifying", scope.steps())?;
    let advance = |steps| progress.inc(steps);
    let found = scope.verify(settings, arguments.allow_repeated_references, &advance)?;
    drop(progress);
    // A full disk or a closed pipe must not cost the other forms of the report.
    let printed = print(&found, arguments.json, terminal::render);
    let page_saved = save(page, "report", |mut file| {
        file.write_all(html::render(&found).as_bytes())
    });
    let sheet_saved = save(sheet, "findings", |file| csv::write(&found, file));
    if sheet.is_some() {
        note_unlisted(&found);
    }
    page_saved.and(sheet_saved)?;
    printed?;
    Ok(match found.verdict {
        Verdict::Pass => Exit::Fine,
        Verdict::Fail => Exit::Failed,
        Verdict::Incomplete => Exit::Incomplete,
    })
}

fn save(
    path: Option<&Path>,
    what: &str,
    write: impl FnOnce(File) -> io::Result<()>,
) -> Result<(), Misconfigured> {
    if let Some(path) = path {
        let written = File::create(path).and_then(write);
        written.map_err(|error| unwritable(path, error))?;
        eprintln!("{what} written to {}", path.display());
    }
    Ok(())
}

fn note_unlisted(found: &Report) {
    let (listed, count) = (found.findings.len() as u64, found.finding_count());
    if listed < count {
        eprintln!(
            "note: the CSV lists {listed} of {count} findings. To see the rest, verify shorter ranges"
        );
    }
}
