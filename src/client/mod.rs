//! Publishing commands and awaiting their replies.

mod attempt;
mod bulk;
mod driver;
mod exchange;
mod handle;
mod intent;
mod reply;
mod spool;

pub use bulk::{begin_publishing, create_topics_if_new};
pub use handle::{Client, Sent};
pub use intent::{Intent, IntentBuilder, InvalidIntent};
pub use reply::{ClientError, Reply};
pub use spool::{Spool, Spooled};
