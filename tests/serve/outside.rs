//! Other people's tools: curl, Python, Java and schemathesis.

use std::fs;
use std::process::Command;

use payonce::sandbox::Behaviour;
use serde_json::Value;

use crate::door::{Door, SHORT_WAIT, TOKEN, await_published, fee, final_charges, published};
use crate::support::manual::section;
use crate::support::process::Process;
use crate::support::redis::cache;
use crate::support::stack::Stack;

/// Runs a program in an empty folder and past any proxy, and returns its exit code and output.
fn run(program: &mut Command) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    let mut process = Process::start(program.current_dir(&folder).env("no_proxy", "*"));
    (process.await_exit(), process.log())
}

/// The manual's example producers in one language.
fn guide(language: &str) -> String {
    let page = include_str!("../../docs/sending.md");
    let blocks = section(page, "Example producers").split("```");
    (blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))).collect()
}

#[track_caller]
fn run_against(door: &Door, program: &mut Command) -> String {
    let url = format!("http://{}", door.address);
    let (code, output) = run(program.env("URL", url).env("TOKEN", TOKEN));
    assert_eq!(code, 0, "{output}");
    output
}

#[test]
#[ignore = "needs curl: run make test-all"]
fn the_guides_parking_fee_and_transfer_are_each_one_charge_and_one_receipt_twice() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let door = Door::start(&stack, &[]);
    let prelude = r#"set -euo pipefail; payonce() { "$0" "$@"; }"#;
    let script = format!("{prelude}\n{}", guide("sh"));
    let mut bash = Command::new("bash");

    let output = run_against(
        &door,
        bash.args(["-c", &script, env!("CARGO_BIN_EXE_payonce")]),
    );

    assert_eq!(final_charges(&stack), 2);
    let receipts: Vec<_> = output.lines().collect();
    assert_eq!(receipts.len(), 4, "{output}");
    let cases = stack
        .sandbox
        .ledger()
        .into_iter()
        .zip(["charge", "transfer"]);
    for (pair, (booking, kind)) in receipts.chunks(2).zip(cases) {
        assert_eq!(pair[0], pair[1]);
        let receipt: Value = pair[0].parse().unwrap();
        let fields = ["status", "type", "payment_id"].map(|field| &receipt[field]);
        assert_eq!(fields, ["succeeded", kind, &booking.id]);
    }
}

#[test]
#[ignore = "needs Python packages and a JDK: run make test-all"]
fn the_guides_python_and_java_retry_a_202_under_the_same_key() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let door = Door::start(&stack, &[SHORT_WAIT]);
    let folder = tempfile::tempdir().unwrap();
    let python = cache().join("python/bin/python");

    for (language, program) in [("python", python), ("java", "java".into())] {
        let source = folder.path().join(format!("Pay.{language}"));
        fs::write(&source, guide(language)).unwrap();
        let (answer, before) = (stack.hold(""), published(&stack));
        let output = std::thread::scope(|scope| {
            let caller = scope.spawn(|| run_against(&door, Command::new(program).arg(source)));
            await_published(&stack, before + 2);
            answer.release();
            caller.join().unwrap()
        });
        assert_eq!(output.parse::<Value>().unwrap()["status"], "succeeded");
    }

    assert_eq!(final_charges(&stack), 2);
}

#[test]
#[ignore = "needs curl: run make test-all"]
fn with_a_certificate_it_speaks_tls_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| format!("{}/{name}.pem", folder.path().display());
    let (certificate, key) = (path("certificate"), path("key"));
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    fs::write(&certificate, made.cert.pem()).unwrap();
    fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let tls = [
        ("serve.tls_certificate", &*certificate),
        ("serve.tls_key", &*key),
    ];
    let door = Door::start(&stack, &tls);
    let pay = |scheme: &str| {
        run(Command::new("curl")
            .args([
                "--silent",
                "--show-error",
                "--fail",
                "--cacert",
                &certificate,
            ])
            .args(["--oauth2-bearer", TOKEN, "--json", &fee().to_string()])
            .args(["--header", &format!("Idempotency-Key: {scheme}")])
            .arg(format!("{scheme}://{}/v1/payments", door.address)))
    };

    assert_ne!(pay("http").0, 0);
    let (code, output) = pay("https");

    assert_eq!(code, 0, "{output}");
    assert_eq!(final_charges(&stack), 1);
    assert_eq!(stack.calls(), ["https"]);
}

#[test]
#[ignore = "needs Python packages: run make test-all"]
fn schemathesis_finds_nothing_that_the_openapi_document_does_not_say() {
    let stack = Stack::start(&[]);
    // So that each kind of reply is checked, and there are real Locations to follow.
    stack.script(
        |call| match call.command.idempotency_key.bytes().last().unwrap() % 8 {
            0 => Behaviour::decline(),
            1 => Behaviour::pend(),
            _ => Behaviour::succeed(),
        },
    );
    let _worker = stack.workers::<1>();
    let door = Door::start(&stack, &[("serve.wait", "5s")]);
    let hooks = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/serve/schema_hooks.py");
    let origin = format!("http://{}", door.address);

    let (code, output) = run(Command::new(cache().join("python/bin/schemathesis"))
        .args(["run", &format!("{origin}/openapi.json"), "--url", &origin])
        .args(["--header", &format!("Authorization: Bearer {TOKEN}")])
        .args([
            "--seed",
            "1",
            "--max-examples",
            "250",
            "--max-redirects",
            "0",
        ])
        .args(["--generation-database", "none", "--no-color"])
        .env("SCHEMATHESIS_HOOKS", hooks)
        .env("PYTHONDONTWRITEBYTECODE", "1"));

    println!("{output}");
    assert_eq!(code, 0);
    assert!(
        final_charges(&stack) > 100,
        "few requests got as far as the gateway"
    );
}
