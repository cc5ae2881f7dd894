//! What a column can stand for, and a word in the type column.

use serde::Deserialize;
use strum::VariantArray;

use super::amount::Unit;
use crate::audit::proof::RowKind;
use crate::input::letters;
use crate::input::zone::Zone;
use crate::payment::{Currency, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Id,
    Amount,
    Currency,
    Status,
    Key,
    Account,
    IdempotencyKey,
    Reference,
    Type,
    Created,
    /// The time of day, where it has a column of its own.
    Time,
    TimeZone,
    OperationId,
    ParentId,
    /// The export's own number for a line.
    Serial,
    /// How much of the payment has been refunded.
    Refunded,
}

pub const ROLES: usize = Role::VARIANTS.len();

impl Role {
    /// Those that an option can name. Only known exports have the rest.
    pub fn named() -> impl Iterator<Item = Self> {
        (Self::VARIANTS.iter().copied()).filter(|role| !role.usual_names().is_empty())
    }

    pub fn name(self) -> &'static str {
        self.usual_names().first().unwrap_or(&"id")
    }

    #[rustfmt::skip]
    pub fn usual_names(self) -> &'static [&'static str] {
        match self {
            Self::Id => &[
                "id", "payment id", "charge id", "transaction id", "txn id", "psp reference",
                "payment intent id",
            ],
            Self::Amount => &[
                "amount", "gross", "gross amount", "payment amount", "charge amount",
                "transaction amount",
            ],
            Self::Currency => &["currency", "currency code", "currency iso code", "ccy"],
            Self::Status => &[
                "status", "state", "payment status", "charge status", "transaction status",
            ],
            Self::Key => &["key"],
            Self::Account => &["account", "account id"],
            Self::IdempotencyKey => &["idempotency_key"],
            Self::Reference => &[
                "reference", "merchant reference", "order reference", "order id", "order number",
                "order", "invoice number", "invoice id",
            ],
            Self::Type => &["type", "transaction type", "record type", "reporting category"],
            Self::Created => &[
                "created", "created at", "created on", "created date", "creation date",
                "date created", "date", "date time", "timestamp", "payment date",
                "transaction date",
            ],
            Self::Time => &["time"],
            Self::TimeZone => &["time_zone"],
            Self::Refunded => &[
                "amount_refunded", "refunded amount", "refund amount", "total refunded",
                "refunded total",
            ],
            Self::OperationId | Self::ParentId | Self::Serial => &[],
        }
    }

    /// A usual name may go on to state a unit, a currency or a zone, as in `Amount (cents)`.
    pub fn is_usually(self, name: &str) -> bool {
        let name = match self {
            Self::Created | Self::Time => split_zone(name).0,
            _ => name,
        };
        let name: String = letters(name).collect();
        self.usual_names().iter().any(|usual| {
            let rest = name.strip_prefix(&letters(usual).collect::<String>());
            match (self, rest) {
                (_, None) => false,
                (_, Some("")) => true,
                (Self::Amount | Self::Refunded, Some(rest)) => {
                    let rest = (rest.strip_prefix("in").filter(|_| rest != "inr")).unwrap_or(rest);
                    let unit = rest.trim_end_matches("units");
                    UNITS.iter().any(|(word, _)| *word == unit) || rest.parse::<Currency>().is_ok()
                }
                _ => false,
            }
        })
    }

    /// Options apply to every file, and those for an unknown layout must not spoil a known one.
    pub fn is_fixed_by_an_export(self) -> bool {
        matches!(
            self,
            Self::Id | Self::Amount | Self::Currency | Self::Status | Self::Type
        )
    }
}

pub const UNITS: [(&str, Unit); 4] = [
    ("cents", Unit::Minor),
    ("pence", Unit::Minor),
    ("minor", Unit::Minor),
    ("major", Unit::Major),
];

/// Takes the zone from a name such as `Created (UTC)`, `Date (America/Chicago)` or `created_utc`.
pub fn split_zone(name: &str) -> (&str, Option<Zone>) {
    let in_brackets = name.strip_suffix(')').and_then(|name| name.split_once('('));
    let at_the_end = || {
        name.split_at_checked(name.len().checked_sub(3)?)
            .filter(|(_, end)| end.eq_ignore_ascii_case("utc"))
    };
    match in_brackets.or_else(at_the_end) {
        Some((rest, zone)) if let Ok(zone) = zone.parse() => (rest, Some(zone)),
        _ => (name, None),
    }
}

/// What a word in the type column can stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Meaning {
    Charge,
    Authorize,
    Capture,
    Cancel,
    Refund,
    Transfer,
    Custom,
    Payout,
    /// No payment.
    Other,
    #[serde(skip)]
    #[value(skip)]
    Unclear,
}

impl From<Meaning> for RowKind {
    fn from(meaning: Meaning) -> Self {
        match meaning {
            Meaning::Charge => Self::Operation(Kind::Charge),
            Meaning::Authorize => Self::Operation(Kind::Authorize),
            Meaning::Capture => Self::Operation(Kind::Capture),
            Meaning::Cancel => Self::Operation(Kind::Cancel),
            Meaning::Refund => Self::Operation(Kind::Refund),
            Meaning::Transfer => Self::Operation(Kind::Transfer),
            Meaning::Custom => Self::Operation(Kind::Custom),
            Meaning::Payout => Self::Payout,
            Meaning::Other => Self::NoPayment,
            Meaning::Unclear => Self::Unclear,
        }
    }
}
