//! What a caller gets back: a reply, or why there is none.

use bytes::Bytes;

use crate::config::Misconfigured;
use crate::kafka::KafkaError;
use crate::payment::{self, Kind, Message, Status, Subject};

/// A worker's answer to an [`Intent`](crate::Intent).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// What became of the payment.
    pub status: Status,
    /// Only an `invalid` reply can lack this.
    pub idempotency_key: Option<String>,
    /// Only an `invalid` reply can lack this.
    pub account: Option<String>,
    /// The command's `type`.
    pub kind: Option<Kind>,
    /// In the currency's minor units.
    pub amount: Option<u64>,
    /// An ISO 4217 code, in upper case.
    pub currency: Option<String>,
    /// The gateway's name for the payment.
    pub payment_id: Option<String>,
    /// Why it has this status, in words.
    pub reason: Option<String>,
    /// The configured fields of the gateway's answer, as the text of a JSON object.
    pub result: Option<String>,
    /// Whether this is the outcome of another attempt with the same key.
    pub replayed: bool,
    /// The reply's JSON. All final replies for one key have the same bytes here.
    pub value: Bytes,
}

impl Reply {
    /// Whether it is `pending` or `unknown`, so that a final reply is still to come.
    pub fn is_open(&self) -> bool {
        matches!(self.status, Status::Pending | Status::Unknown)
    }

    pub(super) fn read(message: Message) -> Option<Self> {
        let reply = payment::Reply::read(&message).ok()?;
        Some(Self {
            status: reply.status,
            idempotency_key: reply.idempotency_key,
            account: reply.account,
            kind: reply.kind,
            amount: reply.amount,
            currency: reply.currency,
            payment_id: reply.payment_id,
            reason: reply.reason,
            result: reply.result.map(|json| Box::<str>::from(json).into()),
            replayed: reply.replayed,
            value: message.value?,
        })
    }

    pub(super) fn account_and_key(&self) -> Option<(&str, &str)> {
        (self.account.as_deref()).zip(self.idempotency_key.as_deref())
    }

    pub(super) fn is_about(&self, subject: &Subject) -> bool {
        let money = (subject.money.as_ref()).map(|money| (money.amount, money.currency.as_str()));
        self.account_and_key() == Some((&subject.account, &subject.key))
            && self.kind == Some(subject.kind)
            && self.amount.zip(self.currency.as_deref()) == money
    }
}

/// Why a [`Client`](crate::Client) has no answer. It says nothing of other attempts, so it is never
/// a reason for a new key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// A setting is wrong. The text names it.
    #[error("{0}")]
    Misconfigured(String),
    /// The client is at one of its limits, and did not publish this. Try the same intent later.
    #[error("too many commands are waiting for Kafka or for a reply")]
    Full,
    /// Kafka could not be reached, or refused. It may have the command. Try the same intent again.
    #[error("{0}")]
    Unavailable(String),
    /// The command is larger than its topic allows, and was not published.
    #[error("{0}")]
    TooLarge(String),
    /// This client is beyond repair. Kafka may have the command. Try the same intent on a new client.
    #[error("{0}")]
    Stopped(String),
}

impl From<KafkaError> for ClientError {
    fn from(error: KafkaError) -> Self {
        match error {
            KafkaError::Unavailable(cause) => Self::Unavailable(cause),
            KafkaError::TooLarge(cause) => Self::TooLarge(cause),
            KafkaError::Fatal(cause) | KafkaError::Unreadable { text: cause, .. } => {
                Self::Stopped(cause)
            }
        }
    }
}

impl From<Misconfigured> for ClientError {
    fn from(Misconfigured(cause): Misconfigured) -> Self {
        Self::Misconfigured(cause)
    }
}
