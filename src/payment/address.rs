//! Where a delivery came from, and what its reply must carry back.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Header, Message};

const MOST_KEY_BYTES: usize = 4096;
const MOST_HEADER_BYTES: usize = 8192;
const MOST_HEADERS: usize = 32;
const MOST_REFERENCE_BYTES: usize = 4096;

/// It is not among the echoed names, so a producer's own header of this name never passes for it.
const REFERENCE: &str = "payonce-reference";

/// Spring and NestJS say in these where they wait.
const REPLY_TOPIC: &str = "kafka_replyTopic";
const REPLY_PARTITION: &str = "kafka_replyPartition";

/// In lower case, without `-`, `_` and `.`.
const ECHOED_NAMES: [&str; 17] = [
    "kafkacorrelationid",
    "correlationid",
    "xcorrelationid",
    "cecorrelationid",
    "requestid",
    "xrequestid",
    "traceparent",
    "tracestate",
    "traceid",
    "xtraceid",
    "b3",
    "xb3traceid",
    "xb3spanid",
    "xb3parentspanid",
    "xb3sampled",
    "ubertraceid",
    "xamzntraceid",
];

/// A record's place in the command topic. It is a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Source {
    pub partition: u32,
    pub offset: u64,
}

impl Source {
    /// Of a key that was imported, and never delivered.
    pub const NOWHERE: Self = Self {
        partition: u32::MAX,
        offset: 0,
    };
    pub const HEADER: &str = "payonce-source";

    pub(super) fn header(self, command_topic: &str) -> Header {
        let (mut partition, mut offset) = (itoa::Buffer::new(), itoa::Buffer::new());
        let parts = [
            command_topic,
            partition.format(self.partition),
            offset.format(self.offset),
        ];
        Header::new(Self::HEADER, parts.join("/"))
    }

    /// Like [`Self::named_in`], but only if the place is in this command topic.
    pub fn named_for(command_topic: &str, message: &Message) -> Option<Self> {
        let place = (message.header(Self::HEADER)?).strip_prefix(command_topic.as_bytes())?;
        Self::named_in(message).filter(|_| place.starts_with(b"/"))
    }

    /// The place that a reply or a dead letter names in its `payonce-source` header.
    pub fn named_in(message: &Message) -> Option<Self> {
        let place = str::from_utf8(message.header(Self::HEADER)?).ok()?;
        let mut parts = place.rsplit(['/']);
        let offset = parts.next()?.parse().ok()?;
        let partition = parts.next()?.parse().ok()?;
        Some(Self { partition, offset })
    }
}

/// Where a caller waits for its reply. The topic is as the record gave it, and may be anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller<'a> {
    pub topic: &'a [u8],
    pub partition: Option<u32>,
}

/// All that a reply needs of its delivery. It is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReturnAddress {
    pub source: Source,
    pub key: Option<Bytes>,
    pub headers: Vec<Header>,
}

impl ReturnAddress {
    /// So that a reply always fits its topic, a huge record key is cut and a huge header left out.
    pub fn of(message: &Message, source: Source) -> Self {
        let mut room_bytes = MOST_HEADER_BYTES;
        let fits = |header: &&Header| {
            let left = room_bytes.checked_sub(header.size_bytes());
            room_bytes = left.unwrap_or(room_bytes);
            left.is_some()
        };
        let is_kept = |header: &&Header| is_echoed(&header.name) || is_route(header);
        let kept = message.headers.iter().filter(is_kept);
        let key = message.key.as_ref();
        Self {
            source,
            key: key.map(|key| Bytes::copy_from_slice(Self::kept_of(key))),
            headers: kept.filter(fits).take(MOST_HEADERS).cloned().collect(),
        }
    }

    pub fn kept_of(record_key: &[u8]) -> &[u8] {
        &record_key[..record_key.len().min(MOST_KEY_BYTES)]
    }

    pub fn size_bytes(&self) -> usize {
        self.key.as_ref().map_or(0, Bytes::len)
            + self.headers.iter().map(Header::size_bytes).sum::<usize>()
    }

    /// Adds the command's `reference`. A huge one is left out, since a part of it might name another order.
    pub fn with_reference(mut self, reference: Option<&str>) -> Self {
        if let Some(reference) = reference.filter(|text| text.len() <= MOST_REFERENCE_BYTES) {
            self.headers.retain(|header| !header.is_named(REFERENCE));
            self.headers
                .push(Header::new(REFERENCE, reference.to_owned()));
        }
        self
    }

    pub fn caller(&self) -> Option<Caller<'_>> {
        let last = |name| {
            let header = self.headers.iter().rfind(|header| header.is_named(name))?;
            header.value.as_deref()
        };
        Some(Caller {
            topic: Some(unquoted(last(REPLY_TOPIC)?)).filter(|topic| !topic.is_empty())?,
            partition: last(REPLY_PARTITION).and_then(partition_number),
        })
    }

    /// A reply names no reply topic, or whoever reads it might answer it.
    pub(super) fn echoed(&self) -> impl Iterator<Item = &Header> {
        self.headers.iter().filter(|header| !is_route(header))
    }
}

fn is_route(header: &Header) -> bool {
    header.is_named(REPLY_TOPIC) || header.is_named(REPLY_PARTITION)
}

/// Spring may write a header's text as JSON.
fn unquoted(value: &[u8]) -> &[u8] {
    match value.trim_ascii() {
        [b'"', text @ .., b'"'] | text => text,
    }
}

/// NestJS sends decimal text, and Spring four bytes. Four bytes that read as text are no partition's number.
fn partition_number(value: &[u8]) -> Option<u32> {
    let text = str::from_utf8(unquoted(value)).ok();
    let number = (text.and_then(|text| text.parse().ok()))
        .or_else(|| value.try_into().ok().map(i32::from_be_bytes))?;
    number.try_into().ok()
}

fn is_echoed(name: &[u8]) -> bool {
    let letters = name.iter().filter(|byte| !b"-_.".contains(byte));
    let letters = letters.map(u8::to_ascii_lowercase);
    (ECHOED_NAMES.iter()).any(|echoed| letters.clone().eq(echoed.bytes()))
}
