//! One worker under a light, steady load for a long time. Its memory and open files must stay flat.

use std::collections::HashSet;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use payonce::payment::Status;
use payonce::sandbox::{Behaviour, Options, Sandbox};

use crate::load::Producer;
use crate::plan::variable;
use crate::support::broker::Broker;
use crate::support::kafka::{self, Cluster};
use crate::support::process::Process;
use crate::support::redis::{Flavor, Server};
use crate::support::{admin, wait};

const PARTITIONS: u32 = 4;
const TICK: Duration = Duration::from_millis(100);
const COMMANDS_PER_TICK: u32 = 30;
const TICKS_PER_SCRAPE: u32 = 30;
const WARM_UP_READINGS: usize = 5;
/// The least of these last readings is judged, as a leak raises them all and a burst does not.
const LAST_READINGS: usize = 3;
const MEMORY_SLACK_PERCENT: u64 = 5;
/// A scrape, or a reader of the journal, may be open at any reading.
const FILES_SLACK: u64 = 4;

pub fn run() -> Result<()> {
    let duration: Duration = variable::<humantime::Duration>("DURATION", "30m")?.into();
    ensure!(duration.as_secs() >= 10, "DURATION is at least 10s");
    let binary: String = variable("BINARY", env!("CARGO_BIN_EXE_payonce"))?;
    let mut broker = Broker::stopped();
    broker.start();
    let redis = Server::start(Flavor::System);
    let sandbox = start_sandbox()?;
    let settings = tempfile::NamedTempFile::new()?;
    let text = format!(
        "name = 'soak'\nkafka.brokers = '{}'\nkafka.partitions = {PARTITIONS}\nredis.url = '{}'\n\
         gateway.url = '{}'\ngateway.lookup_url = '{}'\ngateway.concurrency = 16\n\
         admin.listen = '127.0.0.1:0'\nlog.format = 'json'\n",
        broker.address(),
        redis.url(),
        sandbox.url(),
        sandbox.lookup_url()
    );
    std::fs::write(&settings, text)?;
    let mut command = Command::new(&binary);
    command.env_clear().env("PAYONCE_CONFIG", settings.path());
    let mut worker = Process::start(command.arg("run"));
    worker.await_log("partition assigned");
    println!("soak: {binary} for {} s", duration.as_secs());

    let cluster = Cluster::new(&broker.address());
    let client = cluster.producer(&[]);
    let mut producer = Producer::new(1, PARTITIONS);
    let period = (duration / 10).min(Duration::from_mins(1));
    let (mut memory_kib, mut files) = (Vec::new(), Vec::new());
    let (began, mut ticks) = (Instant::now(), 0);
    while began.elapsed() < duration {
        let records = Vec::from_iter((0..COMMANDS_PER_TICK).map(|_| producer.next_record()));
        kafka::send(&client, "soak.commands", &records);
        ticks += 1;
        sleep((TICK * ticks).saturating_sub(began.elapsed()));
        ensure!(worker.is_running(), "the worker stopped: {}", worker.log());
        if ticks % TICKS_PER_SCRAPE == 0 {
            admin::get(&worker, "/metrics");
        }
        if began.elapsed() >= period * (files.len() as u32 + 1) {
            let (kib, count) = footprint(&worker)?;
            let (seconds, sent) = (began.elapsed().as_secs(), ticks * COMMANDS_PER_TICK);
            println!(
                "{seconds:>5} s {sent:>8} commands {kib:>7} KiB resident {count:>4} open files"
            );
            memory_kib.push(kib);
            files.push(count);
        }
    }

    let (group, ends) = (cluster.consumer("soak"), cluster.ends("soak.commands"));
    wait::until("every command to be committed", || {
        kafka::commits(&group, "soak.commands", PARTITIONS)
            == Some((0..).zip(ends.clone()).collect())
    });
    wait::until("every key to be settled", || {
        admin::total(&worker, "payonce_open_keys") == 0.0
    });
    for series in [
        "payonce_duplicates_total",
        r#"payonce_replies_total{status="conflict"}"#,
        r#"payonce_replies_total{status="pending"}"#,
        r#"payonce_gateway_calls_total{result="doubt"}"#,
    ] {
        let count = admin::total(&worker, series);
        println!("{series} {count}");
        ensure!(count > 0.0, "the load did not raise {series}");
    }
    worker.stop();

    let ledger = sandbox.ledger();
    let booked: HashSet<_> = ledger.iter().map(|row| &row.idempotency_key).collect();
    let (rows, keys) = (ledger.len(), producer.keys as usize);
    ensure!(
        rows == keys && booked.len() == keys,
        "{keys} keys were sent, and the ledger has {rows} rows for {}",
        booked.len()
    );
    println!("{keys} keys, each booked once");
    check_flat("KiB resident", &memory_kib, |peak| {
        peak * MEMORY_SLACK_PERCENT / 100
    })?;
    check_flat("open files", &files, |_| FILES_SLACK)?;
    println!("soak: pass");
    Ok(())
}

/// Of 500 calls, one ends in doubt and one is pending for a while. Lookups settle both.
fn start_sandbox() -> Result<Sandbox> {
    let sandbox = Sandbox::start(Options {
        latency: Duration::from_millis(5),
        ..Options::default()
    })?;
    sandbox.script(|call| {
        let number = call.command.idempotency_key.trim_start_matches("key-");
        match number.parse::<u64>().unwrap() % 500 {
            1 => Behaviour::succeed().server_error(),
            2 => Behaviour::pend().turn(Status::Succeeded, Duration::from_secs(3)),
            _ => Behaviour::by_payment_method(call),
        }
    });
    Ok(sandbox)
}

/// Resident memory in KiB, and open files.
fn footprint(worker: &Process) -> Result<(u64, u64)> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", worker.id()))?;
    let resident = (status.lines())
        .find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))
        .context("the worker has no resident memory")?;
    let files = std::fs::read_dir(format!("/proc/{}/fd", worker.id()))?.count();
    Ok((resident.trim().parse()?, files as u64))
}

fn check_flat(what: &str, readings: &[u64], slack: impl Fn(u64) -> u64) -> Result<()> {
    ensure!(
        readings.len() >= WARM_UP_READINGS + LAST_READINGS,
        "too few readings: raise DURATION"
    );
    let peak = *readings.iter().take(WARM_UP_READINGS).max().unwrap();
    let last = *readings.iter().rev().take(LAST_READINGS).min().unwrap();
    println!("{what}: at most {peak} while warming up, {last} at the end");
    ensure!(
        last <= peak + slack(peak),
        "{what} grew from {peak} to {last}"
    );
    Ok(())
}
