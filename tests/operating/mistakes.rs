//! What operators and producers may well do, and which must not charge anyone twice.

use std::time::Duration;

use payonce::payment::Status::{Expired, Succeeded, Unknown};
use payonce::sandbox::{Behaviour, Options};

use crate::support::record::{Record, charge};
use crate::support::redis::{Flavor, Server};
use crate::support::stack::{Settings, Stack};
use crate::support::wait;

fn dated(key: &str, created_ms: u64) -> Record {
    let created_at = jiff::Timestamp::from_millisecond(created_ms as i64).unwrap();
    charge(key).with("created_at", created_at.to_string())
}

fn sleep_until(ms: u64) {
    std::thread::sleep(Duration::from_millis(ms.saturating_sub(wait::now_ms())));
}

/// Sends one record, and returns the status of its reply.
fn ask(stack: &Stack, record: &Record) -> payonce::payment::Status {
    let source = stack.send(std::slice::from_ref(record))[0];
    wait::for_some("the reply", || {
        stack
            .replies()
            .into_iter()
            .find(|reply| reply.source == Some(source))
    })
    .status
}

#[track_caller]
fn assert_refused(stack: &Stack, arguments: &[&str], overrides: Settings, cause: &str) {
    let (code, output) = stack.run(arguments, overrides);
    assert!(code != 0 && output.contains(cause), "exit {code}: {output}");
}

#[test]
fn a_second_name_on_one_command_topic_runs_nothing_that_the_first_ran() {
    let stack = Stack::start(&[]);
    let mut worker = stack.worker();
    let command = dated("k", wait::now_ms());
    assert_eq!(ask(&stack, &command), Succeeded);
    stack.await_drained();
    let (commands, replies) = (stack.topic("commands"), stack.topic("replies"));
    let shared = [
        ("kafka.commands", &*commands),
        ("kafka.replies", &replies),
        ("gateway.url", &stack.sandbox.url()),
    ];
    let renamed = Stack::bare(&shared, Options::default());

    assert_refused(&renamed, &["run"], &[], "already works on");
    assert_refused(
        &renamed,
        &["init", "--from", "latest"],
        &[],
        "already works on",
    );
    worker.stop();
    assert_refused(
        &renamed,
        &["init", "--from", "earliest"],
        &[],
        "does not know those keys",
    );
    renamed.succeed(&["init", "--from", "latest"]);
    let _worker = renamed.worker();
    assert_eq!(ask(&stack, &command), Expired);
    assert_eq!(ask(&stack, &charge("new")), Succeeded);
    assert_eq!(stack.calls(), ["k", "new"]);
}

#[test]
fn a_sound_journal_is_never_given_up() {
    let stack = Stack::start(&[("keys.max_age", "4s"), ("keys.retry_window", "1s")]);
    let mut worker = stack.worker();
    stack.await_balance(&[&worker]);
    assert_eq!(ask(&stack, &charge("k")), Succeeded);
    let journal = stack.topic("journal");
    // Checkpoints come over a second apart, so by then an early one is ripe.
    wait::until("eight checkpoints", || stack.kafka.end(&journal, 0) >= 8);
    worker.stop();
    stack.kafka.delete_before(&journal, 1, 1);

    let wider = [("keys.max_age", "1h")];
    assert_refused(&stack, &["rebuild"], &wider, "Raise them by less");
    assert_refused(
        &stack,
        &["rebuild", "--accept-lost-journal"],
        &wider,
        "the journal is sound",
    );
    stack.succeed(&["rebuild"]);
}

#[test]
fn a_parked_key_outlives_a_lost_journal_if_redis_still_has_it() {
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[("redis.url", &redis.url())]);
    let mut worker = stack.worker();
    stack.script(|_| Behaviour::succeed().server_error());
    assert_eq!(ask(&stack, &charge("k")), Unknown);
    worker.stop();
    stack.kafka.delete_topic(&stack.topic("journal"));

    assert!(
        stack
            .succeed(&["rebuild", "--accept-lost-journal"])
            .contains("1 open keys")
    );
    redis.run("FLUSHALL");
    let _worker = stack.worker();
    assert_eq!(ask(&stack, &charge("k")), Unknown);
    stack.succeed(&[
        "resolve",
        "k",
        "--account",
        "shop-7",
        "--charged",
        &stack.sandbox.ledger()[0].id,
    ]);
    assert_eq!(ask(&stack, &charge("k")), Succeeded);
    assert_eq!(stack.charges(), 1);
}

#[test]
fn going_back_to_an_earlier_command_topic_does_not_run_it_again() {
    let stack = Stack::start(&[]);
    let other = stack.topic("other");
    let from_the_start = ["rebuild", "--new-command-topic", "earliest"];
    assert_eq!(
        stack.run(&from_the_start, &[("kafka.commands", &other)]).0,
        0
    );
    assert_refused(&stack, &from_the_start, &[], "would charge again");
    stack.kafka.delete_topic(&other);
}

#[test]
fn windows_shrink_only_on_purpose() {
    let stack = Stack::start(&[]);
    let shorter = [("keys.retry_window", "1h")];
    assert_refused(
        &stack,
        &["rebuild"],
        &shorter,
        "keys.retry_window is 1h here and 1day",
    );
    assert_eq!(stack.run(&["rebuild", "--shorten-windows"], &shorter).0, 0);
}

#[test]
fn topics_that_kafka_would_empty_too_soon_are_refused() {
    for (role, partitions, setting) in [
        ("epochs", 2, "retention.ms"),
        ("journal", 2, "retention.ms"),
        ("journal", 2, "retention.bytes"),
    ] {
        let stack = Stack::bare(&[], Options::default());
        let settings =
            std::collections::BTreeMap::from([("retention.ms", "-1"), (setting, "3600000")]);
        stack
            .kafka
            .create_topic(&stack.topic(role), partitions, &Vec::from_iter(settings));
        assert_refused(
            &stack,
            &["init"],
            &[],
            &format!("{role} has {setting}=3600000"),
        );
    }
}

#[test]
fn a_duplicate_with_a_later_date_keeps_its_key_alive() {
    let stack = Stack::start(&[("keys.max_age", "8s"), ("keys.retry_window", "1s")]);
    let _workers = stack.workers::<1>();
    assert_eq!(ask(&stack, &charge("k")), Succeeded);
    let settled_ms = wait::now_ms();
    sleep_until(settled_ms + 5000);
    let later = dated("k", wait::now_ms());
    assert_eq!(ask(&stack, &later), Succeeded);
    sleep_until(settled_ms + 9500);
    assert_eq!(ask(&stack, &later), Succeeded);
    assert_eq!(stack.charges(), 1);
}

#[test]
fn nothing_passes_a_held_backlog() {
    let stack = Stack::start(&[("keys.max_age", "6s"), ("keys.retry_window", "1s")]);
    stack.send(&[charge("old")]);
    sleep_until(wait::now_ms() + 6500);
    stack.send(&[charge("fresh")]);
    let mut worker = stack.worker();
    worker.await_log("holds a backlog");
    wait::throughout(Duration::from_secs(1), "no call", || {
        stack.calls().is_empty()
    });
    assert_eq!(stack.run(&["rebuild"], &[("keys.max_age", "1h")]).0, 0);
    assert_eq!(stack.finish().tally(), [(Succeeded, 2)]);
}

#[test]
fn neither_doctor_nor_a_workers_log_shows_a_secret_that_a_library_quotes() {
    let stack = Stack::start(&[("log.level", "debug")]);
    let login = [
        ("kafka.properties.security.protocol", "sasl_plaintext"),
        ("kafka.properties.sasl.mechanism", "OAUTHBEARER"),
        (
            "kafka.properties.enable.sasl.oauthbearer.unsecure.jwt",
            "true",
        ),
        (
            "kafka.properties.sasl.oauthbearer.config",
            "principal=a secret=hunter2",
        ),
    ];
    let mut worker = stack.spawn(&["run"], &login);
    worker.await_log("cannot log in to Kafka");
    let (code, doctor) = stack.run(&["doctor"], &[("gateway.stripe", "sk_live_hunter2")]);
    assert!(code == 1 && doctor.contains("gateway.stripe"), "{doctor}");
    for output in [worker.log(), doctor] {
        assert!(!output.contains("hunter2"), "{output}");
    }
}

#[test]
fn a_query_that_the_gateway_echoes_is_not_published_stored_or_logged() {
    let url = "http://{sandbox}/payments?subscription-key=hunter2%2Fa&code=hunter2-b";
    let stack = Stack::start(&[("gateway.url", url), ("log.level", "debug")]);
    let echo = r#"{"message": "refused: hunter2/a, code%3Dhunter2-b"}"#;
    stack.script(move |_| Behaviour::decline().answer(402, echo));
    let worker = stack.worker();
    // The second is answered from Redis.
    for _ in 0..2 {
        stack.send(&[charge("key")]);
        stack.await_drained();
    }

    let text = |record: Record| String::from_utf8_lossy(&record.value.unwrap()).into_owned();
    let [replies, journal] =
        ["replies", "journal"].map(|role| stack.kafka.read(&stack.topic(role), text).concat());
    assert_eq!(replies.matches("refused: [secret], [secret]").count(), 2);
    for output in [replies, journal, worker.log()] {
        assert!(!output.contains("hunter2"), "{output}");
    }
}
