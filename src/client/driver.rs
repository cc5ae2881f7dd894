//! The client's own thread: it publishes what callers have queued, and reads the reply topic.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::{LocalSet, spawn_local, yield_now};
use tokio::time::{Instant, sleep, timeout};

use super::ClientError;
use super::bulk::{create_topics_if_new, outgoing};
use super::exchange::{Exchange, Queued};
use crate::config::Settings;
use crate::kafka::{Cluster, KafkaError, Publisher, Tail, Topic};

/// A batch costs Kafka a request for each partition, so the next gathers until the last is
/// acknowledged. It waits no longer than this, or one slow partition would hold up all.
const LONGEST_GATHERING: Duration = Duration::from_millis(5);
/// A worker that started at the same moment may still be creating the topics.
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);
const CONNECT_PAUSE: Duration = Duration::from_millis(100);

/// However the thread ends, nobody is left waiting for it.
struct StopOnDrop(Arc<Exchange>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop(stopped("it ended unexpectedly"));
    }
}

fn stopped(cause: impl std::fmt::Display) -> ClientError {
    ClientError::Stopped(format!("the client's thread: {cause}"))
}

/// Returns once no reply can be missed.
pub async fn start(settings: Settings, exchange: Arc<Exchange>) -> Result<(), ClientError> {
    let (ready, is_ready) = oneshot::channel();
    let guard = StopOnDrop(exchange.clone());
    let work = move || {
        let StopOnDrop(exchange) = &guard;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build();
        let ending = runtime.map_err(stopped).and_then(|runtime| {
            LocalSet::new().block_on(&runtime, run(&settings, exchange, ready))
        });
        if let Err(cause) = ending {
            exchange.stop(cause);
        }
    };
    let thread = std::thread::Builder::new().name("payonce-client".into());
    thread.spawn(work).map_err(stopped)?;
    match is_ready.await {
        Ok(()) => Ok(()),
        Err(_) => Err(exchange.stopped().await),
    }
}

async fn run(
    settings: &Settings,
    exchange: &Arc<Exchange>,
    ready: oneshot::Sender<()>,
) -> Result<(), ClientError> {
    let cluster = Cluster::new(settings)?;
    let publisher = cluster.publisher()?;
    create_topics_if_new(&cluster).await?;
    let replies = open_replies(&cluster).await?;
    // A caller that gave up has closed the exchange.
    let _ = ready.send(());
    tokio::select! {
        ending = publish_batches(publisher, exchange) => ending,
        ending = read_replies(replies, exchange) => ending,
    }
}

async fn open_replies(cluster: &Cluster) -> Result<Tail, KafkaError> {
    let deadline = Instant::now() + CONNECT_PATIENCE;
    loop {
        match cluster.tail(Topic::Replies).await {
            Err(KafkaError::Unavailable(_)) if Instant::now() < deadline => {
                sleep(CONNECT_PAUSE).await;
            }
            result => return result,
        }
    }
}

async fn publish_batches(
    publisher: Rc<dyn Publisher>,
    exchange: &Arc<Exchange>,
) -> Result<(), ClientError> {
    while let Some(batch) = exchange.take().await {
        let publishing = spawn_local(publish(publisher.clone(), exchange.clone(), batch));
        if let Ok(Err(panic)) = timeout(LONGEST_GATHERING, publishing).await {
            return Err(stopped(panic));
        }
    }
    exchange.flushed().await
}

async fn publish(publisher: Rc<dyn Publisher>, exchange: Arc<Exchange>, batch: Vec<Queued>) {
    let records = Vec::from_iter(batch.iter().map(|queued| outgoing(exchange.record(queued))));
    let results = publisher.publish(&records).await.into_iter();
    exchange.acknowledge(&batch, results.map(|result| Ok(result?)));
}

async fn read_replies(mut replies: Tail, exchange: &Exchange) -> Result<(), ClientError> {
    loop {
        let deliveries = replies.next().await?;
        exchange.deliver(deliveries.into_iter().map(|delivery| delivery.message));
        // A busy reply topic must not keep commands from leaving.
        yield_now().await;
    }
}
