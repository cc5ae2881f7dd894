//! Kafka goes away, or loses the client's place.

use std::time::Duration;

use payonce::{Client, ClientError, Status};

use crate::rig::{charge, connect, final_reply, finish, pay, publish, settings};
use crate::support::broker::Broker;
use crate::support::stack::Stack;
use crate::support::wait;

#[test]
fn waits_outlast_a_broker_that_is_killed() {
    let mut broker = Broker::stopped();
    broker.start();
    let stack = Stack::start(&[("kafka.brokers", &broker.address())]);
    let client = connect(&stack);
    let before = publish(&client, &charge());
    broker.kill();

    let during = client.enqueue(&charge()).unwrap();
    let refused = finish(Client::connect(&settings(&stack, &broker.address())));
    assert!(matches!(refused, Err(ClientError::Unavailable(_))));
    wait::throughout(Duration::from_secs(1), "no word", || !during.is_published());
    broker.start();
    let _worker = stack.worker();

    for sent in [before, during] {
        assert_eq!(final_reply(&sent).status, Status::Succeeded);
    }
    assert_eq!(stack.charges(), 2);
}

#[test]
fn a_reply_topic_that_was_made_anew_is_read_from_its_start() {
    let stack = Stack::start(&[]);
    let (client, topic) = (connect(&stack), stack.topic("replies"));
    let mut worker = stack.worker();
    for _ in 0..3 {
        pay(&client, &charge());
    }
    worker.stop();
    stack.kafka.delete_topic(&topic);
    stack.kafka.create_topic(&topic, 1, &[]);
    let _worker = stack.worker();
    assert_eq!(pay(&client, &charge()).status, Status::Succeeded);
    assert_eq!(stack.reply_count(), 1);
}
