//! Looks beyond a buffer that is full of stuck commands, for one of an account that could go on.

use std::time::Duration;

use tokio::time::sleep;

use super::admission::Schedule;
use super::partition::Partition;
use crate::kafka::{KafkaError, Logs, Revocation, Topic};
use crate::keys::SkippingReader;
use crate::payment::Mapping;
use crate::protocol::millis;
use crate::protocol::scheduler::AccountId;

const PERIOD: Duration = Duration::from_millis(500);

pub struct Scout<'a> {
    pub logs: &'a dyn Logs,
    pub mapping: &'a Mapping,
    pub schedule: &'a Schedule,
    pub partition: &'a Partition,
}

impl Scout<'_> {
    pub async fn look_for_ever(&self) -> Revocation {
        let (schedule, scheduler) = (self.schedule, &self.schedule.scheduler);
        // Before `looked_until`, all accounts were in trouble when their records were looked at.
        let (mut looked_until, mut found) = (0, None);
        loop {
            sleep(PERIOD).await;
            let unfetched = self.partition.progress.borrow().watermark.next_offset();
            if !scheduler.borrow().sees_only_trouble(schedule.now_ms()) {
                (looked_until, found) = (0, None);
                continue;
            }
            found.take_if(|it| looked_until <= unfetched || scheduler.borrow().is_suspect(*it));
            if found.is_none() && self.partition.is_full.get() {
                looked_until = looked_until.max(unfetched);
                found = self.look(&mut looked_until).await.unwrap_or_default();
            }
            if found.is_some() {
                (schedule.change()).note_others_behind(schedule.now_ms() + 2 * millis(PERIOD));
            }
        }
    }

    async fn look(&self, from: &mut u64) -> Result<Option<AccountId>, KafkaError> {
        let number = self.partition.number;
        let end = self.logs.end(Topic::Commands, number).await?;
        let mut reader =
            SkippingReader::new(self.logs, Topic::Commands, number, end.min(*from)..end);
        while let Some(deliveries) = reader.next().await? {
            for delivery in deliveries {
                *from = delivery.offset + 1;
                let command = self.mapping.read(&delivery.message);
                let account = command.ok().map(|it| AccountId::of(&it.subject.account));
                if account.is_some_and(|it| !self.schedule.scheduler.borrow().is_suspect(it)) {
                    return Ok(account);
                }
            }
        }
        *from = end.max(*from);
        Ok(None)
    }
}
