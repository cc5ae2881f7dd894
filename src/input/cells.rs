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
    let is_invisible = |letter: char| {
        letter.is_control()
            || matches!(letter, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
    };
    let marks_text = |rest: &str| is_digits(rest) || rest.starts_with(['-', '+', '=', '@']);
    let is_list = (text.split_once([',', ';']))
        .is_some_and(|(first, rest)| rest.split([',', ';']).all(|it| it.trim_start() == first));
    let wrong_encodings = ["\u{fffd}", "ï»¿", "_x000D_"];
    let wrappers = ["b'", "b\"", "['", "[\"", "ObjectId(", "UUID(", "Struct{"];
    if text.contains(is_invisible) {
        Some("has a byte order mark, a zero-width space or another invisible character")
    } else if wrong_encodings.iter().any(|it| text.contains(it)) {
        Some("has the marks of a wrong encoding, such as \u{fffd}, ï»¿ or _x000D_")
    } else if is_formatted_number(text) {
        Some("looks like a whole number that a tool has written as a fraction or in groups")
    } else if text.starts_with("=\"") || text.strip_prefix('\'').is_some_and(marks_text) {
        Some("is wrapped as a spreadsheet marks text, as in =\"00123\" or '00123")
    } else if wrappers.iter().any(|it| text.starts_with(it)) {
        Some("is wrapped as a program prints a value, as in b'k' or ObjectId(k)")
    } else if is_list {
        Some("is a list of one text, as when a proxy joins a repeated header")
    } else {
        None
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Such as `1042.0`, `1042,00`, `1,042` or `1.2345678E7`.
fn is_formatted_number(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let has_exponent = text.contains("e+") || (text.contains('.') && text.contains(['e', 'E']));
    let is_whole = |whole: &str| {
        let mut groups = whole.split(',');
        let first = groups.next().filter(|it| is_digits(it));
        first.is_some_and(|it| it.len() <= 3 || it == whole)
            && groups.all(|it| it.len() == 3 && is_digits(it))
    };
    let has_zero_fraction = (unsigned.rsplit_once(['.', ',']))
        .is_some_and(|(whole, fraction)| is_whole(whole) && matches!(fraction, "0" | "00"));
    has_zero_fraction
        || (unsigned.contains(',') && is_whole(unsigned))
        || (has_exponent && text.parse::<f64>().is_ok())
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
        let (name, value) = (&line[position + 2..name_end], &line[start..end]);
        fields.push((name.into(), Value::Json(value)));
        (position, opener) = (end, b',');
    }
    (position > 0 && &line[position..] == "}").then_some(fields)
}
