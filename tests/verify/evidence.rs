//! Ledgers that would pass, were they believed as they stand.

use jiff::{SignedDuration, Timestamp};
use payonce::sandbox::Behaviour;
use serde_json::{Value, json};

use crate::support::record::{charge, charges};
use crate::support::stack::Stack;
use crate::support::wait;
use crate::tools::{
    await_time, booked, charge_again, exported, ledger_file, like, moment_ms, path, row_of, text,
    time, verify, verify_with, with, without, work_off,
};

/// Four charges of 20 USD, `key-0` to `key-3`.
fn traded() -> (Stack, Vec<Value>) {
    let stack = Stack::start(&[]);
    let records = charges("key", 4, 1)
        .into_iter()
        .map(|it| it.with("amount", 2000));
    work_off(&stack, &Vec::from_iter(records));
    let rows = booked(&stack);
    (stack, rows)
}

fn changed(rows: &[Value], change: impl Fn(&mut Value)) -> Vec<Value> {
    let mut rows = rows.to_vec();
    rows.iter_mut().for_each(change);
    rows
}

fn shifted(row: &Value, seconds: i64) -> String {
    let time: Timestamp = text(&row["created"]).parse().unwrap();
    (time + SignedDuration::from_secs(seconds))
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string()
}

#[test]
fn a_file_in_another_unit_or_currency_is_noticed_and_the_option_is_named() {
    let (stack, rows) = traded();
    let major = changed(&rows, |row| row["amount"] = 20.into());
    verify(&stack, &major, &[])
        .assert_incomplete(&["100 times smaller than its command's: try `--amounts major`"]);
    verify(&stack, &major, &["--amounts", "major"]).assert_pass();
    verify(&stack, &rows, &["--amounts", "major"])
        .assert_incomplete(&["100 times larger than its command's: try `--amounts minor`"]);
    let converted = changed(&rows, |row| {
        (row["amount"], row["currency"]) = (3358.into(), "NZD".into())
    });
    verify(&stack, &converted, &[])
        .assert_incomplete(&["every payment in USD is listed in another currency"]);

    let mut doubled = major;
    charge_again(&mut doubled, "key-1");
    verify(&stack, &doubled, &[]).assert_fail(&[("double_charge", "key-1")]);
    let one = with(
        &without(&rows, "key-2"),
        &[like(&rows, "key-2", json!({"amount": 20}))],
    );
    verify(&stack, &one, &[]).assert_fail(&[("wrong_amount", "key-2")]);
}

#[test]
fn rows_that_share_an_id_are_one_payment_only_if_they_are_its_copies_or_stages() {
    let (stack, rows) = traded();
    let at = |seconds| shifted(&like(&rows, "key-1", json!({})), seconds);
    let both_ways = |changes: Value| {
        let extra = [like(&rows, "key-1", changes)];
        [with(&rows, &extra), with(&extra, &rows)].map(|rows| verify(&stack, &rows, &[]))
    };
    for same in [
        json!({}),
        json!({"status": "pending"}),
        json!({"status": "failed"}),
        json!({"status": "failed", "created": at(-5)}),
        json!({"status": "refunded", "created": at(60)}),
    ] {
        for verified in both_ways(same) {
            assert_eq!(
                verified.assert_pass().row_uses(),
                json!({"matched": 4, "repeated": 1})
            );
        }
    }
    for second in [
        json!({"created": at(60)}),
        json!({"amount": 2000, "created": at(-60)}),
    ] {
        for verified in both_ways(second) {
            verified.assert_fail(&[("double_charge", "key-1")]);
        }
    }
    for unclear in [
        json!({"capture": 2}),
        json!({"status": "failed", "created": at(60)}),
    ] {
        for verified in both_ways(unclear) {
            verified.assert_incomplete(&["may be one payment or two"]);
        }
    }
}

#[test]
fn local_times_with_no_zone_are_noticed_and_hide_no_second_charge() {
    let begun = time(wait::now_ms() - 60_000);
    let (stack, mut rows) = traded();
    charge_again(&mut rows, "key-0");
    let local = changed(&rows, |row| row["created"] = shifted(row, 9 * 3600).into());
    let local = exported(&local, &[("created", "created")]);
    let range = ["--from", &begun, "--to", &time(wait::now_ms() + 60_000)];
    verify(&stack, &local, &range).assert_incomplete(&[
        "09:00 hours later than the calls were: try `--time-zone +09:00`",
        "seem to lie outside the range",
    ]);
    for zone in ["+09:00", "Asia/Tokyo"] {
        verify(
            &stack,
            &local,
            &[&range[..], &["--time-zone", zone]].concat(),
        )
        .assert_fail(&[("unexpected_charge", "")]);
    }
}

#[test]
fn a_ledger_that_names_another_payment_than_the_reply_shows_a_second_one() {
    let (stack, rows) = traded();
    for id in ["pay_other", "ch_other", "12345"] {
        let other = with(
            &without(&rows, "key-2"),
            &[like(&rows, "key-2", json!({"id": id}))],
        );
        verify(&stack, &other, &[]).assert_fail(&[("double_charge", "key-2")]);
    }
    let renumbered = |prefix: &str| {
        changed(&rows, |row| {
            row["id"] = format!("{prefix}{}", text(&row["idempotency_key"])).into()
        })
    };
    verify(&stack, &renumbered("txn_"), &[]).assert_pass();
    verify(&stack, &renumbered("pay_"), &[])
        .assert_incomplete(&["no payment has the id that the gateway gave"]);
}

#[test]
fn a_key_that_the_journal_has_paid_twice_fails_whatever_the_ledger_shows() {
    let stack = Stack::start(&[("keys.max_age", "5s"), ("keys.retry_window", "2s")]);
    let _workers = stack.workers::<1>();
    stack.send(&[charge("reused")]);
    stack.await_drained();
    await_time(wait::now_ms() + 8000);
    stack.send(&[charge("reused")]);
    stack.await_drained();
    let rows = booked(&stack);
    assert_eq!(rows.len(), 2);
    for rows in [&rows[..], &rows[..1], &rows[1..]] {
        verify(&stack, rows, &[]).assert_fail(&[("double_charge", "reused")]);
    }
    verify_with(&stack, &[], &[]).assert_fail(&[("double_charge", "reused")]);
}

#[test]
fn money_that_left_twice_never_passes_under_any_label() {
    let stack = Stack::start(&[]);
    let refund = charge("refund")
        .with("type", "refund")
        .with("payment_id", "pay_earlier");
    let transfer = charge("transfer")
        .with("type", "transfer")
        .with("destination", "acct_1");
    work_off(
        &stack,
        &[
            charge("charge"),
            refund.with("amount", 500),
            transfer.with("amount", 700),
        ],
    );
    let rows = booked(&stack);
    let keyless = |rows: &[Value]| exported(rows, &[("type", "type"), ("created", "created")]);
    let again = |key, label| {
        with(
            &rows,
            &[like(&rows, key, json!({"id": "again", "type": label}))],
        )
    };

    let verified = verify(&stack, &keyless(&again("refund", "refund")), &[]);
    verified.assert_incomplete(&["made by hand or made twice"]);
    assert_eq!(
        verified.report["totals"][0]["refunded"],
        json!({"count": 2, "amount": 1000})
    );
    assert_eq!(verified.row_uses(), json!({"matched": 3, "unexplained": 1}));
    for (key, label) in [
        ("transfer", "payout"),
        ("charge", "adjustment"),
        ("refund", "fee"),
    ] {
        verify(&stack, &keyless(&again(key, label)), &[])
            .assert_incomplete(&["may be that payment again"]);
    }
    verify(&stack, &again("transfer", "payout"), &[]).assert_fail(&[("double_charge", "transfer")]);
    verify(&stack, &again("charge", "charge"), &["--skip", "id=again"])
        .assert_fail(&[("double_charge", "charge")]);

    let renamed = like(&rows, "refund", json!({"id": "txn_1"}));
    verify(
        &stack,
        &keyless(&with(&without(&rows, "refund"), &[renamed])),
        &[],
    )
    .assert_incomplete(&["would have them: 1.", "made by hand or made twice"]);

    let mut payout = rows.clone();
    row_of(&mut payout, "transfer")["type"] = "payout".into();
    verify(&stack, &payout, &[]).assert_pass();
    verify(&stack, &keyless(&payout), &[]).assert_pass();
}

#[test]
fn every_row_is_counted_once_with_its_amount() {
    let begun = time(wait::now_ms() - 60_000);
    let (stack, rows) = traded();
    let stray = |id: &str, changes: Value| {
        let nameless =
            json!({"id": id, "key": null, "account": null, "idempotency_key": null, "amount": 7});
        like(&[like(&rows, "key-0", nameless)], "", changes)
    };
    let more = [
        rows[0].clone(),
        like(
            &rows,
            "key-1",
            json!({"id": "fee_1", "type": "fee", "amount": 88}),
        ),
        like(&rows, "key-2", json!({"id": "dp_1", "type": "dispute"})),
        stray("po_1", json!({"type": "payout"})),
        stray("pay_refused", json!({"status": "declined"})),
        stray("pay_till", json!({"channel": "till"})),
        stray("pay_old", json!({"created": "2020-01-01T00:00:00Z"})),
    ];
    let verified = verify(
        &stack,
        &with(&rows, &more),
        &["--from", &begun, "--skip", "channel=till"],
    );
    let counted = |usage: &str, left_out: bool, count: u64, amount: u64| {
        let sums = [json!({"currency": "USD", "count": count, "amount": amount})];
        json!({"use": usage, "left_out": left_out, "count": count, "sums": sums})
    };
    let expected = json!([
        counted("matched", false, 4, 8000),
        counted("related", false, 2, 2088),
        counted("repeated", false, 1, 2000),
        counted("moved_no_money", true, 1, 7),
        counted("bookkeeping", true, 1, 7),
        counted("skipped", true, 1, 7),
        counted("outside_range", true, 1, 7),
    ]);
    assert_eq!(verified.assert_pass().report["rows"], expected);
}

#[test]
fn a_refusal_passes_only_in_a_ledger_that_covers_its_time() {
    let stack = Stack::start(&[]);
    stack.script(|call| match call.command.idempotency_key.as_str() {
        "declined" => Behaviour::decline(),
        "failed" => Behaviour::refuse(400),
        _ => Behaviour::succeed(),
    });
    let _worker = stack.worker();
    let send = |keys: &[&str]| {
        stack.send(&Vec::from_iter(keys.iter().map(charge)));
        stack.await_drained();
        moment_ms();
        booked(&stack)
    };
    let before = send(&["before"]);
    let with_the_decline = send(&["declined"]);
    send(&["failed"]);
    verify(&stack, &before, &[]).assert_incomplete(&["a wider or newer ledger is needed: 2."]);
    verify(&stack, &with_the_decline, &[])
        .assert_incomplete(&["a wider or newer ledger is needed: 1."]);
    verify(&stack, &before, &["--ledger-to", &time(wait::now_ms())]).assert_pass();
    verify(&stack, &[], &["--ledger-to", &time(wait::now_ms())])
        .assert_incomplete(&["it has not shown that it would have them: 3."]);
    verify(&stack, &without(&send(&["after"]), "declined"), &[]).assert_pass();
}

#[test]
fn a_second_charge_with_no_key_is_in_the_headline_and_the_totals() {
    let (stack, mut rows) = traded();
    charge_again(&mut rows, "key-0");
    let file = ledger_file(&exported(&rows, &[]));
    let (code, output) = stack.run(&["verify", "--ledger", path(&file)], &[]);
    let parts = [
        "fail: A double charge cannot be ruled out",
        "5 payments made",
        "100.00 USD (5)",
    ];
    assert!(
        code == 1 && parts.iter().all(|part| output.contains(part)),
        "{output}"
    );
}

#[test]
fn a_second_charge_just_past_the_range_is_a_gap() {
    let (stack, rows) = traded();
    let again = like(
        &rows,
        "key-0",
        json!({"id": "pay_again", "created": time(wait::now_ms() + 60_000)}),
    );
    let keyless = exported(&with(&rows, &[again]), &[("created", "created")]);
    verify(&stack, &keyless, &["--to", &time(wait::now_ms())])
        .assert_incomplete(&["may be that payment again"]);
}

#[test]
fn a_file_that_has_no_known_payment_accuses_nobody() {
    let (stack, rows) = traded();
    let renamed = changed(&exported(&rows, &[]), |row| {
        row["id"] = format!("txn_{}", text(&row["id"])).into()
    });
    verify(&stack, &renamed, &[])
        .assert_incomplete(&["would have them: 4.", "cannot be tied to a command"]);
}
