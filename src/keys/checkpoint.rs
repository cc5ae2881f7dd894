//! Writes the checkpoints that let a rebuild skip, and retention delete, the old part of the journal.

use bytes::Bytes;

use super::{Current, KeyRepository};
use crate::protocol::slot::{self, Content};
use crate::protocol::{Checkpoint, Entry, Epoch, Floor, Record};
use crate::store::{Expect, Write};

impl KeyRepository {
    pub async fn checkpoint_if_due(&self, current: &Current) {
        if self.read_slot(slot::CHECKPOINT).await.is_some() {
            return;
        }
        let Some(checkpoint) = self.take_checkpoint(current).await else {
            return;
        };
        let expires_ms = Some(checkpoint.at_ms + current.epoch.windows.checkpoint_period_ms());
        let (entry, partition) = (Entry::Checkpoint(checkpoint), Epoch::CHECKPOINT_PARTITION);
        self.append(&current.epoch, partition, &entry).await;
        let done = Write {
            slot: slot::CHECKPOINT,
            expect: Expect::Anything,
            value: Bytes::from_static(b"1"),
            expires_ms,
        };
        self.write_slot(current.number, done).await;
    }

    /// The journal's ends, pulled back to the oldest entry that an open key still needs.
    async fn take_checkpoint(&self, current: &Current) -> Option<Checkpoint> {
        let mut journal_from = self.read_journal_ends(&current.epoch).await;
        let mut floors = Vec::new();
        let visit = async |slot, bytes| match slot::content(slot) {
            Content::Key(id) => {
                let record = self.decode::<Record>(slot, bytes).await.value;
                let from = &mut journal_from[current.epoch.partition_of_key(id) as usize];
                *from = record.needs_journal_from().unwrap_or(*from).min(*from);
            }
            Content::Floor { partition } => {
                floors.push((partition, self.decode::<Floor>(slot, bytes).await.value));
            }
            Content::Other => {}
        };
        self.walk(current, visit).await?;
        // A store of an earlier epoch would not know all the open keys.
        let confirmed = self.confirm().await == current.number;
        confirmed.then(|| Checkpoint {
            at_ms: self.clock.latest_ms(),
            journal_from,
            origin_ms: current.epoch.origin.at_ms,
            floors,
        })
    }
}
