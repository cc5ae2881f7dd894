//! Every decision, with no I/O and no clock. Times are milliseconds on the store's clock.

mod age;
mod breaker;
mod epoch;
mod floor;
mod format;
mod import;
mod journal;
mod merge;
mod record;
pub mod slot;
mod switch;
mod tenancy;
mod verdict;
mod watermark;

pub use age::{Age, Stamp, Windows};
pub use breaker::{Breaker, CallResult, Refusals};
pub use epoch::{Epoch, Origin};
pub use floor::{Floor, SeenEnd};
pub use format::{FormatError, Stored};
pub use import::{EARLIER_CONSUMER, Standing};
pub use journal::{Batch, Checkpoint, Entry, Note};
pub use merge::{Fold, merge};
pub use record::{Case, Claimant, Debt, Doubt, Final, Holder, Open, Owed, Record, State, Version};
pub use switch::Order;
pub use verdict::{Situation, Verdict, judge};
pub use watermark::{Ticket, Watermark};

/// A duration in whole milliseconds.
pub fn millis(duration: std::time::Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
