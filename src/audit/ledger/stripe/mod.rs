//! The ledger as Stripe's list calls give it, saved to a temporary file as it comes.

mod object;
mod pages;

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use self::object::Object;
use self::pages::{Account, Pages};
use super::LedgerOptions;
use crate::audit::proof::{LedgerFile, Row};
use crate::gateway::stripe::Client;
use crate::payment::Kind;

const COLLECTIONS: [(&str, &[Kind]); 3] = [
    (
        "/v1/payment_intents",
        &[Kind::Charge, Kind::Authorize, Kind::Capture, Kind::Cancel],
    ),
    ("/v1/refunds", &[Kind::Refund]),
    ("/v1/transfers", &[Kind::Transfer]),
];

pub struct Listing {
    /// Each row's length, then the row.
    rows: File,
    files: Vec<LedgerFile>,
}

impl Listing {
    pub async fn fetch(
        client: &Client,
        with_connected_accounts: bool,
        (from_ms, to_ms): (Option<u64>, Option<u64>),
        options: &LedgerOptions,
    ) -> Result<Self, String> {
        let wanted = (COLLECTIONS.iter())
            .map(|(path, kinds)| (*path, options.listed_among(kinds)))
            .filter(|(_, lists)| !lists.is_empty());
        let file = |(path, lists)| LedgerFile {
            name: format!("Stripe {path}"),
            lists,
            is_listing: true,
            ..LedgerFile::default()
        };
        let files = wanted.clone().map(file).collect();
        let from = from_ms.map(|ms| ("created[gte]", (ms / 1000).to_string()));
        let to = to_ms.map(|ms| ("created[lte]", (ms / 1000).to_string()));
        let mut saver = Saver {
            client,
            filters: from.into_iter().chain(to).collect(),
            only_marked: options.only_marked,
            rows: BufWriter::new(tempfile::tempfile().map_err(unsaved)?),
            collections: wanted.map(|(path, _)| (path, 0)).collect(),
        };
        let usual_account = client.account_for("");
        saver.save_account(usual_account).await?;
        if with_connected_accounts {
            let accounts = Pages::new(client, None, "/v1/accounts", &[]);
            let save = async |Account { id }| match usual_account == Some(&id) {
                true => Ok(()),
                false => saver.save_account(Some(&id)).await,
            };
            accounts.each(save).await?;
        }
        Ok(Self {
            rows: (saver.rows.into_inner()).map_err(|error| unsaved(error.into()))?,
            files,
        })
    }

    pub fn read(&self, visit: &mut dyn FnMut(Row<'_>)) -> Result<Vec<LedgerFile>, String> {
        let mut rows = BufReader::new(&self.rows);
        let (mut length, mut row) = ([0; size_of::<usize>()], Vec::new());
        rows.rewind().map_err(unsaved)?;
        while !rows.fill_buf().map_err(unsaved)?.is_empty() {
            rows.read_exact(&mut length).map_err(unsaved)?;
            row.resize(usize::from_le_bytes(length), 0);
            rows.read_exact(&mut row).map_err(unsaved)?;
            visit(postcard::from_bytes(&row).map_err(|error| unsaved(io::Error::other(error)))?);
        }
        Ok(self.files.clone())
    }
}

struct Saver<'a> {
    client: &'a Client,
    filters: Vec<(&'static str, String)>,
    only_marked: bool,
    rows: BufWriter<File>,
    /// Each list's path, and how many objects it has given.
    collections: Vec<(&'static str, u64)>,
}

impl Saver<'_> {
    async fn save_account(&mut self, account: Option<&str>) -> Result<(), String> {
        for (file, (path, count)) in (0..).zip(&mut self.collections) {
            let pages = Pages::new(self.client, account, path, &self.filters);
            let save = async |object: Object| {
                *count += 1;
                let line = *count;
                let rows = object.rows(self.only_marked);
                for row in rows.map_err(|cause| format!("{:?}: {cause}", object.id))? {
                    save_row(&mut self.rows, Row { file, line, ..row }).map_err(unsaved)?;
                }
                Ok(())
            };
            pages.each(save).await?;
        }
        Ok(())
    }
}

fn save_row(rows: &mut impl Write, row: Row<'_>) -> io::Result<()> {
    let row = postcard::to_vec(&row).map_err(io::Error::other)?;
    rows.write_all(&row.len().to_le_bytes())?;
    rows.write_all(&row)
}

fn unsaved(error: io::Error) -> String {
    crate::audit::AuditError::Spill(error).to_string()
}
