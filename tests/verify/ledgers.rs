//! Ledgers that name a payment's key in part, or not at all.

use payonce::sandbox::Options;
use serde_json::{Value, json};

use crate::support::record::{ACCOUNT, charge, charges};
use crate::support::stack::Stack;
use crate::tools::{
    booked, charge_again, exported, ledger_file, path, verify, verify_with, without, work_off,
};

const SHOUTED_UUID: &str = "3FA85F64-5717-4562-B3FC-2C963F66AFA6";

/// Seven payments, of which two have the same bare key and amount.
fn traded() -> (Stack, Vec<Value>) {
    let stack = Stack::start(&[]);
    let more = vec![
        charge("key-0").with("account", "shop-8"),
        charge(SHOUTED_UUID),
        charge("key-1"),
    ];
    work_off(&stack, &[charges("key", 5, 1), more].concat());
    let rows = booked(&stack);
    (stack, rows)
}

#[test]
fn any_way_of_naming_the_key_gives_the_same_findings() {
    let (stack, rows) = traded();
    let mut faulty = without(&rows, "key-4");
    charge_again(&mut faulty, "key-2");
    let bare = ("idempotency_key", "idempotency_key");
    for columns in [
        &[("key", "key")][..],
        &[("account", "account"), bare],
        &[bare],
        &[("idempotency_key", "key")],
        &[("key", "idempotency_key")],
    ] {
        eprintln!("with {columns:?}");
        let sound = verify(&stack, &exported(&rows, columns), &[]);
        assert_eq!(sound.assert_pass().count("charges"), 7);
        verify(&stack, &exported(&faulty, columns), &[])
            .assert_fail(&[("double_charge", "key-2"), ("missing_charge", "key-4")])
            .assert_cites(0, json!({"account": ACCOUNT, "offsets": ["0/2"]}));
    }
}

#[test]
fn with_ids_alone_a_second_charge_is_one_that_nothing_explains() {
    let (stack, rows) = traded();
    let sound = verify(&stack, &exported(&rows, &[]), &[]);
    assert_eq!(sound.assert_pass().count("charges"), 7);

    let mut faulty = without(&rows, "key-4");
    charge_again(&mut faulty, "key-2");
    verify(&stack, &exported(&faulty, &[]), &[])
        .assert_fail(&[("unexpected_charge", ""), ("missing_charge", "key-4")])
        .assert_cites(0, json!({"payment_ids": ["pay_again"]}));
}

#[test]
fn files_that_overlap_count_each_payment_once() {
    let (stack, mut rows) = traded();
    let verify_both = |first: &[Value], second: &[Value]| {
        let files = [first, second].map(ledger_file);
        verify_with(&stack, &["--ledger", path(&files[0]), path(&files[1])], &[])
    };
    let mut early = rows[..5].to_vec();
    early[4]["status"] = "pending".into();
    for late in [rows[2..].to_vec(), exported(&rows[2..], &[])] {
        for verified in [verify_both(&early, &late), verify_both(&late, &early)] {
            let charged = &verified.assert_pass().report["totals"][0]["charged"];
            assert_eq!(*charged, json!({"count": 7, "amount": 7 * 1999}));
        }
    }

    charge_again(&mut rows, "key-2");
    verify_both(&early, &rows[2..]).assert_fail(&[("double_charge", "key-2")]);
}

#[test]
fn an_order_number_alone_ties_a_second_charge_to_its_key() {
    let stack = Stack::start(&[]);
    let order = |number: u32| charge(number).with("reference", format!("order-{number}"));
    work_off(&stack, &[0, 1, 2].map(order));
    let mut rows = booked(&stack);
    let columns = [("reference", "Order Number")];
    verify(&stack, &exported(&rows, &columns), &[]).assert_pass();
    charge_again(&mut rows, "1");
    verify(&stack, &exported(&rows, &columns), &[]).assert_fail(&[("double_charge", "1")]);
}

/// Were each row compared with each key, this would take minutes in a debug build.
#[test]
fn many_accounts_that_use_one_key_are_each_given_their_row() {
    const ACCOUNTS: u64 = 40_000;
    let stack = Stack::bare(&[], Options::default());
    stack.kafka.create_topic(&stack.topic("commands"), 1, &[]);
    let command = |number: u64| {
        let command = charge("order-1").with("account", format!("shop-{number}"));
        command.with("amount", number + 1)
    };
    stack.send(&Vec::from_iter((0..ACCOUNTS).map(command)));
    let row = |(place, number): (u64, u64)| {
        json!({
            "id": format!("pay_{place}"), "idempotency_key": "order-1", "amount": number + 1,
            "currency": "USD", "status": "succeeded",
        })
    };
    let rows = Vec::from_iter((0..).zip((0..ACCOUNTS).chain([7])).map(row));
    let verified = verify(&stack, &rows, &[]);
    verified
        .assert_fail(&[("double_charge", "order-1")])
        .assert_cites(0, json!({"account": "shop-7"}));
    assert_eq!(
        verified.row_uses(),
        json!({"matched": ACCOUNTS - 1, "finding": 2})
    );
}
