use payonce::payment::{Command, Message, Money};

use crate::record;

const KEY: &str = "3fa85f64-5717-4562-b3fc-2c963f66afa6";
const NO_KEY: &str = r#"{"account":"a","type":"charge","amount":5,"currency":"USD"}"#;

fn charge_with(members: &str) -> String {
    format!(r#"{{"idempotency_key":"k","account":"a","type":"charge",{members}}}"#)
}

fn reason(value: &str) -> String {
    Command::read(&record(value, &[])).unwrap_err().reason
}

#[test]
fn key_id_body_and_fingerprint_never_change() {
    let command = Command::read(&record(
        r#"{"type":"Charge","idempotency_key":"3FA85F64-5717-4562-B3FC-2C963F66AFA6",
            "account":"shop-7","amount":"1999","currency":"usd","payment_method":"pm_123",
            "customer":"cus_1","description":"caf\u00e9\n\/\u001F","destination":"d","payment_id":"p",
            "reference":1042,"params":{"z":[null,true]},"attempt":3,"created_at":"2027-01-01T13:00:00+01:00",
            "metadata":{"b":[1.50,1e3,-0.0,25e-4,1e40,12345678901234567890123],"gone":null,"a":{}}}"#,
        &[],
    ))
    .unwrap();
    assert_eq!(
        command.body,
        r#"{"account":"shop-7","amount":1999,"currency":"USD","customer":"cus_1","description":"café\n/\u001f","destination":"d","idempotency_key":"3fa85f64-5717-4562-b3fc-2c963f66afa6","metadata":{"a":{},"b":[1.5,1000,0,0.0025,1e40,12345678901234567890123]},"params":{"z":[null,true]},"payment_id":"p","payment_method":"pm_123","reference":"1042","type":"charge"}"#
    );
    assert_eq!(
        command.id.to_string(),
        "e99960a1-7a1e-8fa2-a74a-3ae01b8230ea"
    );
    assert_eq!(
        u128::from_be_bytes(command.fingerprint.0),
        0x33b98dc988f90dfe2dffc62a8e9cb96a
    );
    assert_eq!(command.subject.record_key(), format!("shop-7/{KEY}"));
    assert_eq!(command.created_ms, Some(1_798_804_800_000));
    assert_eq!(command.reference.as_deref(), Some("1042"));
}

#[test]
fn the_key_may_come_in_a_header_in_any_spelling() {
    let (quoted, plain) = (format!("\"{KEY}\""), KEY.replace('-', "").to_uppercase());
    let headers = [
        ("IDEMPOTENCY-KEY", &*quoted),
        ("x-idempotency-key", &*plain),
    ];
    for headers in [&headers[..1], &headers[1..], &headers] {
        let command = Command::read(&record(&format!("\u{feff}{NO_KEY}"), headers));
        assert_eq!(command.unwrap().subject.key, KEY);
    }
    let value = charge_with(r#""amount":5,"currency":"USD""#);
    let invalid = Command::read(&record(&value, &headers)).unwrap_err();
    assert!(invalid.reason.contains("different values"));
    assert_eq!((invalid.key, invalid.account), (None, Some("a".into())));
}

#[test]
fn a_record_without_a_usable_key_is_invalid() {
    for key in [
        "null",
        "\"\"",
        "\" \"",
        "[]",
        &format!("\"{}\"", "k".repeat(256)),
    ] {
        let value = NO_KEY.replace('{', &format!("{{\"idempotency_key\":{key},"));
        assert!(reason(&value).starts_with("idempotency_key:"), "{key}");
    }
    assert!(reason(NO_KEY).starts_with("idempotency_key:"));
    assert!(
        Command::read(&Message::default())
            .unwrap_err()
            .reason
            .starts_with("value:")
    );
}

#[test]
fn an_amount_is_exact_or_refused() {
    let priced = |amount| charge_with(&format!(r#""amount":{amount},"currency":"USD""#));
    for amount in [
        "20.00",
        "2e3",
        "0",
        "-5",
        "\"1,999\"",
        "\"19.99\"",
        "true",
        "null",
        "9223372036854775808",
    ] {
        assert!(reason(&priced(amount)).starts_with("amount:"), "{amount}");
    }
    let largest = Command::read(&record(&priced("9223372036854775807"), &[])).unwrap();
    assert_eq!(largest.subject.money.unwrap().amount, i64::MAX as u64);
}

#[test]
fn money_is_shown_in_major_units() {
    for (amount, code, shown) in [
        (1905, "usd", "19.05 USD"),
        (2000, "JPY", "2000 JPY"),
        (600, "KWD", "0.600 KWD"),
    ] {
        let currency = code.parse().unwrap();
        assert_eq!(Money { amount, currency }.to_string(), shown);
    }
}

#[test]
fn a_reason_names_the_field_and_quotes_nothing() {
    let deep = format!(
        r#""params":{{"secret":{}{}}}"#,
        "[".repeat(9999),
        "]".repeat(9999)
    );
    let large = format!(r#""description":"{}""#, "secret".repeat(50_000));
    for (members, start) in [
        (r#""amount":5"#, "amount: is repeated"),
        (r#""secret":1,"secret":2"#, "value: has a repeated"),
        (
            r#""metadata":{"secret":1,"s\u0065cret":1}"#,
            "metadata: has a repeated",
        ),
        (r#""metadata":"secret""#, "metadata: must be"),
        (r#""customer":"secret\ud800""#, "customer: must be"),
        (r#""created_at":"secret""#, "created_at: must be"),
        (&deep, "params: is nested"),
        (&large, "description: makes the payment"),
        ("secret", "value: is not JSON"),
    ] {
        let reason = reason(&charge_with(&format!(
            r#""amount":5,"currency":"USD",{members}"#
        )));
        assert!(
            reason.starts_with(start) && !reason.contains("secret"),
            "{reason}"
        );
    }
    assert_eq!(reason("\"secret\""), "value: is not a JSON object");
    assert!(reason(&charge_with(r#""amount":5,"currency":"ABC""#)).starts_with("currency:"));
    let refund = charge_with(r#""amount":5,"currency":"USD""#).replace("charge", "refund");
    assert!(reason(&refund).starts_with("payment_id:"));
}

#[test]
fn a_dead_letter_has_both_its_times() {
    let value = charge_with(r#""amount":5,"currency":"USD","created_at":"1970-01-01T00:00:02Z""#);
    let header = [("payonce-original-time", "1970-01-01T00:00:01Z")];
    let command = Command::read(&record(&value, &header)).unwrap();
    assert_eq!(
        (command.created_ms, command.original_ms),
        (Some(2000), Some(1000))
    );
}

#[test]
fn a_key_that_a_header_or_a_csv_cell_would_spell_otherwise_is_invalid() {
    for key in [r#""order-1 ""#, r#""\torder-1""#, r#""\"order-1\"""#] {
        let value = format!(r#"{{"idempotency_key":{key},"account":"a","type":"custom"}}"#);
        let reason = Command::read(&record(&value, &[])).unwrap_err().reason;
        assert!(
            reason.starts_with("idempotency_key: has spaces or quotes"),
            "{reason}"
        );
    }
}

#[test]
fn two_keys_never_share_a_record_key() {
    let record_key = |account: &str, key| {
        let value = NO_KEY.replace("\"a\"", &format!("\"{account}\""));
        let command = Command::read(&record(&value, &[("Idempotency-Key", key)]));
        command.unwrap().subject.record_key()
    };
    assert_ne!(record_key("a/b", "c"), record_key("a", "b/c"));
    assert_ne!(record_key("a/b", "c"), record_key("a%2Fb", "c"));
}

#[test]
fn a_number_is_refused_if_its_canonical_spelling_would_be() {
    for number in ["10e2147483647", "0.1e-2147483648", "1e2147483648"] {
        let value = charge_with(&format!(
            r#""amount":5,"currency":"USD","metadata":{{"n":{number}}}"#
        ));
        assert!(reason(&value).contains("exponent is out of range"));
    }
}
