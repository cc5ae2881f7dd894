//! The `payonce` binary on real Kafka and Redis, seen only from outside.

#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod callers;
mod checkers;
mod duplicates;
mod existing_topics;
mod gateway_faults;
mod offsets;
mod ordering;
mod other_services;
mod panics;
mod redis_faults;
mod shutdown;
mod starting;
