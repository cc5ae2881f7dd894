//! `examples/order_confirmations.rs`, with a `sendmail` that keeps what it gets.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use payonce::payment::Status::{Declined, Succeeded};
use serde_json::json;

use crate::rig::{settings_file, statuses};
use crate::support::process::Process;
use crate::support::record::Record;
use crate::support::redis::{Flavor, Server};
use crate::support::stack::Stack;

const SENDMAIL: &str = "#!/bin/sh\n{ echo \"To: $3\"; cat; } > \"$(mktemp \"$MAILBOX/XXXXXX\")\"\n";

fn confirmation(order: &str) -> Record {
    let command = json!({
        "idempotency_key": order,
        "account": "shop",
        "type": "custom",
        "destination": "buyer@example.com",
        "reference": order,
    });
    Record::raw(command.to_string())
}

#[test]
fn the_example_mails_each_order_once() {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[("redis.url", &redis.url())]);
    let (programs, mailbox) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let sendmail = programs.path().join("sendmail");
    std::fs::write(&sendmail, SENDMAIL).unwrap();
    std::fs::set_permissions(&sendmail, PermissionsExt::from_mode(0o755)).unwrap();
    // A plain `cargo test` builds it. With `--test library`, first `cargo build --examples`.
    let example = Path::new(env!("CARGO_BIN_EXE_payonce"));
    let settings = settings_file(&stack);
    let mut worker = Process::start(
        Command::new(example.with_file_name("examples/order_confirmations"))
            .env_clear()
            .env(
                "PATH",
                format!("{}:/usr/bin:/bin", programs.path().display()),
            )
            .env("MAILBOX", mailbox.path())
            .env("PAYONCE_CONFIG", settings.path()),
    );

    let orders = ["A-1", "A-2", "A-1"].map(confirmation);
    stack.send(&orders);
    stack.send(&[confirmation("A-3").with("destination", json!(null))]);
    stack.await_drained();
    redis.run("FLUSHALL");
    stack.send(&orders);
    stack.await_drained();
    worker.stop();

    let files = std::fs::read_dir(&mailbox).unwrap();
    let read = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    let mut mails: Vec<_> = read.collect();
    mails.sort();
    let mail =
        |order| format!("To: buyer@example.com\nSubject: Your order\n\nWe have order {order}.\n");
    assert_eq!(mails, ["A-1", "A-2"].map(mail));
    assert_eq!(statuses(&stack, "A-1"), [Succeeded; 4]);
    assert_eq!(statuses(&stack, "A-3"), [Declined]);
    assert!(stack.kafka.end(&stack.topic("epochs"), 0) > 1);
}
