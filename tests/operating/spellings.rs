//! A joined key, as it comes in by `import`, `publish` and the operators' commands.

use std::process::Command;

use payonce::payment::Status;
use payonce::sandbox::Behaviour;
use serde_json::json;

use crate::support::process::Process;
use crate::support::record::{ACCOUNT, Record, charge};
use crate::support::stack::Stack;
use crate::tools::file_of;

const UNESCAPED: &str = "https://shop.example/orders:e-77";
const JOINED: &str = "https%3A//shop.example/orders:e-77";

/// Starts `payonce` with the stack's settings, and a key that is joined as a CloudEvent's is.
fn start(stack: &Stack, arguments: &[&str]) -> Process {
    let mut payonce = Command::new(env!("CARGO_BIN_EXE_payonce"));
    stack.configure(&mut payonce, &[]);
    for (index, place) in ["event:source", "event:id"].into_iter().enumerate() {
        let name = format!("PAYONCE_COMMANDS__FIELDS__IDEMPOTENCY_KEY[{index}]");
        payonce.env(name, place);
    }
    Process::start(payonce.args(arguments))
}

fn run(stack: &Stack, arguments: &[&str]) -> (i32, String) {
    let mut process = start(stack, arguments);
    (process.await_exit(), process.log())
}

fn event(key: &str) -> Record {
    let event = charge(key).with_header("ce_source", "https://shop.example/orders");
    event.with_header("ce_id", "e-77")
}

#[test]
fn a_joined_key_is_the_workers_or_is_refused_with_its_spelling() {
    let stack = Stack::bare(&[], Default::default());
    assert_eq!(run(&stack, &["init"]).0, 0);
    let file = file_of("");
    let path = file.path().to_str().unwrap();
    let with_key = |key: &str, arguments: &[&str]| {
        let row = charge(key).with("status", "paid");
        std::fs::write(path, row.value.unwrap()).unwrap();
        run(&stack, arguments)
    };
    let import = ["import", path, "--reason=the move"];

    for (code, output) in [
        with_key(UNESCAPED, &import),
        with_key(UNESCAPED, &[&import[..], &["--unmapped"]].concat()),
        with_key(UNESCAPED, &["publish", path, "--created-at=now"]),
        run(&stack, &["inspect", UNESCAPED, "--account", ACCOUNT]),
    ] {
        assert!(code == 1 && output.contains(JOINED), "{output}");
        assert!(output.contains("Never respell"), "{output}");
    }
    let (code, output) = with_key("e-77", &import);
    assert!(code == 1 && output.contains("--unmapped"), "{output}");
    assert_eq!(stack.run(&import, &[]).0, 2, "settings without the mapping");
    let unmapped = [&import[..], &["--unmapped"]].concat();
    assert_eq!(with_key("own-key", &unmapped).0, 0);
    assert_eq!(with_key(JOINED, &import).0, 0);
    let quoted = format!(" \"{JOINED}\"");
    assert_eq!(
        run(&stack, &["inspect", &quoted, "--account", ACCOUNT]).0,
        0
    );

    // As `serve` and the client publish them, whatever their own settings say.
    let plain = |key| charge(key).with_header("payonce-plain", "true");
    let records = [
        event("-"),
        plain(JOINED),
        plain("own-key"),
        plain(UNESCAPED),
    ];
    stack.send(&records);
    assert_eq!(run(&stack, &["run", "--until-drained"]).0, 0);
    let mut replies = stack.replies();
    replies.sort_by_key(|reply| reply.source);
    let statuses = Vec::from_iter(replies.iter().map(|reply| reply.status));
    let expected = json!(["succeeded", "succeeded", "succeeded", "invalid"]);
    assert_eq!(json!(statuses), expected);
    assert!(run(&stack, &["dead-letters"]).1.contains(JOINED));
    assert_eq!(stack.charges(), 0);
}

#[test]
fn a_garbled_header_gets_its_own_texts_outcome_or_is_refused() {
    let stack = Stack::start(&[]);
    stack.script(|call| match call.command.idempotency_key.as_str() {
        "parked, parked" => Behaviour::refuse(500),
        _ => Behaviour::succeed(),
    });
    let _worker = stack.worker();
    // In the value these texts draw no objection, so they run as an earlier release ran the headers.
    stack.send(&["k", "ran, ran", "parked, parked"].map(charge));
    stack.await_drained();

    for (text, status) in [
        ("ran, ran", Status::Succeeded),
        ("parked, parked", Status::Unknown),
        ("k, k", Status::Invalid),
        ("\u{feff}k", Status::Invalid),
    ] {
        let retry = charge(text).with("idempotency_key", json!(null));
        let source = stack.send(&[retry.with_header("Idempotency-Key", text)])[0];
        stack.await_drained();
        let replies = stack.replies();
        let reply = replies.iter().find(|reply| reply.source == Some(source));
        assert_eq!(reply.unwrap().status, status, "{text}");
    }
    assert_eq!((stack.charges(), stack.dead_letters().len()), (2, 2));
}

#[test]
fn a_key_that_a_tool_has_garbled_is_neither_imported_nor_published() {
    let stack = Stack::start(&[]);
    let run = |text: &str, arguments: [&str; 2]| {
        let file = file_of(text);
        let path = file.path().to_str().unwrap();
        stack.run(&[arguments[0], path, arguments[1], "--dry-run"], &[])
    };
    let (import, publish) = (
        ["import", "--reason=the move"],
        ["publish", "--created-at=now"],
    );
    for (names, cause) in [
        ("\u{feff}k,shop", "invisible character"),
        ("k\u{200e},shop", "invisible character"),
        ("1042.0,shop", "as a fraction"),
        ("k,7.0", "as a fraction"),
        (r#""=""00123""",shop"#, "as a spreadsheet marks text"),
        (r#""k, k",shop"#, "a list of one text"),
        (r#""k,k",shop"#, "a list of one text"),
        ("k\u{1a},shop", "invisible character"),
        ("k\u{fffd},shop", "a wrong encoding"),
        ("ï»¿k,shop", "a wrong encoding"),
        ("k_x000D_,shop", "a wrong encoding"),
        ("-1047.0,shop", "as a fraction"),
        (r#""1043,0",shop"#, "as a fraction"),
        ("1.2345678E7,shop", "as a fraction"),
        (r#""1,044",shop"#, "in groups"),
        ("'-Xk3,shop", "as a spreadsheet marks text"),
        ("b'k',shop", "as a program prints"),
        ("ObjectId(65a1b2),shop", "as a program prints"),
    ] {
        let file = format!(
            "idempotency_key,account,type,amount,currency,status\n{names},charge,5,USD,paid\n"
        );
        for (code, output) in [run(&file, import), run(&file, publish)] {
            assert!(code == 1 && output.contains(cause), "{output}");
        }
    }
    for key in ["12e45", "1042.1", "\"1042,7\"", "2027.001", "o'k"] {
        let file = format!("idempotency_key,account,status\n{key},shop,paid\n");
        assert_eq!(run(&file, import).0, 0, "{key}");
    }
    for (key, code) in [("1042.0", 0), ("\u{feff}k", 1)] {
        let row = json!({"idempotency_key": key, "account": ACCOUNT, "status": "paid"});
        assert_eq!(run(&row.to_string(), import).0, code, "{key}");
    }
}
