//! Calls that may have run, and what each kind of gateway lets payonce do about them.

use std::time::Duration;

use payonce::payment::Status::{Declined, Pending, Succeeded, Unknown};
use payonce::sandbox::{Behaviour, Hold, Options, Sandbox};

use crate::support::proxy::Proxy;
use crate::support::record::charge;
use crate::support::scripting::{SandboxControls, Scripting};
use crate::support::stack::{Settings, Stack};
use crate::support::wait;
use crate::tools::{LOOKUPS, listed};

/// Several sweeps of the resolver.
const A_WHILE: Duration = Duration::from_secs(4);
const DEDUPLICATES: (&str, &str) = ("gateway.deduplicates_for", "10m");

fn deduplicating(window: Duration, settings: Settings) -> Stack {
    let options = Options {
        deduplicates_for: Some(window),
        record_calls: true,
        ..Options::default()
    };
    let stack = Stack::bare(settings, options);
    stack.succeed(&["init"]);
    stack
}

#[track_caller]
fn assert_sent_again_unchanged(stack: &Stack) {
    let calls = stack.sandbox.calls();
    assert!(calls.len() > 1, "it was not sent again");
    for call in &calls {
        assert_eq!((&call.key, &call.body), (&calls[0].key, &calls[0].body));
    }
}

/// Books the first call and answers it 500. Every later call gets this status.
fn fail_after_booking(stack: &Stack, later_status: u16) {
    stack.script(move |call| match call.attempt {
        1 => Behaviour::succeed().server_error(),
        _ => Behaviour::refuse(later_status),
    });
}

#[test]
fn a_lookup_that_finds_nothing_proves_nothing() {
    let stack = Stack::start(&[("gateway.timeout", "1s")]);
    let booking = Hold::new();
    let late = Behaviour::succeed().hold_booking(&booking);
    stack.script(move |_| late.clone());
    let lookups = Proxy::start(stack.sandbox.address());
    let lookup_url = format!("http://{}/payments/{{key}}", lookups.address());
    let _worker = stack.spawn(&["run"], &[("gateway.lookup_url", &lookup_url)]);
    stack.send(&[charge("late")]);
    stack.await_replies(1);
    wait::until("a second lookup", || lookups.connections() >= 2);
    assert_eq!((stack.charges(), stack.reply_count()), (0, 1));

    booking.release();
    stack.await_replies(2);
    assert_eq!(stack.finish().statuses_for("late"), [Unknown, Succeeded]);
    assert_eq!((stack.calls().len(), stack.charges()), (1, 1));
}

#[test]
fn a_timeout_and_two_409s_end_in_the_stored_success() {
    let settings = [
        DEDUPLICATES,
        ("gateway.timeout", "2s"),
        ("keys.lease", "20s"),
    ];
    let stack = deduplicating(Duration::from_mins(10), &settings);
    let answer = Hold::new();
    // The sandbox answers 409 for as long as the first call runs.
    stack.script(move |call| {
        if call.attempt == 3 {
            answer.release();
        }
        Behaviour::succeed().hold_answer(&answer)
    });
    let _worker = stack.worker();
    stack.send(&[charge("slow")]);

    assert_eq!(stack.finish().statuses_for("slow"), [Succeeded]);
    assert_eq!((stack.calls().len(), stack.charges()), (4, 1));
    assert_sent_again_unchanged(&stack);
}

#[test]
fn nothing_is_sent_again_once_the_gateway_has_forgotten_the_key() {
    let window = Duration::from_secs(3);
    let stack = deduplicating(window, &[("gateway.deduplicates_for", "3s")]);
    let answer = stack.hold("");
    let mut worker = stack.worker();
    stack.send(&[charge("forgotten")]);
    stack.await_charges(1);
    worker.kill();
    answer.release();
    std::thread::sleep(2 * window);

    let _worker = stack.worker();
    stack.await_replies(1);
    wait::throughout(A_WHILE, "one call", || stack.calls().len() == 1);
    assert_eq!(stack.finish().statuses_for("forgotten"), [Unknown]);
    assert_eq!(stack.charges(), 1);
}

#[test]
fn the_body_of_a_2xx_decides_and_pending_becomes_final() {
    let stack = Stack::start(&[LOOKUPS]);
    let decision = Hold::new();
    let (approved, refused) = (
        Behaviour::pend().turn_on_release(Succeeded, &decision),
        Behaviour::pend().turn_on_release(Declined, &decision),
    );
    stack.script(move |call| match call.command.idempotency_key.as_str() {
        "approved" => approved.clone(),
        "refused" => refused.clone(),
        _ => Behaviour::decline().status(201),
    });
    let _worker = stack.worker();
    stack.send(&["declined", "approved", "refused"].map(charge));
    stack.await_replies(3);
    stack.send(&[charge("approved")]);
    stack.await_replies(4);
    decision.release();
    stack.await_replies(6);

    let history = stack.finish();
    assert_eq!(history.statuses_for("declined"), [Declined]);
    assert_eq!(
        history.statuses_for("approved"),
        [Pending, Pending, Succeeded]
    );
    assert_eq!(history.statuses_for("refused"), [Pending, Declined]);
    assert_eq!(history.calls.len(), 3);
}

#[test]
fn a_400_to_a_resend_says_nothing_of_the_first_call() {
    let stack = deduplicating(Duration::from_mins(10), &[DEDUPLICATES]);
    fail_after_booking(&stack, 400);
    let _worker = stack.worker();
    stack.send(&[charge("resent")]);
    stack.await_replies(1);
    // The resolver's resends get it too.
    stack.await_calls(stack.calls().len() + 2);
    assert_eq!(stack.finish().statuses_for("resent"), [Unknown]);

    stack.script(|_| Behaviour::succeed());
    stack.await_replies(2);
    assert_eq!(stack.finish().statuses_for("resent"), [Unknown, Succeeded]);
    assert_sent_again_unchanged(&stack);
}

#[test]
fn a_key_in_doubt_is_sent_again_only_to_its_own_gateway() {
    let stack = deduplicating(Duration::from_mins(10), &[DEDUPLICATES]);
    fail_after_booking(&stack, 503);
    let mut worker = stack.worker();
    stack.send(&[charge("doubtful")]);
    stack.await_replies(1);
    worker.stop();

    let other = Sandbox::start(Options::default()).unwrap();
    let mut worker = stack.spawn(&["run"], &[("gateway.url", &other.url())]);
    stack.send(&[charge("doubtful")]);
    stack.await_replies(2);
    wait::throughout(2 * A_WHILE, "no call", || other.connections() == 0);
    worker.stop();

    stack.script(|_| Behaviour::succeed());
    let _worker = stack.worker();
    stack.await_replies(3);
    assert_eq!(
        stack.finish().statuses_for("doubtful"),
        [Unknown, Unknown, Succeeded]
    );
    assert_eq!(stack.charges(), 1);
    assert_sent_again_unchanged(&stack);
}

#[test]
fn declaring_deduplication_later_does_not_cover_earlier_calls() {
    let stack = Stack::start(&[]);
    stack.script(|_| Behaviour::succeed().server_error());
    let mut worker = stack.worker();
    stack.send(&[charge("doubtful")]);
    stack.await_replies(1);
    worker.stop();

    let _worker = stack.spawn(&["run"], &[DEDUPLICATES]);
    stack.send(&[charge("doubtful")]);
    stack.await_replies(2);
    wait::throughout(2 * A_WHILE, "one call", || stack.calls().len() == 1);
    assert_eq!(stack.finish().statuses_for("doubtful"), [Unknown; 2]);
    assert_eq!(listed(&stack), ["doubtful"]);
}
