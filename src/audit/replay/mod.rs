//! What each record of the command topic would get if it were delivered now.
//!
//! Three things overlap: `parse` reads Kafka on a thread of its own, Redis answers a few batches
//! ahead, and `prediction` judges each record as the worker would.

mod first_copies;
mod parse;
mod prediction;
mod summary;

use std::ops::ControlFlow;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};

pub use first_copies::{FirstCopies, MOST_KEYS};
pub use parse::Parsed;
pub use prediction::{ReplayPrediction, ReplayResult};
pub use summary::{Covered, Summary};

use super::{AuditError, Bound, ReplayError, Span, fix_span};
use crate::config::Settings;
use crate::kafka::{Cluster, KafkaError, Outgoing, Publisher, Topic};
use crate::keys::{read_current, system_clock};
use crate::payment::reply;
use crate::protocol::{Epoch, Floor, Origin, Record, Stored, slot};
use crate::store::{Marker, Operation, SlotResult, Store, StoreError};
use prediction::Judge;

const BATCHES_AT_REDIS: usize = 4;
/// A pager can hold this thread for so long that the reads under way time out.
const READ_ATTEMPTS: u32 = 3;
const SEND_PATIENCE: Duration = Duration::from_secs(60);

pub struct Replay {
    settings: Settings,
    topic: String,
    spans: Vec<Span>,
    store: Rc<dyn Store>,
    /// Absent before the first epoch, when there is nothing in Redis to ask for.
    marker: Option<Marker>,
    epoch: Epoch,
}

impl Replay {
    pub async fn fix(
        settings: &Settings,
        store: Rc<dyn Store>,
        from: &Bound,
        to: &Bound,
    ) -> Result<Self, AuditError> {
        let cluster = Cluster::new(settings)?;
        let logs = &*cluster.logs_to_read()?;
        let topic = logs.name(Topic::Commands).to_owned();
        let spans = fix_span(&cluster, logs, Topic::Commands, from, to).await?;
        let (marker, epoch) = match read_current(logs).await? {
            Some(current) => {
                current.check_command_topic(logs).await?;
                (Some(current.marker()), current.epoch)
            }
            None => (None, supposed_first_epoch(settings, &spans)),
        };
        Ok(Self {
            settings: settings.clone(),
            topic,
            spans,
            store,
            marker,
            epoch,
        })
    }

    /// Fails if the settings give records other keys than the workers gave them.
    pub fn check_keys(&self) -> Result<(), String> {
        self.epoch.check_keys(&self.settings.commands)
    }

    /// For a progress bar. Transaction markers and compacted records count too.
    pub fn offset_count(&self) -> u64 {
        let lengths = (self.spans.iter()).map(|span| span.offsets.end - span.offsets.start);
        lengths.sum()
    }

    /// Shows each record to `each`, partition by partition, until it breaks. With a publisher, it also
    /// sends the stored outcomes again.
    pub async fn run<Stop>(
        &self,
        publisher: Option<&dyn Publisher>,
        mut each: impl FnMut(&Parsed, &ReplayPrediction<'_>) -> ControlFlow<Stop>,
    ) -> Result<ControlFlow<Stop, Summary>, AuditError> {
        // Floors come first: a record that is answered meanwhile must not look answered, yet unknown.
        let mut judge = Judge::new(&self.epoch, self.floors().await?);
        let epoch_number = self.marker.map(|marker| marker.epoch);
        let mut summary = Summary::new(&self.topic, epoch_number, &self.spans);
        let look_up = async |batch: Result<Vec<Parsed>, AuditError>| {
            let batch = batch?;
            let commands = batch.iter().flat_map(|parsed| &parsed.command);
            let (values, now_ms) = self.read(commands.map(|command| command.id.0)).await?;
            Ok::<_, AuditError>((batch, values, now_ms))
        };
        let batches = parse::batches(&self.settings, &self.spans, publisher.is_some());
        let mut batches = pin!(batches.map(look_up).buffered(BATCHES_AT_REDIS));
        while let Some((batch, mut values, now_ms)) = batches.try_next().await? {
            let mut replies = Vec::new();
            for parsed in &batch {
                let value = parsed.command.is_ok().then(|| values.next());
                let record = decode::<Record>(value.flatten().flatten())?;
                let prediction = judge.predict(parsed, record.as_ref(), now_ms);
                summary.count(prediction.result);
                if let Some(publisher) = publisher {
                    replies.extend(self.stored_reply(publisher, parsed, &prediction));
                }
                if let ControlFlow::Break(stop) = each(parsed, &prediction) {
                    return Ok(ControlFlow::Break(stop));
                }
            }
            if let Some(publisher) = publisher {
                let sent = summary.replies_sent;
                (send(publisher, &replies).await)
                    .map_err(|cause| ReplayError::Unsent { sent, cause })?;
                summary.replies_sent += replies.len() as u64;
                summary.copies_failed = publisher.await_copies().await;
            }
            // The connection to Redis runs on this thread, and has the next request to write.
            tokio::task::yield_now().await;
        }
        summary.past_key_limit = judge.first_copies.passed_over;
        Ok(ControlFlow::Continue(summary))
    }

    /// One for each partition: the floor that a worker would start from.
    async fn floors(&self) -> Result<Vec<Floor>, ReplayError> {
        let origin = &self.epoch.origin;
        let mut floors: Vec<Floor> = Vec::new();
        for partition in self.spans.iter().map(|span| span.partition) {
            let (mut stored, _) = self.read([slot::floor(partition)]).await?;
            let stored = decode(stored.next().flatten())?;
            floors.push(stored.unwrap_or_else(|| origin.first_floor(partition, floors.first())));
        }
        Ok(floors)
    }

    /// The slots' values and the store's clock. Before the first epoch there are none, and the clock is ours.
    async fn read(
        &self,
        slots: impl IntoIterator<Item = [u8; 16]>,
    ) -> Result<(std::vec::IntoIter<Option<Bytes>>, u64), ReplayError> {
        let Some(marker) = self.marker else {
            return Ok((Vec::new().into_iter(), system_clock()()));
        };
        let reads: Vec<_> = slots.into_iter().map(Operation::Read).collect();
        let mut attempt = 1;
        let applied = loop {
            match self.store.apply(marker, &reads).await {
                Ok(applied) => break applied,
                Err(StoreError::Unavailable(_)) if attempt < READ_ATTEMPTS => attempt += 1,
                Err(cause @ StoreError::Untrusted(_)) => return Err(ReplayError::Untrusted(cause)),
                Err(cause) => return Err(ReplayError::Store(cause)),
            }
        };
        let values = applied.results.into_iter().map(|result| match result {
            SlotResult::Found(value) => value,
            SlotResult::Written | SlotResult::Full => unreachable!("only reads were asked for"),
        });
        Ok((Vec::from_iter(values).into_iter(), applied.now_ms))
    }

    /// Also starts the copy for the caller's topic, if the record names one.
    fn stored_reply(
        &self,
        publisher: &dyn Publisher,
        parsed: &Parsed,
        prediction: &ReplayPrediction<'_>,
    ) -> Option<Outgoing> {
        let (address, command) = (parsed.address.as_ref()?, parsed.command.as_ref().ok()?);
        let value = reply::value(&command.subject, prediction.stored?);
        let message = reply::message(value, address, &self.topic, true);
        if let Some(caller) = address.caller() {
            publisher.copy(&message, caller);
        }
        Some(Outgoing {
            topic: Topic::Replies,
            message,
        })
    }
}

/// The epoch that `init --from earliest` would begin now.
fn supposed_first_epoch(settings: &Settings, spans: &[Span]) -> Epoch {
    let offsets = spans.iter().map(|span| (0, span.readable.end));
    let origin = Origin::new(0, system_clock()(), offsets);
    Epoch {
        key_recipe: settings.commands.key_recipe(),
        ..Epoch::first(0, String::new(), settings.keys.windows(), 0, 0, origin)
    }
}

fn decode<Value: Stored>(bytes: Option<Bytes>) -> Result<Option<Value>, ReplayError> {
    let value = bytes.map(|bytes| Value::decode(&bytes)).transpose();
    value.map_err(|error| ReplayError::Unreadable(error.to_string()))
}

async fn send(publisher: &dyn Publisher, replies: &[Outgoing]) -> Result<(), KafkaError> {
    let results = tokio::time::timeout(SEND_PATIENCE, publisher.publish(replies)).await;
    let late = |_| KafkaError::Unavailable("Kafka did not answer in time".into());
    results.map_err(late)?.into_iter().collect()
}
