//! A mapping as people write it, and the checks that it must pass.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::place::{Place, Pointer, Rule};
use super::{ACCOUNT, KEY, Mapping, Order, TimeUnit};
use crate::entry_name::shown;
use crate::payment::Kind;
use crate::payment::amount::Unit;
use crate::payment::read::Fields;

const PLACES: &str = "/pointer, value:/pointer, header:NAME, event:NAME, record_key, \
    record_key:/pointer, constant:TEXT or none";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Written {
    root: String,
    amounts: Option<Unit>,
    times: Option<TimeUnit>,
    order: Order,
    fields: Table,
    metadata: Table,
    params: Table,
    types: Table,
}

type Table = BTreeMap<String, Texts>;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum Texts {
    One(String),
    Several(Vec<String>),
}

impl Texts {
    fn all(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Several(texts) => texts,
        }
    }
}

impl TryFrom<Written> for Mapping {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let root = Pointer::parse(&written.root).filter(|root| root.0 != [""]);
        let mut mapping = Self {
            root: root.ok_or("commands.root must be a JSON pointer, such as /after")?,
            rules: rules("fields", &written.fields)?,
            objects: Vec::new(),
            words: words(&written.types)?,
            amounts: written.amounts.unwrap_or_default(),
            times: written.times,
            order: written.order,
        };
        for (index, rule) in mapping.rules.iter().enumerate() {
            check(rule)
                .map_err(|cause| format!("commands.fields.{} {cause}", shown(&rule.name, index)))?;
        }
        if mapping.maps("amount") && written.amounts.is_none() {
            let problem = "commands.amounts must say whether commands.fields.amount is in \
                `minor` units (1999) or `major` ones (19.99)";
            return Err(problem.into());
        }
        for (name, table) in [("metadata", written.metadata), ("params", written.params)] {
            match (table.is_empty(), mapping.maps(name)) {
                (true, _) => {}
                (false, false) => mapping.objects.push((name, rules(name, &table)?)),
                (false, true) => {
                    return Err(format!(
                        "give commands.{name} or commands.fields.{name}, not both"
                    ));
                }
            }
        }
        Ok(mapping)
    }
}

fn rules(table_name: &str, table: &Table) -> Result<Vec<Rule>, String> {
    let rule = |(index, (name, texts)): (usize, (&String, &Texts))| {
        let places = match texts.all() {
            [] => None,
            [text] if text == "none" => Some(Vec::new()),
            texts => texts.iter().map(|text| Place::parse(text)).collect(),
        };
        let shown = shown(name, index);
        let places = places.ok_or(format!("commands.{table_name}.{shown} must be {PLACES}"))?;
        let name = name.clone();
        Ok(Rule { name, places })
    };
    table.iter().enumerate().map(rule).collect()
}

fn check(Rule { name, places }: &Rule) -> Result<(), &'static str> {
    let is_constant = |place: &Place| matches!(place, Place::Constant(_));
    match &**name {
        _ if Fields::of(&Mapping::default(), None).named(name).is_none() => {
            Err("is not a field of a command")
        }
        KEY | ACCOUNT | "type" if places.is_empty() => Err("cannot be none"),
        KEY if places.iter().all(is_constant) => {
            Err("cannot be a constant: every payment would have the same key")
        }
        "amount" | "currency" | "created_at" | "execute_before" | "metadata" | "params"
            if places.len() > 1 =>
        {
            Err("cannot be joined from several places")
        }
        _ => Ok(()),
    }
}

fn words(types: &Table) -> Result<Vec<(String, Kind)>, String> {
    let mut words: Vec<(String, Kind)> = Vec::new();
    for (index, (name, texts)) in types.iter().enumerate() {
        let shown = shown(name, index);
        let kind = Kind::named(name).ok_or(format!("commands.types.{shown} is not a type"))?;
        for word in texts.all() {
            let is_taken = |it: &(String, Kind)| it.0.eq_ignore_ascii_case(word) && it.1 != kind;
            if words.iter().any(is_taken) {
                return Err(format!("commands.types.{name} gives a word two meanings"));
            }
            words.push((word.clone(), kind));
        }
    }
    Ok(words)
}
