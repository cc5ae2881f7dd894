//! What these tests do again and again.

use std::time::{Duration, Instant};

use payonce::sandbox::Behaviour;
use serde_json::Value;

use crate::support::process::Process;
use crate::support::record::{Record, charge, charges};
use crate::support::stack::Stack;
use crate::support::{admin, wait};

pub const BAD: &str = "revoked \"shop\"";

pub fn is_full_size() -> bool {
    std::env::var_os("FULL_SIZE").is_some()
}

pub fn size(full: u32, usual: u32) -> u32 {
    if is_full_size() { full } else { usual }
}

/// Beside other tests, and unoptimised, a time says nothing.
#[track_caller]
pub fn judge_time(what: &str, began: Instant, limit: Duration) {
    let took = began.elapsed();
    println!("{what}: {took:.1?}");
    assert!(!is_full_size() || took <= limit, "{what} took {took:?}");
}

pub fn of_the_bad_account(records: Vec<Record>) -> Vec<Record> {
    Vec::from_iter(records.into_iter().map(|it| it.with("account", BAD)))
}

pub fn treat_the_bad_account(stack: &Stack, behaviour: Behaviour) {
    stack.script(move |call| match call.command.account == BAD {
        true => behaviour.clone(),
        false => Behaviour::succeed(),
    });
}

/// With its partitions, and with a payment behind it.
pub fn warm_worker(stack: &Stack) -> Process {
    let [worker] = stack.workers();
    let before = stack.reply_count();
    stack.send(&charges(&format!("warm-{}", worker.id()), 1, 1));
    stack.await_replies(before + 1);
    worker
}

pub fn await_total(worker: &Process, series: &str, least: u32) {
    wait::until(&format!("{series} to reach {least}"), || {
        admin::total(worker, series) >= least.into()
    });
}

/// As long as it goes on, it may take any time.
pub fn await_progress(what: &str, goal: usize, count: impl Fn() -> usize) {
    let mut last = count();
    while last < goal {
        last = wait::for_some(what, || Some(count()).filter(|now| *now > last));
    }
}

#[track_caller]
pub fn report(stack: &Stack, arguments: &[&str]) -> Value {
    let (_, output) = stack.run(&[arguments, &["--json"]].concat(), &[("log.level", "off")]);
    let line = output.lines().find(|line| line.starts_with('{'));
    line.unwrap_or_else(|| panic!("{output}")).parse().unwrap()
}

pub fn waiting(stack: &Stack) -> Vec<Value> {
    serde_json::from_value(report(stack, &["list", "--status", "waiting"])["keys"].take()).unwrap()
}

/// Keeps other payments going until so many keys are waiting.
pub fn pay_until_waiting(stack: &Stack, count: usize) {
    wait::until("keys to step aside", || {
        stack.send(&[charge(fastrand::u64(..))]);
        waiting(stack).len() == count
    });
}

#[track_caller]
pub fn assert_memory_stayed_bounded(worker: &Process) {
    let status = std::fs::read_to_string(format!("/proc/{}/status", worker.id())).unwrap();
    let line = status.lines().find(|it| it.starts_with("VmHWM:")).unwrap();
    let peak_mib = line
        .split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<u64>()
        .unwrap()
        / 1024;
    println!("peak memory: {peak_mib} MiB");
    assert!(peak_mib < 512, "the worker took {peak_mib} MiB");
}

pub fn journal_bytes(stack: &Stack) -> usize {
    let size = |record: Record| record.value.map_or(0, |value| value.len());
    stack.kafka.read(&stack.topic("journal"), size).iter().sum()
}
