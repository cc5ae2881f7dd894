//! Every response. None holds a date or an id, so that a retry gets the same bytes.

use bytes::Bytes;
use derive_more::Display;
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, LOCATION, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, StatusCode};
use http_body_util::Full;
use schemars::JsonSchema;
use serde::Serialize;

use crate::payment::Status;

pub type Response = http::Response<Full<Bytes>>;

pub const JSON: &str = "application/json";
pub const PROBLEM_JSON: &str = "application/problem+json";
const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
const SOON: HeaderValue = HeaderValue::from_static("1");

/// What the worker said of a command, or would say.
pub struct Answer {
    pub status: Status,
    pub reason: Option<String>,
    /// The reply's value.
    pub value: Bytes,
    pub replayed: bool,
}

impl Answer {
    pub fn response(self, location: impl FnOnce() -> String) -> Result<Response, Problem> {
        let reason = self.reason.unwrap_or_default();
        let status = match self.status {
            Status::Succeeded => StatusCode::OK,
            Status::Declined => StatusCode::PAYMENT_REQUIRED,
            Status::Failed => StatusCode::BAD_REQUEST,
            Status::Pending | Status::Unknown => StatusCode::ACCEPTED,
            Status::Conflict => return Err(Problem::Conflict(reason)),
            Status::Expired => return Err(Problem::Expired(reason)),
            Status::Invalid => return Err(Problem::Invalid(reason)),
        };
        let mut response = respond(status, JSON, self.value);
        let headers = response.headers_mut();
        if !self.status.is_final() {
            let location = location().try_into().expect("a ticket is base64");
            headers.insert(LOCATION, location);
            headers.insert(RETRY_AFTER, SOON);
        } else if self.replayed {
            headers.insert(REPLAYED, HeaderValue::from_static("true"));
        }
        Ok(response)
    }
}

/// A variant's name is its `code`, and its text is its `detail`.
#[derive(Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Problem {
    #[display("{_0}")]
    Invalid(String),
    #[display("send a known token, as in `Authorization: Bearer TOKEN`")]
    Unauthorized,
    #[display("account: is not the token's; leave it out")]
    OtherAccount,
    #[display("this account has nothing at this path")]
    NotFound,
    #[display("use the method that the Allow header names")]
    WrongMethod { allowed: &'static str },
    #[display("the request did not arrive in time: retry with the same Idempotency-Key")]
    TooSlow,
    #[display("{_0}")]
    Expired(String),
    #[display("the body is larger than serve.max_body, or than Kafka takes")]
    TooLarge,
    #[display("{_0}")]
    Conflict(String),
    #[display("too many requests are waiting: retry with the same Idempotency-Key")]
    Busy,
    #[display(
        "Kafka has not confirmed the request, which may still run: \
         retry with the same Idempotency-Key, never a new one"
    )]
    Unconfirmed,
}

/// An error, as in RFC 9457.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub struct ProblemBody<'a> {
    title: &'static str,
    status: u16,
    /// For programs. `invalid`, `conflict` and `expired` mean what they do in a reply.
    code: &'static str,
    /// For people.
    detail: &'a str,
}

impl Problem {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::OtherAccount => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::WrongMethod { .. } => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Expired(_) => StatusCode::GONE,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Conflict(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Busy => StatusCode::TOO_MANY_REQUESTS,
            Self::Unconfirmed => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    pub fn body(&self) -> Vec<u8> {
        let body = ProblemBody {
            title: self.status().canonical_reason().unwrap_or_default(),
            status: self.status().as_u16(),
            code: self.into(),
            detail: &self.to_string(),
        };
        serde_json::to_vec(&body).expect("writing to memory cannot fail")
    }

    pub fn response(self) -> Response {
        let mut response = respond(self.status(), PROBLEM_JSON, self.body().into());
        let (name, value) = match self {
            Self::Unauthorized => (WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
            Self::WrongMethod { allowed } => (ALLOW, HeaderValue::from_static(allowed)),
            Self::Busy | Self::Unconfirmed => (RETRY_AFTER, SOON),
            _ => return response,
        };
        response.headers_mut().insert(name, value);
        response
    }
}

pub fn respond(status: StatusCode, content_type: &'static str, body: Bytes) -> Response {
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
