//! `payonce rebuild`.

use super::output::{Exit, print};
use crate::config::Settings;
use crate::operations::Servers;
use crate::operations::rebuild::{Options, rebuild};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: Options,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let built = rebuild(&Servers::new(settings)?, settings, &arguments.options).await?;
    let (epoch, records) = (built.current.number, built.records);
    let seconds = built.took.as_secs_f64();
    let report = serde_json::json!({ "epoch": epoch, "records": records, "seconds": seconds });
    let store = built.current.epoch.store;
    print(&report, arguments.json, |_| {
        format!("Epoch {epoch}: restored {records} records to {store} in {seconds:.1} s.")
    })?;
    Ok(Exit::Fine)
}
