//! Redis loses keys that were charged, and then every command comes again.

use std::time::Duration;

use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};
use payonce::payment::Status::Succeeded;
use payonce::sandbox::Behaviour;

use crate::evidence::Stage::Final;
use crate::evidence::{assert_rebuilt_because, epoch, in_redis, ready_for, serve, stack_on};
use crate::support::proxy::Proxy;
use crate::support::record::charges;
use crate::support::redis::{Flavor, Server};
use crate::support::scripting::Scripting;
use crate::support::wait;

/// A primary and its replica, behind an address that can move.
struct Pair {
    primary: Server,
    replica: Server,
    address: Proxy,
}

impl Pair {
    fn move_to_the_replica(&mut self) {
        self.address.switch_to(self.replica.address());
        self.address.cut();
        std::mem::swap(&mut self.primary, &mut self.replica);
    }
}

/// `halfway` comes between two halves of the charges. `strike` comes after them, while the worker
/// is frozen, so that it sees only the result.
fn survives(halfway: impl FnOnce(&Pair), strike: impl FnOnce(&mut Pair), cause: &str) {
    let primary = Server::start(Flavor::System);
    let mut pair = Pair {
        replica: primary.start_replica(),
        address: Proxy::start(primary.address()),
        primary,
    };
    let stack = stack_on(&format!("redis://{}", pair.address.address()), &[]);
    let commands = charges("key", 100, 1);
    let mut worker = stack.worker();
    serve(&stack, &commands[..50]);
    pair.replica.catch_up_with(&pair.primary);
    halfway(&pair);
    serve(&stack, &commands[50..]);
    assert_eq!(in_redis(&stack, &pair.primary, "key-99"), Some(Final));

    worker.signal(SIGSTOP);
    strike(&mut pair);
    assert_eq!(in_redis(&stack, &pair.primary, "key-99"), None);
    stack.send(&commands);
    worker.signal(SIGCONT);

    let history = stack.finish();
    assert_rebuilt_because(&stack, cause);
    assert_eq!(history.statuses(), [Succeeded]);
    assert_eq!(history.calls.len(), 100);
}

#[test]
fn a_flush() {
    survives(
        |_| {},
        |pair| pair.primary.run("FLUSHALL"),
        "marker is missing",
    );
}

#[test]
fn a_restart_from_an_old_snapshot() {
    survives(
        |pair| pair.primary.run("SAVE"),
        |pair| pair.primary.restart(),
        "run_id",
    );
}

#[test]
fn a_swap_for_an_empty_server() {
    let swap = |pair: &mut Pair| {
        pair.replica = Server::start(Flavor::System);
        pair.move_to_the_replica();
    };
    survives(|_| {}, swap, "marker is missing");
}

#[test]
fn an_eviction_and_then_a_failover_to_a_replica_that_reports_none() {
    let strike = |pair: &mut Pair| {
        pair.primary
            .run("CONFIG SET maxmemory-policy volatile-lru maxmemory 1");
        wait::until("all finals to be evicted", || {
            pair.primary.query::<u64>("DBSIZE") == 1
        });
        pair.replica.catch_up_with(&pair.primary);
        pair.replica.promote();
        pair.move_to_the_replica();
        assert_eq!(pair.primary.info("evicted_keys"), "0");
    };
    survives(|_| {}, strike, "run_id");
}

#[test]
fn a_primary_that_resyncs_without_the_keys_and_is_promoted_again() {
    let strike = |pair: &mut Pair| {
        let run_id = pair.primary.info("run_id");
        pair.primary.follow(&pair.replica);
        pair.primary.promote();
        assert_eq!(pair.primary.info("run_id"), run_id);
    };
    survives(|pair| pair.replica.promote(), strike, "master_replid");
}

#[test]
fn flushes_under_load_leave_nothing_unknown() {
    let redis = Server::start(Flavor::System);
    let stack = stack_on(
        &redis.url(),
        &[("kafka.partitions", "2"), ("gateway.concurrency", "16")],
    );
    stack.script(|_| Behaviour::succeed().answer_after(Duration::from_millis(20)));
    let _workers = stack.workers::<2>();
    for round in 0..3 {
        // Each key comes on both partitions, so that each worker waits on the other's claims.
        let commands = charges(&format!("round-{round}"), 400, 1).into_iter();
        stack.send(&Vec::from_iter(
            commands.flat_map(|command| [command.clone().on(1), command]),
        ));
        stack.await_calls(round * 400 + 50);
        let before = epoch(&stack);
        redis.run("FLUSHALL");
        wait::until("a rebuild", || ready_for(&stack, &redis) > Some(before));
    }

    let history = stack.finish();
    assert_eq!(history.tally(), [(Succeeded, 2400)]);
    assert_eq!(history.calls.len(), 1200);
}
