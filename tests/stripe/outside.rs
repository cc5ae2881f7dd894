//! Against mocks that others wrote.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::time::Duration;

use payonce::payment::Status::{Declined, Failed, Pending, Succeeded, Unknown};
use serde_json::Value;

use crate::rig::{API_KEY, CLIENT_SECRET, Rig, about, cancel, command, header_key};
use crate::support::process::Process;
use crate::support::proxy::Proxy;
use crate::support::record::Record;
use crate::support::redis::cache;
use crate::support::stack::Settings;
use crate::support::wait;

const FOR_LOCALSTRIPE: Settings = &[
    ("gateway.stripe.resends", "false"),
    ("gateway.stripe.marks_captures", "false"),
    ("gateway.timeout", "3s"),
];
const SERVE_STATEFUL_MOCK: &str = "
    const server = require('stripe-stateful-mock').createExpressApp().listen(0, '127.0.0.1',
        () => console.log(`listening on 127.0.0.1:${server.address().port}.`))";

struct Outside {
    address: SocketAddr,
    _process: Process,
}

impl Outside {
    fn localstripe() -> Self {
        let mut python = Command::new(cache().join("python/bin/python"));
        Self::start(python.args(["-u", "tests/stripe/serve_localstripe.py"]))
    }

    fn stateful_mock() -> Self {
        let mut node = Command::new("node");
        node.current_dir(cache().join("stripe-mock"));
        Self::start(node.args(["--eval", SERVE_STATEFUL_MOCK]))
    }

    fn start(command: &mut Command) -> Self {
        let mut process = Process::start(command);
        process.await_log("listening on ");
        let address = wait::for_some("its address", || {
            let log = process.log();
            let (_, rest) = log.split_once("listening on ")?;
            rest.split_once(".\n")?.0.parse().ok()
        });
        Self {
            address,
            _process: process,
        }
    }

    fn get(&self, path: &str) -> Value {
        self.exchange(&format!("GET /v1/{path}"), "", "")
    }

    fn post(&self, path: &str, form: &str) -> Value {
        self.exchange(&format!("POST /v1/{path}"), "", form)
    }

    fn count(&self, path: &str) -> usize {
        self.get(path)["data"].as_array().unwrap().len()
    }

    fn exchange(&self, start: &str, headers: &str, form: &str) -> Value {
        let request = format!(
            "{start} HTTP/1.0\r\nAuthorization: Bearer {API_KEY}\r\n{headers}\
             Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}\r\n\r\n{form}",
            form.len()
        );
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        assert!(head.contains(" 200 "), "{answer}");
        body.parse().unwrap()
    }
}

#[test]
#[ignore = "needs Python packages: run make test-all"]
fn localstripe_books_each_repeated_command_once() {
    let stripe = Outside::localstripe();
    let rig = Rig::start(stripe.address, FOR_LOCALSTRIPE);
    let twice = |command: Record, status| {
        let (first, second) = (rig.ask(command.clone()), rig.ask(command));
        assert_eq!(first.status, status, "{:?}", first.reason);
        assert_eq!(first.value, second.value);
        first.payment_id.unwrap_or_default()
    };
    let paid = twice(command("charge", "paid"), Succeeded);
    let refund = twice(
        about(&paid, "refund", "refund").with("amount", 500),
        Succeeded,
    );
    let held = ["one", "two"].map(|key| twice(command("authorize", key), Succeeded));
    twice(
        about(&held[0], "capture", "capture").with("amount", 1500),
        Succeeded,
    );
    twice(cancel(&held[1], "cancel"), Succeeded);
    twice(cancel(&paid, "late-cancel"), Failed);
    let bad_card = command("charge", "bad").with("payment_method", "pm_card_chargeCustomerFail");
    twice(bad_card, Declined);

    assert_eq!(stripe.count("payment_intents"), 4);
    assert_eq!(stripe.count(&format!("refunds?payment_intent={paid}")), 1);
    assert_eq!(stripe.get(&format!("refunds/{refund}"))["amount"], 500);
    for (id, key, status) in [
        (&paid, "paid", "succeeded"),
        (&held[0], "one", "succeeded"),
        (&held[1], "two", "canceled"),
    ] {
        let intent = stripe.get(&format!("payment_intents/{id}"));
        assert_eq!(intent["status"], status);
        assert_eq!(intent["metadata"]["payonce_key"], header_key(key));
    }
    rig.finish(&[CLIENT_SECRET]);
}

#[test]
#[ignore = "needs Python packages: run make test-all"]
fn localstripe_holds_a_payment_until_the_customer_authenticates() {
    let stripe = Outside::localstripe();
    let card = "type=card&card[number]=4000002760003184&card[exp_month]=1&card[exp_year]=2099&card[cvc]=123";
    let card = stripe.post("payment_methods", card)["id"].clone();
    // With resends on, as `pending` must cause none.
    let rig = Rig::start(stripe.address, &[]);
    let charge = command("charge", "a").with("payment_method", card);
    let id = rig.expect(charge.clone(), Pending);
    rig.expect(charge, Pending);

    let secret = stripe.get(&format!("payment_intents/{id}"))["client_secret"].clone();
    let form = format!("success=true&client_secret={}", secret.as_str().unwrap());
    stripe.post(&format!("payment_intents/{id}/_authenticate"), &form);
    rig.await_status("a", Succeeded);
    assert_eq!(stripe.count("payment_intents"), 1);
    rig.finish(&[CLIENT_SECRET]);
}

#[test]
#[ignore = "needs Python packages: run make test-all"]
fn localstripe_sees_no_resend_after_a_lost_answer() {
    let stripe = Outside::localstripe();
    let proxy = Proxy::start(stripe.address);
    let mut rig = Rig::start(proxy.address(), FOR_LOCALSTRIPE);
    let paid = rig.expect(command("charge", "paid"), Succeeded);

    // The list of refunds settles this one.
    proxy.drop_answer_to(b"POST /v1/refunds");
    rig.expect(
        about(&paid, "refund", "refund").with("amount", 500),
        Succeeded,
    );
    let dropped_bytes = proxy.dropped_bytes();
    assert!(dropped_bytes > 0);
    // localstripe has no search.
    proxy.drop_answer_to(b"POST /v1/payment_intents");
    rig.expect(command("charge", "lost"), Unknown);
    assert!(proxy.dropped_bytes() > dropped_bytes);

    rig.worker.stop();
    rig.start_worker(&[]);
    rig.expect(command("charge", "lost"), Unknown);
    wait::throughout(Duration::from_secs(2), "no second charge", || {
        stripe.count("payment_intents") == 2
    });
    assert_eq!(stripe.count("refunds"), 1);
    rig.finish(&[CLIENT_SECRET]);
}

#[test]
#[ignore = "needs an npm mock: run make test-all"]
fn the_stateful_mock_replays_a_refund_and_refuses_a_reused_key() {
    let stripe = Outside::stateful_mock();
    let paid = stripe.post("charges", "amount=1999&currency=usd&source=tok_visa");
    let paid = paid["id"].as_str().unwrap();
    let proxy = Proxy::start(stripe.address);
    let rig = Rig::start(proxy.address(), &[("gateway.timeout", "3s")]);

    proxy.drop_answer_to(b"POST /v1/refunds");
    rig.expect(about(paid, "refund", "lost").with("amount", 500), Succeeded);
    assert!(proxy.dropped_bytes() > 0);
    assert_eq!(stripe.count("refunds"), 1);

    let key = format!("Idempotency-Key: {}\r\n", header_key("reused"));
    stripe.exchange("POST /v1/refunds", &key, &format!("charge={paid}&amount=1"));
    let reply = rig.ask(about(paid, "refund", "reused").with("amount", 500));
    assert_eq!(reply.status, Unknown);
    assert_eq!(
        reply.reason.unwrap(),
        "Stripe answered 400: idempotency_error"
    );
    assert_eq!(stripe.count("refunds"), 2);
    rig.finish(&[]);
}
