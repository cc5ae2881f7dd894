//! An operator's decision, against stalled workers, rebuilds and a flushed Redis.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};
use nix::sys::signal::kill;
use nix::unistd::Pid;
use payonce::payment::Status::{Succeeded, Unknown};
use payonce::sandbox::{Behaviour, Hold};

use crate::support::history::History;
use crate::support::process::Process;
use crate::support::proxy::Proxy;
use crate::support::record::{ACCOUNT, charge};
use crate::support::redis::{Flavor, Server};
use crate::support::scripting::Scripting;
use crate::support::stack::Stack;
use crate::support::{checks, wait};
use crate::tools::{
    Leftovers, SHORT_WINDOWS, await_ready, charged, column, inspect, listed, payment_id, report,
};

fn flush_and_await_rebuild(redis: &Server, worker: &Process) {
    let rebuilds = worker.events("rebuilt Redis").len();
    redis.run("FLUSHALL");
    wait::until("a rebuild", || {
        worker.events("rebuilt Redis").len() > rebuilds
    });
    await_ready(worker);
}

#[test]
fn an_outcome_in_the_journal_stands_against_an_operator() {
    let redis = Server::start(Flavor::System);
    let link = Proxy::start(redis.address());
    let stack = Stack::start(&[("redis.url", &format!("redis://{}", link.address()))]);
    let direct = [("redis.url", &*redis.url())];
    let answer = stack.hold("");
    let mut worker = stack.worker();
    let journal_end = || stack.kafka.end(&stack.topic("journal"), 1);
    stack.send(&[charge("key")]);
    stack.await_charges(1);
    link.go_silent();
    let end = journal_end();
    answer.release();
    wait::until("a journal entry", || journal_end() > end);
    wait::until("the outcome in the journal", || {
        report(&stack, &["inspect", "key", "--account", ACCOUNT], &direct).1["state"] == "final"
    });
    worker.signal(SIGSTOP);
    let (_, list) = report(&stack, &["list"], &direct);
    assert_eq!(
        column(&list["keys"], "status"),
        ["claimed"],
        "Redis has the outcome"
    );

    let (code, refusal) = report(&stack, &charged("key", "pay_mistaken"), &direct);
    assert_eq!((code, &refusal["result"]), (1, &"already_final".into()));
    assert_eq!(refusal["payment_id"], payment_id(&stack, "key"));
    link.heal();
    link.cut();
    worker.signal(SIGCONT);
    stack.await_drained();
    flush_and_await_rebuild(&redis, &worker);
    stack.send(&[charge("key")]);

    let history = stack.finish();
    assert_eq!(
        (history.statuses(), history.calls.len()),
        (vec![Succeeded], 1)
    );
}

#[test]
fn a_late_answer_that_contradicts_an_operator_raises_the_alarm_and_changes_no_reply() {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[("redis.url", &redis.url())]);
    let answer = Hold::new();
    let decline = Behaviour::decline().hold_answer(&answer);
    stack.script(move |_| decline.clone());
    let mut frozen = stack.worker();
    stack.send(&[charge("key")]);
    stack.await_charges(1);
    frozen.signal(SIGSTOP);
    let mut successor = stack.worker();
    stack.await_replies(1);
    stack.succeed(&charged("key", "pay_mistaken"));
    stack.await_replies(2);
    successor.stop();

    answer.release();
    frozen.signal(SIGCONT);
    frozen.await_log("a late answer contradicts the final outcome");
    flush_and_await_rebuild(&redis, &frozen);
    stack.send(&[charge("key")]);
    stack.await_drained();

    // The operator was wrong, so the ledger cannot bear the replies out.
    let history = History {
        replies: stack.replies(),
        ..History::default()
    };
    checks::one_answer(&history).unwrap();
    assert_eq!(history.statuses(), [Succeeded, Unknown]);
    assert_eq!(stack.calls().len(), 1);
    let key = inspect(&stack, "key");
    assert_eq!(key["payment_id"], "pay_mistaken");
    let mut events = key["history"].as_array().unwrap().iter();
    let late = events.find(|event| event["event"] == "late answer");
    assert_eq!(late.unwrap()["status"], "declined");
}

/// Looks often, as the moment is short.
fn happens_within(limit: Duration, happened: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    while !happened() && began.elapsed() < limit {
        std::thread::sleep(Duration::from_millis(1));
    }
    happened()
}

/// False if the rebuild was over too soon, or the worker noticed it first.
fn park_during_a_rebuild(stack: &Stack, worker: &Process, key: &str) -> bool {
    let earlier = stack.calls().len();
    let answer = Hold::new();
    let failure = Behaviour::succeed().server_error().hold_answer(&answer);
    stack.script(move |_| failure.clone());
    stack.send(&[charge(key)]);
    stack.await_calls(earlier + 1);
    let mut rebuild = stack.spawn(&["rebuild"], &[]);
    assert!(happens_within(wait::PATIENCE, || rebuild
        .log()
        .contains("rebuilding Redis")));
    // It may have ended already, which `Process::signal` would take for a failure.
    let pid = Pid::from_raw(rebuild.id() as i32);
    kill(pid, SIGSTOP).unwrap();
    answer.release();
    let parked = || worker.events("parked a key").len() > earlier;
    let overlapped = happens_within(Duration::from_millis(500), parked)
        && !rebuild.log().contains("rebuilt Redis");
    kill(pid, SIGCONT).unwrap();
    assert_eq!(rebuild.await_exit(), 0);
    stack.await_replies(earlier + 1);
    overlapped
}

#[test]
fn a_key_parked_during_a_rebuild_stays_listed() {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[("redis.url", &redis.url())]);
    let worker = stack.worker();
    let overlapped =
        (0..20).any(|attempt| park_during_a_rebuild(&stack, &worker, &format!("key-{attempt}")));
    assert!(overlapped, "no key was parked during a rebuild");
    assert_eq!(listed(&stack), stack.calls());
    flush_and_await_rebuild(&redis, &worker);
    assert_eq!(listed(&stack), stack.calls());
    assert_eq!(stack.finish().statuses(), [Unknown]);
}

#[test]
fn a_reply_is_still_sent_if_its_settler_dies_and_redis_is_flushed() {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[("redis.url", &redis.url())]);
    let closed = stack.topic("closed");
    stack
        .kafka
        .create_topic(&closed, 1, &[("max.message.bytes", "1")]);
    let _leftovers = Leftovers {
        stack: &stack,
        topics: vec![closed.clone()],
        group: closed.clone(),
    };
    stack.script(|_| Behaviour::succeed().server_error());
    let mut worker = stack.worker();
    stack.send(&[charge("key")]);
    stack.await_replies(1);
    worker.stop();

    let payment_id = payment_id(&stack, "key");
    let mut settler = stack.spawn(&charged("key", &payment_id), &[("kafka.replies", &closed)]);
    settler.await_log("cannot publish replies");
    settler.kill();
    assert_eq!(stack.reply_count(), 1);
    redis.run("FLUSHALL");
    let _worker = stack.worker();
    stack.await_replies(2);
    assert_eq!(stack.finish().statuses_for("key"), [Unknown, Succeeded]);
}

#[test]
fn a_key_settled_long_after_its_windows_stays_final() {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[SHORT_WINDOWS, &[("redis.url", &redis.url())]].concat());
    stack.script(|_| Behaviour::succeed().server_error());
    let [worker] = stack.workers();
    stack.send(&["settled", "left"].map(charge));
    stack.await_replies(2);
    // Long enough for a rebuild to start from a checkpoint that is younger than both keys.
    std::thread::sleep(Duration::from_secs(13));
    stack.succeed(&charged("settled", &payment_id(&stack, "settled")));
    flush_and_await_rebuild(&redis, &worker);
    let retries = stack.send(&["settled", "left"].map(charge));

    let history = stack.finish();
    assert_eq!(history.reply_to(retries[0]).status, Succeeded);
    assert_eq!(history.statuses_for("left"), [Unknown; 2]);
    assert_eq!(history.calls.len(), 2);
    assert_eq!(listed(&stack), ["left"]);
}
