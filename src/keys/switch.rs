//! Whether a pause is in force, as far as this process has read.

use std::cell::Cell;

use tokio::sync::Notify;

use super::clock::Moment;
use crate::protocol::{PauseCommand, millis};

#[derive(Default)]
pub struct Switch {
    /// When the last reading was asked for, if it allowed calls. It ages by this machine's clocks,
    /// since what we know of the store's can step back, as it does at the store's first answer.
    allowed_at: Cell<Option<Moment>>,
    pub(super) allowed_anew: Notify,
}

impl Switch {
    pub fn note_reading(&self, asked: Moment, is_paused: bool) {
        self.allowed_at.set((!is_paused).then_some(asked));
        if !is_paused {
            self.allowed_anew.notify_waiters();
        }
    }

    /// Whether the last reading, however old, allowed calls.
    pub fn was_on(&self) -> bool {
        self.allowed_at.get().is_some()
    }

    pub fn allows(&self, now: Moment) -> bool {
        let is_recent = |asked| now.most_ms_since(asked) < millis(PauseCommand::READING_LASTS);
        self.allowed_at.get().is_some_and(is_recent)
    }
}
