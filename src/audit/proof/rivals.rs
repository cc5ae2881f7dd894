//! Captures and refunds that have no row, beside the rows that open keys have only by their order.
//!
//! A gateway may list them under the reference of the payment that they act on, so such a row may be theirs.

use super::period::{Periods, around};
use super::{Group, KeyHistory, Payment, Period, Tie};
use crate::payment::{Kind, Money, Status};

#[derive(Default)]
pub(super) struct Rivals {
    /// When each sort of command was sent, and each sort of row booked.
    commands: Periods<Group>,
    rows: Periods<Group>,
}

impl Rivals {
    pub fn note(&mut self, history: &KeyHistory<'_>) {
        for name in sorts_of_command(history) {
            self.commands.note(name, when_sent(history));
        }
        for payment in history.own.live().filter(|_| history.open.is_some()) {
            for name in sorts_of_row(history, payment) {
                self.rows.note(name, when_booked(payment));
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.commands.merge(other.commands);
        self.rows.merge(other.rows);
    }

    /// Whether the key's row may be another command's.
    pub fn may_own(&self, history: &KeyHistory<'_>, payment: &Payment<'_>) -> bool {
        let was_sent = |name: &Group| self.commands.overlaps(name, when_booked(payment));
        sorts_of_row(history, payment).iter().any(was_sent)
    }

    /// Whether another key's row may be this key's.
    pub fn may_have_row_of(&self, history: &KeyHistory<'_>) -> bool {
        let was_booked = |name: &Group| self.rows.overlaps(name, when_sent(history));
        sorts_of_command(history).iter().any(was_booked)
    }
}

fn sorts_of_command(history: &KeyHistory<'_>) -> Vec<Group> {
    let Some((_, asked)) = history.command.filter(|(_, asked)| {
        matches!(asked.kind, Kind::Capture | Kind::Refund) && history.own.payments.is_empty()
    }) else {
        return Vec::new();
    };
    let sort = |target| sort(asked.kind, asked.money, target);
    match (history.status(), asked.reference) {
        (None | Some(Status::Declined | Status::Failed), _) => Vec::new(),
        (_, None) => vec![sort(asked.target), sort(None)],
        _ if asked.target.is_none() => Vec::new(),
        _ => vec![sort(asked.target), of_any_order(asked.kind, asked.money)],
    }
}

fn sorts_of_row(history: &KeyHistory<'_>, &Payment { row, tie, .. }: &Payment<'_>) -> Vec<Group> {
    let Some((_, asked)) = history.command.filter(|_| tie >= Tie::Reference) else {
        return Vec::new();
    };
    let kind = match asked.kind {
        Kind::Charge => Kind::Capture,
        kind => kind,
    };
    let sort = |target| sort(kind, row.money, target);
    match row.parent_id.is_some() && row.parent_id == asked.target {
        true => vec![sort(asked.target)],
        false if asked.target.is_none() && asked.kind != Kind::Charge => {
            vec![sort(None), of_any_order(kind, row.money)]
        }
        false => vec![sort(asked.target), sort(None)],
    }
}

/// With no `target`, it may act on any payment.
fn sort(kind: Kind, money: Option<Money>, target: Option<&str>) -> Group {
    Group::named("rival", (kind, money, target))
}

/// Joins the commands that name their payment with the rows of those that name only their order.
fn of_any_order(kind: Kind, money: Option<Money>) -> Group {
    Group::named("rival of any order", (kind, money))
}

fn when_sent(history: &KeyHistory<'_>) -> Period {
    around(history.period_of_calls().unwrap_or(Period::ALWAYS))
}

fn when_booked(payment: &Payment<'_>) -> Period {
    payment.time.unwrap_or(Period::ALWAYS)
}
