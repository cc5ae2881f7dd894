//! When it means something that a ledger has no row for a key.

use super::follow_ups::{ACTING, acted_on};
use super::obstacle::require;
use super::period::{EDGE_MS, SETTLING_MS, around};
use super::reading::File;
use super::row::may_bear_date_of_hold;
use super::survey::{CLOCK_TOLERANCE_MS, hash};
use super::{KeyHistory, Obstacle, Payment, Period, Reading, Refunded, RowKind};
use crate::payment::{Kind, Money};

/// A payment that should not have happened, and when it would have been booked.
#[derive(Clone, Copy)]
pub struct Absence<'a> {
    pub history: &'a KeyHistory<'a>,
    pub kind: Kind,
    pub money: Money,
    pub window: Period,
    /// The key is to be failed on this evidence alone, where otherwise the gateway has refused it too.
    pub is_decisive: bool,
}

impl Absence<'_> {
    /// Whether money may have moved, though this row of the key's own has failed. A refund may be made by
    /// voiding its payment, and only money that has moved is refunded in part.
    pub(super) fn may_have_moved(self, failed: &Payment<'_>) -> bool {
        let is_a_payment = matches!(
            failed.row.kind,
            RowKind::Operation(Kind::Charge | Kind::Authorize | Kind::Capture)
        );
        (self.kind == Kind::Refund && is_a_payment) || matches!(failed.refunded, Refunded::Part(_))
    }
}

impl Reading {
    pub fn lists(&self, kind: Kind) -> bool {
        self.listing(kind).next().is_some()
    }

    /// Whether it has a row even for such a command that moves no money.
    pub fn lists_surely(&self, kind: Kind) -> bool {
        self.listing(kind).any(|file| file.traits.is_listing)
    }

    /// Whether a payment that succeeded in this period would be in the ledger.
    pub fn should_have(&self, kind: Kind, calls: Period) -> Result<(), Obstacle> {
        self.in_each_ledger(kind, |file| self.file_should_have(file, kind, calls))
    }

    /// Whether a capture that succeeded may be shown only in a row that is older than the ledger.
    pub fn may_lack_with_its_hold(&self, history: &KeyHistory<'_>) -> bool {
        self.follow_ups.has_unlisted_hold(history)
            && (self.listing(Kind::Capture)).any(|file| file.may_show_in_parent(Kind::Capture))
    }

    /// Whether any row that is not the key's own might be its payment.
    pub fn may_hide(&self, absence: Absence<'_>) -> bool {
        let Absence { history, kind, .. } = absence;
        let calls = history.period_of_calls().unwrap_or(Period::ALWAYS);
        let has_lookalike = |file: &File| {
            let (File { traits, survey, .. }, money) = (file, absence.money);
            // Nothing else ties such a row to a key, so not even a wrong time zone may hide it.
            let period = match file.has_true_times() {
                true => around(calls),
                false => Period::ALWAYS,
            };
            let are_amounts_right = traits.is_listing || survey.shows_currency(money.currency);
            (survey.unexplained).has_amount((kind, money), period, are_amounts_right)
                || (absence.is_decisive && file.has_row_at_its_time(absence))
        };
        history.mention.is_some()
            || !history.strays.is_empty()
            || history.related.has_live()
            || self.files.iter().any(has_lookalike)
            || (absence.is_decisive
                && (self.follow_ups.has_trace_of(history) || self.rivals.may_have_row_of(history)))
    }

    /// Whether the ledger would have the payment, had it been made.
    pub fn covers(&self, absence: Absence<'_>) -> Result<(), Obstacle> {
        let (kind, window, is_decisive) = (absence.kind, absence.window, absence.is_decisive);
        let is_read_rightly = self.files.iter().all(|file| file.misreadings.is_empty());
        require(is_read_rightly, Obstacle::MisreadLedger)?;
        require(self.is_whole, Obstacle::IncompleteLedger)?;
        let has_period = |file: &File| {
            let may_be_unsettled = is_decisive && file.traits.has_only_settled;
            require(!may_be_unsettled, Obstacle::OnlySettled)?;
            let shown = file.period(self.terms.now_ms);
            let (from_ms, to_ms) = self.stated_period(file);
            let has_start = from_ms.unwrap_or(shown.from_ms) <= window.from_ms;
            let has_end = window.until_ms <= to_ms.unwrap_or(shown.until_ms);
            require(has_start && has_end, Obstacle::OutsideLedger)
        };
        in_any(self.listing(kind), |file| {
            file.lists_such(absence).and(has_period(file))?;
            let is_listed = |parent| file.survey.parents.contains(&parent);
            let has_parent = || acted_on(absence.history).is_some_and(is_listed);
            let needs_parent = is_decisive && file.may_show_in_parent(kind);
            require(!needs_parent || has_parent(), Obstacle::ParentNotListed)
        })?;
        self.in_each_ledger(kind, has_period)
    }

    /// Files may be of several gateways or accounts, and nothing says which of them had the call. So
    /// each must pass, or else another part of its ledger.
    fn in_each_ledger(
        &self,
        kind: Kind,
        check: impl Fn(&File) -> Result<(), Obstacle>,
    ) -> Result<(), Obstacle> {
        require(self.lists(kind), Obstacle::NotListed)?;
        let passed = Vec::from_iter(self.listing(kind).filter(|file| check(file).is_ok()));
        let lacking = (self.listing(kind))
            .filter(|file| !passed.iter().any(|other| file.is_of_one_ledger_with(other)));
        match lacking.clone().next() {
            Some(_) => in_any(lacking, check),
            None => Ok(()),
        }
    }
}

/// If no file passes, gives the obstacle of the one that got furthest.
fn in_any<'a>(
    files: impl Iterator<Item = &'a File>,
    check: impl Fn(&File) -> Result<(), Obstacle>,
) -> Result<(), Obstacle> {
    let mut furthest = Obstacle::NotListed;
    for file in files {
        match check(file) {
            Ok(()) => return Ok(()),
            Err(obstacle) => furthest = furthest.max(obstacle),
        }
    }
    Err(furthest)
}

impl File {
    /// Whether it has shown that no filter keeps such payments out of it.
    fn lists_such(&self, absence: Absence<'_>) -> Result<(), Obstacle> {
        let (Self { traits, survey, .. }, kind) = (self, absence.kind);
        if traits.is_listing {
            let may_be_left_out = absence.is_decisive && may_bear_date_of_hold(kind);
            return require(!may_be_left_out, Obstacle::NotListed);
        }
        let shows_account = survey.accounts.contains(&hash(absence.history.names().0))
            || (survey.accounts.len() > 1 && !absence.is_decisive);
        let shows_currency = survey.shows_currency(absence.money.currency);
        require(shows_account && shows_currency, Obstacle::UnprovenLedger)?;
        let shows_type = traits.are_types_stated || survey.kinds[kind as usize];
        require(shows_type, Obstacle::NotListed)
    }

    /// Whether such a command may only change the row of the payment that it acts on. Even a gateway
    /// that lists refunds may void a payment that has not settled.
    fn may_show_in_parent(&self, kind: Kind) -> bool {
        self.traits.may_change_rows
            && ACTING.contains(&kind)
            && !(kind == Kind::Capture && self.survey.has_capture_rows)
    }

    /// The parts of one ledger have one layout. They follow each other, or share the payments of the
    /// time in which they overlap, or list different types.
    fn is_of_one_ledger_with(&self, other: &Self) -> bool {
        let (one, two) = (&self.survey, &other.survey);
        let reaches_into = |one: Period, two: Period| one.overlaps(two.narrowed(EDGE_MS, EDGE_MS));
        let precedes = |one: Period, two: Period| {
            one != Period::NEVER && two != Period::NEVER && one.until_ms <= two.from_ms
        };
        let are_side_by_side = self.place != other.place
            && (reaches_into(one.begun, two.begun) || reaches_into(two.begun, one.begun))
            && !(precedes(one.rows, two.rows) || precedes(two.rows, one.rows))
            && std::iter::zip(one.kinds, two.kinds).any(|(one, two)| one && two)
            && !one.shares_with.contains(&other.place);
        self.traits.layout == other.traits.layout && !are_side_by_side
    }

    /// The gateway may have added a surcharge, or split the payment, so the amount rules out no such row.
    fn has_row_at_its_time(&self, absence: Absence<'_>) -> bool {
        let (Self { traits, survey, .. }, rows) = (self, &self.survey.unexplained);
        let (history, kind, window) = (absence.history, absence.kind, absence.window);
        let lag_ms = u64::from(traits.is_dated_late) * SETTLING_MS;
        let trusted = |period: Period| match self.has_true_times() {
            true => period.widened(0, lag_ms),
            false => Period::ALWAYS,
        };
        let near = trusted(window.widened(CLOCK_TOLERANCE_MS, CLOCK_TOLERANCE_MS));
        // Where keys are listed as they were sent, another key suggests another sender.
        let for_strangers = match history.open.filter(|_| survey.has_our_keys) {
            Some(open) => {
                let calls = Period::new(open.state.born_ms, open.state.until_ms);
                trusted(calls.widened(EDGE_MS + survey.behind_ms, EDGE_MS + survey.ahead_ms))
            }
            None => near,
        };
        let pays_out = matches!(kind, Kind::Refund | Kind::Transfer | Kind::Custom);
        rows.nameless.has_any_in(near)
            // A listing has each key just as it was sent.
            || (!traits.is_listing && rows.strangers.has_any_in(for_strangers))
            || (pays_out && rows.outgoing.has_any_in(near))
    }

    fn has_true_times(&self) -> bool {
        self.traits.is_listing || self.survey.shifts.keys().eq([&0])
    }

    /// The time in which it has shown that it lists payments.
    fn period(&self, now_ms: u64) -> Period {
        let (rows, begun, ended) = (self.survey.rows, self.survey.begun, self.survey.ended);
        // A slow call was booked at some unknown moment, so it shows less than a quick one.
        let by_calls = Period::new(
            begun.from_ms.max(ended.from_ms.saturating_sub(EDGE_MS)),
            ended.until_ms.min(begun.until_ms.saturating_add(EDGE_MS)),
        );
        let is_zone_checked = self.survey.has_prompt_row
            || (self.traits.is_zone_stated && !self.traits.is_dated_late);
        match self.has_true_times() && is_zone_checked && !self.traits.has_only_settled {
            _ if self.traits.is_listing => Period::new(0, now_ms),
            true => by_calls.joined(self.survey.on_our_clock(rows)),
            false => by_calls,
        }
    }
}
