//! The spellings that a misspelled joined key may stand for. A wrong one is a second key for its
//! payment, so all are shown or none.

use itertools::Itertools;
use percent_encoding::percent_decode_str;

use super::KEY;
use super::place::{Place, Rule, spell_part};

const MOST_SHOWN: usize = 6;
/// A text of many colons has a vast number of splits.
const MOST_TRIED: usize = 256;

impl Rule {
    pub(super) fn advice(&self, text: &str) -> String {
        let has_escapes = decoded(text) != text;
        let caveat = match has_escapes {
            true => {
                "Its percent escapes may be a wrong encoding of the parts, so no spelling is certain. "
            }
            false => "",
        };
        let spell = |part: &String| spell_part(part.into(), self.name == KEY).into_owned();
        let choice = |parts: Vec<String>| {
            let quoted = parts.iter().map(|part| format!("{part:?}")).join(" and ");
            (quoted, parts.iter().map(spell).join(":"))
        };
        let choices = self.readings(text).into_iter().flatten().map(choice);
        let choices = Vec::from_iter(choices.unique_by(|(_, spelled)| spelled.clone()));
        match &choices[..] {
            [(parts, spelled)] if !has_escapes => {
                format!("If the parts are {parts}, write {spelled:?}")
            }
            _ if (1..=MOST_SHOWN).contains(&choices.len()) => {
                let show = |(parts, spelled)| format!("{parts} give {spelled:?}");
                let shown = choices.into_iter().map(show).join("; ");
                format!("{caveat}Choose by its true parts: {shown}")
            }
            _ => format!(
                "{caveat}Its parts cannot be told from this text: spell it from the record's own"
            ),
        }
    }

    /// Every list of parts that the text may have been put together from. `None` if they are too many.
    fn readings(&self, text: &str) -> Option<Vec<Vec<String>>> {
        let is_key = self.name == KEY;
        let mut readings = vec![(Vec::new(), text)];
        for (index, place) in self.places.iter().enumerate() {
            let fits = |part: &String| match place {
                Place::Constant(constant) => {
                    spell_part(constant.into(), is_key) == spell_part(part.into(), is_key)
                }
                _ => !part.trim().is_empty(),
            };
            for (parts, rest) in std::mem::take(&mut readings) {
                let cuts = match index + 1 == self.places.len() {
                    true => vec![(rest, "")],
                    false => (rest.match_indices(':'))
                        .map(|(at, _)| (&rest[..at], &rest[at + 1..]))
                        .collect(),
                };
                for (part, rest) in cuts {
                    let part = if is_key { part.trim() } else { part };
                    let mut meanings = vec![part.to_owned(), decoded(part)];
                    meanings.dedup();
                    for part in meanings.into_iter().filter(fits) {
                        readings.push(([&parts[..], &[part]].concat(), rest));
                    }
                }
                if readings.len() > MOST_TRIED {
                    return None;
                }
            }
        }
        Some(readings.into_iter().map(|(parts, _)| parts).collect())
    }
}

fn decoded(text: &str) -> String {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.unwrap_or(text.into()).into_owned()
}
