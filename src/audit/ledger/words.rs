//! What the words in an export mean.

use std::collections::BTreeMap;

use super::LedgerOptions;
use super::exports::Export;
use super::meanings::Meaning;
use crate::audit::proof::{Refunded, RowKind, RowStatus};
use crate::input::{is_same_name, letters};

const SUCCEEDED: &[&str] = &[
    "succeeded",
    "success",
    "successful",
    "complete",
    "completed",
];
const HELD: &[&str] = &["authorized", "authorised", "uncaptured", "requires capture"];
/// A status with one of these says that money was taken, whoever has given its meaning.
#[rustfmt::skip]
const TAKEN_STEMS: [&str; 7] = ["paid", "captur", "settl", REFUND, "disput", "chargeback", "chargedback"];
#[rustfmt::skip]
const TAKEN: &[&str] = &[
    "paid", "captured", "settled", "settling", "submitted for settlement", "sent for settle",
    "refunded", "partially refunded", "partial refund", "disputed", "charged back", "chargeback",
    "dispute won", "dispute lost",
];
#[rustfmt::skip]
const STATUSES: [(RowStatus, &[&str]); 6] = [
    (RowStatus::Succeeded, SUCCEEDED),
    (RowStatus::Succeeded, TAKEN),
    (RowStatus::Failed, &[
        "declined", "failed", "failure", "blocked", "refused", "rejected", "denied", "incomplete",
        "processor declined", "gateway rejected", "requires payment method",
    ]),
    (RowStatus::EndedHold, &["canceled", "cancelled", "voided", "void", "expired"]),
    (RowStatus::Pending, &[
        "pending", "processing", "in progress", "requires action", "requires confirmation",
    ]),
    (RowStatus::Authorized, HELD),
];
const REFUND: &str = "refund";

#[rustfmt::skip]
const TYPES: [(Meaning, &[&str]); 10] = [
    (Meaning::Charge, &["charge", "payment", "sale", "purchase"]),
    (Meaning::Refund, &["refund", "payment refund", "partial refund"]),
    (Meaning::Authorize, &["authorize", "authorization", "authorisation", "auth"]),
    (Meaning::Capture, &["capture"]),
    (Meaning::Cancel, &["cancel", "cancellation", "void"]),
    (Meaning::Transfer, &["transfer"]),
    (Meaning::Custom, &["custom"]),
    (Meaning::Payout, &["payout", "merchant payout", "withdrawal"]),
    (Meaning::Other, &[
        "dispute", "dispute reversal", "chargeback", "chargeback reversal", "payout cancel",
        "payout failure", "payout reversal", "opening balance", "closing balance",
    ]),
    (Meaning::Unclear, &[
        "fee", "fees", "stripe fee", "stripe fx fee", "application fee", "application fee refund",
        "processing fee", "service fee", "transaction fee", "dispute fee", "chargeback fee",
        "network cost", "commission", "tax", "tax fee", "top up", "adjustment", "reserve",
        "reserved funds", "reserve transaction", "interest",
    ]),
];

const TOTALS: [&str; 7] = [
    "total", "totals", "subtotal", "grand", "sum", "summe", "gesamt",
];

pub fn status(word: &str, export: Option<&Export>, options: &LedgerOptions) -> Option<RowStatus> {
    given(word, &options.statuses)
        .or_else(|| meaning(word, own(&export?.statuses)).or(export?.other_status))
        .or_else(|| meaning(word, STATUSES.iter().copied()))
}

pub fn says_taken(status: &str) -> bool {
    let has_a_stem = || {
        let letters: String = letters(status).collect();
        TAKEN_STEMS.iter().any(|stem| letters.contains(stem))
            && !HELD.iter().any(|word| is_same_name(word, status))
    };
    !is_among(SUCCEEDED, status) && (is_among(TAKEN, status) || has_a_stem())
}

pub fn refunded(status: &str) -> Refunded {
    let mut parts = status.as_bytes().windows(REFUND.len());
    match status {
        _ if !parts.any(|part| part.eq_ignore_ascii_case(REFUND.as_bytes())) => Refunded::Nothing,
        _ if status.eq_ignore_ascii_case("refunded") => Refunded::Seemingly,
        _ => Refunded::Part(1),
    }
}

/// For a cell that holds a flag, an amount or a date.
pub fn says_yes(text: &str) -> bool {
    text.contains(|digit| ('1'..='9').contains(&digit))
        || is_among(&["true", "t", "yes", "y", "captured"], text)
}

fn is_among(words: &[&str], text: &str) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

pub fn kind(word: &str, export: Option<&Export>, options: &LedgerOptions) -> Option<RowKind> {
    let found = given(word, &options.row_types)
        .or_else(|| meaning(word, own(&export?.types)))
        .or_else(|| meaning(word, TYPES.iter().copied()))
        .or(export.map(|_| Meaning::Unclear));
    found.map(RowKind::from)
}

/// As in `Total`, `Total:` and `Grand total (EUR)`.
pub fn labels_a_total(text: &str) -> bool {
    let first = text.split_whitespace().next().unwrap_or_default();
    let first = first.trim_matches(|letter: char| !letter.is_alphanumeric());
    let letters = first.bytes().filter(|letter| *letter != b'-');
    let letters = letters.map(|letter| letter.to_ascii_lowercase());
    TOTALS.iter().any(|word| letters.clone().eq(word.bytes()))
}

fn given<T: Copy>(word: &str, meanings: &[(String, T)]) -> Option<T> {
    let is_meant = |name: &str| match name.contains(char::is_alphanumeric) {
        true => is_same_name(name, word),
        false => name == word,
    };
    let found = meanings.iter().find(|(name, _)| is_meant(name));
    found.map(|(_, meaning)| *meaning)
}

fn own<T: Copy>(table: &BTreeMap<T, Vec<String>>) -> impl Iterator<Item = (T, &[String])> + Clone {
    table.iter().map(|(meaning, words)| (*meaning, &words[..]))
}

fn meaning<'a, T, Word: AsRef<str> + 'a>(
    word: &str,
    meanings: impl Iterator<Item = (T, &'a [Word])> + Clone,
) -> Option<T> {
    let find = |is_same: fn(&str, &str) -> bool| {
        (meanings.clone())
            .find(|(_, words)| words.iter().any(|known| is_same(known.as_ref(), word)))
    };
    // The first way is far quicker, and finds nearly every word.
    let found = find(str::eq_ignore_ascii_case).or_else(|| find(is_same_name));
    found.map(|(meaning, _)| meaning)
}
