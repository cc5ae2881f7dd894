//! The answer to a delivery.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::ObjectWriter;
use super::{
    Header, Invalid, Kind, Message, Money, Outcome, ReturnAddress, Source, Status, Subject,
};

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
    // Without spare room, it needs no second allocation to count its references.
    Bytes::copy_from_slice(&value)
}

/// A key or an account that could not be read is null.
pub fn invalid_value(invalid: &Invalid) -> Bytes {
    let mut value = Vec::new();
    let mut object = ObjectWriter::begin(&mut value);
    let Invalid { key, account, .. } = invalid;
    for (name, text) in [("idempotency_key", key), ("account", account)] {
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
    let replayed = if replayed { "true" } else { "false" };
    headers.push(Header::new(REPLAYED, replayed));
    if to.source != Source::NOWHERE {
        headers.push(to.source.header(command_topic));
    }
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

/// Whether this record is itself a reply, byte for byte. Most replies would pass for commands, and an
/// answer to one would come back the same way.
pub fn is_returned(message: &Message) -> bool {
    let Some(bytes) = &message.value else {
        return false;
    };
    let may_be = bytes.starts_with(br#"{"idempotency_key":"#)
        && str::from_utf8(bytes).is_ok_and(|text| text.contains(r#","status":""#));
    may_be
        && Reply::read(message).is_ok_and(|reply| {
            // A producer's own row may well say `pending`.
            (reply.status != Status::Pending || message.header(REPLAYED).is_some())
                && reply.written_again().as_ref() == Some(bytes)
        })
}

/// A reply, as a consumer sees it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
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
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub result: Option<Box<RawValue>>,
    #[serde(skip)]
    pub replayed: bool,
}

impl Reply {
    fn written_again(self) -> Option<Bytes> {
        let Some(kind) = self.kind else {
            return Some(invalid_value(&Invalid {
                key: self.idempotency_key,
                account: self.account,
                reason: self.reason?,
            }));
        };
        let currency = self.currency.and_then(|code| code.parse().ok());
        let subject = Subject {
            key: self.idempotency_key?,
            account: self.account?,
            kind,
            money: (self.amount.zip(currency)).map(|(amount, currency)| Money { amount, currency }),
        };
        let outcome = Outcome {
            status: self.status,
            payment_id: self.payment_id,
            reason: self.reason,
            result: self.result.map(|result| result.get().into()),
        };
        Some(value(&subject, &outcome))
    }

    pub fn read(message: &Message) -> Result<Self, serde_json::Error> {
        Ok(Self {
            replayed: message.header(REPLAYED) == Some(b"true"),
            ..serde_json::from_slice(message.value.as_deref().unwrap_or_default())?
        })
    }
}
