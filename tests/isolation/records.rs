//! Records and states that stop a worker, and the way on from each.

use std::time::{Duration, Instant};

use nix::sys::signal::SIGHUP;
use payonce::payment::Status::{Invalid, Succeeded, Unknown};

use crate::large::{assert_audits_end, send_compressed};
use crate::support::record::{Record, charge, charges};
use crate::support::redis::{Flavor, Server};
use crate::support::stack::Stack;
use crate::support::{admin, kafka, wait};
use crate::tools::*;

/// A worker stops, and both it and `doctor` name this place. Then it is skipped.
#[track_caller]
fn skip_as_advised(stack: &Stack, place: &str) {
    let advice = format!("payonce skip {place} --reason");
    for command in ["run", "doctor"] {
        let (code, output) = stack.run(&[command], &[]);
        assert!(code == 1 && output.contains(&advice), "{command}: {output}");
    }
    stack.succeed(&["skip", place, "--reason", "not ours"]);
    let (_, findings) = stack.run(&["doctor"], &[]);
    assert!(!findings.contains("payonce skip"), "{findings}");
}

fn a_stray_record_is_skipped_with_history_kept(role: &str, partition: u32) {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[("redis.url", &redis.url())]);
    stack.send(&[charge("before")]);
    stack.succeed(&["run", "--until-drained"]);
    let topic = stack.topic(role);
    let ours = format!("{topic}/{partition}/0");
    let (code, refusal) = stack.run(&["skip", &ours, "--reason", "a mistake"], &[]);
    assert!(
        code == 1 && (refusal.contains("can be read") || refusal.contains("may hold a charge")),
        "{refusal}"
    );

    let offset = kafka::send(
        &stack.kafka.producer(&[]),
        &topic,
        &[Record::raw("hello").on(partition)],
    )[0];
    redis.run("FLUSHALL");
    skip_as_advised(&stack, &format!("{topic}/{partition}/{offset}"));
    // Later epochs remember it.
    redis.run("FLUSHALL");
    stack.send(&[charge("before"), charge("after")]);
    let _worker = stack.worker();
    assert_eq!(stack.finish().tally(), [(Succeeded, 3)]);
    assert_eq!(stack.calls(), ["before", "after"]);
    assert_audits_end(&stack, 3);
}

#[test]
fn a_stray_record_in_the_journal_is_skipped() {
    a_stray_record_is_skipped_with_history_kept("journal", 1);
}

#[test]
fn a_stray_record_in_the_epochs_is_skipped() {
    a_stray_record_is_skipped_with_history_kept("epochs", 0);
}

#[test]
fn a_command_above_the_limit_is_skipped() {
    let stack = Stack::start(&[]);
    let before = stack.send(&[charge("before")])[0];
    send_compressed(&stack, [Record::raw(vec![b' '; 257 << 20])].into_iter());
    let mut huge = before;
    huge.offset += 1;
    stack.forget(&[huge]);
    stack.send(&[charge("after")]);
    let topic = stack.topic("commands");
    let (code, refusal) = stack.run(
        &["skip", &format!("{topic}/0/2"), "--reason", "a mistake"],
        &[],
    );
    assert!(code == 1 && refusal.contains("can be read"), "{refusal}");
    skip_as_advised(&stack, &format!("{topic}/0/1"));
    let _worker = stack.worker();
    stack.finish();
    assert_eq!(stack.calls(), ["before", "after"]);
    assert_audits_end(&stack, 2);
    let gaps = report(&stack, &["verify"])["gaps"].to_string();
    assert!(gaps.contains("Offsets 1 to 1 of"), "{gaps}");
}

#[test]
fn deleted_offsets_that_only_a_late_claim_names_are_skipped() {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[
        ("redis.url", &redis.url()),
        ("keys.max_age", "8s"),
        ("keys.retry_window", "1s"),
    ]);
    let [mut worker] = stack.workers();
    stack.send(&[charge("old")]);
    stack.await_drained();
    let journal = stack.topic("journal");
    let mut entries = stack.kafka.read(&journal, |record| record).into_iter();
    let is_claim = |it: &Record| {
        it.value
            .as_ref()
            .unwrap()
            .windows(6)
            .any(|it| it == b"shop-7")
    };
    let claim = entries.find(is_claim).unwrap();
    // Until a checkpoint from after the payment is so old that a rebuild begins there.
    let checkpoints = stack.kafka.end(&journal, 0);
    wait::until("checkpoints", || {
        stack.kafka.end(&journal, 0) > checkpoints + 7
    });
    worker.stop();

    // As if its worker had stalled for all that time, with the claim on its way.
    kafka::send(
        &stack.kafka.producer(&[]),
        &journal,
        &[Record {
            timestamp_ms: None,
            ..claim.clone()
        }],
    );
    stack.kafka.delete_before(&journal, 1, claim.offset + 1);
    redis.run("FLUSHALL");
    let (_, output) = stack.run(&["run"], &[]);
    let place = output
        .split("payonce skip ")
        .nth(1)
        .unwrap_or_else(|| panic!("{output}"));
    skip_as_advised(&stack, place.split(' ').next().unwrap());
    let [_worker] = stack.workers();
    let is_settled = || report(&stack, &["list"])["keys"] == serde_json::json!([]);
    wait::until("the claim to meet its final", is_settled);
    stack.send(&[charge("new")]);
    assert_eq!(stack.finish().tally(), [(Succeeded, 2)]);
}

#[test]
fn deleted_offsets_that_a_rebuild_needs_are_not_skipped() {
    let stack = Stack::start(&[]);
    let hold = stack.hold("held");
    let mut worker = stack.worker();
    stack.send(&[charge("held")]);
    stack.await_calls(1);
    worker.kill();
    hold.release();
    let journal = stack.topic("journal");
    stack
        .kafka
        .delete_before(&journal, 1, stack.kafka.end(&journal, 1));

    let advice = format!("payonce skip {journal}/1/");
    let (code, output) = stack.run(&["run"], &[]);
    assert!(code == 1 && output.contains(&advice), "{output}");
    let (code, findings) = stack.run(&["doctor"], &[]);
    assert!(code == 1 && findings.contains(&advice), "{findings}");
    // No checkpoint has passed those entries, so they are history that a rebuild needs.
    let (code, refusal) = stack.run(&["skip", &format!("{journal}/1/0"), "--reason", "cut"], &[]);
    assert!(
        code == 1 && refusal.contains("--accept-lost-journal"),
        "{refusal}"
    );
    wait::until("the group to be empty", || {
        stack.run(&["rebuild", "--accept-lost-journal"], &[]).0 == 0
    });
    stack.send(&[charge("held")]);
    let _worker = stack.worker();
    wait::until("its answer", || {
        stack.replies().iter().any(|it| it.status == Unknown)
    });
    assert_eq!(stack.calls(), ["held"]);
}

#[test]
fn a_compacted_topic_gets_the_answer_to_a_command_with_no_record_key() {
    let stack = Stack::start(&[]);
    for role in ["replies", "dead-letters"] {
        (stack.kafka).reconfigure_topic(&stack.topic(role), "cleanup.policy", "compact");
    }
    let _worker = stack.worker();
    stack.send(&[
        charge("keyed").keyed("customer"),
        charge("one"),
        charge("two"),
        Record::raw("{"),
    ]);
    assert_eq!(stack.finish().tally(), [(Succeeded, 3), (Invalid, 1)]);
    let mut keys = stack
        .kafka
        .read(&stack.topic("replies"), |it| it.key.unwrap());
    keys.sort();
    keys.dedup();
    assert_eq!(keys.len(), 4, "compaction would drop a reply");
}

#[test]
fn a_rebuild_that_lacks_memory_says_so_and_goes_on_once_it_has_some() {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[("redis.url", &redis.url())]);
    let worker = stack.worker();
    stack.send(&charges("key", 300, 1));
    stack.await_drained();
    redis.run("CONFIG SET maxmemory 1");
    redis.run("FLUSHALL");
    let names_the_cause = || admin::get(&worker, "/readyz").contains("raise its maxmemory");
    wait::until("/readyz to name the cause", names_the_cause);
    let epochs = stack.kafka.end(&stack.topic("epochs"), 0);
    stack.send(&[charge("key-0"), charge("after")]);
    std::thread::sleep(Duration::from_secs(size(40, 6).into()));
    wait::until("/readyz to name it still", names_the_cause);

    redis.run("CONFIG SET maxmemory 0");
    let began = Instant::now();
    stack.await_replies(302);
    judge_time(
        "going on after maxmemory is raised",
        began,
        Duration::from_secs(5),
    );
    assert_eq!(stack.kafka.end(&stack.topic("epochs"), 0), epochs);
    assert_eq!(stack.finish().ledger.len(), 301);
}

#[test]
fn sighup_changes_nothing() {
    let stack = Stack::start(&[]);
    let hold = stack.hold("held");
    let mut worker = stack.worker();
    stack.send(&[charge("held")]);
    stack.await_calls(1);
    worker.signal(SIGHUP);
    stack.send(&[charge("after")]);
    stack.await_replies(1);
    hold.release();
    assert_eq!(stack.finish().tally(), [(Succeeded, 2)]);
    assert!(worker.is_running());
}
