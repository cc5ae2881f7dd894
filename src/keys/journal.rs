//! Batched appends to the journal, each followed by a read of the epoch.
//!
//! A worker writes the journal and then reads the epoch. A rebuild writes the epoch and then reads
//! the journal. So one of them always sees the other, and no call is unknown to a trusted store.

use std::ops::Range;
use std::rc::Rc;

use futures_util::future::join_all;

use super::epochs::damaged_journal;
use super::repository::{EntryRequest, KeyRepository};
use crate::kafka::{Delivery, KafkaError, Logs, Reader, Topic};
use crate::protocol::machine::Receipt;
use crate::protocol::{Batch, Entry, Epoch, SkippedIn, advice_to_skip};

const MOST_ENTRIES: usize = 8192;
/// Well under Kafka's default limit on a record.
const MOST_RECORD_BYTES: usize = 512 * 1024;

impl KeyRepository {
    pub(super) fn append(
        &self,
        epoch: &Epoch,
        partition: u32,
        entry: &Entry<'_>,
    ) -> impl Future<Output = Receipt> + use<> {
        (self.entries).ask(EntryRequest::new(
            epoch.installation,
            partition,
            entry.encode(),
        ))
    }

    pub(super) async fn read_journal_ends(&self, epoch: &Epoch) -> Vec<u64> {
        let ends = (0..epoch.journal_from.len() as u32).map(|partition| {
            let ask = move || self.logs.end(Topic::Journal, partition);
            self.health.retry_forever("find the journal's end", ask)
        });
        let ends = join_all(ends).await;
        self.journal_ends.replace(ends.clone());
        ends
    }

    pub(super) async fn append_batches(self: Rc<Self>) {
        loop {
            let (requests, responders) = self.entries.take(MOST_ENTRIES).await;
            let _timer = self.health.metrics.journal.time();
            let (batches, places) = pack(&requests);
            let appends = batches.into_iter().map(|batch| self.append_record(batch));
            let offsets = join_all(appends).await;
            let epoch = self.confirm().await;
            for (responder, place) in responders.into_iter().zip(places) {
                let offset = offsets[place];
                responder.respond(Receipt { offset, epoch });
            }
        }
    }

    async fn append_record(&self, (partition, batch): (u32, Batch)) -> u64 {
        let value = batch.finish();
        let known_end = self.journal_ends.borrow()[partition as usize];
        let append = || self.logs.append(Topic::Journal, partition, value.clone());
        let offset = self.health.retry_forever("write the journal", append).await;
        if offset < known_end {
            let cause = damaged_journal(&*self.logs, "was cut short or created anew");
            return self.health.halt(cause).await;
        }
        self.journal_ends.borrow_mut()[partition as usize] = offset + 1;
        offset
    }
}

/// Packs entries into as few records as fit, and says which record each went into.
fn pack(requests: &[EntryRequest]) -> (Vec<(u32, Batch)>, Vec<usize>) {
    let mut batches: Vec<(u32, Batch)> = Vec::new();
    let place = |request: &EntryRequest| {
        let has_room = |(partition, batch): &(u32, Batch)| {
            *partition == request.partition
                && batch.size() + request.entry.len() <= MOST_RECORD_BYTES
        };
        let place = batches.iter().rposition(has_room).unwrap_or_else(|| {
            batches.push((request.partition, Batch::new(request.installation)));
            batches.len() - 1
        });
        batches[place].1.push(&request.entry);
        place
    };
    let places = requests.iter().map(place).collect();
    (batches, places)
}

/// A range of one journal partition, entry by entry.
pub struct JournalReader<'a> {
    logs: &'a dyn Logs,
    epoch: &'a Epoch,
    partition: u32,
    start: u64,
    reader: Box<dyn Reader>,
}

pub fn read_journal<'a>(
    logs: &'a dyn Logs,
    epoch: &'a Epoch,
    partition: u32,
    offsets: Range<u64>,
) -> JournalReader<'a> {
    let after_skip = epoch.after_skip(SkippedIn::Journal, partition, offsets.start);
    let start = after_skip.unwrap_or(offsets.start).min(offsets.end);
    let reader = logs.read(Topic::Journal, partition, start..offsets.end);
    JournalReader {
        logs,
        epoch,
        partition,
        start,
        reader,
    }
}

impl JournalReader<'_> {
    /// Visits the next entries, each with its Kafka record. Returns false at the end.
    pub async fn visit(
        &mut self,
        mut visit: impl FnMut(&Delivery, Entry<'static>),
    ) -> Result<bool, KafkaError> {
        let (partition, installation) = (self.partition, self.epoch.installation);
        let advice = |offset| advice_to_skip(self.logs.name(Topic::Journal), partition, offset);
        let records = match self.reader.next().await {
            Err(KafkaError::Fatal(cause))
                if self.start < self.logs.start(Topic::Journal, partition).await? =>
            {
                let advice = advice(self.start);
                return Err(KafkaError::Fatal(format!(
                    "{cause}. Retention has cut short what an open key names. {advice}. If a rebuild needs those \
                     entries too, that is refused: then run `payonce rebuild --accept-lost-journal`"
                )));
            }
            records => records?,
        };
        for record in records.iter().flatten() {
            let (value, offset) = (
                record.message.value.as_deref().unwrap_or_default(),
                record.offset,
            );
            if let Err(error) = Batch::read(value, installation, |entry| visit(record, entry))
                && self
                    .epoch
                    .after_skip(SkippedIn::Journal, partition, offset)
                    .is_none()
            {
                let fault = error.in_reading(format_args!(
                    "the journal at partition {partition}, offset {offset}"
                ));
                return Err(KafkaError::Fatal(match Batch::is_of(value, installation) {
                    true => fault,
                    false => format!(
                        "{fault}. This installation did not write it. {}",
                        advice(offset)
                    ),
                }));
            }
        }
        Ok(records.is_some())
    }
}
