//! What a user can say about the files.

use clap::ValueEnum;
use itertools::Itertools;

use super::amount::{Mark, Unit};
use super::meanings::{Meaning, Role};
use crate::audit::proof::RowStatus;
use crate::input::is_same_name;
use crate::input::time::DateOrder;
use crate::input::zone::Zone;
use crate::payment::{Currency, Kind};

/// How to read the files.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reading the ledger")]
pub struct LedgerOptions {
    /// Whose export this is, if its header row does not show it
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    ledger_format: Option<Format>,
    /// The column for id, amount, currency, status, key, account, idempotency_key, reference, type,
    /// created, time or time_zone. With no NAME, none is read for that role
    #[arg(long = "column", value_name = "ROLE=NAME", value_parser = column)]
    pub(super) columns: Vec<(Role, String)>,
    /// The unit of amounts. Without it they are minor, and one such as 19.99 is refused
    #[arg(long, value_name = "UNIT", ignore_case = true)]
    pub(super) amounts: Option<Unit>,
    /// Settles amounts such as 1,234 where the file's other rows do not
    #[arg(long, value_name = "MARK", ignore_case = true)]
    pub(super) decimal_mark: Option<Mark>,
    /// The currency of rows that name none
    #[arg(long, value_name = "CODE")]
    pub(super) currency: Option<Currency>,
    /// What a status word means: succeeded, pending or failed. The word `blank` stands for none
    #[arg(long = "status", value_name = "WORD=MEANING", value_parser = status)]
    pub(super) statuses: Vec<(String, RowStatus)>,
    /// What a word in the type column stands for: a command type as in Verkauf=charge, payout or other
    #[arg(long = "row-type", value_name = "WORD=TYPE", value_parser = row_type)]
    pub(super) row_types: Vec<(String, Meaning)>,
    /// Leave out the rows that have this value, unless they name a key or a payment of payonce's
    #[arg(long = "skip", value_name = "COLUMN=VALUE", value_parser = pair)]
    pub(super) skips: Vec<(String, String)>,
    /// Settles dates such as 01/02/2027 where the file's other rows do not
    #[arg(long, value_name = "ORDER", ignore_case = true)]
    pub(super) date_order: Option<DateOrder>,
    /// The zone of times that name none, as in -05:00 or America/Los_Angeles [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub(super) time_zone: Option<Zone>,
    /// The command types that the files list, as in charge,refund [default: all, or those of a known export]
    #[arg(long, value_name = "TYPES", value_delimiter = ',', value_parser = kind)]
    pub(super) types: Vec<Kind>,
    /// Take the ledger from Stripe's list calls, with the `gateway` settings
    #[arg(long, conflicts_with_all = [
        "ledger_format", "columns", "amounts", "decimal_mark", "currency", "statuses", "row_types",
        "skips", "date_order", "time_zone",
    ])]
    pub stripe_ledger: bool,
    /// Leave out Stripe's payments that payonce did not make, such as those of Checkout
    #[arg(long, requires = "stripe_ledger")]
    pub(super) only_marked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// The payments export of the Stripe Dashboard
    Stripe,
}

impl LedgerOptions {
    pub(super) fn is_stripe(&self) -> bool {
        self.ledger_format == Some(Format::Stripe)
    }

    pub(super) fn names_a_column_for(&self, role: Role) -> bool {
        self.columns.iter().any(|(named, _)| *named == role)
    }

    pub(super) fn reads_no_column_for(&self, role: Role) -> bool {
        self.columns.contains(&(role, String::new()))
    }

    pub(super) fn named_columns(&self) -> Vec<&str> {
        let mapped = self.columns.iter().map(|(_, name)| name.as_str());
        let names = mapped.chain(self.skips.iter().map(|(name, _)| name.as_str()));
        names.filter(|name| !name.is_empty()).collect()
    }

    /// Those of `kinds` that `--types` allows.
    pub(super) fn listed_among(&self, kinds: &[Kind]) -> Vec<Kind> {
        let is_listed = |kind: &Kind| self.types.is_empty() || self.types.contains(kind);
        kinds.iter().copied().filter(is_listed).collect()
    }
}

fn pair(text: &str) -> Result<(String, String), String> {
    let (left, right) = text.split_once('=').ok_or("has no equals sign")?;
    Ok((left.trim().into(), right.trim().into()))
}

fn column(text: &str) -> Result<(Role, String), String> {
    let (role, name) = pair(text)?;
    let role = Role::named().find(|known| is_same_name(known.name(), &role));
    let roles = Role::named().map(Role::name).join(", ");
    Ok((role.ok_or(format!("the roles are {roles}"))?, name))
}

fn status(text: &str) -> Result<(String, RowStatus), String> {
    let (word, meaning) = pair(text)?;
    match meaning.to_lowercase().as_str() {
        "succeeded" => Ok((word, RowStatus::Succeeded)),
        "pending" => Ok((word, RowStatus::Pending)),
        "failed" => Ok((word, RowStatus::Failed)),
        _ => Err("a word can mean succeeded, pending or failed".into()),
    }
}

fn row_type(text: &str) -> Result<(String, Meaning), String> {
    let (word, name) = pair(text)?;
    let types = Kind::ALL.map(Kind::as_str).join(", ");
    let unknown = |_| format!("the types are {types}, payout and other");
    Ok((word, Meaning::from_str(&name, true).map_err(unknown)?))
}

fn kind(name: &str) -> Result<Kind, String> {
    let types = Kind::ALL.map(Kind::as_str).join(", ");
    Kind::named(name.trim()).ok_or(format!("the types are {types}"))
}
