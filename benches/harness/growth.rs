//! Memory as the backlog and the keys grow, and rebuilds beside `redis-benchmark`.

use std::process::Command;

use crate::bed::Bed;
use crate::cases::BASE;
use crate::load::{Load, Round};
use crate::meter::{self, Spread};
use crate::options::Options;
use crate::support::redis::Server;
use crate::support::wait;
use crate::targets::{Bound, Target};

/// Returns the bed, with the history of a million commands.
pub fn measure(options: &Options) -> (Bed, Option<Target>) {
    let mut bed = Bed::new(&options.payonce, BASE.setup, options);
    let mut load = Load::new(BASE.setup.partitions);
    let mut target = None;
    for commands in [100_000, 900_000].map(|commands| options.scaled(commands)) {
        let peak_mib = start_on(&load.round(BASE.shape, commands), &mut bed);
        if options.wants("growth") {
            println!("\nStarting on a backlog of {commands} commands: peak {peak_mib:.1} MiB");
            target = Some(rebuilds(&mut bed, options.runs));
        }
    }
    (bed, target)
}

pub fn large_history(options: &Options) -> Bed {
    let mut bed = Bed::new(&options.payonce, BASE.setup, options);
    let mut load = Load::new(BASE.setup.partitions);
    for _ in 0..10 {
        start_on(&load.round(BASE.shape, options.scaled(1_000_000)), &mut bed);
    }
    bed
}

/// Returns the worker's peak MiB.
fn start_on(backlog: &Round, bed: &mut Bed) -> f64 {
    bed.topics.publish(&backlog.commands);
    let worker = bed.start();
    bed.await_replies(backlog);
    let peak_mib = meter::peak_mib(worker.id()).unwrap();
    bed.checker.check(backlog, &bed.topics);
    bed.stop(worker);
    peak_mib
}

fn rebuilds(bed: &mut Bed, runs: usize) -> Target {
    let keys = bed.checker.keys();
    let runs = Vec::from_iter((0..runs).map(|_| {
        let sets_per_second = pipelined_sets(&bed.redis, keys);
        bed.redis.run("FLUSHALL");
        let worker = bed.start();
        let rebuilt = wait::for_some("the rebuild", || worker.events("rebuilt Redis").pop());
        assert_eq!(rebuilt["records"], keys);
        let peak_mib = meter::peak_mib(worker.id()).unwrap();
        bed.stop(worker);
        let seconds = rebuilt["took_ms"].as_f64().unwrap() / 1e3;
        [seconds, keys as f64 / seconds, peak_mib, sets_per_second]
    }));
    let [seconds, ours, peak_mib, theirs] =
        [0, 1, 2, 3].map(|figure| Spread::of(runs.iter().map(|run| run[figure])));
    println!(
        "A rebuild of {keys} keys: {:.2} s, peak {:.1} MiB, {} keys/s. redis-benchmark: {} SET/s",
        seconds.median,
        peak_mib.median,
        ours.text(0),
        theirs.text(0)
    );
    Target {
        line: "Rebuild, keys/s".into(),
        ours: ours.median,
        rival: "redis-benchmark".into(),
        theirs: theirs.median,
        bound: Bound::AtLeast(0.5),
    }
}

/// Different keys into an empty Redis, with values about as long as a record. Returns how many a second.
fn pipelined_sets(redis: &Server, keys: usize) -> f64 {
    redis.run("FLUSHALL");
    let output = Command::new("redis-benchmark")
        .args(["-p", &redis.port().to_string(), "-n", &keys.to_string()])
        .args("-t set -c 4 -P 256 -d 64 -r 2000000000 --csv".split(' '))
        .output()
        .expect("redis-benchmark is installed");
    let report = String::from_utf8_lossy(&output.stdout);
    let row = report
        .lines()
        .find_map(|row| row.strip_prefix(r#""SET",""#));
    let rate = row.and_then(|row| row.split('"').next()?.parse().ok());
    rate.unwrap_or_else(|| panic!("redis-benchmark gave no rate: {output:?}"))
}
