//! Instances of `payonce serve`, and requests for them.

use std::fs::File;
use std::io::Write;
use std::net::SocketAddr;
use std::process::Command;

use serde_json::{Value, json};

use crate::http::{Connection, Request, Response};
use crate::support::process::Process;
use crate::support::stack::{Settings, Stack};
use crate::support::wait;

/// Of the account `parking`.
pub const TOKEN: &str = "parking-6f1d0c5b9e2a47d38c41b7e09a5f2d63";
/// Of the account `bank`.
pub const OTHER_TOKEN: &str = "bank-b83e5a1c70d94f26a1e8c4d2957f03b6";

/// For tests in which the wait must run out.
pub const SHORT_WAIT: (&str, &str) = ("serve.wait", "300ms");

pub struct Door {
    pub process: Process,
    pub address: SocketAddr,
}

impl Door {
    pub fn start(stack: &Stack, overrides: Settings) -> Self {
        let mut payonce = Command::new(env!("CARGO_BIN_EXE_payonce"));
        let defaults = [("serve.listen", "127.0.0.1:0"), ("serve.wait", "1m")];
        stack.configure(&mut payonce, &[&defaults, overrides].concat());
        let settings = payonce
            .get_envs()
            .find(|(name, _)| *name == "PAYONCE_CONFIG");
        let path = settings.and_then(|(_, path)| path).unwrap();
        writeln!(
            File::options().append(true).open(path).unwrap(),
            r#"serve.tokens = [
                {{ account = "parking", token = "{TOKEN}" }},
                {{ account = "bank", token = "{OTHER_TOKEN}" }},
            ]"#
        )
        .unwrap();
        let mut process = Process::start(payonce.arg("serve"));
        process.await_log("\"listening\"");
        let event = wait::for_some("the whole line", || process.events("listening").pop());
        let address = event["address"].as_str().unwrap().parse().unwrap();
        Self { process, address }
    }

    pub fn begin(&self, request: &Request) -> Connection {
        Connection::open(self.address).send(&request.text())
    }

    #[track_caller]
    pub fn ask(&self, request: &Request) -> Response {
        self.begin(request).response()
    }

    /// Asks until the answer is something other than 202.
    #[track_caller]
    pub fn settle(&self, request: &Request) -> Response {
        wait::for_some("more than a 202", || {
            Some(self.ask(request)).filter(|response| response.status != 202)
        })
    }
}

pub fn fee() -> Value {
    json!({"amount": 450, "currency": "EUR", "payment_method": "pm_card_1881"})
}

pub fn fee_with(field: &str, value: impl Into<Value>) -> Value {
    let mut fee = fee();
    fee[field] = value.into();
    fee
}

pub fn post(path: &str, key: &str, body: impl ToString) -> Request {
    (Request::post(path, body).token(TOKEN)).with("Idempotency-Key", key)
}

pub fn payment(key: &str) -> Request {
    post("/v1/payments", key, fee())
}

pub fn payment_with(key: &str, field: &str, value: impl Into<Value>) -> Request {
    post("/v1/payments", key, fee_with(field, value))
}

pub fn poll(location: &str) -> Request {
    Request::get(location).token(TOKEN)
}

/// How many commands Kafka has.
pub fn published(stack: &Stack) -> u64 {
    stack.kafka.ends(&stack.topic("commands")).iter().sum()
}

#[track_caller]
pub fn await_published(stack: &Stack, count: u64) {
    wait::until("the commands in Kafka", || published(stack) >= count);
}

/// Counts the ledger's rows, once the workers have been through every command.
#[track_caller]
pub fn final_charges(stack: &Stack) -> usize {
    stack.await_drained();
    stack.charges()
}
