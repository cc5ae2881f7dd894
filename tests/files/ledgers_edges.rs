//! Ledgers that are damaged, joined, piped or changed while they are read.

use std::io::Write;
use std::os::fd::AsRawFd;

use payonce::audit::ledger::{Ledger, LedgerOptions};
use payonce::payment::Kind;

use super::ledgers::{assert_names, collect, describe, holding, open, read};

const HEADER: &str = "id,amount,currency,status\n";
const LINE: &str = "{\"id\":\"p1\",\"amount\":5,\"currency\":\"JPY\",\"status\":\"succeeded\"}\n";
const ROW: &str = "p1 5 JPY Succeeded";

#[test]
fn a_line_that_is_cut_or_damaged_is_refused() {
    let line = LINE.trim_end();
    let cut = (1..line.len()).map(|length| line[..length].to_owned());
    let damaged = [
        line.repeat(2),
        line.replace(":5", ":05"),
        line.replace('}', ",}"),
        line.replace(',', ""),
    ];
    for bad in cut.chain(damaged) {
        assert_names(read(format!("{LINE}{bad}"), &[]), &["line 2", "not JSON"]);
    }
}

#[test]
fn lines_are_counted_through_a_long_file() {
    let file = holding(LINE.replace('\n', "\r\n").repeat(5000));
    assert_eq!(
        collect(&open(&file, &[]), |row| row.line).unwrap(),
        Vec::from_iter(1..=5000)
    );
}

#[test]
fn only_true_totals_and_headers_are_passed_over() {
    let joined = format!("\u{feff}{HEADER}p1,5,JPY,paid\n").repeat(2) + ",10,JPY,\n";
    assert_eq!(read(joined, &[]).unwrap(), [ROW; 2]);
    let in_the_middle = format!("{HEADER},5,JPY,\np1,5,JPY,paid\n");
    assert_names(read(in_the_middle, &[]), &["line 2", "\"id\" is empty"]);
    let named_total = format!("{HEADER}total,5,JPY,paid\n");
    assert_eq!(read(named_total, &[]).unwrap(), ["total 5 JPY Succeeded"]);
}

#[test]
fn no_status_or_an_unknown_type_is_asked_about() {
    let lacking = "id,amount,currency\np1,5,JPY\n";
    assert_names(
        read(lacking, &[]),
        &["--column status=NAME", "--status blank=succeeded"],
    );
    assert_eq!(
        read(lacking, &["--status", "blank=succeeded"]).unwrap(),
        [ROW]
    );
    let typed = "id,amount,currency,status,type\np1,5,JPY,paid,card";
    assert_names(read(typed, &[]), &["\"card\"", "--row-type", "--skip"]);
    assert!(!read(typed, &[]).unwrap_err().contains("JPY"));
    for options in [["--column", "type="], ["--row-type", "card=charge"]] {
        assert_eq!(read(typed, &options).unwrap(), [ROW]);
    }
}

#[test]
fn types_say_what_the_files_list() {
    let ledger = open(&holding(LINE), &["--types", "Refund,charge"]);
    let listed = &ledger.read(&mut |_| ()).unwrap()[0].lists;
    assert_eq!(*listed, [Kind::Refund, Kind::Charge]);
}

#[test]
fn a_time_column_joins_its_date_and_a_zone_in_the_file_comes_before_the_option() {
    for (columns, cells) in [
        ("Date,Time", "2027-01-01,05:00"),
        ("Created (UTC)", "2027-01-01 10:00"),
        ("Created (Asia/Tokyo)", "2027-01-01 19:00"),
        ("Date,Time,TimeZone", "2027-01-01,02:00,PST"),
    ] {
        let file = holding(format!(
            "id,amount,currency,status,{columns}\np,5,JPY,paid,{cells}"
        ));
        let times = collect(&open(&file, &["--time-zone", "-05:00"]), |row| {
            row.time.map(|time| time.from_ms)
        });
        assert_eq!(times.unwrap(), [Some(1_798_797_600_000)]);
    }
}

#[test]
fn a_file_is_read_as_it_was_when_it_was_opened() {
    for (cut, expected) in [
        (0, 1),
        (LINE.len() - 2, 1),
        (LINE.len() - 1, 2),
        (LINE.len(), 2),
    ] {
        let mut file = holding(format!("{LINE}{}", &LINE[..cut]));
        let ledger = open(&file, &[]);
        write!(file, "{}{LINE}", &LINE[cut..]).unwrap();
        assert_eq!(
            collect(&ledger, describe).unwrap(),
            vec![ROW; expected],
            "{cut}"
        );
        file.as_file().set_len(0).unwrap();
        assert_names(collect(&ledger, describe), &["shorter"]);
    }
}

#[test]
fn a_pipe_is_read_like_a_file_even_where_that_takes_two_passes() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let file = "id;amount major;currency;status\np1;1,234;KWD;paid\np2;1,5;KWD;paid\n";
    writer.write_all(file.as_bytes()).unwrap();
    drop(writer);
    let path = format!("/dev/fd/{}", reader.as_raw_fd());
    let ledger = Ledger::open(&[path.into()], &LedgerOptions::default()).unwrap();
    assert_eq!(
        collect(&ledger, describe).unwrap(),
        ["p1 1.234 KWD Succeeded", "p2 1.500 KWD Succeeded"]
    );
}
