//! What becomes of waiting keys when operators and other faults meet them.

use payonce::payment::Status::{Pending, Succeeded, Unknown};
use payonce::sandbox::Behaviour;

use crate::support::record::{Record, charge, charges};
use crate::support::stack::Stack;
use crate::support::wait;
use crate::tools::*;

/// Leaves them waiting, with no worker running and their account mended.
fn leave_waiting(stack: &Stack, records: Vec<Record>) {
    treat_the_bad_account(stack, Behaviour::refuse(401));
    let (mut worker, count) = (warm_worker(stack), records.len());
    stack.send(&of_the_bad_account(records));
    pay_until_waiting(stack, count);
    stack.await_drained();
    worker.stop();
    stack.script(|_| Behaviour::succeed());
}

#[test]
fn a_waiting_key_that_falls_into_doubt_is_told_so_and_not_failed_unseen() {
    let stack = Stack::start(&[("gateway.timeout", "2s"), ("gateway.lands_within", "1ms")]);
    leave_waiting(&stack, vec![charge("only")]);
    stack.script(|_| Behaviour::succeed().never_answer());
    let (charges, _worker) = (stack.charges(), stack.worker());
    wait::until("the caller to be told", || {
        stack.replies().iter().any(|it| it.status == Unknown)
    });
    assert_eq!(stack.charges(), charges + 1);

    let key = ["resolve", "only", "--account", BAD];
    let fail = ["--not-charged", "--if-waiting", "--reason", "given up"];
    let refusal = report(&stack, &[key, fail].concat());
    assert_eq!(refusal["result"], "not_waiting");
    assert_eq!(stack.finish().statuses_for("only"), [Pending, Unknown]);
}

#[test]
fn a_run_until_drained_sends_the_waiting_keys() {
    let stack = Stack::start(&[]);
    leave_waiting(&stack, charges("key", 50, 1));
    let charges = stack.charges();
    stack.succeed(&["run", "--until-drained"]);
    assert_eq!(stack.charges(), charges + 50);
    assert_eq!(stack.finish().statuses_for("key-49"), [Pending, Succeeded]);
}

#[test]
fn waiting_keys_run_after_a_move_to_a_topic_with_fewer_partitions() {
    let stack = Stack::start(&[("kafka.partitions", "3")]);
    leave_waiting(&stack, vec![charge("only").on(2)]);
    let (charges, other) = (stack.charges(), stack.topic("other"));
    let moved = [("kafka.commands", &*other), ("kafka.partitions", "2")];
    let adopt = ["rebuild", "--new-command-topic", "earliest"];
    for command in [&adopt[..], &["run", "--until-drained"]] {
        let (code, output) = stack.run(command, &moved);
        assert_eq!(code, 0, "{output}");
    }
    assert_eq!(stack.kafka.partitions(&other), Some(2));
    assert_eq!(stack.charges(), charges + 1);
    stack.kafka.delete_topic(&other);
}
