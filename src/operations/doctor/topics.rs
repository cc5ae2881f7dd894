//! Kafka: our rights, and whether the topics keep what they are given.

use std::collections::BTreeMap;

use futures_util::future::join_all;

use super::findings::{Findings, Level};
use crate::config::Settings;
use crate::kafka::{Admin, Cluster, KafkaError, Replicas, Right, Role, Sight, Topic};
use crate::keys::Current;
use crate::operations::init::retention_faults;
use crate::protocol::Windows;

const TOPICS: [Topic; 5] = [
    Topic::Epochs,
    Topic::Journal,
    Topic::Commands,
    Topic::Replies,
    Topic::DeadLetters,
];

/// Returns the epoch, if there is one and it could be read.
pub async fn examine(
    cluster: &Cluster,
    settings: &Settings,
    findings: &Findings,
) -> Option<Current> {
    let sights = join_all(TOPICS.map(|topic| cluster.examine_topic(cluster.topic(topic)))).await;
    let sights: Vec<_> = (TOPICS.into_iter().zip(sights))
        .filter_map(|(topic, sight)| Some((topic, answered(sight, findings)?)))
        .collect();
    if sights.is_empty() {
        return None;
    }
    let brokers = &settings.kafka.brokers;
    findings.pass("kafka", format!("Kafka at {brokers} answers"));
    for (topic, sight) in &sights {
        let resource = format!("the topic {}", cluster.topic(*topic));
        judge_rights(&resource, sight, Role::Worker.on_topic(*topic), findings);
    }
    let topics = async {
        let may_read_epochs = (sights.iter()).any(|(topic, sight)| {
            *topic == Topic::Epochs && denied(sight, &[Right::Read]).is_empty()
        });
        let current = match may_read_epochs {
            true => super::epoch::examine(cluster, settings, findings).await,
            false => None,
        };
        let windows = (current.as_ref()).map_or(settings.keys.windows(), |it| it.epoch.windows);
        let brokers = answered(cluster.count_brokers().await, findings);
        let examiner = Examiner {
            cluster,
            findings,
            windows,
            is_lone: brokers == Some(1),
            has_begun: current.is_some(),
        };
        let examinations = (sights.iter()).map(|(topic, sight)| examiner.examine(*topic, sight));
        join_all(examinations).await;
        current
    };
    tokio::join!(topics, examine_other_rights(cluster, settings, findings)).0
}

fn answered<T>(answer: Result<T, KafkaError>, findings: &Findings) -> Option<T> {
    answer.map_err(|error| findings.unreachable(error)).ok()
}

async fn examine_other_rights(cluster: &Cluster, settings: &Settings, findings: &Findings) {
    if let Some(sight) = answered(cluster.examine_group().await, findings) {
        let group = format!("the group {}", cluster.group_name());
        judge_rights(&group, &sight, Role::Worker.on_group(), findings);
    }
    let allowed = &settings.replies.allowed_topics;
    for topic in allowed.iter().filter(|it| !it.ends_with('*')) {
        if let Some(sight) = answered(cluster.examine_topic(topic).await, findings) {
            let needed = [Right::Write, Right::Describe];
            judge_rights(&format!("the topic {topic}"), &sight, &needed, findings);
        }
    }
}

fn denied(sight: &Sight, needed: &[Right]) -> Vec<String> {
    let is_denied = |right: &&Right| match sight {
        Sight::Missing => false,
        Sight::Hidden => true,
        Sight::Seen { rights, .. } => rights.as_ref().is_some_and(|it| !it.contains(right)),
    };
    let denied = needed.iter().filter(is_denied);
    denied.map(|right| format!("{right:?}")).collect()
}

fn judge_rights(resource: &str, sight: &Sight, needed: &[Right], findings: &Findings) {
    let denied = denied(sight, needed).join(", ");
    match sight {
        _ if !denied.is_empty() => findings.fail(
            "kafka.rights",
            format!("payonce's principal lacks {denied} on {resource}"),
            format!("grant {denied} on {resource}; `payonce init --print` lists every ACL"),
        ),
        Sight::Seen { rights: Some(_), .. } => {
            findings.pass("kafka.rights", format!("all that is needed on {resource}"));
        }
        _ => findings.add(
            Level::Note,
            "kafka.rights",
            "Kafka does not tell every right, such as those on a topic or group that does not exist yet",
            "run this again once payonce has started, or compare the ACLs with `payonce init --print`",
        ),
    }
}

struct Examiner<'a> {
    cluster: &'a Cluster,
    findings: &'a Findings,
    windows: Windows,
    is_lone: bool,
    has_begun: bool,
}

impl Examiner<'_> {
    async fn examine(&self, topic: Topic, sight: &Sight) {
        let (name, findings) = (self.cluster.topic(topic), self.findings);
        let partitions = match sight {
            Sight::Seen { partitions, .. } => partitions,
            Sight::Missing if self.has_begun => {
                let remedy =
                    "create it as `payonce init --print` says, and follow any finding on the epoch";
                let found = format!("the topic {name} is missing");
                return findings.fail("kafka.topics", found, remedy);
            }
            Sight::Missing | Sight::Hidden => return,
        };
        let holds_history = matches!(topic, Topic::Journal | Topic::Epochs);
        if holds_history && partitions.len() < 2 {
            let found = format!("the topic {name} has one partition");
            findings.fail("kafka.topics", found, "give it at least 2");
        }
        if !denied(sight, &[Right::DescribeConfigs]).is_empty() {
            return;
        }
        let Some(settings) = answered(self.cluster.topic_settings(topic).await, findings) else {
            return;
        };
        if holds_history {
            self.judge_history(topic, &settings);
        }
        let unclean_election = settings.get("unclean.leader.election.enable");
        if unclean_election.is_some_and(|it| it == "true") {
            findings.fail(
                "kafka.replicas",
                format!("the topic {name} may elect a leader that lacks acknowledged records"),
                "set unclean.leader.election.enable=false",
            );
        }
        let least = (settings.get("min.insync.replicas")).and_then(|it| it.parse().ok());
        if let Some(weakest) = partitions.iter().min_by_key(|it| (it.in_sync, it.assigned)) {
            judge_replicas(name, *weakest, least.unwrap_or(1), self.is_lone, findings);
        }
    }

    fn judge_history(&self, topic: Topic, settings: &BTreeMap<String, String>) {
        let (name, findings) = (self.cluster.topic(topic), self.findings);
        let mut faults = retention_faults(topic, name, settings, self.windows);
        if (settings.get("cleanup.policy")).is_some_and(|it| it.contains("compact")) {
            let found =
                format!("the topic {name} is compacted, but payonce needs every record of it");
            faults.push((found, "set cleanup.policy=delete".into()));
        }
        if faults.is_empty() {
            findings.pass("kafka.retention", format!("{name} is kept long enough"));
        }
        for (found, remedy) in faults {
            findings.fail("kafka.retention", found, remedy);
        }
    }
}

pub fn judge_replicas(
    name: &str,
    Replicas { assigned, in_sync }: Replicas,
    least: usize,
    is_lone: bool,
    findings: &Findings,
) {
    const CHECK: &str = "kafka.replicas";
    let majority = assigned / 2 + 1;
    let state = format!(
        "the topic {name} has {in_sync} of {assigned} replicas in sync, and min.insync.replicas={least}"
    );
    if in_sync < least {
        let remedy = "bring the missing brokers back, or give the topic more replicas";
        findings.fail(CHECK, format!("{state}, which is more than it has"), remedy);
    } else if assigned == 1 && is_lone {
        let found = "Kafka is a lone broker, so the journal is lost with its disk";
        let remedy =
            "that will do for development; in production use 3 replicas and min.insync.replicas=2";
        findings.add(Level::Note, CHECK, found, remedy);
    } else if assigned == 1 {
        let found = format!("{state}, so its records are lost with one broker");
        let remedy = "reassign it to 3 replicas, and set min.insync.replicas=2";
        findings.fail(CHECK, found, remedy);
    } else if least < majority {
        let found = format!("{state}, so a failover can lose acknowledged records");
        findings.fail(CHECK, found, format!("set min.insync.replicas={majority}"));
    } else if in_sync < assigned {
        let remedy = "bring the missing brokers back";
        findings.add(Level::Warning, CHECK, state, remedy);
    } else {
        findings.pass(CHECK, state);
    }
}
