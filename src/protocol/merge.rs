//! Which of two records of a key stands.

use super::{PendingReply, Record, Stage, State};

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
        && let was_set_aside = lost.is_set_aside()
        && let (Some(doubt), Some(lost)) = (&mut open.doubt, lost.doubt)
        && doubt.saved.is_none()
        && lost.saved.is_some()
    {
        // No one entry has this record, so it must be parked again before anyone is told of it.
        (doubt.saved, doubt.stage) = (lost.saved, Stage::Unparked);
        doubt.last_send_ms = doubt.last_send_ms.max(lost.last_send_ms);
        if !was_set_aside {
            doubt.outcome = lost.outcome;
        }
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
