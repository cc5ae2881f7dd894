//! `payonce dead-letters`.

use std::time::Duration;

use serde_json::Value;

use crate::support::record::charge;
use crate::support::stack::Stack;
use crate::support::wait;
use crate::tools::{await_expiry, column, file_of, report};

fn export(stack: &Stack) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("letters.jsonl");
    stack.succeed(&["dead-letters", "--export", path.to_str().unwrap()]);
    std::fs::read_to_string(path).unwrap()
}

fn publish(stack: &Stack, letters: &str) -> Value {
    let file = file_of(letters);
    report(
        stack,
        &["dead-letters", "--publish", file.path().to_str().unwrap()],
        &[],
    )
    .1
}

#[test]
fn a_mended_letter_keeps_its_time_and_record_key_and_runs_once() {
    let stack = Stack::start(&[]);
    let mut worker = stack.worker();
    let typo = charge("typo").with("currency", "DOLLAR").keyed("order-1");
    stack.send(&[typo.with_header("traceparent", "00-ab")]);
    stack.await_drained();
    worker.stop();
    let (_, list) = report(&stack, &["dead-letters"], &[]);
    assert_eq!(column(&list["letters"], "idempotency_key"), ["typo"]);
    assert!(stack.succeed(&["dead-letters"]).contains("currency: "));

    let exported = export(&stack);
    let unmended = file_of(&exported);
    let (code, output) = stack.run(
        &[
            "dead-letters",
            "--publish",
            unmended.path().to_str().unwrap(),
        ],
        &[],
    );
    assert!(code == 1 && output.contains("line 1: currency"), "{output}");
    let mended = exported.replace("DOLLAR", "USD");
    for _ in 0..2 {
        assert_eq!(publish(&stack, &mended)["published"], 1);
    }
    let _worker = stack.worker();
    stack.await_drained();
    assert_eq!(publish(&stack, &mended)["published"], 0);
    assert_eq!(stack.calls(), ["typo"]);

    let letter = stack.dead_letters().remove(0);
    let commands = stack.kafka.read(&stack.topic("commands"), |record| record);
    assert_eq!((commands.len(), &commands[2].key), (3, &letter.key));
    for name in ["payonce-original-time", "traceparent"] {
        assert_eq!(
            commands[2].header(name).unwrap(),
            letter.header(name).unwrap()
        );
    }
}

#[test]
fn a_letter_that_outlives_its_keys_record_is_not_published() {
    let stack = Stack::start(&[("keys.max_age", "8s"), ("keys.retry_window", "1s")]);
    let _worker = stack.workers::<1>();
    stack.send(&[charge("reused")]);
    stack.await_charges(1);
    wait::throughout(Duration::from_secs(5), "one charge", || {
        stack.charges() == 1
    });
    stack.send(&[charge("reused").with("amount", 5)]);
    stack.await_drained();
    let exported = export(&stack);
    await_expiry(&stack, "reused");
    let cause = |letters: &str| column(&publish(&stack, letters)["left_out"], "cause");
    assert_eq!(cause(&exported), ["its key has been used"]);

    let refused_ms = stack.dead_letters()[0].at_ms();
    wait::until("the letter to grow old", || {
        wait::now_ms() > refused_ms + 8000
    });
    assert_eq!(
        cause(&exported.replace("reused", "fresh")),
        ["it is older than keys.max_age"]
    );
    assert_eq!(stack.kafka.ends(&stack.topic("commands")), [2]);
    assert_eq!(stack.charges(), 1);
}
