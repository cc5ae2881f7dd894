//! Text with a command's fields in it, such as `order {reference}`.

use std::borrow::Cow;
use std::cell::OnceCell;

use serde_json::value::RawValue;

use super::document::{self, Document};
use crate::config::{KeyChoice, Misconfigured};
use crate::entry_name;
use crate::gateway::Request;
use crate::payment::Money;

const FIELDS: [&str; 15] = [
    "key",
    "idempotency_key",
    "account",
    "type",
    "amount",
    "amount_major",
    "currency",
    "payment_id",
    "destination",
    "payment_method",
    "customer",
    "description",
    "reference",
    "metadata",
    "params",
];

/// Why a command cannot be sent. It names a field, and quotes no value.
pub type Unfit = String;

/// What placeholders are filled from.
pub struct Values<'a> {
    pub request: Request<'a>,
    pub key: KeyChoice,
    /// In a lookup, `{payment_id}` is the gateway's id for this command, not the command's field.
    pub looked_up_id: Option<Option<&'a str>>,
    /// Read only if a template asks for it.
    pub fields: OnceCell<Document<'a>>,
}

enum Value<'a> {
    Text(Cow<'a, str>),
    Number(String),
    Json(&'a RawValue),
}

impl<'a> Values<'a> {
    fn find(&self, path: &[String]) -> Option<Value<'a>> {
        let Request { id, subject, body } = self.request;
        Some(match (path[0].as_str(), self.looked_up_id) {
            ("key", _) if self.key == KeyChoice::Derived => Value::Text(id.to_string().into()),
            ("key", _) => Value::Text(subject.key.as_str().into()),
            ("amount_major", _) => Value::Number(major_units(subject.money?)),
            ("payment_id", Some(id)) => Value::Text(id?.into()),
            _ => {
                let read = || Document::read(body).unwrap_or_default();
                Value::Json(self.fields.get_or_init(read).find(path)?)
            }
        })
    }
}

/// With all of the currency's decimal places, as in `19.90`.
pub fn major_units(money: Money) -> String {
    let mut text = money.to_string();
    text.truncate(text.find(' ').unwrap_or(text.len()));
    text
}

#[derive(Clone)]
pub struct Placeholder {
    path: Vec<String>,
    is_optional: bool,
    is_text: bool,
    is_lower_case: bool,
}

impl Placeholder {
    fn parse(inside: &str, number: usize) -> Result<Self, String> {
        let inside = inside.trim();
        let required = inside.strip_suffix('?').unwrap_or(inside);
        let (name, filter) = required.split_once('|').unwrap_or((required, ""));
        let path: Vec<_> = name.trim().split('.').map(String::from).collect();
        let field = path[0].as_str();
        if !FIELDS.contains(&field) {
            // Anything but a mistyped field may be a secret that was left in its braces.
            let is_mistyped = |known: &&str| {
                field.get(..3) == known.get(..3) && field.len().abs_diff(known.len()) <= 2
            };
            let shown = match entry_name::is_plain(field) && FIELDS.iter().any(is_mistyped) {
                true => format!("{{{field}}}"),
                false => format!("its field number {number}"),
            };
            return Err(format!(
                "{shown} is not one of {}. Write {{{{ and }}}} for a brace",
                FIELDS.join(", ")
            ));
        }
        if path.len() > 1 && !matches!(field, "metadata" | "params") {
            return Err(format!("{{{field}}} has no members"));
        }
        let filter = filter.trim();
        if !matches!(filter, "" | "text" | "lower") {
            return Err(format!("only |text or |lower can follow {{{field}"));
        }
        Ok(Self {
            is_optional: required != inside,
            is_text: !filter.is_empty(),
            is_lower_case: filter == "lower",
            path,
        })
    }

    pub fn unfit(&self, why: &str) -> Unfit {
        format!("{} {why}", self.path.join("."))
    }

    fn value<'a>(&self, values: &Values<'a>) -> Result<Option<Value<'a>>, Unfit> {
        match values.find(&self.path) {
            None if !self.is_optional => {
                Err(self.unfit("is missing, and the gateway's request needs it"))
            }
            value => Ok(value),
        }
    }

    pub fn text<'a>(&self, values: &Values<'a>) -> Result<Option<Cow<'a, str>>, Unfit> {
        let text = match self.value(values)? {
            None => return Ok(None),
            Some(Value::Text(text)) => text,
            Some(Value::Number(digits)) => digits.into(),
            Some(Value::Json(json)) => document::text(json).ok_or_else(|| {
                self.unfit("is an object or a list, where the gateway's request needs text")
            })?,
        };
        Ok(Some(match self.is_lower_case {
            true => text.to_lowercase().into(),
            false => text,
        }))
    }
}

#[derive(Clone)]
pub enum Piece {
    Literal(String),
    Field(Placeholder),
}

#[derive(Clone)]
pub struct Template(pub Vec<Piece>);

impl Template {
    pub fn parse(setting: &str, mut text: &str) -> Result<Self, Misconfigured> {
        let wrong = |why: &str| Misconfigured(format!("{setting}: {why}"));
        let (mut pieces, mut fields) = (Vec::new(), 0);
        while let Some(start) = text.find(['{', '}']) {
            let (literal, rest) = text.split_at(start);
            pieces.push(Piece::Literal(literal.into()));
            if rest.starts_with("{{") || rest.starts_with("}}") {
                pieces.push(Piece::Literal(rest[..1].into()));
                text = &rest[2..];
                continue;
            }
            let (inside, rest) = (rest.strip_prefix('{'))
                .and_then(|rest| rest.split_once('}'))
                .ok_or_else(|| wrong("a brace has no partner. Write {{ and }} for a brace"))?;
            fields += 1;
            let field = Placeholder::parse(inside, fields).map_err(|why| wrong(&why))?;
            pieces.push(Piece::Field(field));
            text = rest;
        }
        pieces.push(Piece::Literal(text.into()));
        pieces.retain(|piece| !matches!(piece, Piece::Literal(text) if text.is_empty()));
        Ok(Self(pieces))
    }

    /// Its text, if it has no fields.
    pub fn constant(&self) -> Option<String> {
        let literals = self.0.iter().map(|piece| match piece {
            Piece::Literal(text) => Some(text.as_str()),
            Piece::Field(_) => None,
        });
        literals.collect()
    }

    pub fn uses(&self, name: &str) -> bool {
        (self.0.iter()).any(|piece| matches!(piece, Piece::Field(field) if field.path[0] == name))
    }

    /// `None` if it is one optional field, which is absent. Among other text, such a field is empty.
    pub fn text<'a>(&self, values: &Values<'a>) -> Result<Option<Cow<'a, str>>, Unfit> {
        if let [Piece::Field(field)] = &self.0[..] {
            return field.text(values);
        }
        let mut text = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Literal(literal) => text += literal,
                Piece::Field(field) => text += &field.text(values)?.unwrap_or_default(),
            }
        }
        Ok(Some(text.into()))
    }

    /// Like [`Self::text`], but a field that stands alone keeps its type. False if nothing was written.
    pub fn write_json(&self, values: &Values<'_>, json: &mut Vec<u8>) -> Result<bool, Unfit> {
        let value = match &self.0[..] {
            [Piece::Field(field)] if !field.is_text => field.value(values)?,
            _ => self.text(values)?.map(Value::Text),
        };
        match value {
            None => return Ok(false),
            Some(Value::Text(text)) => {
                serde_json::to_writer(json, &text).expect("a vector takes any text");
            }
            Some(Value::Number(digits)) => json.extend(digits.as_bytes()),
            Some(Value::Json(raw)) => json.extend(raw.get().as_bytes()),
        }
        Ok(true)
    }
}
