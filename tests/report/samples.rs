//! Reports to render.

use payonce::audit::report::*;
use payonce::payment::{Kind, Status};

const START_MS: u64 = 1_796_083_200_000;

/// What users might write, and how a page must show it.
pub fn awkward() -> Vec<(String, String)> {
    let long = "w".repeat(5000);
    let unchanged = [
        "<script>document.title='ran'</script>",
        "</bdi></dd><img src=x onerror=alert(1)><!--",
        "\"double\" 'single' &amp; back\\slash",
        "=SUM(A1:A9)",
        "two  spaces, Zoë, 注文, שלום",
        &long,
    ];
    let spelled = [
        ("abc\u{202e}fed", "abc\\u{202e}fed"),
        ("\u{1b}[2J\r\n\0", "\\u{1b}[2J\\r\\n\\0"),
    ];
    let pairs = unchanged
        .into_iter()
        .map(|text| (text, text))
        .chain(spelled);
    pairs
        .map(|(text, shown)| (text.into(), shown.into()))
        .collect()
}

fn dollars() -> Option<Amount> {
    Some(Amount {
        amount: 1999,
        currency: "USD".parse().unwrap(),
    })
}

pub fn points(count: u64) -> Vec<Point> {
    let point = |index| Point {
        from: timestamp(START_MS + index * 21_600_000),
        charges: 900 + index * 371 % 700,
        duplicates: 40 + index * 97 % 260,
    };
    (0..count).map(point).collect()
}

pub fn passed() -> Report {
    let sum = |count, amount| Sum { count, amount };
    let total = |code: &str, refunded| Total {
        currency: code.parse().unwrap(),
        charged: sum(61_200, 123_456_789),
        transferred: Sum::default(),
        refunded,
        duplicates_stopped: sum(8_450, 16_891_550),
    };
    Report {
        verdict: Verdict::Pass,
        findings: Vec::new(),
        finding_counts: Vec::new(),
        repeated_references: Vec::new(),
        repeated_reference_count: 0,
        gaps: Vec::new(),
        totals: vec![total("JPY", Sum::default()), total("USD", sum(1, 99_900))],
        rows: vec![RowCount {
            usage: RowUse::Bookkeeping,
            is_left_out: true,
            count: 12,
            sums: vec![CurrencySum {
                currency: "USD".parse().unwrap(),
                sum: sum(12, 4321),
            }],
        }],
        counts: Counts {
            deliveries: 141_301,
            keys: 124_401,
            charges: 122_401,
            duplicates_stopped: 16_900,
        },
        timeline: Timeline {
            step_seconds: 21_600,
            points: points(100),
        },
        coverage: Coverage {
            checked_at: timestamp(START_MS + 31 * 86_400_000),
            from: Some(timestamp(START_MS)),
            to: None,
            topics: vec![TopicCoverage {
                topic: "payments.commands".into(),
                offsets: vec![0..70_000, 5..5, 0..71_301],
            }],
            ledgers: vec![FileSummary {
                file: "december.csv".into(),
                export: Some("Stripe payments".into()),
                rows: 124_401,
                left_out: 12,
            }],
        },
    }
}

pub fn incomplete() -> Report {
    Report {
        verdict: Verdict::Incomplete,
        gaps: vec!["Commands that have not been answered yet: 3.".into()],
        ..passed()
    }
}

/// A double charge for each text, which is in every field that users control.
pub fn failed<Text: AsRef<str>>(texts: impl IntoIterator<Item = Text>) -> Report {
    let findings: Vec<_> = texts
        .into_iter()
        .map(|text| finding(text.as_ref()))
        .collect();
    Report {
        verdict: Verdict::Fail,
        finding_counts: vec![FindingCount {
            kind: FindingKind::DoubleCharge,
            count: findings.len() as u64,
        }],
        findings,
        ..passed()
    }
}

fn finding(text: &str) -> Finding {
    let row = |line| CitedRow {
        file: text.into(),
        line,
        id: text.into(),
        money: dollars(),
        status: Status::Succeeded,
    };
    Finding {
        kind: FindingKind::DoubleCharge,
        account: Some(text.into()),
        idempotency_key: Some(text.into()),
        detail: text.into(),
        command_kind: Some(Kind::Charge),
        money: dollars(),
        reference: Some(text.into()),
        status: Some(Status::Succeeded),
        payment_ids: vec![text.into()],
        offsets: vec!["1/12".into()],
        ledger_rows: vec![row(7), row(9)],
    }
}

/// The awkward texts in every section.
pub fn awkward_report() -> Report {
    let mut report = failed(awkward().into_iter().map(|(text, _)| text));
    for (text, _) in awkward() {
        let payment = ReferencedPayment {
            idempotency_key: text.clone(),
            payment_id: Some(text.clone()),
            money: dollars(),
        };
        report.repeated_references.push(RepeatedReference {
            account: text.clone(),
            reference: text.clone(),
            payments: vec![payment; 2],
        });
        report.repeated_reference_count += 1;
        report.coverage.ledgers.push(FileSummary {
            export: None,
            file: text.clone(),
            rows: 1,
            left_out: 0,
        });
        report.gaps.push(text);
    }
    report
}
