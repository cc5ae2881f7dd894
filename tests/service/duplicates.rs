//! One key, delivered more than once.

use std::time::Duration;

use payonce::payment::Status::{Conflict, Succeeded};
use payonce::sandbox::Behaviour;

use crate::support::history::Source;
use crate::support::record::charge;
use crate::support::scripting::Scripting;
use crate::support::stack::Stack;
use crate::support::wait;

#[test]
fn a_hundred_thousand_keys_delivered_three_times_are_charged_once_each() {
    const KEYS: usize = 100_000;
    let stack = Stack::start(&[("kafka.partitions", "6"), ("keys.lease", "10s")]);
    let workers = stack.workers::<2>();

    // Two copies race on different partitions, and the third comes after all the others.
    let copy = |index: usize, shift: usize| {
        let key = format!("key-{index}");
        let command = charge(&key).with("amount", index + 1);
        command.keyed(&key).on(((index + shift) % 6) as u32)
    };
    let racing = (0..KEYS).flat_map(|index| [copy(index, 0), copy(index, 1 + index / 6 % 5)]);
    let late = (0..KEYS).map(|index| copy(index, 0));
    stack.send(&racing.chain(late).collect::<Vec<_>>());
    for count in (0..=3 * KEYS).step_by(10_000) {
        stack.await_replies(count);
    }
    stack.await_drained();
    for mut worker in workers {
        worker.stop();
    }

    let history = stack.check();
    assert_eq!(history.ledger.len(), KEYS);
    assert_eq!(history.calls.len(), KEYS);
    assert_eq!(history.tally(), [(Succeeded, 3 * KEYS)]);
    let first_answers = history.replies.iter().filter(|reply| !reply.replayed);
    assert_eq!(first_answers.count(), KEYS);
}

#[test]
fn fifty_copies_on_three_workers_get_one_payment() {
    let stack = Stack::start(&[("kafka.partitions", "6")]);
    stack.script(|_| Behaviour::succeed().answer_after(Duration::from_millis(500)));
    let _workers = stack.workers::<3>();
    let copies: Vec<_> = (0..50).map(|index| charge("key").on(index % 6)).collect();
    stack.send(&copies);

    let history = stack.finish();
    assert_eq!(stack.calls(), ["key"]);
    assert_eq!(history.ledger.len(), 1);
    assert_eq!(history.tally(), [(Succeeded, 50)]);
}

#[test]
fn a_duplicate_on_another_worker_waits_for_a_call_that_outlasts_the_lease() {
    let stack = Stack::start(&[("kafka.partitions", "2"), ("keys.lease", "3s")]);
    let hold = stack.hold("slow");
    let _workers = stack.workers::<2>();
    stack.send(&[charge("slow").on(0)]);
    stack.await_charges(1);
    // The reply to the second record shows that the other worker has met the first.
    stack.send(&[charge("slow").on(1), charge("other").on(1)]);
    stack.await_replies(1);
    wait::throughout(Duration::from_secs(7), "no reply for the slow key", || {
        stack.reply_count() == 1
    });
    hold.release();

    assert_eq!(stack.finish().statuses_for("slow"), [Succeeded; 2]);
    assert_eq!(stack.calls(), ["slow", "other"]);
}

#[test]
fn another_payment_under_the_same_key_is_a_conflict_with_a_dead_letter() {
    let stack = Stack::start(&[]);
    let hold = stack.hold("key");
    let changed = [charge("key")
        .with("amount", 2000)
        .with_header("origin", "till")];
    let mut worker = stack.worker();
    stack.send(&[charge("key")]);
    stack.await_calls(1);
    let in_flight = stack.send(&changed)[0];
    stack.await_replies(1);
    hold.release();
    stack.await_replies(2);
    let when_done = stack.send(&changed)[0];
    stack.await_replies(3);
    worker.stop();
    let _worker = stack.worker();
    let after_restart = stack.send(&changed)[0];
    let original = stack.send(&[charge("key")])[0];

    let history = stack.finish();
    assert_eq!(history.tally(), [(Succeeded, 2), (Conflict, 3)]);
    assert!(history.reply_to(original).replayed);
    assert_eq!(stack.calls(), ["key"]);
    let mut sources = Vec::new();
    for letter in stack.dead_letters() {
        assert_eq!(letter.value, changed[0].value);
        assert_eq!(letter.header("origin").unwrap(), b"till");
        assert_eq!(letter.header("payonce-status").unwrap(), b"conflict");
        assert!(!letter.header("payonce-reason").unwrap().is_empty());
        sources.push(Source::parse(letter.header("payonce-source").unwrap()));
    }
    sources.sort();
    assert_eq!(sources, [in_flight, when_done, after_restart]);
}

#[test]
fn two_accounts_may_use_one_key() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    stack.send(&[charge("key"), charge("key").with("account", "shop-8")]);

    assert_eq!(stack.finish().tally(), [(Succeeded, 2)]);
    assert_eq!(stack.charges(), 2);
}

#[test]
fn each_reply_carries_the_correlation_header_of_its_own_delivery() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let correlated = |byte: u8| charge("key").with_header("kafka_correlationId", [byte; 16]);
    stack.send(&[correlated(0xf0), correlated(0xf1)]);
    stack.finish();

    let mut echoes = stack.kafka.read(&stack.topic("replies"), |reply| {
        let source = Source::parse(reply.header("payonce-source").unwrap());
        (
            source.offset,
            reply.header("kafka_correlationId").unwrap().to_vec(),
        )
    });
    echoes.sort();
    assert_eq!(echoes, [(0, vec![0xf0; 16]), (1, vec![0xf1; 16])]);
}
