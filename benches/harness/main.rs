//! `make bench`: payonce beside its peers, on real Kafka and Redis, with the sandbox as the gateway.
//!
//! Arguments pick what runs, as in `make bench ONLY="base hot-key payonce go"`.
//! Of a kind that is not named, everything runs.
//!
//! - Parts: the cases `base`, `no-duplicates`, `all-duplicates`, `hot-key`, `latency`, `8-kib`,
//!   `one-partition`, `http2` and `slow-gateway`; then `growth` (with rebuilds), `audit`, `publish`
//!   and `front-door`. `large-audit` takes ten minutes and 12 GB of disk, so it runs only by name.
//! - Contestants: `payonce`, `go`, `jvm` (Parallel Consumer) and `jvm-plain` (a bare poll loop).
//!   Two more run only by name: `mapped` is payonce with a mapping that names every field, and
//!   `stripe` is payonce with the Stripe gateway, as in `base payonce mapped stripe`.
//!
//! | Variable | Default | Meaning |
//! |---|---|---|
//! | `QUICK=1` | | Only `base`. The last line is our throughput over the fastest peer's |
//! | `RUNS` | 5 | Timed runs for each figure |
//! | `SCALE` | 1 | Multiplies every number of commands |
//! | `BINARIES=a,b` | the one built with this | Each is a contestant. The first is judged, and runs the other parts. Each runs the audits |
//! | `SANDBOX` | the first of `BINARIES` | The payonce binary that is everybody's gateway |
//! | `PEERS` | `benches/peers` | The folder with `go/run.sh` and `jvm/run.sh` |
//! | `CHART` | `target/bench.svg` | Where the chart goes |
//!
//! `PAYONCE_` variables reach payonce as usual. Given `BINARIES`, a copy of this program runs anywhere.

mod audit;
mod bed;
mod cases;
mod chart;
mod check;
mod contest;
mod contestant;
mod front_door;
mod growth;
mod load;
mod meter;
mod options;
mod publish;
mod standings;
#[path = "../../tests/support/mod.rs"]
mod support;
mod targets;
mod topics;

use std::time::Instant;

use cases::CASES;
use options::Options;

/// The Rust client runs in this process, and gets the allocator that the front door has.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() {
    let (options, began) = (Options::read(), Instant::now());
    for contestant in &options.contestants {
        println!("{}: {}", contestant.name, contestant.program.display());
    }
    println!(
        "Medians of {} interleaved runs, on {} cores",
        options.runs,
        meter::cores()
    );

    let cases = Vec::from_iter(CASES.iter().filter(|case| options.wants(case.name)));
    let standings: Vec<_> = cases
        .chunk_by(|one, next| one.setup == next.setup)
        .flat_map(|cases| contest::hold(cases, &options))
        .collect();
    let mut targets = targets::against_peers(&standings);
    targets.extend(standings.iter().filter_map(targets::against_no_mapping));
    if options.wants("growth") || options.wants("audit") {
        let (bed, rebuilds) = growth::measure(&options);
        targets.extend(rebuilds);
        if options.wants("audit") {
            audit::measure(&bed, &options);
        }
    }
    if options.names("large-audit") {
        audit::measure(&growth::large_history(&options), &options);
    }
    if options.wants("publish") {
        targets.push(publish::measure(&options));
    }
    if options.wants("front-door") {
        targets.extend(front_door::measure(&options));
    }

    targets::print(&targets);
    println!();
    if !standings.is_empty() {
        chart::write(&standings, &options.chart);
        println!("The chart is {}", options.chart.display());
    }
    println!("That took {} s", began.elapsed().as_secs());
    let base = standings.iter().find(|it| it.case.name == "base");
    if let Some(target) = base.and_then(targets::throughput) {
        println!("ratio {:.2}", target.ratio());
    }
}
