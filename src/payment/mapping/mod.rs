//! Where a producer's records keep each field of a command.

mod advice;
mod apply;
mod garbled;
mod joined;
mod place;
mod settings;

use serde::Deserialize;

use super::amount::Unit;
use super::envelope::Opened;
use super::schema::Declared;
use super::{Header, Kind, Message, TimeUnit};
use place::{Place, Pointer, Rule, quoted};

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
    order: Order,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    #[default]
    RecordKey,
    None,
}

static PLAIN: Mapping = Mapping {
    root: Pointer(Vec::new()),
    rules: Vec::new(),
    objects: Vec::new(),
    words: Vec::new(),
    amounts: Unit::Minor,
    times: None,
    order: Order::RecordKey,
};

impl Mapping {
    /// Marks a record to be read through the default mapping, whatever the settings say.
    pub fn plain_header() -> Header {
        Header::new(PLAIN_HEADER, "true")
    }

    /// Whether commands with one record key run one after the other.
    pub fn is_ordered(&self) -> bool {
        self.order == Order::RecordKey
    }

    /// No setting changes how the front door, the client and `publish` read a command.
    pub(super) fn is_from_settings(&self) -> bool {
        !std::ptr::eq(self, &PLAIN)
    }

    pub(super) fn is_plain(message: &Message) -> bool {
        message.header(PLAIN_HEADER) == Some(b"true")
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
