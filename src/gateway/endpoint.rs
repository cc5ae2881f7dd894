//! Sends one request to one URL, at most once, and says whether it may have arrived.

use std::error::Error;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{AUTHORIZATION, HOST, RETRY_AFTER, USER_AGENT};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use percent_encoding::percent_decode_str;
use tokio::time::{Instant, Sleep};
use url::{Position, Url};

use super::connector::{Connection, Connector};
use super::pool::Pool;
use super::{Answer, Pace, Refusal};
use crate::config::{GatewaySettings, Misconfigured};

const LARGEST_ANSWER_BYTES: usize = 1 << 20;
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);
const OUR_NAME: &str = concat!("payonce/", env!("CARGO_PKG_VERSION"));

pub(super) struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub retry_after: Option<Duration>,
    /// Or why it did not all arrive.
    pub body: Result<Bytes, String>,
}

pub(super) enum Failure {
    NotRun(String),
    Doubt(String),
}

impl From<Failure> for Answer {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Doubt(cause) => Self::Doubt(cause),
            Failure::NotRun(cause) => not_run(cause, false, None),
        }
    }
}

pub(super) fn not_run(
    cause: String,
    may_be_the_command: bool,
    retry_after: Option<Duration>,
) -> Answer {
    Answer::NotRun(Refusal {
        cause,
        may_be_the_command,
        retry_after,
    })
}

pub(super) struct Endpoint {
    /// Without credentials.
    uri: Uri,
    /// The part of a URL that is safe to show.
    host: String,
    host_header: HeaderValue,
    authorization: Option<HeaderValue>,
    timeout: Duration,
    pool: Pool,
    pace: Rc<Pace>,
}

impl Endpoint {
    pub fn new(
        url: &Url,
        settings: &GatewaySettings,
        pace: &Rc<Pace>,
    ) -> Result<Self, Misconfigured> {
        let host = &url[Position::BeforeHost..Position::AfterPort];
        // An unescaped `/`, `?` or `#` in a login makes its start look like the host.
        let shown = match url[Position::BeforePath..].contains('@') {
            true => "the host before its URL's first /, ? or #",
            false => host,
        };
        let uri = Uri::builder()
            .scheme(url.scheme())
            .authority(host)
            .path_and_query(&url[Position::BeforePath..Position::AfterQuery])
            .build()
            .map_err(|error| Misconfigured(format!("the gateway's URL at {shown}: {error}")))?;
        Ok(Self {
            uri,
            host: shown.into(),
            host_header: ascii_header(host.into()),
            authorization: basic_authorization(url),
            timeout: settings.timeout,
            pool: Pool::new(Connector::new(url, settings)?, settings),
            pace: pace.clone(),
        })
    }

    /// A `target` is another path and query, already escaped, on the same origin.
    /// The request's URI is only a path and query, until `exchange` knows the HTTP version.
    pub fn request(
        &self,
        method: Method,
        target: Option<PathAndQuery>,
        body: Bytes,
    ) -> Request<Full<Bytes>> {
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = method;
        if let Some(path) = target.or_else(|| self.uri.path_and_query().cloned()) {
            *request.uri_mut() = path.into();
        }
        let headers = request.headers_mut();
        headers.insert(USER_AGENT, const { HeaderValue::from_static(OUR_NAME) });
        if let Some(authorization) = &self.authorization {
            headers.insert(AUTHORIZATION, authorization.clone());
        }
        request
    }

    /// For a request that cannot act, so that it does not matter whether it arrived.
    pub async fn fetch(&self, request: Request<Full<Bytes>>) -> Result<Response, String> {
        let response = self.exchange(request, &|| true).await;
        response.map_err(|(Failure::NotRun(cause) | Failure::Doubt(cause))| cause)
    }

    pub async fn exchange(
        &self,
        request: Request<Full<Bytes>>,
        may_send: &dyn Fn() -> bool,
    ) -> Result<Response, Failure> {
        let now = Instant::now();
        let mut deadline = pin!(tokio::time::sleep_until(now + self.timeout));
        let unreachable = |cause| {
            let host = &self.host;
            Failure::NotRun(format!("cannot connect to the gateway at {host}: {cause}"))
        };
        let mut connection = match before(deadline.as_mut(), self.pool.take(now)).await {
            Some(Ok(connection)) => connection,
            Some(Err(error)) => return Err(unreachable(root_cause(&error).to_string())),
            None => return Err(unreachable("timed out".into())),
        };
        if !may_send() {
            // Not given back, which would restart its idle time but not the server's.
            return Err(Failure::NotRun("the call was withdrawn unsent".into()));
        }
        let response = self.converse(&mut connection, request, deadline).await;
        match &response {
            Ok(Response { body: Ok(_), .. }) => self.pool.give_back(connection),
            _ => self.pool.retire(connection),
        }
        response
    }

    async fn converse(
        &self,
        connection: &mut Connection,
        request: Request<Full<Bytes>>,
        mut deadline: Pin<&mut Sleep>,
    ) -> Result<Response, Failure> {
        let too_slow = || {
            let timeout = humantime::format_duration(self.timeout);
            format!("the gateway did not answer within {timeout}")
        };
        let response = before(deadline.as_mut(), self.send(connection, request)).await;
        let (head, body) = response
            .ok_or_else(|| Failure::Doubt(too_slow()))??
            .into_parts();
        let retry_after = retry_after(&head.headers);
        // On a 202 it says when to ask about that one payment.
        if let (Some(pause), 429 | 503) = (retry_after, head.status.as_u16()) {
            self.pace.hold(pause);
        }
        let body = before(deadline, read(body)).await;
        Ok(Response {
            status: head.status,
            headers: head.headers,
            retry_after,
            body: body.unwrap_or_else(|| Err(too_slow())),
        })
    }

    async fn send(
        &self,
        connection: &mut Connection,
        mut request: Request<Full<Bytes>>,
    ) -> Result<http::Response<Incoming>, Failure> {
        let sent = match connection {
            Connection::Http1(sender) => {
                request.headers_mut().insert(HOST, self.host_header.clone());
                sender.try_send_request(request).await
            }
            Connection::Http2(shared) => {
                let mut uri = std::mem::take(request.uri_mut()).into_parts();
                uri.scheme = self.uri.scheme().cloned();
                uri.authority = self.uri.authority().cloned();
                *request.uri_mut() = Uri::from_parts(uri).expect("it has all three parts");
                let sent = shared.sender.borrow_mut().try_send_request(request);
                sent.await
            }
        };
        sent.map_err(|mut failure| {
            let is_unsent = failure.take_message().is_some();
            let cause = root_cause(failure.error()).to_string();
            if is_unsent || peer_disclaims(failure.error()) || refuses_certificate(failure.error())
            {
                Failure::NotRun(format!("the gateway did not take the call: {cause}"))
            } else {
                Failure::Doubt(format!("the call broke off before its answer: {cause}"))
            }
        })
    }
}

/// The errors do not quote the URL, which may hold credentials.
pub(super) fn parse_url(setting: &str, url: &str) -> Result<Url, Misconfigured> {
    match Url::parse(url) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => Err(Misconfigured(format!(
            "{setting} must start with http:// or https://"
        ))),
        Err(error) => Err(Misconfigured(format!("{setting}: {error}"))),
    }
}

/// HTTP/2 has two promises that a stream did not run: REFUSED_STREAM, and a GOAWAY that names an
/// earlier stream as the last.
fn peer_disclaims(error: &hyper::Error) -> bool {
    let cause =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<h2::Error>());
    cause.is_some_and(|cause| {
        cause.is_remote()
            && (cause.is_go_away() || cause.reason() == Some(h2::Reason::REFUSED_STREAM))
    })
}

/// In TLS 1.3 the server judges our certificate after our side of the handshake has ended, so the
/// refusal arrives in the place of an answer. It has read nothing by then.
fn refuses_certificate(error: &hyper::Error) -> bool {
    use rustls::AlertDescription::*;
    let alerts = [
        CertificateRequired,
        BadCertificate,
        UnsupportedCertificate,
        CertificateRevoked,
        CertificateExpired,
        CertificateUnknown,
        UnknownCA,
    ];
    let cause = root_cause(error).downcast_ref::<std::io::Error>();
    let cause = cause.and_then(|cause| cause.get_ref()?.downcast_ref());
    matches!(cause, Some(rustls::Error::AlertReceived(alert)) if alerts.contains(alert))
}

async fn before<T>(deadline: Pin<&mut Sleep>, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        done = work => Some(done),
        () = deadline => None,
    }
}

async fn read(mut body: Incoming) -> Result<Bytes, String> {
    // Most answers come in one piece, which needs no copy.
    let (mut first, mut rest) = (Bytes::new(), Vec::new());
    while let Some(frame) = body.frame().await {
        let frame = frame
            .map_err(|error| format!("the gateway's answer broke off: {}", root_cause(&error)))?;
        let data = frame.into_data().unwrap_or_default();
        if first.len() + rest.len() + data.len() > LARGEST_ANSWER_BYTES {
            return Err("the gateway's answer is larger than 1 MiB".into());
        }
        if first.is_empty() {
            first = data;
        } else {
            rest.extend_from_slice(&data);
        }
    }
    if rest.is_empty() {
        return Ok(first);
    }
    Ok([&first[..], &rest].concat().into())
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let delay = text.parse().map(Duration::from_secs).ok().or_else(|| {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        let time = parser.parse_timestamp(text).ok()?;
        time.duration_since(jiff::Timestamp::now()).try_into().ok()
    })?;
    Some(delay.min(LONGEST_RETRY_AFTER))
}

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}

fn ascii_header(ascii: String) -> HeaderValue {
    HeaderValue::try_from(ascii).expect("the text is ASCII")
}

fn basic_authorization(url: &Url) -> Option<HeaderValue> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let credentials = [url.username(), url.password().unwrap_or_default()].join(":");
    let credentials: Vec<u8> = percent_decode_str(&credentials).collect();
    let mut header = ascii_header(format!("Basic {}", BASE64_STANDARD.encode(credentials)));
    header.set_sensitive(true);
    Some(header)
}
