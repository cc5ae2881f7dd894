//! Every decision, with no I/O and no clock. Times are milliseconds on the store's clock.

mod age;
mod breaker;
mod call;
mod epoch;
mod floor;
mod format;
mod handling;
mod journal;
mod lease;
pub mod machine;
mod merge;
mod ownership;
mod pause;
mod progress;
mod record;
pub mod slot;
mod watermark;

pub use age::Age;
pub use breaker::{Breaker, CallResult, Refusals};
pub use call::{Abilities, Answer, Refusal, SendRight};
pub use epoch::{Epoch, Origin, Windows};
pub use floor::{Floor, SeenEnd, Stamp};
pub use format::{FormatError, Stored};
pub use handling::{Handling, Situation, judge};
pub use journal::{Batch, Checkpoint, Entry, Note};
pub use lease::Lease;
pub use merge::{Fold, merge};
pub use pause::PauseCommand;
pub use progress::Progress;
pub use record::{
    Claimant, Doubt, EARLIER_CONSUMER, Final, Holder, Open, PendingReply, Record, SavedCommand,
    State, UnsentReply, Version,
};
pub use slot::Seen;
pub use watermark::{Ticket, Watermark};

/// A duration in whole milliseconds.
pub fn millis(duration: std::time::Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
