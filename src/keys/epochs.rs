//! Reads the epochs topic, and checks that the other topics are still the ones that it names.

use crate::kafka::{KafkaError, Logs, Topic};
use crate::protocol::{Epoch, Stored};
use crate::store::{Marker, Phase};

#[derive(Clone, Debug)]
pub struct Current {
    pub number: u64,
    pub epoch: Epoch,
}

impl Current {
    /// The next epoch, on the same terms.
    pub fn successor(&self, cause: String, now_ms: u64) -> Epoch {
        Epoch {
            follows: self.number,
            begun_ms: now_ms,
            cause,
            ..self.epoch.clone()
        }
    }

    pub fn marker(&self) -> Marker {
        Marker {
            installation: self.epoch.installation,
            epoch: self.number,
            phase: Phase::Ready,
        }
    }

    /// Fatal if the command topic is not the one that payonce took over.
    pub async fn check_command_topic(&self, logs: &dyn Logs) -> Result<(), KafkaError> {
        check_command_topic(logs, &self.epoch).await
    }
}

/// `None` before the first epoch.
pub async fn read_current(logs: &dyn Logs) -> Result<Option<Current>, KafkaError> {
    let (number, mut epochs) = read_epochs(logs).await?;
    Ok(epochs.pop().map(|(_, epoch)| Current { number, epoch }))
}

/// The current epoch's number, and the epochs that took effect with their numbers, oldest first.
pub async fn read_epochs(logs: &dyn Logs) -> Result<(u64, Vec<(u64, Epoch)>), KafkaError> {
    let mut epochs = Vec::new();
    if logs.describe(Topic::Epochs).await?.is_none() {
        return Ok((0, epochs));
    }
    let number = logs.end(Topic::Epochs, 0).await?;
    let start = logs.start(Topic::Epochs, 0).await?;
    let mut reader = logs.read(Topic::Epochs, 0, start.min(number)..number);
    while let Some(records) = reader.next().await? {
        for record in records {
            let what = format_args!("{} at offset {}", logs.name(Topic::Epochs), record.offset);
            let epoch = Epoch::decode(record.message.value.as_deref().unwrap_or_default());
            let epoch = epoch.map_err(|error| KafkaError::Fatal(error.in_reading(what)))?;
            epochs.push((record.offset + 1, epoch));
        }
    }
    if epochs.is_empty() && number > 0 {
        return Err(KafkaError::Fatal(went_back(logs)));
    }
    Ok((number, Epoch::in_force(epochs)))
}

/// Fatal if the journal or the command topic was deleted, or deleted and created again.
pub async fn check_topics(logs: &dyn Logs, epoch: &Epoch) -> Result<(), KafkaError> {
    let what_happened = match logs.describe(Topic::Journal).await? {
        Some(it) if it.id == epoch.journal_id => return check_command_topic(logs, epoch).await,
        Some(_) => "was deleted and created again",
        None => "is missing",
    };
    Err(KafkaError::Fatal(damaged_journal(logs, what_happened)))
}

async fn check_command_topic(logs: &dyn Logs, epoch: &Epoch) -> Result<(), KafkaError> {
    match logs.describe(Topic::Commands).await? {
        Some(commands) if commands.id == epoch.origin.topic_id => Ok(()),
        _ => Err(KafkaError::Fatal(format!(
            "the command topic {} is missing, or is not the one that payonce took over, so its offsets say nothing \
             of what was answered. If that is intended, run `payonce rebuild --new-command-topic earliest|latest`",
            logs.name(Topic::Commands)
        ))),
    }
}

pub(super) fn damaged_journal(logs: &dyn Logs, what_happened: &str) -> String {
    format!(
        "the journal {} {what_happened}, so payonce cannot tell which keys were charged. To go on without that \
         history, stop the workers and run `payonce rebuild --accept-lost-journal`",
        logs.name(Topic::Journal)
    )
}

pub(super) fn went_back(logs: &dyn Logs) -> String {
    format!(
        "the epochs topic {} was emptied or deleted. Restore it. Or stop the workers, settle open keys at the gateway, \
         and run `payonce init --from latest` under a new `name`, with the same kafka.commands",
        logs.name(Topic::Epochs)
    )
}
