//! Publishes commands in order, with no wait for their replies.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, anyhow};
use tokio::time::timeout;

use crate::client::{self, Spooled};
use crate::kafka::{Cluster, Topic};
use crate::stderr::progress_bar;

/// Of the smallest commands too, these fit the 100,000 records that a producer queues.
const BATCHES_UNDER_WAY: usize = 4;

pub(super) fn announce(topic: &str, total: usize) {
    eprintln!("commands published to {topic}: {total}");
}

/// A few batches are under way, so that Kafka works while the next is queued.
pub async fn send(
    cluster: &Cluster,
    mut commands: Spooled,
    patience: Duration,
) -> anyhow::Result<()> {
    let (publisher, total) = (&*cluster.publisher()?, commands.remaining());
    client::create_topics_if_new(cluster).await?;
    let progress = progress_bar("publishing", total as u64)?;
    let mut under_way = VecDeque::new();
    let (mut queued, mut published) = (0, 0);
    loop {
        while under_way.len() < BATCHES_UNDER_WAY
            && let Some(batch) = commands.next_batch()?
        {
            queued += batch.len();
            under_way.push_back((client::begin_publishing(publisher, batch).await, queued));
        }
        let Some((acknowledged, count)) = under_way.pop_front() else {
            drop(progress);
            announce(cluster.topic(Topic::Commands), total);
            return Ok(());
        };
        await_kafka(acknowledged, patience, published, total).await?;
        published = count;
        progress.set_position(published as u64);
    }
}

/// Waits for a batch to be acknowledged. If it is not, says how far publishing came.
pub(super) async fn await_kafka<E: Into<anyhow::Error>>(
    acknowledged: impl Future<Output = Result<(), E>>,
    patience: Duration,
    published: usize,
    total: usize,
) -> anyhow::Result<()> {
    let result = match timeout(patience, acknowledged).await {
        Ok(result) => result.map_err(E::into),
        Err(_) => Err(anyhow!("Kafka did not answer in time")),
    };
    result.with_context(|| {
        format!(
            "only {published} of {total} commands are known to be published \
             (it is safe to publish them all again, with the same keys)"
        )
    })
}
