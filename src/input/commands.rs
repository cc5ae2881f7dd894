//! Turning a row into the record that is published for it.

use std::borrow::Cow;

use bytes::Bytes;
use jiff::Timestamp;
use jiff::tz::Offset;
use serde::de::IgnoredAny;

use super::cells::{Value, garbling};
use super::time::BadTime;
use super::{ROUNDED_BY_SPREADSHEET, Row, is_rounded_by_spreadsheet, time};
use crate::payment::json::ObjectWriter;
use crate::payment::{Command, Mapping, Message, TimeUnit, UnixTime};

pub const KEY: &str = "idempotency_key";
pub(super) const CREATED_AT: &str = "created_at";
const ORDERING_KEY: &str = "ordering_key";

pub const COLUMNS: [&str; 16] = [
    KEY,
    "account",
    "type",
    "amount",
    "currency",
    "payment_method",
    CREATED_AT,
    "reference",
    "description",
    "customer",
    "payment_id",
    "destination",
    "metadata",
    "params",
    "execute_before",
    ORDERING_KEY,
];

#[derive(Debug, PartialEq, Eq)]
pub enum BadRow {
    /// Names the field and the cause.
    Wrong(String),
    /// The row is fine but for this field, which `input::fill` can write.
    Lacks(&'static str),
}

/// A row as a record that is still to be checked.
pub struct Draft {
    value: Vec<u8>,
    ordering_key: Option<String>,
    lacking: Option<&'static str>,
}

/// `created_at` dates the row if it has no date of its own. An error names the field and the cause.
pub fn draft(row: &Row, created_at: Option<&str>) -> Result<Draft, String> {
    let mut value = Vec::with_capacity(320);
    let mut object = ObjectWriter::begin(&mut value);
    for (name, field) in &row.fields {
        write_field(&mut object, name, *field).map_err(|cause| format!("{name}: {cause}"))?;
    }
    let mut lacking = None;
    match (row.get(CREATED_AT), created_at) {
        (Some(_), _) => {}
        (None, Some(time)) => object.text(CREATED_AT, time),
        (None, None) => lacking = Some(CREATED_AT),
    }
    if row.get(KEY).is_none() {
        // A stand-in, so that the rest of the row is checked too. The row is refused later.
        object.text(KEY, KEY);
        lacking = Some(KEY);
    }
    object.end();
    Ok(Draft {
        value,
        ordering_key: row.get(ORDERING_KEY).map(Cow::into_owned),
        lacking,
    })
}

impl Draft {
    pub fn size_bytes(&self) -> usize {
        self.value.len() + self.ordering_key.as_ref().map_or(0, String::len)
    }

    pub(super) fn unchecked(self) -> Message {
        Message {
            value: Some(self.value.into()),
            ..Message::default()
        }
    }

    /// Checks it as a worker would.
    pub fn check(mut self, mapping: &Mapping) -> Result<Message, BadRow> {
        let (lacking, ordering_key) = (self.lacking, self.ordering_key.take());
        let mut message = self.unchecked();
        let command = Command::read(&message).map_err(|invalid| BadRow::Wrong(invalid.reason))?;
        let subject = &command.subject;
        (mapping.check_spelling(&subject.account, &subject.key)).map_err(BadRow::Wrong)?;
        if let Some(name) = lacking {
            return Err(BadRow::Lacks(name));
        }
        message.key = Some(match ordering_key {
            Some(key) => Bytes::from(key),
            None => subject.record_key(),
        });
        Ok(message)
    }
}

/// `None` if the record is invalid.
pub fn as_understood(message: &Message) -> Option<String> {
    spelled_out(&Command::read(message).ok()?)
}

/// The plain twin of a command: what the gateway would get, followed by its times.
pub fn spelled_out(command: &Command) -> Option<String> {
    let body = str::from_utf8(&command.body).ok()?;
    let mut json = body.strip_suffix('}')?.to_owned();
    for (name, time_ms) in [
        (CREATED_AT, command.created_ms),
        ("execute_before", command.execute_before_ms),
    ] {
        if let Some(time_ms) = time_ms {
            let time = Timestamp::from_millisecond(time_ms.try_into().ok()?).ok()?;
            json += &format!(",\"{name}\":\"{time}\"");
        }
    }
    Some(json + "}")
}

fn write_field(object: &mut ObjectWriter, name: &str, value: Value) -> Result<(), String> {
    match (name, value) {
        (ORDERING_KEY, _) => {}
        (KEY, _) if value.text().is_none() => {}
        (CREATED_AT | "execute_before", _) => {
            // A few hours matter little to a command's age, but much to its deadline.
            let assumed = (name == CREATED_AT).then_some(Offset::UTC);
            if let Some(text) = value.text() {
                object.text(name, &read_time(&text, assumed)?.to_string());
            }
        }
        // It is never mended, since its payment may have run under this very text.
        (KEY | "account", _) if let Some(cause) = garbling(value) => {
            return Err(format!(
                "{cause}: write it as its producer does. If it has been sent in this very spelling, \
                 keep that, as a string in JSON Lines"
            ));
        }
        (_, Value::Json(json)) => object.raw(name, json),
        ("metadata" | "params", Value::Cell(json)) => {
            serde_json::from_str::<IgnoredAny>(json).map_err(|_| "must be a JSON object")?;
            // JSON has line breaks only between tokens.
            object.raw(name, &json.replace(['\r', '\n'], " "));
        }
        (_, Value::Cell(text)) if is_rounded_by_spreadsheet(text) => {
            return Err(ROUNDED_BY_SPREADSHEET.into());
        }
        ("amount", Value::Cell(text)) if let Ok(amount) = text.parse::<u64>() => {
            object.raw(name, itoa::Buffer::new().format(amount));
        }
        (_, Value::Cell(text)) => object.text(name, text),
    }
    Ok(())
}

/// Seconds are read as a worker reads them. People's files have many other spellings.
pub fn read_time(text: &str, assumed: Option<Offset>) -> Result<Timestamp, String> {
    let number = UnixTime::parse(text.trim());
    let seconds = number.as_ref().filter(|it| it.is_plainly_seconds());
    if let Some(time) = seconds.and_then(|it| it.in_unit(TimeUnit::Seconds)) {
        return Ok(time);
    }
    time::parse(text, assumed).map_err(|cause| match cause {
        BadTime::Unreadable if is_rounded_by_spreadsheet(text) => ROUNDED_BY_SPREADSHEET.into(),
        BadTime::Unreadable if number.is_some() => {
            "is a number, but not seconds since 1970 (ten digits) or whole milliseconds (thirteen)"
                .into()
        }
        cause => cause.to_string(),
    })
}
