//! One HTTP/1.1 connection, read and written by the call's own task. hyper gives each connection a
//! task, channels and large buffers, which take a sixth of a worker's CPU.

use std::future::poll_fn;
use std::io::{Error, ErrorKind, Result};
use std::mem::MaybeUninit;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use httparse::Header;
use httparse::Status::{self, Complete, Partial};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::task::unconstrained;

pub(super) const LARGEST_ANSWER_BYTES: usize = 1 << 20;
/// The only headers of an answer that are handed on.
const KEPT_HEADERS: [&str; 3] = ["retry-after", "allow", "stripe-should-retry"];
const LARGEST_HEAD_BYTES: usize = 256 << 10;
const MOST_HEADERS: usize = 128;
const USUAL_BYTES: usize = 4096;

macro_rules! append {
    ($bytes:expr, $($part:expr),+) => {{ $($bytes.extend_from_slice($part.as_ref());)+ }};
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + 'static {}
impl<S: AsyncRead + AsyncWrite + Unpin + 'static> Stream for S {}

pub(super) struct Http1 {
    stream: Box<dyn Stream>,
    unread: Vec<u8>,
    /// Emptied once the whole request has left.
    request: Vec<u8>,
    written: usize,
    framing: Framing,
}

struct Framing {
    body_end: BodyEnd,
    /// Both sides know where the answer ends, and mean to go on.
    stays_open: bool,
    is_success: bool,
}

enum BodyEnd {
    After(usize),
    LastChunk,
    Close,
}

impl Http1 {
    pub fn new(stream: impl Stream) -> Box<Self> {
        Box::new(Self {
            stream: Box::new(stream),
            unread: Vec::new(),
            request: Vec::new(),
            written: 0,
            framing: Framing {
                body_end: BodyEnd::Close,
                stays_open: true,
                is_success: false,
            },
        })
    }

    /// Bytes that nobody asked for would pass for the next call's answer, so they rule it out.
    pub fn is_ready(&mut self) -> bool {
        // A task that has used up its turn would be told that nothing has arrived.
        (self.framing.stays_open && self.request.is_empty() && self.unread.is_empty())
            && unconstrained(self.read_more()).now_or_never().is_none()
    }

    /// It leaves while the answer is awaited. The types of the parts keep line ends out of them.
    pub fn queue(&mut self, request: &Request<Bytes>, host: &str) {
        let (method, body) = (request.method(), request.body());
        let target = request.uri().path_and_query().map_or("/", |it| it.as_str());
        append!(
            self.request,
            method.as_str(),
            b" ",
            target,
            b" HTTP/1.1\r\nhost: ",
            host
        );
        for (name, value) in request.headers() {
            append!(self.request, b"\r\n", name, b": ", value);
        }
        if !body.is_empty() || matches!(*method, Method::POST | Method::PUT | Method::PATCH) {
            let mut digits = itoa::Buffer::new();
            append!(
                self.request,
                b"\r\ncontent-length: ",
                digits.format(body.len())
            );
        }
        append!(self.request, b"\r\n\r\n", body);
    }

    pub async fn head(&mut self) -> Result<(StatusCode, HeaderMap)> {
        let (status, headers, framing) = self.parse(final_head).await?;
        self.framing = framing?;
        Ok((status, headers))
    }

    /// That of the answer whose head was just read.
    pub async fn body(&mut self) -> Result<Bytes> {
        let mut body = Vec::new();
        match self.framing.body_end {
            BodyEnd::After(length) => self.take(length, &mut body).await?,
            BodyEnd::LastChunk => {
                while let length @ 1.. = self.parse(chunk_length).await? {
                    self.take(length, &mut body).await?;
                    self.parse(chunk_end).await?;
                }
                self.parse(trailers).await?;
            }
            BodyEnd::Close => {
                while self.unread.len() <= LARGEST_ANSWER_BYTES && self.read_more().await? > 0 {}
                self.take(self.unread.len(), &mut body).await?;
            }
        }
        // A success is believed only of a request that the gateway has had whole.
        if self.framing.is_success {
            poll_fn(|context| self.poll_send(context)).await?;
        }
        self.unread.shrink_to(USUAL_BYTES);
        Ok(body.into())
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        while let Some(rest) = self.request.get(self.written..).filter(|it| !it.is_empty()) {
            match ready!(Pin::new(&mut self.stream).poll_write(context, rest))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        if self.written > 0 {
            ready!(Pin::new(&mut self.stream).poll_flush(context))?;
            self.written = 0;
            self.request.clear();
            self.request.shrink_to(USUAL_BYTES);
        }
        Poll::Ready(Ok(()))
    }

    /// It writes meanwhile, since a server may begin or end its answer before it has read the request.
    async fn read_more(&mut self) -> Result<usize> {
        self.unread.reserve(USUAL_BYTES);
        let read = |context: &mut Context<'_>| {
            let _the_answer_may_say_why = self.poll_send(context);
            pin!(self.stream.read_buf(&mut self.unread)).poll(context)
        };
        poll_fn(read).await
    }

    async fn need_more(&mut self) -> Result<()> {
        match self.read_more().await? {
            0 => Err(Error::other("the connection was closed")),
            _ => Ok(()),
        }
    }

    async fn parse<T>(&mut self, parser: impl Fn(&[u8]) -> Parsed<T>) -> Result<T> {
        loop {
            match parser(&self.unread) {
                Some(Complete((length, value))) => {
                    self.unread.drain(..length);
                    return Ok(value);
                }
                Some(Partial) if self.unread.len() < LARGEST_HEAD_BYTES => self.need_more().await?,
                _ => return Err(Error::other("it is malformed, or has too many headers")),
            }
        }
    }

    async fn take(&mut self, length: usize, body: &mut Vec<u8>) -> Result<()> {
        if length > LARGEST_ANSWER_BYTES - body.len() {
            return Err(ErrorKind::FileTooLarge.into());
        }
        while self.unread.len() < length {
            self.need_more().await?;
        }
        body.extend_from_slice(&self.unread[..length]);
        self.unread.drain(..length);
        Ok(())
    }
}

/// A value and the number of bytes that it took. `None` if the bytes are wrong.
type Parsed<T> = Option<Status<(usize, T)>>;

/// Passes over interim answers, such as 100 Continue.
fn final_head(bytes: &[u8]) -> Parsed<(StatusCode, HeaderMap, Result<Framing>)> {
    let mut taken = 0;
    loop {
        let mut room = [const { MaybeUninit::uninit() }; MOST_HEADERS];
        let (mut head, parser) = (
            httparse::Response::new(&mut []),
            httparse::ParserConfig::default(),
        );
        let parsed =
            parser.parse_response_with_uninit_headers(&mut head, &bytes[taken..], &mut room);
        let Complete(length) = parsed.ok()? else {
            return Some(Partial);
        };
        taken += length;
        let status = StatusCode::from_u16(head.code?)
            .ok()
            .filter(|it| *it != 101)?;
        if !status.is_informational() {
            let mut kept = HeaderMap::new();
            for Header { name, value } in head.headers.iter() {
                if let Some(name) = KEPT_HEADERS.iter().find(|it| it.eq_ignore_ascii_case(name)) {
                    kept.append(*name, HeaderValue::from_bytes(value).ok()?);
                }
            }
            return Some(Complete((taken, (status, kept, framing(status, &head)))));
        }
    }
}

fn framing(status: StatusCode, head: &httparse::Response<'_, '_>) -> Result<Framing> {
    let says =
        |word: &[u8]| items(head.headers, "connection").any(|it| it.eq_ignore_ascii_case(word));
    let has_no_body = matches!(status.as_u16(), 204 | 304);
    let announced = body_end(head.headers)?;
    let has_clear_end = match announced {
        // Some servers send a body where none may be, and it may come late.
        BodyEnd::After(length) => !has_no_body || length == 0,
        BodyEnd::LastChunk => !has_no_body && items(head.headers, "content-length").count() == 0,
        BodyEnd::Close => has_no_body,
    };
    Ok(Framing {
        stays_open: has_clear_end
            && !says(b"close")
            && (head.version == Some(1) || says(b"keep-alive")),
        body_end: if has_no_body {
            BodyEnd::After(0)
        } else {
            announced
        },
        is_success: status.is_success(),
    })
}

fn chunk_length(bytes: &[u8]) -> Parsed<usize> {
    // httparse would take an empty line for the last chunk.
    let has_digits = bytes.first().is_none_or(u8::is_ascii_hexdigit);
    match httparse::parse_chunk_size(bytes).ok()? {
        Complete((taken, length)) => Some(Complete((taken, length.try_into().ok()?))),
        Partial => Some(Partial),
    }
    .filter(|_| has_digits)
}

fn chunk_end(bytes: &[u8]) -> Parsed<()> {
    match bytes {
        [b'\r', b'\n', ..] => Some(Complete((2, ()))),
        _ => (bytes.len() < 2).then_some(Partial),
    }
}

fn trailers(bytes: &[u8]) -> Parsed<()> {
    let mut room = [httparse::EMPTY_HEADER; MOST_HEADERS];
    Some(match httparse::parse_headers(bytes, &mut room).ok()? {
        Complete((taken, _)) => Complete((taken, ())),
        Partial => Partial,
    })
}

/// By RFC 9112, section 6.3.
fn body_end(headers: &[Header<'_>]) -> Result<BodyEnd> {
    match items(headers, "transfer-encoding").last() {
        Some(coding) if coding.eq_ignore_ascii_case(b"chunked") => return Ok(BodyEnd::LastChunk),
        Some(_) => return Ok(BodyEnd::Close),
        None => {}
    }
    let mut lengths = items(headers, "content-length");
    let Some(first) = lengths.next() else {
        return Ok(BodyEnd::Close);
    };
    let is_clear = first.iter().all(u8::is_ascii_digit) && lengths.all(|other| other == first);
    let length = str::from_utf8(first)
        .ok()
        .and_then(|it| it.parse().ok())
        .filter(|_| is_clear);
    (length.map(BodyEnd::After)).ok_or_else(|| Error::other("its Content-Length is not one number"))
}

fn items<'a>(headers: &'a [Header<'_>], name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    let named = headers
        .iter()
        .filter(|it| it.name.eq_ignore_ascii_case(name));
    let items = named.flat_map(|header| header.value.split(|byte| *byte == b','));
    items.map(<[u8]>::trim_ascii).filter(|it| !it.is_empty())
}
