//! How soon the gateway may be called: the rate limit, and its own `Retry-After`.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

/// Timers are coarse, so a turn that was missed by this little is made up for.
const CATCH_UP: Duration = Duration::from_millis(5);
/// The line holds the calls of this long, which is time enough to claim their keys.
const LINE_SECONDS: f64 = 0.25;

/// An endpoint tells it of `Retry-After`. The worker does the waiting: for a place in the line
/// before it claims a key, and for its turn before it calls.
pub struct Pace {
    interval: Option<Duration>,
    line: Line,
    /// For resends and lookups, so that neither they nor first calls crowd the others out.
    second_line: Line,
    next_turn: Mutex<Instant>,
    held_until: Cell<Option<Instant>>,
}

struct Line {
    places: Arc<Semaphore>,
    /// One at a time waits for a turn to be near, so a line's share does not depend on how many join at once.
    front: Mutex<()>,
}

/// A place among the few calls that are next. Without a rate limit there is no line.
pub type Place = Option<OwnedSemaphorePermit>;

impl Pace {
    pub fn new(calls_per_second: Option<f64>) -> Self {
        let places = calls_per_second.map_or(0.0, |rate| (rate * LINE_SECONDS).ceil());
        let line = || Line {
            places: Semaphore::new(places as usize).into(),
            front: Mutex::new(()),
        };
        Self {
            interval: calls_per_second.map(|rate| Duration::from_secs_f64(1.0 / rate)),
            line: line(),
            second_line: line(),
            next_turn: Mutex::new(Instant::now()),
            held_until: Cell::new(None),
        }
    }

    pub fn is_limited(&self) -> bool {
        self.interval.is_some()
    }

    /// Holds every call back.
    pub fn hold(&self, pause: Duration) {
        if !self.is_held() && !pause.is_zero() {
            let pause = humantime::format_duration(pause);
            tracing::warn!("the gateway asked for a pause: no calls for {pause}");
        }
        let until = Some(Instant::now() + pause);
        self.held_until.set(self.held_until.get().max(until));
    }

    pub fn is_held(&self) -> bool {
        let is_ahead = |until: &Instant| Instant::now() < *until;
        self.held_until.update(|until| until.filter(is_ahead));
        self.held_until.get().is_some()
    }

    /// Waits until a turn is near, and nothing holds calls back.
    pub async fn join_line(&self) -> Place {
        self.join(&self.line).await
    }

    pub async fn join_second_line(&self) -> Place {
        self.join(&self.second_line).await
    }

    async fn join(&self, line: &Line) -> Place {
        let mut place = None;
        if self.is_limited() {
            place = line.places.clone().acquire_owned().await.ok();
            let _front = line.front.lock().await;
            let next_turn = *self.next_turn.lock().await;
            if next_turn > Instant::now() {
                sleep_until(next_turn).await;
            }
        }
        while let Some(until) = self.held_until.get().filter(|_| self.is_held()) {
            sleep_until(until).await;
        }
        place
    }

    /// Waits until the rate limit allows one more call.
    pub async fn take_turn(&self) {
        let Some(interval) = self.interval else {
            return;
        };
        let mut next_turn = self.next_turn.lock().await;
        if *next_turn > Instant::now() {
            sleep_until(*next_turn).await;
        }
        let missed = next_turn.elapsed().saturating_sub(CATCH_UP);
        *next_turn += missed + interval;
    }
}
