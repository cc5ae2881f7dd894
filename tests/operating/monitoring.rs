//! `/metrics`, the alerts and dashboard that read it, and the debug log.

use std::collections::BTreeSet;
use std::process::Command;

use payonce::sandbox::Behaviour;
use serde_json::Value;

use crate::support::process::Process;
use crate::support::record::{ACCOUNT, Record, charge, charges};
use crate::support::redis::{Flavor, Server};
use crate::support::stack::Stack;
use crate::support::{admin, wait};
use crate::tools::{await_ready, await_stall, charged, inspect, payment_id};

const ALERTS: &str = include_str!("../../examples/monitoring/alerts.yml");
const DASHBOARD: &str = include_str!("../../examples/monitoring/dashboard.json");
const MANUAL: &str = include_str!("../../docs/deploying.md");
const RUNBOOK: &str = include_str!("../../docs/runbook.md");

/// Waits until each series, named without its prefix, is served and has its value.
#[track_caller]
fn await_metrics(worker: &Process, expected: &[(&str, u32)]) {
    for (series, value) in expected {
        let line = format!("\npayonce_{series} {value}\n");
        wait::until(&line, || admin::get(worker, "/metrics").contains(&line));
    }
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.filter(|word| word.starts_with("payonce_")).collect()
}

#[test]
#[ignore = "needs promtool: run make test-all"]
fn each_alert_fires_when_it_should_and_has_a_heading_in_the_runbook() {
    let cases = "tests/operating/alerts.test.yml";
    let mut promtool = Process::start(Command::new("promtool").args(["test", "rules", cases]));
    assert_eq!(promtool.await_exit(), 0);

    let names_after = |text: &'static str, prefix: &str| -> BTreeSet<&str> {
        let lines = text.lines().map(str::trim);
        lines.filter_map(|line| line.strip_prefix(prefix)).collect()
    };
    let alerts = names_after(ALERTS, "- alert: Payonce");
    assert_eq!(alerts, names_after(RUNBOOK, "## Payonce"));
    let cases = std::fs::read_to_string(cases).unwrap();
    for alert in alerts {
        assert!(cases.contains(&format!("Payonce{alert}")), "{alert}");
    }
}

#[test]
fn metrics_count_replies_and_open_keys_under_the_names_that_are_shipped() {
    let stack = Stack::start(&[]);
    stack.script(|call| match call.command.idempotency_key.as_str() {
        "declined" => Behaviour::decline(),
        "doubtful" => Behaviour::succeed().server_error(),
        _ => Behaviour::succeed(),
    });
    let worker = stack.worker();
    stack.send(&["paid", "declined", "doubtful"].map(charge));
    stack.await_replies(3);
    let changed = charge("paid").with("amount", 5);
    stack.send(&[charge("paid"), changed, Record::raw("no command")]);
    let counted = [
        (r#"replies_total{status="succeeded"}"#, 2),
        (r#"replies_total{status="declined"}"#, 1),
        (r#"replies_total{status="unknown"}"#, 1),
        (r#"replies_total{status="conflict"}"#, 1),
        (r#"replies_total{status="invalid"}"#, 1),
        ("duplicates_total", 1),
        (r#"gateway_calls_total{result="succeeded"}"#, 1),
        (r#"gateway_calls_total{result="declined"}"#, 1),
        (r#"gateway_calls_total{result="doubt"}"#, 1),
        (r#"step_seconds_count{step="gateway"}"#, 3),
        (r#"open_keys{status="unknown"}"#, 1),
        (r#"lag_records{partition="0"}"#, 0),
    ];
    await_metrics(&worker, &counted);
    wait::until("the open key to age", || {
        admin::total(&worker, "payonce_oldest_open_key_seconds") >= 1.0
    });

    stack.succeed(&charged("doubtful", &payment_id(&stack, "doubtful")));
    let settled = [
        (r#"open_keys{status="unknown"}"#, 0),
        ("oldest_open_key_seconds", 0),
    ];
    await_metrics(&worker, &settled);
    stack.finish();

    let metrics = admin::get(&worker, "/metrics");
    assert!(!metrics.contains(ACCOUNT) && !metrics.contains("doubtful"));
    let served = metric_names(&metrics);
    serde_json::from_str::<Value>(DASHBOARD).unwrap();
    for text in [ALERTS, DASHBOARD, MANUAL] {
        let used = metric_names(text);
        assert!(!used.is_empty());
        assert!(used.is_subset(&served), "{:?}", &used - &served);
    }
    for line in metrics.lines().filter(|line| line.starts_with("# TYPE")) {
        let name = line.split(' ').nth(2).unwrap();
        assert!(MANUAL.contains(name), "{name} is not in the manual");
    }
}

#[test]
fn metrics_tell_a_pause_from_a_stall_and_count_lag_and_rebuilds() {
    let mut redis = Server::start(Flavor::System);
    let stack = Stack::start(&[("redis.url", &redis.url())]);
    let [worker] = stack.workers();
    await_ready(&worker);
    let lag = r#"lag_records{partition="0"}"#;

    stack.succeed(&["pause"]);
    stack.send(&charges("waiting", 5, 1));
    await_metrics(&worker, &[(lag, 5), ("paused", 1), ("stalled", 0)]);
    await_stall(&worker, "paused");
    stack.succeed(&["resume"]);
    await_metrics(&worker, &[(lag, 0), ("paused", 0)]);

    let rebuilds = admin::total(&worker, "payonce_rebuilds_total") as u32;
    redis.kill();
    await_metrics(&worker, &[("stalled", 1)]);
    await_stall(&worker, "Redis");
    assert!(admin::get(&worker, "/healthz").starts_with("HTTP/1.1 200"));
    redis.restart();
    await_metrics(&worker, &[("rebuilds_total", rebuilds + 1), ("stalled", 0)]);
    assert_eq!(stack.finish().ledger.len(), 5);
}

#[test]
fn one_key_can_be_followed_through_a_log_that_holds_no_payment_details() {
    let stack = Stack::start(&[]);
    stack.script(|call| match call.command.idempotency_key.as_str() {
        "order-doubtful" => Behaviour::succeed().answer(500, "no luck with pm_private"),
        _ => Behaviour::succeed(),
    });
    let mut worker = stack.spawn(&["run"], &[("log.level", "info,payonce=debug")]);
    let private = |key| {
        (charge(key).with("payment_method", "pm_private"))
            .with("amount", 73_519_046)
            .with("currency", "CHF")
    };
    let (followed, invalid) = (private("order-followed"), private("order-invalid"));
    let invalid = invalid.with("amount", "pm_private");
    stack.send(&[followed.clone(), private("order-doubtful"), invalid]);
    stack.await_replies(3);
    stack.send(&[followed.clone(), followed.with("currency", "EUR")]);
    stack.finish();
    worker.stop();

    let log = worker.log();
    let key = inspect(&stack, "order-followed")["gateway_key"].take();
    let events = log.lines().map(|line| line.parse::<Value>().unwrap());
    let story: Vec<_> = events.filter(|event| event["key"] == key).collect();
    let mut rest = story.iter();
    let first = ["received", "claimed", "journalling", "calling the gateway"];
    let then = ["the call ended", "stored", "replied", "received", "replied"];
    for step in first.into_iter().chain(then) {
        let is_next = rest.any(|event| event["message"] == step);
        assert!(is_next, "`{step}` is out of place in {story:#?}");
    }
    assert!(story.iter().any(|event| event["replayed"] == true));
    for detail in ["pm_private", "73519046", "CHF", "order-", ACCOUNT] {
        assert!(!log.contains(detail), "{detail} is in the log");
    }
}
