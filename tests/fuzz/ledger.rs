//! A ledger is read soundly or refused with a cause, and its encoding makes no difference.

use std::os::unix::fs::FileExt;

use clap::Parser;
use payonce::audit::ledger::{Ledger, LedgerOptions};
use payonce::audit::proof::Row;
use tempfile::NamedTempFile;

use crate::{Target, seed};

pub const TARGET: Target = Target { seeds, check };

const OPTIONS: [&str; 4] = [
    "",
    "--amounts major --currency EUR --decimal-mark comma --date-order day-first",
    "--ledger-format stripe --time-zone -05:00",
    "--column id=Ref --status blank=succeeded --row-type Verkauf=charge --skip Shop=2",
];

#[rustfmt::skip]
const SEEDS: [(u8, &str); 9] = [
    (0, "id,amount,currency,status,key,created\np1,1999,USD,paid,k1,2027-01-31T12:00:00.5+01:00\n"),
    (0, r#"{"id":"p1","amount":5,"currency":"jpy","status":"failed","created":1800000000}
{"id":7,"Amount (major)":1.234,"ccy":"KWD","state":"pending","type":"refund","account":"a"}"#),
    (0, "Title\r\n\r\nID\tAmount (cents)\tCcy\tState\tDate\tTime\r\n\"a\"\"b\"\t-4\tgbp\tPaid\t13/02/2027\t1:05 PM\r\n"),
    (1, "sep=;\nid;gross;status;date;type\np1;1.234,50 €;settled;01.02.2027;sale\nf;0,301;paid;;fee\nTotal;9;;;\n"),
    (1, "id,amount,status,timestamp\np1,\"(1,234)\",paid,\"Jan 5, 2027 10:00 UTC\"\n,12,,\n"),
    (2, "id,Created date (UTC),Amount,Currency,Status,PaymentIntent ID,key (metadata)\nch_1,2027-01-02 03:04:05,19.99,usd,Paid,pi_1,k\n"),
    (0, "Date,Time,TimeZone,Type,Status,Currency,Gross,Transaction ID,Invoice Number\n01/02/2027,04:15:20,PST,Payment Refund,Completed,USD,-5.00,7TX,o-1\n"),
    (0, "Psp Reference,Creation Date,TimeZone,Type,Gross Currency,Gross Debit (GC),Gross Credit (GC)\n88,2027-03-28 02:30:00,Europe/Berlin,Settled,EUR,,.5\n"),
    (3, "Ref,Amount EUR,Type,Shop\nr1,100,Verkauf,1\nr2,1E+3,Verkauf,2\n"),
];

fn seeds() -> Vec<Vec<u8>> {
    SEEDS.map(|(choice, text)| seed(choice, text)).into()
}

pub fn options(arguments: &str) -> LedgerOptions {
    #[derive(Parser)]
    struct Arguments {
        #[command(flatten)]
        options: LedgerOptions,
    }
    Arguments::parse_from(["verify"].into_iter().chain(arguments.split_whitespace())).options
}

/// Fails with the cause of the refusal.
pub fn read(
    bytes: &[u8],
    options: &LedgerOptions,
    visit: &mut dyn FnMut(Row<'_>),
) -> Result<(), String> {
    thread_local!(static FILE: NamedTempFile = NamedTempFile::new().unwrap());
    FILE.with(|file| {
        file.as_file().write_all_at(bytes, 0).unwrap();
        file.as_file().set_len(bytes.len() as u64).unwrap();
        let ledger = Ledger::open(&[file.path().into()], options).unwrap();
        ledger.read(visit).map(drop).map_err(|error| error.0)
    })
}

fn rows(bytes: &[u8], options: &LedgerOptions) -> Option<Vec<Vec<u8>>> {
    let mut rows = Vec::new();
    let mut last_line = 0;
    let read = read(bytes, options, &mut |row| {
        assert!(row.key != Some("") && row.line > last_line, "{row:?}");
        assert!(row.time.is_none_or(|time| time.from_ms <= time.until_ms));
        last_line = row.line;
        rows.push(postcard::to_vec(&row).unwrap());
    });
    if let Err(cause) = read {
        let reason = cause.rsplit(": ").next().unwrap();
        assert!(reason.contains(char::is_alphabetic), "{cause}");
        let is_plain = !cause.contains(|letter: char| letter.is_control() && letter != '\n');
        assert!(
            is_plain,
            "a file's control characters reach the terminal: {cause:?}"
        );
        return None;
    }
    Some(rows)
}

fn check(input: &[u8]) {
    thread_local!(static PARSED: [LedgerOptions; 4] = OPTIONS.map(options));
    let [choice, bytes @ ..] = input else { return };
    PARSED.with(|parsed| {
        let options = &parsed[usize::from(*choice) % parsed.len()];
        let as_given = rows(bytes, options);
        if let (Some(_), Ok(text)) = (&as_given, str::from_utf8(bytes))
            && !text.starts_with('\u{feff}')
        {
            let units = "\u{feff}".encode_utf16().chain(text.encode_utf16());
            let utf_16: Vec<u8> = units.flat_map(u16::to_le_bytes).collect();
            assert_eq!(rows(&utf_16, options), as_given);
        }
    });
}
