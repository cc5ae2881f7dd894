//! `payonce serve` as its callers see it, with real workers, Kafka and Redis.
//!
//! `tests/servers/install.sh clients python` installs curl and schemathesis.

#[path = "../support/mod.rs"]
mod support;

mod accounts;
mod door;
mod faults;
mod http;
mod limits;
mod open;
mod outside;
mod retries;
