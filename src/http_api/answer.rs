//! Every response. None holds a date or an id, so that a retry gets the same bytes.

use bytes::Bytes;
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

pub enum Problem {
    Invalid(String),
    Unauthorized,
    OtherAccount,
    NotFound,
    WrongMethod { allowed: &'static str },
    TooSlow,
    Expired(String),
    TooLarge,
    Conflict(String),
    Busy,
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
    /// The status, the code and the detail.
    pub fn parts(&self) -> (StatusCode, &'static str, &str) {
        match self {
            Self::Invalid(reason) => (StatusCode::BAD_REQUEST, "invalid", reason),
            Self::Unauthorized => (
                StatusCode::UNAUTHORIZED,
                "unauthorized",
                "send a known token, as in `Authorization: Bearer TOKEN`",
            ),
            Self::OtherAccount => (
                StatusCode::FORBIDDEN,
                "other_account",
                "account: is not the token's; leave it out",
            ),
            Self::NotFound => (
                StatusCode::NOT_FOUND,
                "not_found",
                "this account has nothing at this path",
            ),
            Self::WrongMethod { .. } => (
                StatusCode::METHOD_NOT_ALLOWED,
                "wrong_method",
                "use the method that the Allow header names",
            ),
            Self::TooSlow => (
                StatusCode::REQUEST_TIMEOUT,
                "too_slow",
                "the request did not arrive in time: retry with the same Idempotency-Key",
            ),
            Self::Expired(reason) => (StatusCode::GONE, "expired", reason),
            Self::TooLarge => (
                StatusCode::PAYLOAD_TOO_LARGE,
                "too_large",
                "the body is larger than serve.max_body, or than Kafka takes",
            ),
            Self::Conflict(reason) => (StatusCode::UNPROCESSABLE_ENTITY, "conflict", reason),
            Self::Busy => (
                StatusCode::TOO_MANY_REQUESTS,
                "busy",
                "too many requests are waiting: retry with the same Idempotency-Key",
            ),
            Self::Unconfirmed => (
                StatusCode::SERVICE_UNAVAILABLE,
                "unconfirmed",
                "Kafka has not confirmed the request, which may still run: \
                 retry with the same Idempotency-Key, never a new one",
            ),
        }
    }

    pub fn body(&self) -> Vec<u8> {
        let (status, code, detail) = self.parts();
        let body = ProblemBody {
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code,
            detail,
        };
        serde_json::to_vec(&body).expect("writing to memory cannot fail")
    }

    pub fn response(self) -> Response {
        let mut response = respond(self.parts().0, PROBLEM_JSON, self.body().into());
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
