//! Says what became of a published command, by reading only.

use std::cell::Cell;
use std::error::Error;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::try_join_all;
use itertools::izip;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::ticket::Ticket;
use crate::kafka::{Logs, Topic};
use crate::keys::{Current, read_current};
use crate::payment::{Command, Outcome};
use crate::protocol::{Floor, Handling, Record, Situation, Stored, judge, slot};
use crate::store::{MAX_BATCH, Operation, Slot, SlotResult, Store};

const PATIENCE: Duration = Duration::from_secs(3);
const EPOCH_REUSE: Duration = Duration::from_secs(1);

type Fallible<T> = Result<T, Box<dyn Error>>;

/// An answer from Kafka that many requests share, and when it was asked for.
struct Shared<T>(Mutex<Option<(Instant, T)>>);

impl<T: Clone> Shared<T> {
    async fn at_most(&self, age: Duration, ask: impl Future<Output = Fallible<T>>) -> Fallible<T> {
        let now = Instant::now();
        let mut latest = self.0.lock().await;
        if let Some((_, value)) = latest.as_ref().filter(|(asked, _)| *asked + age > now) {
            return Ok(value.clone());
        }
        Ok(latest.insert((Instant::now(), ask.await?)).1.clone())
    }
}

pub struct Lookup {
    logs: Rc<dyn Logs>,
    store: Rc<dyn Store>,
    current: Shared<Rc<Current>>,
    ends: Shared<Vec<u64>>,
    is_failing: Cell<bool>,
}

impl Lookup {
    pub fn new(logs: Rc<dyn Logs>, store: Rc<dyn Store>) -> Self {
        Self {
            logs,
            store,
            current: Shared(Mutex::default()),
            ends: Shared(Mutex::default()),
            is_failing: Cell::new(false),
        }
    }

    /// Every command that Kafka had before this call lies before these offsets.
    pub async fn command_ends(&self) -> Option<Vec<u64>> {
        let ask = async {
            let topic = self.logs.describe(Topic::Commands).await?;
            let partitions = 0..topic.ok_or("the command topic is missing")?.partitions;
            let ends = partitions.map(|partition| self.logs.end(Topic::Commands, partition));
            Ok(try_join_all(ends).await?)
        };
        self.briefly(self.ends.at_most(Duration::ZERO, ask)).await
    }

    /// `None` means "ask again": there is no answer yet, or Redis is away or not trusted.
    pub async fn outcome(&self, ticket: &Ticket, command: &Command) -> Option<Outcome> {
        self.briefly(self.look(ticket, command)).await?
    }

    async fn look(&self, ticket: &Ticket, command: &Command) -> Fallible<Option<Outcome>> {
        let ask = async {
            let current = read_current(&*self.logs).await?;
            Ok(current.ok_or("no worker has started yet")?.into())
        };
        let current = self.current.at_most(EPOCH_REUSE, ask).await?;
        // Floors come first: a command that runs meanwhile must not look answered, yet unknown.
        let is_answered = self.have_floors_reached(&current, &ticket.ends).await?;
        let (mut records, now_ms) = self.read::<Record>(&current, &[command.id.0]).await?;
        let record = records.pop().flatten();
        let verdict = |answered_before| {
            let situation = Situation {
                epoch: &current.epoch,
                answered_before,
                arrived_ms: ticket.arrived_ms,
                now_ms,
            };
            judge(record.as_ref(), command, situation)
        };
        // The first verdict has the reason that the worker gave. But until a worker has met the
        // command, a refusal is only a forecast, and the command may yet run.
        Ok(match (verdict(false), verdict(is_answered)) {
            (_, Handling::Replay(outcome)) => Some(outcome.clone()),
            (Handling::Refuse(outcome), _) | (_, Handling::Refuse(outcome)) if is_answered => {
                Some(outcome)
            }
            _ => None,
        })
    }

    async fn have_floors_reached(&self, current: &Current, ends: &[u64]) -> Fallible<bool> {
        let slots = Vec::from_iter((0..ends.len() as u32).map(slot::floor));
        let mut floors: Vec<Option<Floor>> = Vec::new();
        for slots in slots.chunks(MAX_BATCH) {
            floors.extend(self.read(current, slots).await?.0);
        }
        let first = |partition| current.epoch.origin.first_floor(partition, None);
        Ok(izip!(floors, 0.., ends).all(|(floor, partition, end)| {
            floor.unwrap_or_else(|| first(partition)).offset >= *end
        }))
    }

    /// The slots' values and the store's clock.
    async fn read<Value: Stored>(
        &self,
        current: &Current,
        slots: &[Slot],
    ) -> Fallible<(Vec<Option<Value>>, u64)> {
        let reads = Vec::from_iter(slots.iter().copied().map(Operation::Read));
        let applied = self.store.apply(current.marker(), &reads).await?;
        let values = applied.results.iter().map(|result| match result {
            SlotResult::Found(Some(bytes)) => Value::decode(bytes).map(Some),
            _ => Ok(None),
        });
        Ok((values.collect::<Result<_, _>>()?, applied.now_ms))
    }

    /// Logs only the first of a run of failures.
    async fn briefly<T>(&self, work: impl Future<Output = Fallible<T>>) -> Option<T> {
        let result = timeout(PATIENCE, work).await;
        let result = result.unwrap_or_else(|_| Err("Kafka or Redis did not answer in time".into()));
        let was_failing = self.is_failing.replace(result.is_err());
        if let (Err(cause), false) = (&result, was_failing) {
            tracing::warn!(%cause, "cannot look a request up");
        }
        result.ok()
    }
}
