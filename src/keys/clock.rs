//! The store's clock, as far as this process can know it between two of the store's answers.

use std::cell::Cell;
use std::rc::Rc;

use derive_more::Constructor;
use tokio::time::Instant;

use crate::protocol::millis;

/// Milliseconds since 1970 by this machine's clock.
pub type WallClock = Rc<dyn Fn() -> u64>;

pub fn system_clock() -> WallClock {
    Rc::new(|| std::time::UNIX_EPOCH.elapsed().map_or(0, millis))
}

pub struct Clock {
    wall: WallClock,
    reading: Cell<Reading>,
}

#[derive(Clone, Copy, Constructor)]
pub struct Moment {
    pub instant: Instant,
    wall_ms: u64,
}

#[derive(Clone, Copy, Constructor)]
struct Reading {
    store_ms: u64,
    asked: Moment,
    answered: Instant,
}

impl Clock {
    pub fn new(wall: WallClock) -> Self {
        let now = Moment::new(Instant::now(), wall());
        let reading = Cell::new(Reading::new(now.wall_ms, now, now.instant));
        Self { wall, reading }
    }

    pub fn moment(&self) -> Moment {
        Moment::new(Instant::now(), (self.wall)())
    }

    /// The store's clock showed `store_ms` at some point between `asked` and now.
    pub fn observe(&self, store_ms: u64, asked: Moment) {
        (self.reading).set(Reading::new(store_ms, asked, Instant::now()));
    }

    /// It is at least this late. For stamping records and for refusing.
    pub fn earliest_ms(&self) -> u64 {
        let reading = self.reading.get();
        reading.store_ms + millis(reading.answered.elapsed())
    }

    /// It is at most this late. For deciding that a send is still allowed.
    pub fn latest_ms(&self) -> u64 {
        self.latest_ms_at(self.moment())
    }

    pub fn latest_ms_at(&self, now: Moment) -> u64 {
        let reading = self.reading.get();
        reading.store_ms + now.most_ms_since(reading.asked)
    }
}

impl Moment {
    pub fn most_ms_since(self, earlier: Self) -> u64 {
        // The monotonic clock stands still while a machine is suspended.
        millis(self.instant - earlier.instant).max(self.wall_ms.saturating_sub(earlier.wall_ms)) + 1
    }
}
