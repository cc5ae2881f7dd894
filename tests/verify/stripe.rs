//! `verify --stripe-ledger`, after a worker has sent every type of command to a mock of Stripe.

use serde_json::{Value, json};

use crate::stripe_mock::{CONNECTED, Mock, State};
use crate::support::record::{Record, charge};
use crate::support::stack::Stack;
use crate::support::wait;
use crate::tools::{Verified, members, moment_ms, text, time, verify_with};

const DAY_SECONDS: u64 = 24 * 60 * 60;

struct Shop {
    stack: Stack,
    stripe: Mock,
    begun: String,
    /// After the payments, and before their capture, refund and cancel.
    midway: String,
}

impl Shop {
    fn after_trading(marks_captures: &str) -> Self {
        let (stripe, begun) = (Mock::start(), time(wait::now_ms() - 60_000));
        let stack = Stack::start(&[
            ("gateway.kind", "stripe"),
            ("gateway.url", &stripe.url),
            ("gateway.rate_limit", "1000"),
            ("gateway.stripe.api_key", "sk_test_ledger"),
            ("gateway.stripe.account_from_command", "true"),
            ("gateway.stripe.marks_captures", marks_captures),
        ]);
        let typed = |key, kind| charge(key).with("type", kind);
        let mut worker = stack.worker();
        stack.send(&[
            charge("plain"),
            charge("plain"),
            charge("krona").with("currency", "ISK"),
            charge("connected").with("account", CONNECTED),
            typed("held", "authorize"),
            typed("to-capture", "authorize"),
            typed("to-cancel", "authorize"),
            typed("transfer", "transfer").with("destination", CONNECTED),
        ]);
        stack.await_drained();
        let midway = time(moment_ms());
        let following = |kind, key| -> Record {
            let id = stripe.state().made_by(key)["id"].clone();
            typed(kind, kind).with("payment_id", id)
        };
        let whole = |record: Record| {
            record
                .with("amount", Value::Null)
                .with("currency", Value::Null)
        };
        stack.send(&[
            following("capture", "to-capture").with("amount", 1500),
            following("refund", "plain").with("amount", 400),
            whole(following("cancel", "to-cancel")),
        ]);
        stack.await_drained();
        worker.stop();
        Self {
            stack,
            stripe,
            begun,
            midway,
        }
    }

    #[track_caller]
    fn verify(&self, arguments: &[&str]) -> Verified {
        verify_with(
            &self.stack,
            &[&["--stripe-ledger"], arguments].concat(),
            &[],
        )
    }

    /// Verifies with a change to what Stripe holds, and then takes the change back.
    #[track_caller]
    fn verify_if(&self, arguments: &[&str], change: impl FnOnce(&mut State)) -> Verified {
        let before = self.stripe.state().objects.clone();
        change(&mut self.stripe.state());
        let verified = self.verify(arguments);
        self.stripe.state().objects = before;
        verified
    }
}

fn copy(state: &mut State, key: &str, changes: Value) {
    let mut second = state.made_by(key).clone();
    second["id"] = "again".into();
    for (name, value) in changes.as_object().unwrap() {
        second[name] = value.clone();
    }
    state.objects.insert(0, second);
}

#[test]
fn every_type_is_reconciled_whether_or_not_captures_are_marked() {
    for marks_captures in ["true", "false"] {
        let shop = Shop::after_trading(marks_captures);
        let sound = shop.verify(&[]);
        assert_eq!(sound.assert_pass().count("keys"), 10);
        assert_eq!(shop.stripe.state().later_pages, 2);
        let total = |currency: &str, column: &str| {
            let mut totals = members(&sound.report["totals"]).iter();
            let total = totals.find(|total| text(&total["currency"]) == currency);
            total.unwrap()[column]["amount"].clone()
        };
        assert_eq!(total("USD", "charged"), 2 * 1999 + 1500);
        assert_eq!(total("USD", "refunded"), 400);
        assert_eq!(total("USD", "transferred"), 1999);
        assert_eq!(total("ISK", "charged"), 1999);

        for (key, field, value, finding) in [
            (
                "to-capture",
                "amount_received",
                json!(1999),
                ("wrong_amount", "capture"),
            ),
            (
                "to-capture",
                "status",
                json!("requires_capture"),
                ("missing_charge", "capture"),
            ),
            (
                "to-cancel",
                "status",
                json!("requires_capture"),
                ("missing_charge", "cancel"),
            ),
            (
                "held",
                "status",
                json!("succeeded"),
                ("unexpected_charge", ""),
            ),
            (
                "refund",
                "status",
                json!("failed"),
                ("missing_charge", "refund"),
            ),
        ] {
            shop.verify_if(&[], |state| state.made_by(key)[field] = value)
                .assert_fail(&[finding]);
        }
        shop.verify_if(&[], |state| {
            state.made_by("held")["status"] = "canceled".into()
        })
        .assert_pass();
    }
}

#[test]
fn a_second_payment_is_found_on_any_page_list_and_account() {
    let shop = Shop::after_trading("true");
    for key in ["plain", "connected", "held", "refund", "transfer"] {
        shop.verify_if(&[], |state| copy(state, key, json!({})))
            .assert_fail(&[("double_charge", key)]);
    }
    let strangers =
        |state: &mut State| copy(state, "plain", json!({"metadata": {}, "currency": "ugx"}));
    shop.verify_if(&[], strangers)
        .assert_fail(&[("unexpected_charge", "")]);
    let marked = shop.verify_if(&["--only-marked"], strangers);
    assert_eq!(
        marked.assert_pass().report["coverage"]["ledgers"][0]["left_out"],
        1
    );
}

#[test]
fn the_period_reaches_a_lifetime_beyond_the_range() {
    let shop = Shop::after_trading("true");
    let days_ago = |days| wait::now_ms() / 1000 - days * DAY_SECONDS;
    let from = ["--from", &shop.begun];
    shop.verify_if(&from, |state| {
        copy(state, "plain", json!({"created": days_ago(3)}))
    })
    .assert_fail(&[("double_charge", "plain")]);
    let verified = shop.verify_if(&["--from", &shop.midway], |state| {
        state.made_by("to-capture")["created"] = days_ago(6).into();
        state.made_by("to-cancel")["created"] = days_ago(6).into();
    });
    verified.assert_incomplete(&["outside the ledger's period"]);
}

#[test]
fn a_page_that_cannot_be_had_ends_the_run() {
    let shop = Shop::after_trading("true");
    let error = |status| {
        (
            status,
            json!({"error": {"type": "api_error", "message": "sk_test_ledger"}}),
        )
    };
    shop.verify_if(&[], |state| state.faults = vec![error(500), error(429)])
        .assert_pass();
    assert!(shop.stripe.state().faults.is_empty());

    let page = |data, has_more| vec![(200, json!({"data": data, "has_more": has_more}))];
    let all = shop.stripe.state().objects.clone();
    for (faults, cause) in [
        (vec![error(503); 8], "Stripe answered 503"),
        (vec![error(403)], "Stripe answered 403"),
        (page(json!([]), json!(true)), "do not advance"),
        (page(json!(all), json!(false)), "do not advance"),
        (page(json!([]), Value::Null), "not what was asked for"),
    ] {
        shop.stripe.state().faults = faults;
        let (code, output) = shop.stack.run(&["verify", "--stripe-ledger"], &[]);
        assert!(code == 2 && output.contains(cause), "{code}: {output}");
        assert!(!output.contains("sk_test") && !output.contains("_secret_"));
        assert!(shop.stripe.state().faults.is_empty());
    }
}
