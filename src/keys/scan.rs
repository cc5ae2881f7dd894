//! Finds the first final of a key in the journal. It is the one that counts, whatever the store has.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{KeyRepository, read_journal};
use crate::kafka::KafkaError;
use crate::payment::KeyId;
use crate::protocol::machine::{Event, Scan};
use crate::protocol::{Entry, Epoch, Record};

/// More than one, so that a long scan does not hold up the short ones.
pub const AT_ONCE: usize = 3;
const MOST_KEYS: usize = 4096;

/// For each life of a key.
type Finals = BTreeMap<(KeyId, u64), Option<Box<Record>>>;

impl KeyRepository {
    pub(super) async fn scan_batches(self: Rc<Self>) {
        loop {
            let (requests, responders) = self.scans.take(MOST_KEYS).await;
            let current = self.trusted().await;
            let scan = || self.scan(&current.epoch, &requests);
            let finals = self.health.retry_forever("read the journal", scan).await;
            for (request, responder) in requests.iter().zip(responders) {
                responder.respond(Event::FirstFinal(finals[&request.life].clone()));
            }
        }
    }

    async fn scan(&self, epoch: &Epoch, requests: &[Scan]) -> Result<Finals, KafkaError> {
        let mut finals = Finals::from_iter(requests.iter().map(|request| (request.life, None)));
        for partition in epoch.key_partitions() {
            let is_here = |request: &&Scan| epoch.partition_of_key(request.life.0) == partition;
            let here = requests.iter().filter(is_here);
            let spans = here.map(|request| *request.offsets.start()..request.offsets.end() + 1);
            let Some(offsets) = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
                continue;
            };
            let mut reader = read_journal(&*self.logs, epoch, partition, offsets);
            let mut note_final = |_: &_, entry| {
                if let Entry::Key { id, record, .. } = entry
                    && record.as_final().is_some()
                    && let Some(first @ None) = finals.get_mut(&(id, record.version.born_ms))
                {
                    *first = Some(Box::new(record.into_owned()));
                }
            };
            while reader.visit(&mut note_final).await? {}
        }
        Ok(finals)
    }
}
