//! The names of topics and groups, checked once.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use super::Topic;
use crate::config::{Misconfigured, Settings};

const LONGEST_TOPIC_NAME: usize = 249;

/// A topic's or group's name, as both Rust and C want it.
#[derive(Clone, PartialEq, Eq, Hash, derive_more::Display)]
#[display("{text}")]
pub(super) struct Name {
    text: Arc<str>,
    terminated: Arc<CStr>,
}

impl Name {
    pub fn new(text: &str) -> Option<Self> {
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

#[derive(Clone)]
pub(super) struct Topics(Vec<(Topic, Name)>);

impl Topics {
    pub fn new(Settings { name, kafka, .. }: &Settings) -> Result<Self, Misconfigured> {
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
