//! payonce runs each command from Kafka at most once, and answers every delivery.
//!
//! - To ask for a payment, build an [`Intent`], publish it with a [`Client`], and await its [`Reply`].
//! - To have a side effect of your own run once for each key, implement [`Effect`] and await
//!   [`run_worker`].
//!
//! Both take the [`Settings`] that the `payonce` command takes.

#![warn(missing_docs)]
// The standard macros panic on a closed pipe. `cli::output` and `stderr` do not.
#![warn(clippy::print_stdout, clippy::print_stderr)]

// First, so that the modules below get its `eprintln!`.
#[macro_use]
mod stderr;

mod client;
mod entry_name;
mod library;
mod listener;

pub use client::{Client, ClientError, Intent, IntentBuilder, InvalidIntent, Reply, Sent};
pub use config::{Misconfigured, Settings};
pub use library::{Call, Deduplication, Effect, Outcome, WorkerError, run_worker};
pub use payment::{Kind, Status};

// Public for the binary, the tests and the benchmarks. They are not a stable API.
#[doc(hidden)]
pub mod audit;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod gateway;
#[doc(hidden)]
pub mod health;
#[doc(hidden)]
pub mod http_api;
#[doc(hidden)]
pub mod input;
#[doc(hidden)]
pub mod kafka;
#[doc(hidden)]
pub mod keys;
#[doc(hidden)]
pub mod operations;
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
