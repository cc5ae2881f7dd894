//! The lowest unfinished offset of a partition whose records finish in any order.

use std::collections::VecDeque;

pub struct Watermark {
    /// Offsets in order, from the lowest unfinished one, each with whether it has finished.
    window: VecDeque<(u64, bool)>,
    passed: u64,
    next_offset: u64,
}

/// A record's place in the window. Offsets have gaps, so they cannot serve as one.
#[derive(Clone, Copy, Debug)]
pub struct Ticket(u64);

impl Watermark {
    pub fn new(next_offset: u64) -> Self {
        Self {
            window: VecDeque::new(),
            passed: 0,
            next_offset,
        }
    }

    pub fn begin(&mut self, offset: u64) -> Ticket {
        let ticket = Ticket(self.passed + self.window.len() as u64);
        self.window.push_back((offset, false));
        self.advance(offset + 1);
        ticket
    }

    /// Says that no record before this offset is still to begin.
    pub fn advance(&mut self, next_offset: u64) {
        self.next_offset = self.next_offset.max(next_offset);
    }

    pub fn finish(&mut self, ticket: Ticket) {
        self.window[(ticket.0 - self.passed) as usize].1 = true;
        while self.window.pop_front_if(|(_, done)| *done).is_some() {
            self.passed += 1;
        }
    }

    /// The offset to commit.
    pub fn offset(&self) -> u64 {
        self.window.front().map_or(self.next_offset, |it| it.0)
    }

    /// The first offset that has not begun.
    pub fn next_offset(&self) -> u64 {
        self.next_offset
    }

    /// How many records, finished or not, a crash would deliver again.
    pub fn span(&self) -> usize {
        self.window.len()
    }
}
