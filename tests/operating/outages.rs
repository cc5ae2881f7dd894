//! A gateway in trouble must not turn a backlog into parked keys, nor one command pin a partition.

use std::time::{Duration, Instant};

use payonce::payment::Status::{Failed, Pending, Succeeded, Unknown};
use payonce::protocol::Breaker;
use payonce::sandbox::{Behaviour, Options};

use crate::support::record::{ACCOUNT, charge, charges};
use crate::support::scripting::SandboxControls;
use crate::support::stack::Stack;
use crate::support::wait;
use crate::tools::{await_ready, await_stall, listed};

#[test]
fn closed_idle_connections_cause_next_to_no_doubt() {
    const BURST: usize = 50;
    let options = Options {
        idle_timeout: Some(Duration::from_secs(1)),
        ..Options::default()
    };
    let stack = Stack::bare(&[("gateway.concurrency", "4")], options);
    stack.succeed(&["init"]);
    let _workers = stack.workers::<1>();
    let gaps_ms = [0, 300, 900, 940, 960, 980, 1000, 1200];
    for (round, gap_ms) in gaps_ms.into_iter().enumerate() {
        std::thread::sleep(Duration::from_millis(gap_ms));
        stack.send(&charges(&format!("burst-{round}"), BURST as u32, 1));
        stack.await_replies((round + 1) * BURST);
    }

    let replies = stack.finish().replies;
    let unsettled = replies.iter().filter(|reply| reply.status != Succeeded);
    assert!(unsettled.count() <= replies.len() / 100);
    assert!(stack.sandbox.connections() > 4, "none was closed");
}

/// Set `OUTAGE_SECONDS` for a longer outage.
#[test]
fn an_outage_of_503s_parks_few_keys_of_a_large_backlog() {
    const COMMANDS: usize = 10_000;
    const CONCURRENCY: usize = 32;
    let outage_seconds = std::env::var("OUTAGE_SECONDS").map_or(4, |text| text.parse().unwrap());
    let stack = Stack::start(&[
        ("kafka.partitions", "3"),
        ("gateway.concurrency", &CONCURRENCY.to_string()),
    ]);
    stack.script(|_| Behaviour::refuse(503));
    stack.send(&charges("key", COMMANDS as u32, 3));
    let began = Instant::now();
    let worker = stack.worker();
    await_stall(&worker, "the circuit breaker is open");
    std::thread::sleep(Duration::from_secs(outage_seconds));
    stack.script(|_| Behaviour::succeed());
    // The pause between probes doubles from a quarter of a second to a minute.
    let seconds = began.elapsed().as_secs() + 1;
    let probes = (u64::from((4 * seconds).ilog2()) + 1 + seconds / 60) as usize;

    let tally = stack.finish().tally();
    let parked = listed(&stack).len();
    assert_eq!(tally, [(Succeeded, COMMANDS - parked), (Unknown, parked)]);
    assert!(
        parked <= CONCURRENCY + Breaker::THRESHOLD as usize + probes,
        "{parked} were parked"
    );
    assert_eq!(stack.calls().len(), COMMANDS);
    assert_eq!(stack.charges(), COMMANDS - parked);
    await_ready(&worker);
}

#[test]
fn a_refund_that_alone_gets_404_waits_and_the_partition_moves_on() {
    let stack = Stack::start(&[]);
    stack.script(|call| match call.command.kind.as_str() {
        "refund" => Behaviour::refuse(404),
        _ => Behaviour::succeed(),
    });
    let _worker = stack.worker();
    let refund = charge("refund")
        .with("type", "refund")
        .with("payment_id", "pay_gone");
    stack.send(&[refund.keyed("customer"), charge("behind").keyed("customer")]);
    // While nothing else goes through, it may be the settings that are wrong.
    stack.await_calls(8);
    assert_eq!(stack.reply_count(), 0);
    stack.send(&charges("other", 20, 1));

    stack.await_drained();
    assert_eq!(stack.charges(), 20);
    let give_up = [
        "resolve",
        "refund",
        "--account",
        ACCOUNT,
        "--not-charged",
        "--reason",
        "gone",
    ];
    wait::until("a moment between two tries", || {
        stack.run(&give_up, &[]).0 == 0
    });
    stack.await_replies(24);

    let history = stack.finish();
    assert_eq!(history.statuses_for("refund"), [Pending, Failed]);
    assert_eq!(history.statuses_for("behind"), [Pending, Succeeded]);
    let reason = history.replies_for("refund")[0].reason.as_ref().unwrap();
    assert!(reason.contains("404"), "{reason}");
}
