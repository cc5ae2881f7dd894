//! One HTTP/1.1 connection, read and written by the call's own task. hyper gives each connection a
//! task, channels and large buffers, which take a sixth of a worker's CPU.

use std::io::{Cursor, Error, ErrorKind, Result};
use std::mem::MaybeUninit;

use bytes::Bytes;
use futures_util::FutureExt;
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use httparse::Status::{self, Complete, Partial};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::task::unconstrained;

pub(super) const LARGEST_ANSWER_BYTES: usize = 1 << 20;
const LARGEST_HEAD_BYTES: usize = 256 << 10;
const MOST_HEADERS: usize = 128;
const USUAL_ANSWER_BYTES: usize = 4096;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + 'static {}
impl<S: AsyncRead + AsyncWrite + Unpin + 'static> Stream for S {}

pub(super) struct Http1 {
    input: ReadHalf<Box<dyn Stream>>,
    output: WriteHalf<Box<dyn Stream>>,
    unread: Vec<u8>,
    /// Present until the whole request has left.
    unsent: Option<Cursor<Vec<u8>>>,
    body_end: BodyEnd,
    /// Both sides know where the last answer ends, and mean to go on.
    stays_open: bool,
}

enum BodyEnd {
    After(usize),
    LastChunk,
    Close,
}

impl Http1 {
    pub fn new(stream: impl Stream) -> Self {
        let (input, output) = tokio::io::split(Box::new(stream) as Box<dyn Stream>);
        Self {
            input,
            output,
            unread: Vec::new(),
            unsent: None,
            body_end: BodyEnd::Close,
            stays_open: true,
        }
    }

    /// Bytes that nobody asked for would pass for the next call's answer, so they rule it out.
    pub fn is_ready(&mut self) -> bool {
        // A task that has used up its turn would be told that nothing has arrived.
        (self.stays_open && self.unsent.is_none() && self.unread.is_empty())
            && unconstrained(self.read_more()).now_or_never().is_none()
    }

    pub async fn send(&mut self, request: Request<Bytes>) -> Result<(StatusCode, HeaderMap)> {
        self.unsent = Some(Cursor::new(encode(request)));
        let (is_http_1_1, status, headers) = self.parse(final_head).await?;
        let says =
            |word: &[u8]| items(&headers, CONNECTION).any(|it| it.eq_ignore_ascii_case(word));
        let has_no_body = matches!(status.as_u16(), 204 | 304);
        let announced = body_end(&headers)?;
        self.stays_open = (!says(b"close") && (is_http_1_1 || says(b"keep-alive")))
            && match announced {
                // Some servers send a body where none may be, and it may come late.
                BodyEnd::After(length) => !has_no_body || length == 0,
                BodyEnd::LastChunk => !has_no_body && !headers.contains_key(CONTENT_LENGTH),
                BodyEnd::Close => has_no_body,
            };
        self.body_end = match has_no_body {
            true => BodyEnd::After(0),
            false => announced,
        };
        Ok((status, headers))
    }

    /// That of the answer whose head was just read.
    pub async fn body(&mut self) -> Result<Bytes> {
        let mut body = Vec::new();
        match self.body_end {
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
        self.unread.shrink_to(USUAL_ANSWER_BYTES);
        Ok(body.into())
    }

    /// It writes meanwhile, since a server may begin or end its answer before it has read the request.
    async fn read_more(&mut self) -> Result<usize> {
        let write = async {
            if let Some(unsent) = &mut self.unsent
                && self.output.write_all_buf(unsent).await.is_ok()
                && self.output.flush().await.is_ok()
            {
                self.unsent = None;
            }
            std::future::pending().await
        };
        self.unread.reserve(USUAL_ANSWER_BYTES);
        tokio::select! {
            biased;
            never = write => never,
            read = self.input.read_buf(&mut self.unread) => read,
        }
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
        body.extend(self.unread.drain(..length));
        Ok(())
    }
}

/// A value and the number of bytes that it took. `None` if the bytes are wrong.
type Parsed<T> = Option<Status<(usize, T)>>;

/// Passes over interim answers, such as 100 Continue. Also says whether the version is 1.1.
fn final_head(bytes: &[u8]) -> Parsed<(bool, StatusCode, HeaderMap)> {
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
            let mut headers = HeaderMap::with_capacity(head.headers.len());
            for httparse::Header { name, value } in head.headers.iter() {
                headers.append(
                    HeaderName::try_from(*name).ok()?,
                    HeaderValue::from_bytes(value).ok()?,
                );
            }
            return Some(Complete((
                taken,
                (head.version == Some(1), status, headers),
            )));
        }
    }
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
fn body_end(headers: &HeaderMap) -> Result<BodyEnd> {
    match items(headers, TRANSFER_ENCODING).last() {
        Some(coding) if coding.eq_ignore_ascii_case(b"chunked") => return Ok(BodyEnd::LastChunk),
        Some(_) => return Ok(BodyEnd::Close),
        None => {}
    }
    let mut lengths = items(headers, CONTENT_LENGTH);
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

fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let values = headers.get_all(name).into_iter();
    let items = values.flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    items.map(<[u8]>::trim_ascii).filter(|it| !it.is_empty())
}

/// The types of the parts keep line ends out of them.
fn encode(request: Request<Bytes>) -> Vec<u8> {
    let (method, body) = (request.method(), request.body());
    let target = request.uri().path_and_query().map_or("/", |it| it.as_str());
    let mut bytes = Vec::with_capacity(512 + body.len());
    let mut add = |parts: &[&[u8]]| parts.iter().for_each(|it| bytes.extend_from_slice(it));
    add(&[method.as_str().as_bytes(), b" "]);
    add(&[target.as_bytes(), b" HTTP/1.1\r\n"]);
    for (name, value) in request.headers() {
        add(&[name.as_ref(), b": ", value.as_bytes(), b"\r\n"]);
    }
    if !body.is_empty() || matches!(*method, Method::POST | Method::PUT | Method::PATCH) {
        let mut digits = itoa::Buffer::new();
        let length = digits.format(body.len());
        add(&[b"content-length: ", length.as_bytes(), b"\r\n"]);
    }
    add(&[b"\r\n", body]);
    bytes
}
