//! A URL whose path and query may hold a command's fields. Its origin never does.

use http::uri::PathAndQuery;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use super::template::{Piece, Template, Unfit, Values};
use crate::config::Misconfigured;
use crate::gateway::endpoint::parse_url;

const IN_A_VALUE: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const IN_A_LITERAL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'#');

pub struct Target {
    /// With any placeholders as text.
    pub url: Url,
    /// The path and query, if they have fields.
    template: Option<Template>,
}

impl Target {
    pub fn parse(setting: &str, text: &str) -> Result<Self, Misconfigured> {
        let wrong = |why: &str| Misconfigured(format!("{setting} {why}"));
        let text = text.trim();
        let authority_start = text.find("://").map_or(0, |at| at + "://".len());
        let authority_length = text[authority_start..].find(['/', '?']);
        let (origin, rest) =
            text.split_at(authority_length.map_or(text.len(), |length| authority_start + length));
        let has_fields = text.contains('{');
        if origin.contains('{') || (has_fields && authority_length == Some(0)) {
            let why = "can have a field only in its path or query, after the host and a slash";
            return Err(wrong(why));
        }
        let url = parse_url(setting, text)?;
        if has_fields && authority_start == 0 {
            return Err(wrong("must start with http:// or https://"));
        }
        let slash = if rest.starts_with('/') { "" } else { "/" };
        let template = has_fields.then(|| Template::parse(setting, &[slash, rest].concat()));
        Ok(Self {
            url,
            template: template.transpose()?,
        })
    }

    pub fn uses(&self, field: &str) -> bool {
        self.template.as_ref().is_some_and(|it| it.uses(field))
    }

    /// `None` if it is the same for every command.
    pub fn render(&self, values: &Values<'_>) -> Result<Option<PathAndQuery>, Unfit> {
        let Some(Template(pieces)) = &self.template else {
            return Ok(None);
        };
        let mut target = String::new();
        for piece in pieces {
            match piece {
                Piece::Literal(text) => target.extend(utf8_percent_encode(text, IN_A_LITERAL)),
                Piece::Field(field) => {
                    let text = field.text(values)?.unwrap_or_default();
                    // Servers take `%2E%2E` for `..` too, so no escape would keep these in their place.
                    if matches!(&*text, "" | "." | "..") && !target.contains('?') {
                        return Err(field.unfit("is empty, . or .., which cannot go in a path"));
                    }
                    target.extend(utf8_percent_encode(&text, IN_A_VALUE));
                }
            }
        }
        let unfit = |error| format!("the gateway's URL cannot be made for this command: {error}");
        target.try_into().map(Some).map_err(unfit)
    }
}
