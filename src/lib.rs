//! payonce runs each command from Kafka at most once, and answers every delivery.
//!
//! - To have a side effect of your own run once for each key, implement [`Effect`] and await
//!   [`run_worker`].
//!
//! All take the [`Settings`] that the `payonce` command takes.

#![warn(missing_docs)]

mod library;

pub use config::{Misconfigured, Settings};
pub use library::{Call, Deduplication, Effect, Outcome, WorkerError, run_worker};

// Public for the binary, the tests and the benchmarks. They are not a stable API.
#[doc(hidden)]
pub mod audit;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod client;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod gateway;
#[doc(hidden)]
pub mod input;
#[doc(hidden)]
pub mod kafka;
#[doc(hidden)]
pub mod payment;
#[doc(hidden)]
pub mod protocol;
#[doc(hidden)]
pub mod sandbox;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
pub mod worker;

pub use client::{Client, ClientError, Intent, IntentBuilder, InvalidIntent, Reply, Sent};
pub use config::Settings;
pub use payment::{Kind, Status};
