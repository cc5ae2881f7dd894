//! Sends one request to one URL, at most once, and says whether it may have arrived.

use std::error::Error;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::future::{Either, FutureExt, TryFutureExt, select};
use http::header::{AUTHORIZATION, RETRY_AFTER, USER_AGENT};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use percent_encoding::percent_decode_str;
use tokio::time::{Instant, Sleep};
use url::{Position, Url};

use super::connector::{Connection, Connector, Shared};
use super::http1::LARGEST_ANSWER_BYTES;
use super::pool::Pool;
use super::{Answer, Pace, Refusal};
use crate::config::{GatewaySettings, Misconfigured};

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
            Failure::NotRun(cause) => Self::NotRun(Refusal {
                cause,
                may_be_the_command: false,
                has_reached_it: false,
                retry_after: None,
            }),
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
        has_reached_it: true,
        retry_after,
    })
}

pub(super) struct Endpoint {
    /// Without credentials.
    uri: Uri,
    /// The part of a URL that is safe to show.
    host: String,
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
    ) -> Request<Bytes> {
        let mut request = Request::new(body);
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
    pub async fn fetch(&self, mut request: Request<Bytes>) -> Result<Response, String> {
        let response = self.exchange(&mut request, &|| true).await;
        let response =
            response.map_err(|(Failure::NotRun(cause) | Failure::Doubt(cause))| cause)?;
        if let (Some(pause), 429) = (response.retry_after, response.status.as_u16()) {
            self.pace.hold(pause);
        }
        Ok(response)
    }

    pub async fn exchange(
        &self,
        request: &mut Request<Bytes>,
        may_send: &dyn Fn() -> bool,
    ) -> Result<Response, Failure> {
        let now = Instant::now();
        let mut deadline = pin!(tokio::time::sleep_until(now + self.timeout));
        let unreachable = |cause| {
            let host = &self.host;
            Failure::NotRun(format!("cannot connect to the gateway at {host}: {cause}"))
        };
        let mut connection = match before(deadline.as_mut(), pin!(self.pool.take(now))).await {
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
        request: &mut Request<Bytes>,
        mut deadline: Pin<&mut Sleep>,
    ) -> Result<Response, Failure> {
        let too_slow = || {
            let timeout = humantime::format_duration(self.timeout);
            format!("the gateway did not answer within {timeout}")
        };
        let (status, headers, body) = match connection {
            Connection::Http1(http1) => {
                http1.queue(request, self.uri.authority().map_or("", |it| it.as_str()));
                let head = before(deadline.as_mut(), pin!(http1.head())).await;
                let head = head.ok_or_else(|| Failure::Doubt(too_slow()))?;
                let (status, headers) = head.map_err(|error| broken_call(&error, false))?;
                (status, headers, Either::Left(http1.body()))
            }
            Connection::Http2(shared) => {
                let sent = self.send(shared, std::mem::take(request));
                let response = before(deadline.as_mut(), pin!(sent)).await;
                let response = response.ok_or_else(|| Failure::Doubt(too_slow()))?;
                let (head, body) = response?.into_parts();
                (
                    head.status,
                    head.headers,
                    Either::Right(Box::pin(read(body))),
                )
            }
        };
        let retry_after = retry_after(&headers);
        // A call's 429 holds only its account. On a 202 it says when to ask about that one payment.
        if let (Some(pause), 503) = (retry_after, status.as_u16()) {
            self.pace.hold(pause);
        }
        let body = before(deadline, pin!(body)).await.ok_or_else(too_slow);
        let explain = |error: io::Error| match error.kind() {
            io::ErrorKind::FileTooLarge => "the gateway's answer is larger than 1 MiB".into(),
            _ => format!("the gateway's answer broke off: {}", root_cause(&error)),
        };
        Ok(Response {
            status,
            headers,
            retry_after,
            body: body.and_then(|body| body.map_err(explain)),
        })
    }

    fn send(
        &self,
        shared: &Shared,
        mut request: Request<Bytes>,
    ) -> impl Future<Output = Result<http::Response<Incoming>, Failure>> + use<> {
        let mut uri = std::mem::take(request.uri_mut()).into_parts();
        uri.scheme = self.uri.scheme().cloned();
        uri.authority = self.uri.authority().cloned();
        *request.uri_mut() = Uri::from_parts(uri).expect("it has all three parts");
        let sent = (shared.sender.borrow_mut()).try_send_request(request.map(Full::new));
        sent.map_err(|mut failure| {
            let is_unsent = failure.take_message().is_some();
            broken_call(
                failure.error(),
                is_unsent || peer_disclaims(failure.error()),
            )
        })
    }
}

fn broken_call(error: &(dyn Error + 'static), is_untaken: bool) -> Failure {
    let cause = root_cause(error);
    match is_untaken || refuses_certificate(cause) {
        true => Failure::NotRun(format!("the gateway did not take the call: {cause}")),
        false => Failure::Doubt(format!("the call broke off before its answer: {cause}")),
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
fn refuses_certificate(cause: &(dyn Error + 'static)) -> bool {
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
    let cause = cause.downcast_ref::<io::Error>();
    let cause = cause.and_then(|cause| cause.get_ref()?.downcast_ref());
    matches!(cause, Some(rustls::Error::AlertReceived(alert)) if alerts.contains(alert))
}

/// It takes the work pinned, so that the work's state is not copied.
fn before<T>(
    deadline: Pin<&mut Sleep>,
    work: Pin<&mut impl Future<Output = T>>,
) -> impl Future<Output = Option<T>> {
    select(work, deadline).map(|first| match first {
        Either::Left((done, _)) => Some(done),
        Either::Right(_) => None,
    })
}

async fn read(body: Incoming) -> io::Result<Bytes> {
    match Limited::new(body, LARGEST_ANSWER_BYTES).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(io::ErrorKind::FileTooLarge.into()),
        Err(error) => Err(io::Error::other(error)),
    }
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

fn basic_authorization(url: &Url) -> Option<HeaderValue> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let credentials = [url.username(), url.password().unwrap_or_default()].join(":");
    let credentials: Vec<u8> = percent_decode_str(&credentials).collect();
    let text = format!("Basic {}", BASE64_STANDARD.encode(credentials));
    let mut header = HeaderValue::try_from(text).expect("the text is ASCII");
    header.set_sensitive(true);
    Some(header)
}
