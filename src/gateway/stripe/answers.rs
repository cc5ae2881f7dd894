//! What Stripe's answers say about a payment.

use super::objects::{Code, Complaint, Object, is_id};
use super::units;
use crate::gateway::endpoint::{Response, not_run};
use crate::gateway::{Answer, Request, alarm_for_other_money};
use crate::payment::{Kind, Money, Outcome, Status};

/// Stripe's own advice on sending a request again, which outranks the status.
pub(super) fn should_retry(response: &Response) -> Option<bool> {
    let advice = response.headers.get("stripe-should-retry")?;
    advice.to_str().ok()?.parse().ok()
}

pub(super) fn to_call(response: &Response, request: Request<'_>) -> Answer {
    if !response.status.is_success() {
        return to_error(response);
    }
    let outcome = object(response).and_then(|object| outcome(&object, request));
    outcome.map_or_else(Answer::Doubt, Answer::Said)
}

pub(super) fn to_error(response: &Response) -> Answer {
    let complaint = Complaint::of(response);
    let cause = complaint.describe(response.status);
    let not_run =
        |cause, may_be_the_command| not_run(cause, may_be_the_command, response.retry_after);
    let advice = should_retry(response);
    let is_last_word = complaint.kind.get().is_some() && advice != Some(true);
    let payment_id = complaint.payment_intent.as_ref().map(|it| &it.id);
    let payment_id = payment_id.filter(|id| is_id(id)).cloned();
    match (response.status.as_u16(), complaint.code.get()) {
        // Another request has used the key, and may have moved money.
        _ if complaint.kind.get() == Some("idempotency_error") => Answer::Doubt(cause),
        (_, Some("idempotency_key_in_use")) => Answer::Doubt(cause),
        (401, _) => not_run(cause, false),
        (429, _) | (400, Some("rate_limit")) => not_run(cause, advice == Some(false)),
        (402, _) if is_last_word => Answer::Said(Outcome {
            payment_id,
            ..declined(complaint.most_exact_code())
        }),
        (400, _) | (404, Some("resource_missing")) if is_last_word => {
            Answer::Rejected(Outcome::because(Status::Failed, cause))
        }
        (403..=405, _) => not_run(cause, true),
        _ => Answer::Doubt(cause),
    }
}

pub(super) fn object(response: &Response) -> Result<Object, String> {
    let body = response.body.as_ref().map_err(String::clone)?;
    serde_json::from_slice(body).map_err(|_| "Stripe's answer is not a payment".into())
}

/// An error is a cause of doubt.
pub(super) fn outcome(object: &Object, request: Request<'_>) -> Result<Outcome, String> {
    use Kind::{Authorize, Cancel, Capture, Charge, Refund, Transfer};

    let kind = request.subject.kind;
    let expected = match kind {
        Refund => "refund",
        Transfer => "transfer",
        _ => "payment_intent",
    };
    if object.object != expected || !is_id(&object.id) {
        return Err(format!("Stripe's answer is not a {expected}"));
    }
    let word = object.status.as_deref().unwrap_or_default();
    let error = object.last_payment_error.as_ref();
    let outcome = match (kind, word) {
        (Transfer, _)
        | (Charge | Authorize | Capture | Refund, "succeeded")
        | (Authorize, "requires_capture")
        | (Cancel, "canceled") => {
            if let Some(field) = differing_money(object, request) {
                return Err(alarm_for_other_money(request.id, Some(&object.id), field));
            }
            plain(Status::Succeeded, None)
        }
        (Charge | Authorize | Capture, "processing" | "requires_action")
        | (Charge, "requires_capture")
        | (Refund, "pending" | "requires_action") => {
            plain(Status::Pending, Some(format!("Stripe's status is {word}")))
        }
        // Without an error, the confirmation may not have run yet.
        (Charge | Authorize | Capture, "requires_payment_method") if error.is_some() => {
            declined(error.and_then(Complaint::most_exact_code))
        }
        (Charge | Authorize | Capture | Refund, "canceled") | (Refund, "failed") => {
            let reason = object.failure_reason.as_ref().and_then(Code::get);
            declined(reason.or(Some(word)))
        }
        _ => return Err(format!("Stripe's status does not settle a {kind}")),
    };
    Ok(Outcome {
        payment_id: Some(object.id.clone()),
        ..outcome
    })
}

pub(super) fn is_in_currency(object: &Object, money: Money) -> bool {
    let ours = money.currency.as_str();
    object.currency.eq_ignore_ascii_case(ours)
}

fn differing_money(object: &Object, request: Request<'_>) -> Option<&'static str> {
    let money = request.subject.money?;
    if !is_in_currency(object, money) {
        return Some("currency");
    }
    let Ok(ours) = units::to_stripe(money) else {
        return Some("amount");
    };
    // A PaymentIntent's `amount` is only what was asked for.
    let agrees = match (request.subject.kind, object.status.as_deref()) {
        (Kind::Capture, _) => {
            (object.amount_received).map_or(object.amount >= ours, |it| it == ours)
        }
        (Kind::Charge, _) => object.amount_received.unwrap_or(object.amount) == ours,
        (Kind::Authorize, Some("requires_capture")) => {
            object.amount_capturable.unwrap_or(object.amount) == ours
        }
        _ => object.amount == ours,
    };
    (!agrees).then_some("amount")
}

fn plain(status: Status, reason: Option<String>) -> Outcome {
    Outcome {
        status,
        payment_id: None,
        reason,
        result: Some([r#"{"status":""#, status.as_str(), r#""}"#].concat()),
    }
}

/// A code needs no escaping.
fn declined(code: Option<&str>) -> Outcome {
    let Some(code) = code else {
        return plain(Status::Declined, None);
    };
    let result = format!(r#"{{"status":"declined","decline_code":"{code}"}}"#);
    Outcome {
        result: Some(result),
        ..Outcome::because(Status::Declined, code)
    }
}
