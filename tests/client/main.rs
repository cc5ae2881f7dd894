//! The Rust client and `publish --wait`, with real Kafka and a real worker.

#[path = "../support/mod.rs"]
mod support;

mod intents;
mod open_keys;
mod outages;
mod publish_wait;
mod replies;
mod rig;
