//! Other people's clients and libraries, against the binary on real Kafka and Redis.
//!
//! `tests/servers/install.sh clients python` installs them.

#[path = "../support/mod.rs"]
mod support;

mod callers;
mod programs;
mod wrappers;
