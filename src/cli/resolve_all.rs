//! `payonce resolve --ledger`: settles every open key that a ledger speaks for.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::Exit;
use super::report::{self, Payment, cell, describe, table};
use super::wiring::Wiring;
use crate::audit::AuditError;
use crate::audit::evidence::{Evidence, Obstacle, OpenKey, Proof, Terms};
use crate::audit::ledger::{Ledger, LedgerOptions};
use crate::config::{Misconfigured, Settings};
use crate::input::time;
use crate::payment::{KeyId, Status};
use crate::protocol::{Record, millis};
use crate::store::{Effect, MAX_BATCH, Operation};
use crate::worker::operator::{Decision, Finding, Operator, Resolution};

/// Keys that are settled together share their writes, and their reads of the journal.
const KEYS_AT_ONCE: usize = 8192;
const STRIPE_MARGIN_MS: u64 = 60_000;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Settle all open keys by the gateway's ledger, as JSON Lines or CSV. Give several files if need be
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "stripe_ledger")]
    ledger: Vec<PathBuf>,
    /// Say what the ledger would settle, and change nothing
    #[arg(long, conflicts_with = "idempotency_key")]
    dry_run: bool,
    /// When the ledger's period begins, if not at its first row
    #[arg(long, value_name = "TIME", value_parser = time::parse_ms, conflicts_with = "idempotency_key")]
    ledger_from: Option<u64>,
    /// When the ledger's period ends, if not at its last row
    #[arg(long, value_name = "TIME", value_parser = time::parse_ms, conflicts_with = "idempotency_key")]
    ledger_to: Option<u64>,
    #[command(flatten)]
    ledger_options: LedgerOptions,
}

/// What both forms of `resolve` are told.
pub struct Word {
    pub not_charged: bool,
    pub who: String,
    pub reason: Option<String>,
    pub json: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    dry_run: bool,
    settled: usize,
    left: usize,
    keys: Vec<Line<'a>>,
}

#[derive(Serialize)]
struct Line<'a> {
    idempotency_key: Option<&'a str>,
    account: Option<&'a str>,
    gateway_key: String,
    #[serde(flatten)]
    payment: Payment,
    /// `settled`, `left`, `already_final` or `changed`.
    result: &'static str,
    status: Option<Status>,
    payment_id: Option<String>,
    cause: Option<Obstacle>,
    detail: Option<String>,
}

pub async fn execute(
    arguments: Arguments,
    word: Word,
    settings: &Settings,
) -> anyhow::Result<Exit> {
    if arguments.ledger.is_empty() && !arguments.ledger_options.stripe_ledger {
        Err(Misconfigured("give a KEY, or --ledger FILE".into()))?;
    }
    if word.reason.is_none() && !arguments.dry_run {
        Err(Misconfigured("give a --reason, or --dry-run".into()))?;
    }
    let wiring = Wiring::new(settings)?;
    let (keys, now_ms) = wiring
        .open_keys(|id, record, _| OpenKey::of(id, record))
        .await?;
    let lands_within = settings.gateway.lands_within;
    let mut terms = Terms {
        lacking_is_not_charged: word.not_charged,
        lands_within_ms: millis(lands_within),
        now_ms,
        from_ms: arguments.ledger_from,
        to_ms: arguments.ledger_to,
    };
    let ledger = open_ledger(&arguments, &keys, &mut terms, settings).await?;
    let mut evidence = Evidence::gather(&keys, &ledger).map_err(AuditError::from)?;
    let have_records = have_records(&wiring, evidence.strangers()).await?;
    evidence.vouch_for_strangers(&have_records);
    let judged = (keys.iter().enumerate()).map(|(place, key)| (key, evidence.judge(place, &terms)));
    let lines: Vec<_> = if arguments.dry_run {
        judged.map(|(key, proof)| Line::of(key, &proof)).collect()
    } else {
        let books = wiring.books();
        books.keep();
        let operator = Operator::new(books, wiring.cluster.publisher()?);
        let progress = report::progress_bar("resolving", keys.len() as u64)?;
        let settling = stream::iter(judged)
            .map(|(key, proof)| settle(&operator, key, proof, &word, lands_within))
            .buffer_unordered(KEYS_AT_ONCE)
            .inspect(|_| progress.inc(1));
        let settled = wiring.patiently(async { Ok(settling.collect().await) });
        (settled.await)
            .context("some keys may be settled already, and it is safe to run this again")?
    };
    let report = Report::new(lines, arguments.dry_run);
    report::print(&report, word.json, for_people)?;
    Ok(match report.left {
        0 => Exit::Fine,
        _ => Exit::Failed,
    })
}

async fn have_records(
    wiring: &Wiring,
    ids: impl Iterator<Item = KeyId>,
) -> anyhow::Result<Vec<bool>> {
    let marker = wiring.current().await?.marker();
    let reads: Vec<_> = ids.map(|id| Operation::Read(id.0)).collect();
    let mut have_records = Vec::with_capacity(reads.len());
    for batch in reads.chunks(MAX_BATCH) {
        let effects = wiring.backends.store.apply(marker, batch).await?.effects;
        have_records.extend(effects.iter().map(|effect| *effect != Effect::Found(None)));
    }
    Ok(have_records)
}

async fn open_ledger(
    arguments: &Arguments,
    keys: &[OpenKey],
    terms: &mut Terms,
    settings: &Settings,
) -> Result<Ledger, AuditError> {
    let options = &arguments.ledger_options;
    if !options.stripe_ledger {
        return Ok(Ledger::open(&arguments.ledger, options)?);
    }
    let oldest_ms = keys.iter().map(|key| key.born_ms).min();
    let needed_from_ms = (oldest_ms.unwrap_or(terms.now_ms)).saturating_sub(STRIPE_MARGIN_MS);
    let period = (terms.from_ms.or(Some(needed_from_ms)), terms.to_ms);
    (terms.from_ms, terms.to_ms) = (period.0, period.1.or(Some(terms.now_ms)));
    Ledger::of_stripe(settings, period, options, terms.now_ms).await
}

async fn settle<'a>(
    operator: &Operator,
    key: &'a OpenKey,
    proof: Result<Proof, Obstacle>,
    word: &Word,
    lands_within: Duration,
) -> Line<'a> {
    let line = Line::of(key, &proof);
    let (finding, sent_by_ms) = match proof {
        Ok(Proof::Charged { payment_id }) => (Finding::Charged { payment_id }, u64::MAX),
        // The ledger says nothing of a call that was made after the key was judged.
        Ok(Proof::NotCharged) => (Finding::NotCharged { lands_within }, key.last_send_ms),
        Err(_) => return line,
    };
    let decision = Decision {
        finding,
        who: word.who.clone(),
        reason: word.reason.clone().unwrap_or_default(),
    };
    let is_as_judged = |record: &Record| {
        record.version.born_ms == key.born_ms
            && (record.open()).is_none_or(|open| open.last_send_ms() <= sent_by_ms)
    };
    match operator.resolve_if(key.id, &decision, is_as_judged).await {
        Resolution::Settled(_) => line,
        Resolution::AlreadyFinal(outcome) => {
            // A worker's lookup may have found the same, and worded it otherwise.
            if (Some(outcome.status), &outcome.payment_id) == (line.status, &line.payment_id) {
                return line;
            }
            Line {
                result: "already_final",
                detail: Some(format!("another final stands: {}", describe(&outcome))),
                status: Some(outcome.status),
                payment_id: outcome.payment_id,
                ..line
            }
        }
        Resolution::TooSoon { .. } => Line::of(key, &Err(Obstacle::TooSoon)),
        Resolution::NoRecord => Line {
            result: "changed",
            detail: Some("it changed after the ledger was read".into()),
            status: None,
            payment_id: None,
            ..line
        },
    }
}

impl<'a> Line<'a> {
    fn of(key: &'a OpenKey, proof: &Result<Proof, Obstacle>) -> Self {
        let subject = key.subject.as_ref();
        let (status, payment_id, cause) = match proof {
            Ok(Proof::Charged { payment_id }) => {
                (Some(Status::Succeeded), Some(payment_id.clone()), None)
            }
            Ok(Proof::NotCharged) => (Some(Status::Failed), None, None),
            Err(obstacle) => (None, None, Some(*obstacle)),
        };
        Self {
            idempotency_key: subject.map(|subject| &*subject.key),
            account: subject.map(|subject| &*subject.account),
            gateway_key: key.id.to_string(),
            payment: Payment::of(subject),
            result: if cause.is_some() { "left" } else { "settled" },
            status,
            payment_id,
            cause,
            detail: cause.map(|cause| cause.to_string()),
        }
    }

    fn is_settled(&self) -> bool {
        self.result == "settled"
    }
}

impl<'a> Report<'a> {
    /// What needs a person comes last, where a terminal still shows it.
    fn new(mut keys: Vec<Line<'a>>, dry_run: bool) -> Self {
        keys.sort_by_key(|line| (!line.is_settled(), line.account, line.idempotency_key));
        let settled = keys.partition_point(Line::is_settled);
        Self {
            dry_run,
            settled,
            left: keys.len() - settled,
            keys,
        }
    }
}

fn for_people(report: &Report<'_>) -> String {
    if report.keys.is_empty() {
        return "No open keys.".into();
    }
    let row = |line: &Line<'_>| {
        let unnamed = || format!("(gateway key {})", line.gateway_key);
        [
            cell(line.account),
            line.idempotency_key.map_or_else(unnamed, String::from),
            cell(line.payment.money),
            match line.status.filter(|_| line.is_settled()) {
                Some(status) => status.to_string(),
                None => "not settled".into(),
            },
            cell(line.detail.as_ref().or(line.payment_id.as_ref())),
        ]
    };
    let head = ["ACCOUNT", "KEY", "AMOUNT", "RESULT", "DETAIL"].map(String::from);
    let keys = table(std::iter::once(head).chain(report.keys.iter().map(row)));
    let Report { settled, left, .. } = report;
    match report.dry_run {
        true => format!(
            "{keys}\nDry run: nothing was changed. Would settle: {settled}. Would leave: {left}."
        ),
        false => format!("{keys}\nSettled: {settled}. Left: {left}."),
    }
}
