//! Reading a record through a mapping.

use super::place::Finder;
use super::{KEY, Mapping, PLAIN};
use crate::payment::envelope::{self, Opened};
use crate::payment::read::Fields;
use crate::payment::{Command, Invalid, Message, reply};

impl Command {
    /// Reads through the default mapping.
    pub fn read(message: &Message) -> Result<Self, Invalid> {
        PLAIN.read(message)
    }
}

impl Mapping {
    pub fn read(&self, message: &Message) -> Result<Command, Invalid> {
        if reply::is_returned(message) {
            return Err(Invalid {
                reason: "the record is a reply, not a command".into(),
                account: None,
                key: None,
            });
        }
        let mapping = match Self::is_plain(message) {
            true => &PLAIN,
            false => self,
        };
        let value = message.value.as_deref().filter(|value| !value.is_empty());
        let read = |opened: Opened| mapping.read_opened(message, Ok(opened));
        let mut command = value
            .ok_or_else(|| "the record has none".to_owned())
            .and_then(|value| envelope::open(value, &mapping.root.0, read))
            // Headers and the record key may still say whose it is.
            .unwrap_or_else(|cause| mapping.read_opened(message, Err(cause)))?;
        command.objection = (mapping.objection_to_garbling(message, &command.subject))
            .or_else(|| self.objection_to(&command.subject));
        Ok(command)
    }

    fn read_opened(
        &self,
        message: &Message,
        value: Result<Opened, String>,
    ) -> Result<Command, Invalid> {
        let opened = value.as_ref().ok().copied();
        let mut finder = Finder::new(message, opened);
        let mut found = Vec::with_capacity(self.rules.len() + self.objects.len());
        for rule in &self.rules {
            found.push((&*rule.name, finder.join(&rule.places, rule.name == KEY)));
        }
        for (name, rules) in &self.objects {
            found.push((name, finder.compose(rules)));
        }
        let mut fields = Fields::of(self, opened);
        for (name, found) in &found {
            *fields.named(name).expect("checked with the settings") = found.field();
        }
        let read = match value {
            Ok(_) => fields.command(message),
            Err(cause) => Err(format!("value: {cause}")),
        };
        read.map_err(|reason| Invalid {
            reason: self.with_place(reason),
            account: fields.account().ok(),
            key: fields.key(message).ok(),
        })
    }

    /// The producer knows the field by another name.
    fn with_place(&self, reason: String) -> String {
        match reason.split_once(':').and_then(|(name, _)| self.rule(name)) {
            Some(rule) => format!("{reason} (commands.fields has {rule})"),
            None => reason,
        }
    }
}
