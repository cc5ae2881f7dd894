//! Which column holds what.

use itertools::Itertools;

use super::amount::{Amount, Unit};
use super::exports::{Export, Sign};
use super::meanings::{ROLES, Role, UNITS, split_zone};
use super::{LedgerOptions, words};
use crate::input::time::{BadTime, Written};
use crate::input::zone::Zone;
use crate::input::{Cells, is_same_name, letters};
use crate::payment::Currency;

const MOST_NAMES_LISTED: usize = 30;
const CAPTURED_NAMES: [&str; 5] = [
    "captured",
    "is captured",
    "amount captured",
    "captured amount",
    "captured at",
];

/// The names by which a table's header is told from the title above it.
pub fn header_names(options: &LedgerOptions) -> Vec<&str> {
    let mut names = Role::named().map(Role::name).collect_vec();
    names.extend(Role::named().flat_map(|role| &role.usual_names()[1..]));
    names.extend(options.named_columns());
    names.extend(Export::header_names());
    names
}

#[derive(Default)]
pub struct Layout {
    pub names: Vec<String>,
    pub export: Option<&'static Export>,
    /// For each role, the first of these that is filled counts.
    pub(super) positions: [Vec<usize>; ROLES],
    pub amounts: Vec<AmountColumns>,
    /// A column that says whether a hold was captured.
    pub captured: Option<usize>,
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
            ..Self::default()
        };
        for (role, columns) in export.iter().flat_map(|export| &export.columns) {
            layout.positions[*role as usize] =
                columns.iter().filter_map(|it| layout.find(it)).collect();
        }
        Role::named().for_each(|role| layout.choose(role, options));
        if layout.position(Role::Created).is_none() && !options.names_a_column_for(Role::Created) {
            (layout.positions).swap(Role::Created as usize, Role::Time as usize);
        }
        guess_missing(&mut layout, cells, options);
        layout.read_names(options);
        layout
    }

    fn find(&self, wanted: &str) -> Option<usize> {
        (self.names.iter()).position(|name| is_same_name(name, wanted))
    }

    /// A file that lacks the column an option names may be another export, with usual names.
    fn choose(&mut self, role: Role, options: &LedgerOptions) {
        if self.export.is_some() && role.is_fixed_by_an_export() && !options.is_stripe() {
            return;
        }
        let roles_of = |name: &str| {
            let columns = (options.columns.iter()).filter(|(_, given)| is_same_name(given, name));
            columns.map(|(role, _)| *role).collect::<Vec<_>>()
        };
        let matching = |is_it: Fits| self.names.iter().positions(|it| is_it(it)).collect_vec();
        let mut found = matching(&|name| !name.is_empty() && roles_of(name).contains(&role));
        if options.reads_no_column_for(role) {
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
        let known = self.export.iter().flat_map(|export| &export.amounts);
        let known = known.filter_map(|it| {
            Some(AmountColumns {
                amount: self.find(&it.column)?,
                currency: (self.position(Role::Currency))
                    .or_else(|| self.find(it.currency.as_ref()?)),
                sign: it.sign,
            })
        });
        self.amounts = chosen.map_or_else(|| known.collect(), |chosen| vec![chosen]);
        let name = |role| self.position(role).map_or("", |it| &self.names[it]);
        let amount: String = letters(name(Role::Amount)).collect();
        let stated =
            (UNITS.iter()).find(|(word, _)| amount.trim_end_matches("units").ends_with(word));
        let mut words = name(Role::Amount).rsplit(|letter: char| !letter.is_alphabetic());
        let last_word = words.find(|word| !word.is_empty());
        let zone = |role| split_zone(name(role)).1;
        (self.currency, self.zone) = (
            last_word.and_then(|word| word.parse().ok()),
            zone(Role::Created).or_else(|| zone(Role::Time)),
        );
        let known_unit = self.export.map(|_| Unit::Major);
        self.unit = match options.is_stripe() {
            true => options.amounts.or(known_unit),
            false => (stated.map(|(_, unit)| *unit))
                .or(known_unit)
                .or(options.amounts),
        };
        self.captured =
            (CAPTURED_NAMES.iter().filter(|_| self.export.is_none())).find_map(|it| self.find(it));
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

    /// The columns that have no role.
    fn unread(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.names.len()).filter(|position| !self.positions.iter().flatten().contains(position))
    }
}

/// Whether a name or a cell looks like a role's.
type Fits<'a> = &'a dyn Fn(&str) -> bool;

/// Suggests columns for a layout that is not known, so that one refusal can name all that it needs.
/// A guess is never acted on. Does nothing unless the id, the amount or the status has no column.
fn guess_missing(layout: &mut Layout, cells: &Cells, options: &LedgerOptions) {
    let needs_status = words::status("blank", None, options).is_none();
    let lacks = |role| layout.position(role).is_none();
    let is_incomplete =
        lacks(Role::Id) || lacks(Role::Amount) || (needs_status && lacks(Role::Status));
    // In JSON Lines, a row may lack a member that it does not need.
    if layout.export.is_some() || !cells.is_in_table() || !is_incomplete {
        return;
    }
    let is_word = |text: &str| {
        text.chars()
            .all(|letter| letter.is_alphabetic() || " _-".contains(letter))
    };
    let is_a_type = |text: &str| words::kind(text, None, options).is_some();
    let is_a_status = |text: &str| words::status(text, None, options).is_some();
    let guesses: [(Role, Fits); 9] = [
        (Role::Created, &is_a_date),
        (Role::Currency, &|text| text.parse::<Currency>().is_ok()),
        (Role::Amount, &|text| {
            text.contains(['.', ',']) && is_an_amount(text)
        }),
        (Role::Id, &|text| {
            text.contains(|it: char| it.is_ascii_digit()) && !text.contains([' ', ':'])
        }),
        (Role::Amount, &is_an_amount),
        (Role::Type, &is_a_type),
        (Role::Status, &is_a_status),
        (Role::Status, &is_word),
        (Role::Type, &is_word),
    ];
    for (role, fits) in guesses {
        let is_fitting = |position: &usize| cells.text(*position).is_some_and(|text| fits(&text));
        // A status tends to follow its type.
        let found = match role {
            Role::Status => layout.unread().rfind(is_fitting),
            _ => layout.unread().find(is_fitting),
        };
        let is_wanted = layout.position(role).is_none() && !options.reads_no_column_for(role);
        if let Some(position) = found.filter(|_| is_wanted) {
            layout.positions[role as usize].push(position);
            let guess = format!(", perhaps {:?}", layout.names[position]);
            layout.doubts.push(missing_column(role, &guess));
        }
    }
    let unread = layout.unread().take(MOST_NAMES_LISTED);
    let unread = unread.map(|position| &layout.names[position]).collect_vec();
    if !layout.doubts.is_empty() && !unread.is_empty() {
        layout.doubts.push(format!(
            "the columns {unread:?} are not read: if one has your key or order number, name it with \
             --column idempotency_key=NAME or --column reference=NAME"
        ));
    }
}

fn is_a_date(text: &str) -> bool {
    let is_readable = |read| matches!(read, Ok(_) | Err(BadTime::Ambiguous(..)));
    !text.bytes().all(|byte| byte.is_ascii_digit()) && is_readable(Written::read(text, None))
}

fn is_an_amount(text: &str) -> bool {
    Amount::parse(text).is_ok_and(|amount| amount.has_known_label())
}

pub fn missing_column(role: Role, guess: &str) -> String {
    // The way on for a file that really has no such column.
    let otherwise = match role {
        Role::Status => ", or give --status blank=succeeded if every row moved money",
        _ => "",
    };
    let name = role.name();
    format!("has no {name} column: name it with --column {name}=NAME{guess}{otherwise}")
}
