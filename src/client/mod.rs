//! Publishing commands and awaiting their replies.

mod replies;
mod spool;

use std::task::Poll;

use futures_util::future::{Either, ready};

pub use replies::{Answer, Correlation, Replies};
pub use spool::{Spool, Spooled};

use crate::kafka::{KafkaError, Outgoing, Publisher, Topic};
use crate::payment::{Mapping, Message};

/// Publishes commands in order. On an error, any of them may have been published.
pub async fn publish(publisher: &dyn Publisher, commands: Vec<Message>) -> Result<(), KafkaError> {
    let outgoing = |mut message: Message| {
        message.headers.push(Mapping::plain_header());
        Outgoing {
            topic: Topic::Commands,
            message,
        }
    };
    let records: Vec<_> = commands.into_iter().map(outgoing).collect();
    publisher.publish(&records).await.into_iter().collect()
}

/// Queues commands behind those queued before, and returns the wait for their acknowledgements.
pub async fn begin_publishing(
    publisher: &dyn Publisher,
    commands: Vec<Message>,
) -> impl Future<Output = Result<(), KafkaError>> {
    let mut publishing = Box::pin(publish(publisher, commands));
    match futures_util::poll!(&mut publishing) {
        Poll::Ready(result) => Either::Left(ready(result)),
        Poll::Pending => Either::Right(publishing),
    }
}
