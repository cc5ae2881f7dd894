//! What Kafka says of our rights and replicas. Nothing here writes, or joins the group.

use rdkafka::types::RDKafkaErrorCode as Code;

use super::admin::retry_while_starting;
use super::client::REQUEST_TIMEOUT;
use super::cluster::Cluster;
use super::names::Name;
use super::{Replicas, Result, Sight, native, unavailable};

impl Cluster {
    pub async fn examine_topic(&self, topic: &str) -> Result<Sight> {
        let Some(name) = Name::of_topic(topic) else {
            return Ok(Sight::Missing);
        };
        let client = self.probe()?.client.clone();
        let described = native::describe_topic(client, name.as_c_str(), None, true).await;
        self.sight(described.map(|topic| {
            let replicas = topic.partitions.iter().map(|(_, placement)| Replicas {
                assigned: placement.replicas.len(),
                in_sync: placement.in_sync.len(),
            });
            Sight::Seen {
                rights: topic.rights,
                partitions: replicas.collect(),
            }
        }))
    }

    pub async fn examine_group(&self) -> Result<Sight> {
        let (client, group) = (&self.probe()?.client, self.group.as_c_str());
        // A new cluster starts its group coordinator only once it is asked for one.
        retry_while_starting(async || {
            let described = native::describe_group(client.clone(), group, true).await;
            self.sight(described.map(|group| Sight::Seen {
                rights: group.rights,
                partitions: Vec::new(),
            }))
        })
        .await
    }

    pub async fn count_brokers(&self) -> Result<usize> {
        self.administer(async |admin| {
            let metadata = admin.inner().fetch_metadata(None, REQUEST_TIMEOUT);
            let failed = |error| unavailable("listing the brokers", error);
            Ok(metadata.map_err(failed)?.brokers().len())
        })
        .await
    }

    fn sight(&self, answer: Result<Sight, Code>) -> Result<Sight> {
        let brokers = &self.settings.brokers;
        answer.or_else(|code| match code {
            Code::UnknownTopicOrPartition | Code::GroupIdNotFound => Ok(Sight::Missing),
            Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed => Ok(Sight::Hidden),
            _ => Err(unavailable(format_args!("Kafka at {brokers}"), code)),
        })
    }
}
