//! Carries the open keys of a store that is still whole into a journal that has lost its history.

use std::rc::Rc;

use super::{Current, KeyRepository};
use crate::protocol::{Entry, Epoch, Note, Seen};

impl KeyRepository {
    /// Returns how many there were, or `None` if the store of the `earlier` epoch is lost too.
    pub async fn salvage(self: &Rc<Self>, earlier: &Current, epoch: &Epoch) -> Option<usize> {
        let mut records = Vec::new();
        let keep = async |id, seen: Seen| records.push((id, seen.value));
        self.walk_keys(earlier, keep).await?;
        let ends = self.read_journal_ends(epoch).await;
        self.health.spawn(self.clone().append_batches());
        let appends = records.iter_mut().map(|(id, record)| {
            let (id, partition, note) = (*id, epoch.partition_of_key(*id), Note::None);
            record.move_to_journal(ends[partition as usize]);
            let record = std::borrow::Cow::Borrowed(&*record);
            self.append(epoch, partition, &Entry::Key { id, record, note })
        });
        Some(futures_util::future::join_all(appends).await.len())
    }
}
