//! A command topic that grows, is created again, or loses records.

use payonce::payment::Status::Succeeded;

use crate::evidence::{assert_stops, serve};
use crate::support::record::{charge, charges};
use crate::support::stack::Stack;
use crate::support::tap::Tap;
use crate::support::{kafka, kafka_brokers};

const FETCH: [u8; 2] = [0, 1];

#[test]
fn partitions_that_are_added_and_written_at_once_are_charged_once() {
    let stack = Stack::start(&[("kafka.partitions", "3")]);
    let workers = stack.workers::<2>();
    stack.kafka.grow_topic(&stack.topic("commands"), 6);
    // Most keys come on two partitions, as they would from a producer that hashes them.
    stack.send(&[charges("key", 120, 6), charges("key", 120, 5)].concat());

    let history = stack.finish();
    stack.await_balance(&workers.each_ref());
    assert_eq!(history.statuses(), [Succeeded]);
    assert_eq!(history.calls.len(), 120);
}

#[test]
fn a_recreated_command_topic_stops_workers_until_it_is_taken_over() {
    let stack = Stack::start(&[]);
    let topic = stack.topic("commands");
    let mut worker = stack.worker();
    serve(&stack, &charges("old", 5, 1));
    stack.check();
    stack.kafka.delete_topic(&topic);
    stack.kafka.create_topic(&topic, 1, &[]);
    // More than before, so that the old offsets exist again.
    let commands = [charges("new", 10, 1), charges("old", 5, 1)].concat();
    kafka::send(&stack.kafka.producer(&[]), &topic, &commands);

    assert_stops(&mut worker, &[&topic]);
    assert_stops(&mut stack.worker(), &[&topic, "--new-command-topic"]);
    assert_eq!(stack.calls().len(), 5);

    stack.succeed(&["rebuild", "--new-command-topic", "earliest"]);
    let _worker = stack.worker();
    stack.await_drained();
    let replies = stack.replies();
    assert_eq!(replies.len(), 20);
    assert!(replies.iter().all(|reply| reply.status == Succeeded));
    assert_eq!(replies.iter().filter(|reply| reply.replayed).count(), 5);
    assert_eq!(stack.calls().len(), 15);
    assert_stops(
        &mut stack.spawn(&["rebuild", "--new-command-topic", "earliest"], &[]),
        &["live members"],
    );
}

#[test]
fn records_deleted_before_their_answer_stop_the_worker_until_it_is_told_to_go_on() {
    let stack = Stack::start(&[]);
    let tap = Tap::before_kafka(&kafka_brokers());
    let mut worker = stack.spawn(&["run"], &[("kafka.brokers", &tap.address().to_string())]);
    serve(&stack, &charges("answered", 5, 1));
    tap.hold(|request| request[4..6] == FETCH);
    tap.await_held();
    let deleted = stack.send(&charges("deleted", 5, 1));
    stack.send(&[charge("kept")]);
    stack.kafka.delete_before(&stack.topic("commands"), 0, 10);
    tap.release();

    assert_stops(&mut worker, &["commands/0 at offset 5"]);
    assert_stops(
        &mut stack.worker(),
        &["offsets 5 to 9", "payonce rewind --to earliest"],
    );
    assert_eq!((stack.committed(0), stack.charges()), (5, 5));

    stack.check();
    stack.forget(&deleted);
    stack.succeed(&["rewind", "--to", "earliest"]);
    let _worker = stack.worker();
    assert_eq!(stack.finish().statuses_for("kept"), [Succeeded]);
    assert_eq!(stack.charges(), 6);
}

#[test]
fn a_broker_that_wrongly_denies_an_offset_does_not_stop_the_worker() {
    let stack = Stack::start(&[]);
    let tap = Tap::before_kafka(&kafka_brokers());
    // A fetch's answer for partition 0: its error code, and that it ends at 77.
    let end = 77_u64.to_be_bytes();
    let answer = |code: u8| [&[2, 0, 0, 0, 0, 0, code][..], &end, &end].concat();
    tap.edit_answers(&answer(0), &answer(1));
    let mut worker = stack.spawn(&["run"], &[("kafka.brokers", &tap.address().to_string())]);
    serve(&stack, &charges("before", 76, 1));
    stack.send(&[charge("denied")]);
    worker.await_log("wrongly denied");
    stack.send(&[charge("after")]);
    assert_eq!(stack.finish().statuses(), [Succeeded]);
    assert_eq!((stack.charges(), stack.reply_count()), (78, 78));
    worker.stop();
}

#[test]
fn a_batch_that_cannot_be_read_is_not_skipped() {
    let stack = Stack::start(&[]);
    for key in ["before", "garbled", "after"] {
        stack.send(&[charge(key)]);
    }
    let tap = Tap::before_kafka(&kafka_brokers());
    tap.edit_answers(b"garbled", b"GARBLED");
    let mut worker = stack.spawn(&["run"], &[("kafka.brokers", &tap.address().to_string())]);
    assert_stops(&mut worker, &["commands/0 at offset 1", "CRC"]);
    assert!(stack.committed(0) <= 1);
    assert!(stack.calls().iter().all(|key| key == "before"));

    let _worker = stack.worker();
    let history = stack.finish();
    assert_eq!(history.statuses(), [Succeeded]);
    assert_eq!(history.calls.len(), 3);
}
