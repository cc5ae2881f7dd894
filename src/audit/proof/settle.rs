//! What a ledger proves about an open key. Whatever it merely suggests leaves the key open.

use super::obstacle::require;
use super::period::{EDGE_MS, SETTLING_MS};
use super::row::may_bear_date_of_hold;
use super::{
    Absence, KeyHistory, Obstacle, OpenKey, Payment, Period, Reading, RowKind, RowStatus, Shown,
    Tie,
};
use crate::payment::{Kind, Money, Status};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Proof {
    Charged { payment_id: String },
    NotCharged,
}

#[derive(Clone, Copy)]
pub struct SettlingTerms {
    /// The user allows the ledger's silence to fail a key.
    pub lacking_is_not_charged: bool,
    /// Every command that was ever sent is known, so that a row with no time cannot be an older one's.
    pub knows_all_commands: bool,
}

pub fn settle(
    history: &KeyHistory<'_>,
    open: &OpenKey<'_>,
    reading: &Reading,
    terms: SettlingTerms,
) -> Result<Proof, Obstacle> {
    let (_, asked) = (history.command.filter(|_| open.is_parked)).ok_or(Obstacle::NotParked)?;
    let landed_ms = (open.state.until_ms).saturating_add(reading.terms.lands_within_ms);
    let case = Settling {
        history,
        open,
        reading,
        terms,
        kind: asked.kind,
        money: asked.money,
        window: Period::new(open.state.born_ms, landed_ms).widened(EDGE_MS, EDGE_MS),
    };
    match reading.show(history) {
        Shown::Several(_) => Err(Obstacle::SeveralCharges),
        Shown::Other(_) => Err(Obstacle::OtherPayment),
        Shown::Contradiction => Err(Obstacle::ContradictoryRows),
        Shown::EndedHold => Err(Obstacle::EndedHold),
        Shown::One(payment) => case.by_its_row(payment),
        Shown::Nothing => case.by_silence(landed_ms),
    }
}

struct Settling<'a> {
    history: &'a KeyHistory<'a>,
    open: &'a OpenKey<'a>,
    reading: &'a Reading,
    terms: SettlingTerms,
    kind: Kind,
    money: Option<Money>,
    /// When one of its calls can have been booked.
    window: Period,
}

impl Settling<'_> {
    fn by_its_row(&self, payment: &Payment<'_>) -> Result<Proof, Obstacle> {
        let Self { history, open, .. } = self;
        let is_amount_right =
            self.money.is_none() || self.kind == Kind::Cancel || payment.row.money == self.money;
        require(is_amount_right, Obstacle::WrongAmount)?;
        require(payment.status == RowStatus::Succeeded, Obstacle::Pending)?;
        let is_an_earlier_lifes = history
            .lives()
            .filter(|life| life.born_ms != open.state.born_ms)
            .any(|life| life.payment_id.is_some_and(|id| history.is_booked_as(id)));
        let is_older = is_an_earlier_lifes || self.is_older(payment);
        require(!is_older, Obstacle::OlderRow)?;
        require(history.mention != Some(true), Obstacle::UnclearRow)?;
        if payment.tie > Tie::Id {
            let is_misread = self.reading.is_misread(payment.row);
            require(!is_misread, Obstacle::MisreadLedger)?;
            let is_sure = self.is_told_apart(payment)
                && self.is_of_its_calls(payment)
                && !payment.is_only_alike(self.kind)
                && !self.reading.rivals.may_own(history, payment);
            require(is_sure, Obstacle::UnclearRow)?;
        }
        // The gateway's own id for it stands, though the ledger may use another sort.
        let payment_id = (open.state.payment_id).unwrap_or(payment.row.id_for(self.kind));
        require(!payment_id.is_empty(), Obstacle::UnclearRow)?;
        let payment_id = payment_id.into();
        Ok(Proof::Charged { payment_id })
    }

    /// Such a row may be of an earlier use of the key. A capture may have its authorization's date.
    fn is_older(&self, payment: &Payment<'_>) -> bool {
        let is_dated_earlier = may_bear_date_of_hold(self.kind) && payment.tie <= Tie::Id;
        !(self.open.is_imported || is_dated_earlier)
            && (payment.time).is_some_and(|time| time.until_ms < self.window.from_ms)
    }

    /// An order has other payments than ours, so a row that has only its reference must suggest none of them.
    fn is_told_apart(&self, &Payment { row, tie, .. }: &Payment<'_>) -> bool {
        let pays_out = row.is_negative
            || matches!(
                row.kind,
                RowKind::Payout | RowKind::Operation(Kind::Refund | Kind::Transfer)
            );
        let has_its_direction = pays_out || !matches!(self.kind, Kind::Refund | Kind::Transfer);
        // A refund is often listed under its charge's key.
        let has_no_other_key = row.bare_key().is_none() || row.is_refund();
        match tie {
            Tie::BareKey => true,
            Tie::Contested => false,
            Tie::Unit if !self.reading.knows_unit(row) => false,
            _ => has_its_direction && has_no_other_key,
        }
    }

    /// Other payments may have the same bare key or reference, so only the time can show whose the row is.
    fn is_of_its_calls(&self, payment: &Payment<'_>) -> bool {
        let lag_ms = u64::from(self.reading.file_of(payment.row).is_dated_late) * SETTLING_MS;
        match payment.time {
            _ if self.open.is_imported => payment.tie == Tie::BareKey,
            Some(time) => time.overlaps(self.window.widened(0, lag_ms)),
            None => self.terms.knows_all_commands,
        }
    }

    /// A failed row speaks for one call alone, so the ledger must also show that no other went through.
    fn by_silence(&self, landed_ms: u64) -> Result<Proof, Obstacle> {
        let (history, reading, kind) = (self.history, self.reading, self.kind);
        let failed = || (history.own.payments.iter()).filter(|payment| !self.is_older(payment));
        let money = (self.money.filter(|_| reading.lists(kind))).ok_or(Obstacle::NotListed)?;
        require(!self.open.is_imported, Obstacle::Imported)?;
        let is_answered = match history.told_id() {
            Some(id) => (history.own.rows())
                .any(|row| !row.status.is_live() && row.ids().any(|its| its == id)),
            None => {
                self.open.state.status != Status::Pending || failed().any(|it| it.tie <= Tie::Id)
            }
        };
        require(is_answered, Obstacle::Acknowledged)?;
        let absence = Absence {
            history,
            kind,
            money,
            window: self.window,
            is_decisive: true,
        };
        let is_unclear = reading.may_hide(absence) || failed().any(|it| absence.may_have_moved(it));
        require(!is_unclear, Obstacle::UnclearRow)?;
        let may_fail = failed().next().is_some() || self.terms.lacking_is_not_charged;
        require(may_fail, Obstacle::NotInLedger)?;
        require(landed_ms <= reading.terms.now_ms, Obstacle::TooSoon)?;
        reading.covers(absence)?;
        Ok(Proof::NotCharged)
    }
}
