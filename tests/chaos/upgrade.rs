//! Workers of a past release are replaced one by one, under load and with keys open.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use payonce::payment::Status::{Succeeded, Unknown};
use payonce::sandbox::{Behaviour, Hold, Sandbox};

use crate::load::Load;
use crate::plan::Plan;
use crate::support::record::{ACCOUNT, Record, charge, charges};
use crate::support::scripting::Scripting;
use crate::support::stack::Stack;
use crate::support::wait;
use crate::verdict;
use crate::workers::{COUNT, TODAY, Workers};

/// Keys that begin so are booked, and get a 500 until the last worker is replaced.
const PARKED: &str = "parked";
/// The last old worker is the one that is killed, so that only a new one can take its claim over.
const KILLED: usize = COUNT - 1;

/// The key whose call is under way as this worker goes.
fn in_flight(slot: usize) -> String {
    format!("in-flight-{slot}")
}

pub fn run(stack: &Stack, workers: &mut Workers, plan: &Plan, release: &Path) -> Result<()> {
    ensure!(
        (0..COUNT).all(|slot| workers.runs(slot, release) && !workers.runs(slot, TODAY.as_ref())),
        "the first workers must run the release, and that must not be today's binary"
    );
    let holds: [Hold; COUNT] = std::array::from_fn(|_| Hold::new());
    let is_upgraded = Arc::<AtomicBool>::default();
    script_gateway(stack, holds.clone(), is_upgraded.clone());

    let parked = park_keys(stack, workers)?;
    println!("the release parked {} keys", parked.len());

    let (extras, to_send) = mpsc::sync_channel(1);
    let sandbox = &stack.sandbox;
    thread::scope(|scope| {
        let upgrade = scope.spawn(|| {
            // Each mix of old and new workers gets a share of the load.
            let share = plan.duration / (COUNT as u32 + 1);
            for (slot, hold) in holds.iter().enumerate() {
                sleep(share);
                replace(workers, slot, sandbox, hold, &extras)?;
            }
            sleep(share);
            Ok::<_, anyhow::Error>(())
        });
        let mut load = Load::begin(stack, plan);
        while !upgrade.is_finished() {
            load.send_due(u64::MAX);
            for record in to_send.try_iter() {
                stack.send(&[record]);
            }
        }
        upgrade.join().expect("a panic ends the run")
    })?;

    expect_listed(workers, &parked).context("after the upgrade")?;
    is_upgraded.store(true, Relaxed);
    if !plan.deduplicates {
        for key in &parked {
            let id = payment_id(sandbox, key).context("a parked key was not booked")?;
            workers.succeed(&["resolve", key, "--account", ACCOUNT, "--charged", &id])?;
        }
    }
    verdict::drain(stack, workers, plan)?;
    verdict::judge(stack, workers, plan)?;
    check_open_keys(stack, plan, &parked)
}

fn script_gateway(stack: &Stack, holds: [Hold; COUNT], is_upgraded: Arc<AtomicBool>) {
    stack.script(move |call| {
        let key = &call.command.idempotency_key;
        if key.starts_with(PARKED) && !is_upgraded.load(Relaxed) {
            // A resend that got as far as the books would be told the first call's outcome.
            return match call.attempt {
                1 => Behaviour::succeed().server_error(),
                _ => Behaviour::refuse(500),
            };
        }
        match (0..COUNT).find(|slot| *key == in_flight(*slot)) {
            Some(slot) if call.attempt == 1 => Behaviour::succeed().hold_answer(&holds[slot]),
            _ => Behaviour::by_payment_method(call),
        }
    });
}

/// Too few to open a breaker, which would hold the load up.
fn park_keys(stack: &Stack, workers: &Workers) -> Result<Vec<String>> {
    stack.send(&charges(PARKED, COUNT as u32, COUNT as u32));
    stack.await_replies(COUNT);
    let replies = stack.replies();
    ensure!(
        replies.iter().all(|reply| reply.status == Unknown),
        "the keys were not parked: {replies:?}"
    );
    let keys = replies.into_iter().filter_map(|reply| reply.key);
    let keys = Vec::from_iter(keys.map(|key| key.idempotency_key));
    expect_listed(workers, &keys).context("before the upgrade")?;
    Ok(keys)
}

fn expect_listed(workers: &Workers, keys: &[String]) -> Result<()> {
    let listed = workers.list()?;
    let names = (listed.iter()).filter_map(|key| key["idempotency_key"].as_str());
    let names: HashSet<_> = names.collect();
    ensure!(
        keys.iter().all(|key| names.contains(key.as_str())),
        "{keys:?} should be open, and the list has {listed:?}"
    );
    Ok(())
}

fn payment_id(sandbox: &Sandbox, key: &str) -> Option<String> {
    let mut rows = sandbox.ledger().into_iter();
    Some(rows.find(|row| row.idempotency_key == key)?.id)
}

/// Ends an old worker while it waits for the answer to a booked call, and starts today's in its place.
fn replace(
    workers: &mut Workers,
    slot: usize,
    sandbox: &Sandbox,
    hold: &Hold,
    extras: &SyncSender<Record>,
) -> Result<()> {
    workers.assert_running();
    let key = in_flight(slot);
    let partition = wait::for_some("a partition", || workers.partitions_of(slot).pop());
    extras.send(charge(&key).on(partition))?;
    wait::for_some("the call to be booked", || payment_id(sandbox, &key));
    ensure!(
        workers.partitions_of(slot).contains(&partition),
        "worker {slot} lost partition {partition}, so the call may be another's"
    );

    let old = &mut workers.processes[slot];
    let ending = if slot == KILLED {
        old.kill();
        workers.kills_ms.push(wait::now_ms());
        hold.release();
        "kill -9"
    } else {
        old.signal(Signal::SIGTERM);
        // So that the answer finds it shutting down.
        sleep(Duration::from_millis(500));
        ensure!(old.is_running(), "worker {slot} did not wait for its call");
        hold.release();
        let code = old.await_exit();
        ensure!(code == 0, "worker {slot} exited with {code} on SIGTERM");
        "SIGTERM"
    };

    workers.program = TODAY.into();
    workers.processes[slot] = workers.launch(slot);
    ensure!(workers.runs(slot, TODAY.as_ref()), "worker {slot} is old");
    workers.await_balance();
    workers.await_reply_from(slot);
    println!("worker {slot} got {ending} in mid-call, and today's binary answers in its place");
    Ok(())
}

/// The checkers allow a key to stay open, so this asks how each of ours ended.
fn check_open_keys(stack: &Stack, plan: &Plan, parked: &[String]) -> Result<()> {
    let (history, calls) = (stack.check(), stack.calls());
    let story = |key: &str| {
        let mut statuses = history.statuses_for(key);
        statuses.dedup();
        (statuses, calls.iter().filter(|call| *call == key).count())
    };
    for key in parked {
        let (statuses, calls) = story(key);
        ensure!(
            statuses == [Unknown, Succeeded] && (calls > 1) == plan.deduplicates,
            "{key} got {statuses:?} after {calls} calls"
        );
    }
    for slot in 0..COUNT {
        let key = in_flight(slot);
        let (statuses, calls) = story(&key);
        let is_right = match (slot == KILLED, plan.deduplicates) {
            (false, _) => statuses == [Succeeded] && calls == 1,
            (true, false) => statuses == [Unknown] && calls == 1,
            (true, true) => statuses.ends_with(&[Succeeded]) && calls > 1,
        };
        ensure!(is_right, "{key} got {statuses:?} after {calls} calls");
    }
    println!("today's binary settled the parked keys, and took the killed worker's claim over");
    Ok(())
}
