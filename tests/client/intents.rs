//! Building and saving intents.

use std::time::{Duration, SystemTime};

use payonce::Intent;
use serde_json::{Value, json};

use crate::rig::charge;

#[test]
fn each_build_has_a_new_random_key_and_the_present_time() {
    let (first, second) = (charge(), charge());
    assert_ne!(first.key(), second.key());
    let key = uuid::Uuid::parse_str(first.key()).unwrap();
    assert_eq!(key.get_version_num(), 4);
    let command = serde_json::to_value(&first).unwrap();
    let created: jiff::Timestamp = command["created_at"].as_str().unwrap().parse().unwrap();
    assert!((0..600).contains(&jiff::Timestamp::now().duration_since(created).as_secs()));
}

#[test]
fn every_type_and_field_reaches_the_command() {
    let builders = [
        ("charge", Intent::charge("a", 5, "usd")),
        ("authorize", Intent::authorize("a", 5, "usd")),
        ("capture", Intent::capture("a", 5, "usd")),
        ("cancel", Intent::cancel("a")),
        ("refund", Intent::refund("a", 5, "usd")),
        ("transfer", Intent::transfer("a", 5, "usd")),
        ("custom", Intent::custom("a")),
    ];
    for (kind, builder) in builders {
        let intent = (builder.payment_method("m").customer("c").payment_id("p"))
            .destination("d")
            .description("say \"hi\"")
            .reference("r")
            .metadata(json!({"m": 1}))
            .params(json!({"p": [2]}))
            .execute_before(SystemTime::UNIX_EPOCH + Duration::from_hours(24))
            .build()
            .unwrap();
        let command: Value = serde_json::from_slice(intent.as_json()).unwrap();
        let mut expected = json!({
            "idempotency_key": intent.key(), "created_at": command["created_at"],
            "account": "a", "type": kind, "payment_method": "m", "customer": "c",
            "payment_id": "p", "destination": "d", "description": "say \"hi\"", "reference": "r",
            "metadata": {"m": 1}, "params": {"p": [2]}, "execute_before": "1970-01-02T00:00:00Z",
        });
        if !matches!(kind, "cancel" | "custom") {
            (expected["amount"], expected["currency"]) = (json!(5), json!("USD"));
        }
        assert_eq!(command, expected);
    }
}

#[test]
fn saving_keeps_every_digit_and_invents_no_date() {
    let json = br#"{"idempotency_key": "k", "account": "a", "type": "custom",
        "params": {"rate": 0.12345678901234567890123, "id": 123456789012345678901234567890}}"#;
    let intent = Intent::from_json(json).unwrap();
    let saved = serde_json::to_string(&[&intent]).unwrap();
    assert!(saved.contains("12345678901234567890123"), "{saved}");
    assert!(!saved.contains("created_at"), "{saved}");
    assert_eq!(
        serde_json::from_str::<[Intent; 1]>(&saved).unwrap(),
        [intent]
    );
}

#[test]
fn a_bad_field_is_named_and_a_log_gets_no_payment_details() {
    for (builder, field) in [
        (Intent::charge("a", 0, "USD"), "amount"),
        (Intent::charge("a", 5, "dollars"), "currency"),
        (Intent::charge("", 5, "USD"), "account"),
        (Intent::custom("a").params(json!([1])), "params"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.starts_with(field), "{error}");
    }
    assert!(!format!("{:?}", charge()).contains("pm_1"));
}
