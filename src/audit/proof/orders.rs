//! Finds orders that were paid under more than one key, which no idempotency key can prevent.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Group, KeyHistory, Payment, Reading, Refunded, Row, RowStatus, Tie};
use crate::payment::{Kind, Money, Source, Status};

/// A command with a reference that went through.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Paid<'a> {
    pub is_in_range: bool,
    pub source: Source,
    pub arrived_ms: u64,
    pub account: &'a str,
    pub reference: &'a str,
    pub key: &'a str,
    pub kind: Kind,
    pub money: Option<Money>,
    pub payment_id: Option<&'a str>,
    /// The ledger's id for it, if that is another.
    booked_id: Option<&'a str>,
    target: Option<&'a str>,
    /// The sum of the refunds that are listed under it, with no command.
    returned: u64,
    /// The same for those that name only the order, and so came to any of its keys.
    returned_on_order: u64,
    refunded: Refunded,
    /// One of those refunds is pending, has failed or was canceled.
    has_undone_refund: bool,
    is_booked: bool,
    /// The ledger shows that it has been voided or has lapsed since.
    has_ended: bool,
}

impl<'a> Paid<'a> {
    pub fn of(history: &KeyHistory<'a>, reading: Option<&Reading>) -> Option<Self> {
        let (delivered, asked) = history.command?;
        let reference = asked.reference?;
        let booked = history.own.succeeded().next();
        let believed = history
            .belief
            .filter(|belief| belief.status == Status::Succeeded);
        if booked.is_none() && believed.is_none() {
            return None;
        }
        let row: Option<&Row<'a>> = booked.map(|payment| payment.row);
        let payment_id = (believed.and_then(|belief| belief.payment_id)).or(row.map(|row| row.id));
        let refunds = (history.related.payments.iter()).filter(|it| it.row.is_refund());
        let is_done = |refund: &&Payment<'_>| {
            let is_taken_back = |id| reading.is_some_and(|it| it.follow_ups.is_taken_back(id));
            refund.status == RowStatus::Succeeded && !is_taken_back(refund.row.id_for(Kind::Refund))
        };
        let currency = asked.money.map(|money| money.currency);
        let is_loose = |it: &Payment<'_>| it.tie >= Tie::Reference && it.row.parent_id.is_none();
        let returned = |loosely| {
            let such = (refunds.clone()).filter(|it| is_done(it) && is_loose(it) == loosely);
            (such.filter_map(|it| it.row.money.filter(|it| Some(it.currency) == currency)))
                .fold(0, |sum, money| money.amount.saturating_add(sum))
        };
        Some(Self {
            is_in_range: history.is_in_range(),
            source: delivered.source,
            arrived_ms: delivered.arrived_ms,
            account: delivered.account?,
            reference,
            key: delivered.key?,
            kind: asked.kind,
            money: asked.money,
            payment_id,
            booked_id: (row.into_iter().flat_map(Row::ids)).find(|id| Some(*id) != payment_id),
            target: asked
                .target
                .or(row.filter(|it| it.is_refund()).and_then(|it| it.parent_id)),
            returned: returned(false),
            returned_on_order: returned(true),
            refunded: booked.map_or(Refunded::Nothing, |payment| payment.refunded),
            has_undone_refund: !refunds.clone().all(|it| is_done(&it)),
            is_booked: booked.is_some(),
            has_ended: history.own.live().next().is_none() && history.has_row_with_its_id(),
        })
    }

    pub fn order(&self) -> Group {
        Group::named("order", (self.account, self.reference))
    }

    fn is_a_loose_refund(&self) -> bool {
        self.kind == Kind::Refund && self.target.is_none()
    }

    fn stands(&self, reading: &Reading) -> bool {
        !self.ids().any(|id| reading.follow_ups.is_taken_back(id))
    }

    fn ids(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.payment_id.into_iter().chain(self.booked_id)
    }
}

/// What has been given back on one order. Each refund or cancel undoes at most its own amount.
struct Returns<'a> {
    reading: &'a Reading,
    /// How much of the refunds of each payment id has been set against a payment.
    spent: BTreeMap<&'a str, u64>,
    /// These name the order and no payment.
    refunds: BTreeMap<Money, u64>,
    cancels: u64,
    /// The smallest refund that may be of any of its payments. One that was taken back counts as zero.
    least_loose_refund: u64,
    /// Then no mark counts, since a payment may be marked as soon as a refund is asked for.
    has_undone_refund: bool,
}

impl<'a> Returns<'a> {
    /// A refund that names a hold may be of its captures of other amounts, so those come first.
    fn reserve_for_other_captures(&mut self, same: &[Paid<'a>], money: Money) {
        let captures = same.iter().filter(|it| it.kind == Kind::Capture);
        let holds = captures.filter_map(|it| it.target);
        for hold in holds.clone() {
            let captured = self.reading.follow_ups.sum(Kind::Capture, hold);
            self.spent.insert(hold, captured.unwrap_or(0));
        }
        for hold in holds {
            (self.spent.entry(hold)).and_modify(|it| *it = it.saturating_sub(money.amount));
        }
    }

    /// Whether the payment was given back whole. A refund of a part leaves the order paid twice.
    fn undo(&mut self, paid: &Paid<'a>, Money { amount, currency }: Money) -> bool {
        let follow_ups = &self.reading.follow_ups;
        // Captures may share their authorization's id, and so its refunds.
        let captured = paid.target.filter(|_| paid.kind == Kind::Capture);
        let ids = || paid.ids().chain(captured);
        let by_commands = ids()
            .filter_map(|id| follow_ups.given_back(id, currency))
            .max();
        let is_shown_as_refunded = match (
            paid.refunded,
            by_commands.unwrap_or(0).saturating_add(paid.returned),
        ) {
            _ if self.has_undone_refund => paid.returned >= amount,
            (Refunded::Whole, _) => true,
            // An amount says more than a status.
            (Refunded::Seemingly, 0) => self.least_loose_refund >= amount && by_commands.is_none(),
            (Refunded::Seemingly, known) => known >= amount,
            _ => paid.returned >= amount,
        };
        let cancels = ids()
            .filter_map(|id| follow_ups.sum(Kind::Cancel, id))
            .max();
        let is_canceled = match paid.kind {
            Kind::Refund => return cancels >= Some(amount.max(1)),
            // A cancel may end only what is left of a hold.
            Kind::Capture => paid.has_ended,
            Kind::Authorize if ids().any(|id| follow_ups.sum(Kind::Capture, id).is_some()) => false,
            // A cancel may be accepted and then fail, so only the ledger undoes money that it shows.
            Kind::Charge | Kind::Transfer | Kind::Custom if paid.is_booked => {
                cancels >= Some(amount.max(1))
            }
            _ => paid.has_ended || cancels.is_some_and(|it| !(1..amount).contains(&it)),
        };
        let mut take_refund = |id| {
            let spent = self.spent.entry(id).or_default();
            let is_enough = follow_ups
                .given_back(id, currency)
                .unwrap_or(0)
                .saturating_sub(*spent)
                >= amount;
            *spent += u64::from(is_enough) * amount;
            is_enough
        };
        if (is_canceled && cancels.is_some()) || ids().any(&mut take_refund) {
            return true;
        }
        // Only its row shows it, and that may be the work of a command that names only the order.
        if is_canceled {
            self.cancels = self.cancels.saturating_sub(1);
        } else if is_shown_as_refunded {
            let credit = self.refunds.entry(Money { amount, currency }).or_default();
            *credit = credit.saturating_sub(amount.saturating_sub(paid.returned));
        }
        is_canceled || is_shown_as_refunded
    }

    /// Whether what names only the order undoes so many of these payments. A cancel may as well
    /// be of any of the order's `others`.
    fn undo_any(&mut self, kind: Kind, money: Money, count: u64, others: u64) -> bool {
        let (credit, cost) = match kind {
            Kind::Charge | Kind::Capture => (
                self.refunds.entry(money).or_default(),
                money.amount.saturating_mul(count),
            ),
            Kind::Authorize => (&mut self.cancels, count + others),
            _ => return false,
        };
        credit
            .checked_sub(cost)
            .inspect(|left| *credit = *left)
            .is_some()
    }
}

/// The sums of the refunds that name only the order, by the amount of the payment that they are of.
/// One that would fit payments of two amounts shows nothing about either.
fn loose_refunds(order: &[&Paid<'_>], reading: &Reading) -> BTreeMap<Money, u64> {
    let follow_ups = &reading.follow_ups;
    let captured = BTreeSet::from_iter(
        order
            .iter()
            .filter(|it| it.kind == Kind::Capture)
            .filter_map(|it| it.target),
    );
    let refundable = |paid: &&Paid<'_>| {
        let Money { amount, currency } = paid.money.filter(|_| !paid.has_ended)?;
        let amount = match paid.kind {
            Kind::Charge | Kind::Capture => amount,
            // Its captures have no reference, or another.
            Kind::Authorize if !paid.ids().any(|id| captured.contains(id)) => (paid
                .ids()
                .filter_map(|id| follow_ups.sum(Kind::Capture, id)))
            .max()?,
            _ => return None,
        };
        let is_left = |id| follow_ups.given_back(id, currency) < Some(amount);
        paid.ids().all(is_left).then_some((currency, amount))
    };
    let taken = BTreeSet::from_iter(order.iter().filter_map(refundable));
    let refunds = (order.iter()).filter(|it| it.is_a_loose_refund() && it.stands(reading));
    let by_hand = order.iter().filter_map(|it| {
        let amount = Some(it.returned_on_order).filter(|it| *it > 0)?;
        Some(Money {
            amount,
            ..it.money?
        })
    });
    let mut sums = BTreeMap::<_, u64>::new();
    for Money { amount, currency } in refunds.filter_map(|it| it.money).chain(by_hand) {
        let mut fitting = taken.range((currency, amount)..=(currency, u64::MAX));
        if let (Some(&(_, paid)), None) = (fitting.next(), fitting.next()) {
            let sum = sums
                .entry(Money {
                    amount: paid,
                    currency,
                })
                .or_default();
            *sum = sum.saturating_add(amount);
        }
    }
    sums
}

/// Among one order's payments, each set that is the same payment more than once, the earliest first.
pub fn repeated<'a>(order: &[&Paid<'a>], reading: &'a Reading) -> Vec<Vec<Paid<'a>>> {
    let count = |is: &dyn Fn(&Paid<'_>) -> bool| order.iter().filter(|it| is(it)).count() as u64;
    let cancelable = count(&|it| it.kind != Kind::Cancel);
    let loose_amount = |paid: &Paid<'_>| match paid.money?.amount {
        _ if paid.returned_on_order > 0 => Some(paid.returned_on_order),
        amount if paid.is_a_loose_refund() => Some(u64::from(paid.stands(reading)) * amount),
        amount => ((1..amount).contains(&paid.returned) && paid.refunded == Refunded::Nothing)
            .then_some(0),
    };
    let mut returns = Returns {
        reading,
        has_undone_refund: order.iter().any(|it| it.has_undone_refund),
        spent: BTreeMap::new(),
        refunds: loose_refunds(order, reading),
        cancels: count(&|it| it.kind == Kind::Cancel && it.target.is_none()),
        least_loose_refund: order
            .iter()
            .filter_map(|it| loose_amount(it))
            .min()
            .unwrap_or(u64::MAX),
    };
    let payments: BTreeMap<_, _> = (order.iter())
        .filter(|paid| matches!(paid.kind, Kind::Charge | Kind::Authorize))
        .flat_map(|paid| paid.ids().map(|id| (id, **paid)))
        .collect();
    let captured =
        |paid: &Paid<'a>| payments.get(paid.target.filter(|_| paid.kind == Kind::Capture)?);
    let sameness = |paid: &Paid<'a>| match paid.kind {
        // A capture takes money as a charge does, unless it only completes one.
        Kind::Capture if captured(paid).is_none_or(|it| it.kind != Kind::Charge) => {
            (Kind::Charge, paid.money, None)
        }
        // Refunds of two payments are not the same refund.
        kind => (
            kind,
            paid.money,
            paid.target.filter(|_| kind == Kind::Refund),
        ),
    };
    let mut order = Vec::from_iter(order.iter().map(|paid| **paid));
    for paid in &mut order {
        // The hold's row may be all that shows the refund of its one capture.
        if let Some(hold) = captured(paid).filter(|hold| hold.money == paid.money) {
            paid.refunded = paid.refunded.max(hold.refunded);
            paid.returned = paid.returned.max(hold.returned);
        }
    }
    order.sort_unstable_by_key(|paid| (sameness(paid), paid.arrived_ms, paid.key));
    let standing = |same: &[Paid<'a>]| {
        let (kind, money) = (same[0].kind, same[0].money?);
        if kind == Kind::Cancel || same.len() < 2 {
            return None;
        }
        returns.reserve_for_other_captures(same, money);
        let left = Vec::from_iter(
            same.iter()
                .filter(|paid| !returns.undo(paid, money))
                .copied(),
        );
        let others = cancelable - same.len() as u64;
        let is_repeated =
            left.len() > 1 && !returns.undo_any(kind, money, left.len() as u64 - 1, others);
        (is_repeated && left.iter().any(|paid| paid.is_in_range)).then_some(left)
    };
    order
        .chunk_by(|a, b| sameness(a) == sameness(b))
        .filter_map(standing)
        .collect()
}
