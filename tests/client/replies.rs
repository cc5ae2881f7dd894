//! Each caller gets its own reply.

use payonce::{Client, ClientError, Intent, Status};

use crate::rig::{changed, charge, connect, final_reply, finish, pay, publish, settings};
use crate::support::stack::Stack;
use crate::support::wait;

#[test]
fn a_saved_intent_gets_its_first_receipt_from_another_client() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let intent = charge();
    let saved = serde_json::to_string(&intent).unwrap();
    let first = pay(&connect(&stack), &intent);
    let retry = pay(&connect(&stack), &serde_json::from_str(&saved).unwrap());

    assert_eq!(
        (first.status, first.amount),
        (Status::Succeeded, Some(1999))
    );
    assert_eq!((first.replayed, retry.replayed), (false, true));
    assert_eq!(first.value, retry.value);
    let written = stack
        .kafka
        .read(&stack.topic("replies"), |record| record.value);
    assert_eq!(written[0].as_deref(), Some(&*first.value));
    assert_eq!(stack.charges(), 1);
}

#[test]
fn a_reply_is_kept_until_asked_for_while_other_callers_join_and_leave() {
    let stack = Stack::start(&[("kafka.partitions", "3")]);
    let _worker = stack.worker();
    let (early, leaving) = (connect(&stack), connect(&stack));
    let answers = stack.hold("");
    let intent = charge();
    let sent = publish(&early, &intent);
    drop((publish(&leaving, &intent), leaving));
    stack.await_charges(1);
    let joining = connect(&stack);
    answers.release();
    stack.await_replies(2);

    for _ in 0..3 {
        // A new client's first reply races its reader's start.
        assert_eq!(pay(&connect(&stack), &charge()).status, Status::Succeeded);
    }
    drop(early);
    let reply = final_reply(&sent);
    assert_eq!(reply.idempotency_key.as_deref(), Some(intent.key()));
    assert_eq!(reply.value, pay(&joining, &intent).value);
    assert_eq!(stack.charges(), 4);
}

#[test]
fn many_copies_of_many_intents_at_once_charge_each_once() {
    let stack = Stack::start(&[("kafka.partitions", "3")]);
    let _worker = stack.worker();
    let clients = [connect(&stack), connect(&stack)];
    let intents: Vec<_> = (0..10).map(|_| charge()).collect();
    let copies = (0..2000).map(|copy| {
        let (client, intent) = (clients[copy % 2].clone(), intents[copy / 200].clone());
        tokio::spawn(async move { client.publish(&intent).await?.final_reply().await })
    });
    let replies = finish(async { futures_util::future::try_join_all(copies).await }).unwrap();
    let replies: Vec<_> = replies.into_iter().map(Result::unwrap).collect();

    for (intent, replies) in intents.iter().zip(replies.chunks(200)) {
        assert_eq!(replies[0].idempotency_key.as_deref(), Some(intent.key()));
        assert!(replies.iter().all(|reply| reply.value == replies[0].value));
        assert_eq!(replies.iter().filter(|reply| !reply.replayed).count(), 1);
    }
    assert_eq!(stack.charges(), 10);
}

#[test]
fn a_payment_goes_on_when_its_future_and_its_client_are_dropped() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let client = connect(&stack);
    futures_util::FutureExt::now_or_never(client.publish(&charge()));
    drop(client);
    stack.await_charges(1);
}

#[test]
fn a_worker_with_a_mapping_reads_the_clients_commands() {
    let stack = Stack::start(&[
        ("commands.root", "/data"),
        ("commands.amounts", "major"),
        ("commands.fields.idempotency_key", "/request_id"),
    ]);
    let _worker = stack.worker();
    let reply = pay(&connect(&stack), &charge());
    assert_eq!(
        (reply.status, reply.amount),
        (Status::Succeeded, Some(1999))
    );
    assert_eq!(stack.charges(), 1);
}

#[test]
fn a_client_can_start_before_the_first_worker() {
    let stack = Stack::bare(&[], Default::default());
    let sent = publish(&connect(&stack), &charge());
    stack.succeed(&["init", "--from", "earliest"]);
    let _worker = stack.worker();
    assert_eq!(final_reply(&sent).status, Status::Succeeded);
}

#[test]
fn replies_in_partitions_that_were_added_are_found() {
    let stack = Stack::start(&[]);
    let (client, topic) = (connect(&stack), stack.topic("replies"));
    let sent: Vec<_> = (0..60).map(|_| publish(&client, &charge())).collect();
    stack.kafka.grow_topic(&topic, 4);
    wait::until("the partitions", || {
        stack.kafka.partitions(&topic) == Some(4)
    });
    let _worker = stack.worker();

    for sent in &sent {
        assert_eq!(final_reply(sent).status, Status::Succeeded);
    }
    assert!(stack.kafka.ends(&topic).iter().all(|end| *end > 0));
}

#[test]
fn a_refusal_ends_the_wait_for_a_final_reply() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let client = connect(&stack);
    let dated = |time| pay(&client, &changed(&charge(), "created_at", time)).status;
    assert_eq!(dated("2001-01-01T00:00:00Z"), Status::Expired);
    assert_eq!(dated("2999-01-01T00:00:00Z"), Status::Invalid);
    assert_eq!(stack.charges(), 0);
}

#[test]
fn a_command_too_large_for_its_topic_fails_alone() {
    let stack = Stack::bare(&[], Default::default());
    let limit = [("max.message.bytes", "10000")];
    stack
        .kafka
        .create_topic(&stack.topic("commands"), 1, &limit);
    stack.kafka.create_topic(&stack.topic("replies"), 1, &[]);
    let client = connect(&stack);
    let large = Intent::custom("shop-7").description("x".repeat(20_000));
    let [large, small] = [large.build().unwrap(), charge()].map(|i| client.enqueue(&i).unwrap());
    assert!(matches!(
        finish(large.reply()),
        Err(ClientError::TooLarge(_))
    ));
    assert!(!large.is_published());
    finish(small.published()).unwrap();
}

#[test]
fn a_full_client_refuses_until_a_place_is_freed() {
    let stack = Stack::start(&[]);
    let (client, intent) = (connect(&stack), charge());
    let enqueue = |_| client.enqueue(&intent).unwrap();
    let mut sent: Vec<_> = (0..Client::CAPACITY).map(enqueue).collect();
    finish(client.flush()).unwrap();
    assert_eq!(client.enqueue(&intent).unwrap_err(), ClientError::Full);
    sent.pop();
    publish(&client, &intent);
    let published = stack.kafka.end(&stack.topic("commands"), 0);
    assert_eq!(published, Client::CAPACITY as u64 + 1);
}

#[test]
fn a_wrong_setting_is_named() {
    let stack = Stack::bare(&[], Default::default());
    let error = finish(Client::connect(&settings(&stack, " "))).unwrap_err();
    assert!(matches!(&error, ClientError::Misconfigured(text) if text.contains("kafka.brokers")));
}
