//! `payonce publish`, beside `kcat -P` on the same file.

use std::process::Command;

use crate::bed::Bed;
use crate::cases::BASE;
use crate::load::Load;
use crate::meter::{Spread, run_to_the_end};
use crate::options::Options;
use crate::support;
use crate::targets::{Bound, Target};

pub fn measure(options: &Options) -> Target {
    let rows = options.scaled(500_000);
    let round = Load::new(BASE.setup.partitions).round(BASE.shape, rows);
    // `publish` takes only dated rows.
    let ending = format!(",\"created_at\":\"{:.0}\"}}\n", jiff::Timestamp::now());
    let lines = round
        .commands
        .iter()
        .flat_map(|row| [row.value.trim_end_matches('}'), &ending]);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("commands.jsonl");
    std::fs::write(&file, String::from_iter(lines)).unwrap();

    let bed = Bed::new(&options.payonce, BASE.setup, options);
    let topic = &bed.topics.commands;
    let (mut ours, mut kcat) = (bed.command(), Command::new("kcat"));
    ours.arg("publish").arg(&file);
    kcat.args(["-P", "-b", &support::kafka_brokers(), "-t", topic, "-l"]);
    kcat.arg(&file);

    let mut rates = [Vec::new(), Vec::new()];
    // The first run warms the broker.
    for run in 0..=options.runs {
        for index in [run % 2, 1 - run % 2] {
            let before = bed.topics.count(topic);
            let (seconds, _) = run_to_the_end(if index == 0 { &mut ours } else { &mut kcat });
            assert_eq!(bed.topics.count(topic) - before, rows as u64);
            rates[index].push(rows as f64 / seconds);
        }
    }
    let [ours, theirs] = rates.map(|rates| Spread::of(rates.into_iter().skip(1)));
    println!(
        "\nPublishing a file of {rows} rows: {} rows/s. kcat -P: {} rows/s",
        ours.text(0),
        theirs.text(0)
    );
    Target {
        line: "publish, rows/s".into(),
        ours: ours.median,
        rival: "kcat -P".into(),
        theirs: theirs.median,
        bound: Bound::AtLeast(0.5),
    }
}
