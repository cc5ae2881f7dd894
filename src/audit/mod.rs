//! Reading the topics again: what each record would get now, and whether anyone was charged twice.
//!
//! Nothing here joins a group, commits, claims, or can reach a gateway.

pub mod compare;
pub mod csv;
pub mod html;
pub mod ledger;
pub mod open_keys;
pub mod proof;
pub mod replay;
pub mod report;
mod span;
mod spill;
pub mod terminal;
mod threads;
pub mod verify;
pub mod wording;

pub use span::{Bound, Span, fix_span};

use crate::config::Misconfigured;
use crate::kafka::KafkaError;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    #[error(transparent)]
    Misconfigured(#[from] Misconfigured),
    #[error(transparent)]
    Kafka(#[from] KafkaError),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error(transparent)]
    Replay(#[from] ReplayError),
    #[error("cannot use a temporary file (TMPDIR chooses the folder): {0}")]
    Spill(#[from] std::io::Error),
}

/// Names the file, the line, the column, and the option that settles it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LedgerError(pub String);

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("{0}")]
    Store(StoreError),
    #[error(
        "{0}. It is not trusted, so it cannot say what ran. Start a worker or run `payonce rebuild`, then replay again"
    )]
    Untrusted(StoreError),
    #[error("Redis holds a value that this release cannot read: {0}")]
    Unreadable(String),
    #[error("only {sent} replies are known to be sent (it is safe to send them again): {cause}")]
    Unsent { sent: u64, cause: KafkaError },
}
