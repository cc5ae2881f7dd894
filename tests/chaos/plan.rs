//! What the environment asks of a run.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};

const LONGEST_MEAN_GAP_SECONDS: u64 = 3;

pub struct Plan {
    pub seed: u64,
    pub duration: Duration,
    pub commands: u64,
    pub deduplicates: bool,
    /// The binary to upgrade from. Such a run has no other faults.
    pub release: Option<PathBuf>,
}

impl Plan {
    pub fn from_environment() -> Result<Self> {
        let plan = Self {
            seed: variable("SEED", "1")?,
            duration: variable::<humantime::Duration>("DURATION", "5m")?.into(),
            commands: variable("COMMANDS", "1000000")?,
            deduplicates: match variable::<String>("GATEWAY", "plain")?.as_str() {
                "plain" => false,
                "deduplicating" => true,
                other => bail!("GATEWAY={other}: write plain or deduplicating"),
            },
            release: std::env::var_os("UPGRADE_FROM").map(PathBuf::from),
        };
        if let Some(release) = &plan.release {
            ensure!(release.is_file(), "there is no binary at {release:?}");
        }
        ensure!(plan.commands > 0, "COMMANDS must be above 0");
        ensure!(plan.duration.as_secs() >= 10, "DURATION is at least 10s");
        Ok(plan)
    }

    pub fn deduplicates_for(&self) -> Option<Duration> {
        self.deduplicates.then_some(Duration::from_hours(24))
    }

    pub fn least_faults(&self) -> usize {
        (self.duration.as_secs() / LONGEST_MEAN_GAP_SECONDS) as usize
    }

    /// Enough for a backlog of every command, at 2,000 a second.
    pub fn drain_limit(&self) -> Duration {
        Duration::from_secs(120 + self.commands / 2000)
    }

    /// The last term is for starting servers, undoing the last faults, and checking.
    pub fn time_limit(&self) -> Duration {
        self.duration + 2 * self.drain_limit() + Duration::from_mins(5)
    }
}

impl Display for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gateway = match self.deduplicates {
            true => "deduplicating",
            false => "plain",
        };
        write!(
            formatter,
            "SEED={} DURATION={}s COMMANDS={} GATEWAY={gateway}",
            self.seed,
            self.duration.as_secs(),
            self.commands
        )?;
        match &self.release {
            Some(release) => write!(formatter, " UPGRADE_FROM={}", release.display()),
            None => Ok(()),
        }
    }
}

pub fn variable<T: FromStr<Err: Display>>(name: &str, default: &str) -> Result<T> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty());
    let text = text.as_deref().unwrap_or(default);
    (text.parse()).map_err(|error| anyhow!("{name}={text}: {error}"))
}
