//! The way in: the checked names and properties from which every client is made.

use std::cell::OnceCell;

use super::allowed::AllowedTopics;
use super::names::{Name, Topics};
use super::probe::Probe;
use super::properties::Properties;
use super::{Result, Topic};
use crate::config::{KafkaSettings, Misconfigured, Settings};

/// One installation's topics and group on a Kafka cluster. Making it connects to nothing.
#[derive(Clone)]
pub struct Cluster {
    pub(super) settings: KafkaSettings,
    pub(super) topics: Topics,
    pub(super) allowed: AllowedTopics,
    pub(super) group: Name,
    pub(super) properties: Properties,
    probe: OnceCell<Probe>,
}

impl Cluster {
    pub fn new(settings: &Settings) -> Result<Self, Misconfigured> {
        let topics = Topics::new(settings)?;
        let group = Name::new(settings.kafka.group.as_ref().unwrap_or(&settings.name))
            .ok_or_else(|| Misconfigured("kafka.group must be a name".into()))?;
        Ok(Self {
            properties: Properties::new(&settings.kafka, group.as_str())?,
            settings: settings.kafka.clone(),
            allowed: AllowedTopics::new(&settings.replies, &topics)?,
            topics,
            group,
            probe: OnceCell::new(),
        })
    }

    pub(super) fn for_group(&self, group: &str) -> Option<Self> {
        let mut other = self.clone();
        other.group = Name::new(group)?;
        other.properties.group = group.into();
        Some(other)
    }

    pub fn topic(&self, topic: Topic) -> &str {
        self.topics.name(topic).as_str()
    }

    pub(super) fn probe(&self) -> Result<&Probe> {
        if let Some(probe) = self.probe.get() {
            return Ok(probe);
        }
        let probe = Probe::new(&self.properties)?;
        Ok(self.probe.get_or_init(|| probe))
    }
}
