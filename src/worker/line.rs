//! The deliveries that wait for room at the gateway, in the order in which they get it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::admission::Admission;
use super::inbox::{Inbox, Input};
use crate::protocol::machine::Event;

const BRIEF_WAIT: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Line {
    /// These go first, since most have had their brief wait.
    patient: RefCell<VecDeque<u64>>,
    /// Each with when it joined.
    brief: RefCell<VecDeque<(u64, Instant)>>,
    joined: Notify,
}

impl Line {
    pub fn join(&self, task: u64, is_brief: bool, now: Instant) {
        let (mut patient, mut brief) = (self.patient.borrow_mut(), self.brief.borrow_mut());
        if brief.is_empty() {
            self.joined.notify_waiters();
        }
        match is_brief {
            true => brief.push_back((task, now)),
            false => patient.push_back(task),
        }
    }

    pub fn retain(&self, stays: impl Fn(&u64) -> bool) {
        self.patient.borrow_mut().retain(&stays);
        self.brief.borrow_mut().retain(|(task, _)| stays(task));
    }

    pub async fn admit_for_ever(&self, admission: &Admission, inbox: &Inbox) {
        loop {
            while self.patient.borrow().is_empty() && self.brief.borrow().is_empty() {
                self.joined.notified().await;
            }
            let permit = match admission.admit_now() {
                Some(permit) => permit,
                None => admission.admit().await,
            };
            let first = (self.patient.borrow_mut().pop_front())
                .or_else(|| Some(self.brief.borrow_mut().pop_front()?.0));
            if let Some(task) = first {
                inbox.push_input(task, Input::Permit(permit));
            }
        }
    }

    pub async fn end_brief_waits(&self, inbox: &Inbox) {
        loop {
            let first = self.brief.borrow().front().copied();
            match first {
                None => self.joined.notified().await,
                Some((_, since)) if since.elapsed() < BRIEF_WAIT => {
                    sleep_until(since + BRIEF_WAIT).await
                }
                Some((task, _)) => {
                    self.brief.borrow_mut().pop_front();
                    inbox.push(task, Event::Done);
                }
            }
        }
    }
}
