//! Questions about topics and groups, on a client that never fetches, so none waits behind a long poll.

use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::future::{try_join, try_join_all};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::types::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};
use tokio::sync::OnceCell;

use super::client::{self, REQUEST_TIMEOUT, Reporter, lock};
use super::names::Name;
use super::placement::Placement;
use super::properties::Properties;
use super::{Description, KafkaError, Result, Right, native, rights};

/// Kafka's answer when no record is as late as the time asked for.
const NO_SUCH_RECORD: i64 = -1;
const NO_LEADER: &str = "it does not exist, or has no leader";
const LEADER_CHANGING: &str = "its leader is changing";
/// A route is dropped when it fails. This is for a lone replica that has gained others.
const ROUTE_LIFE: Duration = Duration::from_secs(30);

/// Whom to ask for a partition's end.
struct Route {
    placement: Placement,
    witnesses: Vec<i32>,
    found: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Start,
    End { leader: i32 },
    CommittedEnd,
    Time { time_ms: u64, otherwise: u64 },
}

type Routes = HashMap<(Name, u32), Arc<Route>>;

#[derive(Clone)]
pub struct Probe {
    pub(super) client: Arc<BaseProducer<Reporter>>,
    brokers: Arc<str>,
    routes: Arc<Mutex<Routes>>,
    /// The topics whose leaders are in librdkafka's cache.
    cached: Arc<Mutex<HashMap<Name, Arc<OnceCell<()>>>>>,
}

impl Probe {
    pub fn new(properties: &Properties) -> Result<Self> {
        let client = client::create(&properties.plain(), properties.reporter.clone())?;
        Ok(Self {
            client: client::serve(client, BaseProducer::poll)?,
            brokers: properties.reporter.brokers.clone(),
            routes: Arc::default(),
            cached: Arc::default(),
        })
    }

    fn unavailable(&self, subject: impl Display, reason: impl Display) -> KafkaError {
        let activity = format!("asking Kafka at {} about {subject}", self.brokers);
        super::unavailable(activity, reason)
    }

    fn refused(&self, subject: impl Display, code: Code) -> KafkaError {
        let hint = rights::hint(code, Right::Describe);
        self.unavailable(subject, format_args!("{code}{hint}"))
    }

    pub async fn describe(&self, topic: &Name) -> Result<Option<Description>> {
        match native::describe_topic(self.client.clone(), topic.as_c_str(), None, false).await {
            Ok(found) => Ok(Some(Description {
                id: found.id,
                partitions: found.partitions.len() as u32,
            })),
            Err(Code::UnknownTopicOrPartition) => Ok(None),
            Err(code) => Err(self.refused(topic, code)),
        }
    }

    pub async fn partitions(&self, topic: &Name) -> Result<u32> {
        let description = self.describe(topic).await?;
        let description = description.ok_or_else(|| self.unavailable(topic, "no such topic"))?;
        Ok(description.partitions)
    }

    pub async fn has_members(&self, group: &Name) -> Result<bool> {
        match native::describe_group(self.client.clone(), group.as_c_str(), false).await {
            Ok(found) => Ok(found.members > 0),
            Err(Code::GroupIdNotFound) => Ok(false),
            Err(code) => Err(self.refused(format_args!("group {group}"), code)),
        }
    }

    pub async fn start(&self, topic: &Name, partition: u32) -> Result<u64> {
        self.offset(topic, partition, Wanted::Start).await
    }

    /// A leader that was replaced and does not know it yet denies having the newest offsets. So an
    /// offset counts as gone only if it lies outside the partition's confirmed bounds.
    pub async fn holds(&self, topic: &Name, partition: u32, offset: u64) -> Result<bool> {
        let start = self.start(topic, partition).await?;
        Ok((start..=self.end(topic, partition).await?).contains(&offset))
    }

    pub async fn end(&self, topic: &Name, partition: u32) -> Result<u64> {
        let route = self.route(topic, partition).await?;
        let leader = route.placement.leader;
        let end = self.offset(topic, partition, Wanted::End { leader });
        let testimonies = route.witnesses.iter().map(async |witness| {
            let seen = self.locate(topic, partition, Some(*witness)).await?;
            match route.placement.agrees_with(&seen) {
                true => Ok(()),
                false => Err(self.unavailable(format!("{topic}/{partition}"), LEADER_CHANGING)),
            }
        });
        let answers = try_join(end, try_join_all(testimonies)).await;
        if answers.is_err() {
            // Other routes may lead to the same lost broker, and each would wait for it.
            lock(&self.routes).clear();
        }
        Ok(answers?.0)
    }

    async fn route(&self, topic: &Name, partition: u32) -> Result<Arc<Route>> {
        let key = (topic.clone(), partition);
        let known = lock(&self.routes).get(&key).cloned();
        if let Some(route) = known.filter(|route| route.found.elapsed() < ROUTE_LIFE) {
            return Ok(route);
        }
        let placement = self.locate(topic, partition, None).await?;
        let route = Arc::new(Route {
            witnesses: placement.choose_witnesses(),
            placement,
            found: Instant::now(),
        });
        lock(&self.routes).insert(key, route.clone());
        Ok(route)
    }

    async fn locate(&self, topic: &Name, partition: u32, broker: Option<i32>) -> Result<Placement> {
        let (client, name) = (self.client.clone(), topic.as_c_str());
        let place = format_args!("{topic}/{partition}");
        let partitions = match native::describe_topic(client, name, broker, false).await {
            Ok(found) => found.partitions,
            Err(Code::UnknownTopicOrPartition) => Vec::new(),
            Err(code) => return Err(self.refused(place, code)),
        };
        (partitions.into_iter())
            .find_map(|(number, placement)| (number == partition).then_some(placement))
            .filter(|placement| placement.leader != Placement::NO_LEADER)
            .ok_or_else(|| self.unavailable(place, NO_LEADER))
    }

    /// The first record stamped at or after this time, or else the end.
    pub async fn at(&self, topic: &Name, partition: u32, time_ms: u64) -> Result<u64> {
        // The end is asked for first, so that a record arriving in between is not passed over.
        let otherwise = self.end(topic, partition).await?;
        let wanted = Wanted::Time { time_ms, otherwise };
        self.offset(topic, partition, wanted).await
    }

    pub async fn committed_end(&self, topic: &Name, partition: u32) -> Result<u64> {
        self.offset(topic, partition, Wanted::CommittedEnd).await
    }

    async fn offset(&self, topic: &Name, partition: u32, wanted: Wanted) -> Result<u64> {
        let (which, broker) = match wanted {
            Wanted::Start => (Offset::Beginning, None),
            Wanted::End { leader } => (Offset::End, Some(leader)),
            Wanted::CommittedEnd => (Offset::End, None),
            Wanted::Time { time_ms, .. } => {
                (Offset::Offset(time_ms.try_into().unwrap_or(i64::MAX)), None)
            }
        };
        let failed =
            |reason: &dyn Display| self.unavailable(format_args!("{topic}/{partition}"), reason);
        self.cache_leaders(topic).await?;
        let mut list = TopicPartitionList::with_capacity(1);
        let mut element = list.add_partition(topic.as_str(), partition.cast_signed());
        element.set_offset(which).map_err(|error| failed(&error))?;
        let read_committed = wanted == Wanted::CommittedEnd;
        let answer = native::list_offset(self.client.clone(), &list, broker, read_committed).await;
        if answer.is_err() {
            lock(&self.cached).remove(topic);
        }
        match (answer, wanted) {
            (Ok(NO_SUCH_RECORD), Wanted::Time { otherwise, .. }) => Ok(otherwise),
            // librdkafka reports a request that got no answer as a success with a negative offset.
            (Ok(offset), _) => offset
                .try_into()
                .map_err(|_| failed(&"its leader did not answer")),
            (Err(Code::NoEnt), _) => Err(failed(&NO_LEADER)),
            (Err(code), _) => Err(failed(&code)),
        }
    }

    /// librdkafka can crash if a leader that ListOffsets misses in its cache arrives during that call.
    async fn cache_leaders(&self, topic: &Name) -> Result<()> {
        let cached = lock(&self.cached).entry(topic.clone()).or_default().clone();
        let fetch = || {
            let (probe, topic) = (self.clone(), topic.clone());
            client::off_thread(move || {
                native::track_topic(&*probe.client, topic.as_c_str());
                let client = probe.client.client();
                let fetched = client.fetch_metadata(Some(topic.as_str()), REQUEST_TIMEOUT);
                fetched.map_err(|error| probe.unavailable(&topic, error))?;
                Ok(())
            })
        };
        cached.get_or_try_init(fetch).await.copied()
    }
}
