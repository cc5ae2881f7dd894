//! Topics that others write, read through the settings in docs/sending.md.

use std::io::Write;
use std::process::Command;
use std::time::Duration;

use payonce::payment::Status::{Expired, Succeeded, Unknown};
use payonce::sandbox::{Behaviour, Options};
use serde_json::{Value, json};

use crate::support::kafka;
use crate::support::manual::section;
use crate::support::process::Process;
use crate::support::record::{Record, charge};
use crate::support::stack::Stack;

const PAGE: &str = include_str!("../../docs/sending.md");
const BY_HEADER: &[(&str, &str)] = &[("commands.fields.idempotency_key", "header:id")];
const REMAP: &[&str] = &["rebuild", "--new-key-mapping"];
const DRAIN: &[&str] = &["run", "--until-drained"];

fn block(language: &str, index: usize) -> &'static str {
    let fence = format!("```{language}\n");
    let examples = section(PAGE, "Reading an existing topic");
    let mut blocks = examples.split(&fence).skip(1);
    blocks.nth(index).unwrap().split("```").next().unwrap()
}

#[track_caller]
fn succeed_with(stack: &Stack, tables: &str, arguments: &[&str]) -> String {
    let mut payonce = Command::new(env!("CARGO_BIN_EXE_payonce"));
    stack.configure(&mut payonce, &[("log.level", "off")]);
    let mut variables = payonce.get_envs();
    let (_, path) = variables.find(|it| it.0 == "PAYONCE_CONFIG").unwrap();
    let file = std::fs::File::options().append(true).open(path.unwrap());
    file.unwrap().write_all(tables.as_bytes()).unwrap();
    let mut process = Process::start(payonce.args(arguments));
    assert_eq!(process.await_exit(), 0, "{arguments:?}: {}", process.log());
    process.log()
}

/// Previews the example, and runs it twice over along with its plain twin.
fn try_example(index: usize, records: [Record; 2], twin: Value) {
    let stack = Stack::bare(&[], Options::default());
    let run = |arguments: &[&str]| succeed_with(&stack, block("toml", index), arguments);
    let topic = stack.topic("commands");
    stack.kafka.create_topic(&topic, 1, &[]);
    kafka::send(&stack.kafka.producer(&[]), &topic, &records);

    let preview: Value = run(&["replay", "--json", "--show-commands"])
        .parse()
        .unwrap();
    for (index, result) in ["would_run", "duplicate"].into_iter().enumerate() {
        let line = &preview["records"][index];
        assert_eq!(
            (&line["result"], &line["command"]),
            (&json!(result), &twin),
            "{line}"
        );
    }
    assert_eq!(stack.kafka.partitions(&stack.topic("epochs")), None);

    run(&["init", "--from", "earliest"]);
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: String| {
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    };
    run(&[
        "publish",
        &write("twin.jsonl", twin.to_string()),
        "--created-at",
        "now",
    ]);
    run(DRAIN);
    let statuses = Vec::from_iter(stack.replies().iter().map(|reply| reply.status));
    assert_eq!(statuses, [Succeeded; 3]);
    let [booked] = &stack.sandbox.ledger()[..] else {
        panic!("{} charges", stack.charges());
    };
    let booked = serde_json::to_value(booked).unwrap();
    for field in ["amount", "currency", "idempotency_key", "account"] {
        assert_eq!(booked[field], twin[field]);
    }
    run(&[
        "verify",
        "--ledger",
        &write("ledger.jsonl", booked.to_string()),
    ]);
}

#[test]
fn debeziums_outbox() {
    let record = Record::raw(block("json", 0)).with_header("id", "event-1");
    let wrapped_key = r#"{"schema":{"type":"string","optional":false},"payload":"1042"}"#;
    try_example(
        0,
        [record.clone().keyed("1042"), record.keyed(wrapped_key)],
        json!({"idempotency_key": "event-1", "account": "shop", "type": "charge", "amount": 1999,
               "currency": "USD", "reference": "1042"}),
    );
}

#[test]
fn a_tables_change_events() {
    let value = block("json", 1);
    let amount = json!({"field": "amount", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal",
                        "parameters": {"scale": "4"}});
    let schema = json!({"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": [amount]}]});
    let with_schema = Record::raw(format!(r#"{{"schema":{schema},"payload":{value}}}"#));
    try_example(
        1,
        [Record::raw(value), with_schema.replacing("18.600", "AtaQ")],
        json!({"idempotency_key": "1042:2", "account": "shop", "type": "charge", "amount": 18_600, "currency": "KWD"}),
    );
}

#[test]
fn cloud_events_in_either_mode() {
    let event: Value = block("json", 2).parse().unwrap();
    let mut binary = Record::raw(event["data"].to_string());
    for name in ["specversion", "id", "source", "type", "subject"] {
        binary = binary.with_header(format!("ce_{name}"), event[name].as_str().unwrap());
    }
    try_example(
        2,
        [Record::raw(block("json", 2)), binary],
        json!({"idempotency_key": "/orders:e-77", "account": "shop", "type": "charge", "amount": 2000,
               "currency": "JPY", "metadata": {"order": "1042"}}),
    );
}

#[test]
fn every_compression_is_read() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let codecs = ["gzip", "snappy", "lz4", "zstd"];
    // Larger than the topic allows, so it can only arrive compressed.
    let padding = "x".repeat(2 << 20);
    for codec in codecs {
        let properties = [
            ("compression.type", codec),
            ("message.max.bytes", "4000000"),
        ];
        let record = charge(codec).with("padding", &*padding);
        stack.send_through(&stack.kafka.producer(&properties), &[record]);
    }
    assert_eq!(stack.finish().tally(), [(Succeeded, codecs.len())]);
    assert_eq!(stack.charges(), codecs.len());
}

#[test]
fn the_largest_command_can_be_parked_and_survives_a_rebuild() {
    let stack = Stack::start(&[("gateway.timeout", "1s")]);
    let _hold = stack.hold("large");
    let large = [charge("large").with("description", "x".repeat(255 << 10))];
    stack.send(&large);
    stack.succeed(DRAIN);
    stack.succeed(&["rebuild"]);
    assert!(stack.succeed(&["list"]).contains("large"));
    assert_eq!(stack.finish().tally(), [(Unknown, 1)]);
    assert_eq!(stack.charges(), 1);
}

#[track_caller]
fn assert_refused(stack: &Stack, arguments: &[&str], cause: &str) {
    let (code, output) = stack.run(arguments, BY_HEADER);
    assert!(code != 0 && output.contains(cause), "{code}: {output}");
}

#[test]
fn another_key_mapping_is_refused_while_a_call_is_in_doubt() {
    let stack = Stack::start(&[]);
    let _hold = stack.hold("");
    let mut worker = stack.worker();
    stack.send(&[charge("in-body").with_header("id", "in-header")]);
    stack.await_charges(1);
    assert_refused(&stack, REMAP, "live members");
    worker.kill();
    stack.script(|_| Behaviour::succeed());

    assert_refused(&stack, DRAIN, r#"idempotency_key = "header:id""#);
    assert_eq!(stack.run(&["rebuild"], BY_HEADER).0, 0);
    assert_refused(&stack, DRAIN, "--new-key-mapping");
    assert_refused(&stack, &["replay", "--send-replies"], "could look new");
    stack.succeed(DRAIN);
    assert_refused(&stack, REMAP, "still open");
    assert_eq!(stack.finish().tally(), [(Unknown, 1)]);
    assert_eq!(stack.charges(), 1);
}

#[test]
fn the_key_mapping_changes_only_once_no_retry_can_come() {
    let stack = Stack::start(&[]);
    let producer = stack.kafka.producer(&[]);
    let send = |record: &Record| {
        kafka::send(
            &producer,
            &stack.topic("commands"),
            std::slice::from_ref(record),
        );
    };
    let first = charge("in-body").with_header("id", "in-header");
    let first = first.with("created_at", jiff::Timestamp::now().to_string());
    send(&first);
    stack.succeed(DRAIN);
    assert_refused(&stack, REMAP, "keys.retry_window");
    send(&first);
    assert_refused(&stack, REMAP, "unanswered records");
    stack.succeed(DRAIN);
    let brief = [("keys.retry_window", "1s")];
    assert_eq!(stack.run(&["rebuild", "--shorten-windows"], &brief).0, 0);
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(stack.run(REMAP, &[BY_HEADER, &brief].concat()).0, 0);
    assert_eq!(stack.run(DRAIN, &[]).0, 2);

    stack.succeed(&["rewind", "--to", "earliest"]);
    send(&first);
    send(&charge("ignored").with_header("id", "second"));
    assert_eq!(stack.run(DRAIN, BY_HEADER).0, 0);
    assert_eq!(stack.calls(), ["in-body", "second"]);
    assert_eq!(stack.charges(), 2);
    let replies = stack.replies();
    assert_eq!(replies.iter().filter(|it| it.status == Expired).count(), 3);
}

#[test]
fn the_key_mapping_changes_at_once_if_no_key_has_run() {
    let stack = Stack::start(&[]);
    let record = charge("ignored").with_header("id", "waiting");
    kafka::send(
        &stack.kafka.producer(&[]),
        &stack.topic("commands"),
        &[record],
    );
    assert_eq!(stack.run(REMAP, BY_HEADER).0, 0);
    assert_eq!(stack.run(DRAIN, BY_HEADER).0, 0);
    assert_eq!(stack.calls(), ["waiting"]);
}
