//! Holds each file against the payments that payonce knows, one key at a time.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};

use foldhash::HashSet;
use itertools::Itertools;

use super::follow_ups::{FollowUps, names_as_parent, rowless_capture};
use super::period::{MINUTE_MS, Periods, SETTLING_MS};
use super::rivals::Rivals;
use super::row::may_bear_date_of_hold;
use super::unexplained::{self, Unexplained};
use super::{Asked, Group, KeyHistory, LedgerFile, Payment, Period, Row, RowKind, RowStatus, Tie};
use crate::payment::{Currency, Kind, Money};

/// More than clocks differ by, and less than any two time zones do.
pub(super) const CLOCK_TOLERANCE_MS: u64 = 10 * MINUTE_MS;
pub(super) const ZONE_STEP_MS: u64 = 15 * MINUTE_MS;
/// In zone steps. No two zones are further apart.
pub(super) const LARGEST_SHIFT: i64 = 26 * 4;

/// Surveys of different keys can be merged in any order.
#[derive(Default)]
pub struct Survey {
    pub(super) files: Vec<FileSurvey>,
    /// Payments that succeeded, and have no row.
    pub(super) lacking: Vec<Lacking>,
    /// Some payment that succeeded has a row with another amount or time.
    pub(super) has_misstated: bool,
    /// When the range's payments of each type and amount were made.
    pub(super) paid: Periods<(Kind, Money)>,
    pub(super) follow_ups: FollowUps,
    pub(super) rivals: Rivals,
}

pub(super) struct Lacking {
    pub calls: Period,
    pub kind: Kind,
    pub money: Money,
    /// For a capture, the hold whose row may stand for it.
    pub hold: Option<Group>,
}

#[derive(Default)]
pub(super) struct FileSurvey {
    /// From the latest that its first payment can be to the earliest that its last can be.
    pub rows: Period,
    /// When the known payments in it were begun, and when they had their outcomes.
    pub begun: Period,
    pub ended: Period,
    /// Those of rows that agree with their commands.
    pub kinds: [bool; Kind::ALL.len()],
    pub accounts: HashSet<u64>,
    /// How its amounts compare with the commands in each currency.
    pub amounts: BTreeMap<(Currency, Comparison), u64>,
    /// How many rows are later than their calls by so many zone steps.
    pub shifts: BTreeMap<i64, u64>,
    /// The most that a row with the right time is earlier than its calls, and later. Clocks differ.
    pub behind_ms: u64,
    pub ahead_ms: u64,
    /// Some row has the very time of its call, so no wrong zone hides behind a lag or a bare date.
    pub has_prompt_row: bool,
    /// Some row names its key as payonce knows it.
    pub has_our_keys: bool,
    /// Some known capture has a row of that type, so the file does not just change its hold's.
    pub has_capture_rows: bool,
    /// The other files that have one of its known payments too.
    pub shares_with: HashSet<u32>,
    /// The payments that open keys act on, and whose rows it has. A gateway may show a capture or a
    /// refund only by changing that row, however old it is.
    pub parents: HashSet<Group>,
    /// The sorts of payment id that it has been seen to share with payonce.
    pub id_sorts: HashSet<u64>,
    /// Rows whose id looks like the one that payonce has, and is another.
    pub other_ids: u64,
    pub unexplained: Unexplained,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Comparison {
    Same,
    /// As if major units had been taken for minor ones, or the reverse.
    Smaller,
    Larger,
    OtherCurrency,
    Converted,
    Other,
}

impl Comparison {
    pub fn of(booked: Money, asked: Money) -> Self {
        let scale = 10_u64.pow(asked.currency.exponent());
        let is_scaled =
            |small: Money, large: Money| small.amount.checked_mul(scale) == Some(large.amount);
        let is_same_currency = booked.currency == asked.currency;
        match (is_same_currency, booked.amount == asked.amount) {
            (true, true) => Self::Same,
            (true, false) if is_scaled(booked, asked) => Self::Smaller,
            (true, false) if is_scaled(asked, booked) => Self::Larger,
            (true, false) => Self::Other,
            (false, true) => Self::OtherCurrency,
            (false, false) => Self::Converted,
        }
    }
}

impl Survey {
    pub fn note(&mut self, history: &KeyHistory<'_>, files: &[LedgerFile]) {
        self.files.resize_with(files.len(), Default::default);
        // A pending row, or the gateway's own, may bear the date for which it is planned.
        for row in history.own.rows() {
            if let Some(time) = row.time.filter(|_| row.status != RowStatus::Pending) {
                (self.file(row).rows).join(Period::new(time.until_ms, time.from_ms));
            }
        }
        for (row, tie) in unexplained::rows_of(history) {
            (self.file(row).unexplained).note(row, tie, history.is_known());
        }
        self.follow_ups.note(history);
        let Some((_, asked)) = history.command else {
            return;
        };
        let (calls, has_succeeded) = (history.period_of_calls(), history.has_succeeded());
        if has_succeeded && history.own.payments.is_empty() {
            self.lacking
                .extend(calls.zip(asked.money).map(|(calls, money)| Lacking {
                    calls,
                    kind: asked.kind,
                    money,
                    hold: rowless_capture(history),
                }));
        }
        if !history.own.repeats.is_empty() {
            self.note_sharing(history);
        }
        let mut live = history.own.live();
        let sole = live.next().filter(|_| live.next().is_none());
        // Such a row agrees because it was chosen to.
        let is_telling = history.own.payments.iter().all(|it| it.tie < Tie::Unit);
        for row in history.own.rows().filter(|_| is_telling) {
            // Only a key's one payment must agree with its command. A stage of it may be net, or late.
            let payment = sole.filter(|payment| std::ptr::eq(payment.row, row));
            let agrees = self.compare(history, &asked, row, payment, &files[row.file as usize]);
            self.has_misstated |= !agrees && payment.is_some() && has_succeeded;
        }
    }

    fn note_sharing(&mut self, history: &KeyHistory<'_>) {
        let files = history.own.rows().map(|row| row.file);
        if !files.clone().all_equal() {
            let files = HashSet::from_iter(files);
            for file in &files {
                self.files[*file as usize].shares_with.extend(&files);
            }
        }
    }

    /// What only the settling of open keys needs.
    pub fn note_for_settling(&mut self, history: &KeyHistory<'_>, acted_on: &HashSet<Group>) {
        if !acted_on.is_empty() {
            for name in names_as_parent(history).filter(|name| acted_on.contains(name)) {
                for row in history.own.rows().filter(|row| !row.is_refund()) {
                    self.file(row).parents.insert(name);
                }
            }
        }
        self.follow_ups.note_traces(history);
        self.rivals.note(history);
        for row in history.rows_with_its_key() {
            self.file(row).has_our_keys = true;
        }
    }

    /// It is slow, and needed only if some row is not the payment of a key that it names.
    pub fn note_amount(&mut self, history: &KeyHistory<'_>) {
        let is_paid = history.has_succeeded() || history.own.has_live();
        let payment = history.kind().zip(history.money());
        if let Some(payment) = payment.filter(|_| is_paid && history.is_in_range()) {
            let calls = history.period_of_calls().unwrap_or(Period::ALWAYS);
            self.paid.note(payment, calls);
        }
    }

    fn file(&mut self, row: &Row<'_>) -> &mut FileSurvey {
        &mut self.files[row.file as usize]
    }

    /// Whether the row has its command's amount and time. If not, that counts only for a `payment`.
    fn compare(
        &mut self,
        history: &KeyHistory<'_>,
        asked: &Asked<'_>,
        row: &Row<'_>,
        payment: Option<&Payment<'_>>,
        traits: &LedgerFile,
    ) -> bool {
        let (file, calls) = (self.file(row), history.period_of_calls());
        // A key that was used again has rows of other times and amounts.
        if history.is_reused || traits.has_amount_of_hold(row, asked.kind, asked.money) {
            return true;
        }
        let amounts = row.money.zip(asked.money);
        let comparison =
            amounts.map(|(booked, asked)| (asked.currency, Comparison::of(booked, asked)));
        let time = payment.map_or(row.time, |payment| payment.time);
        let shift = (time.zip(calls)).and_then(|(time, calls)| shift(time, calls, history, traits));
        let agrees =
            comparison.is_none_or(|it| it.1 == Comparison::Same) && shift.unwrap_or(0) == 0;
        if !agrees && payment.is_none() {
            return false;
        }
        comparison.inspect(|it| *file.amounts.entry(*it).or_default() += 1);
        shift.inspect(|it| *file.shifts.entry(*it).or_default() += 1);
        // An older row may be of an earlier use of the key, and show nothing of this one's time.
        if let Some(calls) = calls.filter(|_| shift.unwrap_or(0) == 0) {
            file.begun.join(Period::at(calls.from_ms));
            // With no time and another id, it may be a later payment of the same order.
            if time.is_some() || history.told_id().is_none() || history.is_booked_as_told {
                file.ended.join(Period::at(calls.until_ms));
            }
            if let Some(time) = time.filter(|_| shift.is_some()) {
                file.has_prompt_row |= time.from_ms.abs_diff(calls.from_ms) <= CLOCK_TOLERANCE_MS;
                let behind_ms = calls.from_ms.saturating_sub(time.until_ms);
                file.note_skew(behind_ms, time.from_ms.saturating_sub(calls.until_ms));
            }
        }
        if let Some(id) = history.told_id() {
            if history.is_booked_as_told {
                file.id_sorts.insert(id_sort(id));
            } else if payment.is_some() && looks_like(id, row) {
                file.other_ids += 1;
            }
        }
        if comparison.is_some() && agrees {
            file.kinds[asked.kind as usize] = true;
            file.has_capture_rows |=
                asked.kind == Kind::Capture && row.kind == RowKind::Operation(Kind::Capture);
            file.accounts.insert(hash(history.names().0));
        }
        agrees
    }

    pub fn merged(mut self, other: Self) -> Self {
        let files = self.files.len().max(other.files.len());
        self.files.resize_with(files, Default::default);
        for (file, other) in self.files.iter_mut().zip(other.files) {
            file.merge(other);
        }
        self.lacking.extend(other.lacking);
        self.has_misstated |= other.has_misstated;
        self.follow_ups.merge(other.follow_ups);
        self.rivals.merge(other.rivals);
        self.paid.merge(other.paid);
        self
    }
}

impl FileSurvey {
    fn merge(&mut self, other: Self) {
        self.rows.join(other.rows);
        self.begun.join(other.begun);
        self.ended.join(other.ended);
        self.kinds = std::array::from_fn(|kind| self.kinds[kind] || other.kinds[kind]);
        self.accounts.extend(other.accounts);
        self.unexplained.merge(other.unexplained);
        self.parents.extend(other.parents);
        self.id_sorts.extend(other.id_sorts);
        self.other_ids += other.other_ids;
        self.has_prompt_row |= other.has_prompt_row;
        self.has_our_keys |= other.has_our_keys;
        self.has_capture_rows |= other.has_capture_rows;
        self.shares_with.extend(other.shares_with);
        self.note_skew(other.behind_ms, other.ahead_ms);
        for (comparison, count) in other.amounts {
            *self.amounts.entry(comparison).or_default() += count;
        }
        for (shift, count) in other.shifts {
            *self.shifts.entry(shift).or_default() += count;
        }
    }

    fn note_skew(&mut self, behind_ms: u64, ahead_ms: u64) {
        self.behind_ms = self.behind_ms.max(behind_ms);
        // More than that is a later stage, and not the clock.
        self.ahead_ms = self.ahead_ms.max(ahead_ms.min(CLOCK_TOLERANCE_MS));
    }

    /// The part of a period on the gateway's clock that surely lies within it on payonce's too.
    pub fn on_our_clock(&self, period: Period) -> Period {
        period.narrowed(self.behind_ms, self.ahead_ms)
    }

    /// The currencies in which some row has its command's amount.
    pub fn currencies(&self) -> impl Iterator<Item = Currency> {
        (self.amounts.keys()).filter_map(|&(of, it)| (it == Comparison::Same).then_some(of))
    }

    /// A file that has shown two currencies is not filtered by one.
    pub fn shows_currency(&self, currency: Currency) -> bool {
        self.currencies().nth(1).is_some() || self.currencies().eq([currency])
    }
}

/// By how many zone steps a row is later than its calls. `None` if its time shows nothing.
fn shift(
    booked: Period,
    calls: Period,
    history: &KeyHistory<'_>,
    file: &LedgerFile,
) -> Option<i64> {
    let last_send_ms = history.belief?.last_send_ms;
    let until_ms = last_send_ms.unwrap_or(calls.until_ms).max(calls.from_ms);
    let calls = Period::new(calls.from_ms, until_ms);
    let lag_ms = u64::from(file.is_dated_late) * 10 * SETTLING_MS;
    if booked.overlaps(calls.widened(CLOCK_TOLERANCE_MS, CLOCK_TOLERANCE_MS + lag_ms)) {
        return Some(0);
    }
    let distance_ms = booked.from_ms.abs_diff(calls.from_ms);
    let steps = distance_ms.saturating_add(ZONE_STEP_MS / 2) / ZONE_STEP_MS;
    let steps = steps.min(LARGEST_SHIFT as u64 + 1) as i64;
    match booked.from_ms > calls.from_ms {
        // A call that had no answer may have been booked late.
        true if last_send_ms.is_some() => None,
        true => Some(steps),
        // These may bear the date of their authorization.
        false if history.kind().is_some_and(may_bear_date_of_hold) => None,
        false => Some(-steps),
    }
}

/// Stripe has both `pi_…` and `ch_…` for one payment, so only ids of one sort can be compared.
pub(super) fn id_sort(id: &str) -> u64 {
    let is_prefix = |text: &&str| text.bytes().all(|byte| byte.is_ascii_alphabetic());
    let prefix = id.split_once('_').map(|(prefix, _)| prefix);
    match prefix.filter(is_prefix) {
        Some(prefix) => hash(prefix),
        None if !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit()) => 0,
        None => hash(id.len()),
    }
}

pub(super) fn looks_like(id: &str, row: &Row<'_>) -> bool {
    row.ids().any(|its| id_sort(its) == id_sort(id))
}

pub(super) fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
