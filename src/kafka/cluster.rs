//! The way in: names checked once, and the clients made from them.

use std::cell::OnceCell;
use std::ffi::{CStr, CString};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::allowed::AllowedTopics;
use super::group::Membership;
use super::logs::KafkaLogs;
use super::probe::Probe;
use super::producer::KafkaPublisher;
use super::properties::Properties;
use super::{Group, KafkaError, Logs, Publisher, Topic};
use crate::config::{KafkaSettings, Misconfigured, Settings};

const LONGEST_TOPIC_NAME: usize = 249;

/// A topic's or group's name, as both Rust and C want it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Name {
    text: Arc<str>,
    terminated: Arc<CStr>,
}

impl Name {
    fn new(text: &str) -> Option<Self> {
        let terminated = CString::new(text).ok().filter(|name| !name.is_empty())?;
        Some(Self {
            text: text.into(),
            terminated: terminated.into(),
        })
    }

    pub fn of_topic(text: &str) -> Option<Self> {
        Self::new(text).filter(|_| Self::is_legal_for_topic(text))
    }

    pub fn is_legal_for_topic(text: &str) -> bool {
        let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let fits = text.len() <= LONGEST_TOPIC_NAME && !matches!(text, "" | "." | "..");
        fits && text.bytes().all(legal)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn as_c_str(&self) -> &CStr {
        &self.terminated
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(formatter)
    }
}

#[derive(Clone)]
pub(super) struct Topics(Vec<(Topic, Name)>);

impl Topics {
    fn new(Settings { name, kafka, .. }: &Settings) -> Result<Self, Misconfigured> {
        let roles = [
            (Topic::Commands, "commands", &kafka.commands),
            (Topic::Replies, "replies", &kafka.replies),
            (Topic::DeadLetters, "dead_letters", &kafka.dead_letters),
            (Topic::Journal, "journal", &kafka.journal),
            (Topic::Epochs, "epochs", &kafka.epochs),
        ];
        let mut topics: Vec<(Topic, Name)> = Vec::new();
        for (topic, role, chosen) in roles {
            let (setting, text) = match chosen {
                Some(text) => (format!("kafka.{role}"), text.clone()),
                None => ("name".into(), format!("{name}.{}", role.replace('_', "-"))),
            };
            if let Some(other) = topics.iter().position(|(_, taken)| taken.as_str() == text) {
                return Err(Misconfigured(format!(
                    "kafka.{} and kafka.{role} are the same: each needs a topic of its own",
                    roles[other].1
                )));
            }
            let name = Name::of_topic(&text).ok_or_else(|| {
                Misconfigured(format!(
                    "{setting} cannot name a topic; use up to {LONGEST_TOPIC_NAME} \
                     letters, digits, dots, dashes and underscores"
                ))
            })?;
            topics.push((topic, name));
        }
        Ok(Self(topics))
    }

    /// They are kept in the order in which `Topic` lists them.
    pub fn name(&self, topic: Topic) -> &Name {
        &self.0[topic as usize].1
    }

    pub fn all(&self) -> impl Iterator<Item = Topic> {
        self.0.iter().map(|(topic, _)| *topic)
    }
}

/// One installation's topics and group on a Kafka cluster. Making it connects to nothing.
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
        Some(Self {
            settings: self.settings.clone(),
            topics: self.topics.clone(),
            allowed: self.allowed.clone(),
            group: Name::new(group)?,
            properties: self.properties.for_group(group),
            probe: self.probe.clone(),
        })
    }

    pub fn topic(&self, topic: Topic) -> &str {
        self.topics.name(topic).as_str()
    }

    pub fn group_name(&self) -> &str {
        self.group.as_str()
    }

    pub fn logs(&self) -> Result<Rc<dyn Logs>, KafkaError> {
        Ok(Rc::new(KafkaLogs::new(self)?))
    }

    /// It makes no producer, so it needs no right to write.
    pub fn logs_to_read(&self) -> Result<Rc<dyn Logs>, KafkaError> {
        Ok(Rc::new(KafkaLogs::read_only(self)?))
    }

    pub fn publisher(&self) -> Result<Rc<dyn Publisher>, KafkaError> {
        Ok(Rc::new(KafkaPublisher::new(self)?))
    }

    /// `patience` is how long a revoke waits for its assignments to be dropped.
    pub fn join(&self, patience: Duration) -> Result<Rc<dyn Group>, KafkaError> {
        Ok(Rc::new(Membership::join(self, patience)?))
    }

    pub(super) fn probe(&self) -> Result<&Probe, KafkaError> {
        if let Some(probe) = self.probe.get() {
            return Ok(probe);
        }
        let probe = Probe::new(&self.properties)?;
        Ok(self.probe.get_or_init(|| probe))
    }
}
