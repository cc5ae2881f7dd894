//! What the replies of a key carry, from the first to the one that follows doubt.

use payonce::payment::Status::{Declined, Pending, Unknown};
use payonce::sandbox::{Behaviour, Hold};
use serde_json::Value;

use crate::support::record::{ACCOUNT, Record, charge};
use crate::support::scripting::Scripting;
use crate::support::stack::Stack;
use crate::support::wait;

const REFERENCE: &str = "payonce-reference";

fn resolve(stack: &Stack, key: &str, finding: &[&str]) -> (i32, String) {
    stack.run(
        &[&["resolve", key, "--account", ACCOUNT], finding].concat(),
        &[],
    )
}

/// `key status reference` for each reply on the topic, sorted, with `-` for no header.
fn references(stack: &Stack, topic: &str) -> Vec<String> {
    let mut lines = stack.kafka.read(topic, |reply| {
        let headers = reply.headers.iter();
        assert!(
            headers
                .filter(|(name, _)| name == REFERENCE.as_bytes())
                .count()
                <= 1
        );
        let value: Value = serde_json::from_slice(reply.value.as_ref().unwrap()).unwrap();
        assert_eq!(value.get("reference"), None);
        let [key, status] = ["idempotency_key", "status"].map(|name| value[name].as_str().unwrap());
        let reference = String::from_utf8_lossy(reply.header(REFERENCE).unwrap_or(b"-"));
        format!("{key} {status} {reference}")
    });
    lines.sort();
    lines
}

#[test]
fn every_reply_and_its_copy_carry_the_reference() {
    let stack = Stack::start(&[
        ("replies.allowed_topics", "test-*"),
        ("gateway.lookup_url", "http://{sandbox}/payments/{key}"),
    ]);
    let inbox = stack.topic("inbox");
    stack.kafka.create_topic(&inbox, 1, &[]);
    let decision = Hold::new();
    let pending = Behaviour::pend().turn_on_release(Declined, &decision);
    stack.script(move |call| match call.command.idempotency_key.as_str() {
        "looked-up" => pending.clone(),
        "resolved" => Behaviour::refuse(500),
        _ => Behaviour::succeed(),
    });
    let _worker = stack.worker();
    let order = |key, reference: &str| charge(key).with("reference", reference);
    let commands = [
        order("twice", "é \"1\""),
        order("twice", "é \"1\"").with_header(REFERENCE, "theirs"),
        order("looked-up", "2"),
        order("resolved", "3"),
        order("huge", &"x".repeat(200_000)),
        charge("none").with_header(REFERENCE, "theirs"),
    ];
    stack.send(&commands.map(|command| command.with_header("kafka_replyTopic", &*inbox)));
    stack.await_drained();
    decision.release();
    let (code, output) = resolve(&stack, "resolved", &["--declined", "--reason", "a call"]);
    assert_eq!(code, 0, "{output}");

    let expected = [
        "huge succeeded -",
        "looked-up declined 2",
        "looked-up pending 2",
        "none succeeded -",
        "resolved declined 3",
        "resolved unknown 3",
        "twice succeeded é \"1\"",
        "twice succeeded é \"1\"",
    ];
    for topic in [&stack.topic("replies"), &inbox] {
        let mut found = Vec::new();
        wait::until("the replies", || {
            found = references(&stack, topic);
            found.len() >= expected.len()
        });
        assert_eq!(found, expected);
    }
    stack.finish();
    stack.kafka.delete(&[&inbox], &inbox);
}

#[test]
fn a_reply_with_a_reference_that_returns_as_a_command_gets_no_reply() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    stack.send(&[charge("once").with("reference", "7")]);
    stack.await_replies(1);
    let replies: Vec<Record> = stack.kafka.read(&stack.topic("replies"), |reply| reply);
    stack.send(&replies);
    stack.await_drained();
    assert_eq!(stack.dead_letters().len(), 1);
    assert_eq!(
        references(&stack, &stack.topic("replies")),
        ["once succeeded 7"]
    );
}

#[test]
fn a_stated_refusal_declines_a_key_at_once_and_keeps_its_payment_id() {
    let stack = Stack::start(&[("gateway.lands_within", "1h")]);
    let decision = Hold::new();
    let pending = Behaviour::pend().turn_on_release(Declined, &decision);
    stack.script(move |call| match call.command.idempotency_key.as_str() {
        "pending" => pending.clone(),
        "unknown" => Behaviour::decline().server_error(),
        _ => Behaviour::succeed(),
    });
    let _worker = stack.worker();
    stack.send(&["pending", "unknown", "paid"].map(charge));
    stack.await_drained();
    decision.release();

    let declined = ["--declined", "--reason", "ticket 12"];
    for wrong in [
        &declined[..1],
        &[&declined[..], &["--not-charged"]].concat(),
        &[&declined[..], &["--charged", "pay_1"]].concat(),
        &[&declined[..], &["--ledger", "ledger.csv"]].concat(),
    ] {
        assert_eq!(resolve(&stack, "pending", wrong).0, 2, "{wrong:?}");
    }
    let (code, output) = stack.run(&[&["resolve"], &declined[..]].concat(), &[]);
    assert!(code == 2 && output.contains("<KEY>"), "{output}");
    let (code, output) = resolve(&stack, "pending", &["--not-charged", "--reason", "none"]);
    assert!(code == 1 && output.contains("lands_within"), "{output}");
    // Saying it again changes nothing, and is no error.
    for key in ["pending", "unknown", "pending"] {
        let (code, output) = resolve(&stack, key, &declined);
        assert!(
            code == 0 && output.contains("Settled: declined"),
            "{output}"
        );
    }
    let (code, output) = resolve(&stack, "paid", &declined);
    assert!(
        code == 1 && output.contains("stands: succeeded"),
        "{output}"
    );

    let history = stack.finish();
    for (key, first) in [("pending", Pending), ("unknown", Unknown)] {
        let replies = history.replies_for(key);
        assert_eq!(history.statuses_for(key)[..2], [first, Declined]);
        assert_eq!(replies[1].payment_id, replies[0].payment_id);
        assert_eq!(replies[1].payment_id.is_some(), first == Pending);
        assert!(!replies[1].reason.as_ref().unwrap().contains("ticket"));
    }
}

#[test]
fn a_stated_refusal_waits_while_a_resend_may_land() {
    let waits = ("gateway.lands_within", "1h");
    let stack = Stack::start(&[waits, ("gateway.deduplicates_for", "1h")]);
    let decision = Hold::new();
    let pending = Behaviour::pend().turn_on_release(Declined, &decision);
    stack.script(move |call| match call.command.idempotency_key.as_str() {
        "pending" => pending.clone(),
        _ => Behaviour::refuse(500),
    });
    let mut worker = stack.worker();
    stack.send(&["pending", "unknown"].map(charge));
    stack.await_drained();
    worker.stop();

    let declined = ["--declined", "--reason", "ticket 12"];
    for key in ["unknown", "pending"] {
        let (code, output) = resolve(&stack, key, &declined);
        assert!(code == 1 && output.contains("lands_within"), "{output}");
        let arguments = [&["resolve", key, "--account", ACCOUNT], &declined[..]].concat();
        wait::until("the wait to end", || {
            stack.run(&arguments, &[("gateway.lands_within", "1s")]).0 == 0
        });
    }
}
