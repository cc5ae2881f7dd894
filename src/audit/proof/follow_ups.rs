//! What later commands have done to a payment, by that payment's id, and what its own row shows of that.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::survey::id_sort;
use super::{Asked, Group, KeyHistory, Refunded, Row};
use crate::payment::{Currency, Kind, Money};

/// The commands that move money by acting on a payment.
pub(super) const ACTING: [Kind; 2] = [Kind::Capture, Kind::Refund];

#[derive(Default)]
pub struct FollowUps {
    /// A cancel counts as zero unless the ledger lists it as done, and with no amount it is of everything.
    amounts: HashMap<Group, u64>,
    refunds: Vec<Refund>,
    /// Once finished, the sums of the refunds that stand, by payment and currency.
    given_back: HashMap<Group, u64>,
    /// The ids of the others.
    taken_back: HashSet<Group>,
    /// Each capture with its hold, as a refund names them. An order stands in for a hold that is not named.
    captures: Vec<(Group, Group)>,
    /// The amounts of refunds that name no payment.
    pub(super) untargeted_refunds: HashSet<Money>,
    /// The sum of a hold's captures that succeeded and have no row. Once finished, it has only the
    /// holds whose own row stands for those captures.
    rowless_captures: HashMap<Group, u64>,
    /// The amount in the row of each hold that is shown as captured.
    taken_holds: HashMap<Group, u64>,
    listed_holds: HashSet<Group>,
    traces: Vec<Trace>,
    /// The payments and orders with a trace that no known command accounts for.
    unexplained: HashSet<Group>,
}

struct Refund {
    ids: Vec<Group>,
    /// The names under which a cancel may be meant for it.
    cancels: Vec<Group>,
    is_voided: bool,
    /// Its payment's entries in `amounts` and in `given_back`.
    payment: Option<(Group, Group)>,
    amount: u64,
}

/// A payment's own row shows that it was captured or paid back.
struct Trace {
    ids: Vec<Group>,
    order: Option<Group>,
    /// What known commands must add up to, to account for it.
    least_amount: u64,
}

impl Refund {
    fn of(history: &KeyHistory<'_>, asked: Asked<'_>, booked: Option<&Row<'_>>) -> Option<Self> {
        // The ledger's word stands, unless it calls payments by another sort of id.
        let is_comparable = |id: &&str| asked.target.is_none_or(|it| id_sort(it) == id_sort(id));
        let listed = booked.and_then(|row| row.parent_id).filter(is_comparable);
        let (payment, money) = (listed.or(asked.target), asked.money?);
        // Some gateways give a refund its payment's id, and a cancel of that is not the refund's.
        let own = || ids(history).filter(|id| Some(*id) != payment);
        let cancels = own().map(|id| name(Kind::Cancel, id));
        let as_asked = |id| name(Kind::Refund, asked.target.unwrap_or(id));
        Some(Self {
            ids: own().map(Group::of_payment).collect(),
            cancels: cancels.chain(order(Kind::Cancel, history)).collect(),
            is_voided: history.related.rows().any(Row::is_a_done_void),
            payment: payment.map(|id| (as_asked(id), in_currency(id, money.currency))),
            amount: money.amount,
        })
    }
}

impl FollowUps {
    pub(super) fn note(&mut self, history: &KeyHistory<'_>) {
        let Some((_, asked)) = history.command else {
            return;
        };
        let booked = history.own.succeeded().next().map(|payment| payment.row);
        let voids = history.own.rows().filter(|row| row.is_a_done_void());
        let amount = match asked.kind {
            Kind::Cancel if voids.clone().next().is_none() => 0,
            Kind::Cancel => {
                let stated = voids.filter_map(|row| row.money).chain(asked.money);
                let amounts = stated.map(|it| it.amount).filter(|it| *it > 0);
                amounts.min().unwrap_or(u64::MAX)
            }
            _ => asked.money.map_or(0, |it| it.amount),
        };
        if matches!(asked.kind, Kind::Capture | Kind::Authorize) {
            let named = asked.target.map(|id| name(Kind::Refund, id));
            let own = BTreeSet::from_iter(ids(history).filter(|id| Some(*id) != asked.target));
            if let Some(hold) = named.or_else(|| order(Kind::Refund, history)) {
                (self.captures).extend(own.into_iter().map(|id| (name(Kind::Refund, id), hold)));
            }
        }
        let has_happened = match asked.kind {
            Kind::Capture => {
                if let Some(hold) = rowless_capture(history) {
                    add(&mut self.rowless_captures, hold, amount);
                }
                booked.is_some()
            }
            Kind::Refund | Kind::Cancel => booked.is_some() || history.has_succeeded(),
            Kind::Authorize if !history.own.payments.is_empty() => {
                let taken =
                    (booked.and_then(|row| row.money)).filter(|_| history.is_a_taken_hold());
                for hold in ids(history).map(|id| name(Kind::Capture, id)) {
                    self.listed_holds.insert(hold);
                    self.taken_holds.extend(taken.map(|it| (hold, it.amount)));
                }
                return;
            }
            _ => false,
        };
        match asked.target.or_else(|| booked?.parent_id) {
            _ if !has_happened => {}
            Some(id) => add(&mut self.amounts, name(asked.kind, id), amount),
            None if asked.kind == Kind::Refund => self.untargeted_refunds.extend(asked.money),
            None => (self.amounts).extend(order(asked.kind, history).map(|it| (it, 0))),
        }
        if asked.kind == Kind::Refund && has_happened {
            self.refunds.extend(Refund::of(history, asked, booked));
        }
    }

    pub(super) fn note_traces(&mut self, history: &KeyHistory<'_>) {
        let mut note = |kind, least_amount| {
            self.traces.push(Trace {
                ids: ids(history).map(|id| name(kind, id)).collect(),
                order: order(kind, history),
                least_amount,
            })
        };
        let may_be_a_hold = matches!(history.kind(), None | Some(Kind::Authorize));
        if may_be_a_hold && history.own.rows().any(|row| row.is_taken) {
            note(Kind::Capture, 1);
        }
        // A gateway may refund a payment that has not settled by voiding it.
        let is_voided = history.has_succeeded() && !history.own.has_live();
        for payment in history.own.payments.iter().filter(|it| !it.row.is_refund()) {
            match payment.refunded {
                Refunded::Nothing if !is_voided => {}
                Refunded::Part(amount) => note(Kind::Refund, amount),
                _ => note(Kind::Refund, payment.row.money.map_or(1, |it| it.amount)),
            }
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.untargeted_refunds.extend(other.untargeted_refunds);
        self.taken_holds.extend(other.taken_holds);
        self.listed_holds.extend(other.listed_holds);
        self.traces.extend(other.traces);
        self.refunds.extend(other.refunds);
        self.captures.extend(other.captures);
        for (name, amount) in other.amounts {
            add(&mut self.amounts, name, amount);
        }
        for (name, amount) in other.rowless_captures {
            add(&mut self.rowless_captures, name, amount);
        }
    }

    pub(super) fn finish(&mut self) {
        for refund in std::mem::take(&mut self.refunds) {
            let is_canceled = (refund.cancels.iter()).any(|it| self.amounts.contains_key(it));
            let stands = !(is_canceled || refund.is_voided);
            if let Some((asked, listed)) = refund.payment {
                let kept = u64::from(stands) * refund.amount;
                add(&mut self.given_back, listed, kept);
                let sum = self.amounts.entry(asked).or_default();
                *sum = sum.saturating_sub(refund.amount - kept);
            }
            self.taken_back
                .extend(refund.ids.into_iter().filter(|_| !stands));
        }
        self.find_unexplained_traces();
        // Where one capture of a hold has a row, the others need theirs.
        (self.rowless_captures).retain(|hold, _| {
            self.taken_holds.contains_key(hold) && !self.amounts.contains_key(hold)
        });
        self.amounts.extend(&self.rowless_captures);
    }

    /// A refund may name a hold or its capture, and show in the row of the other.
    fn find_unexplained_traces(&mut self) {
        let captures = std::mem::take(&mut self.captures);
        let mut of_captures = HashMap::default();
        for (capture, hold) in &captures {
            if let Some(amount) = self.amounts.get(capture) {
                add(&mut of_captures, *hold, *amount);
            }
        }
        for trace in std::mem::take(&mut self.traces) {
            let sums = |id| [&self.amounts, &of_captures].map(|sums| sums.get(id).copied());
            let total = |id| sums(id).into_iter().flatten().reduce(u64::saturating_add);
            if trace.ids.iter().filter_map(total).max() < Some(trace.least_amount) {
                (self.unexplained).extend(trace.ids.into_iter().chain(trace.order));
            }
        }
        let has_trace = |pair: &[Group; 2]| pair.iter().any(|id| self.unexplained.contains(id));
        let pairs = captures.into_iter().map(<[Group; 2]>::from);
        let traced = Vec::from_iter(pairs.filter(has_trace).flatten());
        self.unexplained.extend(traced);
    }

    /// How much commands have refunded of the payment, and not canceled since, if any refunded it.
    pub(super) fn given_back(&self, id: &str, currency: Currency) -> Option<u64> {
        self.given_back.get(&in_currency(id, currency)).copied()
    }

    /// Whether the refund with this id may have been canceled.
    pub(super) fn is_taken_back(&self, id: &str) -> bool {
        self.taken_back.contains(&Group::of_payment(id)) || self.sum(Kind::Cancel, id).is_some()
    }

    /// The sum of the commands of this type that acted on the payment, if any did.
    pub(super) fn sum(&self, kind: Kind, id: &str) -> Option<u64> {
        self.amounts.get(&name(kind, id)).copied()
    }

    /// Whether a command of this type acted on the key's payment.
    pub fn has(&self, kind: Kind, history: &KeyHistory<'_>) -> bool {
        ids(history).any(|id| self.sum(kind, id).is_some())
    }

    /// Whether the row of the payment that the key acts on may show the key's work.
    pub(super) fn has_trace_of(&self, history: &KeyHistory<'_>) -> bool {
        let parent = acted_on(history).or_else(|| order(history.kind()?, history));
        parent.is_some_and(|it| self.unexplained.contains(&it))
    }

    /// Whether it is a capture that was answered with the id of a hold that has no row.
    pub(super) fn has_unlisted_hold(&self, history: &KeyHistory<'_>) -> bool {
        rowless_capture(history).is_some_and(|hold| {
            history.told_id().map(|id| name(Kind::Capture, id)) == Some(hold)
                && !self.listed_holds.contains(&hold)
        })
    }

    /// For a capture that is listed only in its hold's row, whether that row has the amount taken.
    pub fn is_borne_out_by_hold(&self, history: &KeyHistory<'_>) -> Option<bool> {
        self.has_amount_taken(rowless_capture(history)?)
    }

    /// Whether the key is a hold whose row has the amount of its captures in place of its own.
    pub fn shows_its_captures(&self, history: &KeyHistory<'_>) -> bool {
        history.is_a_taken_hold()
            && ids(history).any(|id| self.has_amount_taken(name(Kind::Capture, id)) == Some(true))
    }

    /// `None` unless the hold's row stands for its captures.
    pub(super) fn has_amount_taken(&self, hold: Group) -> Option<bool> {
        Some(self.rowless_captures.get(&hold)? == self.taken_holds.get(&hold)?)
    }
}

/// The payment that a capture or a refund names.
pub fn acted_on(history: &KeyHistory<'_>) -> Option<Group> {
    let (_, asked) = (history.command).filter(|(_, it)| ACTING.contains(&it.kind))?;
    Some(name(asked.kind, asked.target?))
}

/// Each name under which [`acted_on`] may give this key's payment.
pub(super) fn names_as_parent(history: &KeyHistory<'_>) -> impl Iterator<Item = Group> {
    (ACTING.into_iter()).flat_map(|kind| ids(history).map(move |id| name(kind, id)))
}

/// The hold of a capture that succeeded and has no row.
pub(super) fn rowless_capture(history: &KeyHistory<'_>) -> Option<Group> {
    let is_such = history.kind() == Some(Kind::Capture)
        && history.own.payments.is_empty()
        && history.has_succeeded();
    Some(name(Kind::Capture, history.target().filter(|_| is_such)?))
}

fn add(sums: &mut HashMap<Group, u64>, name: Group, amount: u64) {
    let sum = sums.entry(name).or_default();
    *sum = sum.saturating_add(amount);
}

fn ids<'a>(history: &KeyHistory<'a>) -> impl Iterator<Item = &'a str> {
    (history.payment_ids()).chain(history.own.rows().flat_map(|row| row.ids()))
}

fn name(kind: Kind, id: &str) -> Group {
    Group::named(kind.as_str(), id)
}

fn in_currency(id: &str, currency: Currency) -> Group {
    Group::named(currency.as_str(), id)
}

fn order(kind: Kind, history: &KeyHistory<'_>) -> Option<Group> {
    Some(Group::named("order", (kind, history.command?.0.order()?)))
}
