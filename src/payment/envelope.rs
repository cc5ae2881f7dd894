//! The wrappers that producers put around JSON, and that cannot be mistaken for a command.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::json::{self, Members};
use super::schema::Schema;

const MOST_VALUE_BYTES: usize = 4 << 20;
const MOST_WRAPPERS: usize = 8;
const NOT_TEXT: &str = "is not UTF-8 text";
const NO_ROOT: &str = "has nothing at commands.root, which begins inside any Kafka Connect or \
    CloudEvents wrapper";

/// An object, and what Kafka Connect declares about it.
#[derive(Clone, Copy)]
pub struct Level<'a> {
    pub members: &'a Members<'a>,
    pub schema: Option<Schema<'a>>,
}

#[derive(Clone, Copy)]
pub struct Opened<'a> {
    /// The first object that is no wrapper.
    pub top: Level<'a>,
    pub root: Level<'a>,
    /// The attributes of a structured CloudEvent.
    pub event: Option<&'a Members<'a>>,
}

/// What was met on the way in.
#[derive(Clone, Copy, Default)]
struct Passed<'a> {
    wrappers: usize,
    steps: usize,
    /// With the number of steps that were taken before it.
    schema: Option<(&'a str, usize)>,
    top: Option<Level<'a>>,
    event: Option<&'a Members<'a>>,
}

/// Lends the object at `root` to `read`, since it may live in text that had to be unescaped.
pub fn open<T>(bytes: &[u8], root: &[String], read: impl FnOnce(Opened) -> T) -> Result<T, String> {
    if bytes.len() > MOST_VALUE_BYTES {
        return Err("is larger than 4 MiB".into());
    }
    let prefixed = behind_registry_prefix(bytes);
    let opened = text(prefixed.unwrap_or(bytes))
        .and_then(|json| descend(json, root, Passed::default(), read));
    opened.map_err(|cause| match prefixed {
        Some(rest) if !is_json(rest) => "is not JSON behind its schema registry prefix: \
            Avro and Protobuf are not read"
            .into(),
        _ => cause,
    })
}

/// Confluent's serializers begin with a zero byte and a schema's id.
pub fn behind_registry_prefix(bytes: &[u8]) -> Option<&[u8]> {
    match bytes {
        [0, _, _, _, _, rest @ ..] => Some(rest),
        _ => None,
    }
}

pub fn is_json(bytes: &[u8]) -> bool {
    text(bytes).is_ok_and(|json| serde_json::from_str::<IgnoredAny>(json).is_ok())
}

/// The schema and the payload, if this is what Kafka Connect's `JsonConverter` writes.
pub fn connect_parts<'a>(members: &Members<'a>) -> Option<(&'a RawValue, &'a RawValue)> {
    match members.0.len() {
        2 => Option::zip(members.get("schema").ok()?, members.get("payload").ok()?),
        _ => None,
    }
}

fn text(bytes: &[u8]) -> Result<&str, String> {
    let text = str::from_utf8(bytes).map_err(|_| NOT_TEXT)?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

fn descend<T>(
    json: &str,
    root: &[String],
    passed: Passed,
    read: impl FnOnce(Opened) -> T,
) -> Result<T, String> {
    if passed.wrappers > MOST_WRAPPERS {
        return Err(format!("has more than {MOST_WRAPPERS} wrappers"));
    }
    let inside = Passed {
        wrappers: passed.wrappers + 1,
        schema: None,
        ..passed
    };
    if json.trim_ascii_start().starts_with('"') {
        let inner = serde_json::from_str::<String>(json).unwrap_or_default();
        let inner = text(inner.as_bytes())?;
        return match inner.trim_ascii_start().starts_with(['{', '"']) {
            true => descend(inner, root, inside, read),
            false => Err("is not a JSON object".into()),
        };
    }
    let members = &Members::parse(json)?;
    if let Some((schema, payload)) = connect_parts(members) {
        let schema = Some((schema.get(), passed.steps));
        return descend(payload.get(), root, Passed { schema, ..inside }, read);
    }
    let given = |name| (members.get(name)).map(|it| it.filter(|it| it.get() != "null"));
    if members.get("specversion")?.is_some() {
        let event = Some(members);
        let inside = Passed { event, ..inside };
        match (given("data")?, given("data_base64")?) {
            (Some(_), Some(_)) => return Err("has both data and data_base64".into()),
            (Some(data), None) => return descend(data.get(), root, inside, read),
            (None, Some(data)) => {
                let bytes = base64(data).ok_or("has a data_base64 that is not base64")?;
                return descend(text(&bytes)?, root, inside, read);
            }
            (None, None) => {}
        }
    }

    let schema = passed.schema.map(|(json, steps_before)| Schema {
        json,
        path: &root[steps_before..passed.steps],
    });
    let level = Level { members, schema };
    let top = passed.top.unwrap_or(level);
    let Some(step) = root.get(passed.steps) else {
        return Ok(read(Opened {
            top,
            root: level,
            event: passed.event,
        }));
    };
    let next = given(step)?.ok_or(NO_ROOT)?;
    let passed = Passed {
        steps: passed.steps + 1,
        top: Some(top),
        ..passed
    };
    descend(next.get(), root, passed, read)
}

pub fn base64(value: &RawValue) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(&*json::string(value.get())?).ok()
}
