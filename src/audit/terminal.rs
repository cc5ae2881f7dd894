//! The report as a terminal shows it.

use indicatif::HumanCount;

use super::report::{Report, Total};
use super::wording::{REFERENCES_NOTE, TOTAL_HEADINGS, cell, escaped, money, shortened, table};

const MOST_SHOWN: usize = 20;

pub fn render(report: &Report) -> String {
    let figures = report
        .figures()
        .map(|(count, what)| format!("{} {what}", HumanCount(count)));
    let gaps = report.gaps.iter().map(|gap| escaped(gap) + "\n");
    let sections = [
        section("Findings", findings(report)),
        section("Repeated references", references(report)),
        section("Not checked", gaps.collect()),
        section("Totals", totals(report)),
        section("Ledger rows", labelled(report.row_uses())),
        section("Covered", labelled(report.covered())),
    ];
    format!(
        "{}: {}\n{}\n{}",
        report.verdict_word(),
        report.answer(),
        figures.join(", "),
        sections.concat()
    )
}

fn section(title: &str, body: String) -> String {
    cell((!body.is_empty()).then(|| format!("\n{title}\n{}", indented(&body))))
}

fn indented(text: &str) -> String {
    let line = |line| format!("  {line}").trim_end().to_owned() + "\n";
    text.lines().map(line).collect()
}

fn labelled(lines: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let row = |(label, value): (&str, String)| [label.into(), value];
    table(lines.into_iter().map(row))
}

fn findings(report: &Report) -> String {
    let counts = report.finding_counts.iter();
    let mut parts =
        vec![labelled(counts.map(|found| {
            (found.kind.as_str(), HumanCount(found.count).to_string())
        }))];
    let shown = report.findings.iter().take(MOST_SHOWN);
    let rest = shortened(
        shown.len(),
        report.finding_count(),
        "--csv FILE, --html FILE or --json",
    );
    parts.extend(shown.map(|finding| {
        let evidence = indented(&labelled(finding.evidence()));
        format!(
            "{}: {}\n{evidence}",
            finding.kind.as_str(),
            escaped(&finding.detail)
        )
    }));
    parts.extend(rest);
    parts.join("\n")
}

fn references(report: &Report) -> String {
    let shown = report.repeated_references.iter().take(MOST_SHOWN);
    let rest = shortened(
        shown.len(),
        report.repeated_reference_count,
        "--html FILE or --json",
    );
    let listed = shown.map(|repeated| {
        let payments = repeated.payments.iter();
        let keys = labelled(payments.map(|payment| ("Key", payment.described())));
        format!(
            "{}, of account {}\n{}",
            escaped(&repeated.reference),
            escaped(&repeated.account),
            indented(&keys)
        )
    });
    let note = (report.repeated_reference_count > 0).then(|| format!("{REFERENCES_NOTE}\n"));
    note.into_iter().chain(listed).chain(rest).collect()
}

fn totals(report: &Report) -> String {
    if report.totals.is_empty() {
        return report.no_totals().into();
    }
    let row = |total: &Total| {
        total.sums().map(|sum| {
            format!(
                "{} ({})",
                money(total.currency, sum.amount),
                HumanCount(sum.count)
            )
        })
    };
    let rows = [TOTAL_HEADINGS.map(String::from)]
        .into_iter()
        .chain(report.totals.iter().map(row));
    table(rows) + &report.totals_note()
}
