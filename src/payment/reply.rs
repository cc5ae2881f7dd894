//! The answer to a delivery.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::ObjectWriter;
use super::{Header, Invalid, Kind, Message, Outcome, ReturnAddress, Source, Status, Subject};

const REPLAYED: &str = "idempotent-replayed";
/// NestJS waits for more replies until one has this header.
const NEST_IS_DISPOSED: &str = "kafka_nest-is-disposed";

/// Never change these bytes: a duplicate is answered by rendering the stored outcome again.
pub fn value(subject: &Subject, outcome: &Outcome) -> Bytes {
    let mut value = Vec::with_capacity(256);
    let mut object = ObjectWriter::begin(&mut value);
    object.text("idempotency_key", &subject.key);
    object.text("account", &subject.account);
    object.text("status", outcome.status.as_str());
    object.text("type", subject.kind.as_str());
    if let Some(money) = subject.money {
        object.raw("amount", itoa::Buffer::new().format(money.amount));
        object.text("currency", money.currency.as_str());
    }
    if let Some(payment_id) = &outcome.payment_id {
        object.text("payment_id", payment_id);
    }
    if let Some(reason) = &outcome.reason {
        object.text("reason", reason);
    }
    if let Some(result) = &outcome.result {
        object.raw("result", result);
    }
    object.end();
    value.into()
}

/// A key or an account that could not be read is null.
pub fn invalid_value(invalid: &Invalid) -> Bytes {
    let mut value = Vec::new();
    let mut object = ObjectWriter::begin(&mut value);
    for (name, text) in [
        ("idempotency_key", &invalid.key),
        ("account", &invalid.account),
    ] {
        match text {
            Some(text) => object.text(name, text),
            None => object.raw(name, "null"),
        }
    }
    object.text("status", Status::Invalid.as_str());
    object.text("reason", &invalid.reason);
    object.end();
    value.into()
}

pub fn message(value: Bytes, to: &ReturnAddress, command_topic: &str, replayed: bool) -> Message {
    let mut headers = Vec::with_capacity(2 + to.headers.len());
    headers.push(Header::new(
        REPLAYED,
        if replayed { "true" } else { "false" },
    ));
    headers.push(to.source.header(command_topic));
    headers.extend(to.echoed().cloned());
    if to.caller().is_some() {
        headers.push(Header::new(NEST_IS_DISPOSED, &[0][..]));
    }
    Message {
        key: to.key.clone(),
        value: Some(value),
        headers,
    }
}

/// A reply, as a consumer sees it.
#[derive(Clone, Debug, Deserialize)]
pub struct Reply {
    /// Only an `invalid` reply can lack this, or the account.
    pub idempotency_key: Option<String>,
    pub account: Option<String>,
    pub status: Status,
    #[serde(rename = "type")]
    pub kind: Option<Kind>,
    pub amount: Option<u64>,
    pub currency: Option<String>,
    pub payment_id: Option<String>,
    pub reason: Option<String>,
    pub result: Option<Box<RawValue>>,
    #[serde(skip)]
    pub source: Option<Source>,
    #[serde(skip)]
    pub replayed: bool,
}

impl Reply {
    pub fn read(message: &Message) -> Result<Self, serde_json::Error> {
        Ok(Self {
            source: Source::named_in(message),
            replayed: message.header(REPLAYED) == Some(b"true"),
            ..serde_json::from_slice(message.value.as_deref().unwrap_or_default())?
        })
    }
}
