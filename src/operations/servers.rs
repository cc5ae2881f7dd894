//! An operation's way to Kafka and Redis.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::time::sleep;

use crate::config::Settings;
use crate::health::Health;
use crate::kafka::{Admin, Cluster, Description, KafkaError, Logs, Publisher, Topic};
use crate::keys::{Backends, Current, KeyRepository, read_current, system_clock};
use crate::payment::KeyId;
use crate::protocol::slot::{self, Content};
use crate::protocol::{Record, Stored};
use crate::store::{Operation, RedisStore, Slot, SlotResult};
use crate::worker::Table;

/// How long a command for people waits out a stall before it gives up.
const PATIENCE: Duration = Duration::from_secs(30);
const UNTRUSTED: &str = "Redis is not trusted, so a list could miss keys. Wait for a worker to rebuild it, \
                         or run `payonce rebuild`";

pub struct Servers {
    pub admin: Rc<dyn Admin>,
    pub backends: Backends,
    pub health: Rc<Health>,
}

impl Servers {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        Self::on(Cluster::new(settings)?.into(), settings, Cluster::logs)
    }

    /// It needs no right to write.
    pub fn to_read(settings: &Settings) -> anyhow::Result<Self> {
        let cluster = Cluster::new(settings)?;
        Self::on(cluster.into(), settings, Cluster::logs_to_read)
    }

    pub fn on(
        cluster: Rc<Cluster>,
        settings: &Settings,
        logs: fn(&Cluster) -> Result<Rc<dyn Logs>, KafkaError>,
    ) -> anyhow::Result<Self> {
        let backends = Backends {
            store: Rc::new(RedisStore::new(&settings.name, &settings.redis)?),
            logs: logs(&cluster)?,
            wall_clock: system_clock(),
            worker_id: uuid::Uuid::new_v4().as_u64_pair().1,
            lease: settings.keys.lease,
        };
        Ok(Self {
            admin: cluster,
            backends,
            health: Rc::default(),
        })
    }

    pub fn logs(&self) -> &dyn Logs {
        &*self.backends.logs
    }

    pub fn repository(&self) -> Rc<KeyRepository> {
        KeyRepository::new(self.backends.clone(), self.health.clone())
    }

    pub fn topic(&self, topic: Topic) -> &str {
        self.logs().name(topic)
    }

    pub fn table(&self, publisher: Rc<dyn Publisher>) -> Rc<Table> {
        Table::without_gateway(self.repository(), publisher)
    }

    pub async fn current(&self) -> anyhow::Result<Current> {
        let epochs = self.topic(Topic::Epochs);
        let missing = || format!("{epochs} holds no epoch: check `name`, or run `payonce init`");
        read_current(self.logs()).await?.with_context(missing)
    }

    /// A slot's value and the store's clock. Fails if the store is not trusted, and starts no rebuild.
    pub async fn peek<Value: Stored>(
        &self,
        current: &Current,
        slot: Slot,
    ) -> anyhow::Result<(Option<Value>, u64)> {
        let read = [Operation::Read(slot)];
        let applied = self.backends.store.apply(current.marker(), &read).await?;
        let value = match applied.results.first() {
            Some(SlotResult::Found(Some(bytes))) => Some(Value::decode(bytes)?),
            _ => None,
        };
        Ok((value, applied.now_ms))
    }

    /// What `pick` makes of each record that does not expire, and the store's clock, which `pick`
    /// is given too. It starts no rebuild.
    pub async fn open_keys<Key>(
        &self,
        pick: impl Fn(KeyId, &Record, u64) -> Option<Key>,
    ) -> anyhow::Result<(Vec<Key>, u64)> {
        let current = self.current().await?;
        let checked = self.backends.store.apply(current.marker(), &[]).await;
        let now_ms = checked.context(UNTRUSTED)?.now_ms;
        // A walk may meet a key twice.
        let mut keys = BTreeMap::new();
        let note = async |slot, bytes: bytes::Bytes| {
            if let Content::Key(id) = slot::content(slot) {
                let key = Record::decode(&bytes)
                    .map(|record| pick(id, &record, now_ms))
                    .with_context(|| format!("cannot read the record {id}"));
                keys.insert(id, key);
            }
        };
        let walked = self.repository().walk(&current, note).await;
        walked.context(UNTRUSTED)?;
        let keys = keys.into_values().filter_map(Result::transpose);
        Ok((keys.collect::<Result<_, _>>()?, now_ms))
    }

    pub async fn describe(&self, topic: Topic) -> anyhow::Result<Description> {
        let missing = || format!("the topic {} is missing", self.topic(topic));
        self.logs().describe(topic).await?.with_context(missing)
    }

    /// The offsets that each partition holds.
    pub async fn extents(&self, topic: Topic) -> anyhow::Result<Vec<std::ops::Range<u64>>> {
        let mut extents = Vec::new();
        for partition in 0..self.describe(topic).await?.partitions {
            let start = self.logs().start(topic, partition).await?;
            extents.push(start..self.logs().end(topic, partition).await?);
        }
        Ok(extents)
    }

    pub async fn require_stopped_group(&self) -> anyhow::Result<()> {
        if self.admin.group_is_live().await? {
            let group = self.admin.group_name();
            bail!("the consumer group {group} has live members: stop them first");
        }
        Ok(())
    }

    /// Runs work that would wait out any outage, but gives up after one that lasts.
    pub async fn patiently<T>(
        &self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let stalled_for_long = async {
            let mut seconds = 0;
            while seconds < PATIENCE.as_secs() {
                sleep(Duration::from_secs(1)).await;
                let is_stalled = !self.health.stalls().is_empty();
                seconds = if is_stalled { seconds + 1 } else { 0 };
            }
        };
        tokio::select! {
            result = self.health.guard(work) => result?,
            () = stalled_for_long => bail!("{}", self.health.stalls().join("; ")),
        }
    }
}
