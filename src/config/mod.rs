//! Settings: one TOML file, with any value overridden from the environment.

mod errors;
mod gateway;
mod http;
mod load;
mod replies;
mod secret;
mod serve;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use smart_default::SmartDefault;

pub use self::replies::ReplySettings;
pub use crate::payment::AmountUnit;
use crate::payment::Mapping;
use crate::protocol::{Windows, millis};
pub use errors::Misconfigured;
pub(crate) use errors::name_only;
pub use gateway::*;
pub use http::{AnswerSettings, KeyChoice, Meaning, RequestSettings};
pub use secret::Secret;
pub use serve::{AccountToken, ServeSettings};

/// The settings file of the `payonce` command, with a field for each of its sections.
/// `docs/reference.md` describes them.
///
/// ```
/// let mut settings = payonce::Settings::default();
/// settings.name = "confirmations".into();
/// settings.gateway.timeout = std::time::Duration::from_secs(5);
/// ```
#[derive(Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[default("payments")]
    pub name: String,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(45))]
    pub shutdown_grace: Duration,
    pub kafka: KafkaSettings,
    pub commands: Mapping,
    pub redis: RedisSettings,
    pub gateway: GatewaySettings,
    pub keys: KeySettings,
    pub replies: ReplySettings,
    pub serve: ServeSettings,
    pub admin: AdminSettings,
    pub log: LogSettings,
}

#[derive(Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KafkaSettings {
    #[default("127.0.0.1:9092")]
    pub brokers: String,
    pub group: Option<String>,
    pub commands: Option<String>,
    pub replies: Option<String>,
    pub dead_letters: Option<String>,
    pub journal: Option<String>,
    pub epochs: Option<String>,
    /// For the command and reply topics, when payonce creates them.
    #[default(6)]
    pub partitions: u32,
    /// For the journal, when payonce creates it. The first holds checkpoints, the others keys.
    #[default(2)]
    pub journal_partitions: u32,
    /// For every topic that payonce creates, but the epochs.
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_hours(45 * 24))]
    pub retention: Duration,
    #[serde(deserialize_with = "secret::properties")]
    pub properties: BTreeMap<String, Secret>,
}

impl KafkaSettings {
    pub(crate) fn reveal_properties(&self) -> Result<Vec<(&str, String)>, Misconfigured> {
        let reveal = |name: &str, value: &Secret| match value {
            // Some properties are turned off by an empty value.
            Secret::Text(text) if text.is_empty() => Ok(String::new()),
            _ => value.reveal(&format!("kafka.properties.{}", name_only(name))),
        };
        (self.properties.iter())
            .map(|(name, value)| Ok((name.as_str(), reveal(name, value)?)))
            .collect()
    }
}

#[derive(Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RedisSettings {
    #[default("redis://127.0.0.1:6379")]
    pub url: String,
    pub password: Option<Secret>,
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KeySettings {
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_hours(24))]
    pub retry_window: Duration,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_hours(72))]
    pub max_age: Duration,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(10))]
    pub lease: Duration,
}

impl KeySettings {
    /// The windows for a new epoch. Running workers follow the epoch's, not their own file's.
    pub fn windows(&self) -> Windows {
        Windows {
            max_age_ms: millis(self.max_age),
            retry_window_ms: millis(self.retry_window),
        }
    }
}

#[derive(Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AdminSettings {
    #[default(SocketAddr::from(([127, 0, 0, 1], 9464)))]
    pub listen: SocketAddr,
}

#[derive(Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogSettings {
    #[default(LogFormat::Text)]
    pub format: LogFormat,
    /// A `tracing` filter, such as `info` or `payonce=debug`.
    #[default("info")]
    pub level: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}
