//! One field of a command, as its record has it.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::json;

/// Null is the same as absent.
#[derive(Clone, Copy, Default)]
pub enum Field<'a> {
    #[default]
    Absent,
    Json(&'a RawValue),
    /// From outside the JSON, such as a header.
    Text(&'a str),
    Faulty(&'static str),
}

impl<'a> Field<'a> {
    pub fn is_given(self) -> bool {
        match self {
            Self::Absent => false,
            Self::Json(value) => value.get() != "null",
            Self::Text(_) | Self::Faulty(_) => true,
        }
    }

    /// A whole number counts as its digits, as order and account numbers are often sent that way.
    pub fn text(self) -> Result<Option<Cow<'a, str>>, &'static str> {
        let json = match self {
            Self::Json(value) if self.is_given() => value.get(),
            Self::Json(_) | Self::Absent => return Ok(None),
            Self::Text(text) => return Ok(Some(text.into())),
            Self::Faulty(cause) => return Err(cause),
        };
        if json.bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(Some(json.into()));
        }
        (json::string(json).map(Some)).ok_or("must be a string of Unicode text")
    }

    pub fn text_of(self, name: &str) -> Result<Option<Cow<'a, str>>, String> {
        self.text().map_err(|cause| format!("{name}: {cause}"))
    }
}
