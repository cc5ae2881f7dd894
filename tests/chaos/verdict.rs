//! Once the faults have stopped: waiting for the work to end, and judging it.

use std::collections::{HashMap, HashSet};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use payonce::payment::Status;
use payonce::protocol::{Batch, Entry, Epoch, Stored};

use crate::plan::Plan;
use crate::support::history::{Key, Reply};
use crate::support::stack::Stack;
use crate::workers::Workers;

pub fn drain(stack: &Stack, workers: &mut Workers, plan: &Plan) -> Result<()> {
    let deadline = Instant::now() + plan.drain_limit();
    loop {
        workers.assert_running();
        match nothing_is_left(stack, workers, plan) {
            Err(_) if Instant::now() < deadline => sleep(Duration::from_secs(1)),
            result => return result.context("it did not drain"),
        }
    }
}

fn nothing_is_left(stack: &Stack, workers: &Workers, plan: &Plan) -> Result<()> {
    let mut ends = Vec::from_iter((0..).zip(stack.kafka.ends(&stack.topic("commands"))));
    ends.retain(|(_, end)| *end > 0);
    let commits = workers.commits().unwrap_or_default();
    ensure!(
        ends.iter().all(|end| commits.contains(end)),
        "the commits are {commits:?}, and the ends {ends:?}"
    );
    // This fails until Redis is trusted again.
    let listed = workers.list()?;
    let unsent = listed
        .iter()
        .find(|key| key["status"] == "waiting" || key["status"] == "claimed");
    ensure!(unsent.is_none(), "{unsent:?} is yet to be sent");
    if plan.deduplicates {
        ensure!(
            listed.is_empty(),
            "{} keys are listed, such as {}",
            listed.len(),
            listed[0]
        );
        let replies = stack.replies();
        let open = open_keys(&replies);
        ensure!(
            open.is_empty(),
            "{} keys have no final reply, such as {:?}",
            open.len(),
            open[0]
        );
    }
    Ok(())
}

pub fn judge(stack: &Stack, workers: &mut Workers, plan: &Plan) -> Result<()> {
    workers.stop();
    let history = stack.finish();
    let answered: HashSet<_> = (history.replies.iter())
        .filter_map(|reply| reply.source)
        .collect();
    let unanswered = (history.deliveries.iter()).find(|sent| !answered.contains(&sent.source));
    ensure!(unanswered.is_none(), "no reply to {unanswered:?}");

    let epochs = (stack.kafka).read(&stack.topic("epochs"), |record| record.value);
    let replies = history.tally().into_iter();
    let replies = Vec::from_iter(replies.map(|(status, count)| format!("{count} {status}")));
    println!(
        "{} commands, {} calls, {} bookings, {} rebuilds\nreplies: {}",
        history.deliveries.len(),
        history.calls.len(),
        history.ledger.len(),
        epochs.len() - 1,
        replies.join(", ")
    );
    println!("no double charge, no delivery unanswered, no differing finals");
    println!("{} keys stay unknown", open_keys(&history.replies).len());
    if !plan.deduplicates {
        let first_epoch = Epoch::decode(epochs[0].as_deref().context("an empty epoch")?)?;
        let orphans = orphans(stack, first_epoch.installation)?;
        let parked = parked_by_kills(&orphans, &workers.kills_ms);
        let limit = 2 * workers.settings.gateway.concurrency;
        println!("keys parked by each kill: {parked:?}, of {limit} allowed");
        ensure!(
            parked.iter().all(|count| *count <= limit),
            "a kill parked too many keys"
        );
    }
    Ok(())
}

/// The keys that were told `unknown`, and never a final.
fn open_keys(replies: &[Reply]) -> Vec<&Key> {
    let unknown = (replies.iter()).filter(|reply| reply.status == Status::Unknown);
    let mut open: HashSet<_> = unknown.filter_map(|reply| reply.key.as_ref()).collect();
    let finals = replies.iter().filter(|reply| reply.status.is_final());
    for key in finals.filter_map(|reply| reply.key.as_ref()) {
        open.remove(key);
    }
    open.into_iter().collect()
}

/// A first claim that was taken over. Without deduplication, each is parked.
struct Orphan {
    /// `None` if its worker died before the claim reached the journal.
    worker: Option<u64>,
    claimed_ms: u64,
    taken_over_ms: u64,
}

fn orphans(stack: &Stack, installation: u128) -> Result<Vec<Orphan>> {
    let (mut owners, mut takeovers) = (HashMap::new(), HashMap::new());
    for value in (stack.kafka).read(&stack.topic("journal"), |record| record.value) {
        Batch::read(&value.unwrap_or_default(), installation, |entry| {
            if let Entry::Key { id, record, .. } = entry
                && let Some(open) = record.open()
                && let Some(holder) = open.holder.filter(|_| !open.is_to_be_set_aside())
            {
                let life = (id, record.version.born_ms);
                if open.doubt.is_none() {
                    owners.insert(life, holder.worker);
                } else if record.version.sequence == 1 {
                    takeovers.entry(life).or_insert(open.changed_ms);
                }
            }
        })?;
    }
    let orphans = takeovers.into_iter().map(|(life, taken_over_ms)| Orphan {
        worker: owners.get(&life).copied(),
        claimed_ms: life.1,
        taken_over_ms,
    });
    Ok(orphans.collect())
}

/// For each kill, the most orphans that any one worker held at that moment, which covers the victim's,
/// and those since the previous kill whose worker is not known.
fn parked_by_kills(orphans: &[Orphan], kills_ms: &[u64]) -> Vec<usize> {
    let previous_kills_ms = std::iter::once(&0).chain(kills_ms);
    let parked = (kills_ms.iter().zip(previous_kills_ms)).map(|(kill_ms, previous_ms)| {
        let (mut by_worker, mut nameless) = (HashMap::<u64, usize>::new(), 0);
        for orphan in orphans {
            let was_held = (orphan.claimed_ms..orphan.taken_over_ms).contains(kill_ms);
            match orphan.worker {
                Some(worker) if was_held => *by_worker.entry(worker).or_default() += 1,
                None if was_held && orphan.claimed_ms > *previous_ms => nameless += 1,
                _ => {}
            }
        }
        by_worker.into_values().max().unwrap_or(0) + nameless
    });
    parked.collect()
}
