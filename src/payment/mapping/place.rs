//! The places in a record that can hold a field, and how each is looked up.

use std::borrow::Cow;
use std::fmt::{self, Display, Formatter};

use serde_json::value::RawValue;

use crate::payment::envelope::{self, Opened};
use crate::payment::field::Field;
use crate::payment::json::{self, Members, ObjectWriter};
use crate::payment::{Message, canonical_key};

/// The steps of a JSON pointer (RFC 6901).
#[derive(Clone, Debug, Default)]
pub struct Pointer(pub Vec<String>);

#[derive(Clone, Debug)]
pub enum Place {
    Root(Pointer),
    /// From the top of the value, outside the root.
    Value(Pointer),
    Header(String),
    /// A CloudEvent's attribute, and the header that holds it in binary mode.
    Event {
        name: String,
        header: String,
    },
    RecordKey(Pointer),
    Constant(String),
}

impl Pointer {
    pub fn parse(text: &str) -> Option<Self> {
        let is_escape = |rest: &str| rest.starts_with(['0', '1']);
        let is_sound = text.split('~').skip(1).all(is_escape);
        let mut steps = text.split('/');
        let unescaped = |step: &str| step.replace("~1", "/").replace("~0", "~");
        (is_sound && steps.next() == Some("")).then(|| Self(steps.map(unescaped).collect()))
    }
}

impl Display for Pointer {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let escaped = |step: &String| step.replace('~', "~0").replace('/', "~1");
        (self.0.iter()).try_for_each(|step| write!(formatter, "/{}", escaped(step)))
    }
}

impl Place {
    pub fn parse(text: &str) -> Option<Self> {
        if text.starts_with('/') {
            return Pointer::parse(text).map(Self::Root);
        }
        if text == "record_key" {
            return Some(Self::RecordKey(Pointer::default()));
        }
        let (kind, rest) = text.split_once(':').filter(|(_, rest)| !rest.is_empty())?;
        let name = rest.trim().to_ascii_lowercase();
        match kind {
            "value" => Pointer::parse(rest).map(Self::Value),
            "record_key" => Pointer::parse(rest).map(Self::RecordKey),
            "header" => Some(Self::Header(name)),
            "event" => Some(Self::Event {
                header: format!("ce_{name}"),
                name,
            }),
            "constant" => Some(Self::Constant(rest.into())),
            _ => None,
        }
    }

    /// An event may be wrapped around the root itself.
    pub fn depends_on_root(&self) -> bool {
        matches!(self, Self::Root(_) | Self::Event { .. })
    }
}

impl Display for Place {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root(pointer) => pointer.fmt(formatter),
            Self::Value(pointer) => write!(formatter, "value:{pointer}"),
            Self::Header(name) => write!(formatter, "header:{name}"),
            Self::Event { name, .. } => write!(formatter, "event:{name}"),
            Self::RecordKey(pointer) if pointer.0.is_empty() => formatter.write_str("record_key"),
            Self::RecordKey(pointer) => write!(formatter, "record_key:{pointer}"),
            Self::Constant(text) => write!(formatter, "constant:{text}"),
        }
    }
}

/// With several places, their texts are joined. With none, the field is left out.
#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    pub places: Vec<Place>,
}

pub fn quoted(text: impl ToString) -> String {
    serde_json::Value::from(text.to_string()).to_string()
}

impl Display for Rule {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let places = Vec::from_iter(self.places.iter().map(quoted)).join(", ");
        match self.places.len() {
            0 => write!(formatter, "{} = \"none\"", self.name),
            1 => write!(formatter, "{} = {places}", self.name),
            _ => write!(formatter, "{} = [{places}]", self.name),
        }
    }
}

/// A field's value, which may have had to be put together.
pub enum Found<'a> {
    Field(Field<'a>),
    Text(Cow<'a, str>),
}

impl Found<'_> {
    pub fn field(&self) -> Field<'_> {
        match self {
            Self::Field(field) => *field,
            Self::Text(text) => Field::Text(text),
        }
    }
}

type Cause = &'static str;
const ABSENT: Found = Found::Field(Field::Absent);

/// The objects and arrays that pointers have entered, so that each is parsed once.
#[derive(Default)]
struct Entered<'a>(Vec<(&'a RawValue, Members<'a>)>);

impl<'a> Entered<'a> {
    fn follow(&mut self, from: &Members<'a>, steps: &[String]) -> Result<Field<'a>, Cause> {
        let mut value = from.get(&steps[0])?;
        for step in &steps[1..] {
            let Some(parent) = value.filter(|value| value.get() != "null") else {
                return Ok(Field::Absent);
            };
            let known = self.0.iter().position(|it| std::ptr::eq(it.0, parent));
            if known.is_none() {
                let members = Members::within(parent.get());
                let members = members.ok_or("lies under something that is no object or array")?;
                self.0.push((parent, members));
            }
            value = self.0[known.unwrap_or(self.0.len() - 1)].1.get(step)?;
        }
        Ok(value.map_or(Field::Absent, Field::Json))
    }
}

pub struct Finder<'a> {
    message: &'a Message,
    opened: Option<Opened<'a>>,
    entered: Entered<'a>,
}

impl<'a> Finder<'a> {
    pub fn new(message: &'a Message, opened: Option<Opened<'a>>) -> Self {
        Self {
            message,
            opened,
            entered: Entered::default(),
        }
    }

    pub fn join(&mut self, places: &'a [Place], is_key: bool) -> Found<'a> {
        or_faulty(match places {
            [place] => self.find(place),
            _ => self.join_texts(places, is_key),
        })
    }

    /// Never change this: every joined key would look new.
    fn join_texts(&mut self, places: &'a [Place], is_key: bool) -> Result<Found<'a>, Cause> {
        let mut joined = String::with_capacity(64);
        let mut missing = 0;
        for place in places {
            let found = self.find(place)?;
            let Some(part) = found.field().text()?.filter(|it| !it.trim().is_empty()) else {
                missing += 1;
                continue;
            };
            let part = spell_part(part, is_key);
            joined.extend([if joined.is_empty() { "" } else { ":" }, &part]);
        }
        match missing {
            _ if missing == places.len() => Ok(ABSENT),
            0 => Ok(Found::Text(joined.into())),
            _ => Err("has a part that is missing or empty"),
        }
    }

    pub fn compose(&mut self, rules: &'a [Rule]) -> Found<'a> {
        let mut json = Vec::with_capacity(128);
        let mut object = ObjectWriter::begin(&mut json);
        for Rule { name, places } in rules {
            match self.join(places, false).field() {
                Field::Json(value) if value.get() != "null" => object.raw(name, value.get()),
                Field::Json(_) | Field::Absent => {}
                Field::Text(text) => object.text(name, text),
                Field::Faulty(cause) => return or_faulty(Err(cause)),
            }
        }
        object.end();
        match String::from_utf8(json) {
            Ok(json) if json != "{}" => Found::Text(json.into()),
            _ => ABSENT,
        }
    }

    fn find(&mut self, place: &'a Place) -> Result<Found<'a>, Cause> {
        let (level, pointer) = match (place, self.opened) {
            (Place::Root(pointer), Some(opened)) => (opened.root, pointer),
            (Place::Value(pointer), Some(opened)) => (opened.top, pointer),
            (Place::Root(_) | Place::Value(_), None) => return Ok(ABSENT),
            (Place::Header(name), _) => return self.header(name),
            (Place::Event { name, header }, opened) => {
                let Some(event) = opened.and_then(|opened| opened.event) else {
                    return self.header(header);
                };
                let attribute = event.get(name)?.map_or(Field::Absent, Field::Json);
                return Ok(Found::Field(attribute));
            }
            (Place::RecordKey(pointer), _) => return self.record_key(pointer),
            (Place::Constant(text), _) => return Ok(Found::Text(text.into())),
        };
        (self.entered.follow(level.members, &pointer.0)).map(Found::Field)
    }

    fn header(&self, name: &str) -> Result<Found<'a>, Cause> {
        let mut agreed = None;
        for header in self.message.headers.iter().filter(|it| it.is_named(name)) {
            match (scalar(header.value.as_deref())?, &agreed) {
                (None, _) => {}
                (text, None) => agreed = text,
                (text, _) if text == agreed => {}
                _ => return Err("is given twice, with different values"),
            }
        }
        Ok(agreed.map_or(ABSENT, Found::Text))
    }

    fn record_key(&self, Pointer(steps): &Pointer) -> Result<Found<'a>, Cause> {
        let text = match self.message.key.as_deref() {
            Some(key) if !steps.is_empty() => {
                let member = |opened: Opened| {
                    let field = Entered::default().follow(opened.root.members, steps)?;
                    Ok::<_, Cause>(field.text()?.map(|text| text.into_owned().into()))
                };
                envelope::open(key, &[], member)
                    .map_err(|_| "is in a record key that is no JSON object")??
            }
            key => scalar(key)?,
        };
        Ok(text.map_or(ABSENT, Found::Text))
    }
}

/// Never change this: every joined key would look new. Escaping keeps two tuples from giving one text.
pub fn spell_part(mut part: Cow<'_, str>, is_key: bool) -> Cow<'_, str> {
    if is_key {
        part = canonical_key(&part).into();
    }
    match part.contains(['%', ':']) {
        true => part.replace('%', "%25").replace(':', "%3A").into(),
        false => part,
    }
}

fn or_faulty(found: Result<Found<'_>, Cause>) -> Found<'_> {
    found.unwrap_or_else(|cause| Found::Field(Field::Faulty(cause)))
}

/// A header's or a record key's text: bare, quoted, or as a converter wraps it.
fn scalar(bytes: Option<&[u8]>) -> Result<Option<Cow<'_, str>>, Cause> {
    const BINARY: Cause = "is binary, not UTF-8 text";
    let bytes = bytes.unwrap_or_default();
    // A number in binary may begin with a zero byte too, and must not be cut down to its last digits.
    let bytes = envelope::behind_registry_prefix(bytes)
        .filter(|rest| matches!(rest, [b'"' | b'{', ..]) && envelope::is_json(rest))
        .unwrap_or(bytes);
    let text = str::from_utf8(bytes).map_err(|_| BINARY)?.trim_ascii();
    if text.starts_with('{')
        && let Ok(members) = Members::parse(text)
    {
        // Taken as text, another spacing would be another key.
        let (_, payload) = envelope::connect_parts(&members)
            .filter(|(_, payload)| !payload.get().starts_with('{'))
            .ok_or("is a JSON object: name its member, as in record_key:/id")?;
        return Field::Json(payload).text();
    }
    match text {
        "" | "null" => Ok(None),
        _ if text.bytes().any(|byte| byte.is_ascii_control()) => Err(BINARY),
        _ => Ok(Some(json::unquoted(text))),
    }
}
