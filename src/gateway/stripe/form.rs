//! A command as one of Stripe's forms. The same command always gives the same bytes.

use std::borrow::Cow;

use bytes::Bytes;
use serde_json::value::RawValue;
use url::form_urlencoded::Serializer;

use super::objects::{CAPTURE_KEY_MARK, KEY_MARK, is_id};
use super::units;
use crate::gateway::Request;
use crate::payment::json::{self, Members};
use crate::payment::{Kind, Money};

/// These would change how much moves, from where, or how the answer is to be read.
const RESERVED_PARAMS: [&str; 10] = [
    "amount",
    "amount_to_capture",
    "capture_method",
    "charge",
    "confirm",
    "currency",
    "expand",
    "final_capture",
    "metadata",
    "payment_intent",
];

/// The fields of a canonical command, for those that its subject lacks.
pub(super) struct Details<'a> {
    fields: Members<'a>,
    metadata: Members<'a>,
    params: Members<'a>,
}

impl<'a> Details<'a> {
    pub fn of(request: Request<'a>) -> Result<Self, String> {
        let body = str::from_utf8(request.body).map_err(|error| error.to_string())?;
        let fields = Members::parse(body)?;
        let object = |name| match member(&fields, name) {
            Some(object) => Members::parse(object.get()),
            None => Ok(Members(Vec::new())),
        };
        Ok(Self {
            metadata: object("metadata")?,
            params: object("params")?,
            fields,
        })
    }

    /// The PaymentIntent that a capture, a cancel or a refund is about. A refund may name a charge.
    pub fn earlier_payment(&self) -> Result<Cow<'a, str>, String> {
        let id = member(&self.fields, "payment_id").map(text);
        id.filter(|id| is_id(id))
            .ok_or_else(|| "payment_id must be the id of a payment at Stripe".into())
    }

    pub fn destination(&self) -> Option<Cow<'a, str>> {
        let named = |members| member(members, "destination");
        named(&self.fields).or(named(&self.params)).map(text)
    }
}

/// The name of a payment in a form or a query, and the path under which it is read.
pub(super) fn payment_kind(payment_id: &str) -> (&'static str, &'static str) {
    match payment_id.split_once('_') {
        Some(("ch" | "py", _)) => ("charge", "/v1/charges"),
        _ => ("payment_intent", "/v1/payment_intents"),
    }
}

/// The path and the body, or why the command cannot be sent. The errors quote no values.
pub(super) fn write(
    request: Request<'_>,
    details: &Details<'_>,
    marks_captures: bool,
) -> Result<(Cow<'static, str>, Bytes), String> {
    let subject = request.subject;
    let money = subject.money.ok_or("amount is missing");
    let mut form = Form(Serializer::new(String::with_capacity(512)));
    let path = match subject.kind {
        Kind::Charge | Kind::Authorize => {
            form.money(money?)?;
            form.add("confirm", "true");
            if member(&details.params, "off_session").is_none() {
                form.add("off_session", "true");
            }
            if subject.kind == Kind::Authorize {
                form.add("capture_method", "manual");
            }
            form.field("payment_method", details)?;
            form.field("customer", details)?;
            form.field("description", details)?;
            form.marks(request, details);
            "/v1/payment_intents".into()
        }
        Kind::Capture => {
            form.amount("amount_to_capture", money?)?;
            if marks_captures {
                form.entry(CAPTURE_KEY_MARK, &request.id.to_string());
            }
            format!("/v1/payment_intents/{}/capture", details.earlier_payment()?).into()
        }
        Kind::Cancel => format!("/v1/payment_intents/{}/cancel", details.earlier_payment()?).into(),
        Kind::Refund => {
            let payment_id = details.earlier_payment()?;
            form.amount("amount", money?)?;
            form.add(payment_kind(&payment_id).0, &payment_id);
            form.marks(request, details);
            "/v1/refunds".into()
        }
        Kind::Transfer => {
            form.money(money?)?;
            form.field("destination", details)?;
            form.field("description", details)?;
            form.marks(request, details);
            "/v1/transfers".into()
        }
        Kind::Custom => return Err("Stripe has no call for the type custom".into()),
    };
    // Stripe takes no metadata with a cancel.
    let Members(metadata) = &details.metadata;
    for (name, value) in metadata.iter().filter(|_| subject.kind != Kind::Cancel) {
        if name.starts_with("payonce_") {
            return Err("metadata names that begin with payonce_ are reserved".into());
        }
        form.entry(inner_name(name)?, &text(value));
    }
    for (name, value) in &details.params.0 {
        if let Some(reserved) = RESERVED_PARAMS.iter().find(|it| **it == name) {
            return Err(format!("params cannot set {reserved}"));
        }
        let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        if name.is_empty() || !name.bytes().all(is_plain) {
            return Err("a name in params must be lower-case letters, digits and _".into());
        }
        form.nest(name, value)?;
    }
    Ok((path, form.0.finish().into()))
}

struct Form(Serializer<'static, String>);

impl Form {
    fn add(&mut self, name: &str, value: &str) {
        self.0.append_pair(name, value);
    }

    fn entry(&mut self, name: &str, value: &str) {
        self.add(&["metadata[", name, "]"].concat(), value);
    }

    fn amount(&mut self, name: &str, money: Money) -> Result<(), String> {
        self.add(name, itoa::Buffer::new().format(units::to_stripe(money)?));
        Ok(())
    }

    fn money(&mut self, money: Money) -> Result<(), String> {
        self.amount("amount", money)?;
        self.add("currency", &money.currency.as_str().to_ascii_lowercase());
        Ok(())
    }

    fn field(&mut self, name: &str, details: &Details<'_>) -> Result<(), String> {
        let Some(value) = member(&details.fields, name) else {
            return Ok(());
        };
        if member(&details.params, name).is_some() {
            return Err(format!("{name} is given both as a field and in params"));
        }
        self.add(name, &text(value));
        Ok(())
    }

    /// Lookups and `verify` go by the key. The rest is for people who search the Dashboard.
    fn marks(&mut self, request: Request<'_>, details: &Details<'_>) {
        self.entry(KEY_MARK, &request.id.to_string());
        self.entry("payonce_account", &request.subject.account);
        self.entry("payonce_idempotency_key", &request.subject.key);
        if let Some(reference) = member(&details.fields, "reference") {
            self.entry("payonce_reference", &text(reference));
        }
    }

    /// Writes `name[member]` for an object and `name[0]` for an array.
    fn nest(&mut self, name: &str, value: &RawValue) -> Result<(), String> {
        if let Ok(Members(members)) = Members::parse(value.get()) {
            for (member, value) in members {
                self.nest(&format!("{name}[{}]", inner_name(&member)?), value)?;
            }
        } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(value.get()) {
            for (index, item) in items.into_iter().enumerate() {
                self.nest(&format!("{name}[{index}]"), item)?;
            }
        } else {
            self.add(name, &text(value));
        }
        Ok(())
    }
}

fn member<'a>(object: &Members<'a>, wanted: &str) -> Option<&'a RawValue> {
    Some(object.0.iter().find(|(name, _)| name == wanted)?.1)
}

/// Stripe reads brackets after unescaping, so one in a name would reach another field.
fn inner_name(name: &str) -> Result<&str, &'static str> {
    if name.is_empty() || name.contains(['[', ']']) {
        return Err("a name in metadata or params is empty or has a square bracket");
    }
    Ok(name)
}

/// A string's content, or any other value as JSON.
fn text(value: &RawValue) -> Cow<'_, str> {
    json::string(value.get()).unwrap_or(value.get().into())
}
