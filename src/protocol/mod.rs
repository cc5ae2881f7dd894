//! Every decision, with no I/O and no clock. Times are milliseconds on the store's clock.

mod age;
mod breaker;
mod epoch;
mod floor;
mod format;
mod handling;
mod import;
mod journal;
mod merge;
mod ownership;
mod pause;
mod record;
pub mod slot;
mod watermark;

pub use age::{Age, Stamp, Windows};
pub use breaker::{Breaker, CallResult, Refusals};
pub use epoch::{Epoch, Origin};
pub use floor::{Floor, SeenEnd};
pub use format::{FormatError, Stored};
pub use handling::{Handling, Situation, judge};
pub use import::{EARLIER_CONSUMER, Standing};
pub use journal::{Batch, Checkpoint, Entry, Note};
pub use merge::{Fold, merge};
pub use pause::PauseCommand;
pub use record::{
    Claimant, Doubt, Final, Holder, Open, PendingReply, Record, SavedCommand, State, UnsentReply,
    Version,
};
pub use watermark::{Ticket, Watermark};

/// A duration in whole milliseconds.
pub fn millis(duration: std::time::Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
