//! `payonce replay`, and the README's commands, on real Kafka and Redis.

#[path = "../support/mod.rs"]
mod support;

mod first_copies;
mod output;
mod ranges;
mod readme;
mod results;
mod sending;

use serde_json::Value;
use support::stack::{Settings, Stack};

#[track_caller]
fn replay(stack: &Stack, arguments: &[&str], overrides: Settings) -> Value {
    let quiet = [overrides, &[("log.level", "off")]].concat();
    let (code, output) = stack.run(&[&["replay", "--json"], arguments].concat(), &quiet);
    assert_eq!(code, 0, "{output}");
    (output.parse()).unwrap_or_else(|error| panic!("{error}: {output}"))
}

/// One field of each record, as text.
fn column(report: &Value, field: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    let records = report["records"].as_array().unwrap();
    records.iter().map(|record| text(&record[field])).collect()
}

#[track_caller]
fn drain(stack: &Stack) {
    stack.succeed(&["run", "--until-drained"]);
}
