//! A PaymentIntent, refund or transfer as rows of a ledger. No other field of it is kept.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::audit::proof::{Marks, Period, Refunded, Row, RowKind, RowStatus};
use crate::gateway::stripe::units::from_stripe;
use crate::payment::{Kind, Money};

#[derive(Deserialize)]
pub struct Object {
    pub id: String,
    object: String,
    /// In seconds.
    created: u32,
    amount: u64,
    amount_received: Option<u64>,
    currency: String,
    status: Option<String>,
    capture_method: Option<String>,
    /// Of a refund.
    payment_intent: Option<String>,
    last_payment_error: Option<IgnoredAny>,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
struct Metadata {
    payonce_key: Option<String>,
    payonce_capture_key: Option<String>,
    payonce_account: Option<String>,
    payonce_idempotency_key: Option<String>,
}

impl Object {
    fn is_marked(&self) -> bool {
        self.metadata.payonce_key.is_some() || self.metadata.payonce_capture_key.is_some()
    }

    /// The row of the call that made it, and that of its capture or cancel. `file` and `line` are zero.
    pub fn rows(&self, only_marked: bool) -> Result<Vec<Row<'_>>, String> {
        let marks = &self.metadata;
        let word = self.status.as_deref().unwrap_or_default();
        let is_hold = self.capture_method.as_deref() == Some("manual");
        let received = self.amount_received.filter(|_| word == "succeeded");
        let received = received.unwrap_or(self.amount);
        let has_ended = word == "canceled" || marks.payonce_capture_key.is_some();
        let status = self.status(word, is_hold)?;
        let made = Row {
            file: 0,
            line: 0,
            id: &self.id,
            operation_id: None,
            parent_id: self.payment_intent.as_deref(),
            key: marks.payonce_key.as_deref(),
            account: marks.payonce_account.as_deref(),
            idempotency_key: marks.payonce_idempotency_key.as_deref(),
            references: [None; 2],
            money: self.money(if is_hold { self.amount } else { received })?,
            is_negative: false,
            kind: RowKind::Operation(match &*self.object {
                "refund" => Kind::Refund,
                "transfer" => Kind::Transfer,
                _ if is_hold => Kind::Authorize,
                _ => Kind::Charge,
            }),
            status: match status {
                RowStatus::Failed if is_hold && has_ended => RowStatus::EndedHold,
                status => status,
            },
            refunded: Refunded::Nothing,
            time: Some(Period::at(u64::from(self.created) * 1000).widened(0, 999)),
            is_taken: false,
            is_skipped: only_marked && marks.payonce_key.is_none(),
            marks: Marks::default(),
        };
        let later = Row {
            key: None,
            account: None,
            idempotency_key: None,
            status: RowStatus::Succeeded,
            ..made
        };
        let later = match word {
            "succeeded" if is_hold => Some(Row {
                key: marks.payonce_capture_key.as_deref(),
                money: self.money(received)?,
                kind: RowKind::Operation(Kind::Capture),
                ..later
            }),
            "canceled" if self.object == "payment_intent" => Some(Row {
                money: None,
                kind: RowKind::Operation(Kind::Cancel),
                ..later
            }),
            _ => None,
        };
        Ok([made].into_iter().chain(later).collect())
    }

    fn status(&self, word: &str, is_hold: bool) -> Result<RowStatus, String> {
        Ok(match word {
            _ if self.object == "transfer" => RowStatus::Succeeded,
            "succeeded" => RowStatus::Succeeded,
            "requires_capture" if is_hold => RowStatus::Succeeded,
            // Its confirmation may be running at this moment.
            "requires_payment_method" if self.is_marked() && self.last_payment_error.is_none() => {
                RowStatus::Pending
            }
            "requires_payment_method" | "canceled" | "failed" => RowStatus::Failed,
            "pending"
            | "processing"
            | "requires_action"
            | "requires_capture"
            | "requires_confirmation" => RowStatus::Pending,
            _ => return Err(format!("its status {word:?} is not known")),
        })
    }

    /// Others may use a currency in which payonce sends nothing.
    fn money(&self, amount: u64) -> Result<Option<Money>, String> {
        let currency = (self.currency.parse()).map_err(|cause| format!("its currency {cause}"));
        match currency.and_then(|currency| from_stripe(amount, currency)) {
            Err(_) if !self.is_marked() => Ok(None),
            money => money.map(Some),
        }
    }
}
