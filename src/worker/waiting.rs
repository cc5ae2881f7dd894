//! Finds a partition's waiting keys in the store, when the partition is assigned and after a rebuild.

use std::collections::BTreeMap;

use crate::keys::{KeyRepository, Queue};
use crate::protocol::Seen;
use crate::protocol::scheduler::WaitingKey;

/// Partitions that are assigned together share one walk.
pub type Searches = Queue<u32, Vec<WaitingKey>>;

/// Gives each partition its keys in the order of their offsets.
pub async fn search_for_ever(keys: &KeyRepository, searches: &Searches, is_ordered: bool) {
    loop {
        let (partitions, responders) = searches.take(usize::MAX).await;
        let mut found = BTreeMap::new();
        loop {
            let current = keys.trusted().await;
            let note = async |id, seen: Seen| {
                let key = (seen.value).waiting_key(id, is_ordered, &current.epoch.origin);
                let key = key.filter(|it| partitions.contains(&it.position.source.partition));
                found.extend(key.map(|key| ((key.position.source, id), key)));
            };
            if keys.walk_keys(&current, note).await.is_some() {
                break;
            }
        }
        for (partition, responder) in partitions.iter().zip(responders) {
            let its = found
                .values()
                .filter(|it| it.position.source.partition == *partition);
            responder.respond(its.cloned().collect());
        }
    }
}
