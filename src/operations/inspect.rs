//! `payonce inspect`: one key's state and history. It only reads.

use std::time::Duration;

use anyhow::ensure;
use jiff::Timestamp;
use serde::Serialize;
use tokio::time::timeout;

use super::Servers;
use super::wording::{Payment, describe};
use crate::audit::report::timestamp;
use crate::kafka::{Delivery, Topic};
use crate::keys::read_journal;
use crate::payment::{KeyId, Mapping, Outcome, Source, Status};
use crate::protocol::{Entry, Epoch, Note, PendingReply, Record, State, merge};

/// A record is dated by Redis's clock, and the journal by Kafka's.
pub const CLOCK_MARGIN_MS: u64 = 10 * 60 * 1000;
/// Tried first. If it proves too little, the margin above is used.
const USUAL_SKEW_MS: u64 = 500;
/// The state matters more than the reference, and must not wait long for it.
const COMMAND_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Serialize)]
pub struct Report {
    pub gateway_key: String,
    #[serde(flatten)]
    pub payment: Payment,
    pub reference: Option<String>,
    pub state: &'static str,
    #[serde(flatten)]
    pub said: Said,
    pub expires_at: Option<Timestamp>,
    pub redis_trusted: bool,
    pub history: Vec<Event>,
}

#[derive(Serialize)]
pub struct Event {
    pub at: Option<Timestamp>,
    pub event: &'static str,
    #[serde(flatten)]
    pub said: Said,
    pub source: Option<Source>,
    pub by: Option<String>,
    pub why: Option<String>,
}

/// An outcome, under the names that a reply gives its parts.
#[derive(Serialize)]
pub struct Said {
    pub status: Option<Status>,
    pub payment_id: Option<String>,
    pub reason: Option<String>,
    #[serde(skip)]
    pub text: Option<String>,
}

struct Change {
    at_ms: Option<u64>,
    record: Record,
    note: Note<'static>,
}

/// With `all`, the history has earlier uses of the key too.
pub async fn inspect(
    servers: &Servers,
    mapping: &Mapping,
    id: KeyId,
    all: bool,
) -> anyhow::Result<Report> {
    let current = servers.current().await?;
    let peeked = servers.peek::<Record>(&current, id.0).await;
    if let Err(cause) = &peeked {
        eprintln!("payonce: Redis is not trusted, so this is from the journal alone: {cause:#}");
    }
    let redis_trusted = peeked.is_ok();
    let (stored, now_ms) =
        peeked.unwrap_or_else(|_| (None, Timestamp::now().as_millisecond().unsigned_abs()));
    let life = stored.as_ref().filter(|_| !all);
    let changes = read_history(servers, &current.epoch, id, life).await?;

    // Either may be a step ahead of the other.
    let journalled = changes.iter().map(|change| change.record.clone());
    let record = journalled.chain(stored).reduce(merge);
    let delivered = changes.iter().rev().find_map(|change| match &change.note {
        Note::Delivery { subject, .. } => Some(&**subject),
        Note::Import { subject, .. } => Some(&**subject),
        _ => None,
    });
    let parked = (record.as_ref()).and_then(|record| record.open()?.saved_command());
    let expires_ms = (record.as_ref()).and_then(|record| record.expires_ms(current.epoch.windows));
    let reference = match &record {
        Some(record) => find_reference(servers, mapping, record, &changes).await,
        None => None,
    };
    Ok(Report {
        gateway_key: id.to_string(),
        payment: Payment::of(parked.map(|saved| &saved.subject).or(delivered)),
        reference,
        state: match record.as_ref().map(|record| &record.state) {
            None => "absent",
            Some(_) if expires_ms.is_some_and(|ms| ms <= now_ms) => "expired",
            Some(State::Released) => "released",
            Some(State::Open(open)) if open.is_first_try() => "claimed",
            Some(State::Open(open)) if open.is_set_aside() => "waiting",
            Some(State::Open(_)) => "parked",
            Some(State::Final(_)) => "final",
        },
        said: Said::of(record.as_ref().and_then(outcome_of)),
        expires_at: expires_ms.map(timestamp),
        redis_trusted,
        history: events(&changes),
    })
}

/// Only a key that was in doubt holds its command. For any other, the journal says where Kafka has it.
async fn find_reference(
    servers: &Servers,
    mapping: &Mapping,
    record: &Record,
    changes: &[Change],
) -> Option<String> {
    // An earlier use of the key may have been another payment.
    let mut its = (changes.iter().rev()).filter(|it| it.record.fingerprint == record.fingerprint);
    let mut records = std::iter::once(record).chain(its.clone().map(|change| &change.record));
    if let Some(saved) = records.find_map(|record| record.open()?.saved_command()) {
        return saved.reference();
    }
    let Source { partition, offset } = its.find_map(|change| match change.note {
        Note::Delivery { source, .. } => Some(source),
        _ => None,
    })?;
    let read = async {
        let mut reader = (servers.logs()).read(Topic::Commands, partition, offset..offset + 1);
        let delivery = reader.next().await.ok()??.pop()?;
        let command = mapping.read(&delivery.message).ok();
        // The topic may have been created again, or the mapping changed.
        command.filter(|command| command.fingerprint == record.fingerprint)
    };
    let command = timeout(COMMAND_PATIENCE, read).await.ok().flatten();
    if command.is_none() {
        eprintln!(
            "note: no reference is shown, as the command can no longer be read at {partition}/{offset}"
        );
    }
    command?.reference
}

/// The changes of the stored record's life, or with no record, all of the key's.
async fn read_history(
    servers: &Servers,
    epoch: &Epoch,
    id: KeyId,
    stored: Option<&Record>,
) -> anyhow::Result<Vec<Change>> {
    let Some(record) = stored else {
        return read_changes(servers, epoch, id, (None, None)).await;
    };
    let born_ms = record.version.born_ms;
    // A key that went straight from claim to final has two entries, and its record dates both.
    if let Some(settled) = record.as_final()
        && settled.pending_reply == PendingReply::None
        && record.version.sequence == 0
    {
        let settled_ms = born_ms.saturating_add(settled.aging_after_ms);
        let since_ms = born_ms.saturating_sub(USUAL_SKEW_MS);
        let until_ms = settled_ms.saturating_add(USUAL_SKEW_MS);
        let changes = read_changes(servers, epoch, id, (Some(since_ms), Some(until_ms))).await?;
        if let [claim, last] = &changes[..]
            && claim.record.open().is_some()
            && last.record == *record
        {
            return Ok(changes);
        }
    }
    let since_ms = born_ms.saturating_sub(CLOCK_MARGIN_MS);
    read_changes(servers, epoch, id, (Some(since_ms), None)).await
}

async fn read_changes(
    servers: &Servers,
    epoch: &Epoch,
    key: KeyId,
    period: PeriodMs,
) -> anyhow::Result<Vec<Change>> {
    let mut changes = Vec::new();
    let keep_if_its = |journalled: &Delivery, entry| match entry {
        Entry::Key { id, record, note } if id == key => changes.push(Change {
            at_ms: journalled.stamp.ms(),
            record: record.into_owned(),
            note,
        }),
        _ => {}
    };
    let partition = epoch.partition_of_key(key);
    read_entries(servers, epoch, partition, period, keep_if_its).await?;
    Ok(changes)
}

/// From when and until when. Either end may be open.
type PeriodMs = (Option<u64>, Option<u64>);

pub async fn read_entries(
    servers: &Servers,
    epoch: &Epoch,
    partition: u32,
    (since_ms, until_ms): PeriodMs,
    mut visit: impl FnMut(&Delivery, Entry<'static>),
) -> anyhow::Result<()> {
    let logs = servers.logs();
    ensure!(
        servers.describe(Topic::Journal).await?.id == epoch.journal_id,
        "the journal {} was deleted and created again, so the history is lost",
        logs.name(Topic::Journal)
    );
    let offset_at = async |ms| {
        anyhow::Ok(servers.admin.offsets_at(Topic::Journal, ms).await?[partition as usize])
    };
    let start = match since_ms {
        Some(ms) => offset_at(ms).await?,
        None => logs.start(Topic::Journal, partition).await?,
    };
    let start = start.max(epoch.journal_from[partition as usize]);
    let end = match until_ms {
        Some(ms) => offset_at(ms).await?,
        None => logs.end(Topic::Journal, partition).await?,
    };
    let mut reader = read_journal(logs, epoch, partition, start.min(end)..end);
    while reader.visit(&mut visit).await? {}
    Ok(())
}

fn outcome_of(record: &Record) -> Option<&Outcome> {
    match &record.state {
        State::Open(open) => open.doubt.as_ref().map(|doubt| &doubt.outcome),
        State::Released => None,
        State::Final(settled) => Some(&settled.outcome),
    }
}

impl Said {
    fn of(outcome: Option<&Outcome>) -> Self {
        Self {
            status: outcome.map(|outcome| outcome.status),
            payment_id: outcome.and_then(|outcome| outcome.payment_id.clone()),
            reason: outcome.and_then(|outcome| outcome.reason.clone()),
            text: outcome.map(describe),
        }
    }
}

fn events(changes: &[Change]) -> Vec<Event> {
    let mut settled_lives = std::collections::BTreeSet::new();
    let event = |change: &Change| {
        let record = &change.record;
        let (event, outcome) = match &record.state {
            _ if matches!(change.note, Note::Import { .. }) => ("imported", None),
            State::Open(open) if open.is_first_try() => ("claimed", None),
            State::Open(open) if open.holder.is_some() => ("taken over", None),
            State::Open(open) if open.is_set_aside() => ("waiting", outcome_of(record)),
            State::Open(_) => ("parked", outcome_of(record)),
            State::Released => ("released", None),
            State::Final(settled) if settled.pending_reply == PendingReply::Sent => {
                ("replied", None)
            }
            State::Final(settled) => match settled_lives.insert(record.version.born_ms) {
                true => ("settled", Some(&settled.outcome)),
                false => ("late answer", Some(&settled.outcome)),
            },
        };
        let (source, by, why) = match &change.note {
            Note::None => (None, None, None),
            Note::Delivery { source, .. } => (Some(*source), None, None),
            Note::Operator { who, reason } | Note::Import { who, reason, .. } => {
                (None, Some(who.clone()), Some(reason.clone()))
            }
        };
        Event {
            at: change.at_ms.map(timestamp),
            event,
            said: Said::of(outcome),
            source,
            by,
            why,
        }
    };
    changes.iter().map(event).collect()
}
