//! A setting that is never printed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer};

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

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// Any Kafka property may be a secret, and many are written as numbers or flags.
pub(super) fn properties<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, Secret>, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "expected a value or { file = \"...\" }, under a name in quotes such as \"sasl.password\""
    )]
    enum Property {
        Flag(bool),
        Number(i64),
        Other(Secret),
    }
    let properties = BTreeMap::<String, Property>::deserialize(deserializer)?.into_iter();
    let convert = |property| match property {
        Property::Flag(flag) => Secret::Text(flag.to_string()),
        Property::Number(number) => Secret::Text(number.to_string()),
        Property::Other(secret) => secret,
    };
    Ok((properties.map(|(name, property)| (name, convert(property)))).collect())
}
