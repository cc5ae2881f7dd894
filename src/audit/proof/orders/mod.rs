//! Finds orders that were paid under more than one key, which no idempotency key can prevent.

mod returns;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Group, KeyHistory, Payment, Reading, Refunded, Row, RowStatus, Tie};
use crate::payment::{Kind, Money, Source};
use returns::Returns;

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
        if booked.is_none() && !history.has_succeeded() {
            return None;
        }
        let row: Option<&Row<'a>> = booked.map(|payment| payment.row);
        let told_id = history.told_id().filter(|_| history.has_succeeded());
        let payment_id = told_id.or(row.map(|row| row.id));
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
            target: (asked.target).or(row.filter(|it| it.is_refund()).and_then(|it| it.parent_id)),
            returned: returned(false),
            returned_on_order: returned(true),
            refunded: booked.map_or(Refunded::Nothing, |payment| payment.refunded),
            has_undone_refund: !refunds.clone().all(|it| is_done(&it)),
            is_booked: booked.is_some(),
            has_ended: !history.own.has_live() && history.has_row_with_its_id(),
        })
    }

    pub fn order(&self) -> Group {
        Group::named("order", (self.account, self.reference))
    }

    fn is_a_loose_refund(&self) -> bool {
        self.kind == Kind::Refund && self.target.is_none()
    }

    /// The hold that it takes money from, if it is a capture.
    fn hold(&self) -> Option<&'a str> {
        self.target.filter(|_| self.kind == Kind::Capture)
    }

    fn stands(&self, reading: &Reading) -> bool {
        !self.ids().any(|id| reading.follow_ups.is_taken_back(id))
    }

    fn ids(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.payment_id.into_iter().chain(self.booked_id)
    }
}

/// Among one order's payments, each set that is the same payment more than once, the earliest first.
pub fn repeated<'a>(order: &[&Paid<'a>], reading: &'a Reading) -> Vec<Vec<Paid<'a>>> {
    let cancelable = order.iter().filter(|it| it.kind != Kind::Cancel).count() as u64;
    let mut returns = Returns::new(order, reading);
    let payments: BTreeMap<_, _> = (order.iter())
        .filter(|paid| matches!(paid.kind, Kind::Charge | Kind::Authorize))
        .flat_map(|paid| paid.ids().map(|id| (id, **paid)))
        .collect();
    let captured = |paid: &Paid<'a>| payments.get(paid.hold()?);
    let sameness = |paid: &Paid<'a>| match paid.kind {
        // A capture takes money as a charge does, unless it only completes one.
        Kind::Capture if captured(paid).is_none_or(|it| it.kind != Kind::Charge) => {
            (Kind::Charge, paid.money, None)
        }
        // Refunds of two payments are not the same refund.
        Kind::Refund => (Kind::Refund, paid.money, paid.target),
        kind => (kind, paid.money, None),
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
        let mut left = same.to_vec();
        left.retain(|paid| !returns.undo(paid, money));
        let others = cancelable - same.len() as u64;
        let is_repeated =
            left.len() > 1 && !returns.undo_any(kind, money, left.len() as u64 - 1, others);
        (is_repeated && left.iter().any(|paid| paid.is_in_range)).then_some(left)
    };
    let sets = order.chunk_by(|a, b| sameness(a) == sameness(b));
    sets.filter_map(standing).collect()
}
