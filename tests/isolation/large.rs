//! Large records, and many of them.

use payonce::payment::Status::{Invalid, Succeeded};
use payonce::sandbox::Behaviour;

use crate::support::record::{Record, charge, charges};
use crate::support::redis::{Flavor, Server};
use crate::support::stack::Stack;
use crate::support::wait;
use crate::tools::*;

/// Each in a batch of its own.
pub fn send_compressed(stack: &Stack, records: impl Iterator<Item = Record>) {
    let producer = (stack.kafka).producer(&[
        ("compression.type", "zstd"),
        ("message.max.bytes", "500000000"),
        ("linger.ms", "0"),
    ]);
    records.for_each(|record| drop(stack.send_through(&producer, &[record])));
}

#[track_caller]
pub fn assert_audits_end(stack: &Stack, records: usize) {
    let (code, output) = stack.run(&["replay", "--json"], &[("log.level", "off")]);
    assert_eq!(code, 0, "{output}");
    let replayed: serde_json::Value = output.parse().unwrap();
    assert_eq!(replayed["records"].as_array().unwrap().len(), records);
    let verdict = report(stack, &["verify"]);
    assert_eq!(verdict["findings"], serde_json::json!([]), "{verdict}");
}

#[test]
fn a_record_that_unpacks_to_110_mib_is_invalid() {
    let stack = Stack::start(&[]);
    stack.send(&[charge("before")]);
    send_compressed(&stack, [Record::raw(vec![b' '; 110 << 20])].into_iter());
    stack.send(&[charge("after")]);
    let worker = stack.worker();
    assert_eq!(stack.finish().tally(), [(Succeeded, 2), (Invalid, 1)]);
    assert_memory_stayed_bounded(&worker);
    assert_audits_end(&stack, 3);
}

/// Kafka's client unpacks all that one fetch brings, so only a smaller fetch bounds this.
#[test]
fn many_records_that_unpack_to_megabytes_are_invalid() {
    let count = size(600, 150);
    let stack = Stack::start(&[("kafka.properties.fetch.message.max.bytes", "4096")]);
    send_compressed(
        &stack,
        (0..count).map(|_| Record::raw(vec![b' '; 3900 << 10])),
    );
    stack.send(&[charge("after")]);
    let worker = stack.worker();
    await_progress("replies", count as usize + 1, || stack.reply_count());
    assert_memory_stayed_bounded(&worker);
    assert_eq!(
        stack
            .replies()
            .iter()
            .filter(|it| it.status == Invalid)
            .count() as u32,
        count
    );
    assert_eq!(stack.charges(), 1);
}

#[test]
fn a_record_with_more_than_100_000_headers_is_invalid() {
    let stack = Stack::start(&[]);
    let mut crowded = charge("crowded");
    crowded.headers = vec![(b"h".to_vec(), None); 100_001];
    stack.send(&[charge("before"), crowded, charge("after")]);
    let _worker = stack.worker();
    let history = stack.finish();
    assert_eq!(history.tally(), [(Succeeded, 2), (Invalid, 1)]);
    assert!(
        history.replies_for("crowded")[0]
            .reason
            .as_ref()
            .unwrap()
            .contains("100,000")
    );
    assert_audits_end(&stack, 3);
}

#[test]
fn the_journal_grows_in_step_with_invalid_records_behind_a_hanging_call() {
    let count = size(20_000, 1500) as usize;
    let stack = Stack::start(&[("gateway.timeout", "30m")]);
    let hold = stack.hold("hanging");
    let _worker = stack.worker();
    stack.send(&[charge("hanging")]);
    stack.send(&vec![Record::raw("{").keyed("same"); count]);
    await_progress("replies", count, || stack.reply_count());
    let bytes = journal_bytes(&stack);
    println!("{count} invalid records took {bytes} bytes of journal");
    assert!(bytes < 100 * count);
    hold.release();
    assert_eq!(stack.finish().tally(), [(Succeeded, 1), (Invalid, count)]);
}

fn parked_keys_are_rebuilt(count: u32, size_bytes: usize) {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[("redis.url", &redis.url())]);
    stack.sandbox.script(|_| Behaviour::pend());
    let mut worker = stack.worker();
    let text = "x".repeat(size_bytes);
    for records in charges("key", count, 1).chunks(200) {
        let large = records.iter().map(|it| {
            it.clone()
                .with("description", &*text)
                .with("reference", "order")
        });
        stack.send(&Vec::from_iter(large));
    }
    await_progress("replies", count as usize, || stack.reply_count());
    let (before, epochs) = (
        redis.info("used_memory_dataset").parse::<f64>().unwrap(),
        worker.events("rebuilt Redis").len(),
    );
    assert!(before > f64::from(count) * size_bytes as f64);

    redis.run("FLUSHALL");
    wait::until("the rebuild", || {
        worker.events("rebuilt Redis").len() > epochs
    });
    stack.send(&[charge("after")]);
    stack.await_replies(count as usize + 1);
    assert_memory_stayed_bounded(&worker);
    worker.stop();
    assert!(
        redis.info("used_memory_dataset").parse::<f64>().unwrap()
            > f64::from(count) * size_bytes as f64
    );
    let listed = report(&stack, &["list", "--status", "pending"]);
    let whole = listed["keys"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["reference"] == "order");
    assert_eq!(
        (whole.count(), stack.charges()),
        (count as usize, count as usize + 1)
    );
}

#[test]
fn parked_keys_of_250_kb_are_rebuilt_in_bounded_memory() {
    parked_keys_are_rebuilt(size(2000, 300), 250_000);
}

#[test]
fn parked_keys_of_10_kb_are_rebuilt_in_bounded_memory() {
    parked_keys_are_rebuilt(size(50_000, 4000), 10_000);
}
