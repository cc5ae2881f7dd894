//! Settles one open key on a person's word, or every one that a ledger speaks for.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;
use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::Servers;
use super::wording::{Payment, describe};
use crate::audit::Bound;
use crate::audit::compare::{Request, Scope};
use crate::audit::ledger::LedgerOptions;
use crate::audit::proof::{Obstacle, Proof};
use crate::config::{Misconfigured, Settings};
use crate::input::time;
use crate::kafka::{Cluster, Publisher};
use crate::payment::{KeyId, Status};
use crate::protocol::machine::{Decision, Finding, Judged, Operator, Resolution};
use crate::protocol::{Open, Record};
use crate::stderr::progress_bar;
use crate::worker::Table;

/// Keys that are settled together share their writes, and their reads of the journal.
const KEYS_AT_ONCE: usize = 8192;
const STRIPE_MARGIN_MS: u64 = 60_000;

#[derive(clap::Args)]
#[group(skip)]
pub struct ByLedger {
    /// Settle all open keys by the gateway's ledger, as JSON Lines or CSV. Give several files if need be
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "stripe_ledger")]
    ledger: Vec<PathBuf>,
    /// Say what the ledger would settle, and change nothing
    #[arg(long, conflicts_with = "idempotency_key")]
    dry_run: bool,
    /// When the ledger's period begins, if its rows do not show it
    #[arg(long, value_name = "TIME", value_parser = time::parse_ms, conflicts_with = "idempotency_key")]
    ledger_from: Option<u64>,
    /// When the ledger's period ends, if its rows do not show it
    #[arg(long, value_name = "TIME", value_parser = time::parse_ms, conflicts_with = "idempotency_key")]
    ledger_to: Option<u64>,
    #[command(flatten)]
    ledger_options: LedgerOptions,
}

/// What a person says of the ledger.
pub struct Word {
    pub not_charged: bool,
    pub who: String,
    pub reason: Option<String>,
}

#[derive(Serialize)]
pub struct Report {
    pub dry_run: bool,
    pub settled: usize,
    pub left: usize,
    /// Ways in which the ledger seems to be misread, each with the option to try.
    pub warnings: Vec<String>,
    pub keys: Vec<Line>,
}

#[derive(Serialize)]
pub struct Line {
    pub idempotency_key: Option<String>,
    pub account: Option<String>,
    pub gateway_key: String,
    #[serde(flatten)]
    pub payment: Payment,
    /// `settled`, `left`, `already_final` or `changed`.
    pub result: &'static str,
    pub status: Option<Status>,
    pub payment_id: Option<String>,
    pub cause: Option<Obstacle>,
    pub detail: Option<String>,
}

pub async fn resolve(
    servers: &Servers,
    publisher: Rc<dyn Publisher>,
    id: KeyId,
    decision: Decision,
) -> anyhow::Result<Resolution> {
    servers.current().await?;
    let (table, judged) = (servers.table(publisher), None);
    let resolve = table.resolve(id, Operator { decision, judged });
    servers.patiently(async { Ok(resolve.await) }).await
}

pub async fn resolve_by_ledger(
    arguments: ByLedger,
    word: Word,
    settings: &Settings,
) -> anyhow::Result<Report> {
    if arguments.ledger.is_empty() && !arguments.ledger_options.stripe_ledger {
        Err(Misconfigured("give a KEY, or --ledger FILE".into()))?;
    }
    if word.reason.is_none() && !arguments.dry_run {
        Err(Misconfigured("give a --reason, or --dry-run".into()))?;
    }
    let servers = Servers::new(settings)?;
    let (keys, now_ms) = servers
        .open_keys(|id, record, _| {
            // A ledger says nothing of a key that is yet to be sent.
            let open = record.open().filter(|open| !open.is_set_aside());
            open.map(|_| (id, record.clone()))
        })
        .await?;
    let lands_within = settings.gateway.lands_within;
    let oldest_ms = (keys.iter().map(|(_, record)| record.version.born_ms).min()).unwrap_or(now_ms);
    let is_listed = arguments.ledger_options.stripe_ledger;
    let request = Request {
        from: Bound::Time { ms: oldest_ms },
        to: Bound::Latest,
        ledgers: arguments.ledger,
        ledger_options: arguments.ledger_options,
        ledger_from_ms: (arguments.ledger_from)
            .or(is_listed.then(|| oldest_ms.saturating_sub(STRIPE_MARGIN_MS))),
        ledger_to_ms: arguments.ledger_to,
        reads_replies: false,
    };
    let scope = Scope::fix(&request, settings).await?;
    let progress = progress_bar("reading", scope.steps())?;
    let advance = |steps| progress.inc(steps);
    let proven = scope.prove(settings, &keys, word.not_charged, &advance)?;
    drop(progress);
    let judged = keys.iter().zip(proven.proofs);
    let lines: Vec<_> = if arguments.dry_run {
        judged.map(|(key, proof)| Line::of(key, &proof)).collect()
    } else {
        let table = servers.table(Cluster::new(settings)?.publisher()?);
        let progress = progress_bar("resolving", keys.len() as u64)?;
        let settling = stream::iter(judged)
            .map(|(key, proof)| settle(&table, key, proof, &word, lands_within))
            .buffer_unordered(KEYS_AT_ONCE)
            .inspect(|_| progress.inc(1));
        let settled = servers.patiently(async { Ok(settling.collect().await) });
        (settled.await)
            .context("some keys may be settled already, and it is safe to run this again")?
    };
    Ok(Report::new(lines, proven.misreadings, arguments.dry_run))
}

async fn settle(
    table: &Table,
    key @ (id, judged): &(KeyId, Record),
    proof: Result<Proof, Obstacle>,
    word: &Word,
    lands_within: Duration,
) -> Line {
    let line = Line::of(key, &proof);
    let finding = match proof {
        Ok(Proof::Charged { payment_id }) => Finding::Charged { payment_id },
        Ok(Proof::NotCharged) => Finding::NotCharged { lands_within },
        Err(_) => return line,
    };
    let decision = Decision {
        finding,
        who: word.who.clone(),
        reason: word.reason.clone().unwrap_or_default(),
    };
    let judged = Some(Judged::of(judged));
    match table.resolve(*id, Operator { decision, judged }).await {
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
        Resolution::NoRecord | Resolution::NotWaiting => Line {
            result: "changed",
            detail: Some("it changed after the ledger was read".into()),
            status: None,
            payment_id: None,
            ..line
        },
    }
}

impl Line {
    fn of((id, record): &(KeyId, Record), proof: &Result<Proof, Obstacle>) -> Self {
        let saved = record.open().and_then(Open::saved_command);
        let subject = saved.map(|saved| &saved.subject);
        let (status, payment_id, cause) = match proof {
            Ok(Proof::Charged { payment_id }) => {
                (Some(Status::Succeeded), Some(payment_id.clone()), None)
            }
            Ok(Proof::NotCharged) => (Some(Status::Failed), None, None),
            Err(obstacle) => (None, None, Some(*obstacle)),
        };
        Self {
            idempotency_key: subject.map(|subject| subject.key.clone()),
            account: subject.map(|subject| subject.account.clone()),
            gateway_key: id.to_string(),
            payment: Payment::of(subject),
            result: if cause.is_some() { "left" } else { "settled" },
            status,
            payment_id,
            cause,
            detail: cause.map(|cause| cause.to_string()),
        }
    }

    pub fn is_settled(&self) -> bool {
        self.result == "settled"
    }
}

impl Report {
    /// What needs a person comes last, where a terminal still shows it.
    fn new(mut keys: Vec<Line>, warnings: Vec<String>, dry_run: bool) -> Self {
        let name = |line: &Line| (line.account.clone(), line.idempotency_key.clone());
        keys.sort_by_cached_key(|line| (!line.is_settled(), name(line)));
        let settled = keys.partition_point(Line::is_settled);
        Self {
            dry_run,
            settled,
            left: keys.len() - settled,
            warnings,
            keys,
        }
    }
}
