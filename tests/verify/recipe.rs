//! Auditing a consumer that is not payonce: claim in Redis with a TTL, call, store, commit.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use payonce::sandbox::{Behaviour, Options};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use redis::{Commands, ExistenceCheck, SetExpiry, SetOptions};
use serde_json::{Value, json};

use crate::support::kafka::Cluster;
use crate::support::process::Process;
use crate::support::record::{ACCOUNT, charge};
use crate::support::stack::Stack;
use crate::support::{kafka_brokers, redis_url, wait};
use crate::tools::{booked, text, verify};

/// Holds a name, a gateway's address and a claim's TTL in the child process that plays the worker.
const WORKER_VARIABLE: &str = "USUAL_RECIPE_WORKER";
const CLAIM_TTL_MS: u64 = 1000;
pub const CLAIMED: &str = "claimed";

fn post(gateway: &str, key: &str, command: &str) -> String {
    let mut connection = TcpStream::connect(gateway).unwrap();
    let request = format!(
        "POST /payments HTTP/1.1\r\nHost: {gateway}\r\nIdempotency-Key: {key}\r\n\
         Connection: close\r\nContent-Length: {}\r\n\r\n{command}",
        command.len()
    );
    connection.write_all(request.as_bytes()).unwrap();
    let mut answer = String::new();
    connection.read_to_string(&mut answer).unwrap();
    answer
}

fn work(name: &str, gateway: &str, claim_ttl_ms: u64) {
    let redis = redis::Client::open(redis_url()).unwrap();
    let mut redis = redis.get_connection().unwrap();
    let consumer = Cluster::new(&kafka_brokers()).consumer(name);
    let mut partitions = TopicPartitionList::new();
    (partitions.add_partition_offset(&format!("{name}.commands"), 0, Offset::Stored)).unwrap();
    consumer.assign(&partitions).unwrap();
    while let Some(record) = consumer.poll(wait::PATIENCE) {
        let record = record.unwrap();
        let command = str::from_utf8(record.payload().unwrap()).unwrap();
        let fields: Value = command.parse().unwrap();
        let key = text(&fields["idempotency_key"]);
        let slot = format!("{name}:{key}");
        loop {
            let claim = SetOptions::default().conditional_set(ExistenceCheck::NX);
            let claim = claim.with_expiration(SetExpiry::PX(claim_ttl_ms));
            if redis.set_options(&slot, CLAIMED, claim).unwrap() {
                let () = redis.set(&slot, post(gateway, key, command)).unwrap();
            }
            let stored: Option<String> = redis.get(&slot).unwrap();
            if stored.is_some_and(|stored| stored != CLAIMED) {
                break;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        consumer.commit_message(&record, CommitMode::Sync).unwrap();
    }
}

/// Runs the test below in a process of its own, where it is the worker.
pub fn start_worker(stack: &Stack, claim_ttl_ms: u64) -> Process {
    let mut tests = Command::new(std::env::current_exe().unwrap());
    let place = format!("{} {} {claim_ttl_ms}", stack.name, stack.sandbox.address());
    let test = "recipe::the_usual_recipe_killed_after_a_charge_is_found_to_charge_twice";
    Process::start(tests.args(["--exact", test]).env(WORKER_VARIABLE, place))
}

#[test]
fn the_usual_recipe_killed_after_a_charge_is_found_to_charge_twice() {
    if let Ok(place) = std::env::var(WORKER_VARIABLE) {
        let words: Vec<_> = place.split(' ').collect();
        return work(words[0], words[1], words[2].parse().unwrap());
    }
    let stack = Stack::bare(&[], Options::default());
    stack.kafka.create_topic(&stack.topic("commands"), 1, &[]);
    let mut worker = start_worker(&stack, CLAIM_TTL_MS);
    stack.send(&["before", "before"].map(charge));
    stack.await_drained();
    verify(&stack, &booked(&stack), &[]).assert_incomplete(&["payonce has not run"]);

    let _answer = stack.hold("struck");
    stack.send(&["struck", "after", "after"].map(charge));
    stack.await_charges(2);
    worker.kill();
    stack.script(|_| Behaviour::succeed());
    let _restarted = start_worker(&stack, CLAIM_TTL_MS);
    stack.await_drained();
    assert_eq!(stack.calls(), ["before", "struck", "struck", "after"]);

    let rows = booked(&stack);
    let evidence = json!({
        "account": ACCOUNT, "amount": 1999, "currency": "USD",
        "offsets": ["0/2"], "payment_ids": [rows[1]["id"], rows[2]["id"]],
    });
    let mut without_accounts = rows.clone();
    for row in &mut without_accounts {
        let columns = row.as_object_mut().unwrap();
        columns.retain(|name, _| name != "account" && name != "idempotency_key");
    }
    for ledger in [rows, without_accounts] {
        verify(&stack, &ledger, &[])
            .assert_fail(&[("double_charge", "struck")])
            .assert_cites(0, evidence.clone());
    }
    for role in ["replies", "dead-letters", "journal", "epochs"] {
        assert_eq!(stack.kafka.partitions(&stack.topic(role)), None);
    }
}
