//! What tests on real servers share. Start with [`stack::Stack`].
//!
//! The checks compare the broker's timestamps with this machine's clock, so run both on one machine.

#![allow(dead_code, reason = "each test binary uses a part")]

pub mod admin;
pub mod broker;
pub mod checks;
pub mod commits;
pub mod history;
pub mod kafka;
pub mod manual;
pub mod process;
pub mod proxy;
pub mod record;
pub mod redis;
pub mod scripting;
pub mod service;
pub mod stack;
pub mod tap;
pub mod wait;

pub fn kafka_brokers() -> String {
    std::env::var("KAFKA_BROKERS").unwrap_or_else(|_| "127.0.0.1:9092".into())
}

pub fn redis_url() -> String {
    std::env::var("REDIS_URL").unwrap_or_else(|_| "redis://127.0.0.1:6379".into())
}
