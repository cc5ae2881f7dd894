//! Rows of JSON Lines and CSV files, as people write them.

mod cells;
mod columns;
pub mod commands;
mod fill;
pub mod outcomes;
mod recorder;
mod rows;
pub mod time;
pub mod zone;

pub use cells::{Cells, ROUNDED_BY_SPREADSHEET, is_rounded_by_spreadsheet};
pub use columns::{is_same_name, letters};
pub use fill::{Filled, fill};
pub use rows::{Row, Rows};

/// Why a file cannot be read any further.
#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("line {line}: {cause}")]
    Line { line: u64, cause: String },
    #[error("{0}")]
    Layout(String),
}
