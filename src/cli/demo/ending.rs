//! The demo's proof: a replay of its topic, and a verify against its gateway's ledger.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::ensure;
use clap::Parser;

use super::stage::Stage;
use crate::audit::Bound;
use crate::audit::replay::{Replay, ReplayResult};
use crate::cli::output::{Exit, Stdout};
use crate::cli::{replay, verify};

pub async fn replay(stage: &Stage) -> anyhow::Result<()> {
    let store = stage.servers.backends.store.clone();
    let whole = Replay::fix(&stage.settings, store, &Bound::Earliest, &Bound::Latest).await?;
    let to_the_end = whole.run(None, |_, _| ControlFlow::<Infallible>::Continue(()));
    let ControlFlow::Continue(summary) = to_the_end.await?;
    ensure!(
        !summary.results.contains_key(&ReplayResult::WouldRun),
        "a record would run again"
    );
    Stdout::line(format!(
        "\n6. `payonce replay` says what each of the {} records would get now. None would run.",
        summary.records
    ))?;
    Ok(replay::result_lines(&summary).try_for_each(|line| Stdout::line(&line))?)
}

#[derive(Parser)]
struct VerifyLine {
    #[command(flatten)]
    arguments: verify::Arguments,
}

/// Runs the command itself, so the verdict, the words and the exit code are those that a user gets.
pub async fn verify(stage: &Stage, ledger: &Path, report: &Path) -> anyhow::Result<Exit> {
    Stdout::line("\n7. `payonce verify` checks all of that against the gateway's own ledger.\n")?;
    let word = Path::new;
    let (ledger, report) = ([word("--ledger"), ledger], [word("--html"), report]);
    let line = itertools::chain!([word("verify")], ledger, report);
    let arguments = VerifyLine::try_parse_from(line)?.arguments;
    verify::execute(arguments, &stage.settings).await
}
