//! `payonce publish --wait`.

use std::fmt::Write;

use payonce::Client;
use payonce::sandbox::{Behaviour, Hold};
use tempfile::NamedTempFile;

use crate::support::process::Process;
use crate::support::scripting::Scripting;
use crate::support::stack::Stack;

fn rows(keys: impl IntoIterator<Item = impl std::fmt::Display>) -> NamedTempFile {
    let mut text = String::from("idempotency_key,account,type\n");
    for key in keys {
        writeln!(text, "{key},a,custom").unwrap();
    }
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

fn publish(stack: &Stack, file: &NamedTempFile, timeout: &str) -> Process {
    let path = file.path().to_str().unwrap();
    stack.spawn(
        &[
            "publish",
            path,
            "--created-at",
            "now",
            "--wait",
            "--timeout",
            timeout,
        ],
        &[],
    )
}

#[test]
fn a_final_that_comes_while_others_wait_is_printed_and_counted() {
    let stack = Stack::start(&[]);
    let answer = Hold::new();
    let held = Behaviour::succeed().hold_answer(&answer);
    stack.script(move |call| match &*call.command.idempotency_key {
        "doubt" => Behaviour::succeed().server_error(),
        _ => held.clone(),
    });
    let _worker = stack.worker();
    let file = rows(["doubt", "slow"]);
    let mut publishing = publish(&stack, &file, "90s");
    publishing.await_log(r#""status":"unknown""#);
    stack.succeed(&[
        "resolve",
        "doubt",
        "--account",
        "a",
        "--charged",
        "pay_1",
        "--reason",
        "seen",
    ]);
    publishing.await_log("pay_1");
    answer.release();

    assert_eq!(publishing.await_exit(), 0);
    let log = publishing.log();
    assert!(
        log.contains("replies: 2, 2 succeeded (0 replayed)"),
        "{log}"
    );
}

#[test]
fn a_file_larger_than_the_client_is_published_whole_with_no_worker() {
    let stack = Stack::start(&[]);
    let total = Client::CAPACITY + 1000;
    let file = rows(0..total);
    let mut publishing = publish(&stack, &file, "5s");

    assert_eq!(publishing.await_exit(), 1);
    let log = publishing.log();
    assert!(
        log.contains(&format!("{total} of {total} commands had no reply")),
        "{log}"
    );
    assert_eq!(stack.kafka.end(&stack.topic("commands"), 0), total as u64);
}

#[test]
fn a_file_larger_than_the_client_gets_a_reply_for_each_row() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let total = Client::CAPACITY + 1000;
    let file = rows((0..total).map(|row| row % 1000));
    let mut publishing = publish(&stack, &file, "90s");

    assert_eq!(publishing.await_exit(), 0);
    let log = publishing.log();
    assert_eq!(log.matches(r#""status":"succeeded","type""#).count(), total);
    assert!(log.contains(&format!("{total} succeeded ({} replayed)", total - 1000)));
    assert_eq!(stack.charges(), 1000);
}
