//! Publishing checked records, for callers that want no replies.

use std::task::Poll;

use futures_util::future::{Either, ready};

use crate::kafka::{Admin, Cluster, KafkaError, Outgoing, Publisher, Topic};
use crate::payment::{Mapping, Message};

/// Marked as plain, so that a worker with a `[commands]` mapping reads it too.
pub(super) fn outgoing(mut message: Message) -> Outgoing {
    message.headers.push(Mapping::plain_header());
    Outgoing {
        topic: Topic::Commands,
        message,
    }
}

/// Lets a producer start before the first worker has.
pub async fn create_topics_if_new(cluster: &Cluster) -> Result<(), KafkaError> {
    let logs = cluster.logs_to_read()?;
    if logs.describe(Topic::Commands).await?.is_none() {
        cluster.create_missing_topics().await?;
    }
    Ok(())
}

/// Queues commands behind those queued before, and returns the wait for their acknowledgements.
/// On an error, any of them may have been published.
pub async fn begin_publishing(
    publisher: &dyn Publisher,
    commands: Vec<Message>,
) -> impl Future<Output = Result<(), KafkaError>> {
    let records: Vec<_> = commands.into_iter().map(outgoing).collect();
    let mut publishing =
        Box::pin(async move { publisher.publish(&records).await.into_iter().collect() });
    match futures_util::poll!(&mut publishing) {
        Poll::Ready(result) => Either::Left(ready(result)),
        Poll::Pending => Either::Right(publishing),
    }
}
