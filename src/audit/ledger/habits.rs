//! How a file writes the cells that can be read in only one way, which settles those that cannot.

use super::amount::Mark;
use crate::input::time::DateOrder;

#[derive(Default)]
pub struct Habits {
    pub mark: Habit<Mark>,
    pub mark_by_currency: Habit<Mark>,
    pub date_order: Habit<DateOrder>,
}

#[derive(Clone, Copy, Default)]
pub enum Habit<T> {
    #[default]
    Unseen,
    Always(T),
    Mixed,
}

impl<T: Copy + PartialEq> Habit<T> {
    pub fn note(&mut self, seen: Option<T>) {
        match (*self, seen) {
            (Self::Unseen, Some(seen)) => *self = Self::Always(seen),
            (Self::Always(usual), Some(seen)) if usual != seen => *self = Self::Mixed,
            _ => {}
        }
    }

    pub fn always(self) -> Option<T> {
        match self {
            Self::Always(usual) => Some(usual),
            _ => None,
        }
    }
}
