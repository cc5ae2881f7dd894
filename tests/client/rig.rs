//! A client for a stack, and waits that end.

use std::sync::LazyLock;

use payonce::{Client, Intent, Reply, Sent, Settings};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::support::stack::Stack;
use crate::support::wait::PATIENCE;

pub fn finish<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    let patiently = async { tokio::time::timeout(PATIENCE, work).await };
    RUNTIME.block_on(patiently).expect("gave up waiting")
}

pub fn settings(stack: &Stack, brokers: &str) -> Settings {
    let mut settings = Settings::default();
    settings.name.clone_from(&stack.name);
    settings.kafka.brokers = brokers.into();
    settings
}

pub fn connect(stack: &Stack) -> Client {
    finish(Client::connect(&settings(stack, &stack.kafka.brokers))).unwrap()
}

pub fn charge() -> Intent {
    let charge = Intent::charge("shop-7", 1999, "USD").payment_method("pm_1");
    charge.build().unwrap()
}

/// The same key, with one field changed.
pub fn changed(intent: &Intent, field: &str, value: impl Into<Value>) -> Intent {
    let mut command = serde_json::to_value(intent).unwrap();
    command[field] = value.into();
    serde_json::from_value(command).unwrap()
}

pub fn publish(client: &Client, intent: &Intent) -> Sent {
    finish(client.publish(intent)).unwrap()
}

pub fn final_reply(sent: &Sent) -> Reply {
    finish(sent.final_reply()).unwrap()
}

pub fn pay(client: &Client, intent: &Intent) -> Reply {
    final_reply(&publish(client, intent))
}
