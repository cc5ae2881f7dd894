//! Keeps deliveries with one record key in order, while others pass them.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

#[derive(Default)]
pub struct Lanes {
    /// For each record key that has a delivery under way, the tasks that wait behind it.
    lanes: HashMap<u64, VecDeque<u64>>,
    pub waiting: usize,
}

impl Lanes {
    /// Whether the task may start now.
    pub fn enter(&mut self, lane: Option<u64>, task: u64) -> bool {
        let Some(lane) = lane else { return true };
        let is_first = match self.lanes.entry(lane) {
            Entry::Occupied(mut lane) => {
                lane.get_mut().push_back(task);
                false
            }
            Entry::Vacant(lane) => lane.insert(VecDeque::new()).is_empty(),
        };
        self.waiting += usize::from(!is_first);
        is_first
    }

    /// The task that may start now that the one before it has finished.
    pub fn leave(&mut self, lane: u64) -> Option<u64> {
        let Entry::Occupied(mut lane) = self.lanes.entry(lane) else {
            return None;
        };
        let next = lane.get_mut().pop_front();
        match next {
            Some(_) => self.waiting -= 1,
            None => drop(lane.remove()),
        }
        next
    }
}
