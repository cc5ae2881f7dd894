//! What the files have shown of themselves, and so what their rows prove.

use foldhash::HashSet;
use itertools::izip;

use super::candidates::suits;
use super::follow_ups::FollowUps;
use super::misreading::Misreading;
use super::obstacle::{Obstacle, require};
use super::period::{EDGE_MS, Periods, SETTLING_MS, around};
use super::rivals::Rivals;
use super::row::{Fit, may_bear_date_of_hold};
use super::survey::{FileSurvey, Lacking, id_sort, looks_like};
use super::{KeyHistory, LedgerFile, Payment, Period, Row, RowKind, RowStatus, Survey, Tie};
use crate::payment::{Kind, Money};

#[derive(Clone, Copy, Default)]
pub struct Terms {
    /// No later than the moment at which the ledger was opened.
    pub now_ms: u64,
    pub lands_within_ms: u64,
    /// The period that the user says the ledger covers. Otherwise each file covers what it shows.
    pub ledger_from_ms: Option<u64>,
    pub ledger_to_ms: Option<u64>,
}

/// What a key's own rows come to.
pub enum Shown<'a> {
    Several(usize),
    /// One payment, which is not the one that the gateway answered with.
    Other(&'a Payment<'a>),
    Contradiction,
    One(&'a Payment<'a>),
    EndedHold,
    /// It has no row, or only failed ones.
    Nothing,
}

pub struct Reading {
    pub terms: Terms,
    pub(super) files: Vec<File>,
    /// It has every known payment of its period, with the right amount and time.
    pub(super) is_whole: bool,
    pub follow_ups: FollowUps,
    pub(super) rivals: Rivals,
    paid: Periods<(Kind, Money)>,
    /// The known payments that have no row.
    lacking: HashSet<(Kind, Money)>,
}

pub(super) struct File {
    pub place: u32,
    pub traits: LedgerFile,
    pub survey: FileSurvey,
    pub misreadings: Vec<Misreading>,
    /// No payment that it lacks is earlier than all that it has.
    pub reaches_start: bool,
    pub reaches_end: bool,
}

impl Reading {
    pub fn new(mut survey: Survey, files: &[LedgerFile], terms: Terms) -> Self {
        survey.files.resize_with(files.len(), Default::default);
        survey.follow_ups.finish();
        let is_listed = |hold| survey.follow_ups.has_amount_taken(hold).is_some();
        survey.lacking.retain(|it| !it.hold.is_some_and(is_listed));
        let mut lacking = [Period::NEVER; Kind::ALL.len()];
        for Lacking { calls, kind, .. } in &survey.lacking {
            lacking[*kind as usize].join(Period::new(calls.until_ms, calls.from_ms));
        }
        let file = |(mut survey, traits, place): (FileSurvey, &LedgerFile, u32)| {
            let lacking = traits.lists.iter().map(|kind| lacking[*kind as usize]);
            let lacking = lacking.fold(Period::NEVER, Period::joined);
            survey.unexplained.finish();
            File {
                place,
                misreadings: Misreading::all_in(&survey, traits),
                reaches_start: lacking.from_ms >= survey.begun.from_ms,
                reaches_end: lacking.until_ms <= survey.begun.until_ms && !traits.has_only_settled,
                traits: traits.clone(),
                survey,
            }
        };
        // A hold may be listed only as its capture.
        survey.lacking.retain(|it| it.kind != Kind::Authorize);
        let mut reading = Self {
            terms,
            files: izip!(survey.files, files, 0..).map(file).collect(),
            is_whole: !survey.has_misstated,
            follow_ups: survey.follow_ups,
            rivals: survey.rivals,
            paid: survey.paid,
            lacking: HashSet::from_iter(survey.lacking.iter().map(|it| (it.kind, it.money))),
        };
        reading.is_whole &=
            !(survey.lacking.iter()).any(|it| reading.might_have(it.kind, it.calls));
        reading
    }

    /// Whether a payment that succeeded in this period would be in some file, were it of that file's gateway.
    fn might_have(&self, kind: Kind, calls: Period) -> bool {
        (self.listing(kind)).any(|file| self.file_should_have(file, kind, calls).is_ok())
    }

    pub(super) fn listing(&self, kind: Kind) -> impl Iterator<Item = &File> + Clone {
        (self.files.iter()).filter(move |file| file.traits.lists.contains(&kind))
    }

    pub(super) fn file_should_have(
        &self,
        file: &File,
        kind: Kind,
        calls: Period,
    ) -> Result<(), Obstacle> {
        let File { traits, survey, .. } = file;
        let is_proven = traits.is_listing || survey.begun != Period::NEVER;
        require(is_proven, Obstacle::UnprovenLedger)?;
        let settling_ms = u64::from(traits.has_only_settled) * SETTLING_MS;
        let Period { from_ms, until_ms } = calls.widened(0, settling_ms);
        // It is listed under the date of its authorization, however old.
        let is_dated_earlier = traits.is_listing && may_bear_date_of_hold(kind);
        let from_ms = if is_dated_earlier { 0 } else { from_ms };
        let (stated_from_ms, stated_to_ms) = self.stated_period(file);
        let has_start = match stated_from_ms {
            Some(stated_ms) => stated_ms.saturating_add(EDGE_MS) <= from_ms,
            None => traits.is_listing || file.reaches_start || survey.ended.from_ms <= from_ms,
        };
        let has_end = match stated_to_ms {
            _ if until_ms > self.terms.now_ms => false,
            Some(stated_ms) => until_ms.saturating_add(EDGE_MS) < stated_ms,
            None => traits.is_listing || file.reaches_end || until_ms <= survey.begun.until_ms,
        };
        require(has_start && has_end, Obstacle::OutsideLedger)
    }

    /// An export's period is chosen by the gateway's clock.
    pub(super) fn stated_period(&self, file: &File) -> (Option<u64>, Option<u64>) {
        let ours = |ms| file.survey.on_our_clock(Period::at(ms));
        (
            (self.terms.ledger_from_ms).map(|ms| ours(ms).from_ms),
            (self.terms.ledger_to_ms).map(|ms| ours(ms).until_ms),
        )
    }

    /// A sentence for each way in which a file seems to be misread.
    pub fn misreadings(&self) -> Vec<String> {
        let describe = |file: &File| {
            Vec::from_iter(file.misreadings.iter().map(|it| it.describe(&file.traits)))
        };
        self.files.iter().flat_map(describe).collect()
    }

    pub fn file_of(&self, row: &Row<'_>) -> &LedgerFile {
        &self.files[row.file as usize].traits
    }

    pub fn is_misread(&self, row: &Row<'_>) -> bool {
        !self.files[row.file as usize].misreadings.is_empty()
    }

    /// Whether other rows have shown in which unit the row's file has its amounts.
    pub fn knows_unit(&self, row: &Row<'_>) -> bool {
        let File { traits, survey, .. } = &self.files[row.file as usize];
        traits.export.is_some() || survey.currencies().any(|currency| currency.exponent() > 0)
    }

    /// Whether the row may be a known payment that its file lacks, as it has none at all, or none of that type.
    pub fn ties_nothing(&self, row: &Row<'_>) -> bool {
        let file = &self.files[row.file as usize];
        let may_be = |kind| {
            !file.survey.kinds[kind as usize]
                && suits(row, kind)
                && (row.money).is_some_and(|money| self.lacking.contains(&(kind, money)))
        };
        !file.traits.is_listing
            && ((file.survey.begun == Period::NEVER && !file.reaches_start)
                || Kind::ALL.into_iter().any(may_be))
    }

    /// Whether a file with no known payment of this type has a row that may be this one.
    pub fn may_have_untied(&self, payment: (Kind, Money), calls: Period) -> bool {
        self.files.iter().any(|File { traits, survey, .. }| {
            !traits.is_listing
                && !survey.kinds[payment.0 as usize]
                && survey.unexplained.has_amount(payment, around(calls), true)
        })
    }

    /// When the payment may have been booked by payonce's clock.
    pub fn time_of(&self, payment: &Payment<'_>) -> Option<Period> {
        let survey = &self.files[payment.row.file as usize].survey;
        (payment.time).map(|time| time.widened(survey.ahead_ms, survey.behind_ms))
    }

    /// Whether the row differs from this amount only as its whole file does.
    pub fn is_amount_misread(&self, row: &Row<'_>, asked: Money) -> bool {
        let mut misreadings = self.files[row.file as usize].misreadings.iter();
        (row.money).is_some_and(|booked| misreadings.any(|it| it.explains(booked, asked)))
    }

    /// Whether some known payment in the row's file has another time than payonce's.
    pub fn is_time_in_doubt(&self, row: &Row<'_>) -> bool {
        let mut shifts = self.files[row.file as usize].survey.shifts.keys();
        shifts.any(|steps| *steps != 0)
    }

    pub fn show<'a>(&self, history: &'a KeyHistory<'a>) -> Shown<'a> {
        let (payments, live) = (&history.own.payments, history.own.live());
        let surely = live.clone().filter(|it| it.row.kind != RowKind::Unclear);
        let is_contradictory = payments.iter().any(|payment| payment.is_contradictory);
        match (live.clone().count(), live.clone().next()) {
            (count, _) if surely.count() > 1 => Shown::Several(count),
            (2.., _) => Shown::Contradiction,
            _ if is_contradictory => Shown::Contradiction,
            (_, Some(payment)) if self.is_another(payment, history) => Shown::Other(payment),
            (_, Some(payment)) => Shown::One(payment),
            _ if payments.iter().any(|it| it.status == RowStatus::EndedHold) => Shown::EndedHold,
            _ => Shown::Nothing,
        }
    }

    fn is_another(&self, payment: &Payment<'_>, history: &KeyHistory<'_>) -> bool {
        let file = &self.files[payment.row.file as usize];
        let (id, target) = (history.told_id(), history.target());
        let is_comparable = |id: &str| {
            let looks_alike =
                looks_like(id, payment.row) && !file.misreadings.contains(&Misreading::Ids);
            // A gateway may answer a capture or a refund with the id of what it acts on.
            Some(id) != target && (looks_alike || file.survey.id_sorts.contains(&id_sort(id)))
        };
        !payment.row.id.is_empty()
            && id.is_some_and(|id| !history.is_booked_as_told && is_comparable(id))
    }

    /// Whether a row that no command owns might be one of the range's payments once more.
    pub fn may_be_a_double(&self, payment: &Payment<'_>) -> bool {
        let Payment { row, time, .. } = payment;
        let is_near = |paid: &Period| time.is_none_or(|time| time.overlaps(around(*paid)));
        let is_like = |kind| {
            (row.money).is_some_and(|money| self.paid.get(&(kind, money)).is_some_and(is_near))
        };
        payment.status.is_live()
            && (Kind::ALL.into_iter()).any(|kind| row.fit(kind) != Fit::No && is_like(kind))
    }

    /// Whether a refund is plainly of this key's charge, which no command can have refunded.
    /// `was_refunded` says whether a command named the charge.
    pub fn is_by_hand(
        &self,
        refund: &Payment<'_>,
        history: &KeyHistory<'_>,
        was_refunded: bool,
    ) -> bool {
        let is_its = refund.tie < Tie::Reference
            || (refund.row.parent_id).is_some_and(|id| history.told_id() == Some(id));
        let is_untargeted = |money| self.follow_ups.untargeted_refunds.contains(&money);
        history.kind() == Some(Kind::Charge)
            && is_its
            && !was_refunded
            && !refund.row.money.is_some_and(is_untargeted)
    }
}
