//! Finds orders that were paid under more than one key, which no idempotency key can prevent.

use serde::{Deserialize, Serialize};

use super::{Group, KeyHistory, Reading, Row};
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
    /// How much of it the ledger shows as given back.
    returned: u64,
}

impl<'a> Paid<'a> {
    pub fn of(history: &KeyHistory<'a>) -> Option<Self> {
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
        let refunds = history.related.succeeded().filter(|it| it.row.is_refund());
        let refunded = refunds
            .filter_map(|it| it.row.money)
            .map(|money| money.amount);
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
            returned: match booked.is_some_and(|payment| payment.is_refunded)
                && asked.kind != Kind::Refund
            {
                true => u64::MAX,
                false => refunded.fold(0, u64::saturating_add),
            },
        })
    }

    pub fn order(&self) -> Group {
        Group::named("order", (self.account, self.reference))
    }

    /// Refunds of two payments are not the same refund.
    fn sameness(&self) -> impl Ord + use<'a> {
        let money = self.money.map(|money| (money.currency, money.amount));
        (
            self.kind,
            money,
            self.target.filter(|_| self.kind == Kind::Refund),
        )
    }

    /// A refund of a part leaves the order paid twice.
    fn is_returned(&self, money: Money, reading: &Reading) -> bool {
        let captured = self.target.filter(|_| self.kind == Kind::Capture);
        let ids = [self.payment_id, self.booked_id, captured]
            .into_iter()
            .flatten();
        let commanded = reading.returned(ids.map(Group::of_payment));
        self.kind != Kind::Refund && self.returned.max(commanded) >= money.amount
    }
}

/// Among one order's payments, each set that is the same payment more than once, the earliest first.
pub fn repeated<'a>(order: &[&Paid<'a>], reading: &Reading) -> Vec<Vec<Paid<'a>>> {
    // These name the order and no payment, so each may undo any of them.
    let (mut refunded, mut canceled) = (std::collections::BTreeMap::new(), 0);
    for paid in order.iter().filter(|paid| paid.target.is_none()) {
        match (paid.kind, paid.money) {
            (Kind::Refund, Some(money)) => {
                *refunded.entry(money.currency).or_insert(0) += u128::from(money.amount)
            }
            (Kind::Cancel, _) => canceled += 1,
            _ => {}
        }
    }
    let stands = |paid: &Paid<'_>| {
        paid.kind != Kind::Cancel
            && paid
                .money
                .is_some_and(|money| !paid.is_returned(money, reading))
    };
    let mut standing: Vec<_> = order.iter().map(|paid| **paid).filter(stands).collect();
    standing.sort_unstable_by_key(|paid| (paid.sameness(), paid.arrived_ms, paid.key));
    let mut is_repeated = |same: &[Paid<'_>]| {
        let (Some(money), extra @ 1..) = (same[0].money, same.len() as u128 - 1) else {
            return false;
        };
        let (credit, cost) = match same[0].kind {
            Kind::Charge | Kind::Capture => (
                refunded.entry(money.currency).or_insert(0),
                extra * u128::from(money.amount),
            ),
            Kind::Authorize => (&mut canceled, extra),
            _ => (&mut 0, extra),
        };
        let left = credit.checked_sub(cost);
        *credit = left.unwrap_or(*credit);
        left.is_none() && same.iter().any(|paid| paid.is_in_range)
    };
    let sets = standing.chunk_by(|a, b| a.sameness() == b.sameness());
    sets.filter(|same| is_repeated(same))
        .map(<[_]>::to_vec)
        .collect()
}
