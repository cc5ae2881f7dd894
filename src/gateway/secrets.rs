//! Keeps our credentials out of what we take from a gateway's answer, which may echo them.

use std::ops::Range;

use memchr::memmem;

const MASK: &str = "[secret]";
/// Anything shorter would turn up by chance, and masking it would garble ordinary answers.
const SHORTEST_BYTES: usize = 6;

#[derive(Default)]
pub(super) struct Secrets(Vec<Secret>);

struct Secret {
    written: String,
    decoded: Vec<u8>,
    is_certain: bool,
}

impl Secrets {
    /// Of `Bearer abc`, `abc` is the secret.
    pub fn add(&mut self, value: &str) {
        self.push(value, true);
        self.push(value.rsplit(' ').next().unwrap_or(value), true);
    }

    /// A value that may be a secret, or only something like a merchant's name.
    pub fn add_possible(&mut self, value: &str) {
        self.push(value, false);
    }

    fn push(&mut self, value: &str, is_certain: bool) {
        let (decoded, _) = decode(value);
        let is_known = |known: &Secret| known.written == value && known.is_certain == is_certain;
        if value.len() >= SHORTEST_BYTES && !decoded.is_empty() && !self.0.iter().any(is_known) {
            self.0.push(Secret {
                written: value.into(),
                decoded,
                is_certain,
            });
        }
    }

    /// Mask a text before cutting it short, or the start of a secret could remain.
    pub fn mask(&self, text: String) -> String {
        self.mask_where(text, |_, _| true)
    }

    /// An id may well hold the merchant's name, and refunds and lookups need it whole.
    pub fn mask_id(&self, id: String) -> String {
        let whole = 0..id.len();
        self.mask_where(id, |secret, place| secret.is_certain || *place == whole)
    }

    fn mask_where(&self, text: String, applies: impl Fn(&Secret, &Range<usize>) -> bool) -> String {
        if self.0.is_empty() {
            return text;
        }
        let (decoded, starts) = decode(&text);
        let mut places = Vec::new();
        for secret in &self.0 {
            // Decoding alone would miss one that follows a stray `%`.
            let written = text.match_indices(&secret.written);
            let written = written.map(|(start, found)| start..start + found.len());
            let encoded = memmem::find_iter(&decoded, &secret.decoded)
                .map(|start| starts[start]..starts[start + secret.decoded.len()]);
            places.extend(written.chain(encoded).filter(|it| applies(secret, it)));
        }
        if places.is_empty() {
            return text;
        }
        places.sort_by_key(|place| place.start);
        let (mut masked, mut done) = (String::new(), 0);
        for place in places {
            if place.start >= done {
                masked.extend([
                    &text[done..text.floor_char_boundary(place.start).max(done)],
                    MASK,
                ]);
            }
            done = done.max(text.ceil_char_boundary(place.end));
        }
        masked + &text[done..]
    }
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
