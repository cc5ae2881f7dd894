//! A refused record, kept with the reason so that it can be mended and published again.

use bytes::Bytes;
use itertools::chain;
use jiff::Timestamp;

pub use super::read::ORIGINAL_TIME;
use super::read::since_1970_ms;
use super::{Header, Mapping, Message, Source, Status};

pub const STATUS: &str = "payonce-status";
pub const REASON: &str = "payonce-reason";
pub const SHORTENED: &str = "payonce-shortened";

/// Longer than any time. Our own headers are never cut, so each needs a bound.
const MOST_TIME_BYTES: usize = 64;

pub fn message(
    original: &Message,
    status: Status,
    reason: &str,
    source: Source,
    command_topic: &str,
    original_ms: u64,
) -> Message {
    // Keeping the first time means that going round again never makes a command younger.
    let original_time = match original.header(ORIGINAL_TIME) {
        Some(time) if time.len() <= MOST_TIME_BYTES => Bytes::copy_from_slice(time),
        _ => rfc_3339(original_ms).into(),
    };
    let ours = [
        Header::new(STATUS, status.as_str()),
        Header::new(REASON, reason.to_owned()),
        source.header(command_topic),
        Header::new(ORIGINAL_TIME, original_time),
    ];
    // Without its mark, a plain command that is published again would be read through the mapping.
    let plain = Mapping::is_plain(original).then(Mapping::plain_header);
    Message {
        key: original.key.clone(),
        value: original.value.clone(),
        headers: chain!(their_headers(original).cloned(), ours, plain).collect(),
    }
}

pub fn their_headers(message: &Message) -> impl Iterator<Item = &Header> {
    message.headers.iter().filter(|header| !is_ours(header))
}

/// The command to publish for a letter. `None` if the letter has no readable original time.
pub fn mended(
    letter: &Message,
    refused_ms: Option<u64>,
    value: Bytes,
    mut headers: Vec<Header>,
) -> Option<Message> {
    let original = str::from_utf8(letter.header(ORIGINAL_TIME)?).ok()?;
    // A producer may have set it, and a time in the future would keep the command young.
    let original_ms = since_1970_ms(original.parse().ok()?).min(refused_ms?);
    headers.retain(|header| !is_ours(header));
    headers.push(Header::new(ORIGINAL_TIME, rfc_3339(original_ms)));
    headers.extend(Mapping::is_plain(letter).then(Mapping::plain_header));
    Some(Message {
        key: letter.key.clone(),
        value: Some(value),
        headers,
    })
}

/// For a dead letter that its topic refused as too large: halves the value, the record key or the
/// producer's headers, whichever is largest. `None` when nothing is left to cut.
pub fn shortened(letter: &Message) -> Option<Message> {
    let (mut key, mut value) = (letter.key.clone(), letter.value.clone());
    let (mut ours, mut theirs): (Vec<_>, Vec<_>) =
        letter.headers.iter().cloned().partition(is_ours);
    // Even an empty header takes room.
    let header_bytes: usize = theirs.iter().map(|header| header.size_bytes() + 2).sum();
    let parts = [&mut key, &mut value].into_iter().flatten();
    match parts.max_by_key(|part| part.len()) {
        Some(part) if part.len() > header_bytes => part.truncate(part.len() / 2),
        _ if theirs.is_empty() => return None,
        // Headers go whole, since half an Idempotency-Key would be another key.
        _ => {
            let mut kept_bytes = 0;
            theirs.retain(|header| {
                let with_this = kept_bytes + header.size_bytes() + 2;
                let fits = with_this <= header_bytes / 2;
                kept_bytes = if fits { with_this } else { kept_bytes };
                fits
            });
        }
    }
    ours.retain(|header| !header.is_named(SHORTENED));
    Some(Message {
        key,
        value,
        headers: chain!(theirs, ours, [Header::new(SHORTENED, "true")]).collect(),
    })
}

fn is_ours(header: &Header) -> bool {
    const PREFIX: &[u8] = b"payonce-";
    let start = header.name.get(..PREFIX.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(PREFIX))
}

fn rfc_3339(time_ms: u64) -> String {
    let time_ms = i64::try_from(time_ms).unwrap_or(i64::MAX);
    Timestamp::from_millisecond(time_ms)
        .unwrap_or(Timestamp::MAX)
        .to_string()
}
