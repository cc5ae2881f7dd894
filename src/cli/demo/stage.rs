//! A whole installation inside this process, and a caller of it.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;
use serde_json::Value;
use tokio::time::timeout;

use crate::client::{Client, ClientError, Intent, Reply, Sent};
use crate::config::Settings;
use crate::gateway;
use crate::kafka::{Cluster, MockBroker};
use crate::keys::{Backends, system_clock};
use crate::operations::Servers;
use crate::operations::init::{origin, usable_journal};
use crate::operations::run::await_drained;
use crate::protocol::Epoch;
use crate::sandbox::Sandbox;
use crate::store::MemoryStore;
use crate::worker::Parts;

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Stage {
    pub servers: Servers,
    pub settings: Settings,
    cluster: Rc<Cluster>,
    _broker: MockBroker,
}

impl Stage {
    /// Starts from the default settings, never the user's, so it can reach no real server.
    pub async fn start(sandbox: &Sandbox) -> anyhow::Result<Self> {
        let mut settings = Settings::default();
        settings.kafka.partitions = 2;
        settings.gateway.url = Some(sandbox.url());
        settings.gateway.lookup_url = Some(sandbox.lookup_url());
        settings.gateway.concurrency = 32;
        // Both are short, so that a timeout and its lookup are soon over.
        settings.gateway.timeout = Duration::from_millis(1500);
        settings.keys.lease = Duration::from_secs(2);
        let broker = MockBroker::start(&mut settings)?;
        let cluster = Rc::new(Cluster::new(&settings)?);
        let backends = Backends {
            store: Rc::new(MemoryStore::new(&settings.name, system_clock())),
            logs: cluster.logs()?,
            wall_clock: system_clock(),
            worker_id: 1,
            lease: settings.keys.lease,
        };
        let servers = Servers {
            admin: cluster.clone(),
            backends,
            health: Rc::default(),
        };
        let begin = begin_first_epoch(&servers, &settings);
        servers.patiently(begin).await?;
        Ok(Self {
            servers,
            settings,
            cluster,
            _broker: broker,
        })
    }

    pub fn worker_parts(&self) -> anyhow::Result<Parts> {
        Ok(Parts {
            backends: self.servers.backends.clone(),
            group: self.cluster.join(Duration::from_secs(1))?,
            publisher: self.cluster.publisher()?,
            gateway: gateway::open(&self.settings.gateway)?,
            mapping: self.settings.commands.clone(),
            concurrency: self.settings.gateway.concurrency,
            shutdown_grace: self.settings.shutdown_grace,
        })
    }

    pub async fn await_commits(&self) -> anyhow::Result<()> {
        let drained = await_drained(&*self.cluster, self.servers.logs());
        (timeout(PATIENCE, drained).await).context("the worker did not commit")
    }

    pub async fn caller(&self) -> anyhow::Result<Caller> {
        Ok(Caller(Client::connect(&self.settings).await?))
    }
}

/// `init` without its checks for earlier work, which need an admin API that the mock lacks.
async fn begin_first_epoch(servers: &Servers, settings: &Settings) -> anyhow::Result<()> {
    let repository = servers.repository();
    repository.survey().await?;
    let (journal_id, partitions) = usable_journal(servers).await?;
    let epoch = Epoch::first(
        uuid::Uuid::new_v4().as_u128(),
        repository.store_name(),
        settings.keys.windows(),
        journal_id,
        partitions,
        origin(servers, &repository, &[], None).await?,
    );
    repository.rebuild(epoch).await?;
    Ok(())
}

pub struct Caller(Client);

impl Caller {
    pub fn enqueue(&self, command: &Value) -> anyhow::Result<Sent> {
        let intent = Intent::from_json(command.to_string().as_bytes())?;
        Ok(self.0.enqueue(&intent)?)
    }

    /// Publishes the commands at once, and returns a reply to each, in their order.
    pub async fn send(&self, commands: &[&Value]) -> anyhow::Result<Vec<Reply>> {
        let sent = commands.iter().map(|command| self.enqueue(command));
        let mut replies = Vec::new();
        for sent in sent.collect::<Result<Vec<_>, _>>()? {
            replies.push(in_time(sent.reply()).await?);
        }
        Ok(replies)
    }
}

pub async fn in_time(
    reply: impl Future<Output = Result<Reply, ClientError>>,
) -> anyhow::Result<Reply> {
    Ok((timeout(PATIENCE, reply).await).context("the worker did not reply")??)
}
