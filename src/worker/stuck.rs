//! Says who is stuck and why: in the log, the metrics, `/readyz`, and for `doctor` in the store.

use std::time::Duration;

use itertools::Itertools;
use tokio::time::sleep;

use super::admission::Schedule;
use crate::health::Stall;
use crate::keys::KeyRepository;
use crate::protocol::scheduler::{MOST_WAITING_KEYS, Stuck};
use crate::protocol::{millis, slot};
use crate::store::{Expect, Write};

const PERIOD: Duration = Duration::from_millis(250);
/// `doctor` is told of so many, those with the most waiting keys first. The log names all.
const MOST_NAMED: usize = 20;
const NOTE_LASTS: Duration = Duration::from_secs(5);

pub async fn report_for_ever(keys: &KeyRepository, schedule: &Schedule) {
    let (health, mut stalls) = (&keys.health, [const { None::<Stall> }; 3]);
    loop {
        sleep(PERIOD).await;
        let scheduler = &mut *schedule.scheduler.borrow_mut();
        let outage = (scheduler.outage()).map(|cause| {
            format!("the circuit breaker is open, as the gateway keeps failing: {cause}")
        });
        let full = scheduler.is_waitlist_full().then(|| {
            format!("as many commands are waiting as can be ({MOST_WAITING_KEYS}, or 256 MiB), so the rest stay in Kafka")
        });
        let mut stuck = scheduler.stuck(schedule.now_ms());
        for Stuck { account, cause, .. } in stuck.iter().filter(|it| it.is_new) {
            tracing::warn!(account, cause, "an account's commands do not get through");
        }
        let refusal = stuck.iter().find(|it| it.stops_all && outage.is_none());
        let refusal = refusal.map(|it| format!("the gateway keeps refusing: {}", it.cause));
        health.metrics.breaker_open.set(outage.is_some().into());
        for (stall, cause) in stalls.iter_mut().zip([outage, refusal, full]) {
            match cause {
                Some(cause) => stall.get_or_insert_with(|| health.stall()).because(cause),
                None => *stall = None,
            }
        }
        let count = stuck.len();
        stuck.sort_by_key(|it| std::cmp::Reverse(it.waiting));
        stuck.truncate(MOST_NAMED);
        health.metrics.stuck_accounts.set(count as i64);
        if let Some(current) = keys.trusted_now().filter(|_| count > 0) {
            let line = |it: &Stuck<'_>| format!("{:?}: {}", it.account, it.cause);
            let note = Write {
                slot: slot::STUCK,
                expect: Expect::Anything,
                value: stuck.iter().map(line).join("; ").into(),
                expires_ms: Some(keys.clock.earliest_ms() + millis(NOTE_LASTS)),
            };
            // It is queued at once, and a note that gets lost is written again.
            drop(keys.write_slot(current.number, note));
        }
    }
}
