//! One order paid under two keys.

use serde_json::{Value, json};

use crate::support::record::{Record, charge};
use crate::support::stack::Stack;
use crate::tools::{booked, row_of, verify, verify_with, work_off};

fn order(key: &str, reference: &str) -> Record {
    charge(key).with("reference", reference)
}

#[test]
fn an_order_paid_twice_is_a_finding_until_one_payment_is_refunded_in_full() {
    let stack = Stack::start(&[]);
    let names = ["by-command", "by-order", "by-hand", "by-status", "in-part"];
    let twice = |name: &str| [1, 2].map(|number| order(&format!("{name}-{number}"), name));
    let instalments = [
        order("first", "plan"),
        order("second", "plan").with("amount", 500),
    ];
    work_off(
        &stack,
        &[&names.map(twice).concat()[..], &instalments].concat(),
    );
    let mut keys = names.map(|name| format!("{name}-2"));
    keys.sort();
    let all = keys
        .each_ref()
        .map(|key| ("repeated_payment", key.as_str()));
    verify(&stack, &booked(&stack), &[]).assert_fail(&all);
    verify_with(&stack, &[], &[]).assert_fail(&all);

    let id = |key| row_of(&mut booked(&stack), key)["id"].clone();
    let refund = |key| charge(key).with("type", "refund");
    let refunds = [
        refund("whole").with("payment_id", id("by-command-1")),
        refund("of-the-order")
            .with("reference", "by-order")
            .with("amount", 1999),
        refund("part")
            .with("payment_id", id("in-part-2"))
            .with("amount", 100),
    ];
    work_off(&stack, &refunds);
    let mut rows = booked(&stack);
    row_of(&mut rows, "by-status-2")["status"] = "refunded".into();
    let half = |id: &str, amount: u64| -> Value {
        let mut row = row_of(&mut booked(&stack), "by-hand-1").clone();
        (row["id"], row["type"], row["amount"]) = (id.into(), "refund".into(), amount.into());
        row
    };
    rows.extend([half("re_1", 999), half("re_2", 1000)]);
    let verified = verify(&stack, &rows, &[]);
    verified.assert_fail(&[("repeated_payment", "in-part-2")]);
    assert_eq!(
        verified.report["totals"][0]["refunded"],
        json!({"count": 5, "amount": 3 * 1999 + 100})
    );
}
