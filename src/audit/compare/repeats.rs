//! Remembers which references came more than once, in a few bits each. Most come once, and need no more work.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};

/// It may take a reference for repeated that is not, and never the reverse.
pub struct Repeats {
    once: Bits,
    /// Few of these are set, so they can be few enough to stay in the processor's cache.
    again: Bits,
    hasher: foldhash::quality::RandomState,
}

struct Bits(Vec<AtomicU64>);

impl Bits {
    fn new(count: u64) -> Self {
        Self((0..=count / 64).map(|_| AtomicU64::new(0)).collect())
    }

    fn slot(&self, hash: u64) -> (&AtomicU64, u64) {
        let word = &self.0[(hash / 64) as usize % self.0.len()];
        (word, 1 << (hash % 64))
    }

    fn has(&self, hash: u64) -> bool {
        let (word, bit) = self.slot(hash);
        word.load(Ordering::Relaxed) & bit != 0
    }

    /// Returns whether it was set before.
    fn set(&self, hash: u64) -> bool {
        let (word, bit) = self.slot(hash);
        word.fetch_or(bit, Ordering::Relaxed) & bit != 0
    }
}

impl Repeats {
    pub(super) fn new(expected_facts: u64) -> Self {
        Self {
            once: Bits::new(expected_facts * 4),
            again: Bits::new(expected_facts / 4),
            hasher: Default::default(),
        }
    }

    pub(super) fn hash(&self, account: &str, reference: &str) -> u64 {
        self.hasher.hash_one((account, reference))
    }

    /// Takes many at once, since each by itself would hold the thread up for a fetch from memory.
    pub(super) fn note(&self, hashes: &[u64]) {
        for &hash in hashes {
            if self.once.set(hash) {
                self.again.set(hash);
            }
        }
    }

    pub fn may_have(&self, account: &str, reference: &str) -> bool {
        self.again.has(self.hash(account, reference))
    }
}
