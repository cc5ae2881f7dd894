//! What a run of journal entries comes to.

use std::collections::hash_map::Entry;

use bytes::Bytes;
use foldhash::HashMap;

use super::{PendingReply, Record, SavedCommand, State, merge};
use crate::payment::KeyId;

/// Once this many bytes of commands have been kept, the bodies of later ones are left in the journal.
const MOST_BODY_BYTES: usize = 32 << 20;
/// No canonical body begins so.
const STAND_IN: &str = " ";

/// Merges a journal partition as it is read. A key that went straight from claim to final is
/// handed back at once, so memory follows the keys that are or were in doubt, not the journal.
#[derive(Default)]
pub struct Fold {
    kept: HashMap<KeyId, Record>,
    /// How many more bytes of bodies it keeps, if there is a limit.
    room_bytes: Option<usize>,
}

/// Records that lack their command's body, until the journal is read again.
pub struct Shortened(HashMap<KeyId, Record>);

impl Fold {
    /// Its caller must also [`Self::take_shortened`].
    pub fn bounded() -> Self {
        Self {
            room_bytes: Some(MOST_BODY_BYTES),
            ..Self::default()
        }
    }

    /// Returns a record to merge into the store now.
    pub fn add(&mut self, id: KeyId, mut record: Record) -> Option<Record> {
        if let Some((saved, room_bytes)) = saved_in(&mut record).zip(self.room_bytes.as_mut()) {
            *room_bytes = room_bytes.saturating_sub(saved.body.len());
            if *room_bytes == 0 {
                // A merge needs only the reference.
                let kept = serde_json::json!({ "reference": saved.reference() });
                saved.body = format!("{STAND_IN}{kept}").into();
            }
        }
        let (merged, outlived) = match self.kept.entry(id) {
            Entry::Vacant(_) => (record, None),
            Entry::Occupied(kept) => {
                let earlier = kept.remove();
                // The new life may yet end in a release, and then the old final stands.
                let is_outlived = earlier.as_final().is_some()
                    && earlier.version.born_ms != record.version.born_ms;
                let outlived = is_outlived.then(|| earlier.clone());
                (merge(earlier, record), outlived)
            }
        };
        if (merged.as_final()).is_some_and(|it| it.pending_reply == PendingReply::None) {
            return Some(merged);
        }
        self.kept.insert(id, merged);
        outlived
    }

    pub fn take_shortened(&mut self) -> Shortened {
        let is_short = |saved: &mut SavedCommand| saved.body.starts_with(STAND_IN.as_bytes());
        let shortened = self
            .kept
            .extract_if(|_, record| saved_in(record).is_some_and(is_short));
        Shortened(shortened.collect())
    }

    /// The rest, in order of id, to merge into the store at the end.
    pub fn finish(self) -> Vec<(KeyId, Record)> {
        let mut rest: Vec<_> = self.kept.into_iter().collect();
        rest.sort_unstable_by_key(|(id, _)| *id);
        rest
    }
}

impl Shortened {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The whole record, if this entry has the body that it lacks. Equal fingerprints mean equal bodies.
    pub fn complete(&mut self, entry: &super::Entry<'_>) -> Option<(KeyId, Record)> {
        let super::Entry::Key { id, record, .. } = entry else {
            return None;
        };
        let body: &Bytes = &record.open()?.saved_command()?.body;
        self.0
            .get(id)
            .filter(|it| it.fingerprint == record.fingerprint)?;
        let mut whole = self.0.remove(id)?;
        saved_in(&mut whole)?.body = body.clone();
        Some((*id, whole))
    }
}

fn saved_in(record: &mut Record) -> Option<&mut SavedCommand> {
    match &mut record.state {
        State::Open(open) => open.doubt.as_mut()?.saved.as_mut(),
        _ => None,
    }
}
