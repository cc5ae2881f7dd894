//! The report as a terminal shows it.

use indicatif::HumanCount;
use itertools::chain;

use super::report::{FindingCount, Report, Total};
use super::wording::{REFERENCES_NOTE, TOTAL_HEADINGS, cell, escaped, money, shortened, table};

const MOST_SHOWN: usize = 20;

pub fn render(report: &Report) -> String {
    let figure = |(count, what)| format!("{} {what}", HumanCount(count));
    let figures = report.figures().map(figure).join(", ");
    let gaps = report.gaps.iter().map(|gap| escaped(gap) + "\n");
    let sections = [
        section("Findings", findings(report)),
        section("Repeated references", references(report)),
        section("Not checked", gaps.collect()),
        section("Totals", totals(report)),
        section("Ledger rows", labelled(report.row_uses())),
        section("Covered", labelled(report.covered())),
    ];
    let (verdict, answer) = (report.verdict_word(), report.answer());
    format!("{verdict}: {answer}\n{figures}\n{}", sections.concat())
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
    let count = |found: &FindingCount| (found.kind.as_str(), HumanCount(found.count).to_string());
    let mut parts = vec![labelled(report.finding_counts.iter().map(count))];
    let shown = report.findings.iter().take(MOST_SHOWN);
    let options = "--csv FILE, --html FILE or --json";
    let rest = shortened(shown.len(), report.finding_count(), options);
    parts.extend(shown.map(|finding| {
        let evidence = indented(&labelled(finding.evidence()));
        let (kind, detail) = (finding.kind.as_str(), escaped(&finding.detail));
        format!("{kind}: {detail}\n{evidence}")
    }));
    parts.extend(rest);
    parts.join("\n")
}

fn references(report: &Report) -> String {
    let shown = report.repeated_references.iter().take(MOST_SHOWN);
    let count = report.repeated_reference_count;
    let rest = shortened(shown.len(), count, "--html FILE or --json");
    let listed = shown.map(|repeated| {
        let payments = repeated.payments.iter();
        let keys = labelled(payments.map(|payment| ("Key", payment.described())));
        let (reference, account) = (escaped(&repeated.reference), escaped(&repeated.account));
        format!("{reference}, of account {account}\n{}", indented(&keys))
    });
    let note = (count > 0).then(|| format!("{REFERENCES_NOTE}\n"));
    chain!(note, listed, rest).collect()
}

fn totals(report: &Report) -> String {
    if report.totals.is_empty() {
        return report.no_totals().into();
    }
    let row = |total: &Total| {
        total.sums().map(|sum| {
            let amount = money(total.currency, sum.amount);
            format!("{amount} ({})", HumanCount(sum.count))
        })
    };
    let headings = TOTAL_HEADINGS.map(String::from);
    table(chain([headings], report.totals.iter().map(row))) + &report.totals_note()
}
