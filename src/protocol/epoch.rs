//! A record of the epochs topic. The epoch's number is that record's offset plus one.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::format::{append, are_plausible, whole};
use super::{Floor, FormatError, SeenEnd, Skipped, Stored};
use crate::payment::{KeyId, Mapping};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Windows {
    pub max_age_ms: u64,
    pub retry_window_ms: u64,
}

impl Windows {
    /// A retry may come `retry_window` after the outcome, and then wait `max_age` in Kafka.
    pub fn lifetime_ms(self) -> u64 {
        self.max_age_ms.saturating_add(self.retry_window_ms)
    }

    /// How far ahead of the store's clock a producer's may be.
    pub fn future_tolerance_ms(self) -> u64 {
        self.retry_window_ms
    }

    /// A rebuild reads back a lifetime, the tolerance and two checkpoint periods. The rest is margin.
    pub fn least_retention_ms(self) -> u64 {
        self.lifetime_ms().saturating_mul(3)
    }

    /// How often a checkpoint is written, and an open key journalled again.
    pub fn checkpoint_period_ms(self) -> u64 {
        (self.lifetime_ms() / 4).min(DAY_MS)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch {
    /// Chosen by the first epoch.
    pub installation: u128,
    /// The Redis that this epoch is built on, without credentials.
    pub store: String,
    pub windows: Windows,
    /// The furthest ahead that any epoch so far has let a command be dated.
    pub longest_tolerance_ms: u64,
    pub journal_id: u128,
    /// For each partition of the journal, where the history that counts begins.
    pub journal_from: Vec<u64>,
    pub origin: Origin,
    /// A backlog that arrived before this expires rather than waits.
    pub expire_backlog_before_ms: u64,
    /// History before this was lost, so nothing older runs.
    pub forgotten_before_ms: u64,
    /// The number of the epoch that its author started from.
    pub follows: u64,
    pub begun_ms: u64,
    /// Why it was begun.
    pub cause: String,
    /// How records get their key and account: see [`Mapping::key_recipe`].
    pub key_recipe: String,
    /// Format 2 has them after the other fields.
    #[serde(skip)]
    pub skipped: Vec<Skipped>,
}

impl Stored for Epoch {
    fn encode(&self) -> Bytes {
        match self.skipped.is_empty() {
            true => append(self, vec![1]).into(),
            false => append(&(self, &self.skipped), vec![2]).into(),
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        let (epoch, skipped) = match bytes {
            [2, ..] => whole(bytes)?,
            _ => (whole(bytes)?, Vec::new()),
        };
        Some(Self { skipped, ..epoch })
            .filter(Self::is_sound)
            .ok_or(FormatError::Damaged)
    }

    fn is_sound(&self) -> bool {
        let times_ms = [
            self.windows.lifetime_ms(),
            self.longest_tolerance_ms,
            self.origin.at_ms,
            self.begun_ms,
        ];
        are_plausible(times_ms)
            && self.windows.checkpoint_period_ms() > 0
            && !self.key_partitions().is_empty()
            && self.origin.floors.iter().all(Floor::is_sound)
    }
}

/// Where and when payonce took the command topic over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub topic_id: u128,
    /// Also tells this origin's floors from those of an earlier one.
    pub at_ms: u64,
    /// For each partition that existed then.
    pub floors: Vec<Floor>,
}

impl Origin {
    /// A partition's floor until one is saved. One that was added later starts at zero, and did not
    /// exist when a worker last looked at the end of partition 0, whose floor is `sibling`.
    pub fn first_floor(&self, partition: u32, sibling: Option<&Floor>) -> Floor {
        self.floors
            .get(partition as usize)
            .cloned()
            .unwrap_or_else(|| {
                let at_ms = sibling.map_or(self.at_ms, |floor| floor.seen_end.at_ms);
                Floor::new(0, SeenEnd { offset: 0, at_ms })
            })
    }

    /// `offsets` has the floor and the end of each partition.
    pub fn new(topic_id: u128, at_ms: u64, offsets: impl IntoIterator<Item = (u64, u64)>) -> Self {
        let floor = |(offset, end)| Floor::new(offset, SeenEnd { offset: end, at_ms });
        Self {
            topic_id,
            at_ms,
            floors: offsets.into_iter().map(floor).collect(),
        }
    }
}

impl Epoch {
    /// Holds checkpoints alone, so that a rebuild finds them without reading everything.
    pub const CHECKPOINT_PARTITION: u32 = 0;

    pub fn first(
        installation: u128,
        store: String,
        windows: Windows,
        journal_id: u128,
        journal_partitions: u32,
        origin: Origin,
    ) -> Self {
        Self {
            installation,
            store,
            windows,
            longest_tolerance_ms: windows.future_tolerance_ms(),
            journal_id,
            journal_from: vec![0; journal_partitions as usize],
            expire_backlog_before_ms: 0,
            forgotten_before_ms: 0,
            follows: 0,
            begun_ms: origin.at_ms,
            origin,
            cause: "first start".into(),
            key_recipe: String::new(),
            skipped: Vec::new(),
        }
    }

    /// Under another recipe a retry, or a record whose call is in doubt, would look new.
    pub fn check_keys(&self, mapping: &Mapping) -> Result<(), String> {
        let recipes = [mapping.key_recipe(), self.key_recipe.clone()];
        if recipes[0] == recipes[1] {
            return Ok(());
        }
        let [here, recorded] = recipes.map(|recipe| match recipe.is_empty() {
            true => "the defaults".into(),
            false => recipe,
        });
        Err(format!(
            "the `commands` settings find keys by {here}, but the epoch's were found by {recorded}, so a \
             payment that has run could look new. Set them as they were, or change them with \
             `payonce rebuild --new-key-mapping`, which checks that it is safe"
        ))
    }

    pub fn with_windows(self, windows: Windows) -> Self {
        let longest_tolerance_ms = self.longest_tolerance_ms.max(windows.future_tolerance_ms());
        Self {
            windows,
            longest_tolerance_ms,
            ..self
        }
    }

    /// Drops the records whose authors had not seen the latest change of terms, and would undo it:
    /// a worker that stalled before its rebuild, or a first start that lost the race. Nobody builds for those.
    pub fn in_force(numbered: Vec<(u64, Self)>) -> Vec<(u64, Self)> {
        let mut kept: Vec<(u64, Self)> = Vec::new();
        let mut changed_in = 0;
        for (number, epoch) in numbered {
            if epoch.follows < changed_in {
                continue;
            }
            let is_unchanged = |(_, last): &(u64, Self)| {
                Self {
                    follows: last.follows,
                    begun_ms: last.begun_ms,
                    cause: last.cause.clone(),
                    ..epoch.clone()
                } == *last
            };
            if !kept.last().is_some_and(is_unchanged) {
                changed_in = number;
            }
            kept.push((number, epoch));
        }
        kept
    }

    pub fn key_partitions(&self) -> std::ops::Range<u32> {
        1..self.journal_from.len() as u32
    }

    /// Never change this: a key's history would split.
    pub fn partition_of_key(&self, id: KeyId) -> u32 {
        let [a, b, c, d, ..] = id.0;
        self.spread(u32::from_be_bytes([a, b, c, d]))
    }

    pub fn partition_of_floor(&self, command_partition: u32) -> u32 {
        self.spread(command_partition)
    }

    fn spread(&self, number: u32) -> u32 {
        1 + number % (self.journal_from.len() as u32 - 1)
    }

    /// Marks the group's commits as ours, so that a later first start can tell there was earlier work.
    pub fn commit_tag(&self) -> String {
        format!("{COMMIT_TAG_PREFIX}{:032x}", self.installation)
    }

    pub fn is_commit_tag(tag: &str) -> bool {
        tag.starts_with(COMMIT_TAG_PREFIX)
    }
}

const COMMIT_TAG_PREFIX: &str = "payonce:";
