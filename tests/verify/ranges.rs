//! A part of the topic, and ledgers whose period is another.

use std::time::{Duration, SystemTime};

use payonce::payment::Status::Expired;
use serde_json::{Value, json};

use crate::support::record::{charge, charges};
use crate::support::stack::Stack;
use crate::support::wait;
use crate::tools::{
    await_time, booked, charge_again, ledger_file, moment_ms, path, text, time, verify,
    verify_with, without, work_off,
};

/// Three periods of four charges over two partitions, and the two moments between them.
fn three_periods() -> (Stack, Vec<Value>, [u64; 2]) {
    let stack = Stack::start(&[("kafka.partitions", "2")]);
    let _worker = stack.worker();
    let [first_ms, second_ms, _] = ["early", "middle", "late"].map(|prefix| {
        stack.send(&charges(prefix, 4, 2));
        stack.await_drained();
        moment_ms()
    });
    let rows = booked(&stack);
    (stack, rows, [first_ms, second_ms])
}

#[test]
fn a_ledger_may_be_wider_than_a_range_of_times_or_offsets() {
    let (stack, rows, moments_ms) = three_periods();
    let [from, to] = moments_ms.map(time);
    for [from, to] in [[&*from, &to], ["0:2,1:2", "0:4,1:4"], ["2", "4"]] {
        let range = ["--from", from, "--to", to];
        let verified = verify(&stack, &without(&rows, "late-0"), &range);
        let report = &verified.assert_pass().report;
        assert_eq!(
            report["totals"][0]["charged"],
            json!({"count": 4, "amount": 4 * 1999})
        );
        assert_eq!(
            report["coverage"]["topics"][0]["offsets"],
            json!([{"start": 2, "end": 4}, {"start": 2, "end": 4}])
        );
        let mut faulty = rows.clone();
        charge_again(&mut faulty, "middle-1");
        verify(&stack, &faulty, &range).assert_fail(&[("double_charge", "middle-1")]);
    }
    let one_partition = verify(&stack, &rows, &["--from", "1:1"]);
    assert_eq!(one_partition.assert_pass().count("deliveries"), 5);
}

#[test]
fn a_ledger_that_ends_or_begins_inside_the_range_leaves_a_gap() {
    let (stack, rows, [from_ms, to_ms]) = three_periods();
    let lacking = |prefix| {
        let is_kept = |row: &&Value| !text(&row["idempotency_key"]).starts_with(prefix);
        rows.iter().filter(is_kept).cloned().collect::<Vec<_>>()
    };
    let gap = ["a wider or newer ledger is needed: 4."];
    verify(&stack, &lacking("late"), &["--ledger-to", &time(to_ms)]).assert_incomplete(&gap);
    verify(
        &stack,
        &lacking("early"),
        &["--ledger-from", &time(from_ms)],
    )
    .assert_incomplete(&gap);

    // With no period stated, the file's own date changes nothing: it may be a copy.
    for (prefix, written_ms) in [("late", to_ms), ("late", wait::now_ms()), ("early", 0)] {
        let file = ledger_file(&lacking(prefix));
        let written = SystemTime::UNIX_EPOCH + Duration::from_millis(written_ms);
        file.as_file().set_modified(written).unwrap();
        verify_with(&stack, &["--ledger", path(&file)], &[]).assert_incomplete(&gap);
    }
    let has_hole = without(&lacking("late"), "early-2");
    let verified = verify(&stack, &has_hole, &[]);
    verified.assert_fail(&[("missing_charge", "early-2")]);
    assert!(text(&verified.report["gaps"][0]).ends_with(gap[0]));

    // The gateway's clock may have put this payment into the next period.
    let at_the_edge = without(&rows, "late-3");
    let [just_after, well_after] = [1000, 60_000].map(|ms| time(to_ms + ms));
    verify(&stack, &at_the_edge, &["--ledger-to", &just_after]).assert_incomplete(&["its edge"]);
    verify(&stack, &at_the_edge, &["--ledger-to", &well_after])
        .assert_fail(&[("missing_charge", "late-3")]);
}

#[test]
fn a_retry_in_the_range_of_a_charge_long_before_it_is_no_finding() {
    let stack = Stack::start(&[("keys.max_age", "5s"), ("keys.retry_window", "2s")]);
    let _workers = stack.workers::<1>();
    let command = [charge("old").with("created_at", time(wait::now_ms()))];
    stack.send(&command);
    stack.await_drained();
    await_time(wait::now_ms() + 8000);
    let from = time(moment_ms());
    let retry = stack.send(&command)[0];
    assert_eq!(stack.finish().reply_to(retry).status, Expired);

    let verified = verify(&stack, &booked(&stack), &["--from", &from]);
    assert_eq!(verified.assert_pass().count("charges"), 0);
}

#[test]
fn a_range_that_cannot_be_meant_is_refused() {
    let stack = Stack::start(&[]);
    work_off(&stack, &charges("key", 3, 1));
    for (from, to, cause) in [
        ("0:2", "0:1", "--from is after --to"),
        ("2020-02-01", "2020-01-01", "--from is after --to"),
        ("7:0", "latest", "has no partition 7"),
        ("whenever", "latest", "Offsets are written as in"),
    ] {
        let (code, output) = stack.run(&["verify", "--from", from, "--to", to], &[]);
        assert!(code == 2 && output.contains(cause), "{code}: {output}");
    }
}

#[test]
fn a_row_with_only_a_date_belongs_to_a_range_that_begins_later_that_day() {
    let (stack, rows, [from_ms, _]) = three_periods();
    let from = time(from_ms);
    let with_stray = |created: &str| {
        let stray = json!({
            "id": "pay_stray", "account": "shop-7", "idempotency_key": "stray",
            "amount": 5, "currency": "USD", "status": "succeeded", "created": created,
        });
        verify(&stack, &[&rows[..], &[stray]].concat(), &["--from", &from])
    };
    with_stray(&from[..10]).assert_fail(&[("unexpected_charge", "stray")]);
    with_stray(&time(from_ms - 86_400_000)[..10]).assert_pass();
}
