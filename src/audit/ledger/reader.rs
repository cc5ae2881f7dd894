//! Reading one file's rows.

use std::borrow::Cow;
use std::cell::OnceCell;

use super::amount::{Amount, Form, Mark};
use super::layout::{Layout, Role, header_names};
use super::snapshot::Snapshot;
use super::words::{self, RowType};
use super::{FileSummary, LedgerOptions, LedgerRow, RowStatus, Stage};
use crate::input::time::{self, BadTime, DateOrder};
use crate::input::{
    Cells, InputError, ROUNDED_BY_SPREADSHEET, Rows, is_rounded_by_spreadsheet, is_same_name,
};
use crate::payment::{Currency, Kind, Money};

/// Each set of members in JSON Lines has a layout of its own.
const MOST_LAYOUTS: usize = 64;

const NO_ID: &str = "is empty: leave out rows that are not payments with --skip COLUMN=VALUE";
const NO_AMOUNT: &str = "is empty: a payment needs one, and --skip COLUMN=VALUE leaves out others";
const NO_STATUS: &str = "is empty: say what that means with --status \
    blank=succeeded|pending|failed, or leave the row out with --skip COLUMN=VALUE";
const UNKNOWN_STATUS: &str =
    "is not a known status: say what it means with --status WORD=succeeded|pending|failed";
const UNKNOWN_TYPE: &str = "is not a known type: say what it is with --row-type \
    WORD=charge|refund, or leave such rows out with --skip COLUMN=VALUE";
const NOT_A_CURRENCY: &str =
    "is not an ISO 4217 code such as USD: choose another column with --column currency=NAME";
const OTHER_CURRENCY: &str =
    "is not the currency that the amount column names: choose another with --column amount=NAME";
const AMBIGUOUS_AMOUNT: &str = "could have a decimal mark or a thousands separator: give \
    --decimal-mark point or --decimal-mark comma";
const AMBIGUOUS_DATE: &str = "could have the day or the month first: give --date-order day-first \
    or --date-order month-first";
const NOT_A_DATE: &str = "is not a date with a four-digit year, such as 2027-01-31 12:00: choose \
    another column with --column created=NAME, or none with --column created=";

pub struct FileReader<'a> {
    file: &'a Snapshot,
    place: u32,
    options: &'a LedgerOptions,
    /// Found by a second pass, which only a file with an ambiguous cell needs.
    habits: OnceCell<Habits>,
}

/// How a file writes the cells that can be read in only one way.
#[derive(Default)]
struct Habits {
    mark: Shown<Mark>,
    mark_by_currency: Shown<Mark>,
    date_order: Shown<DateOrder>,
}

#[derive(Clone, Copy, Default)]
enum Shown<T> {
    #[default]
    Nothing,
    Always(T),
    Mixed,
}

impl<T: Copy + PartialEq> Shown<T> {
    fn note(&mut self, seen: Option<T>) {
        match (*self, seen) {
            (Self::Nothing, Some(seen)) => *self = Self::Always(seen),
            (Self::Always(usual), Some(seen)) if usual != seen => *self = Self::Mixed,
            _ => {}
        }
    }

    fn always(self) -> Option<T> {
        match self {
            Self::Always(usual) => Some(usual),
            _ => None,
        }
    }
}

/// The column at fault, and why.
type Fault = (Role, &'static str);

#[derive(Clone, Copy)]
struct Line<'a> {
    cells: &'a Cells<'a>,
    layout: &'a Layout,
}

impl<'a> FileReader<'a> {
    pub fn new(file: &'a Snapshot, place: u32, options: &'a LedgerOptions) -> Self {
        Self {
            file,
            place,
            options,
            habits: OnceCell::new(),
        }
    }

    /// Strikes the columns that this file has from `unseen`.
    pub fn read(
        &self,
        unseen: &mut Vec<&str>,
        visit: &mut dyn FnMut(LedgerRow<'_>),
    ) -> Result<FileSummary, InputError> {
        let (mut rows, mut left_out) = (0, 0);
        let mut bare_sum = None;
        self.each_line(unseen, |line| {
            if line.is_labelled_total() {
                return Ok(());
            }
            if line.is_left_out(self.options) {
                left_out += 1;
            } else if line.is_bare_sum() {
                bare_sum.get_or_insert_with(|| line.error((Role::Id, NO_ID)));
            } else if let Some(error) = bare_sum.take() {
                // Only at the end can it be taken for a total.
                return Err(error);
            } else {
                self.visit_row(line, visit)
                    .map_err(|fault| line.error(fault))?;
                rows += 1;
            }
            Ok(())
        })?;
        match bare_sum {
            Some(error) if rows == 0 => Err(error),
            _ => Ok(FileSummary {
                file: self.file.name.clone(),
                rows,
                left_out,
            }),
        }
    }

    fn each_line(
        &self,
        unseen: &mut Vec<&str>,
        mut visit: impl FnMut(Line) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let known = header_names(self.options);
        let mut rows = Rows::open(self.file.bytes()?, &known).map_err(|error| match error {
            InputError::Layout(cause) if cause.contains("header row") => InputError::Layout(
                format!("{cause}: name other columns with --column ROLE=NAME"),
            ),
            other => other,
        })?;
        let mut layouts: Vec<Layout> = Vec::new();
        while let Some(cells) = &rows.next_cells()? {
            let layout = match layouts.iter().find(|layout| layout.fits(cells)) {
                Some(layout) => layout,
                None => {
                    let line = cells.line;
                    let layout = Layout::of(cells, self.options)
                        .map_err(|cause| InputError::Line { line, cause })?;
                    unseen.retain(|wanted| !cells.names().any(|name| is_same_name(name, wanted)));
                    layouts.truncate(MOST_LAYOUTS - 1);
                    layouts.push_mut(layout)
                }
            };
            visit(Line { cells, layout })?;
        }
        Ok(())
    }

    fn visit_row(&self, line: Line, visit: &mut dyn FnMut(LedgerRow<'_>)) -> Result<(), Fault> {
        let mut id = line.identifier(Role::Id)?;
        let kind = match line
            .text(Role::Type)
            .map(|word| words::row_type(&word, self.options))
        {
            None => Kind::Charge,
            Some(Some(RowType::Operation(kind))) => kind,
            Some(_) => return Err((Role::Type, UNKNOWN_TYPE)),
        };
        let status = match line.text(Role::Status) {
            Some(word) => words::status(&word, self.options).ok_or(UNKNOWN_STATUS),
            None => words::status("blank", self.options).ok_or(NO_STATUS),
        };
        // A failed attempt keeps its own id, or it could pass for the later state of one that paid.
        let payment_intent = line
            .layout
            .payment_intent
            .and_then(|position| line.cells.text(position));
        if payment_intent.is_some() && (id.is_none() || status != Ok(RowStatus::Failed)) {
            id = payment_intent;
        }
        let id = id.ok_or((Role::Id, NO_ID))?;
        let status = status.map_err(|cause| (Role::Status, cause))?;
        let needs_amount = matches!(kind, Kind::Charge | Kind::Authorize | Kind::Transfer);
        let (money, is_negative) = match line.text(Role::Amount) {
            Some(text) => {
                let (amount, currency) = line.amount(&text, self.options)?;
                (
                    Some(self.money(line, amount, currency)?),
                    amount.is_negative,
                )
            }
            None if needs_amount && status != RowStatus::Failed => {
                return Err((Role::Amount, NO_AMOUNT));
            }
            None => (None, false),
        };
        visit(LedgerRow {
            file: self.place,
            line: line.cells.line,
            id: &id,
            key: line.identifier(Role::Key)?.as_deref(),
            account: line.identifier(Role::Account)?.as_deref(),
            idempotency_key: line.identifier(Role::IdempotencyKey)?.as_deref(),
            money,
            status,
            // A transfer is money going out, so it is often listed with a minus.
            is_refund: kind == Kind::Refund || (is_negative && kind != Kind::Transfer),
            created_ms: self
                .created_ms(line)
                .map_err(|cause| (Role::Created, cause))?,
            lacks_time_of_day: line
                .created()
                .is_some_and(|text| time::is_only_a_date(&text)),
            stage: Stage::Payment,
            needs_command: true,
        });
        Ok(())
    }

    fn money(&self, line: Line, written: Amount, currency: Currency) -> Result<Money, Fault> {
        let mark = match written.form {
            Form::Unmarked => Mark::Point,
            Form::Shows(mark) => mark,
            Form::Ambiguous(_) => {
                let habits = self.habits();
                let by_currency = habits
                    .mark_by_currency
                    .always()
                    .filter(|_| matches!(habits.mark, Shown::Nothing));
                let mark = habits
                    .mark
                    .always()
                    .or(self.options.decimal_mark)
                    .or(by_currency);
                mark.ok_or((Role::Amount, AMBIGUOUS_AMOUNT))?
            }
        };
        let amount = written
            .minor_units(mark, line.layout.unit, currency)
            .map_err(|cause| (Role::Amount, cause))?;
        Ok(Money { amount, currency })
    }

    fn created_ms(&self, line: Line) -> Result<Option<u64>, &'static str> {
        let Some(text) = line.created() else {
            return Ok(None);
        };
        let parse = |order| time::parse_in_order(&text, Some(line.layout.time_zone), order);
        let time = match parse(None) {
            Err(BadTime::Ambiguous(..)) => {
                let order = self
                    .habits()
                    .date_order
                    .always()
                    .or(self.options.date_order);
                parse(Some(order.ok_or(AMBIGUOUS_DATE)?))
            }
            time => time,
        };
        let time_ms = time
            .ok()
            .and_then(|time| time.as_millisecond().try_into().ok());
        time_ms.map(Some).ok_or(NOT_A_DATE)
    }

    fn habits(&self) -> &Habits {
        self.habits.get_or_init(|| {
            let mut habits = Habits::default();
            // What stops this pass stops the main one too, which reports it.
            let _ = self.each_line(&mut Vec::new(), |line| {
                habits
                    .date_order
                    .note(line.created().and_then(|text| DateOrder::shown_by(&text)));
                let text = line.text(Role::Amount).unwrap_or_default();
                if let Ok((amount, currency)) = line.amount(&text, self.options) {
                    if let Form::Shows(mark) = amount.form {
                        habits.mark.note(Some(mark));
                    } else if !line.is_left_out(self.options) {
                        // Fees, unlike payments, can be fractions of a cent.
                        habits
                            .mark_by_currency
                            .note(amount.mark_by_currency(line.layout.unit, currency));
                    }
                }
                Ok(())
            });
            habits
        })
    }
}

impl<'a> Line<'a> {
    fn text(self, role: Role) -> Option<Cow<'a, str>> {
        self.layout.text(self.cells, role)
    }

    fn identifier(self, role: Role) -> Result<Option<Cow<'a, str>>, Fault> {
        match self.text(role) {
            Some(text) if self.cells.is_in_table() && is_rounded_by_spreadsheet(&text) => {
                Err((role, ROUNDED_BY_SPREADSHEET))
            }
            text => Ok(text),
        }
    }

    fn amount<'t>(
        self,
        text: &'t str,
        options: &LedgerOptions,
    ) -> Result<(Amount<'t>, Currency), Fault> {
        let mut amount = Amount::parse(text).map_err(|cause| (Role::Amount, cause))?;
        let position = self.layout.position(Role::Amount);
        if let Form::Ambiguous(mark) = amount.form
            && position.is_some_and(|position| self.cells.is_json_number(position))
        {
            amount.form = Form::Shows(mark);
        }
        let named = self.text(Role::Currency).map(|code| code.trim().parse());
        let named = named
            .transpose()
            .map_err(|_| (Role::Currency, NOT_A_CURRENCY))?;
        if named
            .zip(self.layout.currency)
            .is_some_and(|(row, column)| row != column)
        {
            return Err((Role::Currency, OTHER_CURRENCY));
        }
        let currency = amount.currency(named.or(self.layout.currency), options.currency);
        Ok((amount, currency.map_err(|cause| (Role::Amount, cause))?))
    }

    fn created(self) -> Option<Cow<'a, str>> {
        let date = self.text(Role::Created)?;
        Some(match self.text(Role::Time) {
            Some(time) if !date.contains(':') => format!("{date} {time}").into(),
            _ => date,
        })
    }

    fn is_left_out(self, options: &LedgerOptions) -> bool {
        let row_type = self
            .text(Role::Type)
            .and_then(|word| words::row_type(&word, options));
        row_type == Some(RowType::Bookkeeping) || self.layout.skips(self.cells)
    }

    fn is_labelled_total(self) -> bool {
        let has_no_payment_in = |role| {
            self.text(role)
                .is_none_or(|text| words::labels_a_total(&text))
        };
        has_no_payment_in(Role::Status)
            && has_no_payment_in(Role::Id)
            && self.cells.filled().any(|text| words::labels_a_total(&text))
    }

    fn is_bare_sum(self) -> bool {
        let says_more =
            |role| !matches!(role, Role::Amount | Role::Currency) && self.text(role).is_some();
        self.cells.is_in_table() && !Role::ALL.into_iter().any(says_more)
    }

    fn error(self, (role, cause): Fault) -> InputError {
        InputError::Line {
            line: self.cells.line,
            cause: self.layout.complaint(self.cells, role, cause),
        }
    }
}
