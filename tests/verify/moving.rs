//! The steps of `docs/moving.md`, from the usual recipe to payonce.

use redis::Commands;
use serde_json::{Value, json};

use crate::recipe::{CLAIMED, start_worker};
use crate::support::record::{ACCOUNT, charge};
use crate::support::redis_url;
use crate::support::stack::Stack;
use crate::tools::{booked, ledger_file, path, row_of, text, verify, without};

const GUIDE: &str = include_str!("../../docs/moving.md");

/// The line of the guide that begins so, with its blanks filled in.
fn step<'a>(beginning: &str, blanks: &[(&str, &'a str)]) -> Vec<&'a str> {
    let mut lines = GUIDE
        .lines()
        .filter_map(|line| line.trim().strip_prefix("payonce "));
    let line = lines.find(|line| line.starts_with(beginning)).unwrap();
    let fill = |word| {
        blanks
            .iter()
            .find(|blank| blank.0 == word)
            .map_or(word, |blank| blank.1)
    };
    line.split(' ').map(fill).collect()
}

/// Each command of the topic that the old consumer had begun, with what it stored.
fn export(stack: &Stack) -> Vec<Value> {
    let mut redis = redis::Client::open(redis_url())
        .unwrap()
        .get_connection()
        .unwrap();
    let commands = stack.kafka.read(&stack.topic("commands"), |record| {
        serde_json::from_slice::<Value>(&record.value.unwrap()).unwrap()
    });
    let with_outcome = |mut row: Value| {
        let slot = format!("{}:{}", stack.name, text(&row["idempotency_key"]));
        let stored = redis.get::<_, Option<String>>(slot).unwrap()?;
        let answer = match stored.split_once("\r\n\r\n") {
            Some((_, body)) => body.parse().unwrap(),
            None => json!({"status": CLAIMED}),
        };
        (row["status"], row["payment_id"]) = (answer["status"].clone(), answer["id"].clone());
        Some(row)
    };
    commands.into_iter().filter_map(with_outcome).collect()
}

#[test]
fn a_move_in_mid_stream_with_late_retries_charges_each_key_once() {
    let stack = Stack::bare(&[], payonce::sandbox::Options::default());
    stack.kafka.create_topic(&stack.topic("commands"), 1, &[]);
    let _answer = stack.hold("struck");
    let mut old = start_worker(&stack, 600_000);
    stack.send(&["done", "done", "also done", "struck", "done", "waiting"].map(charge));
    stack.await_charges(3);
    old.kill();
    let outcomes = export(&stack);
    assert_eq!(
        outcomes
            .iter()
            .filter(|row| row["status"] == CLAIMED)
            .count(),
        1
    );

    let outcomes = ledger_file(&outcomes);
    let file = [("outcomes.csv", path(&outcomes))];
    stack.succeed(&step("init", &[]));
    stack.succeed(&step("import outcomes.csv --dry-run", &file));
    stack.succeed(&step("import outcomes.csv --reason", &file));
    let _worker = stack.spawn(&step("run", &[]), &[]);
    stack.send(&["also done", "struck", "new", "waiting"].map(charge));
    stack.await_drained();
    assert!(stack.succeed(&step("list", &[])).contains("struck"));

    let mut rows = booked(&stack);
    let payment_id = text(&row_of(&mut rows, "struck")["id"]).to_owned();
    let blanks = [
        ("KEY", "struck"),
        ("ACCOUNT", ACCOUNT),
        ("PAYMENT_ID", &payment_id),
    ];
    stack.succeed(&step("resolve", &blanks));
    stack.send(&[charge("struck")]);
    stack.await_drained();

    let mut calls = stack.calls();
    calls.sort();
    assert_eq!(calls, ["also done", "done", "new", "struck", "waiting"]);
    assert_eq!(stack.charges(), 5);
    let replies = stack.kafka.read(&stack.topic("replies"), |record| {
        serde_json::from_slice::<Value>(&record.value.unwrap()).unwrap()
    });
    for row in &rows {
        let last = replies
            .iter()
            .rfind(|reply| reply["idempotency_key"] == row["idempotency_key"]);
        assert_eq!(last.unwrap()["payment_id"], row["id"]);
    }
    assert!(replies.iter().any(|reply| reply["status"] == "unknown"));
    let ledger = ledger_file(&rows);
    stack.succeed(&step("verify", &[("ledger.csv", path(&ledger))]));
    // An imported charge may be older than the ledger.
    verify(&stack, &without(&rows, "done"), &[]).assert_incomplete(&["before payonce"]);
}
