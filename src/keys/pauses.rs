//! Follows `payonce pause` and `resume`. A worker that cannot read them stops calling too.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::sleep;

use super::KeyRepository;
use crate::kafka::{KafkaError, Logs, Topic};
use crate::protocol::{PauseCommand, Stored};

const READING_PERIOD: Duration = Duration::from_millis(500);

/// The command in force, and how many were ever given.
#[derive(Clone, Default)]
pub struct PauseLog {
    pub count: u64,
    pub last: Option<PauseCommand>,
}

impl PauseLog {
    /// Fatal if the epochs topic has no partition for them.
    pub async fn check_partition(logs: &dyn Logs) -> Result<(), KafkaError> {
        match logs.describe(Topic::Epochs).await? {
            Some(topic) if topic.partitions <= PauseCommand::PARTITION => {
                Err(KafkaError::Fatal(format!(
                    "{} needs 2 partitions, as the second keeps pauses: add one",
                    logs.name(Topic::Epochs)
                )))
            }
            _ => Ok(()),
        }
    }

    /// Costs one request unless there is a new one.
    pub async fn refreshed(&self, logs: &dyn Logs) -> Result<Self, KafkaError> {
        let count = logs.end(Topic::Epochs, PauseCommand::PARTITION).await?;
        if count <= self.count {
            return Ok(self.clone());
        }
        let mut reader = logs.read(Topic::Epochs, PauseCommand::PARTITION, count - 1..count);
        let record = reader.next().await?.and_then(|mut records| records.pop());
        let value = record.and_then(|record| record.message.value);
        let command = PauseCommand::decode(&value.unwrap_or_default()).map_err(|error| {
            KafkaError::Fatal(format!(
                "the last pause or resume in {} is unreadable: {error}. Run `payonce pause` or `payonce resume`",
                logs.name(Topic::Epochs)
            ))
        })?;
        let last = Some(command);
        Ok(Self { count, last })
    }
}

impl KeyRepository {
    pub fn may_call(&self) -> bool {
        self.switch.allows(self.clock.moment())
    }

    pub async fn await_leave_to_call(&self) {
        while !self.may_call() {
            self.switch.allowed_anew.notified().await;
        }
    }

    pub async fn follow_pauses(self: Rc<Self>) {
        let (health, logs) = (&self.health, &*self.logs);
        let what = "tell whether calls are paused";
        let unread = health.stall();
        unread.quietly("checking whether calls are paused");
        let check = || PauseLog::check_partition(logs);
        health.retry_forever(what, check).await;
        let (mut known, mut stall) = (PauseLog::default(), Some(unread));
        loop {
            let read = || async {
                let asked = self.clock.moment();
                Ok((asked, known.refreshed(logs).await?))
            };
            let (asked, log) = health.retry_forever(what, read).await;
            let pause = log.last.as_ref().filter(|command| command.paused);
            if let Some(PauseCommand { who, reason, .. }) = &log.last
                && log.count > known.count
            {
                match pause {
                    Some(_) => tracing::warn!(by = who, reason, "paused"),
                    None => tracing::info!(by = who, reason, "resumed"),
                }
            }
            // Who and why stay out of it: anyone who reaches the port can read `/readyz`.
            match pause {
                Some(_) => (stall.get_or_insert_with(|| health.stall()))
                    .quietly("paused by an operator, until `payonce resume`"),
                None => stall = None,
            }
            self.switch.note_reading(asked, pause.is_some());
            health.metrics.paused.set(pause.is_some().into());
            known = log;
            sleep(READING_PERIOD).await;
        }
    }
}
