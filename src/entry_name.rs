//! Names an entry of a table in the settings, where a slip can put a secret in the place of the name.

const LONGEST_PLAIN_BYTES: usize = 20;

/// Whether it has the look of a setting's name or an HTTP status, which few secrets have.
pub fn is_plain(name: &str) -> bool {
    let is_word = (name.bytes()).all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    name.len() <= 3 || (is_word && name.len() <= LONGEST_PLAIN_BYTES)
}

/// The name if it is plain, and otherwise its place among the table's names.
pub fn shown(name: &str, index: usize) -> String {
    match is_plain(name) {
        true => name.into(),
        false => format!("<name {} in sorted order>", index + 1),
    }
}
