//! Clients that publish a command twice and wait for the replies. Two of them are the examples.

use std::io::Write;
use std::process::Command;

use payonce::payment::Status;
use payonce::sandbox::{Behaviour, Hold};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::programs::{self, java, lines_after, python};
use crate::support::process::Process;
use crate::support::record::charge;
use crate::support::scripting::Scripting;
use crate::support::stack::Stack;

const SHIP: &str = "ship the order";

fn stack() -> Stack {
    Stack::start(&[
        ("kafka.partitions", "3"),
        ("gateway.lookup_url", "http://{sandbox}/payments/{key}"),
    ])
}

#[track_caller]
fn assert_one_charge_and_one_answer(stack: &Stack, replies: &[&str]) {
    assert_eq!(replies.len(), 2, "{replies:?}");
    assert_eq!(replies[0], replies[1]);
    let ledger = stack.sandbox.ledger();
    assert_eq!((ledger.len(), stack.calls().len()), (1, 1));
    let reply: Value = replies[0].parse().unwrap();
    assert_eq!(reply["status"], "succeeded");
    assert_eq!(reply["amount"], 1999);
    assert_eq!(reply["payment_id"], ledger[0].id);
}

/// Runs an example three times: for a payment that succeeds, one that waits, and one that is declined.
fn exercise(stack: &Stack, example: &mut Command) {
    let output = programs::run(example);
    assert_one_charge_and_one_answer(stack, &lines_after("reply:", &output));
    assert_eq!(lines_after("next:", &output), [SHIP; 2]);

    let hold = Hold::new();
    let undecided = Behaviour::pend().turn_on_release(Status::Succeeded, &hold);
    stack.script(move |_| undecided.clone());
    let mut waiting = Process::start(example);
    waiting.await_log(r#""status":"pending""#);
    hold.release();
    assert_eq!(lines_after("next:", &programs::output(waiting)), [SHIP; 2]);
    assert_eq!(stack.calls().len(), 2);

    stack.script(|_| Behaviour::decline());
    assert_eq!(
        lines_after("next:", &programs::run(example)),
        ["ask for another card, and pay under a new key"; 2]
    );
    assert_eq!(stack.calls().len(), 3);
}

/// A caller's own topic of three partitions. It is deleted when dropped.
struct ReplyTopic<'a> {
    stack: &'a Stack,
    name: String,
}

impl<'a> ReplyTopic<'a> {
    fn create(stack: &'a Stack) -> Self {
        let name = format!("checkout.{}", stack.name);
        stack.kafka.create_topic(&name, 3, &[]);
        Self { stack, name }
    }
}

impl Drop for ReplyTopic<'_> {
    fn drop(&mut self) {
        self.stack.kafka.delete(&[&self.name], &self.name);
    }
}

fn worker_with_settings_from(stack: &Stack, example: &str) -> Process {
    let mut payonce = Command::new(env!("CARGO_BIN_EXE_payonce"));
    stack.configure(&mut payonce, &[]);
    let mut variables = payonce.get_envs();
    let (_, path) = (variables.find(|(name, _)| *name == "PAYONCE_CONFIG")).unwrap();
    let settings = std::fs::File::options().append(true).open(path.unwrap());
    (settings
        .unwrap()
        .write_all(&std::fs::read(example).unwrap()))
    .unwrap();
    let worker = Process::start(payonce.arg("run"));
    stack.await_balance(&[&worker]);
    worker
}

#[test]
#[ignore = "needs Spring: run make test-all"]
fn the_spring_example_is_answered_on_its_own_topic_and_charged_once() {
    let stack = stack();
    let topic = ReplyTopic::create(&stack);
    let _worker = worker_with_settings_from(&stack, "examples/spring/payonce.toml");
    let mut example = java(
        "spring-jars",
        "examples/spring/src/main/java/example/Pay.java",
    );
    example.args([
        &stack.kafka.brokers,
        &stack.topic("commands"),
        &topic.name,
        "2",
    ]);
    exercise(&stack, &mut example);
    assert_eq!(stack.kafka.ends(&topic.name)[..2], [0, 0]);
}

#[test]
#[ignore = "needs Python packages: run make test-all"]
fn the_python_example_is_charged_once() {
    let stack = stack();
    let _workers = stack.workers::<1>();
    let mut example = python("examples/python/pay.py");
    example.args([
        &stack.kafka.brokers,
        &stack.topic("commands"),
        &stack.topic("replies"),
    ]);
    exercise(&stack, &mut example);
}

#[test]
#[ignore = "needs kcat: run make test-all"]
fn kcat_is_charged_once() {
    let stack = stack();
    let _workers = stack.workers::<1>();
    let kcat = |role, arguments: &[&str]| {
        let topic = ["-q", "-b", &stack.kafka.brokers, "-t", &stack.topic(role)];
        programs::run(Command::new("kcat").args(topic).args(arguments))
    };
    let command = NamedTempFile::new().unwrap();
    std::fs::write(&command, charge("order-1").value.unwrap()).unwrap();
    let path = command.path().to_str().unwrap();
    // Two partitions, so that no order between the two deliveries protects the payment.
    for partition in ["0", "1"] {
        kcat("commands", &["-P", "-p", partition, "-l", path]);
    }
    let replies = kcat("replies", &["-C", "-o", "beginning", "-c", "2"]);
    assert_one_charge_and_one_answer(&stack, &replies.lines().collect::<Vec<_>>());
}
