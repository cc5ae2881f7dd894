//! Counts charges and duplicates over time, in steps that widen as the stretch grows.

use std::collections::BTreeMap;

use crate::audit::report::{self, Point, Timeline};

const MOST_POINTS: u64 = 100;
/// In seconds. Each is a multiple of the one before, so steps merge exactly.
const STEPS: [u64; 14] = [
    1,
    5,
    10,
    30,
    60,
    300,
    600,
    1800,
    3600,
    21_600,
    86_400,
    604_800,
    31_449_600,
    3_144_960_000,
];

#[derive(Default)]
pub struct Counter {
    step: usize,
    /// Charges and duplicates, by the second in which their step begins.
    counts: BTreeMap<u64, (u64, u64)>,
}

impl Counter {
    pub fn add(&mut self, at_ms: u64, charges: u64, duplicates: u64) {
        if at_ms == 0 {
            return;
        }
        let second = report::timestamp(at_ms).as_second().unsigned_abs();
        let known = self.counts.len();
        let start = second - second % STEPS[self.step];
        let counts = self.counts.entry(start).or_default();
        *counts = (counts.0 + charges, counts.1 + duplicates);
        if self.counts.len() > known && self.points() > MOST_POINTS && self.step + 1 < STEPS.len() {
            let fine = std::mem::take(self);
            self.step = fine.step + 1;
            self.merge(fine);
        }
    }

    fn points(&self) -> u64 {
        let ends = (self.counts.keys().next()).zip(self.counts.keys().next_back());
        ends.map_or(0, |(first, last)| (last - first) / STEPS[self.step] + 1)
    }

    /// The result has the wider step of the two.
    pub fn merge(&mut self, mut other: Self) {
        if self.step < other.step {
            std::mem::swap(self, &mut other);
        }
        for (second, (charges, duplicates)) in other.counts {
            self.add((second * 1000).max(1), charges, duplicates);
        }
    }

    pub fn finish(self) -> Timeline {
        let step_seconds = STEPS[self.step];
        let first = self.counts.keys().next().copied().unwrap_or(0);
        let point = |index| {
            let second = first + index * step_seconds;
            let (charges, duplicates) = self.counts.get(&second).copied().unwrap_or_default();
            Point {
                from: report::timestamp(second * 1000),
                charges,
                duplicates,
            }
        };
        Timeline {
            step_seconds,
            points: (0..self.points()).map(point).collect(),
        }
    }
}
