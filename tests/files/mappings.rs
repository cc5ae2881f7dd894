//! The `[commands]` settings.

use std::collections::HashSet;

use payonce::config::Settings;
use payonce::payment::{Command, Header, Kind, Mapping, Message, Source, Status, dead_letter};
use serde_json::json;

use crate::record;

const CHARGE: &str =
    r#"{"idempotency_key":"k","account":"a","type":"charge","amount":1999,"currency":"USD"}"#;

fn load(table: &str) -> Result<Mapping, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("[commands]\n{table}")).unwrap();
    let settings = Settings::from_sources(Some(file.path()), std::iter::empty());
    settings.map(|it| it.commands).map_err(|error| error.0)
}

fn mapping(table: &str) -> Mapping {
    load(table).unwrap()
}

/// The key of a record that could run, or why it could not.
fn key(mapping: &Mapping, message: &Message) -> Result<String, String> {
    let command = mapping.read(message).map_err(|it| it.reason)?;
    (command.objection).map_or(Ok(command.subject.key), |it| Err(it.reason))
}

#[test]
fn every_kind_of_place_gives_the_plain_twin() {
    let mapping = mapping(
        r#"root = "/Message/after"
        amounts = "major"
        times = "microseconds"
        types.refund = ["MoneyBack", "c"]
        metadata = { orderLines = "/lines", tenant = "header:tenant", gone = "/nothing/here" }
        [commands.fields]
        idempotency_key = ["record_key:/id", "/lines/1/a~1b"]
        account = "header:Tenant"
        type = "value:/op"
        amount = "/price/total"
        currency = "constant:eur"
        params = "/extra"
        description = "none""#,
    );
    let after = json!({"price": {"total": 19.9}, "lines": [0, {"a/b": "x"}], "description": {},
        "payment_id": "p", "extra": "{\"b\": 1.0}", "created_at": 1_798_804_800_000_000_u64, "account": "no"});
    let value = json!({"op": "C", "Message": json!({"after": after}).to_string()});
    let mut message = record(
        &value.to_string(),
        &[("TENANT", "\"shop\""), ("Idempotency-Key", "no")],
    );
    message.key = Some(r#"{"schema":{},"payload":{"id":1042}}"#.into());
    let twin = json!({"idempotency_key": "1042:x", "account": "shop", "type": "refund", "amount": 1990,
        "currency": "EUR", "payment_id": "p", "params": {"b": 1}, "created_at": "2027-01-01T12:00:00Z",
        "metadata": {"orderLines": [0, {"a/b": "x"}], "tenant": "shop"}});
    let twin = Command::read(&record(&twin.to_string(), &[])).unwrap();
    assert_eq!(twin.subject.kind, Kind::Refund);
    assert_eq!(mapping.read(&message), Ok(twin));

    message.value = Some(r#"{"op":"d","Message":{"after":null}}"#.into());
    let invalid = mapping.read(&message).unwrap_err();
    assert!(invalid.reason.contains("commands.root"), "{invalid:?}");
    assert_eq!(invalid.account.as_deref(), Some("shop"));
}

#[test]
fn major_units_are_exact_or_refused() {
    let mapping = mapping("amounts = 'major'");
    for (amount, currency, expected) in [
        ("2000", "JPY", Ok(2000)),
        ("18.600", "KWD", Ok(18_600)),
        ("19.99", "USD", Ok(1999)),
        ("\"19.9900\"", "USD", Ok(1999)),
        ("20", "USD", Ok(2000)),
        ("1.0E7", "USD", Ok(1_000_000_000)),
        ("1e-2", "USD", Ok(1)),
        ("92233720368547758.07", "USD", Ok(i64::MAX as u64)),
        (r#"{"scale":4,"value":"Awzc"}"#, "USD", Ok(1999)),
        (r#"{"scale":-1,"value":"AIA="}"#, "JPY", Ok(1280)),
        (r#"{"scale":3,"value":"B88="}"#, "USD", Err("never rounded")),
        (
            r#"{"scale":2,"value":"+DE="}"#,
            "USD",
            Err("more than zero"),
        ),
        ("92233720368547758.08", "USD", Err("too large")),
        ("1e2000000000", "USD", Err("too large")),
        ("1e-2000000000", "USD", Err("never rounded")),
        ("10.5", "JPY", Err("never rounded")),
        ("19.990000000000002", "USD", Err("never rounded")),
        ("0.00", "USD", Err("more than zero")),
        ("-1.00", "USD", Err("more than zero")),
        ("\"1,999\"", "USD", Err("separator")),
        ("\"B88=\"", "USD", Err("needs its schema")),
        ("19.99", "ZZZ", Err("ISO 4217")),
    ] {
        let value = CHARGE.replace("USD", currency).replace("1999", amount);
        match (mapping.read(&record(&value, &[])), expected) {
            (Ok(command), Ok(minor)) => assert_eq!(command.subject.money.unwrap().amount, minor),
            (Err(invalid), Err(cause)) => assert!(invalid.reason.contains(cause), "{invalid:?}"),
            other => panic!("{amount}: {other:?}"),
        }
    }
}

#[test]
fn two_tuples_never_give_one_key() {
    let mapping = mapping("fields.idempotency_key = ['/a', '/b', '/c']");
    let joined = |a: &str, b: &str, c: &str| {
        let value = json!({"a": a, "b": b, "c": c, "account": "a", "type": "custom"});
        key(&mapping, &record(&value.to_string(), &[]))
    };
    let parts = ["x", ":", "x:", ":x", "x:x", "%", "%3A", "%253A", "3A", "x%"];
    let mut keys = HashSet::new();
    for (a, b) in parts.iter().flat_map(|a| parts.map(|b| (a, b))) {
        keys.extend(parts.map(|c| joined(a, b, c).unwrap()));
    }
    assert_eq!(keys.len(), parts.len().pow(3));
    assert_eq!(
        joined("a:b", "5%", "3FA85F6457174562B3FC2C963F66AFA6").unwrap(),
        "a%3Ab:5%25:3fa85f64-5717-4562-b3fc-2c963f66afa6"
    );
    assert!(joined("x", "", "x").unwrap_err().contains("a part"));
}

#[test]
fn headers_may_be_null_repeated_or_quoted() {
    let mapping = mapping("fields.idempotency_key = 'header:id'");
    let from = |values: &[Option<&'static str>]| {
        let mut message = record(CHARGE, &[]);
        message.headers.extend(values.iter().map(|value| Header {
            name: "id".into(),
            value: value.map(Into::into),
        }));
        key(&mapping, &message)
    };
    let wrapped = r#"{"schema":{"type":"string"},"payload":"e1"}"#;
    assert_eq!(
        from(&[Some("e1"), Some("\"e1\""), Some(wrapped), None]).unwrap(),
        "e1"
    );
    assert!(
        from(&[Some("e1"), Some("e2")])
            .unwrap_err()
            .contains("different values")
    );
    assert_eq!(
        from(&[None]).unwrap_err(),
        r#"idempotency_key: is missing or empty (commands.fields has idempotency_key = "header:id")"#
    );
}

#[test]
fn a_record_key_is_text_or_refused() {
    let mapping = mapping("fields.idempotency_key = 'record_key'");
    let from = |bytes: &'static [u8]| {
        let mut message = record(CHARGE, &[]);
        message.key = Some(bytes.into());
        key(&mapping, &message)
    };
    assert_eq!(from(b"o-1").unwrap(), "o-1");
    assert_eq!(from(b"\0\0\0\0\x07\"o-1\"").unwrap(), "o-1");
    assert!(from(b"\0\0\0\0\x01123").unwrap_err().contains("binary"));
    assert!(from(b"{\"id\": 1}").unwrap_err().contains("record_key:/id"));
}

#[test]
fn a_plain_command_stays_plain_through_its_dead_letter() {
    let mapping = mapping("amounts = 'major'");
    let mut message = record(CHARGE, &[]);
    let twin = Command::read(&message).unwrap();
    assert_ne!(mapping.read(&message).unwrap().body, twin.body);
    message.headers.push(Mapping::plain_header());
    let source = Source {
        partition: 0,
        offset: 0,
    };
    let letter = dead_letter::message(&message, Status::Conflict, "why", source, "commands", 0);
    assert_eq!(mapping.read(&letter).unwrap().body, twin.body);
}

#[test]
fn the_recipe_holds_what_decides_the_key_and_never_changes() {
    let headers = "fields = { idempotency_key = 'header:ID', account = 'constant:a' }";
    for (table, recipe) in [
        ("amounts = 'major'\nfields.reference = '/id'", ""),
        ("root = '/after'", r#"root = "/after""#),
        (
            &format!("root = '/after'\n{headers}"),
            r#"idempotency_key = "header:id", account = "constant:a""#,
        ),
        (
            "fields.idempotency_key = ['/a~1b', 'value:/c', 'event:id', 'record_key', 'record_key:/d']",
            r#"idempotency_key = ["/a~1b", "value:/c", "event:id", "record_key", "record_key:/d"]"#,
        ),
    ] {
        assert_eq!(mapping(table).key_recipe(), recipe);
    }
}

#[test]
fn a_wrong_setting_is_named() {
    for (table, cause) in [
        ("root = 'after'", "commands.root must be a JSON pointer"),
        (
            "fields.total = '/total'",
            "commands.fields.total is not a field",
        ),
        (
            "fields.account = 'tenant'",
            "commands.fields.account must be /pointer",
        ),
        ("fields.amount = '/total'", "commands.amounts must say"),
        (
            "fields.idempotency_key = 'constant:k'",
            "cannot be a constant",
        ),
        ("fields.currency = ['/a', '/b']", "cannot be joined"),
        ("types = { charge = 'pay', refund = 'PAY' }", "two meanings"),
        ("types.pay = 'charge'", "commands.types.pay is not a type"),
        ("fields.params = '/a'\nparams.b = '/b'", "not both"),
    ] {
        let error = load(table).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_joined_key_has_one_spelling_by_every_way_in() {
    const UPPER: &str = "7C2E94A0-31BD-4F68-A5D7-C08B6E1F4A29";
    let mapping = mapping(r#"fields.idempotency_key = ["/idempotency_key", "constant:1"]"#);
    let with_key = |key: &str| CHARGE.replace(r#""k""#, &format!("{key:?}"));
    let plain = |key: &str| record(&with_key(key), &[("payonce-plain", "true")]);
    let joined = key(&mapping, &record(&with_key(UPPER), &[])).unwrap();
    assert_eq!(joined, format!("{}:1", UPPER.to_lowercase()));
    assert_eq!(key(&mapping, &plain(&joined)), Ok(joined));
    for misspelled in [plain(&format!("{UPPER}:1")), record(&with_key("9 "), &[])] {
        let reason = key(&mapping, &misspelled).unwrap_err();
        assert!(reason.contains("in a joined key"), "{reason}");
        assert!(reason.contains("Never respell"), "{reason}");
    }
}

#[test]
fn a_garbled_account_or_record_key_is_objected_to() {
    let mapping = mapping("fields = { account = 'header:a', idempotency_key = 'record_key' }");
    let read = |account, record_key: &'static str| {
        let message = Message {
            key: Some(record_key.into()),
            ..record(r#"{"type":"custom"}"#, &[("a", account)])
        };
        key(&mapping, &message)
    };
    assert_eq!(read("shop", "k").unwrap(), "k");
    assert_eq!(read("Shop, Inc.", "1,1").unwrap(), "1,1");
    for (account, record_key, field) in [
        ("shop, shop", "k", "account"),
        ("\u{feff}shop", "k", "account"),
        ("shop", "\u{feff}k", "idempotency_key"),
        ("shop", "k\u{200b}", "idempotency_key"),
    ] {
        let reason = read(account, record_key).unwrap_err();
        assert!(reason.starts_with(field), "{reason}");
    }
}

#[test]
fn a_garbled_key_header_keeps_its_text_and_is_objected_to() {
    let value = r#"{"account":"a","type":"custom"}"#;
    let uuid = "3fa85f64-5717-4562-b3fc-2c963f66afa6";
    let respelled = format!("{uuid}, {}", uuid.to_uppercase());
    for (table, name) in [
        ("", "Idempotency-Key"),
        ("", "x-idempotency-key"),
        ("fields.idempotency_key = 'header:id'", "Id"),
        ("fields.idempotency_key = 'event:id'", "ce_id"),
        ("fields.idempotency_key = ['/type', 'header:id']", "id"),
    ] {
        let mapping = mapping(table);
        for (text, kept) in [
            ("k, k", "k, k"),
            ("k,k", "k,k"),
            ("k, k,k", "k, k,k"),
            ("k,", "k,"),
            (", k", ", k"),
            ("k,,k", "k,,k"),
            (r#""k", "k""#, r#"k", "k"#),
            ("a,b, a,b", "a,b, a,b"),
            (&respelled, &respelled),
            ("\u{feff}k", "\u{feff}k"),
            ("\"\u{feff}k\"", "\u{feff}k"),
        ] {
            let command = mapping.read(&record(value, &[(name, text)])).unwrap();
            assert!(command.subject.key.ends_with(kept), "{text}");
            let reason = command.objection.expect(text).reason;
            assert!(reason.contains("Never respell"), "{reason}");
        }
        for text in ["k", "a,b", "k, k, j", "1,2,1,2", r#""1,1""#] {
            assert!(
                key(&mapping, &record(value, &[(name, text)])).is_ok(),
                "{text}"
            );
        }
    }
    assert_eq!(key(&mapping(""), &plain("a", "1,1")).unwrap(), "1,1");

    let wrapped = record(
        value,
        &[("Idempotency-Key", r#"{"schema":null,"payload":"a,b"}"#)],
    );
    let reason = key(&mapping(""), &wrapped).unwrap_err();
    assert!(reason.contains("Kafka Connect"), "{reason}");
    let mapped = mapping("fields.idempotency_key = 'header:idempotency-key'");
    assert_eq!(key(&mapped, &wrapped).unwrap(), "a,b");
}

fn plain(account: &str, key: &str) -> Message {
    let value = json!({"idempotency_key": key, "account": account, "type": "custom"});
    record(&value.to_string(), &[("payonce-plain", "true")])
}

#[test]
fn parts_that_are_only_put_together_give_the_joined_key_or_are_refused() {
    let mapping = mapping("fields.idempotency_key = ['/a', '/b']");
    let parts = [
        "x",
        "1042",
        "https://shop.example:8443/orders",
        "x:",
        "5%",
        "a%20b",
        "a%3ab",
        "a b",
        "é",
        "3FA85F6457174562B3FC2C963F66AFA6",
        "{3fa85f64-5717-4562-b3fc-2c963f66afa6}",
        "urn:uuid:3fa85f64-5717-4562-b3fc-2c963f66afa6",
    ];
    for (a, b) in parts.iter().flat_map(|a| parts.map(|b| (a, b))) {
        let value = json!({"a": a, "b": b, "account": "a", "type": "custom"});
        let joined = key(&mapping, &record(&value.to_string(), &[])).unwrap();
        assert_eq!(key(&mapping, &plain("a", &joined)).as_ref(), Ok(&joined));
        assert_eq!(mapping.check_could_give("a", &joined), Ok(()));
        for given in [format!("{a}:{b}"), format!("{a} : {b}")] {
            match key(&mapping, &plain("a", &given)) {
                Ok(key) => assert_eq!(key, joined),
                Err(_) => {
                    let reason = mapping.check_spelling("a", &given).unwrap_err();
                    let is_certain = given.matches(':').count() == 1 && !given.contains("a%");
                    assert!(
                        match reason.contains(", write ") || is_certain {
                            true => reason.ends_with(&format!("write \"{joined}\"")),
                            false =>
                                reason.contains(&format!("give \"{joined}\""))
                                    || !reason.contains('"'),
                        },
                        "{given}: {reason}"
                    );
                }
            }
        }
    }
    for odd in [":".repeat(255), "a:\u{7f}\n:b".into()] {
        let reason = key(&mapping, &plain("a", &odd)).unwrap_err();
        assert!(reason.len() <= 400 && !reason.contains(char::is_control));
    }
    // A caller's own key cannot be taken for a joined one.
    for own in ["order-7", "50%"] {
        assert_eq!(key(&mapping, &plain("a", own)).unwrap(), own);
    }
}

#[test]
fn a_joined_account_has_one_spelling_too() {
    let mapping = mapping("fields.account = ['/a', '/b']");
    let uuid = "3FA85F6457174562B3FC2C963F66AFA6";
    let value = json!({"a": "eu:1 ", "b": uuid, "idempotency_key": "k", "type": "custom"});
    let joined = mapping.read(&record(&value.to_string(), &[])).unwrap();
    assert_eq!(joined.subject.account, format!("eu%3A1 :{uuid}"));
    let twin = mapping.read(&plain(&joined.subject.account, "k")).unwrap();
    assert_eq!(twin.id, joined.id);
    let reason = key(&mapping, &plain("eu:1:shop", "k")).unwrap_err();
    let choices = r#""eu" and "1:shop" give "eu:1%3Ashop"; "eu:1" and "shop" give "eu%3A1:shop""#;
    assert!(reason.ends_with(choices), "{reason}");
}

#[test]
fn no_spelling_is_offered_as_certain_where_the_parts_are_unclear() {
    let two = mapping("fields.idempotency_key = ['/a', '/b']");
    for (given, joined) in [
        ("shop:2027-01-02T10:00:00Z", "shop:2027-01-02T10%3A00%3A00Z"),
        ("arn:aws:s3:a:b", "arn%3Aaws%3As3:a%3Ab"),
        (
            "/orders:urn:uuid:7C2E94A0-31BD-4F68-A5D7-C08B6E1F4A29",
            "/orders:7c2e94a0-31bd-4f68-a5d7-c08b6e1f4a29",
        ),
        (
            "https://shop.example:8443/orders:e",
            "https%3A//shop.example%3A8443/orders:e",
        ),
        ("https%3a//t.example:e", "https%3A//t.example:e"),
        ("https%3A%2F%2Fv.example:e", "https%3A//v.example:e"),
        ("https://u.example/a%20b:e", "https%3A//u.example/a%2520b:e"),
    ] {
        let reason = two.check_spelling("a", given).unwrap_err();
        assert!(reason.contains(&format!("give \"{joined}\"")), "{reason}");
        assert!(!reason.contains(", write "), "{reason}");
        assert_eq!(reason.contains("wrong encoding"), given.contains('%'));
    }
    let many = mapping("fields.idempotency_key = ['/a', '/b', '/c', '/d', '/e', '/f']");
    for mapping in [&two, &many] {
        let reason = mapping
            .check_spelling("a", &["a"; 120].join(":"))
            .unwrap_err();
        assert!(!reason.contains('"'), "{reason}");
    }
    let constant = mapping("fields.idempotency_key = ['constant:shop', '/b']");
    let reason = constant.check_spelling("a", "shop:10:00").unwrap_err();
    assert!(reason.ends_with(r#"write "shop:10%3A00""#), "{reason}");
}

#[test]
fn a_key_that_no_record_could_get_is_told_from_one_that_could() {
    let mapping = mapping(
        "fields = { idempotency_key = ['constant:a:b', 'header:id'], account = 'constant:shop' }",
    );
    assert_eq!(mapping.check_could_give("shop", "a%3Ab:1"), Ok(()));
    for (account, key, cause) in [
        ("shop", "1", "is not 2 parts"),
        ("shop", "a%3Ab/1", "is not 2 parts"),
        ("shop", "a%3Ab:", "has a part"),
        ("shop", "a%3Ab:\"1\"", "has a part"),
        ("shop", "b:1", "has a part"),
        ("Shop", "a%3Ab:1", "account: is not the constant"),
    ] {
        let reason = mapping.check_could_give(account, key).unwrap_err();
        assert!(reason.contains(cause), "{key}: {reason}");
    }
}
