//! How many keys a crash or a hang leaves in doubt.

use std::time::{Duration, Instant};

use payonce::payment::Status::{Succeeded, Unknown};
use payonce::sandbox::Behaviour;

use crate::support::record::{charge, charges};
use crate::support::scripting::Scripting;
use crate::support::stack::Stack;
use crate::tools::*;

#[test]
fn a_kill_parks_hardly_more_than_the_calls_in_flight() {
    let stack = Stack::start(&[("gateway.concurrency", "100")]);
    stack.script(|_| Behaviour::succeed().answer_after(Duration::from_millis(200)));
    let mut worker = stack.worker();
    stack.send(&charges("key", 3000, 1));
    stack.await_calls(650);
    worker.kill();
    stack.script(|_| Behaviour::succeed());
    let _worker = stack.worker();
    let history = stack.finish();
    let parked = history
        .replies
        .iter()
        .filter(|it| it.status == Unknown)
        .count();
    println!("a kill parked {parked} keys, with 100 calls at once");
    assert!((1..=110).contains(&parked), "{parked} keys were parked");
}

#[test]
fn a_hang_parks_few_keys() {
    let (hang, timeout) = if is_full_size() {
        (60, "30s")
    } else {
        (10, "6s")
    };
    let stack = Stack::start(&[("gateway.timeout", timeout)]);
    let _worker = warm_worker(&stack);
    stack.script(|_| Behaviour::succeed().never_answer());
    let began = Instant::now();
    for index in 0..20 * hang {
        std::thread::sleep((Duration::from_millis(50) * index).saturating_sub(began.elapsed()));
        stack.send(&[charge(index)]);
    }
    stack.script(|_| Behaviour::succeed());
    let [(Succeeded, _), (Unknown, parked)] = stack.finish().tally()[..] else {
        panic!("the hang parked nothing");
    };
    println!("a hang of {hang} s parked {parked} keys");
    // A first answer that was slow, as on a busy machine, makes the worker more patient.
    assert!(
        parked <= size(80, 120) as usize,
        "{parked} keys were parked"
    );
}
