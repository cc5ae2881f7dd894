//! A command's times, written as numbers.

use payonce::Intent;
use payonce::payment::Mapping;
use serde_json::json;

use crate::{dry_run, record};

const TIME_MS: u64 = 1_798_892_407_123;
const SECONDS: [&str; 6] = [
    "1798892407.123456789",
    "1798892407.123999999999999999999999",
    "1798892407.123",
    "1.798892407123456789E9",
    "1.798892407123e+9",
    "1798892407123456789e-9",
];

fn command(time: &str) -> String {
    format!(
        r#"{{"idempotency_key":"k","account":"a","type":"custom","created_at":{time},"execute_before":{time}}}"#
    )
}

fn read(unit: Option<&str>, time: &str) -> Result<u64, String> {
    let mapping: Mapping = serde_json::from_value(json!({"times": unit})).unwrap();
    let command = (mapping.read(&record(&command(time), &[]))).map_err(|it| it.reason)?;
    assert_eq!(command.created_ms, command.execute_before_ms);
    Ok(command.created_ms.unwrap())
}

#[test]
fn seconds_with_a_fraction_are_read_exactly_by_every_way_in() {
    let spelled = r#""created_at":"2027-01-02T12:20:07.123Z""#;
    for number in SECONDS {
        for time in [number.to_owned(), format!("\"{number}\"")] {
            assert_eq!(read(None, &time), Ok(TIME_MS), "{time}");
            assert_eq!(read(Some("seconds"), &time), Ok(TIME_MS), "{time}");
            let intent = Intent::from_json(command(&time).as_bytes()).unwrap();
            assert!(str::from_utf8(intent.as_json()).unwrap().contains(spelled));
            let table = format!("idempotency_key,account,type,created_at\nk,a,custom,{time}");
            for run in [dry_run(command(&time)), dry_run(table)] {
                assert!(run.out.contains(spelled), "{time}: {run:?}");
            }
        }
    }
    // JavaScript and Go leave a fraction of zero out.
    assert_eq!(read(None, "1798892407"), Ok(TIME_MS - 123));
}

#[test]
fn the_stated_unit_decides() {
    for (unit, time, time_ms) in [
        ("milliseconds", "1798892407123.9", TIME_MS),
        ("milliseconds", "1.798892407123E12", TIME_MS),
        ("milliseconds", "1798892407.123", TIME_MS / 1000),
        ("microseconds", "1798892407123456.789", TIME_MS),
        ("seconds", "1.8e9", 1_800_000_000_000),
        ("seconds", "-0.5", 0),
        ("seconds", "1e-2000000000", 0),
    ] {
        assert_eq!(read(Some(unit), time), Ok(time_ms), "{time}");
    }
}

#[test]
fn a_number_that_cannot_be_read_is_told_why() {
    for time in [
        "1798892407123",
        "1798892407123.5",
        "20270102",
        "1.79889E+09",
    ] {
        let reason = read(None, time).unwrap_err();
        assert!(reason.contains("commands.times gives the unit"), "{reason}");
    }
    for time in ["1798892407123.5", "1e2000000000"] {
        let reason = read(Some("seconds"), time).unwrap_err();
        assert!(reason.contains("out of range"), "{reason}");
    }
    assert!(read(None, "true").unwrap_err().contains("RFC 3339"));
    for (time, cause) in [("17988.5", "is a number"), ("1.79889E+09", "spreadsheet")] {
        let run = dry_run(command(time));
        assert!(run.code == 1 && run.errors.contains(cause), "{run:?}");
    }
}
