//! Finds values in JSON, and leaves them as they were written, so that numbers stay exact.

use std::borrow::{Borrow, Cow};
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl Borrow<str> for Name<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// A JSON object.
#[derive(Default)]
pub struct Document<'a>(BTreeMap<Name<'a>, &'a RawValue>);

impl<'a> Document<'a> {
    pub fn read(json: &'a [u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().map(Self)
    }

    /// Null counts as absent.
    pub fn find(&self, path: &[String]) -> Option<&'a RawValue> {
        let (first, rest) = path.split_first()?;
        descend(self.0.get(first.as_str())?, rest)
    }
}

pub fn descend<'a>(value: &'a RawValue, path: &[String]) -> Option<&'a RawValue> {
    let json = value.get();
    match path.split_first() {
        None => (json != "null").then_some(value),
        Some((index, rest)) if json.starts_with('[') => {
            let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
            descend(items.get(index.parse::<usize>().ok()?)?, rest)
        }
        Some(_) => Document::read(json.as_bytes())?.find(path),
    }
}

/// A string's content, or a number or boolean as it was written.
pub fn text(raw: &RawValue) -> Option<Cow<'_, str>> {
    let json = raw.get();
    if !json.starts_with(['"', '{', '[']) {
        return Some(json.into());
    }
    serde_json::from_str(json).ok().map(|Name(text)| text)
}
