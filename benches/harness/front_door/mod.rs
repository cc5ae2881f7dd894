//! `payonce serve` under wrk, beside the Rust client, with one worker behind both.

mod caller;
mod door;

use std::fs::File;
use std::io::read_to_string;

use serde::Deserialize;

use self::caller::Caller;
use self::door::{Door, Waiting};
use crate::bed::Bed;
use crate::cases::{BASE, CONCURRENCY};
use crate::meter::{Run, Spread};
use crate::options::Options;
use crate::targets::{Bound, Target};

const ACCOUNT: &str = "shop-10";
/// Enough to fill the worker's places at the gateway while as many requests are on their way.
const MANY_CALLERS: usize = 2 * CONCURRENCY;
const FEW_CALLERS: usize = 4;
const BUDGET_FOR_A_WAITING_REQUEST_KIB: f64 = 64.0;

#[derive(Clone, Copy)]
struct Pace {
    callers: usize,
    requests: usize,
}

/// Requests that all succeeded.
struct Batch {
    keys: Vec<String>,
    run: Run,
}

pub fn measure(options: &Options) -> [Target; 3] {
    // The usual limit is 1,024 open files.
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let bed = Bed::new(&options.payonce, BASE.setup, options);
    let ledger = File::open(&bed.ledger).unwrap();
    let [throughput, latency] = speed(&bed, &ledger, options);
    [throughput, latency, memory(&bed, &ledger, options)]
}

fn speed(bed: &Bed, ledger: &File, options: &Options) -> [Target; 2] {
    let pace = |callers, requests| Pace {
        callers,
        requests: options.scaled(requests),
    };
    let warm_up = pace(MANY_CALLERS, 5000);
    let paces = [warm_up, pace(MANY_CALLERS, 30_000), pace(FEW_CALLERS, 1000)];
    let checked = |batch: Batch| {
        check_charges(ledger, batch.keys);
        batch.run
    };
    let mut worker = bed.start();
    let mut runs = [Vec::new(), Vec::new()];
    // The first run warms the broker. Each side lives only for its turn, or it would read the other's replies.
    for run in 0..=options.runs {
        for side in [run % 2, 1 - run % 2] {
            let figures = if side == 0 {
                let door = Door::open(bed);
                let figures = paces.map(|pace| checked(door.drive(pace)));
                door.close();
                figures
            } else {
                let caller = Caller::connect(bed);
                paces.map(|pace| checked(caller.drive(pace)))
            };
            runs[side].extend((run > 0).then_some(figures));
        }
    }
    worker.stop();

    println!("\nThe front door under wrk, beside the Rust client");
    let compare = |line: String, decimals, bound, figure: fn(&[Run; 3]) -> f64| {
        let [door, client] = (runs.each_ref()).map(|runs| Spread::of(runs.iter().map(figure)));
        let [ours, theirs] = [&door, &client].map(|spread| spread.text(decimals));
        println!("{line}: {ours}. The client: {theirs}");
        Target {
            line,
            ours: door.median,
            rival: "the Rust client".into(),
            theirs: client.median,
            bound,
        }
    };
    let many = format!("serve, {MANY_CALLERS} callers, requests/s");
    let few = format!("serve, {FEW_CALLERS} callers, p50 µs");
    [
        compare(many, 0, Bound::AtLeast(0.5), |[_, many, _]| many.per_second),
        compare(few, 0, Bound::AtMost(1.25), |[.., few]| few.p50_ms * 1e3),
    ]
}

/// No worker runs until Kafka has every request, so they all wait at once.
fn memory(bed: &Bed, ledger: &File, options: &Options) -> Target {
    let door = Door::open(bed);
    let idle_mib = door.peak_mib();
    println!("Peak memory of the front door: {idle_mib:.1} MiB when idle");
    let (topics, mut waiting) = (&bed.topics, Vec::new());
    let before = topics.count(&topics.commands);
    for requests in [1000, 10_000].map(|requests| options.scaled(requests)) {
        waiting.resize_with(requests, || door.ask());
        topics.await_count(&topics.commands, before, before + requests as u64);
        println!(
            "  {:.1} MiB while {requests} requests wait",
            door.peak_mib()
        );
    }
    let requests = waiting.len() as f64;
    let mut worker = bed.start();
    let keys = Vec::from_iter(waiting.into_iter().map(Waiting::await_receipt));
    let peak_mib = door.peak_mib();
    println!("  {peak_mib:.1} MiB once all are answered");
    door.close();
    worker.stop();
    check_charges(ledger, keys);
    Target {
        line: "serve, KiB for a waiting request".into(),
        ours: (peak_mib - idle_mib) * 1024.0 / requests,
        rival: "the budget".into(),
        theirs: BUDGET_FOR_A_WAITING_REQUEST_KIB,
        bound: Bound::AtMost(1.0),
    }
}

/// The ledger's new lines must be one charge for each key, and nothing else.
fn check_charges(ledger: &File, mut keys: Vec<String>) {
    #[derive(Deserialize)]
    struct Charge<'a> {
        idempotency_key: &'a str,
    }
    let lines = read_to_string(ledger).unwrap();
    let charges = lines.lines().map(serde_json::from_str::<Charge>);
    let mut charged = Vec::from_iter(charges.map(|charge| charge.unwrap().idempotency_key));
    charged.sort_unstable();
    keys.sort_unstable();
    assert_eq!(charged.len(), keys.len(), "charges and keys");
    assert!(charged == keys, "the charges are not one for each key");
}
