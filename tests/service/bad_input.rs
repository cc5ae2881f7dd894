//! Records that are not commands.

use payonce::payment::Status::{Invalid, Succeeded};
use serde_json::Value;

use crate::support::history::Source;
use crate::support::record::{Record, charge};
use crate::support::stack::Stack;

#[test]
fn unreadable_records_are_invalid_with_their_cause_and_their_bytes() {
    let cases = [
        (
            charge("").replacing(r#""idempotency_key":"","#, ""),
            "idempotency_key",
        ),
        (
            charge("").with("idempotency_key", Value::Null),
            "idempotency_key",
        ),
        (charge(""), "idempotency_key"),
        (charge("k".repeat(256)), "idempotency_key"),
        (
            charge("one").with_header("Idempotency-Key", "two"),
            "idempotency_key",
        ),
        (Record::default().keyed("tombstone"), "value"),
        (Record::raw(""), "value"),
        (Record::raw("{\"amount\": "), "JSON"),
        (charge("decimal").replacing("1999", "20.00"), "amount"),
        (charge("negative").with("amount", -5), "amount"),
        (charge("currency").with("currency", "ZZZ"), "currency"),
        (charge("account").with("account", Value::Null), "account"),
    ];
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    // Twice, since two records without a key must not pass for duplicates of each other.
    let twice = || cases.iter().chain(&cases);
    let sources = stack.send(
        &twice()
            .map(|(record, _)| record.clone())
            .collect::<Vec<_>>(),
    );
    stack.await_replies(sources.len());
    // A refusal must not use up the key.
    stack.send(&[charge("decimal")]);

    let history = stack.finish();
    assert_eq!(history.tally(), [(Succeeded, 1), (Invalid, sources.len())]);
    assert_eq!(stack.calls(), ["decimal"]);
    let letters = stack.dead_letters();
    assert_eq!(letters.len(), sources.len());
    for ((record, cause), source) in twice().zip(sources) {
        let reply = history.reply_to(source);
        let reason = reply.reason.as_deref().unwrap();
        assert!(reason.contains(cause), "`{reason}` does not name {cause}");
        assert!(!reply.replayed);
        let letter = letter_for(&letters, source);
        assert_eq!((&letter.key, &letter.value), (&record.key, &record.value));
        assert_eq!(letter.header("payonce-reason").unwrap(), reason.as_bytes());
    }
}

#[test]
fn garbage_just_under_the_size_limit_gets_a_dead_letter_that_fits() {
    // A stock broker takes batches of 1,048,588 bytes, of which framing needs about 75.
    const SIZE_BYTES: usize = 1_048_500;
    let mut random = fastrand::Rng::with_seed(1);
    let mut garbage = || (0..SIZE_BYTES).map(|_| random.u8(..)).collect::<Vec<_>>();
    let records = [
        Record::raw(garbage()),
        Record {
            key: Some(garbage()),
            ..Record::raw("?")
        },
        Record::raw("?").with_header("b3", garbage()),
    ];
    let stack = Stack::start(&[]);
    let mut worker = stack.worker();
    let producer = stack.kafka.producer(&[("message.max.bytes", "2000000")]);
    let sources = stack.send_through(&producer, &records);
    stack.send(&[charge("after")]);

    assert_eq!(stack.finish().tally(), [(Succeeded, 1), (Invalid, 3)]);
    let letters = stack.dead_letters();
    let letter = letter_for(&letters, sources[0]);
    let (kept, original) = (
        letter.value.as_ref().unwrap(),
        records[0].value.as_ref().unwrap(),
    );
    assert!(!kept.is_empty() && original.starts_with(kept));
    assert_eq!(
        letter.header("payonce-shortened").is_some(),
        kept != original
    );
    worker.stop();
}

#[test]
fn a_header_name_that_is_not_utf_8_is_invalid_and_crashes_nothing() {
    const NAME: &[u8] = b"\xff\xfe-name";
    let stack = Stack::start(&[]);
    let mut worker = stack.worker();
    stack.send(&[
        Record::raw("garbage").with_header(NAME, "value"),
        charge("odd").with_header(NAME, "value"),
        charge("after"),
    ]);

    assert_eq!(stack.finish().tally(), [(Succeeded, 1), (Invalid, 2)]);
    assert_eq!(stack.calls(), ["after"]);
    assert_eq!(stack.dead_letters().len(), 2);
    worker.stop();
}

fn letter_for(letters: &[Record], source: Source) -> &Record {
    let is_its =
        |letter: &&Record| letter.header("payonce-source").map(Source::parse) == Some(source);
    letters.iter().find(is_its).expect("a dead letter")
}
