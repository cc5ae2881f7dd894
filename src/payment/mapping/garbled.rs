//! Keys and accounts that were garbled on their way, and so name a second key for their payment.

use super::place::Place;
use super::{ACCOUNT, KEY, Mapping};
use crate::payment::read::KEY_HEADERS;
use crate::payment::{Header, Message, Objection, Subject, canonical_key, json};

/// A byte order mark, and what comes along unseen when a text is copied from a page.
const INVISIBLE: [char; 3] = ['\u{feff}', '\u{200b}', '\u{2060}'];

impl Mapping {
    /// The text is never mended: its payment may have run under the garbled one.
    pub(super) fn objection_to_garbling(
        &self,
        message: &Message,
        subject: &Subject,
    ) -> Option<Box<Objection>> {
        let fields = [(KEY, &subject.key), (ACCOUNT, &subject.account)];
        fields.into_iter().find_map(|(name, text)| {
            let fault = if !text.is_ascii() && text.contains(INVISIBLE) {
                "it has a byte order mark or a zero-width space: write it without"
            } else if text.contains(',') {
                (message.headers.iter())
                    .filter(|header| self.takes_from(name, header))
                    .find_map(|header| {
                        fault(str::from_utf8(header.value.as_deref()?).ok()?, text)
                    })?
            } else {
                return None;
            };
            let reason = format!("{name}: {fault}. {}", Objection::WARNING);
            Some(Box::new(Objection { reason }))
        })
    }

    fn takes_from(&self, field: &str, header: &Header) -> bool {
        let Some(rule) = self.rule(field) else {
            return field == KEY && KEY_HEADERS.iter().any(|name| header.is_named(name));
        };
        rule.places.iter().any(|place| match place {
            Place::Header(name) | Place::Event { header: name, .. } => header.is_named(name),
            _ => false,
        })
    }
}

fn fault(header: &str, text: &str) -> Option<&'static str> {
    let repeats = |separator| {
        let parts = header.split(separator).map(str::trim_ascii);
        let mut keys = (parts.filter(|part| !part.is_empty()))
            .map(|part| canonical_key(&json::unquoted(part)));
        let first = keys.next().unwrap_or_default();
        header.contains(separator) && keys.all(|key| key == first)
    };
    // A mapped header has been unwrapped by now.
    let is_wrapped = serde_json::from_str::<serde_json::Value>(text)
        .is_ok_and(|value| value.get("schema").and(value.get("payload")).is_some());
    if is_wrapped {
        Some("its header is wrapped in a Kafka Connect schema: send the bare text")
    } else if repeats(",") || repeats(", ") {
        Some(
            "its header is a list of one text, as when a proxy joins a repeated header: send it \
             once. A text with a comma of its own can go in double quotes",
        )
    } else {
        None
    }
}
