//! What the files have shown of themselves, and so what their rows and their silence prove.

use super::misreading::Misreading;
use super::period::{DAY_MS, EDGE_MS, SETTLING_MS};
use super::row::Fit;
use super::survey::{Comparison, FileSurvey, hash, id_sort, looks_like};
use super::{
    Group, KeyHistory, LedgerFile, Obstacle, Payment, Period, Row, RowKind, RowStatus, Survey,
};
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
    files: Vec<File>,
    /// It has every known payment of its period, with the right amount and time.
    is_whole: bool,
    survey: Survey,
}

struct File {
    traits: LedgerFile,
    survey: FileSurvey,
    misreadings: Vec<Misreading>,
    /// Whether no payment that it lacks is earlier than all that it has, and whether none is later.
    reaches: (bool, bool),
}

impl Reading {
    pub fn new(mut survey: Survey, files: &[LedgerFile], terms: Terms) -> Self {
        survey.files.resize_with(files.len(), Default::default);
        let mut lacking = [Period::NEVER; Kind::ALL.len()];
        for (calls, kind) in &survey.lacking {
            lacking[*kind as usize].join(Period::new(calls.until_ms, calls.from_ms));
        }
        let file = |(survey, traits): (FileSurvey, &LedgerFile)| {
            let lacking = traits.lists.iter().map(|kind| lacking[*kind as usize]);
            let lacking = lacking.fold(Period::NEVER, Period::joined);
            File {
                misreadings: Misreading::all_in(&survey, traits),
                reaches: (
                    lacking.from_ms >= survey.begun.from_ms,
                    lacking.until_ms <= survey.begun.until_ms && !traits.has_only_settled,
                ),
                traits: traits.clone(),
                survey,
            }
        };
        let mut reading = Self {
            terms,
            files: survey.files.drain(..).zip(files).map(file).collect(),
            is_whole: !survey.has_misstated,
            survey,
        };
        let mut lacking = std::mem::take(&mut reading.survey.lacking).into_iter();
        reading.is_whole &= lacking.all(|(calls, kind)| reading.should_have(kind, calls).is_err());
        reading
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
        let mut amounts = survey.amounts.keys();
        traits.export.is_some()
            || amounts.any(|(currency, it)| currency.exponent() > 0 && *it == Comparison::Same)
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
        let surely = live
            .clone()
            .filter(|it| it.row.kind != RowKind::Unclear)
            .count();
        let is_contradictory = payments.iter().any(|payment| payment.is_contradictory);
        match (live.clone().count(), live.clone().next()) {
            (count, _) if surely > 1 => Shown::Several(count),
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
        let target = history.command.and_then(|(_, asked)| asked.target);
        let is_comparable = |id: &str| {
            let looks_alike =
                looks_like(id, payment.row) && !file.misreadings.contains(&Misreading::Ids);
            // A gateway may answer a capture or a refund with the id of what it acts on.
            Some(id) != target && (looks_alike || file.survey.id_sorts.contains(&id_sort(id)))
        };
        let id = history.belief.and_then(|belief| belief.payment_id);
        !payment.row.id.is_empty()
            && id.is_some_and(|id| !history.is_booked_as(id) && is_comparable(id))
    }

    pub fn lists(&self, kind: Kind) -> bool {
        self.files
            .iter()
            .any(|file| file.traits.lists.contains(&kind))
    }

    /// Whether it has a row even for such a command that moves no money.
    pub fn lists_surely(&self, kind: Kind) -> bool {
        (self.files.iter()).any(|file| file.traits.is_listing && file.traits.lists.contains(&kind))
    }

    /// Whether a payment that succeeded in this period would be in the ledger.
    pub fn should_have(&self, kind: Kind, calls: Period) -> Result<(), Obstacle> {
        self.in_any_file(
            kind,
            |File {
                 traits,
                 survey,
                 reaches,
                 ..
             }| {
                let settling_ms = u64::from(traits.has_only_settled) * SETTLING_MS;
                let Period {
                    mut from_ms,
                    until_ms,
                } = calls.widened(0, settling_ms);
                if traits.is_listing && matches!(kind, Kind::Capture | Kind::Cancel) {
                    // It is listed under the date of its authorization, however old.
                    from_ms = 0;
                }
                let has_start = match self.terms.ledger_from_ms {
                    Some(stated_ms) => stated_ms.saturating_add(EDGE_MS) <= from_ms,
                    None => traits.is_listing || reaches.0 || survey.ended.from_ms <= from_ms,
                };
                let has_end = match self.terms.ledger_to_ms {
                    _ if until_ms > self.terms.now_ms => false,
                    Some(stated_ms) => until_ms.saturating_add(EDGE_MS) < stated_ms,
                    None => traits.is_listing || reaches.1 || until_ms <= survey.begun.until_ms,
                };
                require(
                    traits.is_listing || survey.begun != Period::NEVER,
                    Obstacle::UnprovenLedger,
                )?;
                require(has_start && has_end, Obstacle::OutsideLedger)
            },
        )
    }

    /// Whether any row that is not its own might be this key's payment.
    pub fn may_hide(&self, history: &KeyHistory<'_>, kind: Kind, money: Money) -> bool {
        let calls = history.period_of_calls().unwrap_or(Period::ALWAYS);
        let has_lookalike = |file: &File| {
            // Nothing else ties such a row to a key, so not even a wrong time zone may hide it.
            let is_near = |rows: &Period| !file.has_true_times() || rows.overlaps(around(calls));
            let survey = &file.survey;
            let shows_amounts = file.traits.is_listing || survey.currencies.include(money.currency);
            // A row in another currency may have been converted.
            let mut others = (survey.unexplained_in.iter()).filter(|((of, currency), _)| {
                *of == kind && !(shows_amounts && *currency == Some(money.currency))
            });
            survey.unexplained.get(&(kind, money)).is_some_and(is_near)
                || others.any(|(_, rows)| is_near(rows))
        };
        history.mention.is_some()
            || history.related.live().next().is_some()
            || self.files.iter().any(has_lookalike)
    }

    /// Whether the ledger would have the key's payment, had a call been booked within `window`.
    /// `counts_unsettled` admits a settlement report, which has the payment only some days later.
    pub fn covers(
        &self,
        history: &KeyHistory<'_>,
        (kind, money): (Kind, Money),
        window: Period,
        counts_unsettled: bool,
    ) -> Result<(), Obstacle> {
        let is_read_rightly = self.files.iter().all(|file| file.misreadings.is_empty());
        require(is_read_rightly, Obstacle::MisreadLedger)?;
        require(self.is_whole, Obstacle::IncompleteLedger)?;
        self.in_any_file(kind, |file| {
            let File { traits, survey, .. } = file;
            if traits.is_listing {
                require(
                    !matches!(kind, Kind::Capture | Kind::Cancel) || counts_unsettled,
                    Obstacle::NotListed,
                )?;
            } else {
                let is_shown = survey.currencies.include(money.currency)
                    && survey.accounts.include(hash(history.names().0));
                require(is_shown, Obstacle::UnprovenLedger)?;
                require(
                    traits.are_types_stated || survey.kinds[kind as usize],
                    Obstacle::NotListed,
                )?;
                require(
                    counts_unsettled || !traits.has_only_settled,
                    Obstacle::OnlySettled,
                )?;
            }
            let shown = file.period(self.terms.now_ms);
            let from_ms = self.terms.ledger_from_ms.unwrap_or(shown.from_ms);
            let to_ms = self.terms.ledger_to_ms.unwrap_or(shown.until_ms);
            require(
                from_ms <= window.from_ms && window.until_ms <= to_ms,
                Obstacle::OutsideLedger,
            )
        })
    }

    /// Passes if a file that lists this type does. Otherwise gives the obstacle of the one that got furthest.
    fn in_any_file(
        &self,
        kind: Kind,
        check: impl Fn(&File) -> Result<(), Obstacle>,
    ) -> Result<(), Obstacle> {
        let mut furthest = Obstacle::NotListed;
        for file in self
            .files
            .iter()
            .filter(|it| it.traits.lists.contains(&kind))
        {
            match check(file) {
                Ok(()) => return Ok(()),
                Err(obstacle) => furthest = furthest.max(obstacle),
            }
        }
        Err(furthest)
    }

    /// Whether a row that no command owns might be one of our payments once more, under another label.
    pub fn may_be_a_double(&self, payment: &Payment<'_>, history: &KeyHistory<'_>) -> bool {
        let Payment { row, time, .. } = *payment;
        let Some(money) = row.money.filter(|_| payment.status.is_live()) else {
            return false;
        };
        if row.is_refund() && history.is_known() {
            let ids = history
                .payment_ids()
                .chain(history.own.rows().flat_map(Row::ids));
            let was_commanded = self.returned(ids.map(Group::of_payment)) > 0;
            if !was_commanded && !self.survey.untargeted_refunds.contains(&money) {
                return false;
            }
        }
        let is_near = |paid: &Period| time.is_none_or(|time| time.overlaps(around(*paid)));
        (Kind::ALL
            .into_iter()
            .filter(|kind| row.fit(*kind) != Fit::No))
        .any(|kind| self.survey.paid.get(&(kind, money)).is_some_and(is_near))
    }

    /// How much commands have given back of the payment with these ids.
    pub(super) fn returned(&self, ids: impl Iterator<Item = Group>) -> u64 {
        let amounts = ids.filter_map(|id| self.survey.returned.get(&id));
        amounts.max().copied().unwrap_or(0)
    }
}

impl File {
    fn has_true_times(&self) -> bool {
        self.traits.is_listing || self.survey.shifts.keys().eq([&0])
    }

    /// The time in which it has shown that it lists payments.
    fn period(&self, now_ms: u64) -> Period {
        let FileSurvey {
            rows, begun, ended, ..
        } = self.survey;
        // A slow call was booked at some unknown moment, so it shows less than a quick one.
        let by_calls = Period::new(
            begun.from_ms.max(ended.from_ms.saturating_sub(EDGE_MS)),
            ended.until_ms.min(begun.until_ms.saturating_add(EDGE_MS)),
        );
        match self.has_true_times() && !self.traits.has_only_settled {
            _ if self.traits.is_listing => Period::new(0, now_ms),
            true => by_calls.joined(rows),
            false => by_calls,
        }
    }
}

/// When a row might be dated that these calls left.
fn around(calls: Period) -> Period {
    calls.widened(DAY_MS, SETTLING_MS)
}

pub(super) fn require(is_met: bool, otherwise: Obstacle) -> Result<(), Obstacle> {
    is_met.then_some(()).ok_or(otherwise)
}
