//! What `verify` says when it cannot see everything.

use rdkafka::producer::Producer;
use serde_json::json;

use crate::support::kafka;
use crate::support::record::{charge, charges};
use crate::support::stack::Stack;
use crate::support::wait::{self, PATIENCE};
use crate::tools::{booked, charge_again, time, verify, verify_with, work_off};

#[test]
fn an_empty_partition_is_covered_and_no_ledger_is_incomplete() {
    let stack = Stack::start(&[("kafka.partitions", "2")]);
    verify_with(&stack, &[], &[]).assert_incomplete(&["No ledger"]);
    work_off(&stack, &charges("key", 4, 1));

    let verified = verify(&stack, &booked(&stack), &[]);
    let offsets = json!([{"start": 0, "end": 4}, {"start": 0, "end": 0}]);
    assert_eq!(
        verified.assert_pass().report["coverage"]["topics"][0],
        json!({"topic": stack.topic("commands"), "offsets": offsets})
    );
    let unproven = verify_with(&stack, &[], &[]);
    unproven.assert_incomplete(&["No ledger"]);
    assert_eq!(unproven.report["totals"], verified.report["totals"]);
}

#[test]
fn deleted_commands_are_a_gap_that_hides_no_double_charge() {
    let stack = Stack::start(&[]);
    work_off(&stack, &charges("key", 6, 1));
    stack.kafka.delete_before(&stack.topic("commands"), 0, 2);
    let mut rows = booked(&stack);

    let verified = verify(&stack, &rows, &[]);
    verified.assert_incomplete(&["commands partition 0 before offset 2 have been deleted"]);
    assert_eq!(
        verified.report["coverage"]["topics"][0]["offsets"],
        json!([{"start": 2, "end": 6}])
    );
    verify(&stack, &rows, &["--from", "0:2"]).assert_pass();

    stack.kafka.delete_before(&stack.topic("commands"), 0, 6);
    let verified = verify(&stack, &rows, &[]);
    verified.assert_incomplete(&["before offset 6 have been deleted"]);
    let charged = &verified.report["totals"][0]["charged"];
    assert_eq!(*charged, json!({"count": 6, "amount": 6 * 1999}));
    charge_again(&mut rows, "key-0");
    verify(&stack, &rows, &[]).assert_fail(&[("double_charge", "key-0")]);
}

#[test]
fn deleted_replies_and_a_deleted_journal_are_gaps_and_no_findings() {
    let stack = Stack::start(&[]);
    work_off(&stack, &charges("key", 4, 1));
    let rows = booked(&stack);

    stack.kafka.delete_before(&stack.topic("replies"), 0, 4);
    let [replies, commands] = ["replies partition 0", "replies may have been deleted: 4."];
    verify(&stack, &rows, &[]).assert_incomplete(&[replies, commands]);

    let journal = stack.topic("journal");
    (stack.kafka).delete_before(&journal, 1, stack.kafka.end(&journal, 1));
    let gaps = ["journal partition 1", replies, "cannot be tied", commands];
    verify(&stack, &rows, &[]).assert_incomplete(&gaps);

    stack.kafka.delete_topic(&journal);
    verify(&stack, &rows, &[]).assert_incomplete(&["The journal is lost"]);
}

#[test]
fn an_open_transaction_is_a_gap_until_it_ends() {
    let stack = Stack::start(&[]);
    work_off(&stack, &charges("key", 3, 1));
    let producer = stack.kafka.producer(&[("transactional.id", &stack.name)]);
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    kafka::send(&producer, &stack.topic("commands"), &[charge("aborted")]);
    let rows = booked(&stack);

    let hidden = ["commands partition 0 from offset 3 on"];
    verify(&stack, &rows, &[]).assert_incomplete(&hidden);
    let soon = time(wait::now_ms() + 60_000);
    verify(&stack, &rows, &["--to", &soon]).assert_incomplete(&hidden);
    verify(&stack, &rows, &["--to", "0:3"]).assert_pass();

    producer.abort_transaction(PATIENCE).unwrap();
    wait::until("the marker", || {
        stack.kafka.end(&stack.topic("commands"), 0) == 5
    });
    let verified = verify(&stack, &rows, &[]);
    assert_eq!(verified.assert_pass().count("deliveries"), 3);
}
