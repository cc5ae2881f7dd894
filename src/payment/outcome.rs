//! What became of a command.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

// Stored records hold a variant's position, so add new ones at the end.
/// What a reply says of its command.
///
/// - `Succeeded`: it was done.
/// - `Declined` (by the gateway) and `Failed`: it was not done. Another try needs a new key.
/// - `Pending` and `Unknown`: another reply follows. Never send it under a new key.
/// - `Conflict`: the key was used for a different command.
/// - `Expired`: it is too old to run, and may have run before.
/// - `Invalid`: the record could not be read.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[schemars(description = "What became of a command.")]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Succeeded,
    Declined,
    Failed,
    Pending,
    Unknown,
    Conflict,
    Expired,
    Invalid,
}

impl Status {
    /// Whether it is `succeeded`, `declined` or `failed`, which a key keeps once it has one.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Declined | Self::Failed)
    }

    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// The part of a reply that the command does not already say. It is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    pub payment_id: Option<String>,
    pub reason: Option<String>,
    /// A JSON object, as text: the chosen fields of the gateway's answer.
    #[serde(with = "stored_result")]
    pub result: Option<String>,
}

impl Outcome {
    /// Whether both say the same of the money, in whatever words.
    pub fn agrees_with(&self, other: &Self) -> bool {
        (self.status, &self.payment_id) == (other.status, &other.payment_id)
    }

    pub fn because(status: Status, reason: impl Into<String>) -> Self {
        Self {
            status,
            payment_id: None,
            reason: Some(reason.into()),
            result: None,
        }
    }
}

/// Nearly every key has the same result, which would be a quarter of its record.
mod stored_result {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    const USUAL: &str = r#"{"status":"succeeded"}"#;

    #[derive(Serialize, Deserialize)]
    enum Stored<Text> {
        None,
        Other(Text),
        Usual,
    }

    pub fn serialize<S: Serializer>(result: &Option<String>, to: S) -> Result<S::Ok, S::Error> {
        match result.as_deref() {
            None => Stored::None,
            Some(USUAL) => Stored::Usual,
            Some(other) => Stored::Other(other),
        }
        .serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
        Ok(match Stored::deserialize(from)? {
            Stored::None => None,
            Stored::Other(other) => Some(other),
            Stored::Usual => Some(USUAL.into()),
        })
    }
}
