//! Every decision, with no I/O and no clock. Times are milliseconds on the store's clock.

mod age;
mod breaker;
mod call;
mod epoch;
mod floor;
mod fold;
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
pub mod scheduler;
mod skipped;
pub mod slot;
mod waiting;
mod watermark;

pub use age::Age;
pub use breaker::{Breaker, CallResult};
pub use call::{Abilities, Answer, Refusal, SendRight};
pub use epoch::{Epoch, Origin, Windows};
pub use floor::{Floor, SeenEnd, Stamp};
pub use fold::Fold;
pub use format::{FormatError, Stored};
pub use handling::{Handling, Situation, judge};
pub use journal::{Batch, Checkpoint, Entry, Note};
pub use lease::Lease;
pub use merge::merge;
pub use pause::PauseCommand;
pub use progress::Progress;
pub use record::{
    Claimant, Doubt, EARLIER_CONSUMER, Final, Holder, Open, PendingReply, Record, SavedCommand,
    Stage, State, UnsentReply, Version,
};
pub use skipped::{Skipped, SkippedIn, advice_to_skip};
pub use slot::Seen;
pub use waiting::NO_GATEWAY;
pub use watermark::{Ticket, Watermark};

/// A duration in whole milliseconds.
pub fn millis(duration: std::time::Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
