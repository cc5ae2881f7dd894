//! What later commands have done to a payment, by that payment's id, and what its own row shows of that.

use foldhash::{HashMap, HashSet};

use super::{Group, KeyHistory, Refunded, Row, RowKind, RowStatus};
use crate::payment::{Kind, Money, Status};

/// The commands that move money by acting on a payment.
pub(super) const ACTING: [Kind; 2] = [Kind::Capture, Kind::Refund];

#[derive(Default)]
pub struct FollowUps {
    /// A cancel has no amount. It counts as one if the ledger lists it as done, and otherwise as zero.
    amounts: HashMap<Group, u64>,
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

/// A payment's own row shows that it was captured or paid back.
struct Trace {
    ids: Vec<Group>,
    order: Option<Group>,
    /// What known commands must add up to, to account for it.
    least_amount: u64,
}

impl FollowUps {
    pub(super) fn note(&mut self, history: &KeyHistory<'_>) {
        let Some((_, asked)) = history.command else {
            return;
        };
        let booked = history.own.succeeded().next().map(|payment| payment.row);
        let is_a_void = |row: &Row<'_>| {
            row.kind == RowKind::Operation(Kind::Cancel)
                && matches!(row.status, RowStatus::Succeeded | RowStatus::EndedHold)
        };
        let amount = match asked.kind {
            Kind::Cancel => u64::from(history.own.rows().any(is_a_void)),
            _ => asked.money.map_or(0, |it| it.amount),
        };
        let has_happened = match asked.kind {
            Kind::Capture => {
                if let Some(hold) = rowless_capture(history) {
                    add(&mut self.rowless_captures, hold, amount);
                }
                booked.is_some()
            }
            Kind::Refund | Kind::Cancel => {
                booked.is_some() || history.status() == Some(Status::Succeeded)
            }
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
            None => {}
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
        let is_voided =
            history.status() == Some(Status::Succeeded) && history.own.live().next().is_none();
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
        for (name, amount) in other.amounts {
            add(&mut self.amounts, name, amount);
        }
        for (name, amount) in other.rowless_captures {
            add(&mut self.rowless_captures, name, amount);
        }
    }

    pub(super) fn finish(&mut self) {
        for trace in std::mem::take(&mut self.traces) {
            let known = trace.ids.iter().filter_map(|id| self.amounts.get(id));
            if known.max() < Some(&trace.least_amount) {
                (self.unexplained).extend(trace.ids.into_iter().chain(trace.order));
            }
        }
        // Where one capture of a hold has a row, the others need theirs.
        (self.rowless_captures).retain(|hold, _| {
            self.taken_holds.contains_key(hold) && !self.amounts.contains_key(hold)
        });
        self.amounts.extend(&self.rowless_captures);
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
        let told_id = history.belief.and_then(|belief| belief.payment_id);
        rowless_capture(history).is_some_and(|hold| {
            told_id.map(|id| name(Kind::Capture, id)) == Some(hold)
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
    let (_, asked) = history.command?;
    let is_such = asked.kind == Kind::Capture
        && history.own.payments.is_empty()
        && history.status() == Some(Status::Succeeded);
    Some(name(Kind::Capture, asked.target.filter(|_| is_such)?))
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

fn order(kind: Kind, history: &KeyHistory<'_>) -> Option<Group> {
    Some(Group::named("order", (kind, history.command?.0.order()?)))
}
