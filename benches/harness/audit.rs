//! `verify` and `replay`, beside `kcat` reading the same topics.

use std::collections::BTreeMap;
use std::process::Command;

use crate::bed::Bed;
use crate::contestant::{Contestant, PAYONCE};
use crate::meter::{Spread, run_to_the_end};
use crate::options::Options;
use crate::support;

/// By default kcat sleeps for a second whenever its queue is full, and for half of one at the end.
const KCAT_TUNING: [&str; 3] = [
    "queued.min.messages=10000000",
    "queued.max.messages.kbytes=2000000",
    "fetch.wait.max.ms=10",
];

/// The seconds that it takes as it comes, and tuned.
fn kcat(topic: &str) -> [f64; 2] {
    [&[][..], &KCAT_TUNING].map(|properties| {
        let mut kcat = Command::new("kcat");
        kcat.args([
            "-C",
            "-e",
            "-q",
            "-b",
            &support::kafka_brokers(),
            "-t",
            topic,
        ]);
        kcat.args(properties.iter().flat_map(|property| ["-X", property]));
        run_to_the_end(&mut kcat).0
    })
}

pub fn measure(bed: &Bed, options: &Options) {
    let is_a_binary = |it: &&Contestant| it.name.starts_with(PAYONCE);
    let mut binaries = Vec::from_iter(options.contestants.iter().filter(is_a_binary));
    binaries.extend(binaries.is_empty().then_some(&options.payonce));
    let mut figures = BTreeMap::<_, Vec<[f64; 4]>>::new();
    for _ in 0..options.runs {
        let topics = [
            &bed.topics.commands,
            &bed.topics.journal,
            &bed.topics.replies,
        ];
        let topics = topics.map(|topic| kcat(topic));
        let all = [0, 1].map(|way| topics.iter().map(|seconds| seconds[way]).sum());
        for binary in &binaries {
            let (mut verify, mut replay) = (bed.command_of(binary), bed.command_of(binary));
            // It exits 0 only with the verdict `pass`.
            verify.args(["verify", "--ledger"]).arg(bed.ledger.path());
            replay.arg("replay");
            for (audit, mut command, [plain_s, tuned_s]) in
                [("verify", verify, all), ("replay", replay, topics[0])]
            {
                let (seconds, mib) = run_to_the_end(&mut command);
                let runs = figures
                    .entry(format!("{audit}, {}", binary.name))
                    .or_default();
                runs.push([seconds, mib, plain_s, tuned_s]);
            }
        }
    }
    println!("\nAudits of {} commands", bed.checker.deliveries());
    println!(
        "{:30}  seconds  peak MiB    kcat  ratio  tuned kcat  ratio",
        ""
    );
    for (label, runs) in figures {
        let spreads = [0, 1, 2, 3].map(|figure| Spread::of(runs.iter().map(|run| run[figure])));
        let [ours_s, mib, plain_s, tuned_s] = spreads.each_ref().map(|spread| spread.median);
        println!(
            "{label:18} {:>20} {mib:>9.0} {plain_s:>7.2} {:>6.2} {tuned_s:>11.2} {:>6.2}",
            spreads[0].text(2),
            ours_s / plain_s,
            ours_s / tuned_s
        );
    }
}
