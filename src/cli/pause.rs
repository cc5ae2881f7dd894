//! `payonce pause` and `payonce resume`. They need Kafka alone.

use anyhow::Context;
use jiff::Timestamp;
use serde::Serialize;

use super::Exit;
use super::report::{self, escaped};
use super::resolve::{text, user_name};
use super::wiring::Wiring;
use crate::config::Settings;
use crate::kafka::Topic;
use crate::keys::PauseLog;
use crate::protocol::{PauseCommand, Stored};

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

/// The order in force, which is another's if they gave one meanwhile.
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
    let wiring = Wiring::new(settings)?;
    let logs = wiring.logs();
    wiring.current().await?;
    PauseLog::check_partition(logs).await?;
    let order = PauseCommand {
        paused,
        who: arguments.by.unwrap_or_else(user_name),
        reason: arguments.reason,
        at_ms: (wiring.backends.wall_clock)(),
    };
    let unsure = "Kafka may or may not have the order: run this again";
    let append = logs.append(Topic::Epochs, PauseCommand::PARTITION, order.encode());
    let mut orders = PauseLog {
        count: append.await.context(unsure)? + 1,
        last: None,
    };
    if paused {
        tokio::time::sleep(PauseCommand::READING_LASTS).await;
        orders = orders.refreshed(logs).await.context(unsure)?;
    }
    // A resume in between gave workers a new reading, even if another pause came after it.
    let was_overtaken = orders.last.is_some();
    let order = orders.last.unwrap_or(order);
    let sentence = match (was_overtaken, paused) {
        (true, _) => format!(
            "{} {} calls meanwhile. To be sure that none can begin, run this again.",
            order.who,
            if order.paused { "paused" } else { "resumed" }
        ),
        (false, true) => format!(
            "Paused. No worker can begin a call now. Calls under way end within {} (gateway.timeout).",
            humantime::format_duration(settings.gateway.timeout)
        ),
        (false, false) => "Resumed. Workers call again within a second.".into(),
    };
    let report = Report {
        paused: order.paused,
        by: order.who,
        reason: order.reason,
        at: report::time(order.at_ms),
    };
    report::print(&report, arguments.json, |_| escaped(&sentence))?;
    Ok(match was_overtaken {
        true => Exit::Failed,
        false => Exit::Fine,
    })
}
