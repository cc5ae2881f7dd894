//! Which files have the row of a payment that an open key acts on.
//!
//! A gateway may show a capture or a refund only by changing that row, however old it is.

use foldhash::HashSet;

use super::follow_ups::{acted_on, names_as_parent};
use super::{Group, KeyHistory};

#[derive(Default)]
pub(super) struct Parents(HashSet<(Group, u32)>);

impl Parents {
    /// `wanted` has what the open keys act on.
    pub fn note(&mut self, history: &KeyHistory<'_>, wanted: &HashSet<Group>) {
        if wanted.is_empty() {
            return;
        }
        for name in names_as_parent(history).filter(|name| wanted.contains(name)) {
            let rows = history.own.rows().filter(|row| !row.is_refund());
            self.0.extend(rows.map(|row| (name, row.file)));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn is_in(&self, file: u32, history: &KeyHistory<'_>) -> bool {
        acted_on(history).is_some_and(|name| self.0.contains(&(name, file)))
    }
}
