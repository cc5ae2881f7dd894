//! A setting that is never printed.

use std::path::PathBuf;

use serde::Deserialize;

use super::Misconfigured;

/// `"text"`, or `{ file = "/run/secrets/token", prefix = "Bearer " }`.
#[derive(Clone, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected text in quotes, or { file = \"...\" } with an optional prefix"
)]
pub enum Secret {
    Text(String),
    File {
        file: PathBuf,
        #[serde(default)]
        prefix: String,
    },
}

impl Secret {
    /// Without the spaces and line ends around it. The errors name `setting`.
    pub fn reveal(&self, setting: &str) -> Result<String, Misconfigured> {
        let (prefix, text) = match self {
            Self::Text(text) => ("", text.clone()),
            // The error leaves the path out, in case the secret was written in its place.
            Self::File { file, prefix } => (
                prefix.as_str(),
                std::fs::read_to_string(file).map_err(|error| {
                    Misconfigured(format!("{setting}: cannot read its file: {error}"))
                })?,
            ),
        };
        match text.trim() {
            "" => Err(Misconfigured(format!("{setting} is empty"))),
            text => Ok([prefix, text].concat()),
        }
    }
}
