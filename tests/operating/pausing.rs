//! `pause` and `resume`, against restarts, rebuilds and calls in doubt.

use std::time::Duration;

use payonce::payment::Status::{Succeeded, Unknown};
use payonce::protocol::{PauseCommand, Stored};
use payonce::sandbox::{Behaviour, Options};
use serde_json::json;

use crate::support::record::{charge, charges};
use crate::support::redis::{Flavor, Server};
use crate::support::scripting::Scripting;
use crate::support::stack::Stack;
use crate::support::wait;
use crate::tools::{LOOKUPS, await_ready, await_stall, listed, report};

#[test]
fn a_pause_stops_all_workers_answers_duplicates_and_outlives_redis() {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[("redis.url", &redis.url()), ("kafka.partitions", "2")]);
    stack.script(|_| Behaviour::succeed().answer_after(Duration::from_millis(20)));
    let mut workers: [_; 2] = stack.workers();
    stack.send(&[charge("done")]);
    stack.await_replies(1);
    let epochs = stack.topic("epochs");
    let epoch = stack.kafka.end(&epochs, 0);

    let mut pause = stack.spawn(&["pause", "--by", "on-call", "--reason", "outage"], &[]);
    let mut sent = 1;
    while pause.is_running() {
        stack.send(&charges(&format!("load-{sent}"), 2, 2));
        sent += 2;
        std::thread::sleep(Duration::from_millis(50));
    }
    assert_eq!(pause.await_exit(), 0);
    let calls = stack.calls().len();
    assert!(calls < sent, "nothing was held back");
    stack.send(&[charge("done")]);
    stack.await_replies(calls + 1);
    assert_eq!(stack.kafka.end(&epochs, 0), epoch, "it cost a rebuild");
    for worker in &mut workers {
        await_stall(worker, "paused");
        let event = &worker.events("paused")[0];
        assert_eq!([&event["by"], &event["reason"]], ["on-call", "outage"]);
        worker.signal(nix::sys::signal::Signal::SIGTERM);
    }
    assert_eq!(workers.map(|mut worker| worker.await_exit()), [0, 0]);

    redis.run("FLUSHALL");
    let [mut worker] = stack.workers();
    worker.await_log("rebuilt Redis");
    await_stall(&worker, "paused");
    wait::throughout(Duration::from_secs(1), "no call", || {
        stack.calls().len() == calls
    });
    assert_eq!(report(&stack, &["list"], &[]).1["keys"], json!([]));

    let (code, resumed) = report(&stack, &["resume"], &[]);
    assert_eq!((code, &resumed["paused"]), (0, &json!(false)));
    await_ready(&worker);
    let history = stack.finish();
    assert_eq!(history.statuses(), [Succeeded]);
    assert_eq!(history.calls.len(), sent);
    let records = stack.kafka.read(&epochs, |record| record);
    let orders = records
        .iter()
        .filter(|it| it.partition == PauseCommand::PARTITION);
    let paused = orders.map(|it| {
        PauseCommand::decode(it.value.as_ref().unwrap())
            .unwrap()
            .paused
    });
    assert_eq!(paused.collect::<Vec<_>>(), [true, false]);
}

#[test]
fn a_parked_key_is_not_sent_again_during_a_pause() {
    let options = Options {
        deduplicates_for: Some(Duration::from_mins(10)),
        ..Options::default()
    };
    let stack = Stack::bare(&[("gateway.deduplicates_for", "10m"), LOOKUPS], options);
    stack.succeed(&["init"]);
    stack.script(|_| Behaviour::refuse(500));
    let _worker = stack.worker();
    stack.send(&[charge("key")]);
    stack.await_replies(1);
    stack.await_calls(stack.calls().len() + 1);

    stack.succeed(&["pause"]);
    let calls = stack.calls().len();
    stack.script(|_| Behaviour::succeed());
    wait::throughout(Duration::from_secs(3), "no resend", || {
        stack.calls().len() == calls
    });
    assert_eq!(listed(&stack), ["key"]);
    stack.succeed(&["resume"]);
    stack.await_replies(2);
    let statuses = stack.replies().into_iter().map(|reply| reply.status);
    assert_eq!(statuses.collect::<Vec<_>>(), [Unknown, Succeeded]);
    assert_eq!(stack.charges(), 1);
}
