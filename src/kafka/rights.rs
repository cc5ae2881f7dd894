//! The rights that each kind of command needs in Kafka, and what Kafka shows of them.

use rdkafka::types::RDKafkaErrorCode as Code;

use self::Right::{Describe, DescribeConfigs, Read, Write};
use super::Topic;

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Right {
    Read,
    Write,
    Describe,
    DescribeConfigs,
}

#[derive(Clone, Copy)]
pub struct Replicas {
    pub assigned: usize,
    pub in_sync: usize,
}

pub enum Sight {
    Missing,
    /// Describe is denied, so it may not even exist.
    Hidden,
    Seen {
        /// `None` if Kafka does not say.
        rights: Option<Vec<Right>>,
        /// Empty for a group.
        partitions: Vec<Replicas>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Worker,
    Producer,
    Auditor,
    Operator,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Worker, Self::Producer, Self::Auditor, Self::Operator];

    pub fn heading(self) -> &'static str {
        match self {
            Self::Worker => "worker: run, init, rebuild, rewind, doctor",
            Self::Producer => "producer: serve, publish, the Rust client",
            Self::Auditor => "auditor: verify, replay, list, inspect",
            Self::Operator => {
                "operator: resolve, pause, resume, import, dead-letters, and the auditor's commands"
            }
        }
    }

    pub fn writes_to_the_store(self) -> bool {
        matches!(self, Self::Worker | Self::Operator)
    }

    pub fn on_topic(self, topic: Topic) -> &'static [Right] {
        use Topic::{Commands, DeadLetters, Epochs, Journal, Replies};
        match (self, topic) {
            (Self::Worker, Commands) => &[Read, Describe, DescribeConfigs],
            (Self::Worker, Replies | DeadLetters) => &[Write, Describe, DescribeConfigs],
            (Self::Worker, Journal | Epochs) => &[Read, Write, Describe, DescribeConfigs],
            (Self::Producer, Commands) => &[Write, Describe],
            (Self::Producer, DeadLetters | Journal) | (Self::Auditor, DeadLetters) => &[],
            (Self::Producer | Self::Auditor, _) | (Self::Operator, DeadLetters) => {
                &[Read, Describe]
            }
            // An operator's command that finds Redis lost rebuilds it, which begins an epoch.
            (Self::Operator, _) => &[Read, Write, Describe],
        }
    }

    /// librdkafka looks for the group's coordinator even in a consumer that never joins.
    pub fn on_group(self) -> &'static [Right] {
        match self {
            Self::Worker => &[Read, Describe],
            _ => &[Describe],
        }
    }
}

/// What to add to an error's text. Kafka does not say which right it missed, but the caller knows.
pub(super) fn hint(code: Code, right: Right) -> String {
    let resource = match code {
        Code::TopicAuthorizationFailed => "topic",
        Code::GroupAuthorizationFailed => "group",
        _ => return String::new(),
    };
    format!("; grant {right} on the {resource}, as `payonce init --print` lists")
}
