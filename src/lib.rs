//! payonce runs each payment command from Kafka at most once, and answers every delivery.
//!
//! The modules are public for the binary, the tests and the benchmarks. They are not a stable API.

pub mod audit;
pub mod cli;
pub mod client;
pub mod config;
pub mod gateway;
pub mod input;
pub mod kafka;
pub mod payment;
pub mod protocol;
pub mod sandbox;
pub mod store;
pub mod worker;

pub use client::{Client, ClientError, Intent, IntentBuilder, InvalidIntent, Reply, Sent};
pub use config::Settings;
pub use payment::{Kind, Status};
