//! Instances, callers and servers that go away.

use std::net::TcpStream;

use nix::sys::signal::Signal::SIGTERM;

use crate::door::{Door, SHORT_WAIT, await_published, final_charges, payment, poll};
use crate::http::Connection;
use crate::support::broker::Broker;
use crate::support::redis::{Flavor, Server};
use crate::support::stack::Stack;
use crate::support::wait;

#[test]
fn a_retry_after_an_instance_is_killed_in_mid_request_charges_nothing_more() {
    let stack = Stack::start(&[]);
    let answer = stack.hold("");
    let _worker = stack.worker();
    let [mut doomed, survivor] = [(); 2].map(|()| Door::start(&stack, &[]));
    let mut caller = doomed.begin(&payment("key"));
    stack.await_charges(1);

    doomed.process.kill();
    assert!(caller.try_response().is_err());
    let mut retry = survivor.begin(&payment("key"));
    await_published(&stack, 2);
    answer.release();

    let receipt = retry.response().expect(200).json();
    assert_eq!(receipt["payment_id"], *stack.sandbox.ledger()[0].id);
    assert_eq!(final_charges(&stack), 1);
}

#[test]
fn a_caller_that_hangs_up_changes_nothing_and_frees_its_place() {
    let stack = Stack::start(&[]);
    let elsewhere = Door::start(&stack, &[SHORT_WAIT]).ask(&payment("other"));
    let other = poll(&elsewhere.location());
    let door = Door::start(&stack, &[("serve.max_waiting", "1"), ("serve.wait", "1h")]);
    let caller = door.begin(&payment("key"));
    await_published(&stack, 2);
    door.ask(&other).expect_problem(429);

    drop(caller);
    wait::until("a free place", || door.ask(&other).status == 202);
    let _worker = stack.worker();
    assert_eq!(final_charges(&stack), 2);

    assert!(door.ask(&payment("key")).expect(200).is_replayed());
    assert_eq!(final_charges(&stack), 2);
}

#[test]
fn nothing_is_202_while_kafka_is_away() {
    let mut broker = Broker::stopped();
    broker.start();
    let stack = Stack::start(&[("kafka.brokers", &broker.address())]);
    let door = Door::start(&stack, &[("serve.wait", "2s")]);
    let location = door.ask(&payment("before")).location();

    broker.kill();
    let refusal = door.ask(&payment("during")).expect_problem(503);
    assert!(refusal.headers.contains_key("retry-after"));
    assert!(refusal.body.contains("same"), "{refusal:?}");

    broker.start();
    let _worker = stack.worker();
    for request in [payment("during"), poll(&location)] {
        wait::until("a receipt", || door.ask(&request).status == 200);
    }
    assert_eq!(final_charges(&stack), 2);
}

#[test]
fn sigterm_lets_no_one_in_and_answers_those_that_wait() {
    let stack = Stack::start(&[]);
    let answer = stack.hold("");
    let _worker = stack.worker();
    let mut door = Door::start(&stack, &[]);
    let _idle = Connection::open(door.address);
    let mut caller = door.begin(&payment("key"));
    stack.await_charges(1);

    door.process.signal(SIGTERM);
    wait::until("a closed port", || {
        TcpStream::connect(door.address).is_err()
    });
    assert!(door.process.is_running());
    answer.release();

    caller.response().expect(200);
    assert_eq!(door.process.await_exit(), 0);
    assert_eq!(final_charges(&stack), 1);
}

#[test]
fn a_request_that_would_outlast_the_shutdown_gets_a_location() {
    let stack = Stack::start(&[]);
    let settings = [
        ("shutdown_grace", "4s"),
        ("gateway.timeout", "1s"),
        ("serve.wait", "1h"),
    ];
    let mut door = Door::start(&stack, &settings);
    let mut caller = door.begin(&payment("key"));
    await_published(&stack, 1);

    door.process.stop();

    let location = caller.response().location();
    let _worker = stack.worker();
    Door::start(&stack, &[])
        .settle(&poll(&location))
        .expect(200);
    assert_eq!(final_charges(&stack), 1);
}

#[test]
fn a_location_outlives_the_loss_of_redis() {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[("redis.url", &redis.url())]);
    let door = Door::start(&stack, &[SHORT_WAIT]);
    let location = poll(&door.ask(&payment("key")).location());
    let mut worker = stack.worker();
    let receipt = door.settle(&location).expect(200);
    worker.stop();

    redis.run("FLUSHALL");
    door.ask(&location).expect(202);
    let _worker = stack.worker();

    assert_eq!(door.settle(&location), receipt);
    assert_eq!(final_charges(&stack), 1);
}
