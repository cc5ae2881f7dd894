//! Finals that come later, and with another delivery's correlation header.

use payonce::sandbox::{Behaviour, Hold};
use payonce::{Client, Intent, Sent, Status};
use serde_json::json;

use crate::rig::{changed, charge, connect, final_reply, finish, pay, publish};
use crate::support::kafka;
use crate::support::record::Record;
use crate::support::scripting::Scripting;
use crate::support::stack::Stack;
use crate::support::wait;

fn opened(client: &Client, intent: &Intent, status: Status) -> Sent {
    let sent = publish(client, intent);
    assert_eq!(finish(sent.reply()).unwrap().status, status);
    sent
}

#[test]
fn an_operators_decision_reaches_every_retry_and_no_other_account() {
    let stack = Stack::start(&[]);
    stack.script(|_| Behaviour::succeed().server_error());
    let _worker = stack.worker();
    let (client, other, intent) = (connect(&stack), connect(&stack), charge());
    let stranger = changed(&intent, "account", "shop-8");
    let stranger = opened(&client, &stranger, Status::Unknown);
    let attempts = [&client, &client, &other].map(|by| opened(by, &intent, Status::Unknown));
    let key = intent.key();
    stack.succeed(&[
        "resolve",
        key,
        "--account",
        "shop-7",
        "--charged",
        "pay_1",
        "--reason",
        "seen",
    ]);

    let replies = attempts.each_ref().map(final_reply);
    assert_eq!(stack.reply_count(), 5, "one final served all three");
    assert_eq!(replies[0].payment_id.as_deref(), Some("pay_1"));
    assert!(replies.iter().all(|reply| reply.value == replies[0].value));
    assert_eq!(replies.map(|reply| reply.replayed), [false, true, true]);
    assert_eq!(stranger.latest_reply().unwrap().status, Status::Unknown);
    assert_eq!(stack.charges(), 2);
}

#[test]
fn a_retry_hears_when_pending_turns_though_the_first_caller_has_gone() {
    let stack = Stack::start(&[("gateway.lookup_url", "http://{sandbox}/payments/{key}")]);
    let decision = Hold::new();
    let pending = Behaviour::pend().turn_on_release(Status::Declined, &decision);
    stack.script(move |_| pending.clone());
    let _worker = stack.worker();
    let intent = charge();
    drop(opened(&connect(&stack), &intent, Status::Pending));
    let retry = opened(&connect(&stack), &intent, Status::Pending);
    decision.release();
    assert_eq!(final_reply(&retry).status, Status::Declined);
}

#[test]
fn the_final_of_another_payment_under_the_key_is_never_handed_over() {
    let stack = Stack::start(&[]);
    let (client, intent) = (connect(&stack), charge());
    let first = publish(&client, &intent);
    // Their replies differ in nothing that a reply shows of its command.
    let other = publish(&client, &changed(&intent, "payment_method", "pm_2"));
    let _worker = stack.worker();

    assert_eq!(final_reply(&other).status, Status::Conflict);
    assert_eq!(final_reply(&first).status, Status::Succeeded);
    assert_eq!(
        stack.replies()[0].status,
        Status::Succeeded,
        "it came first"
    );
    assert_eq!(stack.charges(), 1);
}

/// Workers write replies in these orders only in races, so this test writes them itself.
#[test]
fn a_final_that_overtakes_the_open_reply_counts_and_those_of_an_earlier_life_do_not() {
    let stack = Stack::start(&[]);
    let (client, intent) = (connect(&stack), charge());
    let (sent, marker) = (publish(&client, &intent), publish(&client, &charge()));
    let numbers = stack.kafka.read(&stack.topic("commands"), |command| {
        command.header("correlation-id").unwrap().to_vec()
    });
    let reply = |status: &str, amount: u64, replayed: &str| {
        let value = json!({"idempotency_key": intent.key(), "account": "shop-7", "status": status,
            "type": "charge", "amount": amount, "currency": "USD"});
        Record::raw(value.to_string()).with_header("idempotent-replayed", replayed)
    };
    let open =
        |to: usize| reply("unknown", 1999, "true").with_header("correlation-id", &*numbers[to]);
    let producer = stack.kafka.producer(&[]);
    let write = |records: &[Record]| kafka::send(&producer, &stack.topic("replies"), records);

    write(&[
        Record::raw("not a reply"),
        reply("declined", 1999, "true"),
        reply("failed", 5, "false"),
        reply("succeeded", 1999, "false"),
        open(1),
    ]);
    wait::until("all to be read", || marker.latest_reply().is_some());
    assert_eq!(sent.latest_reply(), None);
    write(&[open(0)]);
    assert_eq!(final_reply(&sent).status, Status::Succeeded);
}

#[test]
fn a_conflict_with_an_open_key_stays_a_conflict() {
    let stack = Stack::start(&[]);
    stack.script(|_| Behaviour::pend());
    let _worker = stack.worker();
    let (client, intent) = (connect(&stack), charge());
    let first = opened(&client, &intent, Status::Pending);
    let other = opened(
        &client,
        &changed(&intent, "customer", "c"),
        Status::Conflict,
    );
    let key = intent.key();
    stack.succeed(&[
        "resolve",
        key,
        "--account",
        "shop-7",
        "--charged",
        "pay_1",
        "--reason",
        "seen",
    ]);

    assert_eq!(final_reply(&first).value, pay(&client, &intent).value);
    assert_eq!(final_reply(&other).status, Status::Conflict);
}
