//! Words what the loader refuses. A slip can put a secret in the place of any value, so none is quoted.

use config::ConfigError;

use crate::entry_name;

/// A setting or an argument is wrong. The text names it, and the process exits 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misconfigured(pub String);

/// The user names the entries of these.
const OPEN_TABLES: [&str; 7] = [
    "commands.fields",
    "commands.metadata",
    "commands.params",
    "commands.types",
    "answers.result",
    "answers.http",
    "gateway.requests",
];

/// A name or a path that the user wrote, as far as it looks like one. The rest may be a value, as in
/// `sasl.password=...`.
pub fn name_only(text: &str) -> String {
    match text.split_once(|it: char| !(it.is_alphanumeric() || "._-/[]".contains(it))) {
        Some((name, _)) => format!("{name}…"),
        None => text.into(),
    }
}

pub(super) fn explain(error: &ConfigError) -> Misconfigured {
    Misconfigured(match error {
        ConfigError::Type { key: Some(key), .. } | ConfigError::At { key: Some(key), .. } => {
            format!("{}: {}", setting(key), cause(error))
        }
        _ => cause(error),
    })
}

fn setting(key: &str) -> String {
    let odd_names = OPEN_TABLES.iter().filter_map(|table| {
        let end = key.find(table)? + table.len();
        let name = key[end..]
            .trim_start_matches(['.', '['])
            .split(['.', '[', ']'])
            .next()?;
        (!entry_name::is_plain(name)).then_some(end)
    });
    match odd_names.min() {
        Some(end) => format!("an entry of {}", name_only(&key[..end])),
        None => name_only(key),
    }
}

fn cause(error: &ConfigError) -> String {
    match error {
        ConfigError::At { error, .. } => cause(error),
        ConfigError::Type { expected, .. } => format!("expected {expected}"),
        ConfigError::NotFound(name) => format!("{} is missing", name_only(name)),
        ConfigError::Message(text) => without_what_was_found(text),
        ConfigError::FileParse { uri, cause } => {
            let file = uri.as_deref().unwrap_or("the settings file");
            format!("{file}: {}", without_excerpt(&cause.to_string()))
        }
        ConfigError::PathParse { .. } => "a PAYONCE_ variable's name is not a setting's".into(),
        _ => "the settings cannot be read".into(),
    }
}

/// serde says what it found, and then what it expected. Our own messages quote no value.
fn without_what_was_found(text: &str) -> String {
    if text.starts_with("enum ") || text.starts_with("value of enum ") {
        return "is not one of the words that this setting takes".into();
    }
    match text.rsplit_once(", expected ") {
        Some((found, expected)) => match found.strip_prefix("unknown field `") {
            Some(name) => {
                let name = name_only(name.trim_end_matches('`'));
                format!("unknown field `{name}`, expected {expected}")
            }
            None if expected.starts_with("struct ") => "expected a table of settings".into(),
            None => format!("expected {expected}"),
        },
        None => text.into(),
    }
}

/// The first line of a syntax error says where it is, and the last why. Those between quote the file.
fn without_excerpt(error: &str) -> String {
    let mut lines = error.lines();
    let kept = [lines.next(), lines.next_back()];
    Vec::from_iter(kept.into_iter().flatten()).join(": ")
}
