//! How far a worker has come in one partition, and what others had answered there.

use super::{Floor, Seen, SeenEnd, Stamp, Watermark};

pub struct Progress {
    pub number: u32,
    pub watermark: Watermark,
    /// A sighting of the end that the floor has not reached yet.
    pub end_ahead: Option<SeenEnd>,
    /// Deliveries that hold no claim must end.
    pub is_given_up: bool,
    /// Deliveries that waited too long. While there are any, nothing runs: a retry of one must not pass it.
    pub(super) backlog: usize,
    /// What was answered before this assignment, or by a successor that we did not know of.
    inherited: Floor,
    /// The epoch, and the generation of the lease, in which the store's floor was last looked at.
    looked_in: (u64, Option<u64>),
    /// What the next save will say.
    floor: Floor,
}

impl Progress {
    pub fn new(number: u32, floor: Floor, first_offset: u64) -> Self {
        Self {
            number,
            watermark: Watermark::new(first_offset),
            end_ahead: None,
            is_given_up: false,
            backlog: 0,
            inherited: floor.clone(),
            looked_in: (0, None),
            floor,
        }
    }

    pub fn lets_calls_begin(&self) -> bool {
        self.backlog == 0 && !self.is_given_up
    }

    /// The floor to journal before the watermark is committed, so that no rewind gets below it unnoticed.
    pub fn next_floor(&mut self) -> Floor {
        self.floor.raise(self.watermark.offset());
        let reached = self
            .end_ahead
            .take_if(|end| end.offset <= self.floor.offset);
        self.floor.seen_end = reached.unwrap_or(self.floor.seen_end);
        self.floor.clone()
    }

    pub(super) fn answered_before(&self, offset: u64) -> bool {
        self.inherited.forbids(offset)
    }

    /// Whether its dead letter, if it has one, is known to be out.
    pub(super) fn finished_before(&self, offset: u64) -> bool {
        offset < self.inherited.offset
    }

    pub(super) fn arrival_ms(&self, offset: u64, stamp: Stamp, now_ms: u64) -> u64 {
        let ahead = self.end_ahead.filter(|end| end.offset <= offset);
        (ahead.unwrap_or(self.floor.seen_end)).arrival_ms(offset, stamp, now_ms)
    }

    /// A worker that was frozen or cut off may have lost the partition without knowing it yet.
    pub(super) fn may_have_a_successor(&self, moment: (u64, Option<u64>)) -> bool {
        self.looked_in != moment
    }

    /// Learns what other workers had answered by then.
    pub(super) fn learn(&mut self, stored: Option<Seen<Floor>>, moment: (u64, Option<u64>)) {
        if let Some(stored) = stored {
            self.inherited = stored.value.merged(&self.inherited);
        }
        self.looked_in = moment;
    }

    pub(super) fn refuse(&mut self, offset: u64) {
        self.floor.refused.insert(offset);
    }
}
