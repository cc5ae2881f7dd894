//! Amounts whose unit, currency or decimal mark takes more than their digits to tell.

use super::ledgers::{MAJOR, assert_names, collect, holding, open, read};

/// The first row's money. Each row is `amount;currency`.
fn first(column: &str, rows: &[&str], options: &[&str]) -> Result<String, String> {
    let rows: String = rows.iter().map(|row| format!("p;paid;{row}\n")).collect();
    let file = holding(format!("id;status;{column};currency\n{rows}"));
    let amounts = collect(&open(&file, options), |row| {
        format!(
            "{}{}",
            if row.is_refund() { "-" } else { "" },
            row.money.unwrap()
        )
    });
    amounts.map(|amounts| amounts[0].clone())
}

#[test]
fn signs_and_symbols_are_understood_or_refused() {
    for (row, expected) in [
        (".5;USD", "0.50 USD"),
        ("1\u{202f}234,50 €;", "1234.50 EUR"),
        ("($1,234.50);CAD", "-1234.50 CAD"),
        ("$5 AUD;", "5.00 AUD"),
        ("-£5;", "-5.00 GBP"),
        ("kr.50;DKK", "50.00 DKK"),
        ("5,00-;EUR", "-5.00 EUR"),
        ("500.00;JPY", "500 JPY"),
    ] {
        assert_eq!(first("amount", &[row], MAJOR).as_deref(), Ok(expected));
    }
    for (row, cause) in [
        ("1.999E+03;USD", "rounded by a spreadsheet"),
        ("12 34;USD", "not an amount"),
        ("5k;USD", "not an amount"),
        ("5 CR;USD", "not an amount"),
        ("(5;USD", "not an amount"),
        ("$5;", "--currency"),
        (";USD", "is empty"),
    ] {
        assert_names(first("amount", &[row], MAJOR), &["line 2", cause]);
    }
}

#[test]
fn the_unit_is_minor_until_an_option_or_the_column_says_otherwise() {
    let minor = &["--amounts", "minor"][..];
    assert_names(first("amount", &["$20;USD"], &[]), &["--amounts major"]);
    assert_names(first("amount", &["19.99;USD"], minor), &["never rounded"]);
    for (column, row, options) in [
        ("amount", "1999.0;USD", minor),
        ("amount", "1,999;USD", &[]),
        ("Amount (in cents)", "1999;USD", MAJOR),
        ("amount_major_units", "19.99;USD", &[]),
        ("Amount (USD)", "19.99;", MAJOR),
    ] {
        assert_eq!(
            first(column, &[row], options).as_deref(),
            Ok("19.99 USD"),
            "{column} {row}"
        );
    }
}

#[test]
fn the_currency_settles_a_mark_only_where_that_is_certain() {
    assert_eq!(
        first("amount", &["12,000;JPY", "9,801;JPY"], MAJOR).unwrap(),
        "12000 JPY"
    );
    for rows in [&["1.230;EUR"][..], &["1,234;KWD", "2,50;EUR", "2.50;EUR"]] {
        assert_names(
            first("amount", rows, MAJOR),
            &["line 2", "give --decimal-mark"],
        );
    }
    assert_names(
        first("amount", &["1.234;USD", "2.50;USD"], MAJOR),
        &["never rounded"],
    );

    let line = r#"{"id":"p","status":"paid","amount":1.234,"currency":"KWD"}"#;
    assert_eq!(read(line, MAJOR).unwrap(), ["p 1.234 KWD Succeeded"]);
    assert_names(read(line.replace("KWD", "USD"), MAJOR), &["never rounded"]);
}
