//! Wrappers that need no setting.

use base64::prelude::{BASE64_STANDARD, Engine};
use payonce::payment::{Command, Mapping, Message};
use serde_json::{Value, json};

const PREFIX: &[u8] = &[0, 0, 0, 1, 0xf4];

fn plain() -> Value {
    json!({"idempotency_key": "k", "account": "a", "type": "charge", "amount": 1999, "currency": "USD",
           "description": "\"café\"", "created_at": "2027-01-01T12:00:00Z"})
}

fn read_bytes(value: Vec<u8>) -> Result<Command, String> {
    let message = Message {
        value: Some(value.into()),
        ..Message::default()
    };
    (Mapping::default().read(&message)).map_err(|invalid| invalid.reason)
}

fn read(value: &Value) -> Result<Command, String> {
    read_bytes(value.to_string().into())
}

fn event(member: &str, data: Value) -> Value {
    json!({"specversion": "1.0", "id": "other", "source": "/shop", "type": "com.example.pay", member: data})
}

#[test]
fn a_wrapped_command_is_its_plain_twin_in_any_two_wrappers() {
    let wrappers: [fn(Value) -> Value; 6] = [
        |inner| inner,
        |inner| inner.to_string().into(),
        |inner| json!({"schema": {"type": "struct", "fields": []}, "payload": inner}),
        |inner| json!({"schema": null, "payload": inner}),
        |inner| event("data", inner),
        |inner| {
            event(
                "data_base64",
                BASE64_STANDARD.encode(inner.to_string()).into(),
            )
        },
    ];
    let twin = read(&plain()).unwrap();
    for (outer, inner) in wrappers
        .iter()
        .flat_map(|it| wrappers.map(|inner| (it, inner)))
    {
        let json = outer(inner(plain())).to_string();
        for start in [b"", "\u{feff}".as_bytes(), PREFIX] {
            let read = read_bytes([start, json.as_bytes()].concat());
            assert_eq!(read.as_ref(), Ok(&twin), "{json}");
        }
    }
}

#[test]
fn a_command_with_members_named_like_a_wrappers_is_not_unwrapped() {
    let mut command = plain();
    for name in ["schema", "payload", "data"] {
        command[name] = json!({"amount": 5});
    }
    assert_eq!(read(&command), read(&plain()));
}

#[test]
fn an_events_id_is_never_taken_for_the_key_unasked() {
    let mut command = plain();
    command["idempotency_key"] = Value::Null;
    let reason = read(&event("data", command)).unwrap_err();
    assert_eq!(reason, "idempotency_key: is missing or empty");
}

#[test]
fn avro_and_protobuf_are_named() {
    for body in [
        &b"\x02k\x02a\x9e\x1f"[..],
        b"\x00\x0a\x01k",
        b"\"seventeen-letters",
    ] {
        let reason = read_bytes([PREFIX, body].concat()).unwrap_err();
        assert!(reason.contains("Avro and Protobuf"), "{reason}");
    }
    let reason = read_bytes([PREFIX, b"[]"].concat()).unwrap_err();
    assert_eq!(reason, "value: is not a JSON object");
}

#[test]
fn connects_schema_explains_decimals_and_timestamps() {
    let with = |amount: &str, scale: &str| {
        let mut payload = plain();
        payload["amount"] = amount.into();
        payload["created_at"] = 1_798_804_800_000_u64.into();
        let fields = json!([
            {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal",
             "parameters": {"scale": scale}, "field": "amount"},
            {"type": "int64", "name": "org.apache.kafka.connect.data.Timestamp", "field": "created_at"},
        ]);
        read(&json!({"schema": {"type": "struct", "fields": fields}, "payload": payload}))
    };
    assert_eq!(with("B88=", "0").unwrap(), read(&plain()).unwrap());
    assert!(with("B88=", "2").unwrap_err().contains("commands.amounts"));
    // It looks like digits, and is a negative number.
    assert_eq!(
        with("1234", "0").unwrap_err(),
        "amount: must be more than zero"
    );
}

#[test]
fn each_limit_is_named_and_what_is_within_it_is_read() {
    let with = |name: &str, value: Value| {
        let mut command = plain();
        command[name] = value;
        read(&command)
    };
    let text = |kibibytes: usize| json!({"text": "x".repeat(kibibytes << 10)});
    let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!({"in": inner}));
    let wrapped = |count| read(&(0..count).fold(plain(), |inner, _| event("data", inner)));
    for (within, past, reason) in [
        (
            with("ignored", text(4095)),
            with("ignored", text(4096)),
            "value: is larger than 4 MiB",
        ),
        (
            with("metadata", text(255)),
            with("metadata", text(256)),
            "metadata: makes the payment's fields larger than 256 KiB",
        ),
        (
            with("params", text(255)),
            with("params", text(1024)),
            "params: is larger than 1 MiB as written",
        ),
        (
            with("params", nested(32)),
            with("params", nested(33)),
            "params: is nested more than 32 deep",
        ),
        (wrapped(8), wrapped(9), "value: has more than 8 wrappers"),
    ] {
        assert_eq!((within.err(), past.err().as_deref()), (None, Some(reason)));
    }
}
