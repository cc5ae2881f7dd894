//! A row with all its columns, by position, and under their names as written.

use std::borrow::Cow;

use crate::payment::json;

pub const ROUNDED_BY_SPREADSHEET: &str =
    "was rounded by a spreadsheet: format the column as text, and enter it again";

pub(super) type Fields<'a> = Vec<(Cow<'a, str>, Value<'a>)>;

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Cell(&'a str),
    Json(&'a str),
}

impl<'a> Value<'a> {
    /// `None` if it is null or blank.
    pub(super) fn text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Cell("") => None,
            Self::Cell(text) => Some(text.into()),
            Self::Json("null") => None,
            Self::Json(raw) => {
                Some(json::string(raw).unwrap_or(raw.into())).filter(|text| !text.trim().is_empty())
            }
        }
    }
}

pub struct Cells<'a> {
    /// Where the row begins, counted from 1.
    pub line: u64,
    pub(super) fields: Fields<'a>,
}

impl<'a> Cells<'a> {
    /// The same for each row of a table. In JSON Lines, each row has its own.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|(name, _)| &**name)
    }

    /// `None` if it is null or blank. A number comes as it is written.
    pub fn text(&self, position: usize) -> Option<Cow<'a, str>> {
        self.fields[position].1.text()
    }

    pub fn filled(&self) -> impl Iterator<Item = Cow<'a, str>> {
        self.fields.iter().filter_map(|(_, value)| value.text())
    }

    /// Each cell as it is written.
    pub fn written(&self) -> impl Iterator<Item = &'a str> {
        (self.fields.iter()).map(|&(_, Value::Cell(text) | Value::Json(text))| text)
    }

    pub fn is_json_number(&self, position: usize) -> bool {
        matches!(self.fields[position].1, Value::Json(json) if !json.starts_with('"'))
    }

    pub fn is_in_table(&self) -> bool {
        matches!(self.fields.first(), Some((_, Value::Cell(_))))
    }
}

/// A long number comes back as `1.23457E+17`, and different keys or accounts would become one.
pub fn is_rounded_by_spreadsheet(text: &str) -> bool {
    text.contains('+') && text.contains('E') && text.replace(',', ".").parse::<f64>().is_ok()
}

/// What a tool seems to have done to a key or an account. A JSON string is taken as it is written.
pub(super) fn garbling(value: Value<'_>) -> Option<&'static str> {
    let text = match value {
        Value::Json(json) if json.starts_with('"') => return None,
        Value::Cell(text) | Value::Json(text) => text,
    };
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_invisible = |letter| matches!(letter, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}');
    let has_zero_fraction = (text.split_once('.'))
        .is_some_and(|(whole, fraction)| is_digits(whole) && matches!(fraction, "0" | "00"));
    if !text.is_ascii() && text.contains(is_invisible) {
        Some("has a byte order mark, a zero-width space or another invisible character")
    } else if has_zero_fraction || (text.contains("e+") && text.parse::<f64>().is_ok()) {
        Some("looks like a whole number that a tool such as pandas has written as a fraction")
    } else if text.starts_with("=\"") || text.strip_prefix('\'').is_some_and(is_digits) {
        Some("is wrapped as a spreadsheet marks text, as in =\"00123\" or '00123")
    } else if text
        .split_once(", ")
        .is_some_and(|(first, rest)| rest.split(", ").all(|it| it == first))
    {
        Some("is a list of one text, as when a proxy joins a repeated header")
    } else {
        None
    }
}

/// Splits an object as programs write it by the million: no spaces, no escapes, and only strings,
/// digits and nulls. Any other line is left to the JSON parser.
pub(super) fn plain_members(line: &str) -> Option<Fields<'_>> {
    let bytes = line.as_bytes();
    // Without an early exit, the check runs many bytes at a time.
    let is_special = |byte: &u8| *byte < b' ' || *byte == b'\\';
    if bytes.iter().fold(false, |any, byte| any | is_special(byte)) {
        return None;
    }
    let mut quotes = memchr::memchr_iter(b'"', bytes);
    let mut fields = Vec::with_capacity(12);
    let (mut position, mut opener) = (0, b'{');
    while bytes.get(position) == Some(&opener) && quotes.next()? == position + 1 {
        let name_end = quotes.next()?;
        let start = name_end + 2;
        let end = match bytes.get(name_end + 1..)? {
            [b':', b'"', ..] => quotes.nth(1)? + 1,
            [b':', b'n', b'u', b'l', b'l', ..] => start + 4,
            [b':', b'1'..=b'9', rest @ ..] => {
                start + 1 + rest.iter().take_while(|byte| byte.is_ascii_digit()).count()
            }
            _ => return None,
        };
        fields.push((
            line[position + 2..name_end].into(),
            Value::Json(&line[start..end]),
        ));
        (position, opener) = (end, b',');
    }
    (position > 0 && &line[position..] == "}").then_some(fields)
}
