//! `verify` and `replay`, beside `kcat` reading the same topics.

use std::process::Command;

use crate::bed::Bed;
use crate::meter::{Spread, run_to_the_end};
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

pub fn measure(bed: &Bed, runs: usize) {
    let mut rounds = Vec::new();
    for _ in 0..runs {
        let topics = [
            &bed.topics.commands,
            &bed.topics.journal,
            &bed.topics.replies,
        ];
        let topics = topics.map(|topic| kcat(topic));
        let [plain_s, tuned_s] = [0, 1].map(|way| topics.iter().map(|seconds| seconds[way]).sum());
        // It exits 0 only with the verdict `pass`.
        let verify = run_to_the_end(
            bed.command()
                .args(["verify", "--ledger"])
                .arg(bed.ledger.path()),
        );
        let replay = run_to_the_end(bed.command().arg("replay"));
        rounds.push([
            [verify.0, verify.1, plain_s, tuned_s],
            [replay.0, replay.1, topics[0][0], topics[0][1]],
        ]);
    }
    println!("\nAudits of {} commands", bed.checker.deliveries());
    println!("                    seconds  peak MiB    kcat  ratio  tuned kcat  ratio");
    for (index, label) in ["verify", "replay"].into_iter().enumerate() {
        let spreads =
            [0, 1, 2, 3].map(|figure| Spread::of(rounds.iter().map(|round| round[index][figure])));
        let [ours_s, mib, plain_s, tuned_s] = spreads.each_ref().map(|spread| spread.median);
        println!(
            "{label} {:>20} {mib:>9.0} {plain_s:>7.2} {:>6.2} {tuned_s:>11.2} {:>6.2}",
            spreads[0].text(2),
            ours_s / plain_s,
            ours_s / tuned_s
        );
    }
}
