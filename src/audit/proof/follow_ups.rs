//! What later commands have done to a payment, by that payment's id.

use foldhash::{HashMap, HashSet};

use super::{Group, KeyHistory};
use crate::payment::{Kind, Money, Status};

#[derive(Default)]
pub struct FollowUps {
    /// A cancel has no amount, so it counts as zero.
    amounts: HashMap<Group, u64>,
    /// The amounts of refunds that name no payment.
    pub(super) untargeted_refunds: HashSet<Money>,
}

impl FollowUps {
    pub(super) fn note(&mut self, history: &KeyHistory<'_>) {
        let Some((_, asked)) = history.command else {
            return;
        };
        let booked = history.own.succeeded().next().map(|payment| payment.row);
        let has_happened = match asked.kind {
            Kind::Capture => booked.is_some(),
            Kind::Refund | Kind::Cancel => {
                booked.is_some() || history.status() == Some(Status::Succeeded)
            }
            _ => false,
        };
        match asked.target.or_else(|| booked?.parent_id) {
            _ if !has_happened => {}
            Some(id) => self.add(name(asked.kind, id), asked.money.map_or(0, |it| it.amount)),
            None if asked.kind == Kind::Refund => self.untargeted_refunds.extend(asked.money),
            None => {}
        }
    }

    fn add(&mut self, name: Group, amount: u64) {
        let sum = self.amounts.entry(name).or_default();
        *sum = sum.saturating_add(amount);
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.untargeted_refunds.extend(other.untargeted_refunds);
        (other.amounts.into_iter()).for_each(|(name, amount)| self.add(name, amount));
    }

    /// The sum of the commands of this type that acted on the payment, if any did.
    pub(super) fn sum(&self, kind: Kind, id: &str) -> Option<u64> {
        self.amounts.get(&name(kind, id)).copied()
    }

    /// Whether a command of this type acted on the key's payment.
    pub fn has(&self, kind: Kind, history: &KeyHistory<'_>) -> bool {
        let mut ids = history
            .payment_ids()
            .chain(history.own.rows().flat_map(|row| row.ids()));
        ids.any(|id| self.sum(kind, id).is_some())
    }
}

fn name(kind: Kind, id: &str) -> Group {
    Group::named(kind.as_str(), id)
}
