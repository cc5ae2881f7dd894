//! Publishing commands and awaiting their replies.

mod attempt;
mod bulk;
mod driver;
mod exchange;
mod handle;
mod intent;
mod reply;
mod spool;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use bulk::{begin_publishing, create_topics_if_new};
pub use handle::{Client, Sent};
pub use intent::{Intent, IntentBuilder, InvalidIntent};
pub use reply::{ClientError, Reply};
pub use spool::{Spool, Spooled};

/// No update under these locks can be left half done, so poison says nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
