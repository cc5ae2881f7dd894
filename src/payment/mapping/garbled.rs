//! Key headers that were garbled on their way, and so name a second key for their payment.

use super::place::Place;
use super::{KEY, Mapping};
use crate::payment::read::KEY_HEADERS;
use crate::payment::{Header, Message, Objection, canonical_key, json};

const BYTE_ORDER_MARK: char = '\u{feff}';

impl Mapping {
    /// The header is never mended: its payment may have run under the garbled text.
    pub(super) fn objection_to_header(
        &self,
        message: &Message,
        key: &str,
    ) -> Option<Box<Objection>> {
        if !key.contains([',', BYTE_ORDER_MARK]) {
            return None;
        }
        let fault = (message.headers.iter())
            .filter(|header| self.takes_key_from(header))
            .find_map(|header| fault(str::from_utf8(header.value.as_deref()?).ok()?))?;
        let reason = format!("{KEY}: its header {fault}. {}", Objection::WARNING);
        Some(Box::new(Objection { reason }))
    }

    fn takes_key_from(&self, header: &Header) -> bool {
        let Some(rule) = self.rule(KEY) else {
            return KEY_HEADERS.iter().any(|name| header.is_named(name));
        };
        rule.places.iter().any(|place| match place {
            Place::Header(name) | Place::Event { header: name, .. } => header.is_named(name),
            _ => false,
        })
    }
}

fn fault(text: &str) -> Option<&'static str> {
    let repeats = |separator| {
        let parts = text.split(separator);
        let mut keys = parts.map(|part| canonical_key(&json::unquoted(part.trim_ascii())));
        let first = keys.next().unwrap_or_default();
        text.contains(separator) && keys.all(|key| key == first)
    };
    if json::unquoted(text.trim_ascii()).starts_with(BYTE_ORDER_MARK) {
        Some("begins with a byte order mark: write it as UTF-8 without one")
    } else if repeats(",") || repeats(", ") {
        Some(
            "has one key several times, as when a proxy joins a repeated header: send it once. \
             A key with a comma of its own can go in double quotes",
        )
    } else {
        None
    }
}
