//! A gateway that leaves doubt, and one that refuses for a while.

use std::time::Duration;

use payonce::payment::Status::{Declined, Failed, Succeeded, Unknown};
use payonce::sandbox::Behaviour;

use crate::support::record::{charge, charges};
use crate::support::scripting::{SandboxControls, Scripting};
use crate::support::stack::{Settings, Stack};
use crate::support::wait;

/// The gateway books a charge and then misbehaves, on a connection that has served a call before.
fn parks_without_sending_again(fault: Behaviour, settings: Settings) {
    let stack = Stack::start(settings);
    stack.script(move |call| match call.command.idempotency_key.as_str() {
        "doubtful" => fault.clone(),
        _ => Behaviour::succeed(),
    });
    let mut worker = stack.worker();
    stack.send(&["before", "doubtful"].map(|key| charge(key).keyed("customer")));
    stack.await_replies(2);
    assert_eq!(stack.sandbox.connections(), 1);

    // Neither a retry nor a fresh worker may send it again.
    stack.send(&[charge("doubtful")]);
    stack.await_replies(3);
    worker.stop();
    let _worker = stack.worker();
    stack.send(&["doubtful", "after"].map(|key| charge(key).keyed("customer")));

    let history = stack.finish();
    assert_eq!(history.statuses_for("doubtful"), [Unknown; 3]);
    assert_eq!(history.statuses_for("after"), [Succeeded]);
    assert_eq!(stack.calls(), ["before", "doubtful", "after"]);
    assert_eq!(stack.charges(), 3);
}

const REUSE: (&str, &str) = ("gateway.idle_timeout", "1m");

#[test]
fn a_charge_answered_with_500_is_unknown() {
    parks_without_sending_again(Behaviour::succeed().server_error(), &[REUSE]);
}

#[test]
fn a_charge_answered_with_an_html_502_is_unknown() {
    let page = "<html><body><h1>502 Bad Gateway</h1></body></html>";
    parks_without_sending_again(Behaviour::succeed().answer(502, page), &[REUSE]);
}

#[test]
fn a_charge_answered_with_504_is_unknown() {
    parks_without_sending_again(Behaviour::succeed().answer(504, ""), &[REUSE]);
}

#[test]
fn the_timeout_covers_a_body_that_stops_halfway() {
    let settings = [REUSE, ("gateway.timeout", "3s")];
    parks_without_sending_again(Behaviour::succeed().half_body(), &settings);
}

#[test]
fn a_reset_of_a_reused_connection_is_unknown() {
    parks_without_sending_again(Behaviour::succeed().reset(), &[REUSE]);
}

/// Set `OUTAGE_SECONDS` for a longer outage.
#[test]
fn an_outage_of_401s_caches_nothing_and_charges_everything_afterwards() {
    let outage_seconds = std::env::var("OUTAGE_SECONDS").map_or(4, |text| text.parse().unwrap());
    let stack = Stack::start(&[("kafka.partitions", "3")]);
    stack.script(|_| Behaviour::refuse(401));
    let _worker = stack.worker();
    stack.send(&charges("key", 200, 3));
    stack.await_calls(1);
    wait::throughout(Duration::from_secs(outage_seconds), "no reply", || {
        stack.reply_count() == 0
    });
    assert_eq!(stack.charges(), 0);

    stack.script(|_| Behaviour::succeed());
    assert_eq!(stack.finish().tally(), [(Succeeded, 200)]);
    assert_eq!(stack.charges(), 200);
}

#[test]
fn a_decline_and_a_bad_request_are_final() {
    let stack = Stack::start(&[]);
    stack.script(|call| match call.command.idempotency_key.as_str() {
        "declined" => Behaviour::decline(),
        _ => Behaviour::refuse(400),
    });
    let _worker = stack.worker();
    let commands = [charge("declined"), charge("malformed")];
    stack.send(&commands);
    stack.await_replies(2);
    stack.script(|_| Behaviour::succeed());
    stack.send(&commands);

    let history = stack.finish();
    assert_eq!(history.statuses_for("declined"), [Declined; 2]);
    assert_eq!(history.statuses_for("malformed"), [Failed; 2]);
    assert_eq!(history.calls.len(), 2);
}
