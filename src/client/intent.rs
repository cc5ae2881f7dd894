//! One payment, with the key that it keeps for ever.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::input::commands::spelled_out;
use crate::payment::{Command, Kind, Message, Subject};

/// One payment, with its idempotency key and `created_at`. Nothing can change it once it is built.
///
/// Build it once, save it with your order, and publish that same intent on every attempt.
/// With `serde_json` it is the command's own JSON. For other formats, save [`Intent::as_json`].
///
/// ```
/// use payonce::Intent;
///
/// let intent = Intent::charge("shop-7", 1999, "USD").payment_method("pm_123").build()?;
/// let saved = serde_json::to_string(&intent)?;
///
/// let loaded: Intent = serde_json::from_str(&saved)?;
/// assert_eq!(loaded, intent);
/// assert_eq!(loaded.key(), intent.key());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Intent {
    pub(super) subject: Arc<Subject>,
    pub(super) record_key: Bytes,
    pub(super) json: Bytes,
}

/// Why a worker would answer `invalid`. It names the field and the cause, and quotes no payment details.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidIntent(String);

impl Intent {
    /// Takes money. Here and below, `amount` is in the currency's minor units: 1999 is 19.99 USD.
    pub fn charge(account: &str, amount: u64, currency: &str) -> IntentBuilder {
        IntentBuilder::new(Kind::Charge, account).money(amount, currency)
    }

    /// Reserves money, to capture or cancel later.
    pub fn authorize(account: &str, amount: u64, currency: &str) -> IntentBuilder {
        IntentBuilder::new(Kind::Authorize, account).money(amount, currency)
    }

    /// Takes reserved money. Name the authorization with [`IntentBuilder::payment_id`].
    pub fn capture(account: &str, amount: u64, currency: &str) -> IntentBuilder {
        IntentBuilder::new(Kind::Capture, account).money(amount, currency)
    }

    /// Frees reserved money. Name the authorization with [`IntentBuilder::payment_id`].
    pub fn cancel(account: &str) -> IntentBuilder {
        IntentBuilder::new(Kind::Cancel, account)
    }

    /// Gives money back. Name the payment with [`IntentBuilder::payment_id`].
    pub fn refund(account: &str, amount: u64, currency: &str) -> IntentBuilder {
        IntentBuilder::new(Kind::Refund, account).money(amount, currency)
    }

    /// Sends money to an [`IntentBuilder::destination`].
    pub fn transfer(account: &str, amount: u64, currency: &str) -> IntentBuilder {
        IntentBuilder::new(Kind::Transfer, account).money(amount, currency)
    }

    /// Any other effect, such as a notification. Describe it in [`IntentBuilder::params`].
    pub fn custom(account: &str) -> IntentBuilder {
        IntentBuilder::new(Kind::Custom, account)
    }

    /// Reads a command that has its key already. It invents neither a key nor a `created_at`, and
    /// leaves out members that are not a command's fields.
    ///
    /// ```
    /// let keyless = br#"{"account": "shop-7", "type": "charge", "amount": 1999, "currency": "USD"}"#;
    /// let error = payonce::Intent::from_json(keyless).unwrap_err();
    /// assert_eq!(error.to_string(), "idempotency_key: is missing or empty");
    /// ```
    pub fn from_json(json: &[u8]) -> Result<Self, InvalidIntent> {
        Self::from_record(Message {
            value: Some(Bytes::copy_from_slice(json)),
            ..Message::default()
        })
    }

    /// Keeps the record's key, if it has one, so that it keeps its order among others.
    pub(crate) fn from_record(record: Message) -> Result<Self, InvalidIntent> {
        let command = Command::read(&record).map_err(|invalid| InvalidIntent(invalid.reason))?;
        let json = spelled_out(&command)
            .ok_or_else(|| InvalidIntent("created_at or execute_before: is out of range".into()))?;
        Ok(Self {
            record_key: record.key.unwrap_or_else(|| command.subject.record_key()),
            subject: Arc::new(command.subject),
            json: json.into(),
        })
    }

    /// The idempotency key. A UUID is in lower case, with hyphens.
    pub fn key(&self) -> &str {
        &self.subject.key
    }

    /// The key's scope.
    pub fn account(&self) -> &str {
        &self.subject.account
    }

    /// The command as it is published, which [`Intent::from_json`] reads back.
    pub fn as_json(&self) -> &[u8] {
        &self.json
    }
}

/// Shows no payment details, since it may end up in a log.
impl fmt::Debug for Intent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("Intent"))
            .field("account", &self.account())
            .field("key", &self.key())
            .finish_non_exhaustive()
    }
}

// Raw JSON, because a number in `params` that went through a float would make this another payment.
impl Serialize for Intent {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let json: &RawValue = serde_json::from_slice(&self.json).map_err(ser::Error::custom)?;
        json.serialize(to)
    }
}

impl<'de> Deserialize<'de> for Intent {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(from)?;
        Self::from_json(json.get().as_bytes()).map_err(de::Error::custom)
    }
}

/// A payment that has no key yet. It cannot be cloned, since each copy would get a key of its own.
#[must_use]
pub struct IntentBuilder {
    fields: Map<String, Value>,
    execute_before: Option<SystemTime>,
}

impl IntentBuilder {
    fn new(kind: Kind, account: &str) -> Self {
        let empty = Self {
            fields: Map::new(),
            execute_before: None,
        };
        empty.with("type", kind.as_str()).with("account", account)
    }

    fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.fields.insert(name.into(), value.into());
        self
    }

    fn money(self, amount: u64, currency: &str) -> Self {
        self.with("amount", amount).with("currency", currency)
    }

    /// The gateway's token for a card or a bank account.
    pub fn payment_method(self, token: impl Into<String>) -> Self {
        self.with("payment_method", token.into())
    }

    /// The gateway's name for the payer.
    pub fn customer(self, customer: impl Into<String>) -> Self {
        self.with("customer", customer.into())
    }

    /// The earlier payment that is captured, cancelled or refunded.
    pub fn payment_id(self, payment_id: impl Into<String>) -> Self {
        self.with("payment_id", payment_id.into())
    }

    /// Where a transfer goes.
    pub fn destination(self, destination: impl Into<String>) -> Self {
        self.with("destination", destination.into())
    }

    /// Text for people.
    pub fn description(self, description: impl Into<String>) -> Self {
        self.with("description", description.into())
    }

    /// Your order number. `payonce verify` points out one that was charged under two keys.
    pub fn reference(self, reference: impl Into<String>) -> Self {
        self.with("reference", reference.into())
    }

    /// A JSON object for the gateway to keep with the payment.
    pub fn metadata(self, object: Value) -> Self {
        self.with("metadata", object)
    }

    /// A JSON object of fields that are particular to the gateway.
    pub fn params(self, object: Value) -> Self {
        self.with("params", object)
    }

    /// If it has not begun by this time, it is answered `failed`.
    pub fn execute_before(mut self, time: SystemTime) -> Self {
        self.execute_before = Some(time);
        self
    }

    /// Checks the payment as a worker would, and gives it a random UUID and the present time.
    /// Each call makes a new payment, so never call it again for a retry.
    ///
    /// ```
    /// let error = payonce::Intent::refund("shop-7", 500, "USD").build().unwrap_err();
    /// assert_eq!(error.to_string(), "payment_id: is missing, and a refund needs it");
    /// ```
    pub fn build(self) -> Result<Intent, InvalidIntent> {
        let execute_before = (self.execute_before.map(Timestamp::try_from).transpose())
            .map_err(|_| InvalidIntent("execute_before: is out of range".into()))?;
        let execute_before = execute_before.map(|time| time.to_string());
        let Self { fields, .. } = self
            .with("idempotency_key", Uuid::new_v4().to_string())
            .with("created_at", Timestamp::now().to_string())
            .with("execute_before", execute_before);
        let json = serde_json::to_vec(&fields).map_err(|error| InvalidIntent(error.to_string()))?;
        Intent::from_json(&json)
    }
}
