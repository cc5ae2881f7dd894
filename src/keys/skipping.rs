//! Reads a range of a topic, and passes the commands that were skipped.

use std::ops::Range;

use super::read_current;
use crate::kafka::{Delivery, KafkaError, Logs, Reader, Topic};
use crate::protocol::SkippedIn;

pub struct SkippingReader<'a> {
    logs: &'a dyn Logs,
    topic: Topic,
    partition: u32,
    end: u64,
    reader: Box<dyn Reader>,
}

impl<'a> SkippingReader<'a> {
    pub fn new(logs: &'a dyn Logs, topic: Topic, partition: u32, offsets: Range<u64>) -> Self {
        Self {
            logs,
            topic,
            partition,
            end: offsets.end,
            reader: logs.read(topic, partition, offsets),
        }
    }

    /// As [`Reader::next`].
    pub async fn next(&mut self) -> Result<Option<Vec<Delivery>>, KafkaError> {
        loop {
            let read = self.reader.next().await;
            let Err(KafkaError::Unreadable { offset, .. }) = read else {
                return read;
            };
            let current = read_current(self.logs)
                .await?
                .filter(|_| self.topic == Topic::Commands);
            match current.and_then(|it| {
                it.epoch
                    .after_skip(SkippedIn::Commands, self.partition, offset)
            }) {
                Some(next) => {
                    *self = Self::new(
                        self.logs,
                        self.topic,
                        self.partition,
                        next.min(self.end)..self.end,
                    )
                }
                None => return read,
            }
        }
    }
}
