//! `payonce import`.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::record::{ACCOUNT, charge};
use crate::support::redis::{Flavor, Server};
use crate::support::stack::Stack;
use crate::support::wait;
use crate::tools::{column, file_of, inspect, listed, report};

const HEADER: &str =
    "Idempotency Key;Account;Type;Amount;Currency;Payment Method;Status;Payment ID\n";

fn row(key: &str, outcome: &str) -> String {
    format!("{key};{ACCOUNT};charge;1999;usd;pm_123;{outcome}\n")
}

fn import(stack: &Stack, rows: &str, option: &str) -> (i32, Value) {
    let file = file_of(&format!("{HEADER}{rows}"));
    report(
        stack,
        &[
            "import",
            file.path().to_str().unwrap(),
            "--reason=the move",
            option,
        ],
        &[],
    )
}

fn counts(report: &Value) -> [u64; 4] {
    ["settled", "parked", "already_recorded", "disagreeing"]
        .map(|name| report[name].as_u64().unwrap())
}

#[test]
#[ignore = "needs Redis 8: run make test-all"]
fn imported_keys_are_never_run_or_overwritten_and_survive_a_rebuild() {
    let redis = Server::start(Flavor::Redis8);
    let stack = Stack::start(&[
        ("redis.url", &redis.url()),
        ("gateway.deduplicates_for", "24h"),
    ]);
    let worker = stack.worker();
    stack.send(&[charge("ours")]);
    stack.await_drained();
    let rows = [
        row("paid", "PAID;pay_old"),
        row("paid", "PAID;pay_old"),
        row("declined", "declined;"),
        row("doubt", "unknown;"),
        row("ours", "succeeded;pay_other"),
        format!("bare;{ACCOUNT};;;;;succeeded;pay_bare\n"),
        format!("no-method;{ACCOUNT};charge;1999;USD;;succeeded;pay_part\n"),
    ]
    .concat();

    let (_, dry) = import(&stack, &rows, "--dry-run");
    assert_eq!(inspect(&stack, "paid")["state"], "absent");
    let (code, first) = import(&stack, &rows, "--by=finance");
    assert_eq!(
        (code, counts(&dry), counts(&first)),
        (1, [4, 1, 0, 1], [4, 1, 0, 1])
    );
    assert_eq!(column(&first["disagreements"], "line"), [6]);
    assert_eq!([&first["repeated_rows"], &first["key_only_rows"]], [1, 1]);
    assert_eq!(
        counts(&import(&stack, &rows, "--by=finance").1),
        [0, 0, 5, 1]
    );
    let history = &inspect(&stack, "paid")["history"];
    assert_eq!(column(history, "event"), ["imported", "settled"]);
    assert_eq!(
        [&history[0]["by"], &history[0]["why"]],
        ["finance", "the move"]
    );

    redis.run("FLUSHALL");
    stack.send(&["paid", "declined", "doubt", "bare", "no-method"].map(charge));
    stack.await_drained();
    let mut replies = stack.kafka.read(&stack.topic("replies"), |record| {
        let reply: Value = serde_json::from_slice(&record.value.unwrap()).unwrap();
        json!([
            reply["idempotency_key"],
            reply["status"],
            reply["payment_id"]
        ])
    });
    replies.retain(|reply| reply[0] != "ours");
    replies.sort_by_key(Value::to_string);
    let expected = json!([
        ["bare", "conflict", null],
        ["declined", "declined", null],
        ["doubt", "unknown", null],
        ["no-method", "conflict", null],
        ["paid", "succeeded", "pay_old"],
    ]);
    assert_eq!(json!(replies), expected, "{}", worker.log());
    assert_eq!(listed(&stack), ["doubt"]);
    let not_charged = [
        "resolve",
        "doubt",
        "--account",
        ACCOUNT,
        "--not-charged",
        "--reason=none",
    ];
    assert_eq!(report(&stack, &not_charged, &[]).1["result"], "too_soon");
    assert_eq!(stack.calls(), ["ours"]);
}

#[test]
fn a_key_that_the_mapping_would_join_otherwise_is_refused() {
    let stack = Stack::start(&[]);
    let settings = file_of("commands.fields.idempotency_key = ['/order', '/instalment']");
    let rows = row("7C2E94A0-31BD-4F68-A5D7-C08B6E1F4A29:1", "succeeded;pay");
    let file = file_of(&format!("{HEADER}{rows}"));
    let [file, settings] = [&file, &settings].map(|it| it.path().to_str().unwrap());
    let mut import = stack.spawn(
        &["import", file, "--reason=the move", "--config", settings],
        &[],
    );
    assert_ne!(import.await_exit(), 0);
    assert!(import.log().contains("in a joined key"), "{}", import.log());
}

#[test]
fn an_import_that_was_killed_is_finished_by_two_at_once() {
    const ROWS: u64 = 12_000;
    let stack = Stack::start(&[("keys.lease", "2s")]);
    let rows: String = (0..ROWS)
        .map(|index| row(&format!("key-{index}"), "succeeded;pay"))
        .collect();
    let file = file_of(&format!("{HEADER}{rows}"));
    let arguments = ["import", file.path().to_str().unwrap(), "--reason=the move"];
    let mut first = stack.spawn(&arguments, &[]);
    let has_claims = || report(&stack, &["list"], &[]).1["keys"] != json!([]);
    wait::until("the import to be frozen with claims in hand", || {
        first.signal(Signal::SIGCONT);
        std::thread::sleep(std::time::Duration::from_millis(40));
        first.signal(Signal::SIGSTOP);
        has_claims()
    });
    first.kill();

    for mut import in [stack.spawn(&arguments, &[]), stack.spawn(&arguments, &[])] {
        assert_eq!(import.await_exit(), 0, "{}", import.log());
    }
    assert!(!has_claims());
    assert_eq!(
        counts(&import(&stack, &rows, "--dry-run").1),
        [0, 0, ROWS, 0]
    );
}

#[test]
fn a_file_with_a_bad_row_imports_nothing() {
    let stack = Stack::start(&[]);
    let rows = [
        row("a", "failed;"),
        row("a", "succeeded;pay"),
        row("b", "error;"),
        row("", "failed;"),
    ];
    let file = file_of(&format!("{HEADER}{}", rows.concat()));
    let (code, output) = stack.run(
        &["import", file.path().to_str().unwrap(), "--reason=the move"],
        &[],
    );
    assert_eq!(code, 1);
    for cause in [
        "line 3: line 2 has this key",
        "line 4: status",
        "line 5: idempotency_key",
    ] {
        assert!(output.contains(cause), "{output}");
    }
    assert_eq!(inspect(&stack, "a")["state"], "absent");
}
