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

#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    #[error(transparent)]
    Misconfigured(#[from] Misconfigured),
    #[error(transparent)]
    Kafka(#[from] KafkaError),
    #[error(transparent)]
    Ledger(#[from] ledger::LedgerError),
    #[error(transparent)]
    Replay(#[from] replay::ReplayError),
    #[error("cannot use a temporary file (TMPDIR chooses the folder): {0}")]
    Spill(#[from] std::io::Error),
}
