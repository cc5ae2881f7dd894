//! What is committed, through crashes, gaps and rebalances.

use std::time::Duration;

use payonce::payment::Status::{Succeeded, Unknown};
use payonce::sandbox::{Behaviour, Options};
use rdkafka::producer::Producer;

use crate::support::history::History;
use crate::support::kafka;
use crate::support::record::{charge, charges};
use crate::support::scripting::Scripting;
use crate::support::stack::Stack;
use crate::support::wait::{self, PATIENCE};

#[test]
fn the_commit_never_passes_a_stalled_record() {
    let stack = Stack::start(&[("kafka.partitions", "2")]);
    let _hold = stack.hold("stalled");
    let mut worker = stack.worker();
    stack.send(&[charge("stalled")]);
    stack.send(&charges("quick", 9, 1));
    stack.await_replies(9);
    stack.await_charges(10);
    // A later commit in the other partition shows that the worker had its chance.
    stack.send(&[charge("elsewhere").on(1)]);
    wait::until("a commit elsewhere", || stack.committed(1) == 1);
    worker.kill();
    assert_eq!(stack.committed(0), 0);

    let _worker = stack.worker();
    let history = stack.finish();
    assert_eq!(history.statuses_for("stalled"), [Unknown]);
    assert_eq!(history.statuses_for("quick-0"), [Succeeded; 2]);
    assert_eq!(history.calls.len(), 11);
}

#[test]
fn aborted_commands_never_run_and_the_commit_passes_the_markers() {
    let stack = Stack::start(&[]);
    let _workers = stack.workers::<1>();
    let producer = stack.kafka.producer(&[("transactional.id", &stack.name)]);
    producer.init_transactions(PATIENCE).unwrap();
    let abort = |prefix| {
        producer.begin_transaction().unwrap();
        kafka::send(&producer, &stack.topic("commands"), &charges(prefix, 5, 1));
        producer.abort_transaction(PATIENCE).unwrap();
    };
    abort("aborted-first");
    producer.begin_transaction().unwrap();
    stack.send_through(&producer, &charges("committed", 5, 1));
    producer.commit_transaction(PATIENCE).unwrap();
    abort("aborted-last");
    wait::until("15 records and 3 markers", || stack.committed(0) == 18);

    assert_eq!(stack.finish().tally(), [(Succeeded, 5)]);
    let calls = stack.calls();
    assert!(
        calls.iter().all(|key| key.starts_with("committed")),
        "{calls:?}"
    );
}

#[test]
fn the_commit_passes_the_gaps_of_a_compacted_topic() {
    let stack = Stack::bare(&[], Options::default());
    let topic = stack.topic("commands");
    let eager_compaction = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "100"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    stack.kafka.create_topic(&topic, 1, &eager_compaction);
    stack.succeed(&["init"]);
    let commands: Vec<_> = (0..30)
        .map(|index| charge(index).keyed(&format!("customer-{}", index / 10)))
        .collect();
    let mut sent = stack.send(&commands);
    // Only closed segments are compacted, and only a write closes one.
    let kept = wait::for_some("compaction", || {
        sent.extend(stack.send(&[charge("filler").keyed("filler")]));
        let kept = stack.kafka.read(&topic, |record| record.offset);
        kept.starts_with(&[9, 19, 29]).then_some(kept)
    });
    // The cleaner may yet take more of the fillers.
    sent.retain(|source| !kept[..3].contains(&source.offset));
    let _worker = stack.worker();
    stack.await_drained();
    let replies = stack.replies();
    sent.retain(|source| replies.iter().all(|reply| reply.source != Some(*source)));
    stack.forget(&sent);

    assert_eq!(stack.check().statuses(), [Succeeded]);
    let mut calls = stack.calls();
    calls.sort();
    assert_eq!(calls, ["19", "29", "9", "filler"]);
}

#[test]
fn commits_neither_fall_nor_skip_when_a_partition_moves_away_and_back() {
    let stack = Stack::start(&[("kafka.partitions", "2")]);
    let [first] = stack.workers();
    stack.send(&charges("before", 20, 2));
    stack.await_drained();

    // These calls stay in flight on the first worker while a partition leaves and returns.
    let hold = stack.hold("held");
    stack.send(&charges("held", 4, 2));
    stack.send(&charges("behind", 20, 2));
    stack.await_calls(44);
    let mut second = stack.worker();
    wait::until("a partition to move", || second.partitions() == 1);
    stack.send(&charges("away", 20, 2));
    stack.await_calls(64);
    second.signal(nix::sys::signal::SIGTERM);
    wait::until("it to move back", || {
        first.events("partition assigned").len() == 3
    });
    stack.send(&charges("back", 20, 2));
    stack.await_calls(84);
    assert_eq!([stack.committed(0), stack.committed(1)], [10, 10]);
    hold.release();

    let history = stack.finish();
    assert_eq!(history.statuses(), [Succeeded]);
    assert_eq!(history.calls.len(), 84);
    assert_commits_only_rise(&history, 2);
}

#[test]
fn workers_come_and_go_under_load_without_leaving_doubt() {
    let stack = Stack::start(&[("kafka.partitions", "4")]);
    stack.script(|call| {
        Behaviour::succeed().answer_after(Duration::from_millis(call.arrival % 400))
    });
    let [first] = stack.workers();
    let mut batches = 0;
    let mut load_until = |what, holds: &mut dyn FnMut() -> bool| {
        wait::until(what, || {
            batches += 1;
            stack.send(&charges(&format!("batch-{batches}"), 8, 4));
            holds()
        });
    };
    for _ in 0..2 {
        let mut second = stack.worker();
        load_until("partitions to move", &mut || second.partitions() == 2);
        second.signal(nix::sys::signal::SIGTERM);
        load_until("them to move back", &mut || first.partitions() == 4);
        assert_eq!(second.await_exit(), 0);
    }

    let history = stack.finish();
    assert_eq!(history.statuses(), [Succeeded]);
    assert_eq!(history.calls.len(), batches * 8);
    assert_commits_only_rise(&history, 4);
}

#[test]
fn a_rewound_group_runs_nothing_again() {
    let stack = Stack::start(&[]);
    let mut worker = stack.worker();
    stack.send(&charges("key", 20, 1));
    stack.send(&[charge("key-0").with("amount", 1)]);
    stack.await_drained();
    worker.stop();
    stack
        .kafka
        .set_commits(&stack.name, &stack.topic("commands"), &[(0, 0)]);
    wait::until("the rewind", || stack.committed(0) == 0);

    let _worker = stack.worker();
    let history = stack.finish();
    assert_eq!(history.replies.len(), 42);
    assert_eq!(history.calls.len(), 20);
    assert_eq!(history.dead_letters.len(), 1);
}

fn assert_commits_only_rise(history: &History, partitions: u32) {
    for partition in 0..partitions {
        let commits = history.commits.iter().map(|commit| commit.next);
        let commits: Vec<_> = commits.filter(|next| next.partition == partition).collect();
        assert!(commits.is_sorted(), "{commits:?}");
    }
}
