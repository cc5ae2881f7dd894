//! Settling many keys by a ledger, and operators who disagree.

use std::collections::BTreeMap;
use std::time::Duration;

use payonce::payment::Status::{Failed, Succeeded, Unknown};
use payonce::sandbox::Behaviour;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::checks;
use crate::support::history::History;
use crate::support::record::{ACCOUNT, Record, charge};
use crate::support::scripting::Scripting;
use crate::support::stack::{Settings, Stack};
use crate::tools::{charged, column, file_of, inspect, listed, report, seconds_from_now};

pub const LANDED: Settings = &[("gateway.lands_within", "0s")];

fn parked(keys: &[&str]) -> Stack {
    after_trading(&keys.iter().map(charge).collect::<Vec<_>>())
}

/// A key's beginning says what becomes of it. Any other is booked, and answered with 500.
pub fn after_trading(records: &[Record]) -> Stack {
    // The breaker would hold up a long run of doubts.
    let stack = Stack::start(&[("gateway.concurrency", "512")]);
    stack.script(
        |call| match call.command.idempotency_key.split('-').next() {
            Some("known") => Behaviour::succeed(),
            Some("declined") => Behaviour::decline(),
            Some("acknowledged") => Behaviour::pend(),
            Some("lost") => Behaviour::refuse(500),
            _ => Behaviour::succeed()
                .server_error()
                .answer_after(Duration::from_secs(1)),
        },
    );
    let mut worker = stack.worker();
    stack.send(records);
    stack.await_drained();
    worker.stop();
    stack
}

fn ledger_file(rows: &[Value]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let lines: String = rows.iter().map(|row| format!("{row}\n")).collect();
    std::fs::write(&file, lines).unwrap();
    file
}

/// The exit code, and each key's status or else why it was left.
#[track_caller]
pub fn resolve(
    stack: &Stack,
    rows: &[Value],
    options: &[&str],
    settings: Settings,
) -> (i32, Value) {
    let file = ledger_file(rows);
    let path = file.path().to_str().unwrap();
    let arguments = ["resolve", "--ledger", path, "--reason", "by the export"];
    let (code, report) = report(stack, &[&arguments, options].concat(), settings);
    let lines = report["keys"].as_array().unwrap().iter().map(|line| {
        let said = line["status"].as_str().or(line["cause"].as_str());
        (line["idempotency_key"].as_str().unwrap(), said)
    });
    (code, json!(lines.collect::<BTreeMap<_, _>>()))
}

#[test]
fn a_ledger_settles_what_it_proves_and_leaves_the_rest() {
    let stack = parked(&[
        "plain", "late", "amount", "twice", "pending", "old", "bare", "nameless", "lost",
    ]);
    let row = |key: &str, changes: Value| {
        let mut ledger = stack.sandbox.ledger().into_iter();
        let mut row = json!(ledger.find(|row| row.idempotency_key == key).unwrap());
        for (field, value) in changes.as_object().unwrap() {
            row[field] = value.clone();
        }
        row
    };
    let rows = [
        row("plain", json!({})),
        row("plain", json!({})),
        row("plain", json!({"id": "re_1", "type": "refund"})),
        row("late", json!({})),
        row("late", json!({"status": "pending"})),
        row("amount", json!({"amount": 7})),
        row("twice", json!({})),
        row("twice", json!({"id": "pay_other"})),
        row("pending", json!({"status": "pending"})),
        row("old", json!({"created": seconds_from_now(-3600)})),
        row("bare", json!({"key": "", "account": ""})),
        row(
            "nameless",
            json!({"key": "", "account": "", "idempotency_key": ""}),
        ),
    ];
    let expected = json!({
        "plain": "succeeded", "late": "succeeded", "amount": "wrong_amount",
        "twice": "several_charges", "pending": "pending", "old": "older_row",
        "bare": "succeeded", "nameless": "unclear_row",
        // The row that names no key has its amount too.
        "lost": "unclear_row",
    });
    let ends = || ["journal", "replies"].map(|role| stack.kafka.ends(&stack.topic(role)));
    let before = ends();
    let dry_run = resolve(&stack, &rows, &["--dry-run"], &[]);
    assert_eq!((dry_run, ends()), ((1, expected.clone()), before));
    assert_eq!(resolve(&stack, &rows, &[], &[]), (1, expected));
    assert_eq!(listed(&stack).len(), 6);
    let plain = inspect(&stack, "plain");
    assert_eq!(plain["payment_id"], rows[0]["id"]);
    assert!(column(&plain["history"], "why").contains(&json!("by the export")));

    let whole: Vec<_> = stack.sandbox.ledger().iter().map(|it| json!(it)).collect();
    resolve(&stack, &whole, &[], &[]);
    assert_eq!(listed(&stack), ["lost"]);
    let history = stack.finish();
    assert_eq!(history.tally(), [(Succeeded, 8), (Unknown, 9)]);
}

#[test]
fn a_ledgers_silence_counts_only_when_asked_late_enough_and_within_its_period() {
    let stack = after_trading(&[charge("known").with("amount", 9), charge("lost")]);
    let known = json!(stack.sandbox.ledger()[0]);
    let (early, late) = (seconds_from_now(-120), seconds_from_now(60));
    let sent: Value = serde_json::from_slice(&charge("lost").value.unwrap()).unwrap();
    let other = |created: &str| {
        json!({
            "id": format!("pay_{created}"), "account": ACCOUNT, "idempotency_key": created,
            "amount": 7, "currency": sent["currency"], "status": "succeeded", "created": created,
        })
    };
    let (covering, flag) = (
        [other(&early), known.clone(), other(&late)],
        ["--not-charged"],
    );
    let with_lookalike = |key: &str, seconds| {
        let mut lookalike = other(&seconds_from_now(seconds));
        (lookalike["idempotency_key"], lookalike["amount"]) = (json!(key), sent["amount"].clone());
        [other(&early), known.clone(), lookalike, other(&late)]
    };
    let assert_left = |rows: &[Value], options: &[&str], settings: Settings, cause: &str| {
        let found = resolve(&stack, rows, options, settings);
        assert_eq!(found, (1, json!({"lost": cause})));
    };
    assert_left(&covering, &[], LANDED, "not_in_ledger");
    assert_left(&covering, &flag, &[], "too_soon");
    assert_left(&[], &flag, LANDED, "unproven_ledger");
    assert_left(&[other(&early), other(&late)], &flag, LANDED, "unclear_row");
    assert_left(&covering[..2], &flag, LANDED, "outside_ledger");
    assert_left(&covering[1..], &flag, LANDED, "outside_ledger");
    for (key, seconds) in [("", 0), ("", -7200), ("renamed-lost", 0)] {
        assert_left(&with_lookalike(key, seconds), &flag, LANDED, "unclear_row");
    }
    let refunds = ["--not-charged", "--types", "refund"];
    assert_left(&covering, &refunds, LANDED, "not_listed");
    let dry_run_of_one = [&charged("lost", "pay_1")[..], &["--dry-run"]].concat();
    let no_ledger = ["resolve", "--not-charged", "--reason", "none", "--dry-run"];
    for misuse in [&dry_run_of_one[..], &no_ledger] {
        assert_eq!(stack.run(misuse, &[]).0, 2, "{misuse:?}");
    }
    assert_eq!(listed(&stack), ["lost"]);

    let stated = ["--not-charged", "--ledger-from", &early];
    let settled = resolve(&stack, &covering[1..], &stated, LANDED);
    assert_eq!(settled, (0, json!({"lost": "failed"})));
    assert_eq!(stack.finish().statuses_for("lost"), [Unknown, Failed]);
}

#[test]
fn an_imported_key_is_settled_by_an_older_row_and_never_by_silence() {
    let stack = Stack::start(&[]);
    let rows = ["named", "nameless"].map(|key| format!("{key},{ACCOUNT},charge,500,USD,unknown\n"));
    let file = file_of(&format!(
        "idempotency_key,account,type,amount,currency,status\n{}",
        rows.concat()
    ));
    stack.succeed(&["import", file.path().to_str().unwrap(), "--reason=the move"]);
    let row = |id: &str, key: &str, seconds| {
        json!({
            "id": id, "account": ACCOUNT, "idempotency_key": key, "amount": 500, "currency": "USD",
            "status": "succeeded", "created": seconds_from_now(seconds),
        })
    };
    let ledger = [
        row("pay_1", "named", -60),
        row("pay_2", "", -60),
        row("pay_3", "later", 60),
    ];
    let found = resolve(&stack, &ledger, &["--not-charged"], LANDED);
    assert_eq!(
        found,
        (1, json!({"named": "succeeded", "nameless": "imported"}))
    );
}

#[test]
fn two_operators_who_disagree_at_once_produce_one_final() {
    let keys = ["a", "b", "c"];
    let stack = parked(&keys);
    let races = keys.map(|key| {
        let mut denial = charged(key, "").to_vec();
        denial.splice(4.., ["--not-charged", "--reason", "not seen"]);
        [&charged(key, "pay_1")[..], &denial].map(|arguments| stack.spawn(arguments, LANDED))
    });
    for (key, mut operators) in keys.into_iter().zip(races) {
        let stands = match operators.each_mut().map(|it| it.await_exit()) {
            [0, 1] => Succeeded,
            [1, 0] => Failed,
            codes => panic!("the operators exited with {codes:?}"),
        };
        assert!((operators.iter()).any(|it| it.log().contains("Another final stands")));
        assert_eq!(inspect(&stack, key)["status"], stands.as_str());
        let history = History {
            replies: stack.replies(),
            ..History::default()
        };
        checks::one_answer(&history).unwrap();
        assert_eq!(history.statuses_for(key).last(), Some(&stands));
    }
}
