//! The librdkafka properties of each kind of client: tuning, then the user's, then what guarantees rest on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::KafkaError;
use rdkafka::producer::BaseProducer;

use super::client::{self, Reporter};
use crate::config::{KafkaSettings, Misconfigured, name_only};

type Table = &'static [(&'static str, &'static str)];

const COMMON_TUNING: Table = &[
    ("client.id", "payonce"),
    ("socket.keepalive.enable", "true"),
    // A request to a frozen broker, for metadata too, holds its client up for this long.
    ("socket.timeout.ms", "5000"),
    ("reconnect.backoff.ms", "20"),
    ("reconnect.backoff.max.ms", "1000"),
    // How soon a new partition is noticed, and a missing topic reported.
    ("topic.metadata.refresh.interval.ms", "3000"),
    ("topic.metadata.propagation.max.ms", "1000"),
    ("enable.metrics.push", "false"),
];
const PRODUCER_TUNING: Table = &[
    // Each topic sets its own limit.
    ("message.max.bytes", "16777216"),
    // Time to queue a whole batch. The publisher cuts it short when it has.
    ("linger.ms", "5"),
];
const CONSUMER_TUNING: Table = &[
    // For each partition, as each has its own queue.
    ("queued.min.messages", "8000"),
    ("queued.max.messages.kbytes", "2048"),
    ("fetch.message.max.bytes", "524288"),
    // A partition whose queue has room again waits out both, the second if the others are idle.
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "50"),
    // Also the most that a zstd batch may unpack to.
    ("receive.message.max.bytes", "268435456"),
    ("fetch.error.backoff.ms", "100"),
    ("auto.commit.interval.ms", "500"),
];
/// A worker has many partitions, and takes their records more slowly than a reader of one range.
const MEMBER_TUNING: Table = &[
    ("queued.min.messages", "2000"),
    ("fetch.message.max.bytes", "262144"),
];
/// Under `group.protocol=consumer` the broker decides these, and librdkafka refuses them.
const CLASSIC_GROUP_TUNING: Table = &[
    ("session.timeout.ms", "9000"),
    ("heartbeat.interval.ms", "500"),
];

const COMMON_RULES: Table = &[("allow.auto.create.topics", "false")];
const PRODUCER_RULES: Table = &[
    ("enable.idempotence", "true"),
    ("acks", "all"),
    ("partitioner", "murmur2_random"),
    ("message.timeout.ms", "0"),
    ("retries", "2147483647"),
    ("delivery.report.only.error", "false"),
];
const CONSUMER_RULES: Table = &[
    ("isolation.level", "read_committed"),
    ("check.crcs", "true"),
    ("auto.offset.reset", "error"),
    ("enable.partition.eof", "true"),
    ("enable.auto.offset.store", "false"),
];
const MEMBER_RULES: Table = &[("enable.auto.commit", "true")];
const CLASSIC_GROUP_RULES: Table = &[("partition.assignment.strategy", "cooperative-sticky")];

/// Refused whatever their value, with the reason.
const RESERVED: Table = &[
    ("bootstrap.servers", "set kafka.brokers instead"),
    ("group.id", "set kafka.group instead"),
    (
        "transactional.id",
        "payonce does not publish in transactions",
    ),
    ("test.mock.num.brokers", "a mock cluster keeps nothing"),
    ("offset.store.method", "offsets must be kept in Kafka"),
    ("queuing.strategy", "records must keep their order"),
];

/// Other names for properties above. With both names set, either might win.
const ALIASES: Table = &[
    ("metadata.broker.list", "bootstrap.servers"),
    ("request.required.acks", "acks"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("message.send.max.retries", "retries"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("max.partition.fetch.bytes", "fetch.message.max.bytes"),
    ("auto.commit.enable", "enable.auto.commit"),
];

/// A property with one of these in its name holds a secret, or is easily given one by mistake.
const SECRET_WORDS: [&str; 5] = ["password", "secret", "key", "pem", "config"];

fn look_up(table: Table, name: &str) -> Option<&'static str> {
    table.iter().find(|row| row.0 == name).map(|row| row.1)
}

fn canonical(name: &str) -> &str {
    look_up(ALIASES, name).unwrap_or(name)
}

/// Why the property cannot be used, without its value.
fn objection(name: &str, value: &str) -> Option<String> {
    // librdkafka also takes a topic's properties with this prefix.
    let bare = canonical(name.strip_prefix("topic.").unwrap_or(name));
    if let Some(reason) = look_up(RESERVED, bare) {
        return Some(reason.into());
    }
    let rules = [
        COMMON_RULES,
        PRODUCER_RULES,
        CONSUMER_RULES,
        MEMBER_RULES,
        CLASSIC_GROUP_RULES,
    ];
    if let Some(required) = rules.into_iter().find_map(|table| look_up(table, bare)) {
        let agrees = value.eq_ignore_ascii_case(required) || (bare, value) == ("acks", "-1");
        return (!agrees).then(|| "payonce's guarantees rest on its own value; remove it".into());
    }
    if bare == "auto.commit.interval.ms" && value.parse::<u32>().is_ok_and(|ms| ms == 0) {
        return Some("offsets would not be committed".into());
    }
    let checked = ClientConfig::new().set(name, value).create_native_config();
    let refused = checked.is_err();
    refused.then(|| "librdkafka has no such property, or does not take this value".into())
}

#[derive(Clone)]
pub struct Properties {
    pub reporter: Reporter,
    pub group: String,
    chosen: BTreeMap<String, String>,
}

impl Properties {
    pub fn new(settings: &KafkaSettings, group: &str) -> Result<Self, Misconfigured> {
        if settings.brokers.trim().is_empty() {
            return Err(Misconfigured("kafka.brokers names no broker".into()));
        }
        // Messages show the brokers, so a login or a connection string must not pass for them.
        let is_in_address = |it: char| it.is_alphanumeric() || ".-_:/,[]% \t\r\n".contains(it);
        if !settings.brokers.chars().all(is_in_address) {
            return Err(Misconfigured(
                "kafka.brokers must be host:port, with commas between. A login goes in kafka.properties".into(),
            ));
        }
        let revealed = settings.reveal_properties()?;
        let objections: Vec<_> = (revealed.iter())
            .filter_map(|(name, value)| {
                let reason = objection(name, value)?;
                Some(format!("kafka.properties.{}: {reason}", name_only(name)))
            })
            .collect();
        if !objections.is_empty() {
            return Err(Misconfigured(objections.join("\n")));
        }
        let secrets = (revealed.iter())
            .filter(|(name, _)| SECRET_WORDS.iter().any(|word| name.contains(word)))
            .map(|(_, value)| value.clone())
            .filter(|value| value.len() >= client::SHORTEST_MASKED_BYTES);
        let properties = Self {
            reporter: Reporter::new(settings.brokers.as_str().into(), secrets.collect(), ()),
            group: group.into(),
            chosen: (revealed.into_iter())
                .map(|(name, value)| (canonical(name).into(), value))
                .collect(),
        };
        if !properties.chosen.is_empty() {
            let tried = properties.try_out();
            tried.map_err(|error| properties.explain(&error))?;
        }
        Ok(properties)
    }

    /// Some properties are only checked against each other when a client is made. These have no brokers.
    fn try_out(&self) -> Result<(), KafkaError> {
        let producer: BaseProducer<Reporter> = (self.publisher().remove("bootstrap.servers"))
            .create_with_context(self.reporter.clone())?;
        let consumer: BaseConsumer<Reporter> = (self.member(Duration::ZERO))
            .remove("bootstrap.servers")
            .create_with_context(self.reporter.clone())?;
        // If no thread can be had, they are dropped here, which is only slower.
        let _ = client::spawn("kafka-close", move || drop((producer, consumer)));
        Ok(())
    }

    fn explain(&self, error: &KafkaError) -> Misconfigured {
        let reason = client::masked(&error.to_string(), self.chosen.values());
        let names = self.chosen.keys().join(", ");
        Misconfigured(format!("kafka.properties ({names}): {reason}"))
    }

    fn build(&self, tuning: &[Table], rules: &[Table]) -> ClientConfig {
        let mut config = ClientConfig::new();
        let rows = |tables: &[Table]| {
            let rows = tables.concat().into_iter();
            rows.map(|(name, value)| (name.to_owned(), value.to_owned()))
        };
        config.extend(rows(&[COMMON_TUNING]).chain(rows(tuning)));
        config.extend(self.chosen.clone());
        config.extend(rows(&[COMMON_RULES]).chain(rows(rules)));
        config.set("bootstrap.servers", &*self.reporter.brokers);
        config.set_log_level(RDKafkaLogLevel::Debug);
        config
    }

    /// For a client that neither fetches nor produces.
    pub fn plain(&self) -> ClientConfig {
        let mut config = self.build(&[], &[]);
        // Either would make it ask for a producer's id, and for the right to write.
        config.remove("enable.idempotence");
        config.remove("enable.gapless.guarantee");
        config
    }

    pub fn publisher(&self) -> ClientConfig {
        self.build(&[PRODUCER_TUNING], &[PRODUCER_RULES])
    }

    pub fn appender(&self) -> ClientConfig {
        let mut config = self.publisher();
        config.set("linger.ms", "0");
        config
    }

    /// Gives a record up after `patience`. An idempotent producer would then pause all its topics, so
    /// order is kept by sending one request at a time.
    pub fn copier(&self, patience: Duration) -> ClientConfig {
        let mut config = self.publisher();
        config
            .remove("enable.gapless.guarantee")
            .remove("max.in.flight")
            .set("enable.idempotence", "false")
            .set("max.in.flight.requests.per.connection", "1")
            .set("linger.ms", "1")
            .set("queue.buffering.max.kbytes", "65536")
            .set("message.timeout.ms", patience.as_millis().to_string());
        config
    }

    /// A consumer that never joins the group, though librdkafka wants its name.
    pub fn outsider(&self) -> Result<Arc<BaseConsumer<Reporter>>, super::KafkaError> {
        let mut config = self.build(&[CONSUMER_TUNING], &[CONSUMER_RULES]);
        config
            .remove("group.protocol")
            .remove("group.remote.assignor")
            .remove("group.instance.id")
            .set("group.id", &self.group)
            .set("enable.auto.commit", "false");
        let consumer: BaseConsumer<_> = client::create(&config, self.reporter.clone())?;
        client::serve(consumer, |consumer, span| drop(consumer.poll(span)))
    }

    pub fn member(&self, patience: Duration) -> ClientConfig {
        let protocol = self.chosen.get("group.protocol");
        let mut tuning = vec![CONSUMER_TUNING, MEMBER_TUNING];
        let mut rules = vec![CONSUMER_RULES, MEMBER_RULES];
        if !protocol.is_some_and(|name| name.eq_ignore_ascii_case("consumer")) {
            tuning.push(CLASSIC_GROUP_TUNING);
            rules.push(CLASSIC_GROUP_RULES);
        }
        let mut config = self.build(&tuning, &rules);
        if config.get("max.poll.interval.ms").is_none() {
            // Nothing is polled while a revoke waits. librdkafka allows a day at most.
            let interval = patience.saturating_add(Duration::from_mins(5));
            let interval_ms = interval.min(Duration::from_hours(24)).as_millis();
            config.set("max.poll.interval.ms", interval_ms.to_string());
        }
        config.set("group.id", &self.group);
        config
    }
}
