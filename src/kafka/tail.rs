//! A whole topic from a known place on, through one consumer that joins no group.

use std::time::Duration;

use futures_util::future::{select_all, try_join_all};
use futures_util::stream::{self, LocalBoxStream, StreamExt};
use tokio::time::sleep;
use tracing::warn;

use super::cluster::Cluster;
use super::feed::Feed;
use super::names::Name;
use super::probe::Probe;
use super::properties::Properties;
use super::{Delivery, Description, KafkaError, Result, Topic, client};

/// From each partition.
const RECORDS_AT_ONCE: usize = 512;
/// How soon a new partition is noticed.
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);

/// It outlasts outages, and follows partitions that are added.
pub struct Tail {
    properties: Properties,
    probe: Probe,
    topic: Name,
    topic_id: u128,
    /// The next offset of each partition.
    offsets: Vec<u64>,
    /// Empty while the consumer has to be made anew.
    feeds: Vec<Feed>,
    surveys: LocalBoxStream<'static, Description>,
}

impl Cluster {
    /// No record that is written after this returns is missed.
    pub async fn tail(&self, topic: Topic) -> Result<Tail> {
        let (probe, topic) = (self.probe()?.clone(), self.topics.name(topic).clone());
        let missing = || format!("the topic {topic} does not exist: `payonce init` creates it");
        let description = probe.describe(&topic).await?;
        let description = description.ok_or_else(|| KafkaError::Unavailable(missing()))?;
        let ends = (0..description.partitions).map(|partition| probe.end(&topic, partition));
        let offsets = try_join_all(ends).await?;
        let mut tail = Tail {
            properties: self.properties.clone(),
            surveys: surveys(probe.clone(), topic.clone()),
            probe,
            topic,
            topic_id: description.id,
            offsets,
            feeds: Vec::new(),
        };
        tail.open().await?;
        Ok(tail)
    }
}

fn surveys(probe: Probe, topic: Name) -> LocalBoxStream<'static, Description> {
    let survey = |(probe, topic): (Probe, Name)| async move {
        loop {
            sleep(SURVEY_INTERVAL).await;
            if let Ok(Some(description)) = probe.describe(&topic).await {
                return Some((description, (probe, topic)));
            }
        }
    };
    stream::unfold((probe, topic), survey).boxed_local()
}

impl Tail {
    /// Waits for records, and takes what is waiting. Any error is fatal.
    pub async fn next(&mut self) -> Result<Vec<Delivery>> {
        loop {
            if self.feeds.is_empty() {
                self.open().await?;
            }
            tokio::select! {
                biased;
                Some(description) = self.surveys.next() => self.adapt(description),
                taken = take(&mut self.feeds, &mut self.offsets) => match taken {
                    Ok(deliveries) => return Ok(deliveries),
                    Err((partition, error)) => self.recover(partition, error).await?,
                },
            }
        }
    }

    async fn open(&mut self) -> Result<()> {
        let starts = (0..).zip(self.offsets.clone()).collect();
        let place = self.topic.to_string();
        self.feeds = Feed::outside_the_group(&self.properties, &self.topic, starts, place).await?;
        Ok(())
    }

    /// A new partition may have been written to before it was noticed, so it is read from its start.
    fn adapt(&mut self, Description { id, partitions }: Description) {
        if id != self.topic_id {
            self.topic_id = id;
            self.offsets.clear();
        }
        if partitions as usize > self.offsets.len() {
            self.offsets.resize(partitions as usize, 0);
            self.feeds.clear();
        }
    }

    async fn recover(&mut self, partition: u32, error: KafkaError) -> Result<()> {
        let Self { probe, topic, .. } = self;
        match (self.feeds[partition as usize].denied_offset(), error) {
            (Some(offset), denial) => {
                if let Ok(false) = probe.holds(topic, partition, offset).await
                    && let Ok(start) = probe.start(topic, partition).await
                {
                    warn!("{denial}; going on from offset {start}");
                    self.offsets[partition as usize] = start;
                }
                sleep(client::RETRY_PAUSE).await;
                self.feeds.clear();
            }
            (None, KafkaError::Unavailable(cause)) => self.properties.reporter.warn_seldom(&cause),
            (None, error) => return Err(error),
        }
        Ok(())
    }
}

/// Safe to drop halfway. An error comes with its partition.
async fn take(feeds: &mut [Feed], offsets: &mut [u64]) -> Result<Vec<Delivery>, (u32, KafkaError)> {
    let signals: Vec<_> = feeds.iter().map(Feed::filled).collect();
    loop {
        let filled: Vec<_> = signals.iter().map(|signal| signal.notified()).collect();
        let (mut deliveries, mut is_drained) = (Vec::new(), true);
        for (partition, (feed, offset)) in (0..).zip(feeds.iter_mut().zip(&mut *offsets)) {
            match feed.take(RECORDS_AT_ONCE) {
                Ok(None) => {}
                Ok(Some(mut fetched)) => {
                    is_drained = false;
                    *offset = fetched.next_offset;
                    deliveries.append(&mut fetched.deliveries);
                }
                Err(error) if deliveries.is_empty() => return Err((partition, error)),
                // A failure that matters is reported again.
                Err(_) => {}
            }
        }
        if !deliveries.is_empty() {
            return Ok(deliveries);
        }
        if is_drained {
            select_all(filled.into_iter().map(Box::pin)).await;
        }
    }
}
