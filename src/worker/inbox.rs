//! The events that wait for their machines, and those that are due later.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::admission::ClaimPermit;
use crate::keys::{Recipient, Responder};
use crate::protocol::machine::Event;

pub enum Input {
    Event(Event),
    Permit(ClaimPermit),
}

/// A machine awaits one event at a time, so the bound on machines bounds this too.
#[derive(Default)]
pub struct Inbox {
    inputs: RefCell<Vec<(u64, Input)>>,
    timers: RefCell<BTreeSet<(Instant, u64)>>,
    arrived: Notify,
}

impl<Response: Into<Event>> Recipient<Response> for Inbox {
    fn receive(&self, task: u64, response: Response) {
        self.push(task, response.into());
    }
}

impl Inbox {
    pub fn push(&self, task: u64, event: Event) {
        self.push_input(task, Input::Event(event));
    }

    pub fn push_input(&self, task: u64, input: Input) {
        let mut inputs = self.inputs.borrow_mut();
        if inputs.is_empty() {
            self.arrived.notify_one();
        }
        inputs.push((task, input));
    }

    /// It turns a response into the task's event.
    pub fn responder<Response: Into<Event>>(self: &Rc<Self>, task: u64) -> Responder<Response> {
        Responder(self.clone(), task)
    }

    /// Only whoever calls [`Self::take`] may set a timer, as nothing wakes them for it.
    pub fn wake_after(&self, task: u64, pause: Duration) {
        (self.timers.borrow_mut()).insert((Instant::now() + pause, task));
    }

    /// Waits until there are inputs, and swaps them with `empty`.
    pub async fn take(&self, empty: &mut Vec<(u64, Input)>) {
        loop {
            let next_timer = self.fire_timers();
            if !self.inputs.borrow().is_empty() {
                return std::mem::swap(&mut *self.inputs.borrow_mut(), empty);
            }
            match next_timer {
                Some(due) => timeout_at(due, self.arrived.notified()).await.unwrap_or(()),
                None => self.arrived.notified().await,
            }
        }
    }

    /// Returns when the next one is due.
    fn fire_timers(&self) -> Option<Instant> {
        let mut timers = self.timers.borrow_mut();
        loop {
            let (due, task) = *timers.first()?;
            if due > Instant::now() {
                return Some(due);
            }
            timers.pop_first();
            self.push(task, Event::Done);
        }
    }
}
