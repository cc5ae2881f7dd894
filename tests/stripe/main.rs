//! The Stripe gateway, with a real worker, Kafka and Redis, against mocks on loopback.
//!
//! `tests/servers/install.sh python stripe-mock` installs the two outside mocks.

mod doubt;
mod forms;
mod mock;
mod outside;
mod rig;
mod settings;
#[path = "../support/mod.rs"]
mod support;
