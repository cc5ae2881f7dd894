//! The gateway's own record of what it did, as finance exports it or as Stripe lists it.

mod amount;
mod layout;
mod options;
mod reader;
mod snapshot;
mod stripe;
mod words;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::options::LedgerOptions;
use self::reader::FileReader;
use self::snapshot::Snapshot;
use self::stripe::Listing;
pub use self::stripe::StripeQuery;
use super::AuditError;
use crate::config::{GatewayKind, Misconfigured, Settings};
use crate::gateway::stripe::Client;
use crate::payment::{Kind, Money};

/// One operation at the gateway. The same `id` may come again, in a later state or another file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LedgerRow<'a> {
    /// The file's place among those given, and the row's line in it.
    pub file: u32,
    pub line: u64,
    pub id: &'a str,
    /// The `Idempotency-Key` header that the gateway got.
    pub key: Option<&'a str>,
    pub account: Option<&'a str>,
    pub idempotency_key: Option<&'a str>,
    /// Without a sign. Absent only if the row failed, or its type is one that has no amount.
    pub money: Option<Money>,
    pub status: RowStatus,
    /// Its type or its sign says that money went back.
    pub is_refund: bool,
    pub created_ms: Option<u64>,
    /// The row has only a date, so it may be from any time in the day that begins at `created_ms`.
    pub lacks_time_of_day: bool,
    pub stage: Stage,
    /// Otherwise the row is dropped, unless it names a key or an outcome names its id.
    pub needs_command: bool,
}

/// At Stripe an authorization shares its id with its capture or cancel, which are other commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Payment,
    /// An authorization that holds nothing now. Nothing shows whether it once did.
    EndedHold,
    Capture,
    Cancel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RowStatus {
    /// Money moved, even if it was refunded or disputed later.
    Succeeded,
    Pending,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
pub struct FileSummary {
    pub file: String,
    pub rows: u64,
    /// Fees, payouts, and rows that an option leaves out. They are not among `rows`.
    pub left_out: u64,
}

/// Names the file, the line, the column, and the option that settles it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LedgerError(pub String);

/// The rows as they were when it was opened. What comes later is not read.
pub struct Ledger {
    source: Source,
    options: LedgerOptions,
}

enum Source {
    Files(Vec<Snapshot>),
    Stripe { listing: Listing, begun_ms: u64 },
}

impl Ledger {
    pub fn open(files: &[PathBuf], options: &LedgerOptions) -> Result<Self, LedgerError> {
        let open = |path: &PathBuf| {
            Snapshot::take(path)
                .map_err(|cause| LedgerError(format!("{}: {cause}", path.display())))
        };
        Ok(Self {
            source: Source::Files(files.iter().map(open).collect::<Result<_, _>>()?),
            options: options.clone(),
        })
    }

    /// Lists a period with the `gateway` settings.
    pub async fn of_stripe(
        settings: &Settings,
        (from_ms, to_ms): (Option<u64>, Option<u64>),
        options: &LedgerOptions,
        begun_ms: u64,
    ) -> Result<Self, AuditError> {
        if settings.gateway.kind != GatewayKind::Stripe {
            Err(Misconfigured(
                "--stripe-ledger needs gateway.kind = \"stripe\"".into(),
            ))?;
        }
        let query = StripeQuery {
            client: &Client::new(&settings.gateway)?,
            with_connected_accounts: settings.gateway.stripe.account_from_command,
            from_ms,
            to_ms,
        };
        Ok(Self::fetch(&query, options, begun_ms).await?)
    }

    /// Fails unless every page was had. It must run inside a `LocalSet`.
    pub async fn fetch(
        query: &StripeQuery<'_>,
        options: &LedgerOptions,
        begun_ms: u64,
    ) -> Result<Self, LedgerError> {
        let listing = (Listing::fetch(query, options).await)
            .map_err(|cause| LedgerError(format!("cannot list Stripe's ledger: {cause}")))?;
        Ok(Self {
            source: Source::Stripe { listing, begun_ms },
            options: options.clone(),
        })
    }

    /// The stage of the row that a command of this type leaves.
    pub fn stage_of(&self, kind: Kind) -> Stage {
        match (&self.source, kind) {
            (Source::Stripe { .. }, Kind::Capture) => Stage::Capture,
            (Source::Stripe { .. }, Kind::Cancel) => Stage::Cancel,
            _ => Stage::Payment,
        }
    }

    /// When the latest of the files was last written. It can show nothing that happened after.
    pub fn written_ms(&self) -> u64 {
        match &self.source {
            Source::Files(files) => files.iter().map(|file| file.written_ms).max().unwrap_or(0),
            Source::Stripe { begun_ms, .. } => *begun_ms,
        }
    }

    /// Whether operations of this type belong in these files at all.
    pub fn lists(&self, kind: Kind) -> bool {
        match self.options.types.as_slice() {
            [] => !self.options.is_stripe() || kind == Kind::Charge,
            types => types.contains(&kind),
        }
    }

    /// Visits the rows in order, file by file, in bounded memory.
    pub fn read(
        &self,
        visit: &mut dyn FnMut(LedgerRow<'_>),
    ) -> Result<Vec<FileSummary>, LedgerError> {
        let files = match &self.source {
            Source::Files(files) => files,
            Source::Stripe { listing, .. } => return listing.read(visit).map_err(LedgerError),
        };
        let mut summaries = Vec::new();
        let mut unseen = self.options.named_columns();
        for (place, file) in (0..).zip(files) {
            let summary = FileReader::new(file, place, &self.options).read(&mut unseen, visit);
            summaries
                .push(summary.map_err(|cause| LedgerError(format!("{}: {cause}", file.name)))?);
        }
        match unseen.first() {
            Some(name) if summaries.iter().any(|file| file.rows > 0) => Err(LedgerError(format!(
                "no ledger file has a column {name:?}: check --column and --skip"
            ))),
            _ => Ok(summaries),
        }
    }
}
