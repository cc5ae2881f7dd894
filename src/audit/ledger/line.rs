//! One line of a file, with its cells found by their roles.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash, Hasher};

use super::amount::{Amount, Form};
use super::exports::Sign;
use super::layout::{AmountColumns, Layout, missing_column};
use super::meanings::{ROLES, Role};
use super::{LedgerOptions, words};
use crate::audit::proof::Marks;
use crate::input::{Cells, ROUNDED_BY_SPREADSHEET, is_rounded_by_spreadsheet};
use crate::payment::Currency;

const NOT_A_CURRENCY: &str =
    "is not an ISO 4217 code such as USD: choose another column with --column currency=NAME";
const OTHER_CURRENCY: &str =
    "is not the currency that the amount column names: choose another with --column amount=NAME";

/// The column at fault, and why.
pub type Fault = (Role, &'static str);

/// The text for each role. Most are asked for several times, and JSON's must be decoded.
pub type Texts<'a> = [Option<Cow<'a, str>>; ROLES];

#[derive(Clone, Copy, derive_more::Constructor)]
pub struct Line<'a> {
    pub cells: &'a Cells<'a>,
    pub layout: &'a Layout,
    pub texts: &'a Texts<'a>,
}

impl<'a> Line<'a> {
    pub fn find_texts(cells: &Cells<'a>, layout: &Layout) -> Texts<'a> {
        let first = |positions: &Vec<usize>| positions.iter().find_map(|it| cells.text(*it));
        layout.positions.each_ref().map(first)
    }

    pub fn texts(self, role: Role) -> impl Iterator<Item = Cow<'a, str>> {
        let positions = self.layout.positions[role as usize].iter();
        positions.filter_map(|position| self.cells.text(*position))
    }

    pub fn text(self, role: Role) -> Option<&'a str> {
        self.texts[role as usize].as_deref()
    }

    pub fn identifier(self, role: Role) -> Result<Option<&'a str>, Fault> {
        match self.text(role) {
            Some(text) if self.cells.is_in_table() && is_rounded_by_spreadsheet(text) => {
                Err((role, ROUNDED_BY_SPREADSHEET))
            }
            text => Ok(text),
        }
    }

    /// The first that is filled and not zero, or else the first that is filled.
    pub fn amount_cell(self) -> Option<(AmountColumns, Cow<'a, str>)> {
        let filled =
            (self.layout.amounts.iter()).filter_map(|it| Some((*it, self.cells.text(it.amount)?)));
        filled.min_by_key(|(_, text)| !text.contains(|digit| ('1'..='9').contains(&digit)))
    }

    pub fn amount<'t>(self, columns: AmountColumns, text: &'t str) -> Result<Amount<'t>, Fault> {
        let mut amount = Amount::parse(text).map_err(|cause| (Role::Amount, cause))?;
        if let Form::Ambiguous(mark) = amount.form
            && self.cells.is_json_number(columns.amount)
        {
            amount.form = Form::Shows(mark);
        }
        amount.is_negative = match columns.sign {
            Sign::Written => amount.is_negative,
            sign => sign == Sign::Debit,
        };
        Ok(amount)
    }

    pub fn currency(
        self,
        columns: AmountColumns,
        amount: &Amount,
        options: &LedgerOptions,
    ) -> Result<Currency, Fault> {
        let code = columns.currency.and_then(|it| self.cells.text(it));
        let named = (code.map(|code| code.trim().parse()).transpose())
            .map_err(|_| (Role::Currency, NOT_A_CURRENCY))?;
        if (named.zip(self.layout.currency)).is_some_and(|(row, column)| row != column) {
            return Err((Role::Currency, OTHER_CURRENCY));
        }
        let assumed =
            (options.currency).or_else(|| self.layout.export?.currency.as_ref()?.parse().ok());
        (amount.currency(named.or(self.layout.currency), assumed))
            .map_err(|cause| (Role::Amount, cause))
    }

    pub fn created(self) -> Option<Cow<'a, str>> {
        let date = self.text(Role::Created)?;
        Some(match self.text(Role::Time) {
            Some(time) if !date.contains(':') => format!("{date} {time}").into(),
            _ => date.into(),
        })
    }

    pub fn is_captured(self) -> bool {
        let text = self.layout.captured.and_then(|it| self.cells.text(it));
        text.is_some_and(|text| words::says_yes(&text))
    }

    pub fn is_skipped(self) -> bool {
        self.layout.skips.iter().any(|(position, value)| {
            let text = self.cells.text(*position).unwrap_or_default();
            text.trim().to_lowercase() == *value
        })
    }

    pub fn is_labelled_total(self) -> bool {
        let has_no_payment_in = |role| self.text(role).is_none_or(words::labels_a_total);
        let roles = [
            Role::Status,
            Role::Id,
            Role::Type,
            Role::Key,
            Role::IdempotencyKey,
            Role::Reference,
        ];
        roles.into_iter().all(has_no_payment_in)
            && self.cells.filled().any(|text| words::labels_a_total(&text))
    }

    pub fn is_bare_sum(self) -> bool {
        let says_more = |role| {
            !matches!(role, Role::Amount | Role::Refunded | Role::Currency)
                && self.text(role).is_some()
        };
        self.cells.is_in_table() && !Role::named().any(says_more)
    }

    pub fn marks(self, has_id: bool) -> Marks {
        let export = self.layout.export.map(|export| &export.name);
        let word = |role| self.text(role).unwrap_or_default();
        Marks {
            stage: mark([(export, word(Role::Type), word(Role::Status))]),
            serial: self.text(Role::Serial).map(|serial| mark([serial])),
            cells: (export.is_none() || !has_id).then(|| mark(self.cells.written())),
        }
    }

    /// In JSON Lines the members differ from row to row, so all such files count as alike.
    pub fn layout_mark(self) -> u64 {
        let names = self.layout.names.iter();
        let mark = match self.layout.export {
            Some(export) => mark([&export.name]),
            None => mark(names.filter(|_| self.cells.is_in_table())),
        };
        u32::from_le_bytes(mark).into()
    }

    fn position(self, role: Role) -> Option<usize> {
        let columns =
            || (self.amount_cell().map(|it| it.0)).or(self.layout.amounts.first().copied());
        let positions = &self.layout.positions[role as usize];
        match role {
            Role::Amount => Some(columns()?.amount),
            Role::Currency => columns()?.currency,
            _ => (positions.iter().find(|it| self.cells.text(**it).is_some()))
                .or(positions.first())
                .copied(),
        }
    }

    /// Names the column and quotes its cell, or says how to name a column that is missing.
    pub fn complaint(self, (role, cause): Fault) -> String {
        const MOST_QUOTED_LETTERS: usize = 60;
        let Some(position) = self.position(role) else {
            return missing_column(role, "");
        };
        let name = &self.layout.names[position];
        match self.cells.text(position) {
            Some(text) => {
                let quoted: String = text.chars().take(MOST_QUOTED_LETTERS).collect();
                format!("column {name:?}: {quoted:?} {cause}")
            }
            None => format!("column {name:?} {cause}"),
        }
    }
}

fn mark(parts: impl IntoIterator<Item = impl Hash>) -> [u8; 4] {
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    parts.into_iter().for_each(|part| part.hash(&mut hasher));
    (hasher.finish() as u32).to_le_bytes()
}
