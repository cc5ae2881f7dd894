//! One key, sent more than once.

use payonce::sandbox::Behaviour;
use serde_json::json;

use crate::door::{
    Door, OTHER_TOKEN, TOKEN, await_published, fee, final_charges, payment, payment_with, post,
    published,
};
use crate::support::stack::Stack;

#[test]
fn each_final_answer_is_the_same_on_another_instance_and_after_a_restart() {
    let stack = Stack::start(&[]);
    let mut worker = stack.worker();
    let mut doors = [(); 2].map(|()| Door::start(&stack, &[]));
    stack.script(|call| match call.command.idempotency_key.as_str() {
        "declined" => Behaviour::decline(),
        _ => Behaviour::succeed(),
    });
    let transfer = json!({"amount": 900, "currency": "EUR", "destination": "acct_2"});
    let refund = json!({"amount": 450, "currency": "EUR", "payment_id": "pay_1"});
    let late = payment_with("late", "execute_before", "2020-01-01T00:00:00Z");
    let cases = [
        (payment("paid"), 200),
        (post("/v1/transfers", "moved", transfer), 200),
        (post("/v1/refunds", "returned", refund), 200),
        (payment("declined"), 402),
        (late, 400),
    ];
    let firsts = (cases.each_ref()).map(|(request, status)| doors[0].ask(request).expect(*status));
    assert!(firsts.iter().all(|first| !first.is_replayed()));
    let types = firsts[..3].iter().map(|first| first.json()["type"].take());
    assert_eq!(types.collect::<Vec<_>>(), ["charge", "transfer", "refund"]);
    let assert_repeated_by = |door: &Door| {
        for ((request, _), first) in cases.iter().zip(&firsts) {
            let retry = door.ask(request);
            assert_eq!(retry.receipt(), first.receipt());
            assert!(retry.is_replayed(), "{retry:?}");
        }
    };

    for door in &mut doors {
        assert_repeated_by(door);
        door.process.stop();
    }
    worker.stop();
    let _worker = stack.worker();
    assert_repeated_by(&Door::start(&stack, &[]));

    assert_eq!(final_charges(&stack), 4);
    assert_eq!(stack.calls(), ["paid", "moved", "returned", "declined"]);
    let values = (stack.kafka).read(&stack.topic("replies"), |reply| reply.value.unwrap());
    assert_eq!(firsts[0].body.as_bytes(), values[0]);
}

#[test]
fn two_hundred_requests_at_once_over_two_instances_are_one_charge() {
    let stack = Stack::start(&[("kafka.partitions", "4")]);
    let answer = stack.hold("");
    let _worker = stack.worker();
    let doors = [(); 2].map(|()| Door::start(&stack, &[]));
    let callers = doors.iter().cycle().take(200);
    let mut callers: Vec<_> = callers.map(|door| door.begin(&payment("rush"))).collect();
    await_published(&stack, 200);
    stack.await_charges(1);
    assert_eq!(stack.reply_count(), 0, "all wait for the first");

    answer.release();

    let responses: Vec<_> = callers
        .iter_mut()
        .map(|it| it.response().expect(200))
        .collect();
    for response in &responses {
        assert_eq!(response.receipt(), responses[0].receipt());
    }
    assert_eq!(responses.iter().filter(|it| it.is_replayed()).count(), 199);
    assert_eq!(final_charges(&stack), 1);
    assert_eq!(
        responses[0].json()["payment_id"],
        *stack.sandbox.ledger()[0].id
    );
}

#[test]
fn a_key_is_the_same_in_either_header_and_in_quotes() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let door = Door::start(&stack, &[]);
    let key = "7c2e94a0-31bd-4f68-a5d7-c08b6e1f4a29";
    let first = door.ask(&payment(key)).expect(200);

    for retry in [
        (payment(key).without("Idempotency-Key")).with("X-Idempotency-Key", key),
        payment(&format!("\"{key}\"")),
        payment(&key.to_uppercase()),
        post("/v1/payments", key, format!("{:#}", fee())),
    ] {
        assert_eq!(door.ask(&retry).receipt(), first.receipt());
    }
    assert_eq!(final_charges(&stack), 1);
}

#[test]
fn a_reused_key_is_422_and_an_old_command_is_410() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let door = Door::start(&stack, &[]);
    let first = door.ask(&payment("key")).expect(200);

    (door.ask(&payment_with("key", "amount", 451))).expect_problem(422);
    (door.ask(&payment_with("old", "created_at", "2020-01-01T00:00:00Z"))).expect_problem(410);

    assert_eq!(door.ask(&payment("key")).receipt(), first.receipt());
    assert_eq!(final_charges(&stack), 1);
}

#[test]
fn a_bad_request_is_told_why_and_publishes_nothing() {
    let stack = Stack::start(&[]);
    let door = Door::start(&stack, &[]);

    for (request, cause) in [
        (payment("key").without("Idempotency-Key"), "key"),
        (payment("key").with("X-Idempotency-Key", "another"), "key"),
        (payment_with("key", "idempotency_key", "another"), "key"),
        (payment(&"k".repeat(256)), "key"),
        (payment_with("key", "amount", 4.5), "minor units"),
        (payment_with("key", "currency", "euros"), "currency"),
        (payment_with("key", "type", "refund"), "type"),
        (post("/v1/transfers", "key", fee()), "destination"),
        (post("/v1/payments", "key", "amount=450"), "json"),
    ] {
        let problem = door.ask(&request).expect_problem(400).json();
        let detail = problem["detail"].as_str().unwrap().to_lowercase();
        assert!(detail.contains(cause), "{cause}: {problem}");
        assert!(!detail.contains("commands."), "a setting: {problem}");
    }
    (door.ask(&post("/v1/payment", "key", fee()))).expect_problem(404);
    assert_eq!(published(&stack), 0);
}

#[test]
fn a_mapping_for_other_producers_does_not_change_a_requests_amount() {
    let stack = Stack::start(&[("commands.amounts", "major")]);
    let _worker = stack.worker();

    let receipt = Door::start(&stack, &[]).ask(&payment("key")).expect(200);

    assert_eq!(receipt.json()["amount"], 450);
}

#[test]
fn a_header_that_a_proxy_has_joined_is_never_another_key() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let door = Door::start(&stack, &[]);
    let first = door.ask(&payment("k")).expect(200);

    let lists = [
        "k, k",
        "k,k",
        r#""k", "k""#,
        r#""k",k"#,
        "k, j",
        "k,",
        ", k",
    ];
    for list in lists {
        let other = (payment("k").without("Idempotency-Key")).with("X-Idempotency-Key", list);
        for request in [payment(list), other] {
            door.ask(&request).expect_problem(400);
        }
    }
    let refusal = door.ask(&payment("k, k")).expect(400).json();
    assert!(refusal.to_string().contains("Never respell"), "{refusal}");
    let two_lines = payment("k").with("idempotency-key", "\"k\"");
    assert_eq!(door.ask(&two_lines).receipt(), first.receipt());
    let two_accounts = payment("k").with("authorization", format!("Bearer {OTHER_TOKEN}"));
    let joined_tokens = payment("k").token(&format!("{OTHER_TOKEN}, Bearer {TOKEN}"));
    for request in [two_accounts, joined_tokens] {
        door.ask(&request).expect_problem(401);
    }
    assert_eq!(final_charges(&stack), 1);

    let own_comma = door.ask(&payment("\"a,b\"")).expect(200);
    assert_eq!(own_comma.json()["idempotency_key"], "a,b");
}

#[test]
fn a_time_may_be_seconds_with_a_fraction() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let door = Door::start(&stack, &[]);
    let dated = |key, time: &str| {
        let body = format!(r#"{{"amount": 450, "currency": "EUR", "created_at": {time}}}"#);
        door.ask(&post("/v1/payments", key, body))
    };
    let now = jiff::Timestamp::now().as_second();

    dated("new", &format!("{now}.123456789")).expect(200);
    dated("old", "1.5778368001E9").expect_problem(410);
    let problem = dated("odd", "15778.5").expect_problem(400).json();
    let detail = problem["detail"].as_str().unwrap();
    assert!(detail.contains("seconds since 1970") && !detail.contains("commands."));
    assert_eq!(final_charges(&stack), 1);
}
