//! What a caller holds: the client, and each command that it has sent.

use std::fmt;
use std::sync::Arc;

use super::attempt::Attempt;
use super::exchange::{CAPACITY, Exchange};
use super::{ClientError, Intent, Reply, driver};
use crate::config::Settings;

/// Publishes intents and awaits their replies.
///
/// Make one and clone it: all clones share one producer and one reader of the reply topic. Those run
/// on a thread of their own, so any runtime can use the client. It joins no consumer group, so
/// other callers cannot disturb it. Nothing here times out: add the timeout that suits you.
///
/// ```no_run
/// use std::time::Duration;
/// use payonce::{Client, Intent, Settings};
///
/// # async fn pay() -> Result<(), Box<dyn std::error::Error>> {
/// let client = Client::connect(&Settings::load(None)?).await?;
/// let intent = Intent::charge("shop-7", 1999, "USD").payment_method("pm_123").build()?;
/// // Save the intent with the order here, before the first attempt.
/// let attempt = async { client.publish(&intent).await?.final_reply().await };
/// match tokio::time::timeout(Duration::from_secs(30), attempt).await {
///     Ok(reply) => println!("{}", reply?.status),
///     Err(_) => println!("not known yet: publish the same intent again later"),
/// }
/// # Ok(())
/// # }
/// ```
///
#[doc = include_str!("guide.md")]
#[derive(Clone)]
pub struct Client(Arc<CloseOnDrop>);

/// The thread goes on until Kafka has what was queued.
struct CloseOnDrop(Arc<Exchange>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Client {
    /// How many [`Sent`] can exist at once, and how many commands can be waiting for Kafka (100,000,
    /// and up to 256 MiB of them). Past that, publishing fails with [`ClientError::Full`].
    pub const CAPACITY: usize = CAPACITY;

    /// Connects to Kafka, and to nothing else: it uses `name` and `[kafka]` of the settings.
    /// If there is no command topic yet, it creates the topics.
    pub async fn connect(settings: &Settings) -> Result<Self, ClientError> {
        let exchange = Arc::new(Exchange::default());
        let client = Self(Arc::new(CloseOnDrop(exchange.clone())));
        driver::start(settings.clone(), exchange).await?;
        Ok(client)
    }

    /// Publishes the intent, and returns once Kafka has it. While Kafka is away, it waits.
    ///
    /// Publishing one intent any number of times runs it once. Dropping the future after its first
    /// poll does not take the command back.
    pub async fn publish(&self, intent: &Intent) -> Result<Sent, ClientError> {
        let sent = self.enqueue(intent)?;
        sent.published().await?;
        Ok(sent)
    }

    /// Like [`Client::publish`], but returns before Kafka has the command. That saves a wake-up
    /// if you go on to wait for the reply.
    pub fn enqueue(&self, intent: &Intent) -> Result<Sent, ClientError> {
        let (number, attempt) = self.exchange().enter(intent)?;
        Ok(Sent {
            client: self.clone(),
            number,
            attempt,
        })
    }

    /// Waits until Kafka has taken or refused every queued command. Call it before the process ends.
    pub async fn flush(&self) -> Result<(), ClientError> {
        self.exchange().flushed().await
    }

    /// Ends only if the client is beyond repair, with the cause. An outage of Kafka is not that.
    pub async fn stopped(&self) -> ClientError {
        self.exchange().stopped().await
    }

    fn exchange(&self) -> &Exchange {
        &self.0.0
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Client").finish_non_exhaustive()
    }
}

/// One attempt at an intent. It keeps its reply, however late you ask for it.
///
/// Each wait may be dropped and begun again. Dropping the `Sent` frees its place in the client,
/// and the payment goes on.
pub struct Sent {
    client: Client,
    number: u64,
    attempt: Arc<Attempt>,
}

impl Sent {
    /// Waits for a reply of any status, and returns the latest.
    pub async fn reply(&self) -> Result<Reply, ClientError> {
        self.attempt.reply_that(|_| true).await
    }

    /// Waits past `pending` and `unknown`, which can last until an operator settles the key.
    /// `conflict`, `expired` and `invalid` end the wait too, since nothing follows them.
    pub async fn final_reply(&self) -> Result<Reply, ClientError> {
        self.attempt.reply_that(|reply| !reply.is_open()).await
    }

    /// The latest reply so far, without waiting.
    pub fn latest_reply(&self) -> Option<Reply> {
        self.attempt.latest_reply()
    }

    /// Waits until Kafka has the command.
    pub async fn published(&self) -> Result<(), ClientError> {
        self.attempt.published().await
    }

    /// Whether Kafka is known to have the command.
    pub fn is_published(&self) -> bool {
        self.attempt.is_published()
    }
}

impl Drop for Sent {
    fn drop(&mut self) {
        self.client.exchange().leave(self.number, &self.attempt);
    }
}

impl fmt::Debug for Sent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("Sent"))
            .field("key", &self.attempt.subject.key)
            .finish_non_exhaustive()
    }
}
