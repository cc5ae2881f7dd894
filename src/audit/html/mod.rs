//! The report as one page, which runs no script and loads nothing.

mod chart;

use base64::prelude::{BASE64_STANDARD, Engine};
use indicatif::HumanCount;
use maud::{DOCTYPE, Html, html};
use sha2::{Digest, Sha256};

use super::report::Report;
use super::wording::{REFERENCES_NOTE, TOTAL_HEADINGS, counted, escaped, moment, money, shortened};

const MOST_SHOWN: usize = 1000;
const STYLE: &str = include_str!("style.css");

pub fn render(report: &Report) -> String {
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{}'; base-uri 'none'; form-action 'none'",
        BASE64_STANDARD.encode(Sha256::digest(STYLE))
    );
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Payment reconciliation: " (report.verdict_word()) }
                style { (Html::from_already_escaped_const(STYLE)) }
            }
            body {
                (verdict(report))
                main {
                    (totals(report))
                    (whole("Charges and duplicates over time", chart::render(&report.timeline)))
                    (findings(report))
                    (references(report))
                    (gaps(report))
                    @if !report.rows.is_empty() {
                        (whole("What became of the ledger's rows", labelled(report.row_uses())))
                    }
                    (whole("What was covered", labelled(report.covered())))
                    (method())
                }
            }
        }
    };
    page.into_string()
}

/// Users' text. Invisible characters are spelled out, so that none can hide or reorder anything.
fn quoted(text: &str) -> Html {
    let parts: Vec<_> = text.split('\\').map(escaped).collect();
    html! { bdi dir="ltr" { (parts.join("\\")) } }
}

fn labelled(lines: impl IntoIterator<Item = (&'static str, String)>) -> Html {
    html! { dl { @for (label, value) in lines { dt { (label) } dd { (quoted(&value)) } } } }
}

fn whole(heading: &str, body: Html) -> Html {
    html! { section.whole { h2 { (heading) } (body) } }
}

fn verdict(report: &Report) -> Html {
    html! {
        header {
            p.masthead {
                strong { "Payment reconciliation" }
                span { (moment(report.coverage.checked_at)) }
            }
            div.verdict.(report.verdict_word()) {
                p.stamp { (report.verdict_word()) }
                h1 { (report.answer()) }
                p {
                    a href="#findings" { (counted(report.finding_count(), "finding", "findings")) }
                    " and "
                    a href="#gaps" { (counted(report.gaps.len() as u64, "gap", "gaps")) }
                    " in coverage."
                }
            }
            ul.figures {
                @for (count, what) in report.figures() {
                    li { strong { (HumanCount(count)) } " " (what) }
                }
            }
        }
    }
}

fn totals(report: &Report) -> Html {
    html! {
        section {
            h2 { "Totals" }
            @if report.totals.is_empty() {
                p { (report.no_totals()) }
            } @else {
                table {
                    thead { tr {
                        th scope="col" { "Currency" }
                        @for heading in TOTAL_HEADINGS { th scope="col" { (heading) } }
                    } }
                    tbody { @for total in &report.totals { tr {
                        th scope="row" { (total.currency) }
                        @for (heading, sum) in TOTAL_HEADINGS.into_iter().zip(total.sums()) {
                            td.nothing[sum.count == 0] data-heading=(heading) {
                                (money(total.currency, sum.amount))
                                small { "count: " (HumanCount(sum.count)) }
                            }
                        }
                    } } }
                }
                p.note { (report.totals_note()) }
            }
        }
    }
}

fn findings(report: &Report) -> Html {
    let shown = report.findings.iter().take(MOST_SHOWN);
    html! {
        section id="findings" {
            h2 { "Findings" }
            @if report.findings.is_empty() {
                p { "None." }
            } @else {
                ul.kinds { @for found in &report.finding_counts {
                    li { (found.kind.title()) ": " strong { (HumanCount(found.count)) } }
                } }
            }
            @if let Some(rest) = shortened(shown.len(), report.finding_count(), "--csv FILE") {
                p.note { (rest) }
            }
            @for (number, finding) in (1..).zip(shown) {
                article.finding {
                    h3 { (HumanCount(number)) ". " (finding.kind.title()) }
                    p { (quoted(&finding.detail)) }
                    (labelled(finding.evidence()))
                }
            }
        }
    }
}

fn references(report: &Report) -> Html {
    let shown = report.repeated_references.iter().take(MOST_SHOWN);
    html! {
        @if report.repeated_reference_count > 0 {
            section {
                h2 { "Repeated references" }
                p.note {
                    (REFERENCES_NOTE) " "
                    (shortened(shown.len(), report.repeated_reference_count, "--json").unwrap_or_default())
                }
                @for repeated in shown {
                    @let keys = repeated.payments.iter().map(|payment| ("Key", payment.described()));
                    article {
                        h3 { (quoted(&repeated.reference)) }
                        (labelled([("Account", repeated.account.clone())].into_iter().chain(keys)))
                    }
                }
            }
        }
    }
}

fn gaps(report: &Report) -> Html {
    html! {
        section id="gaps" {
            h2 { "Gaps" }
            @if report.gaps.is_empty() {
                p { "None. Everything in the range could be checked." }
            } @else {
                ul { @for gap in &report.gaps { li { (quoted(gap)) } } }
            }
        }
    }
}

fn method() -> Html {
    html! {
        section.whole.note {
            h2 { "Method" }
            p {
                "Each payment has a key, and its command may be delivered many times. For each key, the commands, "
                "payonce's journal and its replies are compared with the gateway's own ledger, as far as these are "
                "listed above. A double charge is a key with more than one payment in the ledger that did not fail. "
                "A ledger's silence counts only where it has the other payments of that time. Offsets locate records in Kafka, as partition/offset."
            }
            p {
                "The verdict is " b { "fail" } " if there is any finding, " b { "incomplete" }
                " if there is none but something could not be checked, and otherwise " b { "pass" } ". "
                "Written by payonce " (env!("CARGO_PKG_VERSION")) "."
            }
        }
    }
}
