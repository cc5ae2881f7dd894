//! The findings, for a spreadsheet.

use std::io::{self, Write};

use itertools::Itertools;

use super::report::{CitedRow, Finding, Report};
use super::wording::cell;

const HEADINGS: [&str; 12] = [
    "kind",
    "account",
    "idempotency_key",
    "detail",
    "type",
    "amount_major_units",
    "currency",
    "reference",
    "status",
    "payment_ids",
    "offsets",
    "ledger_rows",
];
/// Some spreadsheets accept the full-width signs too.
const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// Where a spreadsheet that expects another separator would begin a new cell, quoted or not.
const CELL_BREAKS: [char; 4] = [';', '\t', '\r', '\n'];

pub fn write(report: &Report, output: impl Write) -> io::Result<()> {
    let mut sheet = csv::Writer::from_writer(output);
    sheet.write_record(HEADINGS)?;
    for finding in &report.findings {
        sheet.write_record(cells(finding).map(|cell| as_text(&cell)))?;
    }
    sheet.flush()
}

fn cells(finding: &Finding) -> [String; HEADINGS.len()] {
    let money = cell(finding.money);
    let (amount, currency) = money.split_once(' ').unwrap_or_default();
    // A bare 1/12 would become a date.
    let located = |offset: &String| format!("partition {}", offset.replace('/', " offset "));
    let mut rows = finding.ledger_rows.iter().map(CitedRow::described);
    [
        finding.kind.as_str().into(),
        cell(finding.account.as_ref()),
        cell(finding.idempotency_key.as_ref()),
        finding.detail.clone(),
        cell(finding.command_kind),
        amount.into(),
        currency.into(),
        cell(finding.reference.as_ref()),
        cell(finding.status),
        finding.payment_ids.join(" | "),
        finding.offsets.iter().map(located).join(" | "),
        rows.join(" | "),
    ]
}

/// Puts an apostrophe before whatever could be taken for a formula.
fn as_text(cell: &str) -> String {
    let is_skipped = |letter: char| letter.is_whitespace() || letter.is_control() || letter == '"';
    let mut text = String::new();
    for (index, part) in cell.split_inclusive(CELL_BREAKS).enumerate() {
        let start = if index == 0 { cell } else { part };
        let start = start.trim_start_matches(is_skipped);
        if start.starts_with(FORMULA_SIGNS) {
            text.push('\'');
        }
        text.push_str(part);
    }
    text
}
