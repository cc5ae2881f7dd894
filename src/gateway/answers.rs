//! What an HTTP response says about a payment.

use std::borrow::Cow;

use http::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::endpoint::Response;
use super::{Answer, Refusal, Request, alarm_for_other_money};
use crate::payment::{Outcome, Status, Subject};

const LONGEST_ID_BYTES: usize = 255;
const LONGEST_REASON_BYTES: usize = 200;
const LONGEST_CODE_BYTES: usize = 64;

pub(super) fn to_call(response: Response, request: Request<'_>) -> Answer {
    match response.status.as_u16() {
        200..=299 => outcome(response, request).map_or_else(Answer::Doubt, Answer::Said),
        402 => Answer::Said(turned_down(Status::Declined, &response)),
        400 => Answer::Rejected(turned_down(Status::Failed, &response)),
        code @ (401 | 403 | 404 | 405 | 429) => Answer::NotRun(Refusal {
            cause: answered(response.status),
            may_be_the_command: matches!(code, 403..=405),
            retry_after: response.retry_after,
        }),
        _ => Answer::Doubt(answered(response.status)),
    }
}

pub(super) fn to_lookup(
    response: Response,
    request: Request<'_>,
) -> Result<Option<Outcome>, String> {
    match response.status.as_u16() {
        200..=299 => outcome(response, request).map(Some),
        404 => Ok(None),
        _ => Err(answered(response.status)),
    }
}

fn answered(status: StatusCode) -> String {
    format!("the gateway answered {}", status.as_u16())
}

/// Raw, so that a field of an unexpected type does not hide the others.
#[derive(Default, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Fields<'a> {
    id: Option<&'a RawValue>,
    status: Option<&'a RawValue>,
    amount: Option<&'a RawValue>,
    currency: Option<&'a RawValue>,
    decline_code: Option<&'a RawValue>,
}

impl<'a> Fields<'a> {
    fn read(body: &'a [u8]) -> Option<Self> {
        // serde would also fill the fields from an array, by position.
        let is_object = body.trim_ascii_start().starts_with(b"{");
        serde_json::from_slice(body).ok().filter(|_| is_object)
    }

    fn payment_id(&self) -> Option<String> {
        let id = text(self.id?).filter(|id| (1..=LONGEST_ID_BYTES).contains(&id.len()));
        id.map(Cow::into_owned)
    }

    fn result(&self, status: Status) -> String {
        match self.decline_code.and_then(text) {
            None => [r#"{"status":""#, status.as_str(), r#""}"#].concat(),
            Some(code) => {
                let code = Value::from(capped(&code, LONGEST_CODE_BYTES));
                format!(r#"{{"status":"{status}","decline_code":{code}}}"#)
            }
        }
    }

    fn differing_money(&self, subject: &Subject) -> Option<&'static str> {
        let money = subject.money?;
        let differs = |theirs: Option<&RawValue>, ours: &str| {
            theirs.is_some_and(|raw| !text(raw).is_some_and(|it| it.eq_ignore_ascii_case(ours)))
        };
        if differs(self.amount, itoa::Buffer::new().format(money.amount)) {
            return Some("amount");
        }
        differs(self.currency, money.currency.as_str()).then_some("currency")
    }
}

/// The errors quote nothing of the body, which may hold payment details.
fn outcome(response: Response, request: Request<'_>) -> Result<Outcome, String> {
    let unusable = |why: &str| format!("{} {why}", answered(response.status));
    let body = response.body?;
    let fields =
        Fields::read(&body).ok_or_else(|| unusable("with a body that is not a JSON object"))?;
    let word = fields.status.and_then(text).unwrap_or_default();
    let status = [Status::Succeeded, Status::Declined, Status::Pending]
        .into_iter()
        .find(|status| word.eq_ignore_ascii_case(status.as_str()))
        .ok_or_else(|| unusable("without a status of succeeded, declined or pending"))?;
    let payment_id = fields.payment_id();
    let payment_id = payment_id.ok_or_else(|| unusable("without a usable id"))?;
    if status == Status::Succeeded
        && let Some(field) = fields.differing_money(request.subject)
    {
        return Err(alarm_for_other_money(request.id, Some(&payment_id), field));
    }
    Ok(Outcome {
        status,
        payment_id: Some(payment_id),
        reason: (status == Status::Declined)
            .then(|| reason(&body))
            .flatten(),
        result: Some(fields.result(status)),
    })
}

/// The HTTP status decides, so the body need not be readable.
fn turned_down(status: Status, response: &Response) -> Outcome {
    let body = response.body.as_deref().unwrap_or_default();
    let fields = Fields::read(body).unwrap_or_default();
    Outcome {
        status,
        payment_id: fields.payment_id(),
        reason: reason(body).or_else(|| Some(answered(response.status))),
        result: (status == Status::Declined).then(|| fields.result(status)),
    }
}

fn reason(body: &[u8]) -> Option<String> {
    let body: Value = serde_json::from_slice(body).ok()?;
    let places = [
        "/reason",
        "/message",
        "/error",
        "/error/message",
        "/decline_code",
    ];
    let reason = places.iter().find_map(|it| body.pointer(it)?.as_str())?;
    Some(capped(reason, LONGEST_REASON_BYTES).into())
}

/// A string's content, or a number as it was written.
fn text(raw: &RawValue) -> Option<Cow<'_, str>> {
    let json = raw.get();
    if json.starts_with(|first: char| first.is_ascii_digit()) {
        return Some(json.into());
    }
    let unescaped = |_| serde_json::from_str(json).map(Cow::Owned);
    let borrowed = serde_json::from_str(json).map(Cow::Borrowed);
    borrowed.or_else(unescaped).ok()
}

fn capped(text: &str, limit_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(limit_bytes)]
}
