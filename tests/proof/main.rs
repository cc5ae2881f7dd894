//! What a ledger proves, tried on made-up histories whose truth is known. It needs no server.
//!
//! `SEED=n` replays one case and prints it. `SEEDS=a..b` runs another range.

mod cases;
mod export;
mod history;
mod judging;
mod sketch;

use std::collections::BTreeMap;

use fastrand::Rng;
use payonce::audit::proof::Proof;
use payonce::audit::report::{Report, Verdict};

use export::Export;
use history::History;

const USUAL_SEEDS: std::ops::Range<u64> = 0..600;

fn seeds() -> std::ops::Range<u64> {
    let number = |text: &str| text.parse::<u64>().expect("a seed is a number");
    match (std::env::var("SEED"), std::env::var("SEEDS")) {
        (Ok(seed), _) => number(&seed)..number(&seed) + 1,
        (_, Ok(range)) => {
            let (first, end) = range.split_once("..").expect("SEEDS is like 0..1000");
            number(first)..number(end)
        }
        _ => USUAL_SEEDS,
    }
}

fn show(history: &History, export: &Export) {
    if std::env::var("SEED").is_ok() {
        history.keys.iter().for_each(|key| eprintln!("{key:?}"));
        eprintln!(
            "{:?} {:?}\n{}",
            export.spoils,
            export.options,
            export.text()
        );
    }
}

#[test]
fn a_whole_export_passes_unless_money_moved_twice_and_settles_every_key() {
    for seed in seeds() {
        let history = History::draw(&mut Rng::with_seed(seed));
        let export = Export::of(&history);
        show(&history, &export);
        let report = judging::verify(&history, &export).unwrap();
        let expected = if history.has_a_double() {
            Verdict::Fail
        } else {
            Verdict::Pass
        };
        assert_eq!(
            (report.verdict, &report.gaps[..]),
            (expected, &[][..]),
            "seed {seed}"
        );
        for (key, proof) in judging::resolve(&history, &export).unwrap() {
            let acts_on_older =
                (key.target.as_ref()).is_some_and(|id| id.starts_with(history::OLDER_PAYMENT));
            let expected = match &key.payments[..] {
                // That payment's row is not in the export, and may be all that shows the refund.
                [] if acts_on_older => None,
                [] => Some(Proof::NotCharged),
                [payment] => Some(Proof::Charged {
                    payment_id: payment.id.clone(),
                }),
                _ => None,
            };
            assert_eq!(
                proof.clone().ok(),
                expected,
                "seed {seed}: {proof:?} for {key:?}"
            );
        }
    }
}

#[test]
fn a_spoiled_export_never_gives_a_false_pass_or_a_false_final() {
    let mut seen = BTreeMap::<String, u64>::new();
    let mut note = |what: String| *seen.entry(what).or_default() += 1;
    // In this one, a file without times begins with a late row that fits an earlier key of its order.
    for seed in seeds().chain([3_488_338_021]) {
        let random = &mut Rng::with_seed(seed);
        let history = History::draw(random);
        let mut export = Export::of(&history);
        export.spoil(random);
        show(&history, &export);
        // A refusal says nothing false.
        let Ok(report) = judging::verify(&history, &export) else {
            note("refused".into());
            continue;
        };
        let case = format!("seed {seed}, {:?}", export.spoils);
        assert!(
            !(history.has_a_double() && report.verdict == Verdict::Pass),
            "{case}"
        );
        let counted: u64 = report.rows.iter().map(|rows| rows.count).sum();
        assert_eq!(counted, export.rows.len() as u64, "{case}");
        note(format!(
            "{:?} with a double: {}",
            report.verdict,
            history.has_a_double()
        ));
        export
            .spoils
            .iter()
            .for_each(|spoil| note(format!("{spoil:?}")));

        let proofs = judging::resolve(&history, &export).unwrap();
        for (key, proof) in &proofs {
            let is_true = match proof {
                Ok(Proof::NotCharged) => key.payments.is_empty(),
                Ok(Proof::Charged { payment_id }) => {
                    key.payments.iter().any(|it| it.id == *payment_id)
                }
                Err(_) => true,
            };
            assert!(is_true, "{case}: {proof:?} for {key:?}");
            note(proof.as_ref().map_or_else(
                |obstacle| format!("{obstacle:?}"),
                |proof| format!("settled as failed: {}", *proof == Proof::NotCharged),
            ));
        }

        random.shuffle(&mut export.rows);
        let shuffled = judging::verify(&history, &export).unwrap();
        assert_eq!(without_lines(shuffled), without_lines(report), "{case}");
        let shuffled = judging::resolve(&history, &export).unwrap();
        assert!(
            shuffled
                .iter()
                .map(|it| &it.1)
                .eq(proofs.iter().map(|it| &it.1)),
            "{case}"
        );
    }
    eprintln!("{seen:#?}");
    let spoils = export::SPOILS.map(|spoil| format!("{spoil:?}"));
    let outcomes = [
        "Pass with a double: false",
        "Incomplete with a double: true",
        "Fail with a double: true",
        "settled as failed: true",
        "settled as failed: false",
        "UnclearRow",
        "MisreadLedger",
        "IncompleteLedger",
        "OutsideLedger",
    ];
    for what in spoils.iter().map(String::as_str).chain(outcomes) {
        assert!(
            seen.contains_key(what) || seeds().count() < USUAL_SEEDS.count(),
            "no case had {what}"
        );
    }
}

/// All that a report concludes. Only the lines that it cites may follow the order of rows.
fn without_lines(report: Report) -> String {
    let findings = report
        .findings
        .iter()
        .map(|it| (it.kind, &it.idempotency_key, &it.detail));
    let mut findings = Vec::from_iter(findings);
    findings.sort();
    let Report {
        verdict,
        gaps,
        totals,
        rows,
        counts,
        ..
    } = &report;
    let file = &report.coverage.ledgers[0].file;
    format!("{:#?}", (verdict, findings, gaps, totals, rows, counts)).replace(file, "")
}
