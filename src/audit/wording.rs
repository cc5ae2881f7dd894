//! How a report reads, on a terminal and on a page alike.

use indicatif::HumanCount;
use itertools::{Itertools, chain};
use jiff::Timestamp;

use super::report::{
    CitedRow, Finding, FindingKind, ReferencedPayment, Report, RowCount, RowUse, Sum, Total,
    Verdict,
};
use crate::payment::Currency;

pub const TOTAL_HEADINGS: [&str; 4] = ["Charged", "Transferred", "Refunded", "Duplicates stopped"];
pub const REFERENCES_NOTE: &str = "Each was paid under more than one key. That is a finding only where the same payment was made twice.";

/// Text from a command, a gateway or an operator, in a form that a terminal only displays.
pub fn escaped(text: &str) -> String {
    let text = text.escape_debug().to_string();
    text.replace("\\'", "'").replace("\\\"", "\"")
}

/// Aligns the columns, and escapes every cell.
pub fn table<const COLUMNS: usize>(rows: impl IntoIterator<Item = [String; COLUMNS]>) -> String {
    let rows: Vec<_> = (rows.into_iter())
        .map(|row| row.map(|cell| escaped(&cell)))
        .collect();
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
        let lengths = rows.iter().map(|row| row[column].chars().count());
        lengths.max().unwrap_or(0)
    });
    let line = |row: &[String; COLUMNS]| {
        let padded = |(cell, width): (&String, usize)| {
            cell.clone() + &" ".repeat(width + 2 - cell.chars().count())
        };
        let cells: String = row.iter().zip(widths).map(padded).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

/// An empty cell if there is no value.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn counted(count: u64, one: &str, many: &str) -> String {
    let (count, noun) = figure(count, one, many);
    format!("{} {noun}", HumanCount(count))
}

fn figure<'a>(count: u64, one: &'a str, many: &'a str) -> (u64, &'a str) {
    (count, if count == 1 { one } else { many })
}

pub fn moment(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// As in `1,250.00 USD`.
pub fn money(currency: Currency, amount: u128) -> String {
    let mut text = currency.in_major_units(amount);
    let whole_digits = text.bytes().take_while(u8::is_ascii_digit).count();
    for place in (1..whole_digits).rev().skip(2).step_by(3) {
        text.insert(place, ',');
    }
    text
}

impl Report {
    pub fn verdict_word(&self) -> &'static str {
        self.verdict.into()
    }

    /// Answers "was anyone charged twice?", and claims no more than was seen.
    pub fn answer(&self) -> String {
        let count = |kind| {
            let found = self.finding_counts.iter().find(|found| found.kind == kind);
            found.map(|found| found.count)
        };
        if let Some(count) = count(FindingKind::DoubleCharge) {
            let keys = counted(count, "payment was", "payments were");
            return format!("{keys} charged more than once.");
        }
        if let Some(count) = count(FindingKind::RepeatedPayment) {
            let orders = counted(count, "order was", "orders were");
            return format!("{orders} paid more than once, under different keys.");
        }
        let (findings, references) = (self.finding_count(), self.repeated_reference_count);
        let others = counted(findings, "other finding needs", "other findings need");
        // Any other kind may be a second charge that could not be named as one.
        let is_ruled_out =
            self.gaps.is_empty() && count(FindingKind::MissingReply) == Some(findings);
        let outside = [RowUse::MatchedOutsideRange, RowUse::OutsideRange];
        match self.verdict {
            Verdict::Fail if is_ruled_out => {
                format!("No double charge was found, but {others} attention.")
            }
            Verdict::Fail => {
                format!("A double charge cannot be ruled out, and {others} attention.")
            }
            Verdict::Incomplete if self.coverage.ledgers.is_empty() => {
                "Without the gateway's ledger, a double charge cannot be ruled out.".into()
            }
            Verdict::Incomplete => {
                "A double charge cannot be ruled out, as not everything could be checked.".into()
            }
            Verdict::Pass if references > 0 => format!(
                "No key was charged twice, but {} paid under more than one key.",
                counted(references, "reference was", "references were")
            ),
            Verdict::Pass if self.counts.deliveries == 0 => {
                "Nobody was charged twice: the range holds no commands.".into()
            }
            Verdict::Pass if self.rows.iter().any(|it| outside.contains(&it.usage)) => {
                "Nobody was charged twice for the commands in the range.".into()
            }
            Verdict::Pass => "Nobody was charged twice.".into(),
        }
    }

    pub fn finding_count(&self) -> u64 {
        self.finding_counts.iter().map(|found| found.count).sum()
    }

    /// Each count, and what it counts.
    pub fn figures(&self) -> [(u64, &'static str); 4] {
        let (counts, duplicates) = (self.counts, self.counts.duplicates_stopped);
        [
            figure(counts.deliveries, "delivery", "deliveries"),
            figure(counts.keys, "key", "keys"),
            figure(counts.charges, "payment made", "payments made"),
            figure(duplicates, "duplicate stopped", "duplicates stopped"),
        ]
    }

    /// In the place of totals that are all zero.
    pub fn no_totals(&self) -> &'static str {
        match self.verdict {
            Verdict::Pass => "No money moved.",
            _ => "Nothing that was read shows money moving.",
        }
    }

    /// What became of the ledger's rows, as labels and values.
    pub fn row_uses(&self) -> Vec<(&'static str, String)> {
        let line = |rows: &RowCount| {
            let sums = (rows.sums.iter()).map(|it| money(it.currency, it.sum.amount));
            let mut parts = chain([counted(rows.count, "row", "rows")], sums);
            (rows.usage.title(), parts.join(", "))
        };
        self.rows.iter().map(line).collect()
    }

    pub fn totals_note(&self) -> String {
        let source = match self.coverage.ledgers.is_empty() {
            true => "payonce's own outcomes, as no ledger was given",
            false => "the gateway's ledger",
        };
        format!(
            "From {source}. Duplicates stopped is the money that repeated deliveries would have moved."
        )
    }

    /// What was read, as labels and values.
    pub fn covered(&self) -> Vec<(&'static str, String)> {
        let coverage = &self.coverage;
        let mut lines = vec![("Checked at", moment(coverage.checked_at))];
        lines.extend(coverage.from.map(|from| ("From", moment(from))));
        lines.extend(coverage.to.map(|to| ("Before", moment(to))));
        for topic in &coverage.topics {
            let spans = (topic.offsets.iter().enumerate())
                .filter(|(_, read)| !read.is_empty())
                .map(|(partition, read)| format!("{partition}/{}-{}", read.start, read.end - 1))
                .join(", ");
            let spans = match spans.is_empty() {
                true => "no records".into(),
                false => format!("offsets {spans}"),
            };
            lines.push(("Topic", format!("{}: {spans}", topic.topic)));
        }
        for ledger in &coverage.ledgers {
            let rows = counted(ledger.rows, "row", "rows");
            let left_out = (ledger.left_out > 0)
                .then(|| format!(", and {} left out", HumanCount(ledger.left_out)));
            let export = ledger.export.as_ref().map(|export| format!(" ({export})"));
            let described = format!("{}{}: {rows}{}", ledger.file, cell(export), cell(left_out));
            lines.push(("Ledger", described));
        }
        if coverage.ledgers.is_empty() {
            lines.push(("Ledger", "none".into()));
        }
        lines
    }
}

impl Total {
    /// In the order of [`TOTAL_HEADINGS`].
    pub fn sums(&self) -> [Sum; 4] {
        [
            self.charged,
            self.transferred,
            self.refunded,
            self.duplicates_stopped,
        ]
    }
}

impl FindingKind {
    pub fn title(self) -> &'static str {
        match self {
            Self::DoubleCharge => "Double charge",
            Self::RepeatedPayment => "Repeated payment",
            Self::UnexpectedCharge => "Unexpected charge",
            Self::WrongAmount => "Wrong amount",
            Self::MissingCharge => "Missing charge",
            Self::DifferingReplies => "Differing replies",
            Self::MissingReply => "Missing reply",
        }
    }
}

impl RowUse {
    fn title(self) -> &'static str {
        match self {
            Self::Matched => "Matched with a key",
            Self::MatchedOutsideRange => "Matched with a key outside the range",
            Self::Related => "Fees, refunds and disputes of a key",
            Self::Repeated => "Copies and other stages of a row",
            Self::Unexplained => "In a gap",
            Self::Finding => "In a finding",
            Self::MovedNoMoney => "Left out: moved no money",
            Self::Bookkeeping => "Left out: the gateway's bookkeeping",
            Self::Skipped => "Left out: by an option",
            Self::OutsideRange => "Left out: outside the range",
        }
    }
}

impl Finding {
    /// Labels and values, without those that are not known.
    pub fn evidence(&self) -> Vec<(&'static str, String)> {
        let asked = [cell(self.command_kind), cell(self.money)].join(" ");
        let mut lines = vec![
            ("Key", cell(self.idempotency_key.as_ref())),
            ("Account", cell(self.account.as_ref())),
            ("Reference", cell(self.reference.as_ref())),
            ("Command", asked.trim().into()),
            ("Reply", cell(self.status)),
            ("Payment ids", self.payment_ids.join(", ")),
            ("Offsets", self.offsets.join(", ")),
        ];
        let rows = self.ledger_rows.iter();
        lines.extend(rows.map(|row| ("Ledger", row.described())));
        lines.retain(|(_, value)| !value.is_empty());
        lines
    }
}

impl CitedRow {
    pub fn described(&self) -> String {
        let money = cell(self.money.map(|money| format!("{money}, ")));
        let (id, status, file, line) = (&self.id, self.status, &self.file, self.line);
        format!("{id}, {money}{status} ({file} line {line})")
    }
}

impl ReferencedPayment {
    pub fn described(&self) -> String {
        let money = self.money.map(|money| format!(", {money}"));
        let id = self.payment_id.as_ref().map(|id| format!(", as {id}"));
        format!("{}{}{}", self.idempotency_key, cell(money), cell(id))
    }
}

/// Says that a list was cut short, if it was.
pub fn shortened(shown: usize, count: u64, options: &str) -> Option<String> {
    ((shown as u64) < count).then(|| {
        format!(
            "Only the first {} of {} are shown. For a longer list, run payonce verify with {options}.",
            HumanCount(shown as u64),
            HumanCount(count)
        )
    })
}
