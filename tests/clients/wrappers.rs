//! Records that Kafka Connect and the CloudEvents SDK make are the same payment as a plain one.

use payonce::payment::Status;

use crate::programs::{self, java, lines_after, python};
use crate::support::history::Reply;
use crate::support::record::{Record, charge};
use crate::support::stack::Stack;

/// Every key was published once, wrapped. Each is charged, and its plain twin is then a repeat.
#[track_caller]
fn assert_same_as_plain_twins(stack: &Stack, keys: &[&str]) {
    stack.await_replies(keys.len());
    stack.send(&keys.iter().map(charge).collect::<Vec<_>>());
    stack.await_replies(2 * keys.len());
    let replies = stack.replies();
    for key in keys {
        let is_its = |reply: &&Reply| (reply.key.iter()).any(|its| its.idempotency_key == *key);
        let [wrapped, plain] = replies.iter().filter(is_its).collect::<Vec<_>>()[..] else {
            panic!("{key} lacks a reply: {replies:?}");
        };
        assert_eq!(
            wrapped.status,
            Status::Succeeded,
            "{key}: {:?}",
            wrapped.reason
        );
        assert_eq!((wrapped.replayed, plain.replayed), (false, true), "{key}");
        assert_eq!(wrapped.value, plain.value, "{key}");
    }
    assert_eq!(stack.charges(), keys.len());
    assert!(stack.dead_letters().is_empty());
}

fn connect_records<const COUNT: usize>(keys: [&str; COUNT]) -> [Record; COUNT] {
    let output = programs::run(&mut java(
        "connect-jars",
        "tests/clients/ConnectRecord.java",
    ));
    keys.map(|key| Record::raw(lines_after(key, &output)[0]))
}

#[test]
#[ignore = "needs Kafka Connect: run make test-all"]
fn kafka_connect_records_need_no_setting() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let keys = ["int64", "decimal", "numeric-decimal", "no-schema"];
    stack.send(&connect_records(keys));
    assert_same_as_plain_twins(&stack, &keys);
}

/// The unscaled digits of 19.99 happen to be its cents, which holds only for some currencies.
#[test]
#[ignore = "needs Kafka Connect: run make test-all"]
fn a_connect_decimal_with_a_fraction_is_charged_only_once_its_unit_is_set() {
    let records = connect_records(["scaled-decimal"]);
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    stack.send(&records);
    stack.await_replies(1);
    assert_eq!(
        (stack.replies()[0].status, stack.charges()),
        (Status::Invalid, 0)
    );

    let stack = Stack::start(&[("commands.amounts", "major")]);
    let _worker = stack.worker();
    stack.send(&records);
    stack.await_replies(1);
    stack.send(&[charge("scaled-decimal").with("amount", "19.99")]);
    stack.await_replies(2);
    let replies = stack.replies();
    assert_eq!(replies[0].status, Status::Succeeded);
    assert_eq!(replies[0].value, replies[1].value);
    let booked: Vec<_> = stack
        .sandbox
        .ledger()
        .iter()
        .map(|row| row.amount)
        .collect();
    assert_eq!(booked, [Some(1999)]);
}

#[test]
#[ignore = "needs Python packages: run make test-all"]
fn cloud_events_need_no_setting() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let modes = ["binary", "structured", "structured-bytes"];
    for mode in modes {
        let command = String::from_utf8(charge(mode).value.unwrap()).unwrap();
        let arguments = [
            &stack.kafka.brokers,
            &stack.topic("commands"),
            mode,
            &command,
        ];
        programs::run(python("tests/clients/cloud_event.py").args(arguments));
    }
    assert_same_as_plain_twins(&stack, &modes);
}
