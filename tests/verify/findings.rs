//! Each kind of finding, planted among sound keys.

use payonce::sandbox::Behaviour;
use serde_json::{Value, json};

use crate::support::kafka;
use crate::support::record::{ACCOUNT, Record, charge, charges};
use crate::support::stack::Stack;
use crate::tools::{booked, charge_again, members, row_of, text, verify, without, work_off};

/// The keys `key-0` to `key-9` over two partitions, then `key-3` again and a decline.
fn traded() -> (Stack, Vec<Value>) {
    let stack = Stack::start(&[("kafka.partitions", "2")]);
    stack.script(|call| match call.command.idempotency_key.as_str() {
        "declined" => Behaviour::decline(),
        _ => Behaviour::succeed(),
    });
    let more = vec![charge("key-3").on(1), charge("declined")];
    work_off(&stack, &[charges("key", 10, 2), more].concat());
    stack.check();
    let rows = booked(&stack);
    (stack, rows)
}

fn id_of(rows: &mut [Value], key: &str) -> String {
    text(&row_of(rows, key)["id"]).into()
}

#[test]
fn a_second_charge_is_named_though_replies_and_redis_look_clean() {
    let (stack, mut rows) = traded();
    charge_again(&mut rows, "key-3");

    let verified = verify(&stack, &rows, &[]);
    verified.assert_fail(&[("double_charge", "key-3")]);
    let evidence = json!({
        "account": ACCOUNT, "type": "charge", "amount": 1999, "currency": "USD",
        "status": "succeeded", "offsets": ["1/1", "1/5"],
        "payment_ids": [id_of(&mut rows, "key-3"), "pay_again"],
    });
    verified.assert_cites(0, evidence);
    let second = &verified.report["findings"][0]["ledger_rows"][1];
    assert_eq!(
        json!([second["id"], second["line"], second["amount"]]),
        json!(["pay_again", rows.len(), 1999])
    );
    let total = &verified.report["totals"][0];
    assert_eq!(total["charged"], json!({"count": 11, "amount": 11 * 1999}));
    assert_eq!(total["duplicates_stopped"]["count"], 0);
}

#[test]
fn missing_unexpected_and_wrong_charges_are_named() {
    let (stack, mut rows) = traded();
    let [missing, short, foreign, declined] =
        ["key-0", "key-4", "key-5", "declined"].map(|key| id_of(&mut rows, key));
    row_of(&mut rows, "key-4")["amount"] = 199.into();
    row_of(&mut rows, "key-5")["currency"] = "EUR".into();
    row_of(&mut rows, "declined")["status"] = "succeeded".into();
    let mut stray = row_of(&mut rows, "key-1").clone();
    (stray["id"], stray["key"]) = ("pay_stray".into(), "stray".into());
    (stray["idempotency_key"], stray["amount"]) = ("stray".into(), 4200.into());
    rows.push(stray);

    let verified = verify(&stack, &without(&rows, "key-0"), &[]);
    verified.assert_fail(&[
        ("unexpected_charge", "declined"),
        ("unexpected_charge", "stray"),
        ("wrong_amount", "key-4"),
        ("wrong_amount", "key-5"),
        ("missing_charge", "key-0"),
    ]);
    let evidence = |id: &str, offset: &str| {
        json!({
            "account": ACCOUNT, "amount": 1999, "currency": "USD",
            "payment_ids": [id], "offsets": [offset],
        })
    };
    verified
        .assert_cites(0, evidence(&declined, "0/5"))
        .assert_cites(1, json!({"account": ACCOUNT, "payment_ids": ["pay_stray"]}))
        .assert_cites(2, evidence(&short, "0/2"))
        .assert_cites(3, evidence(&foreign, "1/2"))
        .assert_cites(4, evidence(&missing, "0/0"));
    let cited = |place: usize| &verified.report["findings"][place]["ledger_rows"][0];
    assert_eq!(
        json!([cited(1)["amount"], cited(2)["amount"], cited(3)["currency"]]),
        json!([4200, 199, "EUR"])
    );
}

#[test]
fn a_record_that_the_group_skipped_lacks_its_reply() {
    let (stack, rows) = traded();
    stack.send(&[charge("skipped"), charge("waiting")]);
    (stack.kafka).set_commits(&stack.name, &stack.topic("commands"), &[(0, 7)]);

    verify(&stack, &rows, &[])
        .assert_fail(&[("missing_reply", "skipped")])
        .assert_cites(0, json!({"amount": 1999, "offsets": ["0/6"]}));
}

#[test]
fn final_replies_that_differ_are_named_unless_they_answer_another_topic() {
    let (stack, mut rows) = traded();
    let replies = stack.kafka.read(&stack.topic("replies"), |reply| reply);
    let forged = |key: &str| {
        let is_its = |reply: &&Record| {
            let value: Value = serde_json::from_slice(reply.value.as_ref().unwrap()).unwrap();
            value["idempotency_key"] == key
        };
        let mut reply = replies.iter().find(is_its).unwrap().clone();
        reply.timestamp_ms = None;
        reply.with("payment_id", "pay_other")
    };
    // As a tool that copies values alone would publish it.
    let headless = |key| Record {
        headers: Vec::new(),
        ..forged(key)
    };
    let planted = [
        forged("key-2"),
        headless("key-6"),
        headless("key-8").with_header("payonce-source", "other.commands/0/4"),
    ];
    kafka::send(
        &stack.kafka.producer(&[]),
        &stack.topic("replies"),
        &planted,
    );

    let payment_ids = [id_of(&mut rows, "key-2"), "pay_other".into()];
    let evidence = json!({"amount": 1999, "offsets": ["0/1"], "payment_ids": payment_ids});
    verify(&stack, &rows, &[])
        .assert_fail(&[
            ("differing_replies", "key-2"),
            ("differing_replies", "key-6"),
        ])
        .assert_cites(0, evidence);
}

#[test]
fn a_refund_that_failed_later_and_an_order_paid_under_two_keys_are_named() {
    let stack = Stack::start(&[]);
    let order = |key, reference: &str| charge(key).with("reference", reference);
    let refund = order("refund", "order-2").with("type", "refund");
    let records = [
        order("first", "order-1"),
        order("second", "order-1"),
        order("other-shop", "order-1").with("account", "shop-8"),
        order("once", "order-2"),
        order("once", "order-2"),
        refund.with("payment_id", "pay_earlier"),
    ];
    work_off(&stack, &records);
    let mut rows = booked(&stack);
    let payments = ["first", "second"].map(|key| {
        let id = id_of(&mut rows, key);
        json!({"idempotency_key": key, "payment_id": id, "amount": 1999, "currency": "USD"})
    });
    let repeated = [json!({"account": ACCOUNT, "reference": "order-1", "payments": payments})];
    let allowing = ["--allow-repeated-references"];
    let verified = verify(&stack, &rows, &allowing);
    let report = &verified.assert_pass().report;
    assert_eq!(members(&report["repeated_references"]), repeated);
    let ids = ["first", "second"].map(|key| id_of(&mut rows, key));
    verify(&stack, &rows, &[])
        .assert_fail(&[("repeated_payment", "second")])
        .assert_cites(
            0,
            json!({"reference": "order-1", "amount": 1999, "payment_ids": ids}),
        );

    let mut failed = row_of(&mut rows, "refund").clone();
    failed["status"] = "failed".into();
    let evidence = json!({"type": "refund", "offsets": ["0/5"], "payment_ids": [failed["id"]]});
    rows.push(failed);
    verify(&stack, &rows, &allowing)
        .assert_fail(&[("missing_charge", "refund")])
        .assert_cites(0, evidence);
}
