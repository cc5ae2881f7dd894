//! An operator's command to stop or restart gateway calls. The last one in its partition is in force.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Stored;
use super::format::are_plausible;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PauseCommand {
    pub paused: bool,
    pub who: String,
    pub reason: Option<String>,
    pub at_ms: u64,
}

impl PauseCommand {
    /// Of the epochs topic, which Kafka keeps for ever. A record here begins no epoch.
    pub const PARTITION: u32 = 1;
    /// A worker calls for only this long after it last asked for the last one. `pause` waits as
    /// long, so this is no setting, and no release may raise it.
    pub const READING_LASTS: Duration = Duration::from_secs(4);
}

impl Stored for PauseCommand {
    fn is_sound(&self) -> bool {
        are_plausible([self.at_ms])
    }
}
