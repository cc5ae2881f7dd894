//! Which column holds what.

use serde::Deserialize;

use super::LedgerOptions;
use super::amount::Unit;
use super::exports::{Export, Sign};
use super::guess::guess_missing;
use crate::input::zone::Zone;
use crate::input::{Cells, is_same_name, letters};
use crate::payment::Currency;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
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

pub const ROLES: usize = Role::Refunded as usize + 1;

impl Role {
    /// Those that an option can name. Only known exports have the rest.
    pub const NAMED: [Self; 12] = [
        Self::Id,
        Self::Amount,
        Self::Currency,
        Self::Status,
        Self::Key,
        Self::Account,
        Self::IdempotencyKey,
        Self::Reference,
        Self::Type,
        Self::Created,
        Self::Time,
        Self::TimeZone,
    ];

    pub fn name(self) -> &'static str {
        self.usual_names().first().unwrap_or(&"id")
    }

    #[rustfmt::skip]
    fn usual_names(self) -> &'static [&'static str] {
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
            Self::OperationId | Self::ParentId | Self::Serial | Self::Refunded => &[],
        }
    }

    /// A usual name may go on to state a unit, a currency or a zone, as in `Amount (cents)`.
    fn is_usually(self, name: &str) -> bool {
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
                (Self::Amount, Some(rest)) => {
                    let rest = rest
                        .strip_prefix("in")
                        .filter(|_| rest != "inr")
                        .unwrap_or(rest);
                    let unit = rest.trim_end_matches("units");
                    UNITS.iter().any(|(word, _)| *word == unit) || rest.parse::<Currency>().is_ok()
                }
                _ => false,
            }
        })
    }

    /// Options apply to every file, and those for an unknown layout must not spoil a known one.
    fn is_fixed_by_an_export(self) -> bool {
        matches!(
            self,
            Self::Id | Self::Amount | Self::Currency | Self::Status | Self::Type
        )
    }
}

const UNITS: [(&str, Unit); 4] = [
    ("cents", Unit::Minor),
    ("pence", Unit::Minor),
    ("minor", Unit::Minor),
    ("major", Unit::Major),
];

/// The names by which a table's header is told from the title above it.
pub fn header_names(options: &LedgerOptions) -> Vec<&str> {
    let mut names = Role::NAMED.map(Role::name).to_vec();
    names.extend(Role::NAMED.iter().flat_map(|role| &role.usual_names()[1..]));
    names.extend(options.named_columns());
    for name in Export::header_names() {
        names.push(name);
    }
    names
}

pub struct Layout {
    pub names: Vec<String>,
    pub export: Option<&'static Export>,
    /// For each role, the first of these that is filled counts.
    pub(super) positions: [Vec<usize>; ROLES],
    pub amounts: Vec<AmountColumns>,
    pub skips: Vec<(usize, String)>,
    pub unit: Option<Unit>,
    /// The currency that the amount column's name states.
    pub currency: Option<Currency>,
    /// The zone that the time column's name states.
    pub zone: Option<Zone>,
    /// Columns that only an option can settle. The file is refused, and read on to find what else it needs.
    pub doubts: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct AmountColumns {
    pub amount: usize,
    pub currency: Option<usize>,
    pub sign: Sign,
}

impl Layout {
    pub fn of(cells: &Cells, options: &LedgerOptions) -> Self {
        let names: Vec<String> = cells.names().map(str::to_owned).collect();
        let export = match options.is_stripe() {
            true => Some(Export::stripe_payments()),
            // An API's objects may have the same names, and minor units.
            false => Export::with_header(&names).filter(|_| cells.is_in_table()),
        };
        let mut layout = Self {
            names,
            export,
            positions: Default::default(),
            amounts: Vec::new(),
            skips: Vec::new(),
            unit: None,
            currency: None,
            zone: None,
            doubts: Vec::new(),
        };
        for (role, columns) in export.iter().flat_map(|export| &export.columns) {
            layout.positions[*role as usize] =
                columns.iter().filter_map(|it| layout.find(it)).collect();
        }
        Role::NAMED
            .into_iter()
            .for_each(|role| layout.choose(role, options));
        if layout.position(Role::Created).is_none() && !options.names_a_column_for(Role::Created) {
            layout
                .positions
                .swap(Role::Created as usize, Role::Time as usize);
        }
        guess_missing(&mut layout, cells, options);
        layout.read_names(options);
        layout
    }

    fn find(&self, wanted: &str) -> Option<usize> {
        self.names
            .iter()
            .position(|name| is_same_name(name, wanted))
    }

    /// A file that lacks the column an option names may be another export, with usual names.
    fn choose(&mut self, role: Role, options: &LedgerOptions) {
        if self.export.is_some() && role.is_fixed_by_an_export() && !options.is_stripe() {
            return;
        }
        let roles_of = |name: &str| {
            let columns = options
                .columns
                .iter()
                .filter(|(_, given)| is_same_name(given, name));
            columns.map(|(role, _)| *role).collect::<Vec<_>>()
        };
        let matching = |is_it: &dyn Fn(&str) -> bool| {
            Vec::from_iter((0..self.names.len()).filter(|position| is_it(&self.names[*position])))
        };
        let mut found = matching(&|name| !name.is_empty() && roles_of(name).contains(&role));
        if options.columns.contains(&(role, String::new())) {
            found.clear();
        } else if found.is_empty() && self.export.is_some() {
            return;
        } else if found.is_empty() {
            found = matching(&|name| roles_of(name).is_empty() && role.is_usually(name));
        }
        // A row is tried under each of its references.
        if let [one, other, ..] = found[..]
            && role != Role::Reference
        {
            let (one, other, role) = (&self.names[one], &self.names[other], role.name());
            self.doubts.push(format!(
                "both {one:?} and {other:?} could be the {role} column: choose with --column {role}=NAME"
            ));
        }
        self.positions[role as usize] = found;
    }

    /// What the chosen columns' names say beyond their roles.
    fn read_names(&mut self, options: &LedgerOptions) {
        let chosen = self.position(Role::Amount).map(|amount| AmountColumns {
            amount,
            currency: self.position(Role::Currency),
            sign: Sign::Written,
        });
        let known = self
            .export
            .iter()
            .flat_map(|export| &export.amounts)
            .filter_map(|it| {
                Some(AmountColumns {
                    amount: self.find(&it.column)?,
                    currency: (self.position(Role::Currency))
                        .or_else(|| self.find(it.currency.as_ref()?)),
                    sign: it.sign,
                })
            });
        self.amounts = chosen.map_or_else(|| known.collect(), |chosen| vec![chosen]);
        let name = |role| {
            self.position(role)
                .map_or("", |position| &self.names[position])
        };
        let amount: String = letters(name(Role::Amount)).collect();
        let stated =
            (UNITS.iter()).find(|(word, _)| amount.trim_end_matches("units").ends_with(word));
        let mut words = name(Role::Amount).rsplit(|letter: char| !letter.is_alphabetic());
        (self.currency, self.zone) = (
            words
                .find(|word| !word.is_empty())
                .and_then(|word| word.parse().ok()),
            (split_zone(name(Role::Created)).1).or_else(|| split_zone(name(Role::Time)).1),
        );
        let known_unit = self.export.map(|_| Unit::Major);
        self.unit = match options.is_stripe() {
            true => options.amounts.or(known_unit),
            false => (stated.map(|(_, unit)| *unit))
                .or(known_unit)
                .or(options.amounts),
        };
        self.skips = (options.skips.iter())
            .filter_map(|(name, value)| Some((self.find(name)?, value.to_lowercase())))
            .collect();
    }

    pub fn fits(&self, cells: &Cells) -> bool {
        cells.is_in_table() || cells.names().eq(&self.names)
    }

    pub fn position(&self, role: Role) -> Option<usize> {
        self.positions[role as usize].first().copied()
    }
}

/// Takes the zone from a name such as `Created (UTC)`, `Date (America/Chicago)` or `created_utc`.
fn split_zone(name: &str) -> (&str, Option<Zone>) {
    let in_brackets = name.strip_suffix(')').and_then(|name| name.split_once('('));
    let at_the_end = || {
        name.split_at_checked(name.len().checked_sub(3)?)
            .filter(|(_, end)| end.eq_ignore_ascii_case("utc"))
    };
    match in_brackets
        .or_else(at_the_end)
        .map(|(rest, zone)| (rest, zone.parse()))
    {
        Some((rest, Ok(zone))) => (rest, Some(zone)),
        _ => (name, None),
    }
}
