//! Measures what no delivery reports: the open keys, and how far each partition is behind.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::calls::Calls;
use crate::kafka::Topic;
use crate::keys::KeyRepository;
use crate::protocol::Seen;

const PERIOD: Duration = Duration::from_secs(2);
/// With very many open keys, counting rests this many times as long as it took.
const REST_FACTOR: u32 = 20;
const LONGEST_REST: Duration = Duration::from_secs(60);

/// Every worker counts for itself, so the numbers depend on no other worker's life or role.
pub async fn count_open_keys_for_ever(keys: Rc<KeyRepository>) {
    let metrics = &keys.health.metrics;
    loop {
        let current = keys.trusted().await;
        let began = Instant::now();
        // A walk may meet a key twice.
        let mut open_keys = BTreeMap::new();
        let note = async |id, seen: Seen| {
            let (record, born_ms) = (&seen.value, seen.value.version.born_ms);
            open_keys.extend(record.open().map(|open| (id, (open.status(), born_ms))));
        };
        if keys.walk_keys(&current, note).await.is_some() {
            for status in ["claimed", "waiting", "unknown", "pending"] {
                let count = open_keys.values().filter(|(its, _)| *its == status).count();
                metrics.set_open_keys(status, count);
            }
            let now_ms = keys.clock.earliest_ms();
            let oldest_ms = open_keys.values().map(|(_, born_ms)| *born_ms).min();
            metrics.set_oldest_open_key(oldest_ms.map(|ms| now_ms.saturating_sub(ms)));
        }
        drop(open_keys);
        sleep((began.elapsed() * REST_FACTOR).clamp(PERIOD, LONGEST_REST)).await;
    }
}

/// Asks the broker for the end, since a partition that is not fetched learns nothing of it.
/// One that stands still is a stall, even if no step has a failure to report.
pub async fn watch_lag(calls: &Calls, partition: u32, mut end: u64, unfinished: impl Fn() -> u64) {
    let (keys, health) = (&calls.keys, &calls.keys.health);
    let patience = calls.abilities.patience(keys.lease.get().duration);
    let mut moved = (unfinished(), Instant::now());
    let mut stall = None;
    loop {
        let offset = unfinished();
        (health.metrics).set_lag(partition, end.saturating_sub(offset));
        if offset >= end || offset != moved.0 || health.is_paused() {
            moved = (offset, Instant::now());
            stall.take();
        } else if moved.1.elapsed() > 2 * patience {
            let cause = format!("partition {partition} does not get past offset {offset}");
            stall.get_or_insert_with(|| health.stall()).because(cause);
        }
        sleep(PERIOD).await;
        end = (keys.logs.end(Topic::Commands, partition).await).unwrap_or(end);
    }
}
