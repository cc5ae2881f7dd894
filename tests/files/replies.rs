use payonce::payment::{
    Command, Header, Kind, Message, Money, Outcome, Reply, ReturnAddress, Source, Status, Subject,
    dead_letter, reply,
};

use crate::record;

const SOURCE: Source = Source {
    partition: 2,
    offset: 300,
};

fn size_bytes(message: &Message) -> usize {
    let parts = message
        .key
        .iter()
        .chain(&message.value)
        .map(|part| part.len());
    parts
        .chain(message.headers.iter().map(Header::size_bytes))
        .sum()
}

#[test]
fn reply_bytes_never_change() {
    let subject = Subject {
        account: "shop \"7\"".into(),
        key: "é\n".into(),
        kind: Kind::Charge,
        money: Some(Money {
            amount: 1999,
            currency: "usd".parse().unwrap(),
        }),
    };
    let outcome = Outcome {
        payment_id: Some("pay_1".into()),
        result: Some(r#"{"code":51}"#.into()),
        ..Outcome::because(Status::Declined, "no funds")
    };
    assert_eq!(
        reply::value(&subject, &outcome),
        r#"{"idempotency_key":"é\n","account":"shop \"7\"","status":"declined","type":"charge","amount":1999,"currency":"USD","payment_id":"pay_1","reason":"no funds","result":{"code":51}}"#
    );
    let invalid = Command::read(&record(r#"{"account":"a"}"#, &[])).unwrap_err();
    assert_eq!(
        reply::invalid_value(&invalid),
        r#"{"idempotency_key":null,"account":"a","status":"invalid","reason":"idempotency_key: is missing or empty"}"#
    );
}

#[test]
fn a_stored_return_address_never_changes() {
    let command = Message {
        key: Some("k".into()),
        ..record("", &[("b3", "1")])
    };
    let stored = postcard::to_vec(&ReturnAddress::of(&command, SOURCE)).unwrap();
    assert_eq!(stored, b"\x02\xac\x02\x01\x01k\x01\x02b3\x01\x011");
}

#[test]
fn a_reply_carries_back_only_correlation_and_trace_headers_that_fit() {
    let huge = "x".repeat(900_000);
    let headers = [
        ("tracestate", &*huge),
        ("Authorization", "secret"),
        ("kafka_correlationId", "1"),
        ("X-Correlation-ID", "2"),
    ];
    let command = Message {
        key: Some(huge.clone().into()),
        ..record("", &headers)
    };
    let value = r#"{"status":"expired"}"#;
    let message = reply::message(
        value.into(),
        &ReturnAddress::of(&command, SOURCE),
        "commands",
        true,
    );
    let expected = [
        ("idempotent-replayed", "true"),
        ("payonce-source", "commands/2/300"),
        headers[2],
        headers[3],
    ];
    assert_eq!(message.headers, record("", &expected).headers);
    assert!(size_bytes(&message) < 16 * 1024);
    let reply = Reply::read(&message).unwrap();
    assert_eq!(
        (reply.status, Source::named_in(&message), reply.replayed),
        (Status::Expired, Some(SOURCE), true)
    );
}

#[test]
fn a_dead_letter_that_goes_round_again_keeps_its_first_time() {
    let original = record("garbage", &[("theirs", "1")]);
    let first = dead_letter::message(&original, Status::Invalid, "old", SOURCE, "old", 1500);
    let second = dead_letter::message(&first, Status::Conflict, "new", SOURCE, "new", 9000);
    let headers = [
        ("theirs", "1"),
        ("payonce-status", "conflict"),
        ("payonce-reason", "new"),
        ("payonce-source", "new/2/300"),
        ("payonce-original-time", "1970-01-01T00:00:01.5Z"),
    ];
    assert_eq!(second, record("garbage", &headers));
}

#[test]
fn a_dead_letter_shrinks_wherever_its_bulk_is_and_still_names_its_source() {
    let huge = "x".repeat(100_000);
    for original in [
        record(&huge, &[]),
        record("small", &[("Idempotency-Key", &huge)]),
        record(
            "small",
            &[("payonce-original-time", &huge), ("theirs", &huge)],
        ),
        record("small", &[("a", "b"); 20_000]),
        Message {
            key: Some(huge.clone().into()),
            ..record("small", &[])
        },
    ] {
        let letter = dead_letter::message(&original, Status::Invalid, "why", SOURCE, "commands", 0);
        let steps: Vec<_> = std::iter::successors(Some(letter), dead_letter::shortened)
            .take(99)
            .collect();
        assert!(steps.len() < 99);
        assert!(size_bytes(&steps[1]) < size_bytes(&steps[0]) * 6 / 10);
        let last = steps.last().unwrap();
        assert!(size_bytes(last) < 200);
        assert_eq!(Source::named_in(last), Some(SOURCE));
        assert_eq!(last.header("payonce-shortened"), Some(&b"true"[..]));
    }
}
