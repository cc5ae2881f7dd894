//! Turning a file's lines into rows.

use std::cell::{OnceCell, RefCell};

use super::amount::{Amount, Form, Mark};
use super::habits::{Habit, Habits};
use super::layout::{Layout, header_names};
use super::line::{Fault, Line};
use super::meanings::Role;
use super::snapshot::Snapshot;
use super::{LedgerOptions, words};
use crate::audit::proof::{DAY_MS, MINUTE_MS, Period, Refunded, Row, RowKind, RowStatus};
use crate::input::time::{self, BadTime, DateOrder, Written};
use crate::input::zone::Zone;
use crate::input::{InputError, Rows};
use crate::payment::{Currency, Kind, Money};

/// Each set of members in JSON Lines has a layout of its own.
const MOST_LAYOUTS: usize = 64;
const MOST_ZONES_KEPT: usize = 64;

pub const NO_ID: &str = "is empty: leave out rows that are not payments with --skip COLUMN=VALUE";
const NO_AMOUNT: &str = "is empty: a payment needs one, and --skip COLUMN=VALUE leaves out others";
const NO_STATUS: &str = "is empty: say what that means with --status \
    blank=succeeded|pending|failed, or leave the row out with --skip COLUMN=VALUE";
const UNKNOWN_STATUS: &str =
    "is not a known status: say what it means with --status WORD=succeeded|pending|failed";
const UNKNOWN_TYPE: &str = "is not a known type: say what it is with --row-type \
    WORD=charge|refund|other, or leave such rows out with --skip COLUMN=VALUE";
const AMBIGUOUS_AMOUNT: &str = "could have a decimal mark or a thousands separator: give \
    --decimal-mark point or --decimal-mark comma";
const AMBIGUOUS_DATE: &str = "could have the day or the month first: give --date-order day-first \
    or --date-order month-first";
const NOT_A_DATE: &str = "is not a date with a four-digit year, such as 2027-01-31 12:00: choose \
    another column with --column created=NAME, or none with --column created=";
const NOT_A_ZONE: &str = "is not a known time zone: give --column time_zone= and a --time-zone \
    such as -05:00 or America/Los_Angeles";

pub struct FileReader<'a> {
    pub file: &'a Snapshot,
    place: u32,
    pub options: &'a LedgerOptions,
    /// Found by a second pass, which only a file with an ambiguous cell needs.
    habits: OnceCell<Habits>,
    /// The zones that its rows have named, since finding one by its name is slow.
    zones: RefCell<Vec<(String, Result<Zone, &'static str>)>>,
}

impl<'a> FileReader<'a> {
    pub fn new(file: &'a Snapshot, place: u32, options: &'a LedgerOptions) -> Self {
        Self {
            file,
            place,
            options,
            habits: OnceCell::new(),
            zones: RefCell::default(),
        }
    }

    /// `visit` is also told whether the line is the first of its layout.
    pub fn each_line(&self, mut visit: impl FnMut(Line, bool)) -> Result<(), InputError> {
        let known = header_names(self.options);
        let mut rows = match Rows::open(self.file.bytes()?, &known) {
            // None of its names is known, and the layout will ask about them.
            Err(InputError::Layout(cause)) if cause.contains("header row") => {
                Rows::open(self.file.bytes()?, &[]).map_err(|_| InputError::Layout(cause))?
            }
            rows => rows?,
        };
        let mut layouts: Vec<Layout> = Vec::new();
        while let Some(cells) = &rows.next_cells()? {
            let (layout, is_new) = match layouts.iter().find(|layout| layout.fits(cells)) {
                Some(layout) => (layout, false),
                None => {
                    layouts.truncate(MOST_LAYOUTS - 1);
                    (&*layouts.push_mut(Layout::of(cells, self.options)), true)
                }
            };
            let texts = &Line::find_texts(cells, layout);
            visit(Line::new(cells, layout, texts), is_new);
        }
        Ok(())
    }

    fn habits(&self) -> &Habits {
        self.habits.get_or_init(|| {
            let mut habits = Habits::default();
            // What stops this pass stops the main one too, which reports it.
            let _ = self.each_line(|line, _| {
                let created = line.created();
                (habits.date_order)
                    .note(created.and_then(|text| DateOrder::shown_by(split_zone(&text).0)));
                let Some((columns, text)) = line.amount_cell() else {
                    return;
                };
                let Ok(amount) = line.amount(columns, &text) else {
                    return;
                };
                if let Form::Shows(mark) = amount.form {
                    habits.mark.note(Some(mark));
                } else if self.is_a_payment(line)
                    && let Ok(currency) = line.currency(columns, &amount, self.options)
                {
                    // Fees, unlike payments, can be fractions of a cent.
                    (habits.mark_by_currency)
                        .note(amount.mark_by_currency(line.layout.unit, currency));
                }
            });
            habits
        })
    }

    fn kind(&self, line: Line) -> Result<RowKind, Fault> {
        let kind = |word: &str| words::kind(word, line.layout.export, self.options);
        match line.text(Role::Type) {
            Some(word) => kind(word).ok_or((Role::Type, UNKNOWN_TYPE)),
            None => Ok((kind("blank").filter(|kind| *kind != RowKind::Unclear))
                .unwrap_or(RowKind::Unstated)),
        }
    }

    /// Only these must be readable in full. Of the rest, what can be read is.
    fn is_a_payment(&self, line: Line) -> bool {
        !line.is_skipped() && self.kind(line).map_or(true, RowKind::is_an_operation)
    }

    /// Visits the row, or else adds all that is wrong with it to `faults`.
    pub(super) fn visit_row(
        &self,
        line: Line,
        faults: &mut Vec<Fault>,
        visit: &mut dyn FnMut(Row<'_>),
    ) {
        let (export, stated_kind) = (line.layout.export, self.kind(line));
        let mut kind = noting(faults, stated_kind).unwrap_or(RowKind::Unclear);
        let status_word = line.text(Role::Status);
        let (word, cause) = status_word.map_or(("blank", NO_STATUS), |it| (it, UNKNOWN_STATUS));
        let status = words::status(word, export, self.options).ok_or((Role::Status, cause));
        let status = noting(faults, status).unwrap_or(RowStatus::Pending);
        let roles = [
            Role::Id,
            Role::OperationId,
            Role::ParentId,
            Role::Key,
            Role::Account,
            Role::IdempotencyKey,
        ];
        let [id, operation_id, parent_id, key, account, idempotency_key] =
            roles.map(|role| noting(faults, line.identifier(role)).flatten());
        if export.is_none() && id.is_none() && line.text(Role::Id).is_none() {
            faults.push((Role::Id, NO_ID));
        }
        let (money, is_negative) = self.money(line, faults).unzip();
        let needs_amount = matches!(
            kind,
            RowKind::Unstated | RowKind::Operation(Kind::Charge | Kind::Authorize | Kind::Transfer)
        );
        if money.is_none() && needs_amount && status.is_live() && line.amount_cell().is_none() {
            faults.push((Role::Amount, NO_AMOUNT));
        }
        let time = noting(faults, self.time(line)).flatten();
        let is_skipped = line.is_skipped();
        if is_skipped || !stated_kind.map_or(true, RowKind::is_an_operation) {
            faults.clear();
        } else if !faults.is_empty() {
            return;
        }
        // A failure may be listed as the reverse of its payment.
        let is_negative = is_negative == Some(true) && status.is_live();
        if is_negative && kind == RowKind::Operation(Kind::Charge) {
            kind = RowKind::Unstated;
        }
        let mut references = line.texts(Role::Reference);
        let references = [references.next(), references.next()];
        visit(Row {
            file: self.place,
            line: line.cells.line,
            id: id.unwrap_or_default(),
            // Without an id it is free text.
            operation_id: operation_id.filter(|_| id.is_some()),
            parent_id,
            key,
            account,
            idempotency_key,
            references: references.each_ref().map(Option::as_deref),
            money,
            is_negative,
            kind,
            status,
            is_taken: match (kind, status) {
                (_, RowStatus::Failed) => false,
                (RowKind::Unstated | RowKind::Operation(Kind::Authorize), _) => {
                    line.is_captured()
                        || (status == RowStatus::Succeeded
                            && status_word.is_some_and(words::says_taken))
                }
                (
                    RowKind::Operation(Kind::Charge),
                    RowStatus::Authorized | RowStatus::EndedHold,
                ) => line.is_captured(),
                _ => false,
            },
            refunded: self.refunded(line, status_word, money),
            time,
            is_skipped,
            marks: line.marks(id.is_some()),
        });
    }

    /// The amount, and whether it is negative.
    fn money(&self, line: Line, faults: &mut Vec<Fault>) -> Option<(Money, bool)> {
        let (columns, text) = line.amount_cell()?;
        let written = noting(faults, line.amount(columns, &text))?;
        let currency = noting(faults, line.currency(columns, &written, self.options));
        // Any currency will do to find out what else the amount needs.
        let assumed = currency.or_else(|| "CLF".parse().ok())?;
        let amount = noting(faults, self.minor_units(line, written, assumed))?;
        currency.map(|currency| (Money { amount, currency }, written.is_negative))
    }

    fn minor_units(&self, line: Line, written: Amount, currency: Currency) -> Result<u64, Fault> {
        let mark = match written.form {
            Form::Unmarked => Mark::Point,
            Form::Shows(mark) => mark,
            Form::Ambiguous(_) => {
                let habits = self.habits();
                let by_currency = (habits.mark_by_currency.always())
                    .filter(|_| matches!(habits.mark, Habit::Unseen));
                let mark = habits.mark.always().or(self.options.decimal_mark);
                mark.or(by_currency)
                    .ok_or((Role::Amount, AMBIGUOUS_AMOUNT))?
            }
        };
        (written.minor_units(mark, line.layout.unit, currency))
            .map_err(|cause| (Role::Amount, cause))
    }

    /// A status of `Refunded` may stand for a part, so an amount comes first.
    fn refunded(&self, line: Line, status: Option<&str>, money: Option<Money>) -> Refunded {
        let by_status = status.map_or(Refunded::Nothing, words::refunded);
        let Some((text, paid)) = line.text(Role::Refunded).zip(money) else {
            return by_status;
        };
        let amount = Amount::parse(text).ok();
        match amount.and_then(|amount| self.minor_units(line, amount, paid.currency).ok()) {
            Some(0) | None => by_status.min(Refunded::Part(1)),
            // A status such as `refund_failed` makes it the amount that was asked for.
            Some(all) if all == paid.amount && by_status != Refunded::Part(1) => Refunded::Whole,
            Some(part) => Refunded::Part(part),
        }
    }

    fn time(&self, line: Line) -> Result<Option<Period>, Fault> {
        let Some(created) = line.created() else {
            return Ok(None);
        };
        let (text, zone_name) = split_zone(&created);
        let zone = match (zone_name, line.text(Role::TimeZone)) {
            (Some(name), _) => Some(self.zone(name).map_err(|_| (Role::Created, NOT_A_DATE))?),
            (None, Some(name)) => Some(self.zone(name).map_err(|_| (Role::TimeZone, NOT_A_ZONE))?),
            (None, None) => None,
        };
        let zone =
            (zone.as_ref().or(line.layout.zone.as_ref())).or(self.options.time_zone.as_ref());
        let written = match Written::read(text, None) {
            Err(BadTime::Ambiguous(..)) => Written::read(text, Some(self.date_order(line, zone)?)),
            written => written,
        };
        let moments = written.ok().and_then(|written| match written {
            Written::Exact(time) => Some((time, time)),
            Written::Local(civil) => zone.unwrap_or(&Zone::utc()).moments(civil),
        });
        let ms = |time: jiff::Timestamp| u64::try_from(time.as_millisecond()).ok();
        let (first_ms, last_ms) = (moments.and_then(|(first, last)| ms(first).zip(ms(last))))
            .ok_or((Role::Created, NOT_A_DATE))?;
        // The export may have dropped the seconds, or their fraction.
        let precision_ms = match last_ms {
            _ if time::is_only_a_date(text) => DAY_MS,
            ms if ms.is_multiple_of(MINUTE_MS) => MINUTE_MS,
            ms if ms.is_multiple_of(1000) => 1000,
            _ => 1,
        };
        Ok(Some(Period::new(first_ms, last_ms + precision_ms - 1)))
    }

    /// For a known export it may be assumed, since the times of known payments would show a mistake.
    fn date_order(&self, line: Line, zone: Option<&Zone>) -> Result<DateOrder, Fault> {
        let assumed = line.layout.export.map(|export| {
            match export.is_month_first || zone.is_none_or(Zone::is_in_north_america) {
                true => DateOrder::MonthFirst,
                false => DateOrder::DayFirst,
            }
        });
        let order = (self.habits().date_order.always()).or(self.options.date_order);
        order.or(assumed).ok_or((Role::Created, AMBIGUOUS_DATE))
    }

    fn zone(&self, name: &str) -> Result<Zone, &'static str> {
        let mut zones = self.zones.borrow_mut();
        if let Some((_, zone)) = zones.iter().find(|(known, _)| known == name) {
            return zone.clone();
        }
        zones.truncate(MOST_ZONES_KEPT - 1);
        zones.push_mut((name.into(), name.parse())).1.clone()
    }
}

fn noting<T>(faults: &mut Vec<Fault>, read: Result<T, Fault>) -> Option<T> {
    read.map_err(|fault| faults.push(fault)).ok()
}

/// Takes the zone from a time such as `2027-01-31 04:15:20 PST`.
fn split_zone(text: &str) -> (&str, Option<&str>) {
    let is_a_name = |word: &str| word.starts_with(char::is_alphabetic) && word.len() > 2;
    match text.rsplit_once(' ') {
        Some((time, name)) if time.contains(':') && is_a_name(name) => (time, Some(name)),
        _ => (text, None),
    }
}
