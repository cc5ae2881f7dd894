//! Setting up and inspecting: topics, their settings, and the offsets of a stopped group.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::future::try_join_all;
use itertools::Itertools;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::KafkaResult;
use rdkafka::types::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};

use super::client::{self, REQUEST_TIMEOUT, RETRY_PAUSE, Reporter};
use super::cluster::Cluster;
use super::names::Name;
use super::rights::{Right, Role};
use super::{Admin, Commit, KafkaError, Neighbour, Result, Topic, unavailable};

/// Kafka's own default.
const COMMAND_LIMIT_BYTES: u32 = 1_048_588;
/// For the topics whose records carry a whole command, or its headers, and more.
const ROOMY_LIMIT_BYTES: u32 = 8 << 20;
/// How long new topics, or a new cluster's group coordinator, may take to come up.
const SETTLING_PATIENCE: Duration = Duration::from_secs(15);
const BROKER_DEFAULT: i32 = -1;

impl Cluster {
    pub(super) fn planned_partitions(&self, topic: Topic) -> u32 {
        match topic {
            Topic::Commands | Topic::Replies => self.settings.partitions,
            Topic::Journal => self.settings.journal_partitions,
            Topic::DeadLetters => 1,
            Topic::Epochs => crate::protocol::PauseCommand::PARTITION + 1,
        }
    }

    fn planned_settings(&self, topic: Topic) -> Vec<(&'static str, String)> {
        let retention_ms = match topic {
            Topic::Epochs => "-1".into(),
            _ => self.settings.retention.as_millis().to_string(),
        };
        let limit_bytes = match topic {
            Topic::Commands | Topic::Epochs => COMMAND_LIMIT_BYTES,
            Topic::Replies | Topic::DeadLetters | Topic::Journal => ROOMY_LIMIT_BYTES,
        };
        vec![
            ("cleanup.policy", "delete".into()),
            ("retention.ms", retention_ms),
            ("retention.bytes", "-1".into()),
            ("message.timestamp.type", "LogAppendTime".into()),
            ("unclean.leader.election.enable", "false".into()),
            ("max.message.bytes", limit_bytes.to_string()),
        ]
    }

    /// The topics and their settings, for someone else to create.
    pub fn plan(&self) -> String {
        let mut plan = String::from(
            "Topics, with the cluster's default replication. With three replicas, add min.insync.replicas=2.\n",
        );
        for topic in self.topics.all() {
            let (name, partitions) = (self.topic(topic), self.planned_partitions(topic));
            plan += &format!("\n{name}\n  partitions={partitions}\n");
            for (name, value) in self.planned_settings(topic) {
                plan += &format!("  {name}={value}\n");
            }
        }
        plan
    }

    /// One line for each resource.
    pub fn acls(&self, role: Role) -> String {
        let mut acls = String::new();
        for topic in self.topics.all() {
            let rights = role.on_topic(topic).iter().join(", ");
            if !rights.is_empty() {
                acls += &format!("topic {}: {rights}\n", self.topic(topic));
            }
        }
        if role.on_topic(Topic::Replies).contains(&Right::Write) {
            acls += &self.allowed.acls();
        }
        let rights = role.on_group().iter().join(", ");
        acls + &format!("group {}: {rights}\n", self.group)
    }

    /// An admin client blocks in places, its destructor among them.
    pub(super) async fn administer<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(&AdminClient<Reporter>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let properties = self.properties.clone();
        client::off_thread(move || {
            let admin = client::create(&properties.plain(), properties.reporter)?;
            client::block_on(work(&admin))
        })
        .await
    }

    async fn as_outsider<T: Send + 'static>(
        &self,
        work: impl FnOnce(&BaseConsumer<Reporter>, &Name) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let properties = self.properties.clone();
        let topic = self.topics.name(Topic::Commands).clone();
        let call = client::off_thread(move || work(&*properties.outsider()?, &topic));
        // A commit has no timeout of its own.
        let answer = tokio::time::timeout(SETTLING_PATIENCE, call).await;
        answer.map_err(|_| unavailable(format!("asking for group {}", self.group), "no answer"))?
    }
}

#[async_trait(?Send)]
impl Admin for Cluster {
    fn group_name(&self) -> &str {
        self.group.as_str()
    }

    async fn neighbours(&self) -> Result<Vec<Neighbour>> {
        self.find_neighbours().await
    }

    async fn create_missing_topics(&self) -> Result<()> {
        let probe = self.probe()?;
        let mut missing = Vec::new();
        for topic in self.topics.all() {
            let name = self.topics.name(topic);
            if probe.describe(name).await?.is_none() {
                let partitions = self.planned_partitions(topic);
                missing.push((name.clone(), partitions, self.planned_settings(topic)));
            }
        }
        if !missing.is_empty() {
            self.administer(async move |admin| create(admin, &missing).await)
                .await?;
        }
        retry_while_starting(async || {
            for topic in self.topics.all() {
                let name = self.topics.name(topic);
                let partitions = 0..probe.partitions(name).await?;
                try_join_all(partitions.map(|partition| probe.end(name, partition))).await?;
            }
            Ok(())
        })
        .await
    }

    async fn topic_settings(&self, topic: Topic) -> Result<BTreeMap<String, String>> {
        let topic = self.topics.name(topic).clone();
        self.administer(async move |admin| {
            let found = settings_of(admin, ResourceSpecifier::Topic(topic.as_str())).await;
            found.map_err(|reason| unavailable(format!("reading the settings of {topic}"), reason))
        })
        .await
    }

    async fn group_is_live(&self) -> Result<bool> {
        let probe = self.probe()?;
        retry_while_starting(async || probe.has_members(&self.group).await).await
    }

    async fn committed(&self) -> Result<Vec<Option<Commit>>> {
        let topic = self.topics.name(Topic::Commands);
        let partitions = self.probe()?.partitions(topic).await?;
        let read = move |consumer: &_, topic: &_| read_commits(consumer, topic, 0..partitions);
        retry_while_starting(async || self.as_outsider(read).await).await
    }

    async fn commit(&self, commits: &[Commit]) -> Result<()> {
        if commits.is_empty() {
            return Ok(());
        }
        // This also waits for a new cluster's coordinator.
        self.committed().await?;
        let commits = commits.to_vec();
        self.as_outsider(move |consumer, topic| {
            let activity = format!("committing offsets of {topic}");
            commit_list(topic, (0..).zip(commits.iter().cloned()))
                .and_then(|list| consumer.commit(&list, CommitMode::Sync))
                .map_err(|error| unavailable(&activity, error))?;
            // librdkafka reports success if any one partition was committed.
            let kept = read_commits(consumer, topic, 0..commits.len() as u32)?;
            if kept.into_iter().ne(commits.into_iter().map(Some)) {
                return Err(unavailable(activity, "Kafka kept only some of them"));
            }
            Ok(())
        })
        .await
    }

    async fn committed_end(&self, topic: Topic, partition: u32) -> Result<u64> {
        let name = self.topics.name(topic);
        self.probe()?.committed_end(name, partition).await
    }

    async fn offsets_at(&self, topic: Topic, time_ms: u64) -> Result<Vec<u64>> {
        let (probe, name) = (self.probe()?, self.topics.name(topic));
        let partitions = 0..probe.partitions(name).await?;
        try_join_all(partitions.map(|partition| probe.at(name, partition, time_ms))).await
    }
}

pub(super) async fn retry_while_starting<T>(attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        match attempt().await {
            Err(KafkaError::Unavailable(_)) if began.elapsed() < SETTLING_PATIENCE => {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            result => return result,
        }
    }
}

async fn settings_of(
    admin: &AdminClient<Reporter>,
    resource: ResourceSpecifier<'_>,
) -> Result<BTreeMap<String, String>, String> {
    let options = AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT));
    let results = admin.describe_configs([&resource], &options).await;
    let results = results.map_err(|error| error.to_string())?;
    // rdkafka drops a resource's error, and shows it as having no settings.
    let mut described = results.into_iter().flatten();
    let found = described.find(|found| !found.entries.is_empty());
    let found = found.ok_or("it does not exist, or DescribeConfigs is denied")?;
    let entries = found.entries.into_iter();
    let with_values = entries.filter_map(|entry| Some((entry.name, entry.value?)));
    Ok(with_values.collect())
}

type TopicPlan = (Name, u32, Vec<(&'static str, String)>);

async fn create(admin: &AdminClient<Reporter>, plans: &[TopicPlan]) -> Result<()> {
    let failed = |error| unavailable("creating topics", error);
    let metadata = admin.inner().fetch_metadata(None, REQUEST_TIMEOUT);
    let metadata = metadata.map_err(failed)?;
    let replicated = match metadata.brokers() {
        [first, _, _, ..] => {
            let broker = ResourceSpecifier::Broker(first.id());
            // A topic with one replica could never have two in sync. Managed clusters hide this setting.
            let defaults = settings_of(admin, broker).await.unwrap_or_default();
            let replicas = defaults.get("default.replication.factor");
            replicas.is_none_or(|replicas| replicas != "1")
        }
        _ => false,
    };
    let topics: Vec<_> = (plans.iter())
        .map(|(name, partitions, settings)| {
            let replication = TopicReplication::Fixed(BROKER_DEFAULT);
            let topic = NewTopic::new(name.as_str(), partitions.cast_signed(), replication);
            (settings.iter().map(|(name, value)| (*name, value.as_str())))
                .chain(replicated.then_some(("min.insync.replicas", "2")))
                .fold(topic, |topic, (name, value)| topic.set(name, value))
        })
        .collect();
    let options = AdminOptions::new()
        .operation_timeout(Some(SETTLING_PATIENCE))
        .request_timeout(Some(SETTLING_PATIENCE + REQUEST_TIMEOUT));
    let results = admin.create_topics(&topics, &options).await;
    let results = results.map_err(failed)?;
    for (topic, code) in results.into_iter().filter_map(Result::err) {
        let text = format!("creating topic {topic}: {code}");
        match code {
            Code::TopicAlreadyExists => {}
            Code::TopicAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::PolicyViolation
            | Code::InvalidTopic
            | Code::InvalidPartitions
            | Code::InvalidConfig => {
                let advice = "`payonce init --print` lists what to create";
                return Err(KafkaError::Fatal(format!("{text}; {advice}")));
            }
            _ => return Err(KafkaError::Unavailable(text)),
        }
    }
    Ok(())
}

pub(super) fn commit_list(
    topic: &Name,
    commits: impl Iterator<Item = (u32, Commit)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, Commit { offset, tag }) in commits {
        let mut element = list.add_partition(topic.as_str(), partition.cast_signed());
        element.set_offset(Offset::Offset(offset.cast_signed()))?;
        element.set_metadata(tag);
    }
    Ok(list)
}

/// Blocks. The commits come back in the order of `partitions`.
pub(super) fn read_commits<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    topic: &Name,
    partitions: impl Iterator<Item = u32>,
) -> Result<Vec<Option<Commit>>> {
    let failed = |error| unavailable(format!("reading the committed offsets of {topic}"), error);
    let mut list = TopicPartitionList::new();
    for partition in partitions {
        list.add_partition(topic.as_str(), partition.cast_signed());
    }
    let list = consumer.committed_offsets(list, REQUEST_TIMEOUT);
    let list = list.map_err(failed)?;
    (list.elements().iter())
        .map(|element| {
            element.error().map_err(failed)?;
            let Offset::Offset(offset) = element.offset() else {
                return Ok(None);
            };
            let (offset, tag) = (offset.cast_unsigned(), element.metadata().into());
            Ok(Some(Commit { offset, tag }))
        })
        .collect()
}
