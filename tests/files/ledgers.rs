//! Ledgers as finance exports them.

use std::io::Write;

use clap::Parser;
use payonce::audit::ledger::{Ledger, LedgerOptions};
use payonce::audit::proof::Row;
use payonce::payment::Kind;
use tempfile::NamedTempFile;

use crate::utf_16;

pub const MAJOR: &[&str] = &["--amounts", "major"];
const NOON_MS: u64 = 1_801_396_800_000;

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    options: LedgerOptions,
}

pub fn open(file: &NamedTempFile, options: &[&str]) -> Ledger {
    let arguments = Arguments::parse_from([&["verify"], options].concat());
    Ledger::open(&[file.path().into()], &arguments.options).unwrap()
}

pub fn holding(content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

pub fn collect<T>(ledger: &Ledger, take: impl Fn(Row<'_>) -> T) -> Result<Vec<T>, String> {
    let mut rows = Vec::new();
    ledger
        .read(&mut |row| rows.push(take(row)))
        .map_err(|error| error.to_string())?;
    Ok(rows)
}

pub fn describe(row: Row<'_>) -> String {
    let refund = if row.is_refund() { " refund" } else { "" };
    format!("{} {} {:?}{refund}", row.id, row.money.unwrap(), row.status)
}

pub fn read(content: impl AsRef<[u8]>, options: &[&str]) -> Result<Vec<String>, String> {
    collect(&open(&holding(content), options), describe)
}

/// The minor units of each cell, in one file.
fn amounts(cells: &[&str], currency: &str, options: &[&str]) -> Result<Vec<u64>, String> {
    let rows = cells
        .iter()
        .map(|cell| format!("p;{cell};{currency};paid\n"));
    let file = holding(format!(
        "id;amount;currency;status\n{}",
        rows.collect::<String>()
    ));
    collect(&open(&file, options), |row| row.money.unwrap().amount)
}

#[track_caller]
pub fn assert_names<T: std::fmt::Debug>(result: Result<T, String>, parts: &[&str]) {
    let message = result.unwrap_err();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn every_way_of_saving_a_ledger_gives_the_same_rows() {
    let plain = "id,amount,currency,status\np1,1999,USD,succeeded\np2,2000,JPY,declined\n";
    let json = r#"{"id":"p1","amount":1999,"currency":"usd","status":"succeeded"}

{ "Status": "Declined", "ID": "p\u0032", "Amount": "2000", "Currency": "JPY", "extra": {"a": [1]} }"#;
    let files = [
        plain.as_bytes().to_vec(),
        plain.replace(',', ";").replace('\n', "\r\n").into(),
        plain.replace(',', "\t").into(),
        format!("\u{feff}{plain}").into(),
        utf_16(plain),
        format!("Payments, January\n\n{}", plain.replace('\n', "\n,,,\n")).into(),
        "Payment ID,STATE,Gross Amount,Currency Code\np1,Paid,1999,usd\np2,FAILED,2000,jpy\nTotal,,3999,\n".into(),
        plain.replace("p2", "id,amount,currency,status\np2").into(),
        json.into(),
    ];
    for file in files {
        let rows =
            read(&file, &[]).unwrap_or_else(|error| panic!("{error} in {}", file.escape_ascii()));
        assert_eq!(rows, ["p1 19.99 USD Succeeded", "p2 2000 JPY Failed"]);
    }
}

#[test]
fn major_units_are_read_exactly() {
    for (cell, currency, minor) in [
        ("19.99", "USD", 1999),
        ("19,99", "EUR", 1999),
        ("20", "USD", 2000),
        ("0.1", "USD", 10),
        ("1,234.50", "USD", 123_450),
        ("1.234,50", "EUR", 123_450),
        ("1\u{a0}234,50 €", "EUR", 123_450),
        ("CHF 1'234.50", "CHF", 123_450),
        ("$1,234,567.89", "USD", 123_456_789),
        ("12,34,567.89", "INR", 123_456_789),
        ("90071992547409.93", "USD", 9_007_199_254_740_993),
        ("1,234", "JPY", 1234),
        ("0.600", "KWD", 600),
    ] {
        assert_eq!(amounts(&[cell], currency, MAJOR), Ok(vec![minor]), "{cell}");
    }
}

#[test]
fn an_amount_is_never_guessed_or_rounded() {
    assert_names(
        amounts(&["5", "20.00"], "USD", &[]),
        &["line 3", "\"amount\"", "--amounts major"],
    );
    assert_names(
        amounts(&["18.600"], "KWD", MAJOR),
        &["line 2", "18.600", "--decimal-mark"],
    );
    assert_names(amounts(&["10.5"], "JPY", MAJOR), &["never rounded"]);
    assert_names(amounts(&["0.001"], "USD", MAJOR), &["never rounded"]);
    assert_names(
        amounts(&["€5.00"], "USD", MAJOR),
        &["not in the row's currency"],
    );
    assert_names(amounts(&["5"], "ZZZ", &[]), &["\"currency\"", "ISO 4217"]);
    for cell in [
        "1.2.3",
        "12,34.50",
        "1E+5",
        "five",
        "99999999999999999999999",
    ] {
        assert_names(amounts(&[cell], "USD", MAJOR), &["line 2", "amount"]);
    }
}

#[test]
fn the_files_other_rows_or_an_option_settle_a_decimal_mark() {
    assert_eq!(
        amounts(&["18.600", "2.5"], "KWD", MAJOR),
        Ok(vec![18_600, 2500])
    );
    assert_eq!(
        amounts(&["18.600", "2,5"], "KWD", MAJOR),
        Ok(vec![18_600_000, 2500])
    );
    let point = [MAJOR, &["--decimal-mark", "point"]].concat();
    assert_eq!(amounts(&["18.600"], "KWD", &point), Ok(vec![18_600]));
}

#[test]
fn fees_refunds_and_failed_attempts_are_told_apart() {
    let file = holding(
        "id,type,amount,currency,status,channel\n\
         p1,charge,10.00,USD,failed,web\n\
         p2,charge,10.00,USD,refunded,web\n\
         f1,fee,-0.295,USD,,web\n\
         r1,refund,(4.00),USD,succeeded,web\n\
         p3,charge,7.00,USD,paid,Till\n\
         o1,payout,-5.70,USD,paid,\n",
    );
    let ledger = open(&file, &[MAJOR, &["--skip", "channel=till"]].concat());
    let rows = [
        "p1 10.00 USD Failed",
        "p2 10.00 USD Succeeded",
        "r1 4.00 USD Succeeded refund",
    ];
    let payment = |row: Row<'_>| (row.needs_a_command() && !row.is_skipped).then(|| describe(row));
    let read = collect(&ledger, payment).unwrap();
    assert_eq!(read.len(), 6);
    assert_eq!(Vec::from_iter(read.into_iter().flatten()), rows);
}

#[test]
fn other_names_and_words_are_asked_for_and_then_read() {
    let file = "Beleg;Betrag;Zustand\nb1;19,99;gebucht\n";
    assert_names(read(file, &[]), &["--column"]);
    let mut options = vec![
        "--column",
        "id=Beleg",
        "--column",
        "amount=Betrag",
        "--column",
        "status=Zustand",
    ];
    for (option, value) in [
        ("--status", "gebucht=succeeded"),
        ("--currency", "EUR"),
        ("--amounts", "major"),
    ] {
        assert_names(read(file, &options), &["line 2", option]);
        options.extend([option, value]);
    }
    assert_eq!(read(file, &options).unwrap(), ["b1 19.99 EUR Succeeded"]);

    let two_ids = "payment id,transaction id,amount,currency,status\na,b,5,USD,paid\n";
    assert_names(
        read(two_ids, &[]),
        &["payment id", "transaction id", "--column id=NAME"],
    );
    assert_names(
        read(
            two_ids,
            &["--column", "id=payment id", "--skip", "chanel=till"],
        ),
        &["chanel"],
    );
}

#[test]
fn one_refusal_names_every_option_that_an_unknown_layout_needs() {
    let file = "Umsätze\n\nBeleg;Datum;Art;Betrag;Zustand;Auftrag Nr.\n\
                b1;01/02/2027 12:00;Verkauf;19,99;gebucht;A 1\n\
                b2;01/02/2027 12:05;Gutschrift;5,00;abgelehnt;A 2\n";
    let needs = [
        "--column id=NAME, perhaps \"Beleg\"",
        "--column amount=NAME, perhaps \"Betrag\"",
        "--column status=NAME, perhaps \"Zustand\"",
        "--column type=NAME, perhaps \"Art\"",
        "--column created=NAME, perhaps \"Datum\"",
        "[\"Auftrag Nr.\"] are not read",
        "\"gebucht\" is not a known status",
        "\"abgelehnt\" is not a known status",
        "\"Verkauf\" is not a known type",
        "\"Gutschrift\" is not a known type",
        "--currency",
        "--amounts major",
        "--date-order",
    ];
    assert_names(read(file, &[]), &needs);
    let options = "--column id=Beleg --column amount=Betrag --column status=Zustand --column type=Art \
                   --column created=Datum --status gebucht=succeeded --status abgelehnt=failed \
                   --row-type Verkauf=charge --row-type Gutschrift=refund --currency EUR \
                   --amounts major --date-order day-first";
    assert_eq!(
        read(file, &Vec::from_iter(options.split(' '))).unwrap(),
        ["b1 19.99 EUR Succeeded", "b2 5.00 EUR Failed refund"]
    );
}

#[test]
fn dates_are_read_in_their_zone_and_never_guessed() {
    let times = |cells: &[&str], options| {
        let rows = cells.iter().map(|cell| format!("p;5;USD;paid;{cell}\n"));
        let file = holding(format!(
            "id;amount;currency;status;created\n{}",
            rows.collect::<String>()
        ));
        collect(&open(&file, options), |row| row.time.unwrap().from_ms)
    };
    let noon = [
        "2027-01-31T12:00:00Z",
        "31.01.2027 12:00",
        "Jan 31, 2027 12:00 PM",
        "1801396800",
        "1801396800.000123456",
        "1.8013968000E9",
        "1801396800000",
        "2027-01-31 04:00:00 PST",
        "2027-01-31 13:00 Europe/Berlin",
    ];
    assert_eq!(times(&noon, &[]), Ok(vec![NOON_MS; 9]));
    assert_eq!(
        times(&["1801396800.123456789"], &[]),
        Ok(vec![NOON_MS + 123])
    );
    let zones = [
        ["--time-zone", "-05:00"],
        ["--time-zone", "UTC-5"],
        ["--time-zone", "est"],
        ["--time-zone", "America/New_York"],
        ["--time-zone", "Eastern Time (US & Canada)"],
        ["--time-zone", "Toronto"],
    ];
    for zone in &zones {
        assert_eq!(
            times(&["2027-01-31 07:00"], zone),
            Ok(vec![NOON_MS]),
            "{zone:?}"
        );
    }
    let july_ms = NOON_MS + 181 * 86_400_000;
    assert_eq!(times(&["2027-07-31 08:00"], &zones[3]), Ok(vec![july_ms]));
    let next_noon_ms = NOON_MS + 86_400_000;
    assert_names(
        times(&["01/02/2027 12:00"], &[]),
        &["line 2", "\"created\"", "--date-order"],
    );
    assert_eq!(
        times(&["01/02/2027 12:00"], &["--date-order", "day-first"]),
        Ok(vec![next_noon_ms])
    );
    assert_eq!(
        times(&["02/01/2027 12:00", "01/31/2027 12:00"], &[]),
        Ok(vec![next_noon_ms, NOON_MS])
    );
}

#[test]
fn a_stripe_payments_export_is_known_by_its_header_or_by_an_option() {
    let export = "id,Created date (UTC),Amount,Amount Refunded,Currency,Captured,Converted Amount,Converted Currency,Fee,\
                  Status,PaymentIntent ID,idempotency_key (metadata),account (metadata)\n\
                  ch_1,2027-01-31 12:00:00,19.99,0.00,usd,false,19.99,usd,0.00,Failed,pi_1,k1,shop\n\
                  ch_2,2027-01-31 12:00:00,19.99,5.00,usd,true,19.99,usd,0.88,Paid,pi_1,k1,shop\n\
                  ch_3,2027-01-31 12:00:00,2000,0,jpy,true,13.10,usd,0.70,Refunded,pi_2,k2,shop\n";
    let renamed = export.replace("Created date (UTC)", "Created");
    assert_names(read(&renamed, &[]), &["--amounts major"]);
    let file = holding(export);
    let ledger = open(&file, &[]);
    let rows = [
        "pi_1 19.99 USD Failed",
        "pi_1 19.99 USD Succeeded",
        "pi_2 2000 JPY Succeeded",
    ];
    assert_eq!(collect(&ledger, describe).unwrap(), rows);
    assert_eq!(read(renamed, &["--ledger-format", "stripe"]).unwrap(), rows);
    let keys = collect(&ledger, |row| {
        (
            row.account.unwrap().to_owned() + row.idempotency_key.unwrap(),
            row.time.map(|time| time.from_ms),
        )
    });
    assert_eq!(keys.unwrap()[2], ("shopk2".into(), Some(NOON_MS)));
    assert_eq!(ledger.read(&mut |_| ()).unwrap()[0].lists, [Kind::Charge]);
}

#[test]
fn a_key_that_a_spreadsheet_rounded_is_refused() {
    let file = "id,amount,currency,status,idempotency key\np1,5,USD,paid,1.23457E+17\n";
    assert_names(read(file, &[]), &["line 2", "rounded by a spreadsheet"]);
}

#[test]
fn what_is_appended_after_opening_is_not_read() {
    let row = |id| {
        format!("{{\"id\":\"{id}\",\"amount\":5,\"currency\":\"USD\",\"status\":\"succeeded\"}}\n")
    };
    let second = row("p2");
    let (begun, rest) = second.split_at(20);
    let mut file = holding(row("p1") + begun);
    let ledger = open(&file, &[]);
    assert_names(collect(&ledger, describe), &["line 2"]);
    write!(file, "{rest}{}", row("p3")).unwrap();
    assert_eq!(
        collect(&ledger, describe).unwrap(),
        ["p1 0.05 USD Succeeded"]
    );
}
