//! The few fields that are read from Stripe's answers.
//!
//! No message is among them: Stripe's messages quote API keys, tokens and client secrets.

use http::StatusCode;
use serde::Deserialize;

use crate::gateway::endpoint::Response;

/// The metadata entry of a PaymentIntent, refund or transfer that holds the key which made it.
pub const KEY_MARK: &str = "payonce_key";
/// The metadata entry of a PaymentIntent that holds the key which captured it. A cancel leaves none.
pub const CAPTURE_KEY_MARK: &str = "payonce_capture_key";

const LONGEST_ID_BYTES: usize = 255;
const LONGEST_CODE_BYTES: usize = 64;

/// A PaymentIntent, a refund or a transfer.
#[derive(Deserialize)]
pub(super) struct Object {
    pub id: String,
    pub object: String,
    pub status: Option<String>,
    pub amount: u64,
    pub amount_capturable: Option<u64>,
    pub amount_received: Option<u64>,
    pub currency: String,
    pub metadata: Option<Marks>,
    pub last_payment_error: Option<Complaint>,
    pub failure_reason: Option<Code>,
}

#[derive(Deserialize)]
pub(super) struct Marks {
    pub payonce_key: Option<String>,
    pub payonce_capture_key: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct List {
    pub data: Vec<Object>,
}

/// Stripe's error object.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Complaint {
    #[serde(rename = "type")]
    pub kind: Code,
    pub code: Code,
    pub decline_code: Code,
    pub param: Code,
    pub payment_intent: Option<Named>,
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub id: String,
}

/// A word such as `card_declined`. Any other text is dropped.
#[derive(Default, Deserialize)]
#[serde(from = "Option<String>")]
pub(super) struct Code(Option<String>);

impl From<Option<String>> for Code {
    fn from(text: Option<String>) -> Self {
        let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'[' | b']');
        Self(text.filter(|text| {
            (1..=LONGEST_CODE_BYTES).contains(&text.len()) && text.bytes().all(is_allowed)
        }))
    }
}

impl Code {
    pub fn get(&self) -> Option<&str> {
        self.0.as_deref()
    }
}

impl Complaint {
    /// Empty if the answer is not one of Stripe's errors.
    pub fn of(response: &Response) -> Self {
        #[derive(Deserialize)]
        struct Envelope {
            error: Complaint,
        }
        let body = response.body.as_deref().unwrap_or_default();
        serde_json::from_slice(body).map_or_else(|_| Self::default(), |Envelope { error }| error)
    }

    pub fn most_exact_code(&self) -> Option<&str> {
        let codes = [&self.decline_code, &self.code, &self.kind];
        codes.into_iter().find_map(Code::get)
    }

    pub fn describe(&self, status: StatusCode) -> String {
        let answered = format!("Stripe answered {}", status.as_u16());
        match (self.most_exact_code(), self.param.get()) {
            (Some(code), Some(param)) => format!("{answered}: {code} ({param})"),
            (Some(code), None) => format!("{answered}: {code}"),
            (None, _) => answered,
        }
    }
}

/// Whether it is safe in a path, a header and a reply. A client secret begins like an id.
pub(super) fn is_id(text: &str) -> bool {
    (1..=LONGEST_ID_BYTES).contains(&text.len())
        && (text.bytes()).all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !text.contains("_secret_")
}
