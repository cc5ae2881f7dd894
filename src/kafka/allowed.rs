//! The topics that a record may name for a copy of its reply.

use super::Topic;
use super::names::{Name, Topics};
use crate::config::{Misconfigured, ReplySettings};

/// Other installations on the cluster have topics that end so, unless they were renamed.
const INTERNAL_ENDINGS: [&str; 3] = [".journal", ".epochs", ".dead-letters"];

#[derive(Clone)]
pub(super) struct AllowedTopics {
    patterns: Vec<String>,
    ours: Topics,
}

impl AllowedTopics {
    pub fn new(settings: &ReplySettings, ours: &Topics) -> Result<Self, Misconfigured> {
        let allowed = Self {
            patterns: settings.allowed_topics.clone(),
            ours: ours.clone(),
        };
        for (index, pattern) in allowed.patterns.iter().enumerate() {
            let objection = match pattern.strip_suffix('*') {
                Some(prefix) => (Name::of_topic(&format!("{prefix}x")).is_none())
                    .then_some("it is not the start of a topic's name"),
                None => allowed.admit(pattern.as_bytes()).err(),
            };
            if let Some(objection) = objection {
                return Err(Misconfigured(format!(
                    "replies.allowed_topics[{index}] cannot be used: {objection}"
                )));
            }
        }
        Ok(allowed)
    }

    /// The name as text, or why it may not be used.
    pub fn admit<'a>(&self, name: &'a [u8]) -> Result<&'a str, &'static str> {
        let name = (str::from_utf8(name).ok())
            .filter(|name| Name::is_legal_for_topic(name))
            .ok_or("it is not a topic's name")?;
        let is_named = |topic| self.ours.name(topic).as_str() == name;
        let matches = |pattern: &String| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == pattern,
        };
        if is_named(Topic::Replies) {
            Ok(name)
        } else if self.ours.all().any(is_named)
            || name.starts_with('_')
            || INTERNAL_ENDINGS.iter().any(|end| name.ends_with(end))
        {
            Err("replies never go to the command topic or to an internal one")
        } else if self.patterns.iter().any(matches) {
            Ok(name)
        } else {
            Err("it is not in replies.allowed_topics")
        }
    }

    pub fn is_reply_topic(&self, name: &str) -> bool {
        self.ours.name(Topic::Replies).as_str() == name
    }

    /// One line for each pattern.
    pub fn acls(&self) -> String {
        let acl = |pattern: &String| match pattern.strip_suffix('*') {
            Some(prefix) if !prefix.is_empty() => {
                format!("topics with the prefix {prefix}: Write, Describe\n")
            }
            _ => format!("topic {pattern}: Write, Describe\n"),
        };
        self.patterns.iter().map(acl).collect()
    }
}
