//! Reads the settings, and checks them against each other.

use std::path::Path;
use std::time::Duration;

use config::{Config, ConfigError, Environment, File, FileFormat};

use super::{Misconfigured, Secret, Settings, errors, name_only};
use crate::protocol::millis;

impl Settings {
    /// Reads the TOML file, if there is one, and then the `PAYONCE_` variables over it.
    pub fn load(file: Option<&Path>) -> Result<Self, Misconfigured> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self::from_sources(file, variables)
    }

    #[doc(hidden)]
    pub fn from_sources(
        file: Option<&Path>,
        variables: impl Iterator<Item = (String, String)>,
    ) -> Result<Self, Misconfigured> {
        // Kubernetes sets PAYONCE_PORT and the like for a service named payonce.
        let is_setting = |name: &str| {
            name.contains("__") || matches!(name, "PAYONCE_NAME" | "PAYONCE_SHUTDOWN_GRACE")
        };
        let (properties, variables): (Vec<_>, Vec<_>) = variables
            .filter(|(name, _)| is_setting(name))
            .partition(|(name, _)| name.starts_with(PROPERTY_PREFIX));
        let environment = Environment::with_prefix("PAYONCE")
            .prefix_separator("_")
            .separator("__")
            .source(Some(variables.into_iter().collect()));

        let mut builder = Config::builder();
        if let Some(file) = file {
            builder = builder.add_source(File::from(file).format(FileFormat::Toml));
        }
        let built = builder.add_source(environment).build();
        let mut settings: Self = built.and_then(Config::try_deserialize).map_err(|error| {
            match (&error, file) {
                // PAYONCE_CONFIG may hold the file's text in the place of its path.
                (ConfigError::Foreign(_), Some(file)) => Misconfigured(format!(
                    "the settings file {} is not found, or cannot be read",
                    name_only(&file.to_string_lossy())
                )),
                _ => errors::explain(&error),
            }
        })?;
        for (name, value) in properties {
            let name = name[PROPERTY_PREFIX.len()..].to_lowercase();
            let (name, value) = match name.strip_suffix("__file") {
                Some(name) => {
                    let (file, prefix) = (value.into(), String::new());
                    (name, Secret::File { file, prefix })
                }
                None => (name.as_str(), Secret::Text(value)),
            };
            let property = name.replace('_', ".");
            settings.kafka.properties.insert(property, value);
        }
        settings.check()?;
        Ok(settings)
    }

    pub(crate) fn check(&self) -> Result<(), Misconfigured> {
        let (kafka, gateway, keys) = (&self.kafka, &self.gateway, &self.keys);
        let is_name_character = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let [zero, millisecond, second] = [0, 1, 1000].map(Duration::from_millis);
        let durations = [
            ("shutdown_grace", Some(self.shutdown_grace), second),
            ("kafka.retention", Some(kafka.retention), second),
            ("gateway.timeout", Some(gateway.timeout), millisecond),
            ("gateway.lands_within", Some(gateway.lands_within), zero),
            ("gateway.deduplicates_for", gateway.deduplicates_for, second),
            ("keys.retry_window", Some(keys.retry_window), second),
            ("keys.max_age", Some(keys.max_age), second),
            ("keys.lease", Some(keys.lease), Duration::from_millis(200)),
        ];
        for (setting, value, least) in durations {
            if value.is_some_and(|value| !(least..=LONGEST).contains(&value)) {
                let least = humantime::format_duration(least);
                let problem = format!("{setting} must be between {least} and 10 years");
                return Err(Misconfigured(problem));
            }
        }
        let is_plain = self.name.chars().all(is_name_character);
        let problem = if !(1..=200).contains(&self.name.len()) || !is_plain {
            "name must be 1 to 200 letters, digits, dots, dashes or underscores"
        } else if kafka.brokers.trim().is_empty() {
            "kafka.brokers is empty"
        } else if kafka.partitions < 1 {
            "kafka.partitions must be at least 1"
        } else if kafka.journal_partitions < 2 {
            "kafka.journal_partitions must be at least 2"
        } else if !(1..=65_536).contains(&gateway.concurrency) {
            "gateway.concurrency must be between 1 and 65536"
        } else if gateway.client_key_file.is_some() && gateway.client_certificate_file.is_none() {
            "gateway.client_key_file needs gateway.client_certificate_file"
        } else if (gateway.rate_limit).is_some_and(|rate| !(0.01..=1e6).contains(&rate)) {
            "gateway.rate_limit must be between 0.01 and 1000000 calls a second"
        } else if millis(kafka.retention) < keys.windows().least_retention_ms() {
            "kafka.retention must be at least three times keys.max_age plus keys.retry_window, \
             or the journal could not rebuild Redis"
        } else {
            return Ok(());
        };
        Err(Misconfigured(problem.into()))
    }
}

const PROPERTY_PREFIX: &str = "PAYONCE_KAFKA__PROPERTIES__";
const LONGEST: Duration = Duration::from_hours(10 * 366 * 24);
