//! Keeps the store and the journal in step. Everything that reads or changes a key goes through here.

mod checkpoint;
mod clock;
mod epochs;
mod journal;
mod pauses;
mod queue;
mod rebuild;
mod records;
mod repository;
mod salvage;
mod scan;
mod skipping;
mod slots;
mod switch;
mod trust;

pub use clock::{Clock, WallClock, system_clock};
pub use epochs::{Current, check_topics, read_current, read_epochs, read_epochs_and_strays};
pub use journal::read_journal;
pub use pauses::PauseLog;
pub use queue::{Queue, Recipient, Responder};
pub use rebuild::{RebuildError, Rebuilt};
pub use repository::{Backends, EntryRequest, KeyRepository, Swapped};
pub use skipping::SkippingReader;
pub use switch::Switch;
