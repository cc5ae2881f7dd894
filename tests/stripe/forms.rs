//! What Stripe is sent, and what is refused with no call.

use std::time::Duration;

use payonce::gateway::stripe::units;
use payonce::payment::Money;
use payonce::payment::Status::{Failed, Invalid, Succeeded};
use serde_json::{Value, json};

use crate::mock::Mock;
use crate::rig::{API_KEY, CLIENT_SECRET, Rig, about, cancel, command, header_key};
use crate::support::record::charges;

#[test]
fn each_type_has_its_form() {
    let mock = Mock::start();
    let rig = Rig::start(mock.address, &[]);
    let charge = command("charge", "charge")
        .with("customer", "cus_1")
        .with("description", "Tea & cake=2€ +")
        .with("reference", "order-1")
        .with("metadata", json!({ "a&amount": 1.5, "tags": ["x"] }))
        .with(
            "params",
            json!({ "shipping": { "name": "A" }, "allowed_payment_method_types": ["card"] }),
        );
    rig.expect(charge, Succeeded);
    let held = ["one", "two"].map(|key| rig.expect(command("authorize", key), Succeeded));
    rig.expect(
        about(&held[0], "capture", "capture").with("amount", 1500),
        Succeeded,
    );
    rig.expect(
        cancel(&held[1], "cancel").with("metadata", json!({ "a": 1 })),
        Succeeded,
    );
    rig.expect(
        about("pi_1", "refund", "refund").with("amount", 500),
        Succeeded,
    );
    rig.expect(
        command("transfer", "transfer").with("destination", "acct_9"),
        Succeeded,
    );

    let marked = |key: &str, mut fields: Value| {
        fields["metadata[payonce_key]"] = header_key(key).into();
        fields["metadata[payonce_account]"] = "shop-7".into();
        fields["metadata[payonce_idempotency_key]"] = key.into();
        fields
    };
    let charge = json!({
        "amount": "1999", "currency": "usd", "confirm": "true", "off_session": "true",
        "payment_method": "pm_card_visa", "customer": "cus_1", "description": "Tea & cake=2€ +",
        "metadata[payonce_reference]": "order-1", "metadata[a&amount]": "1.5",
        "metadata[tags]": r#"["x"]"#, "shipping[name]": "A", "allowed_payment_method_types[0]": "card",
    });
    let authorize = json!({
        "amount": "1999", "currency": "usd", "confirm": "true", "off_session": "true",
        "payment_method": "pm_card_visa", "capture_method": "manual",
    });
    let capture = json!({ "amount_to_capture": "1500", "metadata[payonce_capture_key]": header_key("capture") });
    let refund = json!({ "amount": "500", "payment_intent": "pi_1" });
    let transfer = json!({ "amount": "1999", "currency": "usd", "destination": "acct_9" });
    let expected = [
        ("charge", "payment_intents", marked("charge", charge)),
        ("one", "payment_intents", marked("one", authorize.clone())),
        ("two", "payment_intents", marked("two", authorize)),
        ("capture", "payment_intents/pi_2/capture", capture),
        ("cancel", "payment_intents/pi_3/cancel", json!({})),
        ("refund", "refunds", marked("refund", refund)),
        ("transfer", "transfers", marked("transfer", transfer)),
    ];
    let posts = mock.posts();
    assert_eq!(posts.len(), expected.len());
    for (post, (key, path, fields)) in posts.iter().zip(expected) {
        assert_eq!(post.path, format!("/v1/{path}"));
        assert_eq!(json!(post.fields), fields);
        assert_eq!(post.key(), header_key(key));
        assert_eq!(post.headers["authorization"], format!("Bearer {API_KEY}"));
        assert_eq!(post.headers["stripe-version"], "2026-12-16.endive");
        assert!(!post.headers.contains_key("stripe-account"));
    }
    for (index, key) in [(1, "one"), (2, "two")] {
        assert_eq!(
            mock.state().objects[index]["metadata"]["payonce_key"],
            header_key(key)
        );
    }
    rig.finish(&[CLIENT_SECRET]);
}

#[test]
fn amounts_are_exact_or_refused() {
    let mock = Mock::start();
    let rig = Rig::start(mock.address, &[]);
    let charge = |amount: u64, currency: &str| {
        let charge = command("charge", &format!("{amount}-{currency}"));
        charge.with("amount", amount).with("currency", currency)
    };
    let exact = [
        (2000, "JPY", 2000),
        (18_600, "KWD", 18_600),
        (1999, "USD", 1999),
        (5, "ISK", 500),
        (120_000, "MGA", 1200),
    ];
    for (amount, currency, sent) in exact {
        rig.expect(charge(amount, currency), Succeeded);
        assert_eq!(
            mock.posts().pop().unwrap().fields["amount"],
            sent.to_string()
        );
        let currency = currency.parse().unwrap();
        assert_eq!(
            units::from_stripe(sent, currency),
            Ok(Money { amount, currency })
        );
    }
    let too_large = i64::MAX as u64;
    for (amount, currency) in [
        (18_605, "KWD"),
        (150, "MGA"),
        (500, "UGX"),
        (1000, "IQD"),
        (too_large, "ISK"),
    ] {
        let reply = rig.ask(charge(amount, currency));
        assert_eq!(reply.status, Failed);
        assert!(
            reply
                .reason
                .unwrap()
                .contains(&format!("unit for {currency}"))
        );
    }
    assert_eq!(mock.state().calls.len(), exact.len());
    rig.finish(&[CLIENT_SECRET]);
}

#[test]
fn major_units_reach_stripe_exactly() {
    let mock = Mock::start();
    let rig = Rig::start(mock.address, &[("commands.amounts", "major")]);
    let charge = |amount: &str, currency: &str| {
        let charge = command("charge", &format!("{amount}-{currency}"));
        charge.with("currency", currency).replacing("1999", amount)
    };
    for (amount, currency) in [("2000", "JPY"), ("18.600", "KWD"), ("19.99", "USD")] {
        rig.expect(charge(amount, currency), Succeeded);
    }
    rig.expect(charge("10.5", "JPY"), Invalid);
    rig.expect(charge("10", "ZZZ"), Invalid);
    let amounts = Vec::from_iter(
        mock.posts()
            .iter()
            .map(|post| post.fields["amount"].clone()),
    );
    assert_eq!(amounts, ["2000", "18600", "1999"]);
    rig.finish(&[CLIENT_SECRET]);
}

#[test]
fn what_would_move_other_money_is_never_posted() {
    let mock = Mock::start();
    let rig = Rig::start(mock.address, &[]);
    let held = rig.expect(command("authorize", "held"), Succeeded);
    let with = |field, value| command("charge", "").with(field, value);
    let cases = [
        (with("params", json!({ "amount": 1 })), "cannot set amount"),
        (
            with("params", json!({ "currency": "eur" })),
            "cannot set currency",
        ),
        (
            with("params", json!({ "metadata": { "payonce_key": "x" } })),
            "cannot set metadata",
        ),
        (
            with("params", json!({ "metadata[payonce_key]": "x" })),
            "a name in params",
        ),
        (
            with("params", json!({ "payment_method": "pm_2" })),
            "given both",
        ),
        (with("metadata", json!({ "payonce_key": "x" })), "reserved"),
        (
            with("metadata", json!({ "[payonce_key": "x" })),
            "square bracket",
        ),
        (command("custom", ""), "custom"),
        (about("pi_1/cancel?", "capture", ""), "payment_id"),
        (about("pi_404", "refund", ""), "resource_missing"),
        (
            about(&held, "capture", "").with("currency", "JPY"),
            "currency differs",
        ),
        (
            about(&held, "refund", "").with("currency", "JPY"),
            "currency differs",
        ),
        (about(&held, "cancel", "").with("amount", 5), "whole amount"),
    ];
    for (index, (command, cause)) in cases.into_iter().enumerate() {
        let reply = rig.ask(command.with("idempotency_key", format!("key-{index}")));
        let reason = reply.reason.unwrap();
        assert!(reply.status == Failed && reason.contains(cause), "{reason}");
    }
    assert_eq!(mock.posts().len(), 1);
    rig.finish(&[CLIENT_SECRET, API_KEY]);
}

#[test]
fn commands_run_on_their_connected_account() {
    let mock = Mock::start();
    let settings = [
        ("gateway.stripe.connected_account", "acct_1"),
        ("gateway.stripe.account_from_command", "true"),
    ];
    let rig = Rig::start(mock.address, &settings);
    rig.expect(command("charge", "a"), Succeeded);
    let paid = rig.expect(command("charge", "a").with("account", "acct_2"), Succeeded);
    rig.expect(
        about(&paid, "refund", "b").with("account", "acct_2"),
        Succeeded,
    );
    rig.expect(
        command("charge", "a").with("account", "acct_3\r\nx: y"),
        Failed,
    );
    let calls = mock.state().calls.clone();
    let accounts = Vec::from_iter(calls.iter().map(|call| &call.headers["stripe-account"]));
    assert_eq!(accounts, ["acct_1", "acct_2", "acct_2", "acct_2"]);
    rig.finish(&[CLIENT_SECRET]);
}

#[test]
fn calls_keep_below_stripes_limit_by_default() {
    let mock = Mock::start();
    let rig = Rig::start(mock.address, &[]);
    rig.expect(command("charge", "first"), Succeeded);
    let began = std::time::Instant::now();
    rig.stack.send(&charges("key", 51, 1));
    rig.stack.await_replies(52);
    assert_eq!(mock.bookings(), 52);
    assert!(mock.posts()[51].at - began >= Duration::from_secs(2));
    rig.finish(&[CLIENT_SECRET]);
}
