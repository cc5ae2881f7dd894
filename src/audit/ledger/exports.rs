//! The gateways' own exports, as `exports.toml` describes them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::meanings::{Meaning, Role};
use crate::audit::proof::RowStatus;
use crate::input::is_same_name;
use crate::payment::Kind;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Export {
    pub name: String,
    /// The columns that it is known by. Spellings of one column are joined with `|`.
    header: Vec<String>,
    /// The types of command that leave a row in it.
    pub lists: Vec<Kind>,
    /// In major units. The first that is filled and not zero counts.
    pub amounts: Vec<AmountColumn>,
    /// For each role, the first column that is filled counts.
    pub columns: BTreeMap<Role, Vec<String>>,
    /// Gateways add types, so one that is not here is taken for bookkeeping that may be a payment.
    #[serde(default)]
    pub types: BTreeMap<Meaning, Vec<String>>,
    #[serde(default)]
    pub statuses: BTreeMap<RowStatus, Vec<String>>,
    /// For an export whose type stands for its status.
    pub other_status: Option<RowStatus>,
    /// Assumed where a symbol allows it.
    pub currency: Option<String>,
    /// Otherwise the time zone suggests the order of a date that the file leaves open.
    #[serde(default)]
    pub is_month_first: bool,
    #[serde(default)]
    pub is_dated_late: bool,
    #[serde(default)]
    pub may_change_rows: bool,
    /// With this column, it lists a payment only once that has settled.
    only_settled_with: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AmountColumn {
    pub column: String,
    pub currency: Option<String>,
    #[serde(default)]
    pub sign: Sign,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sign {
    #[default]
    Written,
    Debit,
    /// A minus here does not mean that money went out.
    None,
}

static EXPORTS: LazyLock<Vec<Export>> = LazyLock::new(|| {
    let mut file: BTreeMap<String, _> =
        toml::from_str(include_str!("exports.toml")).expect("tests read it");
    file.remove("export").expect("tests read it")
});

impl Export {
    pub fn with_header(names: &[String]) -> Option<&'static Self> {
        (EXPORTS.iter()).find(|export| export.header.iter().all(|column| has(names, column)))
    }

    pub fn stripe_payments() -> &'static Self {
        &EXPORTS[0]
    }

    pub fn header_names<'a>() -> impl Iterator<Item = &'a str> {
        let columns = EXPORTS.iter().flat_map(|export| &export.header);
        columns.flat_map(|column| column.split('|'))
    }

    pub fn has_only_settled(&self, names: &[String]) -> bool {
        (self.only_settled_with.as_ref()).is_some_and(|column| has(names, column))
    }
}

fn has(names: &[String], column: &str) -> bool {
    (column.split('|')).any(|spelling| names.iter().any(|name| is_same_name(name, spelling)))
}
