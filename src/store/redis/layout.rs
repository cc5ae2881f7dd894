//! The names of the keys in Redis. Changing any of them loses what is stored, and forces a rebuild.

use crate::store::Slot;

/// Each hashes to the middle of its sixteenth of a Cluster's hash slots.
const CLUSTER_TAGS: [&str; 16] = [
    "u0", "qp", "dj", "wz", "d2", "pv", "uh", "iy", "ly", "h9", "uv", "q6", "9s", "qn", "dt", "ha",
];

/// Keys that one script can reach together.
pub struct Shard {
    /// Followed by its 16 bytes, this is the name of a slot.
    pub prefix: String,
    /// The hash that holds the marker and the lasting values, so that they are lost only together.
    pub hash: String,
}

impl Shard {
    pub fn all(name: &str, clustered: bool) -> Vec<Self> {
        let with_prefix = |prefix: String| Self {
            hash: format!("{prefix}lasting"),
            prefix,
        };
        if clustered {
            Vec::from(CLUSTER_TAGS.map(|tag| with_prefix(format!("{name}:{{{tag}}}"))))
        } else {
            vec![with_prefix(format!("{name}:"))]
        }
    }

    pub fn lock(&self) -> String {
        format!("{}lock", self.prefix)
    }

    /// Nothing, for the fields of the marker.
    pub fn slot_of(&self, field: &[u8]) -> Option<Slot> {
        field.strip_prefix(self.prefix.as_bytes())?.try_into().ok()
    }
}

pub fn shard_index(slot: &Slot, shard_count: usize) -> usize {
    usize::from(slot[15]) % shard_count
}
