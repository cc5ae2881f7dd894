//! The production worker on a simulated Kafka, Redis, gateway and clock. See `docs/testing.md`.

#[path = "../support/checks.rs"]
#[allow(dead_code, reason = "the checkers are called one by one")]
mod checks;
#[path = "../support/history.rs"]
#[allow(dead_code, reason = "the tests on real servers use the rest")]
mod history;
#[path = "../support/memory.rs"]
mod memory_faults;

mod ending;
mod faults;
mod gateway;
mod group;
mod kafka;
mod milestones;
mod operators;
mod plan;
mod process;
mod producer;
mod redis;
mod run;
mod scripts;
mod waiting;
mod workers;
mod world;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use milestones::Milestone;
use run::simulate;

const USUAL_SEEDS: Range<u64> = 0..500;
const MOST_FAILURES: usize = 20;

#[derive(Default)]
struct Tally {
    seeds: u64,
    reached: BTreeMap<Milestone, u64>,
    failures: usize,
}

#[test]
fn every_seed_keeps_the_guarantees() {
    if let Ok(seed) = std::env::var("SEED") {
        let report = simulate(seed.parse().expect("SEED is a number"), true);
        println!("{}", report.trace.join("\n"));
        return report.verdict.unwrap();
    }
    let seeds = std::env::var("SEEDS").map_or(USUAL_SEEDS, |range| {
        let bound = |text: &str| text.parse().expect("SEEDS is like 0..1000");
        let (first, end) = range.split_once("..").expect("SEEDS is like 0..1000");
        bound(first)..bound(end)
    });
    let tally = run_on_all_cores(seeds, std::env::var("UNTIL").ok().as_deref());
    println!(
        "{} seeds ran. Seeds that reached each milestone:",
        tally.seeds
    );
    let count = |milestone| tally.reached.get(milestone).copied().unwrap_or(0);
    for milestone in Milestone::ALL {
        println!("{:>8} {milestone:?}", count(milestone));
    }
    assert_eq!(tally.failures, 0, "replay one with SEED=n");
    if tally.seeds >= USUAL_SEEDS.end {
        for milestone in Milestone::ALL {
            assert!(count(milestone) > 0, "no seed reached {milestone:?}");
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    let trace_hash = |seed| {
        let mut hasher = DefaultHasher::new();
        simulate(seed, true).trace.hash(&mut hasher);
        hasher.finish()
    };
    let hashes = move || (0..20).map(trace_hash).collect::<Vec<_>>();
    let mut here = hashes();
    assert_eq!(here, std::thread::spawn(hashes).join().unwrap());
    here.dedup();
    assert_eq!(here.len(), 20, "different seeds gave one trace");
}

/// With `until`, only a failure that holds this text counts, and the first one ends the run.
fn run_on_all_cores(seeds: Range<u64>, until: Option<&str>) -> Tally {
    let next_seed = AtomicU64::new(seeds.start);
    let tally = Mutex::new(Tally::default());
    let most_failures = until.map_or(MOST_FAILURES, |_| 1);
    let work = || {
        loop {
            let seed = next_seed.fetch_add(1, Ordering::Relaxed);
            if seed >= seeds.end || tally.lock().unwrap().failures >= most_failures {
                return;
            }
            let report = simulate(seed, false);
            let mut tally = tally.lock().unwrap();
            tally.seeds += 1;
            for milestone in report.reached {
                *tally.reached.entry(milestone).or_default() += 1;
            }
            let failure = report.verdict.err().map(|error| format!("{error:#}"));
            let failure = failure.filter(|failure| until.is_none_or(|text| failure.contains(text)));
            // At once, so that a long run can be stopped at its first failure.
            if let Some(failure) = failure {
                println!("seed {seed}: {failure}");
                tally.failures += 1;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    tally.into_inner().unwrap()
}
