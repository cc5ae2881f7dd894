//! Any record, under several mappings, is one payment however often it is read, or has a named fault.
//!
//! After the mapping's number come the value, the record key and each `name=value` header, split by 0xff.

use payonce::payment::{Command, Header, KeyId, Mapping, Message};
use serde_json::{Value, json};

use crate::{Target, seed};

pub const TARGET: Target = Target { seeds, check };

const FAULTY_PARTS: &str = "value headers account amount created_at currency customer description \
    destination execute_before idempotency_key metadata params payment_id payment_method reference \
    type payonce";

fn mappings() -> [Mapping; 4] {
    let debezium = json!({
        "root": "/after", "amounts": "major", "times": "microseconds", "types": {"charge": ["c", "r"]},
        "fields": {"idempotency_key": ["/id", "/lines/0"], "amount": "/sum", "type": "value:/op"},
    });
    let scattered = json!({
        "amounts": "minor", "times": "seconds",
        "fields": {
            "idempotency_key": "event:id", "account": "record_key", "amount": "header:sum",
            "type": "constant:charge", "metadata": "header:notes",
        },
        "params": {"first": "/a/0", "both": ["/b", "header:sum"]},
    });
    let keyed =
        json!({"fields": {"idempotency_key": "record_key:/o/id", "account": "header:shop"}});
    [json!({}), debezium, scattered, keyed].map(|it| serde_json::from_value(it).unwrap())
}

fn seeds() -> Vec<Vec<u8>> {
    let plain = r#"{"idempotency_key":"3FA85F6457174562B3FC2C963F66AFA6","account":7,"type":"refund",
        "amount":1999,"currency":"usd","payment_id":"p","created_at":"2027-01-01T12:00:00+01:00",
        "metadata":{"n":[1.50e3,-0.001,10e2147483640,null,true],"\u00e9":{"t":"\ud83d\udcb6"}}}"#;
    let bare =
        r#"{"account":"a","type":"custom","params":{},"execute_before":"2027-01-01T00:00Z"}"#;
    let change = r#"{"schema":{"fields":[{"field":"after","fields":[{"field":"sum",
        "name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},{"field":"created_at",
        "name":"org.apache.kafka.connect.data.Timestamp"}]}]},"payload":{"op":"c","after":{"id":"a:b",
        "lines":[1],"sum":"B88=","currency":"EUR","account":"a","created_at":1800000000000}}}"#;
    let event = r#"{"specversion":"1.0","id":"e","data_base64":"eyJjdXJyZW5jeSI6IlVTRCJ9"}"#;
    let loose = r#"{"currency":"JPY","a":[{"x":1}],"b":"%","created_at":1800000000}"#;
    let records: [(u8, &[&str]); 8] = [
        (0, &[plain]),
        (0, &[&format!("\0\0\0\0\x01{}", Value::from(plain))]),
        (
            0,
            &[bare, "", "Idempotency-Key=\"k\"", "x-idempotency-key=k"],
        ),
        (1, &[change]),
        (1, &[plain, "", "payonce-plain=true"]),
        (2, &[event, r#"{"schema":null,"payload":"a"}"#, "sum=5"]),
        (2, &[loose, "a", "sum=\"5\"", "ce_id=e", r#"notes={"a":1}"#]),
        (3, &[plain, r#"{"o":{"id":5}}"#, "shop=s", "SHOP= s"]),
    ];
    let joined = |parts: &[&str]| Vec::from_iter(parts.iter().map(|it| it.as_bytes())).join(&0xff);
    records
        .map(|(choice, parts)| seed(choice, joined(parts)))
        .into()
}

fn message(bytes: &[u8]) -> Message {
    let mut parts = bytes.split(|byte| *byte == 0xff);
    let header = |part: &[u8]| {
        let mut halves = part.splitn(2, |byte| *byte == b'=');
        Header {
            name: halves.next().unwrap().to_vec().into(),
            value: halves.next().map(|value| value.to_vec().into()),
        }
    };
    Message {
        value: parts.next().map(|value| value.to_vec().into()),
        key: parts.next().map(|key| key.to_vec().into()),
        headers: parts.map(header).collect(),
    }
}

fn check(input: &[u8]) {
    thread_local!(static MAPPINGS: [Mapping; 4] = mappings());
    let [choice, bytes @ ..] = input else { return };
    let message = message(bytes);
    MAPPINGS.with(|mappings| {
        let mapping = &mappings[usize::from(*choice) % mappings.len()];
        match mapping.read(&message) {
            Ok(command) => {
                check_body(&command);
                check_wrapped(&command, mapping, message);
            }
            Err(invalid) => {
                let (part, cause) = invalid.reason.split_once(": ").expect(&invalid.reason);
                let is_named = FAULTY_PARTS.split(' ').any(|it| part.starts_with(it));
                assert!(is_named && (1..400).contains(&cause.len()), "{invalid:?}");
                assert!(!cause.contains(char::is_control), "{invalid:?}");
            }
        }
    });
}

fn check_body(command: &Command) {
    let subject = &command.subject;
    assert_eq!(command.id, KeyId::of(&subject.account, &subject.key));
    let body = Message {
        value: Some(command.body.clone()),
        ..Message::default()
    };
    let undated = Command {
        created_ms: None,
        original_ms: None,
        execute_before_ms: None,
        objection: None,
        ..command.clone()
    };
    assert_eq!(Command::read(&body), Ok(undated));
}

fn check_wrapped(command: &Command, mapping: &Mapping, message: Message) {
    let value = message.value.as_deref().unwrap_or_default();
    let [b'{', ..] = value else { return };
    let wrapped = Message {
        value: Some(
            [br#"{"schema":null,"payload":"#, value, b"}"]
                .concat()
                .into(),
        ),
        ..message
    };
    match mapping.read(&wrapped) {
        Ok(twin) => assert_eq!(&twin, command),
        Err(invalid) => assert!(invalid.reason.contains("wrappers"), "{invalid:?}"),
    }
}
