//! Keeps our credentials out of what we take from a gateway's answer, which may echo them.

use std::iter::zip;
use std::ops::Range;

const MASK: &str = "[secret]";
/// Anything shorter would turn up by chance, and masking it would garble ordinary answers.
const SHORTEST_BYTES: usize = 6;
/// Of an echo that was cut short, fewer bytes than this could be chance.
const SHORTEST_START_BYTES: usize = 8;
/// Few words have this many letters.
const LONG_RUN_BYTES: usize = 16;

#[derive(Default)]
pub(super) struct Secrets(Vec<Secret>);

#[derive(PartialEq)]
struct Secret {
    bytes: Vec<u8>,
    /// It is masked even inside a payment id.
    is_certain: bool,
    /// A word's other cases are left alone: `mode=PAYMENT` must not garble "payment declined".
    has_any_case: bool,
    /// One run of letters and digits, out of a value.
    is_run: bool,
}

impl Secrets {
    /// Of `Bearer abc`, `Token token="abc"` and `sid=abc; a=b`, `abc` is a secret too.
    pub fn add(&mut self, value: &str) {
        self.push(value, true);
        let after_scheme = value.split_once(' ').filter(|(it, _)| !it.contains('='));
        let after_scheme = after_scheme.map_or(value, |(_, rest)| rest);
        self.push(after_scheme, true);
        for item in after_scheme.split([' ', ';', ',']) {
            let named = item.split_once('=').map_or(item, |(_, value)| value);
            self.push(named.trim_matches('"'), false);
        }
    }

    /// A value that may be a secret, or only something like a merchant's name.
    pub fn add_possible(&mut self, value: &str) {
        self.push(value, false);
    }

    /// With its name, even a short value does not turn up by chance. The name alone is no secret.
    pub fn add_named(&mut self, pair: &str) {
        self.note_whole(pair, &decode(pair).0, false, true);
    }

    /// Escapes change only what lies between letters and digits, so the runs are found in any encoding.
    fn push(&mut self, value: &str, is_certain: bool) {
        let (decoded, _) = decode(value);
        let has_any_case = is_certain || looks_random(&decoded);
        self.note_whole(value, &decoded, is_certain, has_any_case);
        for run in decoded.split(|byte| !byte.is_ascii_alphanumeric()) {
            if looks_random(run)
                || (looks_random(&decoded) && run.iter().all(u8::is_ascii_uppercase))
            {
                self.note(Secret {
                    bytes: run.into(),
                    is_certain: is_certain && run.len() >= LONG_RUN_BYTES,
                    has_any_case: looks_random(run),
                    is_run: true,
                });
            }
        }
    }

    fn note_whole(&mut self, written: &str, decoded: &[u8], is_certain: bool, has_any_case: bool) {
        for bytes in [written.as_bytes(), decoded] {
            self.note(Secret {
                bytes: bytes.into(),
                is_certain,
                has_any_case,
                is_run: false,
            });
        }
    }

    fn note(&mut self, secret: Secret) {
        if secret.bytes.len() >= SHORTEST_BYTES && !self.0.contains(&secret) {
            self.0.push(secret);
        }
    }

    /// Mask a text before cutting it short, or the start of a secret could remain.
    pub fn mask(&self, text: String) -> String {
        self.mask_where(text, |_, _| true)
    }

    /// An id may well hold the merchant's name, and refunds and lookups need it whole. One that has
    /// the look of a query is an echo.
    pub fn mask_id(&self, id: String) -> String {
        let whole = 0..id.len();
        let is_echo = id.trim_end_matches('=').contains(['?', '=', '%']);
        self.mask_where(id, |secret, place| {
            let is_complete = place.len() >= secret.bytes.len();
            is_echo || (is_complete && (secret.is_certain || *place == whole))
        })
    }

    fn mask_where(&self, text: String, applies: impl Fn(&Secret, &Range<usize>) -> bool) -> String {
        if self.0.is_empty() {
            return text;
        }
        let (decoded, starts) = decode(&text);
        let mut places = Vec::new();
        for secret in &self.0 {
            // Decoding alone would miss one that follows a stray `%`.
            let written = secret.places_in(text.as_bytes());
            let encoded = (secret.places_in(&decoded)).map(|it| starts[it.start]..starts[it.end]);
            places.extend(written.chain(encoded).filter(|it| applies(secret, it)));
        }
        if places.is_empty() {
            return text;
        }
        places.sort_by_key(|place| place.start);
        let (mut masked, mut done) = (String::new(), 0);
        for place in places {
            if place.start >= done {
                masked += &text[done..text.floor_char_boundary(place.start).max(done)];
                masked += MASK;
            }
            done = done.max(text.ceil_char_boundary(place.end));
        }
        masked + &text[done..]
    }
}

impl Secret {
    /// Where the text has all of it, or a start of it that was cut short.
    fn places_in(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let is_same = |(ours, theirs): &(&u8, &u8)| {
            ours == theirs || (self.has_any_case && ours.eq_ignore_ascii_case(theirs))
        };
        (0..text.len()).filter_map(move |start| {
            let length = zip(&self.bytes, &text[start..]).take_while(is_same).count();
            let rest = &text[start + length..];
            // A date or a URL in the query begins as many others do.
            let follows = |mark: &str| rest.starts_with(mark.as_bytes());
            let is_cut = || rest.is_empty() || ["..", "…", "*"].into_iter().any(follows);
            let is_telling_start = length >= SHORTEST_START_BYTES
                && looks_random(&self.bytes[..length])
                && (self.is_run || is_cut());
            (length == self.bytes.len() || is_telling_start).then_some(start..start + length)
        })
    }
}

/// Whether it is unlike the words of an ordinary reason.
fn looks_random(bytes: &[u8]) -> bool {
    let mut runs = bytes.split(|byte| !byte.is_ascii_alphanumeric());
    runs.any(|run| {
        let has_inner_capital = run.iter().skip(1).any(u8::is_ascii_uppercase);
        run.len() >= LONG_RUN_BYTES
            || run.iter().any(u8::is_ascii_digit)
            || (has_inner_capital && run.iter().any(u8::is_ascii_lowercase))
    })
}

/// The bytes without the escapes of URLs, forms and JSON, however often those were applied. Also
/// where each begins in the text, and where the last one ends.
fn decode(text: &str) -> (Vec<u8>, Vec<usize>) {
    let escaped_at = |at: usize| {
        let digits = text.get(at..at + 2).filter(|it| !it.starts_with('+'))?;
        u8::from_str_radix(digits, 16).ok()
    };
    let mut bytes = Vec::with_capacity(text.len());
    let mut starts = Vec::with_capacity(text.len() + 1);
    let mut next = 0;
    while let Some(mut byte) = text.as_bytes().get(next).copied() {
        let start = next;
        next += 1;
        while byte == b'%'
            && let Some(escaped) = escaped_at(next)
        {
            (byte, next) = (escaped, next + 2);
        }
        if byte != b'\\' {
            bytes.push(if byte == b'+' { b' ' } else { byte });
            starts.push(start);
        }
    }
    starts.push(text.len());
    (bytes, starts)
}
