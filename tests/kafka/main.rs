//! The Kafka layer against a real broker: `KAFKA_BROKERS`, or the one from `make up`.

mod group;
mod logs;
mod placement;
mod setup;

use std::time::Duration;

use bytes::Bytes;
use payonce::config::Settings;
use payonce::kafka::{Admin, Assignment, Cluster, Delivery, Logs, Outgoing, Topic};
use payonce::payment::Message;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

fn settings(partitions: u32) -> Settings {
    let mut settings = Settings {
        name: format!("kafka-{}", uuid::Uuid::new_v4()),
        ..Settings::default()
    };
    if let Ok(brokers) = std::env::var("KAFKA_BROKERS") {
        settings.kafka.brokers = brokers;
    }
    settings.kafka.partitions = partitions;
    settings
}

async fn created(settings: &Settings) -> Cluster {
    let cluster = Cluster::new(settings).unwrap();
    cluster.create_missing_topics().await.unwrap();
    cluster
}

fn client_config() -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", settings(1).kafka.brokers);
    config
}

fn admin() -> AdminClient<DefaultClientContext> {
    client_config().create().unwrap()
}

async fn delete_before(topic: &str, offset: i64) {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, 0, Offset::Offset(offset))
        .unwrap();
    let deleted = admin()
        .delete_records(&list, &AdminOptions::new())
        .await
        .unwrap();
    assert_eq!(deleted.elements()[0].offset(), Offset::Offset(offset));
}

/// Turns a hang into a failure.
async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_mins(1), future)
        .await
        .expect("it should have ended by now")
}

fn command(key: usize, value: impl Into<Bytes>) -> Outgoing {
    let message = Message {
        key: Some(key.to_string().into()),
        value: Some(value.into()),
        headers: vec![],
    };
    Outgoing {
        topic: Topic::Commands,
        message,
    }
}

async fn publish_commands(cluster: &Cluster, count: usize) {
    let publisher = cluster.publisher().unwrap();
    let records: Vec<_> = (0..count).map(|key| command(key, "a command")).collect();
    for batch in records.chunks(2000) {
        soon(publisher.publish(batch))
            .await
            .into_iter()
            .for_each(Result::unwrap);
    }
}

async fn read_all(logs: &dyn Logs, topic: Topic, offsets: std::ops::Range<u64>) -> Vec<Delivery> {
    let mut reader = logs.read(topic, 0, offsets);
    let mut all = Vec::new();
    while let Some(deliveries) = soon(reader.next()).await.unwrap() {
        all.extend(deliveries);
    }
    all
}

/// The offsets that are delivered on the way to `end`.
async fn fetch_until(assignment: &dyn Assignment, end: u64) -> Vec<u64> {
    let mut all = Vec::new();
    loop {
        let fetched = soon(assignment.fetch(500)).await.unwrap();
        assert!(fetched.deliveries.len() <= 500);
        all.extend(offsets(&fetched.deliveries));
        if fetched.next_offset >= end {
            return all;
        }
    }
}

fn offsets(deliveries: &[Delivery]) -> Vec<u64> {
    deliveries.iter().map(|delivery| delivery.offset).collect()
}
