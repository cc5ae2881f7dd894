//! Topics as plain logs: appending, asking for offsets, and reading ranges.

use std::ops::Range;
use std::rc::Rc;

use async_trait::async_trait;
use bytes::Bytes;

use super::client;
use super::cluster::Cluster;
use super::feed::Feed;
use super::names::{Name, Topics};
use super::probe::Probe;
use super::producer::Writer;
use super::properties::Properties;
use super::{Delivery, Description, KafkaError, Logs, Reader, Result, Topic};
use crate::payment::Message;

/// A worker may make a round trip to Redis for each batch.
const RECORDS_FOR_A_WORKER: usize = 2000;
/// So few are still in the processor's cache when they are parsed.
const RECORDS_FOR_AN_AUDIT: usize = 200;

struct KafkaLogs {
    topics: Topics,
    properties: Properties,
    probe: Probe,
    writer: Option<Writer>,
    records_at_once: usize,
}

impl Cluster {
    pub fn logs(&self) -> Result<Rc<dyn Logs>> {
        let writer = Writer::new(&self.properties.appender(), &self.properties.reporter)?;
        self.logs_with(Some(writer), RECORDS_FOR_A_WORKER)
    }

    /// It makes no producer, so it needs no right to write.
    pub fn logs_to_read(&self) -> Result<Rc<dyn Logs>> {
        self.logs_with(None, RECORDS_FOR_AN_AUDIT)
    }

    fn logs_with(&self, writer: Option<Writer>, records_at_once: usize) -> Result<Rc<dyn Logs>> {
        Ok(Rc::new(KafkaLogs {
            topics: self.topics.clone(),
            properties: self.properties.clone(),
            probe: self.probe()?.clone(),
            writer,
            records_at_once,
        }))
    }
}

#[async_trait(?Send)]
impl Logs for KafkaLogs {
    fn name(&self, topic: Topic) -> &str {
        self.topics.name(topic).as_str()
    }

    async fn describe(&self, topic: Topic) -> Result<Option<Description>> {
        self.probe.describe(self.topics.name(topic)).await
    }

    async fn append(&self, topic: Topic, partition: u32, value: Bytes) -> Result<u64> {
        let message = Message {
            value: Some(value),
            ..Message::default()
        };
        let name = self.topics.name(topic);
        let read_only = || KafkaError::Fatal(format!("{name} was opened only for reading"));
        let writer = self.writer.as_ref().ok_or_else(read_only)?;
        writer.append(name, partition, &message).await
    }

    async fn start(&self, topic: Topic, partition: u32) -> Result<u64> {
        self.probe.start(self.topics.name(topic), partition).await
    }

    async fn end(&self, topic: Topic, partition: u32) -> Result<u64> {
        self.probe.end(self.topics.name(topic), partition).await
    }

    fn read(&self, topic: Topic, partition: u32, offsets: Range<u64>) -> Box<dyn Reader> {
        Box::new(RangeReader {
            properties: self.properties.clone(),
            probe: self.probe.clone(),
            topic: self.topics.name(topic).clone(),
            partition,
            unread: offsets,
            records_at_once: self.records_at_once,
            feed: None,
        })
    }
}

/// Has a consumer of its own, from the first call until the range is read.
struct RangeReader {
    properties: Properties,
    probe: Probe,
    topic: Name,
    partition: u32,
    unread: Range<u64>,
    records_at_once: usize,
    feed: Option<Feed>,
}

#[async_trait(?Send)]
impl Reader for RangeReader {
    async fn next(&mut self) -> Result<Option<Vec<Delivery>>> {
        let (topic, partition) = (&self.topic, self.partition);
        while !self.unread.is_empty() {
            let Some(feed) = &mut self.feed else {
                let starts = vec![(partition, self.unread.start)];
                let place = format!("{topic}/{partition}");
                let feeds = Feed::outside_the_group(&self.properties, topic, starts, place);
                self.feed = feeds.await?.pop();
                continue;
            };
            // A long read must not keep the thread from its other tasks.
            tokio::task::yield_now().await;
            let filled = feed.filled();
            let filled = filled.notified();
            let mut fetched = match feed.take(self.records_at_once) {
                Ok(Some(fetched)) => fetched,
                Ok(None) => {
                    filled.await;
                    continue;
                }
                Err(denial) if feed.denied_offset().is_some() => {
                    if !(self.probe.holds(topic, partition, self.unread.start)).await? {
                        return Err(denial);
                    }
                    tokio::time::sleep(client::RETRY_PAUSE).await;
                    self.feed = None;
                    continue;
                }
                Err(error) => return Err(error),
            };
            self.unread.start = fetched.next_offset;
            let is_in_range = |delivery: &Delivery| delivery.offset < self.unread.end;
            fetched.deliveries.retain(is_in_range);
            if !fetched.deliveries.is_empty() {
                return Ok(Some(fetched.deliveries));
            }
        }
        self.feed = None;
        Ok(None)
    }
}
