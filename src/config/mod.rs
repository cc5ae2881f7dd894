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
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub name: String,
    #[serde(with = "humantime_serde")]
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

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: "payments".into(),
            shutdown_grace: Duration::from_secs(45),
            kafka: KafkaSettings::default(),
            commands: Mapping::default(),
            redis: RedisSettings::default(),
            gateway: GatewaySettings::default(),
            keys: KeySettings::default(),
            replies: ReplySettings::default(),
            serve: ServeSettings::default(),
            admin: AdminSettings::default(),
            log: LogSettings::default(),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KafkaSettings {
    pub brokers: String,
    pub group: Option<String>,
    pub commands: Option<String>,
    pub replies: Option<String>,
    pub dead_letters: Option<String>,
    pub journal: Option<String>,
    pub epochs: Option<String>,
    /// For the command and reply topics, when payonce creates them.
    pub partitions: u32,
    /// For the journal, when payonce creates it. The first holds checkpoints, the others keys.
    pub journal_partitions: u32,
    /// For every topic that payonce creates, but the epochs.
    #[serde(with = "humantime_serde")]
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

impl Default for KafkaSettings {
    fn default() -> Self {
        Self {
            brokers: "127.0.0.1:9092".into(),
            group: None,
            commands: None,
            replies: None,
            dead_letters: None,
            journal: None,
            epochs: None,
            partitions: 6,
            journal_partitions: 2,
            retention: Duration::from_hours(45 * 24),
            properties: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RedisSettings {
    pub url: String,
    pub password: Option<Secret>,
    pub ca_file: Option<PathBuf>,
}

impl Default for RedisSettings {
    fn default() -> Self {
        Self {
            url: "redis://127.0.0.1:6379".into(),
            password: None,
            ca_file: None,
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KeySettings {
    #[serde(with = "humantime_serde")]
    pub retry_window: Duration,
    #[serde(with = "humantime_serde")]
    pub max_age: Duration,
    #[serde(with = "humantime_serde")]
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

impl Default for KeySettings {
    fn default() -> Self {
        Self {
            retry_window: Duration::from_hours(24),
            max_age: Duration::from_hours(72),
            lease: Duration::from_secs(10),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AdminSettings {
    pub listen: SocketAddr,
}

impl Default for AdminSettings {
    fn default() -> Self {
        Self {
            listen: SocketAddr::from(([127, 0, 0, 1], 9464)),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogSettings {
    pub format: LogFormat,
    /// A `tracing` filter, such as `info` or `payonce=debug`.
    pub level: String,
}

impl Default for LogSettings {
    fn default() -> Self {
        Self {
            format: LogFormat::Text,
            level: "info".into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}
