//! payonce's own records, as facts.

use crate::audit::proof::{Asked, Delivered, Journalled, Seen};
use crate::payment::{Command, Fingerprint, Kind, Source, Status, Subject};
use crate::protocol::{Record, State};

/// `None` for a key that was released.
pub fn journalled(record: &Record) -> Option<Journalled<'_>> {
    let born_ms = record.version.born_ms;
    let (outcome, until_ms) = match &record.state {
        State::Released => return None,
        State::Open(open) => (
            open.doubt.as_ref().map(|it| &it.outcome),
            open.last_send_ms(),
        ),
        State::Final(settled) => (
            Some(&settled.outcome),
            born_ms.saturating_add(settled.aging_after_ms),
        ),
    };
    Some(Journalled {
        born_ms,
        until_ms,
        fingerprint: record.fingerprint,
        status: outcome.map_or(Status::Unknown, |outcome| outcome.status),
        payment_id: outcome.and_then(|outcome| outcome.payment_id.as_deref()),
    })
}

pub fn asked(subject: &Subject, fingerprint: Fingerprint) -> Asked<'static> {
    Asked {
        fingerprint,
        kind: subject.kind,
        money: subject.money,
        reference: None,
        target: None,
    }
}

/// A command that is known from the journal or the store.
pub fn recorded<'a>(subject: &'a Subject, asked: Asked<'a>, seen: Seen) -> Delivered<'a> {
    Delivered {
        source: Source::NOWHERE,
        arrived_ms: 0,
        seen,
        account: Some(&subject.account),
        key: Some(&subject.key),
        asked: Some(asked),
    }
}

/// The payment that a command acts on.
pub fn target(subject: &Subject, body: &[u8]) -> Option<String> {
    let acts_on_one = matches!(subject.kind, Kind::Capture | Kind::Cancel | Kind::Refund);
    acts_on_one.then(|| Command::text_in(body, "payment_id"))?
}
