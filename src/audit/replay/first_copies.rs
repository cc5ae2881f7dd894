//! The keys that an earlier record of this replay would claim.

use foldhash::HashMap;

use crate::payment::Command;

/// That many take about 280 MiB.
pub const MOST_KEYS: u64 = 12_000_000;

/// Keeps 104 bits of each key's id and 32 of its fingerprint. Both are hashes already.
pub struct FirstCopies {
    /// Chosen by one byte of the id. A single table would need half as much again while it grows.
    tables: Vec<HashMap<[u8; 12], [u8; 4]>>,
    room: u64,
    /// How often there was no room.
    pub passed_over: u64,
}

impl FirstCopies {
    pub fn with_room_for(keys: u64) -> Self {
        Self {
            tables: vec![HashMap::default(); 256],
            room: keys,
            passed_over: 0,
        }
    }

    /// Whether the key's first copy was the same payment, if there was one.
    pub fn agrees_with(&self, command: &Command) -> Option<bool> {
        let (table, id, fingerprint) = abridged(command);
        Some(*self.tables[table].get(&id)? == fingerprint)
    }

    pub fn add(&mut self, command: &Command) {
        if self.room == 0 {
            self.passed_over += 1;
            return;
        }
        self.room -= 1;
        let (table, id, fingerprint) = abridged(command);
        self.tables[table].insert(id, fingerprint);
    }
}

/// Leaves out the bytes of the id that hold a UUID's version and variant.
fn abridged(command: &Command) -> (usize, [u8; 12], [u8; 4]) {
    let id = command.id.0;
    (
        id[7].into(),
        std::array::from_fn(|index| id[if index < 6 { index } else { index + 4 }]),
        std::array::from_fn(|index| command.fingerprint.0[index]),
    )
}
