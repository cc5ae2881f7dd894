//! What `inspect`, `list` and `resolve` print.

use jiff::Timestamp;
use payonce::payment::Status::{Failed, Succeeded, Unknown};
use payonce::sandbox::Behaviour;
use serde_json::json;

use crate::support::record::{ACCOUNT, Record, charge};
use crate::support::redis::{Flavor, Server};
use crate::support::stack::{Settings, Stack};
use crate::tools::{charged, column, inspect, listed, payment_id, report};

/// Answers the records, each as the start of its key says, and stops the worker.
fn answered(settings: Settings, records: &[Record]) -> Stack {
    let stack = Stack::start(settings);
    stack.script(
        |call| match call.command.idempotency_key.split('-').next() {
            Some("done") => Behaviour::succeed(),
            Some("pending") => Behaviour::pend(),
            Some("lost") => Behaviour::refuse(500),
            _ => Behaviour::succeed().server_error(),
        },
    );
    let mut worker = stack.worker();
    stack.send(records);
    stack.await_drained();
    worker.stop();
    stack
}

/// Checks that some line has these words, however they are spaced.
#[track_caller]
fn assert_line(output: &str, words: &str) {
    let mut lines =
        (output.lines()).map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    assert!(
        lines.any(|line| line.contains(words)),
        "no `{words}` in:\n{output}"
    );
}

#[test]
fn list_shows_open_keys_with_totals_for_each_currency() {
    let stack = answered(
        &[],
        &[
            charge("done"),
            charge("doubtful-1"),
            charge("doubtful-2").with("amount", 2),
            charge("doubtful-3")
                .with("amount", 500)
                .with("currency", "JPY"),
            charge("pending").with("amount", 5).with("currency", "KWD"),
        ],
    );
    let (code, unknown) = report(&stack, &["list", "--status", "unknown"], &[]);
    assert_eq!(
        (code, column(&unknown["keys"], "status")),
        (0, vec![json!("unknown"); 3])
    );
    let totals = json!([
        {"currency": "JPY", "keys": 1, "amount": 500},
        {"currency": "USD", "keys": 2, "amount": 2001},
    ]);
    assert_eq!(unknown["totals"], totals);
    let (_, pending) = report(&stack, &["list", "--status", "PENDING"], &[]);
    assert_eq!(column(&pending["keys"], "idempotency_key"), ["pending"]);
    let age_seconds = pending["keys"][0]["age_seconds"].as_i64().unwrap();
    let since: Timestamp = pending["keys"][0]["since"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    assert!(age_seconds <= Timestamp::now().duration_since(since).as_secs());

    let table = stack.succeed(&["list"]);
    assert_line(&table, "ACCOUNT KEY STATUS TYPE AMOUNT AGE REASON");
    assert_line(&table, "shop-7 doubtful-1 unknown charge 19.99 USD");
    for total in ["JPY 1 500", "KWD 1 0.005", "USD 2 20.01"] {
        assert_line(&table, total);
    }
    assert!(!table.contains("done"), "{table}");
    assert_eq!(stack.run(&["list", "--status", "succeeded"], &[]).0, 2);
}

#[test]
fn resolve_publishes_the_reply_and_inspect_tells_who_and_why() {
    const KEY: &str = "3fa85f64-5717-4562-b3fc-2c963f66afa6";
    let stack = answered(&[], &[charge(KEY)]);
    assert_eq!(inspect(&stack, KEY)["state"], "parked");
    let (spelling, payment_id) = (KEY.to_uppercase(), payment_id(&stack, KEY));
    let decision = charged(&spelling, &payment_id);
    let output =
        stack.succeed(&[&decision[..], &["--by", "support", "--reason", "ticket 12"]].concat());
    assert_line(&output, &format!("Settled: succeeded as {payment_id}"));

    let key = inspect(&stack, &spelling);
    assert_eq!(
        [&key["state"], &key["status"], &key["payment_id"]],
        ["final", "succeeded", &payment_id]
    );
    assert_eq!(key["gateway_key"], stack.sandbox.ledger()[0].key);
    assert_eq!(
        column(&key["history"], "event"),
        ["claimed", "parked", "taken over", "settled", "replied"]
    );
    assert_eq!(
        key["history"][0]["source"],
        json!({"partition": 0, "offset": 0})
    );
    assert_eq!(
        [&key["history"][3]["by"], &key["history"][3]["why"]],
        ["support", "ticket 12"]
    );
    let table = stack.succeed(&["inspect", KEY, "--account", ACCOUNT, "--all"]);
    assert_line(&table, "Amount 19.99 USD");
    assert_line(&table, "parked unknown: the gateway answered 500");
    assert_line(&table, "settled support: ticket 12 succeeded");

    // Saying it again changes nothing, and saying otherwise is refused.
    stack.succeed(&decision);
    let (code, output) = stack.run(&charged(KEY, "pay_other"), &[]);
    assert!(code == 1 && output.contains(&payment_id), "{output}");
    let history = stack.finish();
    assert_eq!(history.statuses_for(KEY), [Unknown, Succeeded]);
    assert!(!String::from_utf8_lossy(&history.replies[1].value).contains("ticket"));
    assert_eq!(stack.succeed(&["list"]), "No open keys.\n");
}

#[test]
fn not_charged_is_refused_until_no_call_can_land() {
    let stack = answered(&[], &[charge("lost")]);
    let decision = [
        "resolve",
        "lost",
        "--account",
        ACCOUNT,
        "--not-charged",
        "--reason",
        "not in the ledger",
    ];
    let (code, refusal) = report(&stack, &decision, &[]);
    assert_eq!((code, &refusal["result"]), (1, &json!("too_soon")));
    let until = refusal["allowed_from"].as_str().unwrap();
    let wait = until
        .parse::<Timestamp>()
        .unwrap()
        .duration_since(Timestamp::now());
    assert!((55..=60).contains(&wait.as_mins()), "{until}");
    assert_line(&stack.run(&decision, &[]).1, &format!("until {until}"));
    assert_eq!(listed(&stack), ["lost"]);

    let (code, settled) = report(&stack, &decision, &[("gateway.lands_within", "0s")]);
    assert_eq!((code, &settled["status"]), (0, &json!("failed")));
    assert_eq!(stack.finish().statuses_for("lost"), [Unknown, Failed]);
    let by = inspect(&stack, "lost")["history"][3]["by"].take();
    match std::env::var("USER") {
        Ok(user) => assert_eq!(by, user),
        Err(_) => assert!(by.as_str().unwrap().starts_with("uid ")),
    }
}

#[test]
fn a_wrong_key_account_or_usage_changes_nothing() {
    let stack = answered(&[], &[charge("key")]);
    let (code, absent) = report(&stack, &["inspect", "key", "--account", "shop-8"], &[]);
    assert_eq!((code, &absent["state"]), (1, &json!("absent")));
    let (code, refusal) = report(&stack, &charged("kye", "pay_1"), &[]);
    assert_eq!((code, &refusal["result"]), (1, &json!("no_record")));
    let misuses: [&[&str]; 4] = [
        &[],
        &["--not-charged"],
        &["--charged", " "],
        &["--charged", "pay_1", "--not-charged", "--reason", "both"],
    ];
    for misuse in misuses {
        let arguments = [&["resolve", "key", "--account", ACCOUNT], misuse].concat();
        assert_eq!(stack.run(&arguments, &[]).0, 2, "{misuse:?}");
    }
    let (code, output) = stack.run(&["list"], &[("name", &format!("{}-typo", stack.name))]);
    assert!(code == 1 && output.contains("check `name`"), "{output}");
    assert_eq!(listed(&stack), ["key"]);
}

#[test]
fn users_text_cannot_steer_the_terminal() {
    const KEY: &str = "it's\u{1b}[2J\nforged\u{202e}é";
    const SHOWN: &str = r"it's\u{1b}[2J\nforged\u{202e}é";
    let stack = answered(&[], &[charge(KEY)]);
    assert_eq!(listed(&stack), [KEY]);
    let resolve = [&charged(KEY, KEY)[..], &["--by", KEY, "--reason", KEY]].concat();
    for arguments in [
        &["list"][..],
        &resolve,
        &["inspect", KEY, "--account", ACCOUNT],
    ] {
        let output = stack.succeed(arguments);
        assert!(output.contains(SHOWN), "{output}");
        assert!(!output.contains(['\u{1b}', '\u{202e}']), "{output:?}");
    }
}

#[test]
fn looking_at_an_untrusted_redis_says_so_and_writes_nothing() {
    let mut redis = Server::start(Flavor::System);
    let stack = answered(
        &[("redis.url", &redis.url())],
        &[charge("done"), charge("doubtful")],
    );
    redis.run("FLUSHALL");
    let ends = || ["epochs", "journal"].map(|role| stack.kafka.ends(&stack.topic(role)));
    let before = ends();

    let (code, output) = stack.run(&["list"], &[]);
    assert!(
        code == 1 && output.contains("Redis is not trusted"),
        "{output}"
    );
    let output = stack.succeed(&["inspect", "done", "--account", ACCOUNT]);
    assert_line(&output, "Redis is not trusted");
    assert_line(&output, "State final");
    assert_eq!((ends(), redis.query::<u64>("DBSIZE")), (before, 0));

    let (code, rebuilt) = report(&stack, &["rebuild"], &[]);
    assert_eq!(
        (code, &rebuilt["epoch"], &rebuilt["records"]),
        (0, &json!(2), &json!(2))
    );
    assert_eq!(listed(&stack), ["doubtful"]);
    redis.kill();
    let key = inspect(&stack, "doubtful");
    assert_eq!(
        (&key["status"], &key["redis_trusted"]),
        (&json!("unknown"), &json!(false))
    );
}

#[test]
fn list_and_inspect_show_the_reference_and_the_payment_id() {
    let keys = ["done", "pending", "doubtful"];
    let ordered = keys.map(|key| charge(key).with("order", format!("order-{key}")));
    let stack = answered(&[("commands.fields.reference", "/order")], &ordered);
    let pending_id = payment_id(&stack, "pending");

    let (_, list) = report(&stack, &["list", "--status", "pending"], &[]);
    assert_eq!(column(&list["keys"], "reference"), ["order-pending"]);
    assert_eq!(column(&list["keys"], "payment_id"), [&*pending_id]);
    let table = stack.succeed(&["list"]);
    assert_line(&table, "REFERENCE PAYMENT ID");
    assert_line(&table, &format!("order-pending {pending_id}"));
    assert_eq!(inspect(&stack, "doubtful")["reference"], "order-doubtful");

    stack.succeed(&charged("doubtful", &payment_id(&stack, "doubtful")));
    for key in keys {
        let (shown, id) = (inspect(&stack, key), payment_id(&stack, key));
        assert_eq!(shown["reference"], format!("order-{key}"));
        assert_eq!(shown["payment_id"], id);
        let text = stack.succeed(&["inspect", key, "--account", ACCOUNT]);
        assert_line(&text, &format!("Reference order-{key}"));
        assert_line(&text, &format!("Payment id {id}"));
    }

    let done = ["inspect", "done", "--account", ACCOUNT];
    let (_, remapped) = report(&stack, &done, &[("commands.fields.reference", "/type")]);
    assert_eq!(remapped["reference"], json!(null));
    stack.kafka.delete_before(&stack.topic("commands"), 0, 3);
    assert_line(&stack.succeed(&done), "note: no reference is shown");
    assert_eq!(inspect(&stack, "doubtful")["reference"], "order-doubtful");
}
