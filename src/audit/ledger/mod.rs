//! The gateway's own record of what it did, as finance exports it or as Stripe lists it.

mod amount;
mod exports;
mod habits;
mod layout;
mod line;
mod meanings;
mod options;
mod reader;
mod rows;
mod snapshot;
mod stripe;
mod words;

use std::path::PathBuf;

pub use self::options::LedgerOptions;
use self::rows::FileReader;
use self::snapshot::Snapshot;
use self::stripe::Listing;
use super::proof::{LedgerFile, Row};
use super::{AuditError, LedgerError};
use crate::config::{GatewayKind, Misconfigured, Settings};
use crate::gateway::stripe::Client;

/// The rows as they were when it was opened. What comes later is not read.
pub struct Ledger {
    source: Source,
    options: LedgerOptions,
}

enum Source {
    Files(Vec<Snapshot>),
    Stripe(Listing),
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

    /// Lists a period with the `gateway` settings. An end that is absent is open.
    /// Fails unless every page was had. It must run inside a `LocalSet`.
    pub async fn of_stripe(
        settings: &Settings,
        period_ms: (Option<u64>, Option<u64>),
        options: &LedgerOptions,
    ) -> Result<Self, AuditError> {
        if settings.gateway.kind != GatewayKind::Stripe {
            Err(Misconfigured(
                "--stripe-ledger needs gateway.kind = \"stripe\"".into(),
            ))?;
        }
        let client = Client::new(&settings.gateway)?;
        let with_connected_accounts = settings.gateway.stripe.account_from_command;
        let listing = (Listing::fetch(&client, with_connected_accounts, period_ms, options).await)
            .map_err(|cause| LedgerError(format!("cannot list Stripe's ledger: {cause}")))?;
        Ok(Self {
            source: Source::Stripe(listing),
            options: options.clone(),
        })
    }

    /// Visits the rows in order, file by file, in bounded memory.
    pub fn read(&self, visit: &mut dyn FnMut(Row<'_>)) -> Result<Vec<LedgerFile>, LedgerError> {
        let snapshots = match &self.source {
            Source::Files(snapshots) => snapshots,
            Source::Stripe(listing) => return listing.read(visit).map_err(LedgerError),
        };
        let (mut files, mut refusals, mut has_rows) = (Vec::new(), Vec::new(), false);
        let mut unseen = self.options.named_columns();
        for (place, snapshot) in (0..).zip(snapshots) {
            let reader = FileReader::new(snapshot, place, &self.options);
            let read = reader.read(&mut unseen, &mut |row| {
                has_rows = true;
                visit(row);
            });
            match read {
                Ok(file) => files.push(file),
                Err(cause) => refusals.push(format!("{}: {cause}", snapshot.name)),
            }
        }
        if let Some(name) = unseen.first().filter(|_| has_rows || !refusals.is_empty()) {
            refusals.push(format!(
                "no ledger file has a column {name:?}: check --column and --skip"
            ));
        }
        match refusals.is_empty() {
            true => Ok(files),
            false => Err(LedgerError(refusals.join("\n"))),
        }
    }
}
