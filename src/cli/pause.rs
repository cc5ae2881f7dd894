//! `payonce pause` and `payonce resume`.

use jiff::Timestamp;
use serde::Serialize;

use super::options::{text, user_name};
use super::output::{Exit, escaped, print};
use crate::audit::report::timestamp;
use crate::config::Settings;
use crate::operations::{Servers, pause};
use crate::protocol::PauseCommand;

#[derive(clap::Args)]
pub struct Arguments {
    /// Why. It is kept in Kafka, and the workers log it
    #[arg(long, value_name = "TEXT", value_parser = text)]
    reason: Option<String>,
    /// Who decided. By default, the user who runs this
    #[arg(long, value_name = "NAME", value_parser = text)]
    by: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// The command in force, which is another's if they gave one meanwhile.
#[derive(Serialize)]
struct Report {
    paused: bool,
    by: String,
    reason: Option<String>,
    at: Timestamp,
}

pub async fn execute(
    paused: bool,
    arguments: Arguments,
    settings: &Settings,
) -> anyhow::Result<Exit> {
    let servers = Servers::new(settings)?;
    let ours = PauseCommand {
        paused,
        who: arguments.by.unwrap_or_else(user_name),
        reason: arguments.reason,
        at_ms: (servers.backends.wall_clock)(),
    };
    let later = pause::give(&servers, &ours).await?;
    let (was_overtaken, command) = (later.is_some(), later.unwrap_or(ours));
    let sentence = match (was_overtaken, paused) {
        (true, _) => format!(
            "{} {} calls meanwhile. To be sure that none can begin, run this again.",
            command.who,
            if command.paused { "paused" } else { "resumed" }
        ),
        (false, true) => format!(
            "Paused. No worker can begin a call now. Calls under way end within {} (gateway.timeout).",
            humantime::format_duration(settings.gateway.timeout)
        ),
        (false, false) => "Resumed. Workers call again within a second.".into(),
    };
    let report = Report {
        paused: command.paused,
        by: command.who,
        reason: command.reason,
        at: timestamp(command.at_ms),
    };
    print(&report, arguments.json, |_| escaped(&sentence))?;
    Ok(Exit::fine_if(!was_overtaken))
}
