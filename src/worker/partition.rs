//! What the worker keeps of a partition that it is assigned.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::sync::Notify;

use super::lanes::Lanes;
use crate::protocol::scheduler::Position;
use crate::protocol::{Floor, Progress, Seen, Ticket};

pub struct Partition {
    pub number: u32,
    pub commit_tag: String,
    pub progress: RefCell<Progress>,
    pub saved_floor: RefCell<Seen<Floor>>,
    /// The one that was saved before it.
    pub earlier_floor: RefCell<Option<Floor>>,
    /// The tasks that wait for a saved floor to forbid their offsets.
    pub awaiting_save: RefCell<Vec<(u64, u64)>>,
    pub save_wanted: Notify,
    pub lanes: RefCell<Lanes>,
    /// How many deliveries are in the table, and the bytes that they take.
    pub unfinished: Cell<(usize, usize)>,
    pub finished_one: Notify,
    /// The bytes that those of all the worker's partitions take.
    buffered_bytes: Rc<Cell<usize>>,
    /// No more can be fetched.
    pub is_full: Cell<bool>,
    /// How many of its waiting keys are being tried.
    pub retries: Cell<usize>,
    /// By how many the duplicates lead the new keys of late.
    pub lead_of_duplicates: Cell<i8>,
}

/// A delivery's share of its partition.
pub struct Share {
    pub ticket: Ticket,
    pub position: Position,
    pub size_bytes: usize,
}

impl Partition {
    pub fn new(
        progress: Progress,
        saved_floor: Seen<Floor>,
        commit_tag: String,
        buffered_bytes: Rc<Cell<usize>>,
    ) -> Self {
        Self {
            number: progress.number,
            commit_tag,
            progress: RefCell::new(progress),
            saved_floor: RefCell::new(saved_floor),
            earlier_floor: RefCell::default(),
            awaiting_save: RefCell::default(),
            save_wanted: Notify::new(),
            lanes: RefCell::default(),
            unfinished: Cell::default(),
            finished_one: Notify::new(),
            buffered_bytes,
            is_full: Cell::default(),
            retries: Cell::default(),
            lead_of_duplicates: Cell::default(),
        }
    }

    /// The lowest offset that is unfinished.
    pub fn watermark(&self) -> u64 {
        self.progress.borrow().watermark.offset()
    }

    /// Whether the task may start now. Otherwise it waits behind one with its record key.
    pub fn enter(&self, task: u64, share: &Share) -> bool {
        (self.unfinished).update(|(count, bytes)| (count + 1, bytes + share.size_bytes));
        self.buffered_bytes.update(|bytes| bytes + share.size_bytes);
        self.lanes.borrow_mut().enter(share.position.lane, task)
    }

    /// Returns the task that may start now. One that is left unanswered holds its offset and its lane.
    pub fn leave(&self, share: Share, is_answered: bool) -> Option<u64> {
        (self.unfinished).update(|(count, bytes)| (count - 1, bytes - share.size_bytes));
        self.buffered_bytes.update(|bytes| bytes - share.size_bytes);
        self.finished_one.notify_waiters();
        if !is_answered {
            return None;
        }
        self.progress.borrow_mut().watermark.finish(share.ticket);
        self.lanes.borrow_mut().leave(share.position.lane?)
    }

    pub async fn until_empty(&self) {
        while self.unfinished.get().0 + self.retries.get() > 0 {
            self.finished_one.notified().await;
        }
    }
}
