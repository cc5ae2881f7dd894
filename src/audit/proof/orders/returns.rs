//! Sets an order's refunds and cancels against its payments.

use std::collections::{BTreeMap, BTreeSet};

use super::Paid;
use crate::audit::proof::{Reading, Refunded};
use crate::payment::{Kind, Money};

/// What has been given back on one order. Each refund or cancel undoes at most its own amount.
pub struct Returns<'a> {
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
    pub fn new(order: &[&Paid<'_>], reading: &'a Reading) -> Self {
        let loose_amount = |paid: &&Paid<'_>| match paid.money?.amount {
            _ if paid.returned_on_order > 0 => Some(paid.returned_on_order),
            amount if paid.is_a_loose_refund() => Some(u64::from(paid.stands(reading)) * amount),
            amount => ((1..amount).contains(&paid.returned) && paid.refunded == Refunded::Nothing)
                .then_some(0),
        };
        let is_a_loose_cancel = |it: &&&Paid<'_>| it.kind == Kind::Cancel && it.target.is_none();
        Self {
            reading,
            has_undone_refund: order.iter().any(|it| it.has_undone_refund),
            spent: BTreeMap::new(),
            refunds: loose_refunds(order, reading),
            cancels: order.iter().filter(is_a_loose_cancel).count() as u64,
            least_loose_refund: (order.iter().filter_map(loose_amount).min()).unwrap_or(u64::MAX),
        }
    }

    /// A refund that names a hold may be of its captures of other amounts, so those come first.
    pub fn reserve_for_other_captures(&mut self, same: &[Paid<'a>], money: Money) {
        let holds = same.iter().filter_map(Paid::hold);
        for hold in holds.clone() {
            let captured = self.reading.follow_ups.sum(Kind::Capture, hold);
            self.spent.insert(hold, captured.unwrap_or(0));
        }
        for hold in holds {
            (self.spent.entry(hold)).and_modify(|it| *it = it.saturating_sub(money.amount));
        }
    }

    /// Whether the payment was given back whole. A refund of a part leaves the order paid twice.
    pub fn undo(&mut self, paid: &Paid<'a>, Money { amount, currency }: Money) -> bool {
        let follow_ups = &self.reading.follow_ups;
        // Captures may share their authorization's id, and so its refunds.
        let ids = || paid.ids().chain(paid.hold());
        let given_back = |id| follow_ups.given_back(id, currency);
        let by_commands = ids().filter_map(given_back).max();
        let known = by_commands.unwrap_or(0).saturating_add(paid.returned);
        let is_shown_as_refunded = match paid.refunded {
            _ if self.has_undone_refund => paid.returned >= amount,
            Refunded::Whole => true,
            // An amount says more than a status.
            Refunded::Seemingly if known == 0 => {
                self.least_loose_refund >= amount && by_commands.is_none()
            }
            Refunded::Seemingly => known >= amount,
            _ => paid.returned >= amount,
        };
        let canceled = |id| follow_ups.sum(Kind::Cancel, id);
        let cancels = ids().filter_map(canceled).max();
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
            let is_enough = given_back(id).unwrap_or(0).saturating_sub(*spent) >= amount;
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
    pub fn undo_any(&mut self, kind: Kind, money: Money, count: u64, others: u64) -> bool {
        let (credit, cost) = match kind {
            Kind::Charge | Kind::Capture => (
                self.refunds.entry(money).or_default(),
                money.amount.saturating_mul(count),
            ),
            Kind::Authorize => (&mut self.cancels, count + others),
            _ => return false,
        };
        let left = credit.checked_sub(cost);
        left.inspect(|left| *credit = *left).is_some()
    }
}

/// The sums of the refunds that name only the order, by the amount of the payment that they are of.
/// One that would fit payments of two amounts shows nothing about either.
fn loose_refunds(order: &[&Paid<'_>], reading: &Reading) -> BTreeMap<Money, u64> {
    let follow_ups = &reading.follow_ups;
    let captured = BTreeSet::from_iter(order.iter().filter_map(|it| it.hold()));
    let sum_of_captures = |id: &str| follow_ups.sum(Kind::Capture, id);
    let refundable = |paid: &&Paid<'_>| {
        let Money { amount, currency } = paid.money.filter(|_| !paid.has_ended)?;
        let amount = match paid.kind {
            Kind::Charge | Kind::Capture => amount,
            // Its captures have no reference, or another.
            Kind::Authorize if !paid.ids().any(|id| captured.contains(id)) => {
                paid.ids().filter_map(sum_of_captures).max()?
            }
            _ => return None,
        };
        let is_left = |id| follow_ups.given_back(id, currency) < Some(amount);
        paid.ids().all(is_left).then_some((currency, amount))
    };
    let taken = BTreeSet::from_iter(order.iter().filter_map(refundable));
    let refunds = (order.iter()).filter(|it| it.is_a_loose_refund() && it.stands(reading));
    let by_hand = order.iter().filter_map(|it| {
        let amount = Some(it.returned_on_order).filter(|it| *it > 0)?;
        it.money.map(|money| Money { amount, ..money })
    });
    let mut sums = BTreeMap::<_, u64>::new();
    for refund in refunds.filter_map(|it| it.money).chain(by_hand) {
        let mut fitting =
            taken.range((refund.currency, refund.amount)..=(refund.currency, u64::MAX));
        if let (Some(&(currency, amount)), None) = (fitting.next(), fitting.next()) {
            let sum = sums.entry(Money { amount, currency }).or_default();
            *sum = sum.saturating_add(refund.amount);
        }
    }
    sums
}
