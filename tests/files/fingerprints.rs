//! Random payments, each spelled in random ways. `SEED` picks other ones.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use payonce::payment::{Command, Mapping};
use serde_json::json;

use crate::record;

#[derive(Clone)]
enum Value {
    Text(String),
    /// Digits, and a power of ten.
    Number(i64, i32),
    List(Vec<Value>),
    Object(BTreeMap<String, Value>),
}

fn text(random: &mut Rng) -> String {
    let letters = ['a', 'Z', '7', ' ', '"', '\\', '/', '\n', 'é', '💶'];
    (0..random.usize(1..6))
        .map(|_| random.choice(letters).unwrap())
        .collect()
}

fn value(random: &mut Rng, levels: u32) -> Value {
    match random.u32(..if levels == 0 { 2 } else { 4 }) {
        0 => Value::Text(text(random)),
        1 => Value::Number(random.i64(..) >> random.u32(1..64), random.i32(-60..60)),
        2 => Value::List(
            (0..random.u32(1..4))
                .map(|_| value(random, levels - 1))
                .collect(),
        ),
        _ => object(random, levels - 1),
    }
}

fn object(random: &mut Rng, levels: u32) -> Value {
    Value::Object(
        (0..random.u32(1..4))
            .map(|_| (text(random), value(random, levels)))
            .collect(),
    )
}

fn spell(value: &Value, random: &mut Rng) -> String {
    let spelled = match value {
        Value::Text(text) => {
            let letters = text.chars().map(|letter| match letter {
                _ if !"\"\\\n".contains(letter) && random.bool() => letter.to_string(),
                _ => (letter.encode_utf16(&mut [0; 2]).iter())
                    .map(|unit| format!("\\u{unit:04X}"))
                    .collect(),
            });
            format!("\"{}\"", letters.collect::<String>())
        }
        Value::Number(number, power) => {
            let (sign, digits) = (if *number < 0 { "-" } else { "" }, number.unsigned_abs());
            let zeros = "0".repeat(random.usize(1..4));
            let places = (zeros.len() + digits.to_string().len()) as i32;
            match random.u32(..3) {
                0 => format!("{number}e{power}"),
                1 => format!("{number}.{zeros}E{power:+}"),
                _ => format!("{sign}0.{zeros}{digits}e{}", power + places),
            }
        }
        Value::List(items) => {
            let items: Vec<_> = items.iter().map(|item| spell(item, random)).collect();
            format!("[{}]", items.join(","))
        }
        Value::Object(members) => {
            let mut spelled = Vec::from_iter(random.bool().then(|| "\"absent\":null".to_owned()));
            for (name, value) in members {
                let name = spell(&Value::Text(name.clone()), random);
                spelled.push(format!("{name}:{}", spell(value, random)));
            }
            random.shuffle(&mut spelled);
            format!("{{{}}}", spelled.join(","))
        }
    };
    format!("{}{spelled}", random.choice(["", " ", "\r\n\t"]).unwrap())
}

/// Makes the smallest change to one leaf.
fn change(value: &mut Value, random: &mut Rng) {
    match value {
        Value::Text(text) => {
            *text = match text.as_str() {
                "charge" => "authorize".into(),
                "USD" => "EUR".into(),
                _ => format!("{text}1"),
            }
        }
        Value::Number(number, _) => *number += 1,
        Value::List(items) => change(random.choice(items).unwrap(), random),
        Value::Object(members) => change(random.choice(members.values_mut()).unwrap(), random),
    }
}

fn payment(random: &mut Rng) -> Value {
    let mut members = BTreeMap::new();
    for (name, text) in [
        ("type", "charge"),
        ("currency", "USD"),
        ("amount", "19"),
        ("account", "a"),
        ("idempotency_key", "k"),
    ] {
        members.insert(name.into(), Value::Text(text.into()));
    }
    for name in [
        "customer",
        "description",
        "destination",
        "payment_id",
        "payment_method",
        "reference",
    ] {
        members.insert(name.into(), Value::Text(text(random)));
    }
    for name in ["metadata", "params"] {
        members.insert(name.into(), object(random, 3));
    }
    Value::Object(members)
}

fn seeded() -> Rng {
    Rng::with_seed(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()))
}

/// Up to three wrappers, whose own members differ from one delivery to the next.
fn wrap(mut json: String, random: &mut Rng) -> String {
    for _ in 0..random.u32(..4) {
        let noise = spell(&value(random, 1), random);
        let event = format!(
            r#""specversion":"1.0","id":"{}","x":{noise}"#,
            random.u32(..)
        );
        json = match random.u32(..4) {
            0 => json!(json).to_string(),
            1 => format!(r#"{{"payload":{json},"schema":{{"doc":{noise}}}}}"#),
            2 => format!(r#"{{"data":{json},{event}}}"#),
            _ => format!(
                r#"{{{event},"data_base64":"{}"}}"#,
                BASE64_STANDARD.encode(json)
            ),
        };
    }
    let start = random.choice(["", "\u{feff}", "\0\0\0\0\x07"]).unwrap();
    format!("{start}{json}")
}

#[test]
fn the_fingerprint_ignores_spelling_and_sees_every_change() {
    let random = &mut seeded();
    let read = |json: &str| Command::read(&record(json, &[])).expect(json);
    for _ in 0..2000 {
        let mut payment = payment(random);
        let first = read(&spell(&payment, random));
        let retry = spell(&payment, random).replacen(
            '{',
            r#"{"attempt":2,"created_at":"2027-01-01T00:00:00Z","#,
            1,
        );
        assert_eq!(first.fingerprint, read(&retry).fingerprint, "{retry}");
        assert_eq!(first, read(str::from_utf8(&first.body).unwrap()));
        change(&mut payment, random);
        let changed = spell(&payment, random);
        assert_ne!(first.fingerprint, read(&changed).fingerprint, "{changed}");
    }
}

#[test]
fn wrappers_neither_change_the_fingerprint_nor_hide_a_change() {
    let random = &mut seeded();
    let read = |json: &str| Command::read(&record(json, &[])).expect(json).fingerprint;
    for _ in 0..500 {
        let mut payment = payment(random);
        let plain = read(&spell(&payment, random));
        let wrapped = wrap(spell(&payment, random), random);
        assert_eq!(plain, read(&wrapped), "{wrapped}");
        change(&mut payment, random);
        let changed = wrap(spell(&payment, random), random);
        assert_ne!(plain, read(&changed), "{changed}");
    }
}

#[test]
fn a_mapped_command_has_the_fingerprint_of_its_plain_twin_and_no_other() {
    let random = &mut seeded();
    let fields = json!({"amount": "value:/sum", "currency": "header:currency", "idempotency_key": "header:id"});
    let settings = json!({"root": "/after", "amounts": "major", "fields": fields});
    let mapping: Mapping = serde_json::from_value(settings).unwrap();
    for _ in 0..500 {
        let (payment, key) = (payment(random), uuid::Uuid::from_u128(random.u128(..)));
        let cents = random.i64(1..i64::MAX) >> random.u32(..55) | 1;
        let mut mapped = |payment: &Value, cents| {
            let sum = spell(&Value::Number(cents, -2), random);
            let json = format!(r#"{{"sum":{sum},"after":{}}}"#, spell(payment, random));
            let keys = [key.simple().to_string(), format!("\"{key:X}\"")];
            let currency = random.choice(["usd", " USD", "\"Usd\""]).unwrap();
            let headers = [
                ("ID", &*random.choice(keys).unwrap()),
                ("Currency", currency),
            ];
            let read = mapping.read(&record(&wrap(json.clone(), random), &headers));
            read.expect(&json).fingerprint
        };
        let (same, less) = (mapped(&payment, cents), mapped(&payment, cents ^ 2));
        let Value::Object(mut twin) = payment else {
            unreachable!()
        };
        twin.insert("amount".into(), Value::Text(cents.to_string()));
        twin.insert("idempotency_key".into(), Value::Text(key.to_string()));
        let twin = spell(&Value::Object(twin), random);
        let plain = Command::read(&record(&twin, &[])).unwrap().fingerprint;
        assert!(plain == same && plain != less, "{twin}");
    }
}
