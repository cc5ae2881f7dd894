//! Where a producer's records keep each field of a command.

mod advice;
mod garbled;
mod joined;
mod place;
mod settings;

use serde::Deserialize;

use super::amount::Unit;
use super::envelope::{self, Opened};
use super::read::Fields;
use super::schema::Declared;
use super::{Command, Header, Invalid, Kind, Message, TimeUnit};
use place::{Finder, Place, Pointer, Rule, quoted};

pub(super) const KEY: &str = "idempotency_key";
const ACCOUNT: &str = "account";
const PLAIN_HEADER: &str = "payonce-plain";

/// The `[commands]` settings. The default reads each field under its own name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "settings::Written")]
pub struct Mapping {
    root: Pointer,
    rules: Vec<Rule>,
    /// `metadata` or `params`, put together member by member.
    objects: Vec<(&'static str, Vec<Rule>)>,
    words: Vec<(String, Kind)>,
    pub(super) amounts: Unit,
    pub(super) times: Option<TimeUnit>,
}

static PLAIN: Mapping = Mapping {
    root: Pointer(Vec::new()),
    rules: Vec::new(),
    objects: Vec::new(),
    words: Vec::new(),
    amounts: Unit::Minor,
    times: None,
};

impl Command {
    /// Reads through the default mapping.
    pub fn read(message: &Message) -> Result<Self, Invalid> {
        PLAIN.read(message)
    }
}

impl Mapping {
    /// Marks a record to be read through the default mapping, whatever the settings say.
    pub fn plain_header() -> Header {
        Header::new(PLAIN_HEADER, "true")
    }

    /// No setting changes how the front door, the client and `publish` read a command.
    pub(super) fn is_from_settings(&self) -> bool {
        !std::ptr::eq(self, &PLAIN)
    }

    pub(super) fn is_plain(message: &Message) -> bool {
        message.header(PLAIN_HEADER) == Some(b"true")
    }

    pub fn read(&self, message: &Message) -> Result<Command, Invalid> {
        super::reply::refuse_if_returned(message)?;
        let mapping = match Self::is_plain(message) {
            true => &PLAIN,
            false => self,
        };
        let value = message.value.as_deref().filter(|value| !value.is_empty());
        let read = |opened: Opened| mapping.read_opened(message, Some(opened), None);
        let mut command = value
            .ok_or_else(|| "the record has none".to_owned())
            .and_then(|value| envelope::open(value, &mapping.root.0, read))
            // Headers and the record key may still say whose it is.
            .unwrap_or_else(|cause| mapping.read_opened(message, None, Some(cause)))?;
        command.objection = (mapping.objection_to_garbling(message, &command.subject))
            .or_else(|| self.objection_to(&command.subject));
        Ok(command)
    }

    fn read_opened(
        &self,
        message: &Message,
        opened: Option<Opened>,
        unreadable: Option<String>,
    ) -> Result<Command, Invalid> {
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
        let read = match unreadable {
            Some(cause) => Err(format!("value: {cause}")),
            None => fields.command(message),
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

    fn rule(&self, name: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.name == name)
    }

    pub(super) fn maps(&self, name: &str) -> bool {
        self.rule(name).is_some() || self.objects.iter().any(|(object, _)| *object == name)
    }

    pub(super) fn kind_named(&self, word: &str) -> Option<Kind> {
        let mut words = self.words.iter();
        let listed = words.find(|(listed, _)| listed.eq_ignore_ascii_case(word));
        listed.map(|(_, kind)| *kind).or_else(|| Kind::named(word))
    }

    /// What the record's own schema says about the place of a field.
    pub(super) fn declared(&self, name: &str, opened: Opened) -> Option<Declared> {
        let (level, Pointer(steps)) = match self.rule(name).map(|rule| &rule.places[..]) {
            None => return opened.root.schema?.declares([name].into_iter()),
            Some([Place::Root(pointer)]) => (opened.root, pointer),
            Some([Place::Value(pointer)]) => (opened.top, pointer),
            Some(_) => return None,
        };
        level.schema?.declares(steps.iter().map(String::as_str))
    }

    /// All that decides which key a record has, spelled one way. Empty for the default.
    /// Epochs store it, so never change the spelling.
    pub fn key_recipe(&self) -> String {
        let rules = [KEY, ACCOUNT].map(|name| self.rule(name));
        let uses_root = |rule: &Option<&Rule>| {
            rule.is_none_or(|rule| rule.places.iter().any(Place::depends_on_root))
        };
        let root = (!self.root.0.is_empty() && rules.iter().any(uses_root))
            .then(|| format!("root = {}", quoted(&self.root)));
        let rules = rules.into_iter().flatten().map(Rule::to_string);
        Vec::from_iter(root.into_iter().chain(rules)).join(", ")
    }
}
