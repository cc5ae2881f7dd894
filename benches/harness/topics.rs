//! One contestant's topics: publishing commands, and counting and reading replies.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::load::Command;
use crate::support::kafka::Cluster;
use crate::support::{self, wait::PATIENCE};

const ROLES: [&str; 5] = ["commands", "replies", "dead-letters", "journal", "epochs"];

pub fn name(site: &str, role: &str) -> String {
    format!("{site}.{role}")
}

pub struct Topics {
    site: String,
    partitions: usize,
    pub commands: String,
    pub replies: String,
    pub journal: String,
    batching_producer: BaseProducer,
    prompt_producer: BaseProducer,
    /// Has partitions only while it reads, so that it costs nothing while a backlog is timed.
    reader: BaseConsumer,
    /// Its requests wait behind no fetch.
    counter: BaseConsumer,
}

impl Topics {
    pub fn new(site: &str, partitions: u32) -> Self {
        let client = |properties: &[(&str, &str)]| {
            let mut config = ClientConfig::new();
            config.set("bootstrap.servers", support::kafka_brokers());
            for (name, value) in properties {
                config.set(*name, *value);
            }
            config
        };
        let producer = |linger_ms| {
            client(&[
                ("linger.ms", linger_ms),
                // As a Java producer that is tuned for throughput would. A consumer fetches whole batches.
                ("batch.size", "131072"),
                ("enable.idempotence", "true"),
                ("socket.nagle.disable", "true"),
                ("delivery.report.only.error", "true"),
                ("queue.buffering.max.messages", "10000000"),
            ])
        };
        let consumer = client(&[
            ("group.id", "payonce-bench"),
            ("enable.auto.commit", "false"),
            ("fetch.wait.max.ms", "20"),
            ("fetch.queue.backoff.ms", "5"),
        ]);
        Self {
            site: site.into(),
            partitions: partitions as usize,
            commands: name(site, "commands"),
            replies: name(site, "replies"),
            journal: name(site, "journal"),
            batching_producer: producer("20").create().unwrap(),
            prompt_producer: producer("0").create().unwrap(),
            reader: consumer.create().unwrap(),
            counter: consumer.create().unwrap(),
        }
    }

    fn places(&self, topic: &str, offset: impl Fn(usize) -> Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for partition in 0..self.partitions {
            let added = list.add_partition_offset(topic, partition as i32, offset(partition));
            added.unwrap();
        }
        list
    }

    /// The end of each partition, in one request.
    pub fn ends(&self, topic: &str) -> Vec<u64> {
        let wanted = self.places(topic, |_| Offset::End);
        let found = self.counter.offsets_for_times(wanted, PATIENCE).unwrap();
        let ends = found.elements().into_iter().map(|it| match it.offset() {
            Offset::Offset(end) => end as u64,
            other => panic!("{topic} ends at {other:?}"),
        });
        ends.collect()
    }

    pub fn count(&self, topic: &str) -> u64 {
        self.ends(topic).into_iter().sum()
    }

    /// Looks seldom at first and often near the end, so that timing is both cheap and exact.
    pub fn await_count(&self, topic: &str, from: u64, to: u64) {
        let began = Instant::now();
        let (mut latest, mut progressed) = (from, began);
        loop {
            let count = self.count(topic);
            if count >= to {
                return;
            }
            if count > latest {
                (latest, progressed) = (count, Instant::now());
            }
            let is_moving = progressed.elapsed() < PATIENCE;
            assert!(is_moving, "{topic} stays at {count} records of {to}");
            let share_left = (to - count) as f64 / (count - from).max(1) as f64;
            let pause = began.elapsed().mul_f64(share_left.min(1.0) / 3.0);
            sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(100)));
        }
    }

    fn send(&self, producer: &BaseProducer, command: &Command) {
        let record = BaseRecord::to(&self.commands)
            .partition(command.partition as i32)
            .key(&command.record_key)
            .payload(&command.value);
        producer.send(record).map_err(|(error, _)| error).unwrap();
    }

    /// Returns once Kafka has them all.
    pub fn publish(&self, commands: &[Command]) {
        let before = self.count(&self.commands);
        for command in commands {
            self.send(&self.batching_producer, command);
        }
        self.await_count(&self.commands, before, before + commands.len() as u64);
    }

    pub fn publish_on_time(&self, commands: &[Command], planned: impl Fn(usize) -> Instant) {
        for (place, command) in commands.iter().enumerate() {
            sleep(planned(place).saturating_duration_since(Instant::now()));
            self.send(&self.prompt_producer, command);
        }
    }

    pub fn read_replies(&self, from: &[u64], count: usize, mut take: impl FnMut(&BorrowedMessage)) {
        let start = |partition: usize| Offset::Offset(from[partition] as i64);
        let places = self.places(&self.replies, start);
        self.reader.assign(&places).unwrap();
        for _ in 0..count {
            let reply = self.reader.poll(PATIENCE).expect("a reply is missing");
            take(&reply.unwrap());
        }
        self.reader.unassign().unwrap();
    }
}

impl Drop for Topics {
    fn drop(&mut self) {
        let topics = ROLES.map(|role| name(&self.site, role));
        let topics = topics.each_ref().map(String::as_str);
        Cluster::new(&support::kafka_brokers()).delete(&topics, &self.site);
    }
}
