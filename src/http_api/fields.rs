//! Turns a request's path, key and body into a command.

use http::HeaderMap;
use itertools::{Itertools, iproduct};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::answer::Problem;
use crate::payment::Kind::{Authorize, Cancel, Capture, Charge, Custom, Refund, Transfer};
use crate::payment::json::unquoted;
use crate::payment::{Currency, Kind, Objection, canonical_key};

const KEY_HEADERS: [&str; 2] = ["idempotency-key", "x-idempotency-key"];

pub struct Route {
    pub path: &'static str,
    /// The first is the default.
    pub kinds: &'static [Kind],
}

pub static ROUTES: [Route; 3] = [
    Route {
        path: "/v1/payments",
        kinds: &[Charge, Authorize, Capture, Cancel, Custom],
    },
    Route {
        path: "/v1/transfers",
        kinds: &[Transfer],
    },
    Route {
        path: "/v1/refunds",
        kinds: &[Refund],
    },
];

type Written<'a> = Option<&'a RawValue>;

/// A command's fields. Other members are ignored. An `account` must be the token's, and an
/// `idempotency_key` the header's.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Fields<'a> {
    #[serde(borrow, skip_serializing)]
    #[schemars(skip)]
    account: Written<'a>,
    #[serde(skip_serializing)]
    #[schemars(skip)]
    idempotency_key: Written<'a>,
    #[serde(rename = "type", skip_serializing)]
    #[schemars(skip)]
    kind: Written<'a>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "amount")]
    amount: Written<'a>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "currency")]
    currency: Written<'a>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "text")]
    payment_method: Written<'a>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "text")]
    customer: Written<'a>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "text")]
    description: Written<'a>,
    /// Your order number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "text")]
    reference: Written<'a>,
    /// Who a transfer pays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "text")]
    destination: Written<'a>,
    /// The payment to capture, cancel or refund.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "text")]
    payment_id: Written<'a>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "object")]
    metadata: Written<'a>,
    /// Fields that only your gateway has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "object")]
    params: Written<'a>,
    /// When the payment was decided. Keep it on retries: a very late one then expires instead of running again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "time")]
    created_at: Written<'a>,
    /// A command that has not begun by then fails.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "time")]
    execute_before: Written<'a>,
}

/// Only known fields are passed on: any other could be a wrapper, with another account inside.
#[derive(Serialize)]
struct Whole<'a> {
    idempotency_key: &'a str,
    account: &'a str,
    #[serde(rename = "type")]
    kind: Kind,
    #[serde(flatten)]
    fields: Fields<'a>,
}

impl Route {
    /// The command as JSON. Its fields are still to be checked.
    pub fn command(&self, account: &str, key: &str, body: &[u8]) -> Result<Vec<u8>, Problem> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        if !body.trim_ascii_start().starts_with(b"{") {
            return Err(invalid("the body is not a JSON object"));
        }
        let fields: Fields = serde_json::from_slice(body)
            .map_err(|error| invalid(format!("the body cannot be read as JSON: {error}")))?;
        if (fields.account).is_some_and(|named| unquoted(named.get()) != account) {
            return Err(Problem::OtherAccount);
        }
        let in_body = fields.idempotency_key.map(|key| unquoted(key.get()));
        if in_body.is_some_and(|in_body| canonical_key(&in_body) != key) {
            return Err(invalid("idempotency_key: differs from the header's"));
        }
        let whole = Whole {
            idempotency_key: key,
            account,
            kind: self.kind(fields.kind)?,
            fields,
        };
        Ok(serde_json::to_vec(&whole).expect("writing to memory cannot fail"))
    }

    fn kind(&self, written: Written) -> Result<Kind, Problem> {
        let Some(written) = written else {
            return Ok(self.kinds[0]);
        };
        let kind = Kind::named(&unquoted(written.get()));
        let taken = kind.filter(|kind| self.kinds.contains(kind));
        let names = || self.kinds.iter().join(", ");
        taken.ok_or_else(|| invalid(format!("type: {} takes {}", self.path, names())))
    }
}

/// In its canonical spelling. Every header that gives one must agree.
pub fn key(headers: &HeaderMap) -> Result<String, Problem> {
    let mut key = None;
    for value in KEY_HEADERS.iter().flat_map(|name| headers.get_all(*name)) {
        let text = (value.to_str()).map_err(|_| invalid("Idempotency-Key: is not ASCII text"))?;
        // Taking `k, k` for `k` would give a payment that ran under the whole text a second key.
        if text.contains(',') && serde_json::from_str::<String>(text).is_err() {
            return Err(invalid(format!(
                "Idempotency-Key: is a list, as when a proxy joins a repeated header: send it once. \
                 {}. Such a key, or one with a comma of its own, goes whole in double quotes, \
                 and stays the same key",
                Objection::WARNING
            )));
        }
        let given = canonical_key(&unquoted(text));
        if key.as_ref().is_some_and(|key| *key != given) {
            return Err(invalid(
                "Idempotency-Key: is given twice, with different values",
            ));
        }
        key = Some(given);
    }
    key.ok_or_else(|| {
        invalid("Idempotency-Key: the header is missing. Make a random UUID for each payment, and keep it for the retries")
    })
}

fn invalid(reason: impl Into<String>) -> Problem {
    Problem::Invalid(reason.into())
}

fn amount(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "description": "In minor units: 1999 for 19.99 USD.",
        "anyOf": [
            { "type": "integer", "minimum": 1, "maximum": i64::MAX },
            { "type": "string", "pattern": "^\\+?0*[1-9][0-9]{0,17}$" },
            { "type": "null" },
        ],
    })
}

fn currency(_: &mut SchemaGenerator) -> Schema {
    let codes = iproduct!('A'..='Z', 'A'..='Z', 'A'..='Z')
        .map(|(first, second, third)| String::from_iter([first, second, third]));
    let known = codes.filter(|code| code.parse::<Currency>().is_ok());
    let spellings = known.flat_map(|code| [Some(code.clone()), Some(code.to_lowercase())]);
    json_schema!({
        "description": "An ISO 4217 code.",
        "enum": Vec::from_iter(spellings.chain([None])),
    })
}

fn text(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "anyOf": [{ "type": ["string", "null"] }, { "type": "integer", "minimum": 0 }] })
}

fn object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": ["object", "null"] })
}

fn time(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "anyOf": [
            { "type": "string", "format": "date-time" },
            { "type": "number", "description": "Seconds since 1970.", "minimum": 1e9, "exclusiveMaximum": 1e10 },
            { "type": "null" },
        ],
    })
}
