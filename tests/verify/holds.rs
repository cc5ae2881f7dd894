//! Authorizations, with their captures, cancels and refunds.

use serde_json::{Value, json};

use crate::support::record::{Record, charge};
use crate::support::stack::Stack;
use crate::tools::{
    Verified, booked, file_of, like, path, row_of, text, verify, verify_with, with, without,
    work_off,
};

fn command(key: &str, kind: &str, amount: u64) -> Record {
    charge(key)
        .with("type", kind)
        .with("amount", amount)
        .with("reference", "order-1")
}

/// A hold of 90 USD, and then these commands, which act on it.
fn held_and(commands: &[Record]) -> (Stack, Vec<Value>) {
    let stack = Stack::start(&[]);
    work_off(&stack, &[command("hold", "authorize", 9000)]);
    let id = booked(&stack)[0]["id"].clone();
    let on_it = commands
        .iter()
        .map(|it| it.clone().with("payment_id", id.clone()).keyed("in order"));
    if !commands.is_empty() {
        work_off(&stack, &Vec::from_iter(on_it));
    }
    let rows = booked(&stack);
    (stack, rows)
}

fn verify_text(stack: &Stack, text: &str) -> Verified {
    verify_with(stack, &["--ledger", path(&file_of(text))], &[])
}

#[test]
fn money_taken_from_a_hold_needs_a_capture_of_its_own() {
    let (stack, rows) = held_and(&[]);
    verify(&stack, &rows, &[]).assert_pass();
    for kind in ["capture", "charge"] {
        let taken = like(&rows, "hold", json!({"id": "pay_taken", "type": kind}));
        let verified = verify(&stack, &with(&rows, &[taken]), &[]);
        verified.assert_fail(&[("unexpected_charge", "hold")]);
        assert_eq!(verified.report["totals"][0]["charged"]["amount"], 9000);
    }

    let (stack, rows) = held_and(&[command("capture", "capture", 9000)]);
    verify(&stack, &rows, &[]).assert_pass();
    verify(&stack, &without(&rows, "hold"), &[]).assert_pass();
    let again = like(&rows, "hold", json!({"id": "pay_again", "type": "capture"}));
    verify(&stack, &with(&rows, &[again]), &[]).assert_fail(&[("double_charge", "capture")]);
}

#[test]
fn a_hold_whose_status_alone_says_that_it_was_taken_never_passes() {
    let (stack, rows) = held_and(&[]);
    for (kind, status) in [("", "captured"), ("", "Refunded"), ("authorize", "settled")] {
        let taken = like(&rows, "hold", json!({"type": kind, "status": status}));
        verify(&stack, &[taken], &[]).assert_incomplete(&["shows as captured"]);
    }

    let (stack, mut rows) = held_and(&[command("capture", "capture", 9000)]);
    row_of(&mut rows, "hold")["status"] = "captured".into();
    verify(&stack, &rows, &[]).assert_pass();
}

#[test]
fn an_adjustment_of_the_order_does_not_stand_in_for_its_charge() {
    let stack = Stack::start(&[]);
    work_off(&stack, &[command("paid", "charge", 700)]);
    let mut rows = booked(&stack);
    let changes = json!({"id": "adj_1", "type": "adjustment", "key": "", "idempotency_key": ""});
    let adjustment = like(&rows, "paid", changes);
    row_of(&mut rows, "paid")["status"] = "failed".into();
    verify(&stack, &with(&rows, &[adjustment]), &[]).assert_fail(&[("missing_charge", "paid")]);
}

#[test]
fn adyens_third_capture_of_two_is_found() {
    let (stack, mut rows) = held_and(&[
        command("first", "capture", 3000),
        command("second", "capture", 3000),
    ]);
    let [psp, first, second] =
        ["hold", "first", "second"].map(|key| text(&row_of(&mut rows, key)["id"]).to_owned());
    let created = text(&rows[2]["created"]);
    let report = |captures: &[&str]| {
        let line = |(kind, id, amount): (&str, &str, &str)| {
            format!("{psp},order-1,{created},{kind},{id},USD,{amount}\n")
        };
        let settled = captures
            .iter()
            .flat_map(|id| [("SentForSettle", *id, "30"), ("Settled", id, "29.5")]);
        let lines = String::from_iter(
            [("Authorised", "", "90")]
                .into_iter()
                .chain(settled)
                .map(line),
        );
        let header = "Psp Reference,Merchant Reference,Booking Date,Record Type,Modification Psp Reference,Main Currency,Main Amount";
        let file = file_of(&format!("{header}\n{lines}"));
        verify_with(
            &stack,
            &["--allow-repeated-references", "--ledger", path(&file)],
            &[],
        )
    };
    report(&[&first, &second]).assert_pass();
    report(&[&first, &second, "MOD3"]).assert_fail(&[("unexpected_charge", "hold")]);
}

#[test]
fn stripes_one_row_for_a_hold_serves_its_capture_or_its_cancel() {
    let export = |rows: &[Value], status: &str| {
        let [created, key] = ["created", "key"].map(|name| text(&rows[0][name]));
        format!(
            "id,Created date (UTC),Amount,Amount Refunded,Currency,Status,payonce_key (metadata)\nch_1,{created},90.00,0.00,usd,{status},{key}\n"
        )
    };
    let (stack, rows) =
        held_and(&[command("capture", "capture", 9000).with("reference", "shipment-1")]);
    let verified = verify_text(&stack, &export(&rows, "Paid"));
    assert_eq!(
        verified.assert_pass().report["totals"][0]["charged"],
        json!({"count": 1, "amount": 9000})
    );

    let (stack, rows) = held_and(&[command("part", "capture", 6000)]);
    verify_text(&stack, &export(&rows, "Paid")).assert_incomplete(&["does not list"]);

    let (stack, rows) = held_and(&[command("cancel", "cancel", 9000)]);
    verify_text(&stack, &export(&rows, "Canceled")).assert_pass();
    verify_text(&stack, &export(&rows, "Paid")).assert_fail(&[("unexpected_charge", "hold")]);
}

#[test]
fn a_cancel_undoes_no_capture_and_a_refund_only_one() {
    let capture = |key| command(key, "capture", 3000);
    let (cancel, refund) = (
        command("cancel", "cancel", 3000),
        command("refund", "refund", 3000),
    );
    let (stack, rows) = held_and(&[capture("a"), capture("b"), cancel]);
    verify(&stack, &rows, &[]).assert_fail(&[("repeated_payment", "b")]);
    let (stack, rows) = held_and(&[capture("a"), capture("b"), capture("c"), refund.clone()]);
    verify(&stack, &rows, &[]).assert_fail(&[("repeated_payment", "c")]);
    let (stack, rows) = held_and(&[capture("a"), capture("b"), refund]);
    verify(&stack, &rows, &[]).assert_pass();
}

#[test]
fn a_second_refund_under_the_orders_number_is_a_gap() {
    let refund = command("refund", "refund", 2000).with("reference", "return-1");
    let (stack, rows) = held_and(&[command("capture", "capture", 9000), refund]);
    let names =
        json!({"id": "pay_again", "key": "", "idempotency_key": "", "reference": "order-1"});
    let verified = verify(&stack, &with(&rows, &[like(&rows, "refund", names)]), &[]);
    verified.assert_incomplete(&["made by hand or made twice"]);
}

#[test]
fn a_charge_with_a_second_hold_is_a_double_charge() {
    let stack = Stack::start(&[]);
    work_off(&stack, &[charge("key")]);
    let rows = booked(&stack);
    let hold = like(
        &rows,
        "key",
        json!({"id": "pay_held", "type": "authorization", "status": "authorized"}),
    );
    verify(&stack, &with(&rows, &[hold]), &[]).assert_fail(&[("double_charge", "key")]);
}
