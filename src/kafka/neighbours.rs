//! Other consumer groups on the command topic.

use futures_util::{StreamExt, stream};
use rdkafka::consumer::Consumer;

use super::client::{self, REQUEST_TIMEOUT};
use super::{Admin, Cluster, Neighbour, Result, unavailable};
use crate::protocol::Epoch;

const GROUPS_AT_ONCE: usize = 8;

impl Cluster {
    pub(super) async fn find_neighbours(&self) -> Result<Vec<Neighbour>> {
        let properties = self.properties.clone();
        let groups: Vec<String> = client::off_thread(move || {
            let consumer = properties.outsider()?;
            let list = consumer.fetch_group_list(None, REQUEST_TIMEOUT);
            let list = list.map_err(|error| unavailable("listing consumer groups", error))?;
            let names = list.groups().iter().map(|group| group.name().into());
            Ok(names.collect())
        })
        .await?;
        let ours = self.group_name();
        let visit = async |group: String| {
            let other = self.for_group(&group).filter(|_| group != ours)?;
            let commits = other.committed().await.ok()?;
            (commits.iter().flatten()).find(|commit| Epoch::is_commit_tag(&commit.tag))?;
            Some(Neighbour {
                is_live: other.group_is_live().await.ok()?,
                group,
            })
        };
        let visits = stream::iter(groups).map(visit).buffered(GROUPS_AT_ONCE);
        Ok(visits.filter_map(std::future::ready).collect().await)
    }
}
