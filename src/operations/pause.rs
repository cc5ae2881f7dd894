//! Stops or restarts gateway calls on all workers. It needs Kafka alone.

use anyhow::Context;

use super::Servers;
use crate::kafka::Topic;
use crate::keys::PauseLog;
use crate::protocol::{PauseCommand, Stored};

/// A pause returns once no worker can begin a call, unless it gives a command that came meanwhile.
/// A resume in between gave workers a new reading, even if another pause came after it.
pub async fn give(
    servers: &Servers,
    command: &PauseCommand,
) -> anyhow::Result<Option<PauseCommand>> {
    let logs = servers.logs();
    servers.current().await?;
    PauseLog::check_partition(logs).await?;
    let unsure = "Kafka may or may not have the order: run this again";
    let append = logs.append(Topic::Epochs, PauseCommand::PARTITION, command.encode());
    let count = append.await.context(unsure)? + 1;
    if !command.paused {
        return Ok(None);
    }
    tokio::time::sleep(PauseCommand::READING_LASTS).await;
    let known = PauseLog { count, last: None };
    Ok(known.refreshed(logs).await.context(unsure)?.last)
}
