//! A whole installation inside this process, and a caller of it.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use serde_json::Value;
use tokio::time::timeout;

use crate::cli::init::{origin, usable_journal};
use crate::cli::run::await_drained;
use crate::cli::wiring::Wiring;
use crate::client::{self, Answer, Correlation, Replies};
use crate::config::Settings;
use crate::gateway;
use crate::kafka::{Cluster, MockBroker, Publisher};
use crate::payment::{Command, Message};
use crate::protocol::Epoch;
use crate::sandbox::Sandbox;
use crate::store::MemoryStore;
use crate::worker::{Backends, Parts, system_clock};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Stage {
    pub wiring: Wiring,
    pub settings: Settings,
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
        let cluster = Cluster::new(&settings)?;
        let backends = Backends {
            store: Rc::new(MemoryStore::new(&settings.name, system_clock())),
            logs: cluster.logs()?,
            wall_clock: system_clock(),
            worker_id: 1,
            lease: settings.keys.lease,
        };
        let wiring = Wiring {
            cluster,
            backends,
            health: Rc::default(),
        };
        wiring
            .patiently(begin_first_epoch(&wiring, &settings))
            .await?;
        Ok(Self {
            wiring,
            settings,
            _broker: broker,
        })
    }

    pub fn worker_parts(&self) -> anyhow::Result<Parts> {
        Ok(Parts {
            backends: self.wiring.backends.clone(),
            group: self.wiring.cluster.join(Duration::from_secs(1))?,
            publisher: self.wiring.cluster.publisher()?,
            gateway: gateway::open(&self.settings.gateway)?,
            mapping: self.settings.commands.clone(),
            concurrency: self.settings.gateway.concurrency,
            shutdown_grace: self.settings.shutdown_grace,
        })
    }

    pub async fn await_commits(&self) -> anyhow::Result<()> {
        let drained = await_drained(&self.wiring.cluster, self.wiring.logs());
        (timeout(PATIENCE, drained).await).context("the worker did not commit")
    }

    pub async fn caller(&self) -> anyhow::Result<Caller> {
        Ok(Caller {
            publisher: self.wiring.cluster.publisher()?,
            replies: Replies::from_now(self.wiring.logs()).await?,
            correlation: Correlation::random(),
            unread: VecDeque::new(),
            sent: 0,
        })
    }
}

/// `init` without its checks for earlier work, which need an admin API that the mock lacks.
async fn begin_first_epoch(wiring: &Wiring, settings: &Settings) -> anyhow::Result<()> {
    let books = wiring.books();
    books.survey().await?;
    let (journal_id, partitions) = usable_journal(wiring).await?;
    let epoch = Epoch::first(
        uuid::Uuid::new_v4().as_u128(),
        books.store_name(),
        settings.keys.windows(),
        journal_id,
        partitions,
        origin(wiring, &books, &[], None).await?,
    );
    books.rebuild(epoch).await?;
    Ok(())
}

pub struct Caller {
    publisher: Rc<dyn Publisher>,
    replies: Replies,
    correlation: Correlation,
    unread: VecDeque<Answer>,
    sent: usize,
}

impl Caller {
    /// Publishes the commands at once, and returns the first reply to each, in their order.
    pub async fn send(&mut self, commands: &[&Value]) -> anyhow::Result<Vec<Answer>> {
        let first = self.sent;
        let mut messages = Vec::new();
        for command in commands {
            let mut message = Message {
                key: None,
                value: Some(command.to_string().into()),
                headers: vec![self.correlation.header(self.sent)],
            };
            let command = Command::read(&message).map_err(|invalid| anyhow!(invalid.reason))?;
            message.key = Some(command.subject.record_key());
            self.sent += 1;
            messages.push(message);
        }
        client::publish(&*self.publisher, messages).await?;
        let mut answers = std::collections::BTreeMap::new();
        while answers.len() < commands.len() {
            let answer = self.next_answer().await?;
            if answer.number >= first {
                answers.entry(answer.number).or_insert(answer);
            }
        }
        Ok(answers.into_values().collect())
    }

    pub async fn next_answer(&mut self) -> anyhow::Result<Answer> {
        loop {
            if let Some(answer) = self.unread.pop_front() {
                return Ok(answer);
            }
            let deliveries = timeout(PATIENCE, self.replies.next())
                .await
                .context("the worker did not reply")??;
            let answers = deliveries
                .into_iter()
                .filter_map(|delivery| self.correlation.answer(delivery.message));
            self.unread.extend(answers);
        }
    }
}
