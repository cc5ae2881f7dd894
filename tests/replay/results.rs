//! What each record would get.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use payonce::sandbox::{Behaviour, Options};
use redis::InfoDict;
use serde_json::json;

use crate::support::record::{Record, charge};
use crate::support::redis::{Flavor, Server};
use crate::support::stack::Stack;
use crate::support::{kafka, wait};
use crate::{column, drain, replay};

fn days_ago(days: i64) -> String {
    (Timestamp::now() - SignedDuration::from_hours(24 * days)).to_string()
}

#[test]
fn it_foretells_what_the_worker_then_does_and_changes_nothing() {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[("redis.url", &redis.url())]);
    stack.script(|call| match &*call.command.idempotency_key {
        "poor" => Behaviour::decline(),
        "lost" => Behaviour::succeed().server_error(),
        _ => Behaviour::succeed(),
    });
    stack.send(&[charge("paid"), charge("poor"), charge("lost")]);
    drain(&stack);
    stack.send(&[
        charge("paid"),
        charge("paid").with("amount", 7),
        charge("new"),
        charge("new"),
        charge("new").with("amount", 7),
        charge("old").with("created_at", days_ago(400)),
        charge("late").with("execute_before", days_ago(1)),
        Record::raw("not JSON"),
    ]);
    let traces = || {
        let ends = ["replies", "dead-letters", "journal", "epochs"]
            .map(|role| stack.kafka.ends(&stack.topic(role)));
        let group = stack.kafka.consumer(&stack.name);
        let commits = wait::for_some("the commits", || {
            kafka::commits(&group, &stack.topic("commands"), 1)
        });
        let statistics: InfoDict = redis.query("INFO commandstats");
        let writes = ["set", "unlink", "hdel"]
            .map(|command| statistics.get::<String>(&format!("cmdstat_{command}")));
        let mut lasting: BTreeMap<Vec<u8>, Vec<u8>> =
            redis.query(&format!("HGETALL {}:lasting", stack.name));
        // Any check of the marker notes the time, to catch a clock that goes back.
        assert!(lasting.remove(&b"clock_ms"[..]).is_some());
        (ends, commits, writes, lasting, stack.calls())
    };
    let before = traces();

    let report = replay(&stack, &[], &[]);

    assert_eq!(traces(), before);
    assert_eq!(
        column(&report, "result").join(" "),
        "succeeded declined unknown succeeded conflict would_run duplicate conflict expired would_fail invalid"
    );
    assert_eq!(report["summary"]["records"], 11);
    assert_eq!(report["summary"]["results"]["conflict"], 2);

    drain(&stack);
    let history = stack.finish();
    let mut replies = history.replies.clone();
    replies.sort_by_key(|reply| reply.source.unwrap().offset);
    let statuses = Vec::from_iter(replies.iter().map(|reply| reply.status.as_str()));
    assert_eq!(
        statuses.join(" "),
        "succeeded declined unknown succeeded conflict succeeded succeeded conflict expired failed invalid"
    );
    assert_eq!(
        report["records"][3]["payment_id"],
        json!(replies[0].payment_id)
    );
    assert_eq!(column(&replay(&stack, &[], &[]), "result"), statuses);
}

#[test]
fn a_record_that_was_answered_never_would_run_once_its_key_has_expired() {
    let stack = Stack::start(&[("keys.max_age", "8s"), ("keys.retry_window", "1s")]);
    let mut worker = stack.worker();
    worker.await_log("partition assigned");
    stack.send(&[charge("paid")]);
    stack.await_drained();
    worker.stop();
    stack.send(&[charge("waiting")]);
    wait::until("the key to expire and the backlog to age", || {
        column(&replay(&stack, &[], &[]), "result") == ["expired", "held"]
    });

    stack.send(&[charge("behind")]);
    let report = replay(&stack, &[], &[]);
    assert_eq!(column(&report, "result"), ["expired", "held", "held"]);
    let reasons = column(&report, "reason");
    assert!(reasons[0].contains("answered before"), "{report}");
    assert!(reasons[2].contains("holds its partition"), "{report}");
}

#[test]
fn a_call_under_way_is_in_progress_and_its_worker_is_left_alone() {
    let stack = Stack::start(&[]);
    let hold = stack.hold("slow");
    let worker = stack.worker();
    stack.send(&[charge("slow")]);
    stack.await_calls(1);

    let report = replay(&stack, &["--send-replies"], &[]);

    assert_eq!(column(&report, "result"), ["in_progress"]);
    assert_eq!(stack.reply_count(), 0);
    assert!(worker.events("partition released").is_empty());
    hold.release();
    stack.finish();
}

#[test]
fn a_redis_that_lost_its_data_is_an_error_and_is_not_rebuilt() {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[("redis.url", &redis.url())]);
    stack.send(&[charge("paid")]);
    drain(&stack);
    redis.run("FLUSHALL");

    let (code, output) = stack.run(&["replay"], &[]);

    assert_eq!(code, 1, "{output}");
    assert!(output.contains("not trusted"), "{output}");
    assert!(!output.contains("paid"), "{output}");
    assert_eq!(stack.kafka.ends(&stack.topic("epochs")), [1, 0]);
    assert_eq!(redis.query::<u64>("DBSIZE"), 0);
}

#[test]
fn before_the_first_epoch_it_needs_only_the_command_topic() {
    let stack = Stack::bare(&[], Options::default());
    let (code, output) = stack.run(&["replay"], &[]);
    assert_eq!(code, 2, "{output}");
    assert!(output.contains("there is no topic"), "{output}");
    let topic = stack.topic("commands");
    stack.kafka.create_topic(&topic, 1, &[]);
    let records = [charge("a"), charge("a"), charge("b").with("amount", -1)];
    kafka::send(&stack.kafka.producer(&[]), &topic, &records);

    let output = std::process::Command::new(env!("CARGO_BIN_EXE_payonce"))
        .args(["replay", "--json"])
        .env_clear()
        .env("PAYONCE_NAME", &stack.name)
        .env("PAYONCE_KAFKA__BROKERS", &stack.kafka.brokers)
        .output()
        .unwrap();

    assert!(output.status.success(), "{output:?}");
    let report = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        column(&report, "result"),
        ["would_run", "duplicate", "invalid"]
    );
    assert_eq!(report["summary"]["epoch"], json!(null));
    assert_eq!(stack.kafka.partitions(&stack.topic("epochs")), None);
}
