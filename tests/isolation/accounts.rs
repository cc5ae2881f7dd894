//! An account, a command or a record key in trouble, beside others that are not.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use payonce::payment::Status::{Failed, Pending, Succeeded, Unknown};
use payonce::sandbox::{Behaviour, Hold};

use crate::support::record::{ACCOUNT, charge, charges};
use crate::support::redis::{Flavor, Server};
use crate::support::scripting::Scripting;
use crate::support::stack::Stack;
use crate::support::{admin, wait};
use crate::tools::*;

const SUCCESSES: &str = r#"payonce_replies_total{status="succeeded"}"#;
const TIMEOUT: Duration = Duration::from_secs(5);

fn others_pass_and_it_is_charged_once_mended(
    trouble: Behaviour,
    further_wait: Duration,
    leaves_doubt: bool,
) {
    // Either is more than a worker reads ahead.
    let count = size(20_000, 5000);
    let redis = Server::start(Flavor::System);
    let stack = Stack::start(&[
        ("kafka.partitions", "2"),
        ("redis.url", &redis.url()),
        ("gateway.timeout", "5s"),
    ]);
    treat_the_bad_account(&stack, trouble);
    let mut worker = warm_worker(&stack);
    let mut records = of_the_bad_account(charges("bad", count, 2));
    records.extend(charges("sound", 100, 2));
    let began = Instant::now();
    stack.send(&records);
    await_total(&worker, SUCCESSES, 101);
    judge_time(
        "100 payments behind the bad account's",
        began,
        Duration::from_secs(10) + further_wait,
    );
    assert_memory_stayed_bounded(&worker);

    worker.kill();
    redis.run("FLUSHALL");
    let calls = stack.calls().len();
    let mut worker = stack.worker();
    worker.await_log("rebuilt Redis");
    stack.await_calls(calls + 1);
    assert_eq!(stack.charges(), 101);
    stack.script(|_| Behaviour::succeed());
    let in_doubt = || {
        report(&stack, &["list", "--status", "unknown"])["keys"]
            .as_array()
            .unwrap()
            .len()
    };
    let goal = 101 + count as usize;
    // One call may have been under way at the kill.
    let most_in_doubt = if leaves_doubt { 2 * 512 + 20 } else { 1 };
    await_progress("charges", goal - most_in_doubt, || stack.charges());
    wait::until("every key to be charged or parked", || {
        stack.charges() + in_doubt() == goal
    });
    let history = stack.finish();
    assert!(
        history
            .replies
            .iter()
            .all(|it| matches!(it.status, Pending | Succeeded | Unknown))
    );
    assert!(
        history
            .replies
            .iter()
            .filter(|it| it.status == Pending)
            .count()
            > 1000
    );
}

#[test]
fn others_pass_an_account_that_gets_401() {
    others_pass_and_it_is_charged_once_mended(Behaviour::refuse(401), Duration::ZERO, false);
}

#[test]
fn others_pass_an_account_that_gets_403() {
    others_pass_and_it_is_charged_once_mended(Behaviour::refuse(403), Duration::ZERO, false);
}

#[test]
fn others_pass_an_account_that_gets_404() {
    others_pass_and_it_is_charged_once_mended(Behaviour::refuse(404), Duration::ZERO, false);
}

#[test]
fn others_pass_an_account_that_gets_429_with_a_long_retry_after() {
    let trouble = Behaviour::refuse(429).retry_after(Duration::from_secs(15));
    others_pass_and_it_is_charged_once_mended(trouble, Duration::ZERO, false);
}

#[test]
fn others_pass_an_account_that_gets_500() {
    others_pass_and_it_is_charged_once_mended(Behaviour::refuse(500), Duration::ZERO, true);
}

#[test]
fn others_pass_an_account_whose_calls_hang() {
    others_pass_and_it_is_charged_once_mended(Behaviour::refuse(200).never_answer(), TIMEOUT, true);
}

#[test]
fn resends_that_hang_leave_calls_for_other_accounts() {
    let stack = Stack::start(&[
        ("gateway.concurrency", "2"),
        ("gateway.timeout", "3s"),
        ("gateway.deduplicates_for", "1h"),
    ]);
    treat_the_bad_account(&stack, Behaviour::refuse(200).never_answer());
    let _worker = stack.worker();
    stack.send(&of_the_bad_account(charges("bad", 2, 1)));
    // Two first calls, and a resend.
    stack.await_calls(3);
    stack.send(&[charge("sound")]);
    stack.await_charges(1);
    let before = stack.calls().iter().position(|key| key == "sound").unwrap();
    assert!(before < 8, "it waited for {before} of their 12 calls");
}

#[test]
fn a_backlog_stays_in_kafka_while_nothing_else_could_go_on() {
    let stack = Stack::start(&[]);
    stack.script(|_| Behaviour::refuse(401));
    let _worker = stack.worker();
    stack.send(&of_the_bad_account(charges("bad", 5000, 1)));
    stack.await_calls(1);
    wait::throughout(Duration::from_secs(5), "no reply", || {
        stack.reply_count() == 0
    });
    stack.script(|_| Behaviour::succeed());
    await_progress("charges", 5000, || stack.charges());
    assert_eq!(stack.finish().tally(), [(Succeeded, 5000)]);
}

fn refusals_of_one_in_twenty_back_off(account: &'static str) {
    let count = size(100_000, 4000);
    let stack = Stack::start(&[("kafka.partitions", "2")]);
    let futile = Arc::new(AtomicUsize::new(0));
    let counter = futile.clone();
    // Not through the stack, whose noting of calls would slow the gateway.
    stack.sandbox.script(
        move |call| match call.command.idempotency_key.starts_with("bad") {
            true => (counter.fetch_add(1, Relaxed), Behaviour::refuse(401)).1,
            false => Behaviour::succeed(),
        },
    );
    let mut worker = warm_worker(&stack);
    let mut rate = |name: &str, has_refusals: bool| {
        let mut records = charges(name, count, 2);
        for index in (0..count).step_by(20).filter(|_| has_refusals) {
            records[index as usize] = charge(format!("bad-{name}-{index}"))
                .with("account", account)
                .on(index / 20 % 2);
        }
        let sound = count - u32::from(has_refusals) * count / 20;
        let goal = admin::total(&worker, SUCCESSES) as u32 + sound;
        worker.signal(nix::sys::signal::SIGSTOP);
        stack.send(&records);
        worker.signal(nix::sys::signal::SIGCONT);
        let began = Instant::now();
        await_total(&worker, SUCCESSES, goal);
        f64::from(sound) / began.elapsed().as_secs_f64()
    };
    let rounds = size(3, 1);
    let clean: f64 = (0..rounds)
        .map(|round| rate(&format!("clean-{round}"), false))
        .sum();
    let mixed: f64 = (0..rounds)
        .map(|round| rate(&format!("mixed-{round}"), true))
        .sum();
    println!(
        "sound throughput beside refusals: {:.2} of a clean run's",
        mixed / clean
    );
    assert!(!is_full_size() || mixed >= 0.8 * clean);

    // Those at the very end step aside once a later call goes through.
    stack.send(&[charge("last")]);
    stack.await_drained();
    wait::until("all to be listed, between two tries", || {
        waiting(&stack).len() as u32 == rounds * count / 20
    });
    let (calls, bytes) = (futile.load(Relaxed), journal_bytes(&stack));
    let began = Instant::now();
    std::thread::sleep(Duration::from_secs(10));
    let (calls, seconds) = (
        futile.load(Relaxed) - calls,
        began.elapsed().as_secs() as usize,
    );
    println!("{calls} futile calls in {seconds} s");
    assert!(calls < seconds, "{calls} futile calls in {seconds} s");
    assert!(journal_bytes(&stack) - bytes < 20_000);
}

#[test]
fn an_account_with_one_command_in_twenty_backs_off() {
    refusals_of_one_in_twenty_back_off(BAD);
}

#[test]
fn one_command_in_twenty_of_a_sound_account_backs_off() {
    refusals_of_one_in_twenty_back_off(ACCOUNT);
}

#[test]
fn a_command_that_always_gets_429_is_waiting_and_can_be_failed_at_once() {
    let stack = Stack::start(&[]);
    stack.script(|call| match call.command.idempotency_key.as_str() {
        "limited" => Behaviour::refuse(429),
        _ => Behaviour::succeed(),
    });
    let _worker = stack.worker();
    let behind = size(70_000, 100);
    stack.send(&[charge("limited")]);
    stack.await_calls(1);
    stack.send(&charges("behind", behind, 1));
    await_progress("charges", behind as usize, || stack.charges());
    stack.await_drained();

    let [listed] = &waiting(&stack)[..] else {
        panic!("it is not listed")
    };
    assert_eq!(listed["idempotency_key"], "limited");
    assert_eq!(
        listed["reason"],
        "waiting to be sent: the gateway answered 429"
    );
    let key = ["limited", "--account", ACCOUNT];
    let is_waiting = || report(&stack, &[&["inspect"], &key[..]].concat())["state"] == "waiting";
    wait::until("inspect to show it between two tries", is_waiting);
    let fail = [
        &["resolve"],
        &key[..],
        &["--not-charged", "--if-waiting", "--reason", "given up"],
    ]
    .concat();
    stack.succeed(&fail);
    stack.script(|_| Behaviour::succeed());
    stack.send(&[charge("limited")]);
    assert_eq!(
        stack.finish().statuses_for("limited"),
        [Pending, Failed, Failed]
    );
    assert_eq!(stack.charges(), behind as usize);
}

#[test]
fn an_accounts_only_command_waits_and_is_named() {
    let stack = Stack::start(&[]);
    treat_the_bad_account(&stack, Behaviour::refuse(403));
    let mut worker = stack.worker();
    stack.send(&of_the_bad_account(vec![charge("only")]));
    pay_until_waiting(&stack, 1);
    wait::until("many refusals", || {
        stack.send(&[charge(fastrand::u64(..))]);
        std::thread::sleep(Duration::from_millis(200));
        stack.calls().iter().filter(|key| *key == "only").count() > 7
    });

    worker.await_log("do not get through");
    let [warning] = &worker.events("an account's commands do not get through")[..] else {
        panic!("{}", worker.log());
    };
    assert_eq!(
        (&warning["account"], &warning["cause"]),
        (&BAD.into(), &"the gateway answered 403".into())
    );
    assert!(!admin::get(&worker, "/metrics").contains("revoked"));
    assert_eq!(admin::total(&worker, "payonce_stuck_accounts"), 1.0);
    assert!(admin::get(&worker, "/readyz").starts_with("HTTP/1.1 200"));
    let (_, findings) = stack.run(&["doctor"], &[]);
    assert!(
        findings.contains("has commands waiting (1): the gateway answered 403"),
        "{findings}"
    );

    stack.script(|_| Behaviour::succeed());
    wait::until("the final", || {
        stack
            .replies()
            .iter()
            .any(|it| it.status == Succeeded && it.key.as_ref().unwrap().account == BAD)
    });
    assert_eq!(stack.finish().statuses_for("only"), [Pending, Succeeded]);
    wait::until("the metric to clear", || {
        admin::total(&worker, "payonce_stuck_accounts") == 0.0
    });
}

#[test]
fn an_expired_token_is_named_under_light_traffic() {
    let stack = Stack::start(&[]);
    stack.script(|_| Behaviour::refuse(401));
    let [mut worker] = stack.workers();
    let began = Instant::now();
    stack.send(&[charge("only")]);
    worker.await_log("do not get through");
    let is_named =
        || admin::get(&worker, "/readyz").contains("keeps refusing: the gateway answered 401");
    wait::until("/readyz to name it", is_named);
    judge_time("naming an expired token", began, Duration::from_secs(60));
    assert_eq!(admin::total(&worker, "payonce_stalled"), 1.0);
    let (_, findings) = stack.run(&["doctor"], &[]);
    assert!(
        findings.contains(r#""shop-7": the gateway answered 401"#),
        "{findings}"
    );

    stack.script(|_| Behaviour::succeed());
    assert_eq!(stack.finish().statuses(), [Succeeded]);
    wait::until("readiness", || {
        admin::get(&worker, "/readyz").starts_with("HTTP/1.1 200")
    });
}

#[test]
fn waiting_commands_run_in_order_after_a_restart_and_never_too_late() {
    let stack = Stack::start(&[]);
    treat_the_bad_account(&stack, Behaviour::refuse(401));
    let mut worker = warm_worker(&stack);
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(12);
    let mut records = of_the_bad_account(vec![
        charge("first"),
        charge("late").with("execute_before", soon.to_string()),
    ]);
    records.extend(charges("next", 20, 1));
    stack.send(&Vec::from_iter(
        records.into_iter().map(|it| it.keyed("customer")),
    ));
    pay_until_waiting(&stack, 22);
    wait::until("one to lapse", || {
        stack.replies().iter().any(|it| it.status == Failed)
    });
    worker.stop();

    stack.script(|_| Behaviour::succeed());
    let (calls, charges) = (stack.calls().len(), stack.charges());
    let _worker = stack.worker();
    stack.await_charges(charges + 21);
    let in_order = ["first".into()]
        .into_iter()
        .chain((0..20).map(|index| format!("next-{index}")));
    assert_eq!(stack.calls()[calls..], Vec::from_iter(in_order));
    assert_eq!(stack.finish().statuses_for("late"), [Pending, Failed]);
    assert!(!stack.calls().contains(&"late".into()));
    wait::until("the last reply", || {
        stack
            .replies()
            .iter()
            .filter(|it| it.status == Succeeded)
            .count()
            == stack.charges()
    });
    let mut ledger = tempfile::NamedTempFile::new().unwrap();
    for row in stack.sandbox.ledger() {
        writeln!(ledger, "{}", serde_json::to_string(&row).unwrap()).unwrap();
    }
    let verified = report(
        &stack,
        &["verify", "--ledger", ledger.path().to_str().unwrap()],
    );
    assert_eq!(verified["findings"], serde_json::json!([]), "{verified}");
}

#[test]
fn a_busy_record_key_holds_up_only_itself() {
    let stack = Stack::start(&[("kafka.partitions", "6")]);
    let hold = stack.hold("busy");
    let worker = warm_worker(&stack);
    let mut records = Vec::from_iter(
        charges("busy", 20_000, 1)
            .into_iter()
            .map(|it| it.keyed("merchant")),
    );
    records.extend(charges("other", 100, 1));
    let began = Instant::now();
    stack.send(&records);
    await_total(&worker, SUCCESSES, 101);
    judge_time(
        "100 payments behind a busy record key",
        began,
        Duration::from_secs(5),
    );
    assert_eq!(stack.charges(), 102);
    drop(hold);
}

#[test]
fn without_order_one_record_key_gets_all_the_calls() {
    let stack = Stack::start(&[("commands.order", "none")]);
    let hold = Hold::new();
    let held = Behaviour::succeed().hold_answer(&hold);
    stack.script(move |_| held.clone());
    let _worker = stack.worker();
    stack.send(&Vec::from_iter(
        charges("key", 7, 1)
            .into_iter()
            .map(|it| it.keyed("merchant")),
    ));
    stack.await_calls(7);
    hold.release();
    stack.await_replies(7);
    assert_eq!(stack.charges(), 7);
}

#[test]
fn a_wrong_template_slows_to_probes_and_alerts() {
    let stack = Stack::start(&[("gateway.concurrency", "8")]);
    stack.script(|_| Behaviour::refuse(400));
    let worker = stack.worker();
    stack.send(&charges("key", 2000, 1));
    wait::until("the alert", || {
        admin::get(&worker, "/readyz").contains("rejects every request")
    });
    assert_eq!(admin::total(&worker, "payonce_breaker_open"), 1.0);
    let (calls, began) = (stack.calls().len(), Instant::now());
    stack.await_calls(calls + 10);
    assert!(
        began.elapsed() >= Duration::from_secs(1),
        "it did not slow down"
    );

    stack.script(|_| Behaviour::succeed());
    let failed = stack
        .finish()
        .replies
        .iter()
        .filter(|it| it.status == Failed)
        .count();
    assert_eq!(failed + stack.charges(), 2000);
    assert!(failed < 200, "{failed} failed");
}

#[test]
fn a_run_of_bad_commands_drains() {
    let stack = Stack::start(&[("gateway.concurrency", "8")]);
    stack.script(
        |call| match call.command.idempotency_key.starts_with("bad") {
            true => Behaviour::refuse(400),
            false => Behaviour::succeed(),
        },
    );
    let _worker = stack.worker();
    stack.send(&[charges("bad", 500, 1), charges("good", 100, 1)].concat());
    assert_eq!(stack.finish().tally(), [(Succeeded, 100), (Failed, 500)]);
}
