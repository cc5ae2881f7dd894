//! Effects that behave, and effects that do not.

use std::time::Duration;

use payonce::Deduplication;
use payonce::payment::Status::{Declined, Succeeded, Unknown};
use tokio::runtime::Builder;

use crate::rig::{Program, Scripted, statuses};
use crate::support::record::{charge, charges};
use crate::support::redis::{Flavor, Server};
use crate::support::stack::Stack;
use crate::support::wait;

fn flush(redis: &Server) {
    assert!(redis.query::<u64>("DBSIZE") > 0);
    redis.run("FLUSHALL");
}

#[track_caller]
fn assert_rebuilt(stack: &Stack) {
    assert!(stack.kafka.end(&stack.topic("epochs"), 0) > 1);
}

fn runs_each_key_once(flavour: Builder) {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[("redis.url", &redis.url()), ("kafka.partitions", "2")]);
    let effect: Scripted = Scripted::default();
    let program = Program::start_on(flavour, &stack, effect.clone());
    stack.send(&[charges("key", 200, 2), charges("key", 200, 1)].concat());
    stack.await_drained();
    flush(&redis);
    stack.send(&charges("key", 200, 2));
    stack.await_drained();
    program.stop();

    assert_rebuilt(&stack);
    assert!((0..200).all(|index| effect.count(&format!("key-{index}")) == 1));
    let replies = stack.replies();
    assert_eq!(replies.len(), 600);
    for reply in replies {
        let receipt = format!("receipt of {}", reply.key.unwrap().idempotency_key);
        assert_eq!((reply.status, reply.payment_id), (Succeeded, Some(receipt)));
    }
}

#[test]
fn each_key_runs_once_from_a_runtime_with_one_thread() {
    runs_each_key_once(Builder::new_current_thread());
}

#[test]
fn each_key_runs_once_from_a_runtime_with_many_threads() {
    runs_each_key_once(Builder::new_multi_thread());
}

#[test]
fn a_panic_a_hang_and_a_block_are_doubt_and_never_run_again() {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[("redis.url", &redis.url()), ("gateway.timeout", "3s")]);
    let effect: Scripted = Scripted::default();
    let _obstacle = effect.obstacle.lock().unwrap();
    let program = Program::start(&stack, effect.clone());
    let expected = [
        ("blocks", Unknown, 1),
        ("hangs", Unknown, 1),
        ("panics", Unknown, 1),
        ("doubts", Unknown, 1),
        ("declines", Declined, 1),
        ("is-away", Succeeded, 3),
        ("works", Succeeded, 1),
    ];
    let commands = expected.map(|(key, ..)| charge(key));
    stack.send(&commands);
    stack.await_drained();
    wait::until("the hung future's drop", || {
        effect.count("hangs ended") == 1
    });
    flush(&redis);
    stack.send(&commands);
    stack.await_drained();
    program.stop();

    assert_rebuilt(&stack);
    assert_eq!(effect.count("blocks ended"), 0);
    assert_eq!(effect.count("doubts looked up"), 0);
    for (key, status, runs) in expected {
        assert_eq!(statuses(&stack, key), [status; 2], "{key}");
        assert_eq!(effect.count(key), runs, "{key}");
    }
    let mut reasons = stack.replies().into_iter().filter_map(|reply| reply.reason);
    assert!(reasons.all(|reason| reason.len() <= 1024 && !reason.contains("4242")));
}

#[test]
fn an_effect_that_waited_for_a_thread_does_not_begin_once_the_lease_has_lapsed() {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[
        ("redis.url", &redis.url()),
        ("gateway.timeout", "5s"),
        ("gateway.concurrency", "1"),
        ("keys.lease", "2s"),
    ]);
    let effect: Scripted = Scripted::default();
    let obstacle = effect.obstacle.lock().unwrap();
    let program = Program::start(&stack, effect.clone());
    stack.send(&[charge("blocks")]);
    stack.await_drained();
    let journal_end = || stack.kafka.end(&stack.topic("journal"), 1);
    let before = journal_end();
    stack.send(&[charge("tardy")]);
    wait::until("its claim", || journal_end() > before);
    let has_not_begun = || effect.count("tardy") == 0;
    wait::throughout(Duration::from_millis(300), "no thread", has_not_begun);

    redis.freeze();
    wait::throughout(Duration::from_millis(2200), "no thread", has_not_begun);
    drop(obstacle);
    wait::until("the thread to be free", || {
        effect.count("blocks ended") == 1
    });
    wait::throughout(Duration::from_secs(1), "no lease", has_not_begun);
    redis.thaw();

    stack.await_drained();
    program.stop();
    assert_eq!((effect.count("blocks"), effect.count("tardy")), (1, 1));
    assert_eq!(statuses(&stack, "blocks"), [Unknown]);
    assert_eq!(statuses(&stack, "tardy"), [Succeeded]);
}

#[test]
fn only_a_lookup_that_finds_the_effect_settles_doubt() {
    let stack = Stack::start(&[]);
    let effect = Scripted::<true>::default();
    let program = Program::start(&stack, effect.clone());
    let expected = [
        ("doubts", Succeeded),
        ("doubts-unseen", Unknown),
        ("panics", Unknown),
    ];
    stack.send(&expected.map(|(key, _)| charge(key)));
    stack.await_drained();
    program.stop();

    for (key, status) in expected {
        assert_eq!(statuses(&stack, key), [status], "{key}");
        assert_eq!(effect.count(key), 1, "{key}");
        assert!(effect.count(&format!("{key} looked up")) > 0, "{key}");
    }
}

#[test]
fn an_effect_that_deduplicates_is_run_again_after_doubt() {
    let stack = Stack::start(&[]);
    let effect: Scripted = Scripted {
        deduplication: Some(Deduplication {
            system: "mail".into(),
            window: Duration::from_hours(1),
        }),
        ..Scripted::default()
    };
    let program = Program::start(&stack, effect.clone());
    stack.send(&[charge("doubts"), charge("doubts")]);
    stack.await_drained();
    program.stop();

    assert_eq!(statuses(&stack, "doubts"), [Succeeded; 2]);
    assert_eq!(effect.count("doubts"), 2);
}
