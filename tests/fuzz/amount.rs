//! Amounts in commands and in ledgers, against arithmetic on written digits, which cannot overflow.

use base64::prelude::{BASE64_STANDARD, Engine};
use payonce::audit::ledger::LedgerOptions;
use payonce::payment::{Mapping, Message};
use serde_json::{Value, json};

use crate::{Target, ledger, seed};

pub const TARGET: Target = Target { seeds, check };

const CURRENCIES: [(&str, i64); 4] = [("USD", 2), ("JPY", 0), ("KWD", 3), ("CLF", 4)];

#[rustfmt::skip]
const SEEDS: [&str; 12] = [
    "1999", "19.99", "0.010", "1.999e1", "1200E-2", "9223372036854775807", "92233720368547758.07",
    "-1.234,50 EUR", "($1,234.50)", "12,34,567.00", "1'234", "\u{2}\u{7}a",
];

fn seeds() -> Vec<Vec<u8>> {
    let of_choice = |choice| SEEDS.map(|text| seed(choice, text));
    (0..16).flat_map(of_choice).collect()
}

fn check(input: &[u8]) {
    let [choice, bytes @ ..] = input else { return };
    let (currency, places) = CURRENCIES[usize::from(choice >> 2) % CURRENCIES.len()];
    match (choice % 4, str::from_utf8(bytes)) {
        (0, Ok(text)) => check_text(text, currency, places),
        (1, _) => check_decimal(bytes, currency, places),
        (2, Ok(text)) => check_cell(text, currency, places),
        (3, _) => check_formats(bytes, currency, places),
        _ => {}
    }
}

/// `digits` times ten to `power`, if that is a whole number that a command may have.
fn exactly(digits: &str, power: i64) -> Option<u64> {
    let significant = digits.trim_end_matches('0');
    let zeros = power.checked_add((digits.len() - significant.len()) as i64)?;
    let zeros = usize::try_from(zeros).ok().filter(|zeros| *zeros < 20)?;
    let amount: i64 = (significant.to_owned() + &"0".repeat(zeros)).parse().ok()?;
    (amount > 0).then_some(amount.unsigned_abs())
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn major_units(text: &str, places: i64) -> Option<u64> {
    let text = text.to_lowercase();
    let (number, power) = text.split_once('e').unwrap_or((&text, "0"));
    let parts: Vec<_> = number.split('.').collect();
    let decimals = parts.get(1).map_or(0, |fraction| fraction.len() as i64);
    let power = power.parse::<i64>().ok()?.checked_add(places - decimals)?;
    exactly(&parts.concat(), power).filter(|_| parts.len() <= 2 && parts.into_iter().all(is_digits))
}

/// What is read in minor units, and in major ones.
fn in_command(amount: &str, currency: &str) -> [Option<u64>; 2] {
    thread_local!(static MAPPINGS: [Mapping; 2] = ["minor", "major"]
        .map(|unit| serde_json::from_value(json!({"amounts": unit})).unwrap()));
    let command = format!(
        r#"{{"idempotency_key":"k","account":"a","type":"charge","currency":"{currency}","amount":{amount}}}"#
    );
    let message = Message {
        value: Some(command.into()),
        ..Message::default()
    };
    let read = |mapping: &Mapping| match mapping.read(&message) {
        Ok(command) => Some(command.subject.money.unwrap().amount),
        Err(invalid) => {
            assert!(invalid.reason.starts_with("amount: "), "{invalid:?}");
            None
        }
    };
    MAPPINGS.with(|mappings| mappings.each_ref().map(read))
}

fn check_text(text: &str, currency: &str, places: i64) {
    let unsigned = text.strip_prefix('+').unwrap_or(text);
    let minor = exactly(unsigned, 0).filter(|_| is_digits(unsigned));
    let expected = [minor, major_units(text, places)];
    assert_eq!(
        in_command(&Value::from(text).to_string(), currency),
        expected
    );
    if text.trim() == text && serde_json::from_str::<serde_json::Number>(text).is_ok() {
        assert_eq!(in_command(text, currency), expected);
    }
}

fn check_decimal(bytes: &[u8], currency: &str, places: i64) {
    let [scale, unscaled @ ..] = bytes else {
        return;
    };
    let scale = i64::from(scale.cast_signed());
    let Some(padding) = 16_usize.checked_sub(unscaled.len()) else {
        return;
    };
    let wide = [&vec![0; padding], unscaled].concat().try_into().unwrap();
    let digits = u128::from_be_bytes(wide).to_string();
    let is_positive = unscaled.first().is_some_and(|byte| *byte < 0x80);
    let expected = [
        exactly(&digits, -scale).filter(|_| is_positive && scale <= 0),
        exactly(&digits, places - scale).filter(|_| is_positive),
    ];
    let amount = json!({"scale": scale, "value": BASE64_STANDARD.encode(unscaled)});
    assert_eq!(in_command(&amount.to_string(), currency), expected);
}

/// The minor units, and whether they went back. `mark` is the decimal mark that the user states.
fn in_ledger(text: &str, currency: &str, mark: char) -> Option<(u64, bool)> {
    thread_local!(static OPTIONS: [LedgerOptions; 2] = ["point", "comma"]
        .map(|mark| ledger::options(&format!("--amounts major --decimal-mark {mark}"))));
    let row = json!({"id": "p", "status": "paid", "currency": currency, "amount": text});
    let mut found = None;
    let read = OPTIONS.with(|options| {
        let options = &options[usize::from(mark == ',')];
        ledger::read(row.to_string().as_bytes(), options, &mut |row| {
            found = Some((row.money.unwrap().amount, row.is_refund()));
        })
    });
    match read {
        Ok(()) => assert!(found.is_some()),
        Err(cause) => assert!(cause.contains(r#"column "amount""#), "{cause}"),
    }
    found
}

/// Whatever is read has the cell's digits, with the point at the end or at its last mark.
fn check_cell(text: &str, currency: &str, places: i64) {
    let Some((amount, is_refund)) = in_ledger(text, currency, '.') else {
        return;
    };
    let digits = |text: &str| String::from_iter(text.chars().filter(char::is_ascii_digit));
    let number = text.trim_end_matches(|letter: char| !letter.is_ascii_digit());
    let decimals = number
        .rsplit_once(['.', ','])
        .map_or(0, |(_, last)| digits(last).len());
    let readings = [0, decimals as i64].map(|decimals| exactly(&digits(text), places - decimals));
    let is_beyond_commands = amount == 0 && digits(text).trim_matches('0').is_empty();
    assert!(readings.contains(&Some(amount)) || is_beyond_commands || amount > i64::MAX as u64);
    assert_eq!(is_refund, text.contains(['-', '−', '–', '(']));
}

/// Any amount, in the ways in which finance writes it, is read as itself.
fn check_formats(bytes: &[u8], currency: &str, places: i64) {
    let [style, rest @ ..] = bytes else { return };
    let amount = (rest.iter().take(8)).fold(0, |sum, byte| sum << 8 | u64::from(*byte));
    let styles = [
        ("", '.'),
        ("", ','),
        (",", '.'),
        (".", ','),
        (" ", ','),
        ("'", '.'),
    ];
    let (separator, mark) = styles[usize::from(*style) % styles.len()];
    let digits = format!("{amount:0width$}", width = places as usize + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places as usize);
    let groups = whole
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy);
    let mut number = Vec::from_iter(groups).join(separator);
    if !fraction.is_empty() {
        number = format!("{number}{mark}{fraction}");
    }
    let texts = [
        (format!("{number} {currency}"), false),
        (format!("({number})"), true),
    ];
    for (text, is_refund) in texts {
        assert_eq!(
            in_ledger(&text, currency, mark),
            Some((amount, is_refund)),
            "{text}"
        );
    }
}
