//! Remembers which references came more than once, in a few bits each. Most come once, and need no more work.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};

/// It may take a reference for repeated that is not, and never the reverse.
pub struct Repeats {
    /// Each pair of bits says whether its slot was hit once, and again.
    words: Vec<AtomicU64>,
    hasher: foldhash::quality::RandomState,
}

impl Repeats {
    pub(super) fn new(expected_facts: u64) -> Self {
        Self {
            words: (0..=expected_facts / 8)
                .map(|_| AtomicU64::new(0))
                .collect(),
            hasher: Default::default(),
        }
    }

    fn slot(&self, account: &str, reference: &str) -> (&AtomicU64, u64) {
        let hash = self.hasher.hash_one((account, reference));
        let word = &self.words[(hash >> 5) as usize % self.words.len()];
        (word, 1 << (hash % 32 * 2))
    }

    pub(super) fn note(&self, account: &str, reference: &str) {
        let (word, once) = self.slot(account, reference);
        if word.fetch_or(once, Ordering::Relaxed) & once != 0 {
            word.fetch_or(once << 1, Ordering::Relaxed);
        }
    }

    pub fn may_have(&self, account: &str, reference: &str) -> bool {
        let (word, once) = self.slot(account, reference);
        word.load(Ordering::Relaxed) & (once << 1) != 0
    }
}
