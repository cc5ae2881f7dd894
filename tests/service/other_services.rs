//! Services with requests and answers of their own, reached through settings alone.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use payonce::payment::Status::{Failed, Pending, Succeeded, Unknown};
use payonce::sandbox::Options;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::process::Process;
use crate::support::record::{Record, charge, charges};
use crate::support::service::Service;
use crate::support::stack::Stack;
use crate::support::wait;

const TOKEN: &str = "s3cret-token";
const SUCCESS: &str = r#"{"id":"p1","status":"succeeded"}"#;

struct Bench {
    stack: Stack,
    service: Service,
    token: NamedTempFile,
}

impl Bench {
    fn start() -> Self {
        let stack = Stack::bare(&[], Options::default());
        stack.succeed(&["init"]);
        let token = NamedTempFile::new().unwrap();
        std::fs::write(&token, format!("{TOKEN}\n")).unwrap();
        Self {
            stack,
            service: Service::start(None),
            token,
        }
    }

    /// A worker whose gateway settings are those of this text, pointed at the service.
    fn worker(&self, settings: &str) -> Process {
        let origin = format!("http://{}", self.service.address);
        let gateway = settings[settings.find("[gateway]").unwrap()..]
            .replace("https://orders.example.com", &origin)
            .replace("https://sms.example.com", &origin)
            .replace("/run/secrets/token", self.token.path().to_str().unwrap());
        let mut payonce = Command::new(env!("CARGO_BIN_EXE_payonce"));
        self.stack
            .configure(&mut payonce, &[("log.level", "payonce=debug")]);
        let file = payonce.get_envs().find_map(|(_, file)| file).unwrap();
        let usual = std::fs::read_to_string(file).unwrap();
        let others = usual.lines().filter(|line| !line.starts_with("gateway."));
        let lines: Vec<_> = others.chain([gateway.as_str()]).collect();
        std::fs::write(file, lines.join("\n")).unwrap();
        Process::start(payonce.arg("run"))
    }

    fn statuses(&self, count: usize) -> Vec<payonce::payment::Status> {
        self.stack.await_replies(count);
        self.stack.replies().iter().map(|it| it.status).collect()
    }
}

fn plain(lines: &str) -> String {
    format!("[gateway]\nurl = 'https://orders.example.com/'\n{lines}")
}

fn order(key: &str) -> Record {
    let order = json!({"account": "shop", "idempotency_key": key, "type": "custom", "customer": "c 7",
        "reference": "A-1", "amount": 2450, "currency": "EUR", "params": {"items": [{"sku": "tea"}]}});
    Record::raw(order.to_string())
}

#[test]
fn the_example_places_an_order_once_and_follows_it() {
    let bench = Bench::start();
    bench.service.script(|request| {
        let order = |state| json!({"order": {"id": 81, "state": state, "total": {"value": 24.5}, "delivery_date": "May 4"}});
        match request.line.as_str() {
            "GET /v2/orders?request_id=first" => ("200", json!({"matches": [order("confirmed")]}).to_string()),
            _ if request.header("x-request-id") == Some("first") => ("202", order("received").to_string()),
            _ => ("400", json!({"message": request.header("authorization")}).to_string()),
        }
    });
    // Were a pending order sent again, this would allow it.
    let example = include_str!("../../examples/orders.toml");
    let worker = bench.worker(&example.replace("[gateway]", "[gateway]\ndeduplicates_for = '1h'"));
    bench.stack.send(&[order("first")]);
    assert_eq!(bench.statuses(2), [Pending, Succeeded]);
    let later = [
        order("first"),
        order("echo"),
        order("bare").with("customer", Value::Null),
    ];
    bench
        .stack
        .send(&later.map(|record| record.keyed("in order")));
    assert_eq!(bench.statuses(5)[2..], [Succeeded, Failed, Failed]);

    let replies = bench.stack.replies();
    let placed: Value = serde_json::from_slice(&replies[2].value).unwrap();
    assert_eq!(placed["payment_id"], "81");
    assert_eq!(placed["result"]["delivery"], "May 4");
    assert_eq!(replies[3].reason.as_deref(), Some("[secret]"));
    assert!(
        replies[4]
            .reason
            .as_ref()
            .unwrap()
            .contains("customer is missing")
    );
    let mut posts = bench.service.received();
    posts.retain(|request| request.line == "POST /v2/customers/c%207/orders");
    assert_eq!(posts.len(), 2);
    let body = r#"{"items":[{"sku":"tea"}],"orderNumber":"A-1","total":{"currency":"EUR","value":"24.50"}}"#;
    assert_eq!(posts[0].body, body);
    assert_eq!(
        posts[0].header("authorization"),
        Some("Bearer s3cret-token")
    );
    for topic in ["journal", "replies"].map(|role| bench.stack.topic(role)) {
        for value in bench.stack.kafka.read(&topic, |record| record.value) {
            assert!(!String::from_utf8_lossy(&value.unwrap_or_default()).contains(TOKEN));
        }
    }
    assert!(!worker.log().contains(TOKEN));
}

#[test]
fn the_example_sends_a_notification_once() {
    let bench = Bench::start();
    bench.service.answer("202", "");
    let _worker = bench.worker(include_str!("../../examples/notifications.toml"));
    let text = json!({"account": "shop", "idempotency_key": "n1", "type": "custom",
        "destination": "+15550100", "params": {"text": "Tea & cake"}});
    bench
        .stack
        .send(&[(); 2].map(|()| Record::raw(text.to_string())));
    assert_eq!(bench.statuses(2), [Succeeded; 2]);
    let [sent] = bench.service.received().try_into().unwrap();
    assert_eq!(sent.body, "Body=Tea+%26+cake&From=shop&To=%2B15550100");
    assert_eq!(sent.header("x-api-key"), Some(TOKEN));
    assert_eq!(sent.header("idempotency-key"), None);
}

#[test]
fn a_key_in_doubt_is_resent_after_a_new_secret_but_not_after_a_new_template() {
    let bench = Bench::start();
    let settings = |amount: &str| {
        plain(&format!(
            "deduplicates_for = '1h'\nsecret_headers.A.file = '/run/secrets/token'\nrequests.charge.json.sum = '{amount}'"
        ))
    };
    bench.service.answer("500", "");
    let mut first = bench.worker(&settings("{amount}"));
    bench.stack.send(&[charge("doubtful")]);
    assert_eq!(bench.statuses(1), [Unknown]);
    first.stop();

    bench.service.answer("200", SUCCESS);
    let calls = bench.service.received().len();
    let mut changed = bench.worker(&settings("{amount_major}"));
    bench.stack.send(&[charge("doubtful")]);
    assert_eq!(bench.statuses(2), [Unknown; 2]);
    // Longer than the resolver's lease, and then a sweep.
    wait::throughout(Duration::from_secs(8), "no resend", || {
        bench.service.received().len() == calls
    });
    changed.stop();

    std::fs::write(&bench.token, "rotated-token").unwrap();
    let _restored = bench.worker(&settings("{amount}"));
    assert_eq!(bench.statuses(3)[2], Succeeded);
    let received = bench.service.received();
    assert_eq!(received[calls].header("a"), Some("rotated-token"));
    for request in &received {
        assert_eq!(request.body, received[0].body);
        assert_eq!(
            request.header("idempotency-key"),
            received[0].header("idempotency-key")
        );
    }
}

#[test]
fn a_success_for_another_amount_is_unknown_and_raises_an_alarm() {
    let bench = Bench::start();
    bench.service.answer(
        "200",
        json!({"id": "p1", "status": "succeeded", "amount": 5}),
    );
    let mut worker = bench.worker(&plain(""));
    bench.stack.send(&[charge("short")]);
    assert_eq!(bench.statuses(1), [Unknown]);
    worker.await_log("amount differs from the command's: check this payment");
}

#[test]
fn a_rate_limit_spaces_calls_and_a_crash_leaves_few_in_doubt() {
    let bench = Bench::start();
    let mut slow = bench.worker(&plain("rate_limit = 4"));
    bench.stack.send(&charges("key", 100, 1));
    wait::until("9 calls", || bench.service.received().len() >= 9);
    slow.kill();
    let received = bench.service.received();
    // Two seconds, less what the first call may have been late by.
    assert!(received[8].at - received[0].at > Duration::from_millis(1500));

    let _fast = bench.worker(&plain("rate_limit = 5000"));
    bench.stack.await_drained();
    let replies = bench.stack.replies();
    assert!(replies.iter().filter(|it| it.status != Succeeded).count() <= 3);
    let received = bench.service.received();
    let keys: std::collections::BTreeSet<_> = received
        .iter()
        .map(|it| it.header("idempotency-key"))
        .collect();
    assert_eq!(keys.len(), received.len());
    assert!(keys.len() >= 97);
}

#[test]
fn retry_after_holds_back_other_commands_too() {
    let bench = Bench::start();
    let is_first = AtomicBool::new(true);
    bench
        .service
        .script(move |_| match is_first.swap(false, Ordering::Relaxed) {
            true => ("429 \r\nretry-after: 3", String::new()),
            false => ("200", SUCCESS.into()),
        });
    let mut worker = bench.worker(&plain(""));
    bench.stack.send(&[charge("refused")]);
    worker.await_log("asked for a pause");
    bench.stack.send(&charges("other", 5, 1));
    assert_eq!(bench.statuses(6), [Succeeded; 6]);
    let received = bench.service.received();
    assert_eq!(received.len(), 7);
    assert!(received[1].at - received[0].at >= Duration::from_secs(3));
}

#[test]
fn a_long_pause_does_not_delay_a_shutdown() {
    let bench = Bench::start();
    bench.service.answer("429 \r\nretry-after: 3000", "");
    let mut worker = bench.worker(&plain("rate_limit = 1"));
    bench.stack.send(&charges("key", 20, 1));
    worker.await_log("asked for a pause");
    worker.stop();
    assert_eq!(bench.service.received().len(), 1);

    bench.service.answer("200", SUCCESS);
    let _worker = bench.worker(&plain(""));
    assert_eq!(bench.statuses(20), [Succeeded; 20]);
}
