//! Other consumer groups on the command topic.

use futures_util::{StreamExt, stream};
use rdkafka::consumer::Consumer;

use super::client::{self, REQUEST_TIMEOUT};
use super::{Cluster, Commit, KafkaError};

const GROUPS_AT_ONCE: usize = 8;

pub struct Neighbour {
    pub group: String,
    pub is_live: bool,
}

impl Cluster {
    /// The other groups that have such a commit on the command topic, as far as our rights let us see.
    pub async fn neighbours(
        &self,
        is_wanted: impl Fn(&Commit) -> bool,
    ) -> Result<Vec<Neighbour>, KafkaError> {
        let properties = self.properties.clone();
        let groups: Vec<String> = client::off_thread(move || {
            let consumer = properties.outsider()?;
            let list = consumer.fetch_group_list(None, REQUEST_TIMEOUT);
            let list = list.map_err(|error| {
                KafkaError::Unavailable(format!("listing consumer groups: {error}"))
            })?;
            Ok(list
                .groups()
                .iter()
                .map(|group| group.name().into())
                .collect())
        })
        .await?;
        let visit = async |group: String| {
            let other = self
                .for_group(&group)
                .filter(|_| group != self.group_name())?;
            let commits = other.committed().await.ok()?;
            commits.iter().flatten().any(&is_wanted).then_some(())?;
            Some(Neighbour {
                is_live: other.group_is_live().await.ok()?,
                group,
            })
        };
        let visits = stream::iter(groups).map(visit).buffered(GROUPS_AT_ONCE);
        Ok(visits.filter_map(std::future::ready).collect().await)
    }
}
