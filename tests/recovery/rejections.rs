//! A call that did not run, for a key that another worker may send again.

use std::time::Duration;

use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};
use payonce::payment::Status::{Failed, Succeeded};
use payonce::sandbox::{Behaviour, Hold, Options};

use crate::evidence::Stage::{Claimed, Final, InDoubt, Released};
use crate::evidence::in_journal;
use crate::support::record::charge;
use crate::support::scripting::Scripting;
use crate::support::stack::Stack;
use crate::support::wait;

const KEY: &str = "rejected";

fn deduplicating() -> Stack {
    let options = Options {
        deduplicates_for: Some(Duration::from_mins(10)),
        ..Options::default()
    };
    let stack = Stack::bare(&[("gateway.deduplicates_for", "10m")], options);
    stack.succeed(&["init"]);
    stack
}

#[test]
fn a_400_does_not_fail_a_key_that_another_worker_has_charged() {
    let stack = deduplicating();
    let (rejection, success) = (Hold::new(), Hold::new());
    let first = Behaviour::refuse(400).hold_answer(&rejection);
    let later = Behaviour::succeed().hold_answer(&success);
    stack.script(move |call| match call.attempt {
        1 => first.clone(),
        _ => later.clone(),
    });
    let mut frozen = stack.worker();
    stack.send(&[charge(KEY)]);
    stack.await_calls(1);
    frozen.signal(SIGSTOP);
    rejection.release();

    let _successor = stack.worker();
    stack.await_charges(1);
    assert_eq!(in_journal(&stack, KEY), [Claimed, InDoubt]);
    frozen.signal(SIGCONT);
    wait::until("the first worker to act on its 400", || {
        in_journal(&stack, KEY).len() > 2
    });
    success.release();

    let history = stack.finish();
    assert_eq!(history.statuses(), [Succeeded]);
    assert_eq!(in_journal(&stack, KEY)[2], Released);
    assert_eq!((history.calls.len(), stack.charges()), (2, 1));
}

#[test]
fn a_400_fails_a_key_that_nobody_else_has_touched_after_one_call() {
    for (stack, journal) in [
        (deduplicating(), &[Claimed, Released, Claimed, Final][..]),
        (Stack::start(&[]), &[Claimed, Final]),
    ] {
        stack.script(|_| Behaviour::refuse(400));
        let _worker = stack.worker();
        stack.send(&[charge(KEY)]);
        stack.await_replies(1);
        stack.send(&[charge(KEY)]);

        let history = stack.finish();
        let replies = history.replies_for(KEY);
        let said = Vec::from_iter(replies.iter().map(|reply| (reply.status, reply.replayed)));
        assert_eq!(said, [(Failed, false), (Failed, true)]);
        assert_eq!(history.calls.len(), 1);
        assert_eq!(in_journal(&stack, KEY), journal);
    }
}
