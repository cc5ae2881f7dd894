//! Enough of Stripe's `POST /v1/payment_intents` to time the Stripe gateway.

use bytes::Bytes;
use serde::Serialize;

use super::{LedgerRow, Payment};
use crate::payment::Status;

pub(super) const PATH: &str = "/v1/payment_intents";

/// The amount stays in Stripe's unit.
pub(super) fn read(form: &[u8]) -> Result<Payment, String> {
    let mut payment = Payment {
        kind: "charge".into(),
        ..Payment::default()
    };
    for (name, value) in url::form_urlencoded::parse(form) {
        match &*name {
            "amount" => payment.amount = value.parse().ok(),
            "currency" => payment.currency = Some(value.to_ascii_uppercase()),
            "capture_method" if value == "manual" => payment.kind = "authorize".into(),
            "payment_method" => payment.payment_method = Some(value.into()),
            "metadata[payonce_account]" => payment.account = value.into(),
            "metadata[payonce_idempotency_key]" => payment.idempotency_key = value.into(),
            "metadata[payonce_reference]" => payment.reference = Some(value.into()),
            _ => {}
        }
    }
    if payment.amount.is_none() || payment.currency.is_none() {
        return Err("an amount and a currency are needed".into());
    }
    Ok(payment)
}

/// A PaymentIntent, or the error for a decline.
pub(super) fn describe(row: &LedgerRow) -> Bytes {
    #[derive(Serialize)]
    struct Intent<'a> {
        id: &'a str,
        object: &'a str,
        status: &'a str,
        amount: Option<u64>,
        currency: Option<String>,
    }
    let intent = Intent {
        id: &row.id,
        object: "payment_intent",
        status: match row.status {
            Status::Succeeded if row.kind == "authorize" => "requires_capture",
            Status::Succeeded => "succeeded",
            Status::Pending => "processing",
            _ => "requires_payment_method",
        },
        amount: row.amount,
        currency: row.currency.as_deref().map(str::to_ascii_lowercase),
    };
    let json = if row.status == Status::Declined {
        serde_json::to_vec(&serde_json::json!({
            "error": { "type": "card_error", "code": "card_declined", "payment_intent": intent },
        }))
    } else {
        serde_json::to_vec(&intent)
    };
    json.expect("a PaymentIntent is plain data").into()
}
