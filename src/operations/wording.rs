//! How the reports of several operations name a payment and an outcome.

use serde::Serialize;

use crate::audit::wording::cell;
use crate::payment::{Kind, Money, Outcome, Subject};

/// The status, with the payment id and the reason where there are any.
pub fn describe(outcome: &Outcome) -> String {
    let id = outcome.payment_id.as_ref().map(|id| format!(" as {id}"));
    let reason = outcome.reason.as_ref().map(|reason| format!(": {reason}"));
    format!("{}{}{}", outcome.status, cell(id), cell(reason))
}

/// A command's type and amount, under the names that a reply gives them.
#[derive(Serialize)]
pub struct Payment {
    #[serde(rename = "type")]
    pub kind: Option<Kind>,
    amount: Option<u64>,
    currency: Option<String>,
    #[serde(skip)]
    pub money: Option<Money>,
}

impl Payment {
    pub fn of(subject: Option<&Subject>) -> Self {
        let money = subject.and_then(|subject| subject.money);
        Self {
            kind: subject.map(|subject| subject.kind),
            amount: money.map(|money| money.amount),
            currency: money.map(|money| money.currency.to_string()),
            money,
        }
    }
}
