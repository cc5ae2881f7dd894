//! What all librdkafka clients share: logging, and the threads that keep blocking calls off the caller's.

use std::cell::OnceCell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel as Level};
use rdkafka::consumer::ConsumerContext;
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::types::RDKafkaErrorCode as Code;
use rdkafka::{ClientConfig, ClientContext};
use tokio::sync::oneshot;
use tracing::{debug, warn};

use super::{KafkaError, Result, Right, rights};

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
pub const RETRY_PAUSE: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(5);
/// How long a client may outlive its last user.
const POLL_SPAN: Duration = Duration::from_millis(500);
/// Anything shorter would turn up by chance.
pub const SHORTEST_MASKED_BYTES: usize = 8;

/// A client's context. It passes librdkafka's logs and errors to `tracing`.
#[derive(Clone, derive_more::Constructor)]
pub struct Reporting<State> {
    pub brokers: Arc<str>,
    secrets: Arc<[String]>,
    /// For the client's own callbacks.
    pub state: State,
}

pub type Reporter = Reporting<()>;

/// Hides each of `values` in a text of librdkafka's, which often quotes only a value's start or end.
pub fn masked<'a>(text: &'a str, values: impl Iterator<Item = &'a String> + Clone) -> String {
    let values = values.map(String::as_str).filter(|value| !value.is_empty());
    let pieces = (text.split_whitespace())
        .map(|word| word.trim_matches([':', ',', '"', '\'', '(', ')']))
        .filter(|word| word.len() >= SHORTEST_MASKED_BYTES)
        .filter(|word| values.clone().any(|value| value.contains(word)));
    let mut hidden = Vec::from_iter(values.clone().chain(pieces));
    // A short one may lie inside a long one, whose rest would then show.
    hidden.sort_by_key(|part| std::cmp::Reverse(part.len()));
    (hidden.iter()).fold(text.into(), |text, part| text.replace(part, "…"))
}

impl<State> Reporting<State> {
    pub fn with<Other>(&self, state: Other) -> Reporting<Other> {
        Reporting::new(self.brokers.clone(), self.secrets.clone(), state)
    }

    /// Every client meets an outage again and again, so all of them share one allowance.
    pub fn warn_seldom(&self, reason: &str) {
        static LAST: Mutex<Option<Instant>> = Mutex::new(None);
        if is_due(&LAST, WARNING_INTERVAL) {
            let brokers = &self.brokers;
            warn!("Kafka at {brokers} is unavailable, retrying: {reason}");
        }
    }

    /// It has its own allowance, or the outage that follows would hide its cause.
    fn warn_of_login(&self, reason: &str) {
        static LAST: Mutex<Option<Instant>> = Mutex::new(None);
        if is_due(&LAST, WARNING_INTERVAL) {
            warn!(
                "cannot log in to Kafka at {}; check the sasl and ssl settings in kafka.properties: {reason}",
                self.brokers
            );
        }
    }
}

pub fn is_due(last: &Mutex<Option<Instant>>, interval: Duration) -> bool {
    let mut last = lock(last);
    let is_due = last.is_none_or(|last| last.elapsed() >= interval);
    if is_due {
        *last = Some(Instant::now());
    }
    is_due
}

impl<State: Send + Sync> ClientContext for Reporting<State> {
    fn log(&self, level: Level, facility: &str, text: &str) {
        // A failed connection also arrives as an error, and every client is given the others' properties.
        let routine = matches!(facility, "FAIL" | "CONFWARN")
            || matches!(level, Level::Notice | Level::Info | Level::Debug);
        if routine {
            debug!(target: "librdkafka", facility, "{}", masked(text, self.secrets.iter()));
        } else {
            warn!(target: "librdkafka", facility, "{}", masked(text, self.secrets.iter()));
        }
    }

    fn error(&self, error: rdkafka::error::KafkaError, reason: &str) {
        let reason = &masked(reason, self.secrets.iter());
        match error.rdkafka_error_code() {
            Some(
                Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::Resolve
                | Code::OperationTimedOut,
            ) => self.warn_seldom(reason),
            Some(Code::Authentication | Code::SSL) => self.warn_of_login(reason),
            Some(code @ Code::GroupAuthorizationFailed) => {
                warn!("{reason}{}", rights::hint(code, Right::Read));
            }
            _ => warn!(target: "librdkafka", "{reason}"),
        }
    }
}

impl ConsumerContext for Reporter {}

impl ProducerContext for Reporter {
    type DeliveryOpaque = ();

    fn delivery(&self, _: &DeliveryResult<'_>, (): ()) {}
}

pub fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
    config: &ClientConfig,
    context: C,
) -> Result<T> {
    // librdkafka's reason may quote a property's value.
    (config.create_with_context(context))
        .map_err(|_| KafkaError::Fatal("could not create a Kafka client".into()))
}

/// Polls the client on a thread of its own until nobody else holds it, and then destroys it
/// there, because that blocks.
pub fn serve<T: Send + Sync + 'static>(client: T, poll: fn(&T, Duration)) -> Result<Arc<T>> {
    let client = Arc::new(client);
    let served = client.clone();
    spawn("kafka-events", move || {
        while Arc::strong_count(&served) > 1 {
            poll(&served, POLL_SPAN);
        }
    })?;
    Ok(client)
}

thread_local! {
    static END_SIGNAL: OnceCell<Arc<oneshot::Sender<()>>> = const { OnceCell::new() };
}

/// Keeps `sender` until this thread has ended, and every Kafka thread that descends from it.
pub fn keep_until_threads_end(sender: oneshot::Sender<()>) {
    END_SIGNAL.with(|signal| drop(signal.set(Arc::new(sender))));
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let inherited = END_SIGNAL.with(OnceCell::clone);
    let work = move || {
        if let Some(inherited) = inherited.into_inner() {
            END_SIGNAL.with(|signal| drop(signal.set(inherited)));
        }
        work();
    };
    let spawned = std::thread::Builder::new().name(name.into()).spawn(work);
    let failed = |error| KafkaError::Fatal(format!("could not start a thread: {error}"));
    spawned.map(drop).map_err(failed)
}

/// Unlike `spawn_blocking`, this does not keep the runtime from shutting down.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    spawn("kafka-call", move || drop(sender.send(work())))?;
    receiver.await.map_err(|_| thread_died())?
}

/// For threads without a runtime. The work must need neither timers nor sockets of tokio's.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    let runtime = runtime.map_err(|error| KafkaError::Unavailable(error.to_string()))?;
    runtime.block_on(work)
}

pub fn thread_died() -> KafkaError {
    KafkaError::Fatal("a Kafka client's thread ended unexpectedly".into())
}

/// No update under these locks can be left half done, so poison says nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
