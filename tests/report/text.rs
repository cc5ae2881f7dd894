use payonce::audit::report::{FindingKind, Report, Verdict};
use payonce::audit::terminal;

use crate::samples::{awkward_report, failed, incomplete, passed};

#[test]
fn the_first_line_claims_no_more_than_was_seen() {
    let mut other = failed(["order-1"]);
    other.finding_counts[0].kind = FindingKind::MissingReply;
    let unseen = Report {
        gaps: incomplete().gaps,
        ..other.clone()
    };
    let repeated = Report {
        verdict: Verdict::Pass,
        repeated_reference_count: 2,
        ..passed()
    };
    let with_finding = |kind| {
        let mut report = other.clone();
        report.finding_counts[0].kind = kind;
        report
    };
    let stray = with_finding(FindingKind::UnexpectedCharge);
    let paid_again = with_finding(FindingKind::RepeatedPayment);
    let mut unaided = incomplete();
    unaided.coverage.ledgers.clear();
    for (report, line) in [
        (
            unaided,
            "incomplete: Without the gateway's ledger, a double charge cannot be ruled out.",
        ),
        (passed(), "pass: Nobody was charged twice."),
        (
            repeated,
            "pass: No key was charged twice, but 2 references were paid under more than one key.",
        ),
        (
            incomplete(),
            "incomplete: A double charge cannot be ruled out, as not everything could be checked.",
        ),
        (
            failed(["order-1"]),
            "fail: 1 payment was charged more than once.",
        ),
        (
            other,
            "fail: No double charge was found, but 1 other finding needs attention.",
        ),
        (
            stray,
            "fail: A double charge cannot be ruled out, and 1 other finding needs attention.",
        ),
        (
            paid_again,
            "fail: 1 order was paid more than once, under different keys.",
        ),
        (
            unseen,
            "fail: A double charge cannot be ruled out, and 1 other finding needs attention.",
        ),
    ] {
        assert_eq!(terminal::render(&report).lines().next(), Some(line));
    }
}

#[test]
fn a_terminal_gets_the_first_findings_and_all_totals() {
    let text = terminal::render(&failed((0..25).map(|number| format!("order-{number}"))));
    assert!(!text.contains("order-20"), "{text}");
    for part in [
        "order-19",
        "first 20 of 25",
        "--csv FILE",
        "1,234,567.89 USD (61,200)",
        "123,456,789 JPY",
        "999.00 USD",
        "Left out: the gateway's bookkeeping  12 rows, 43.21 USD",
        "offsets 0/0-69999, 2/0-71300",
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
}

#[test]
fn a_terminal_gets_no_control_characters() {
    let text = terminal::render(&awkward_report());
    assert!(!text.contains(['\u{1b}', '\r', '\0', '\u{202e}']));
    assert!(text.contains(r"\u{1b}[2J\r\n\0"));
}

fn sheet(report: &Report) -> Vec<csv::StringRecord> {
    let mut bytes = Vec::new();
    payonce::audit::csv::write(report, &mut bytes).unwrap();
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(&bytes[..]);
    reader.into_records().map(Result::unwrap).collect()
}

#[test]
fn a_formula_in_a_cell_stays_text() {
    for (text, written) in [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("  =1", "'  =1"),
        ("\t=1", "'\t'=1"),
        ("＝1", "'＝1"),
        ("a;=1", "a;'=1"),
        ("order-1, \"Zoë\"\nb=c", "order-1, \"Zoë\"\nb=c"),
    ] {
        let row = &sheet(&failed([text]))[1];
        for column in [1, 2, 3, 7, 9] {
            assert_eq!(&row[column], written);
        }
        assert!(row[11].starts_with(written));
        assert_eq!(
            [&row[0], &row[5], &row[6], &row[10]],
            ["double_charge", "19.99", "USD", "partition 1 offset 12"]
        );
    }
}

#[test]
fn a_sheet_without_findings_keeps_its_headings() {
    let rows = sheet(&passed());
    assert_eq!((rows.len(), &rows[0][2]), (1, "idempotency_key"));
}
