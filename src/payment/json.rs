//! JSON read by borrowing, and written in one canonical spelling. No number passes through a float.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

const MOST_LEVELS: usize = 32;
/// A number that would need more zeros than this is written with an exponent.
const MOST_ZEROS: i64 = 30;

/// An object's members in the order written, repeated ones included.
pub struct Members<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::with_capacity(12)))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Text(name), value)) = map.next_entry()? {
            self.0.push((name, value));
        }
        Ok(self)
    }
}

impl<'a> Members<'a> {
    /// The error gives the cause and quotes nothing.
    pub fn parse(json: &'a str) -> Result<Self, String> {
        serde_json::from_str(json).map_err(|error| match error.is_data() {
            true => "is not a JSON object".to_owned(),
            false => format!("is not JSON: {error}"),
        })
    }

    /// An object's members, or an array's items under their positions.
    pub(super) fn within(json: &'a str) -> Option<Self> {
        if !json.starts_with('[') {
            return Self::parse(json).ok();
        }
        let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
        let positions = (0_usize..).map(|position| position.to_string().into());
        Some(Self(positions.zip(items).collect()))
    }

    pub(super) fn get(&self, name: &str) -> Result<Option<&'a RawValue>, &'static str> {
        let mut named = self.0.iter().filter(|member| member.0 == name);
        match (named.next(), named.next()) {
            (_, Some(_)) => Err("has a repeated member"),
            (member, None) => Ok(member.map(|member| member.1)),
        }
    }
}

/// The text of a JSON string, or anything else as it is.
pub fn unquoted(text: &str) -> Cow<'_, str> {
    string(text).unwrap_or(text.into())
}

/// The text of a JSON string. `None` for another value, or half a surrogate pair.
pub fn string(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    match inner.contains('\\') {
        true => serde_json::from_str(json).ok().map(Cow::Owned),
        false => Some(Cow::Borrowed(inner)),
    }
}

/// Inlined, the check of a constant name costs nothing.
#[inline]
pub fn write_string(out: &mut Vec<u8>, text: &str) {
    // Without an early exit, the check runs many bytes at a time.
    let needs_escape = |byte: u8| byte < b' ' || byte == b'"' || byte == b'\\';
    if text
        .bytes()
        .fold(false, |any, byte| any | needs_escape(byte))
    {
        return serde_json::to_writer(out, text).expect("writing to memory cannot fail");
    }
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// Writes one object, a member at a time.
pub struct ObjectWriter<'a> {
    out: &'a mut Vec<u8>,
    is_empty: bool,
}

impl<'a> ObjectWriter<'a> {
    pub fn begin(out: &'a mut Vec<u8>) -> Self {
        out.push(b'{');
        Self {
            out,
            is_empty: true,
        }
    }

    /// Writes the name. The caller appends the value.
    #[inline]
    pub fn member(&mut self, name: &str) -> &mut Vec<u8> {
        if !std::mem::take(&mut self.is_empty) {
            self.out.push(b',');
        }
        write_string(self.out, name);
        self.out.push(b':');
        self.out
    }

    #[inline]
    pub fn text(&mut self, name: &str, text: &str) {
        write_string(self.member(name), text);
    }

    #[inline]
    pub fn raw(&mut self, name: &str, json: &str) {
        self.member(name).extend_from_slice(json.as_bytes());
    }

    pub fn end(self) {
        self.out.push(b'}');
    }
}

/// Sorts members, drops those that are null, and spells each string and number one way.
pub(super) fn write_canonical(
    out: &mut Vec<u8>,
    value: &RawValue,
    level: usize,
) -> Result<(), &'static str> {
    const NOT_UNICODE: &str = "holds text that is not Unicode";
    let json = value.get();
    match json.as_bytes().first() {
        Some(b'{' | b'[') if level >= MOST_LEVELS => return Err("is nested more than 32 deep"),
        Some(b'{') => {
            let Members(mut members) = Members::parse(json).map_err(|_| NOT_UNICODE)?;
            members.sort_unstable_by(|left, right| left.0.cmp(&right.0));
            if members.windows(2).any(|pair| pair[0].0 == pair[1].0) {
                return Err("has a repeated member");
            }
            let mut object = ObjectWriter::begin(out);
            for (name, value) in members.iter().filter(|(_, value)| value.get() != "null") {
                write_canonical(object.member(name), value, level + 1)?;
            }
            object.end();
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| NOT_UNICODE)?;
            out.push(b'[');
            for (index, item) in items.into_iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                write_canonical(out, item, level + 1)?;
            }
            out.push(b']');
        }
        Some(b'"') => write_string(out, &string(json).ok_or(NOT_UNICODE)?),
        Some(b'-' | b'0'..=b'9') => write_number(out, json)?,
        _ => out.extend_from_slice(json.as_bytes()),
    }
    Ok(())
}

fn write_number(out: &mut Vec<u8>, json: &str) -> Result<(), &'static str> {
    const OUT_OF_RANGE: &str = "holds a number whose exponent is out of range";
    let unsigned = json.trim_start_matches('-');
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let padded = [whole, fraction].concat();
    let unpadded = padded.trim_start_matches('0');
    let digits = unpadded.trim_end_matches('0').as_bytes();
    if digits.is_empty() {
        out.push(b'0');
        return Ok(());
    }
    let exponent: i32 = exponent.parse().map_err(|_| OUT_OF_RANGE)?;
    // The number is `digits` times ten to this power.
    let power =
        i64::from(exponent) - fraction.len() as i64 + (unpadded.len() - digits.len()) as i64;
    // Or the body that is written could not be read again.
    i32::try_from(power).map_err(|_| OUT_OF_RANGE)?;
    let whole_digits = digits.len() as i64 + power;
    let zeros = |count: i64| std::iter::repeat_n(b'0', count as usize);

    if json.starts_with('-') {
        out.push(b'-');
    }
    if power > MOST_ZEROS || whole_digits < -MOST_ZEROS {
        out.extend(digits);
        out.push(b'e');
        out.extend(itoa::Buffer::new().format(power).as_bytes());
    } else if power >= 0 {
        out.extend(digits);
        out.extend(zeros(power));
    } else if whole_digits > 0 {
        let (whole, fraction) = digits.split_at(whole_digits as usize);
        out.extend(whole);
        out.push(b'.');
        out.extend(fraction);
    } else {
        out.extend(b"0.");
        out.extend(zeros(-whole_digits));
        out.extend(digits);
    }
    Ok(())
}
