//! The worker inside another program, on real Kafka and Redis.

#[path = "../support/mod.rs"]
mod support;

mod effects;
mod example;
mod rig;
mod starting;
