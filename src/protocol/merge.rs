//! Which of two records of a key stands, and what a run of journal entries comes to.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::{Doubt, PendingReply, Record, State};
use crate::payment::KeyId;

/// Within one life of a key the first final wins. Otherwise the higher version does. Whichever wins,
/// a life never forgets who waits for its final.
pub fn merge(earlier: Record, later: Record) -> Record {
    let same_life = earlier.version.born_ms == later.version.born_ms;
    match (&earlier.state, &later.state) {
        (State::Final(first), State::Final(second)) if same_life => match &second.pending_reply {
            PendingReply::Sent
                if first.pending_reply != PendingReply::Sent
                    || second.aging_after_ms > first.aging_after_ms =>
            {
                later
            }
            PendingReply::Unsent(_) => with_pending_reply(earlier, || second.pending_reply.clone()),
            _ => earlier,
        },
        (State::Final(_), State::Open(open)) if same_life => {
            with_pending_reply(earlier, || open.pending_reply())
        }
        (State::Open(open), State::Final(_)) if same_life => {
            with_pending_reply(later, || open.pending_reply())
        }
        // Nothing ran, so there is no reason to forget what did, even in an earlier life.
        (State::Released, State::Final(_)) => later,
        (State::Final(_), State::Released) => earlier,
        _ if rank(&later) > rank(&earlier) => keeping_the_command(later, earlier),
        _ => keeping_the_command(earlier, later),
    }
}

/// A takeover by someone with no delivery may outrank a parked key that it never saw.
fn keeping_the_command(mut winner: Record, loser: Record) -> Record {
    if winner.version.born_ms == loser.version.born_ms
        && let (State::Open(open), State::Open(lost)) = (&mut winner.state, loser.state)
        && let (Some(doubt), Some(lost)) = (&mut open.doubt, lost.doubt)
        && doubt.saved.is_none()
        && lost.saved.is_some()
    {
        **doubt = Doubt {
            // No one entry has this record, so it must be parked again before anyone is told of it.
            parked: false,
            last_send_ms: doubt.last_send_ms.max(lost.last_send_ms),
            ..*lost
        };
    }
    winner
}

/// On a tie, whatever lets less happen wins: a takeover, then a parked key, then a release.
fn rank(record: &Record) -> impl Ord {
    let is_held = record.holder().is_some();
    (record.version, is_held, record.open().is_some())
}

fn with_pending_reply(mut record: Record, pending_reply: impl FnOnce() -> PendingReply) -> Record {
    if let State::Final(settled) = &mut record.state
        && settled.pending_reply == PendingReply::None
    {
        settled.pending_reply = pending_reply();
    }
    record
}

/// Merges a journal partition as it is read. A key that went straight from claim to final is
/// handed back at once, so memory follows the keys that are or were in doubt, not the journal.
#[derive(Default)]
pub struct Fold {
    kept: HashMap<KeyId, Record>,
}

impl Fold {
    /// Returns a record to merge into the store now.
    pub fn add(&mut self, id: KeyId, record: Record) -> Option<Record> {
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

    /// The rest, in order of id, to merge into the store at the end.
    pub fn finish(self) -> Vec<(KeyId, Record)> {
        let mut rest: Vec<_> = self.kept.into_iter().collect();
        rest.sort_unstable_by_key(|(id, _)| *id);
        rest
    }
}
