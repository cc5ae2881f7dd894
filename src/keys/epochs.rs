//! Reads the epochs topic, and checks that the other topics are still the ones that it names.

use crate::kafka::{KafkaError, Logs, Topic};
use crate::protocol::{Epoch, FormatError, SkippedIn, Stored, advice_to_skip};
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
    let (number, epochs, strays) = read_epochs_and_strays(logs).await?;
    let is_skipped = |offset| {
        (epochs.last()).is_some_and(|it| it.1.after_skip(SkippedIn::Epochs, 0, offset).is_some())
    };
    match strays.into_iter().find(|(offset, _)| !is_skipped(*offset)) {
        None => Ok((number, epochs)),
        Some((offset, error)) => {
            let topic = logs.name(Topic::Epochs);
            let fault = error.in_reading(format_args!("{topic} at offset {offset}"));
            let advice = advice_to_skip(topic, 0, offset);
            Err(KafkaError::Fatal(format!(
                "{fault}. Another program may have written it. {advice}"
            )))
        }
    }
}

/// Also the offset of each record that is no epoch, with the reason.
pub async fn read_epochs_and_strays(
    logs: &dyn Logs,
) -> Result<(u64, Vec<(u64, Epoch)>, Vec<(u64, FormatError)>), KafkaError> {
    let (mut epochs, mut strays) = (Vec::new(), Vec::new());
    if logs.describe(Topic::Epochs).await?.is_none() {
        return Ok((0, epochs, strays));
    }
    let number = logs.end(Topic::Epochs, 0).await?;
    let start = logs.start(Topic::Epochs, 0).await?;
    let mut reader = logs.read(Topic::Epochs, 0, start.min(number)..number);
    while let Some(records) = reader.next().await? {
        for record in records {
            match Epoch::decode(record.message.value.as_deref().unwrap_or_default()) {
                Ok(epoch) => epochs.push((record.offset + 1, epoch)),
                Err(error) => strays.push((record.offset, error)),
            }
        }
    }
    if epochs.is_empty() && strays.is_empty() && number > 0 {
        return Err(KafkaError::Fatal(went_back(logs)));
    }
    Ok((number, Epoch::in_force(epochs), strays))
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
