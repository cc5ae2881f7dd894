//! What a Kafka Connect schema says about a field that JSON alone cannot.

use std::cell::RefCell;

use serde::Deserialize;
use serde_json::Value;

use super::json;

#[derive(Clone, Copy)]
pub struct Schema<'a> {
    pub json: &'a str,
    /// From the payload to the object in hand.
    pub path: &'a [String],
}

pub enum Declared {
    /// The scale is absent if the schema gives none that can be read.
    Decimal {
        scale: Option<i32>,
    },
    Milliseconds,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    name: Option<String>,
    field: Option<String>,
    parameters: Value,
    fields: Vec<Node>,
}

impl Schema<'_> {
    pub fn declares<'s>(&'s self, steps: impl Iterator<Item = &'s str>) -> Option<Declared> {
        // A schema is longer than its payload, and the same in one record after another.
        thread_local!(static LAST: RefCell<(String, Node)> = RefCell::default());
        LAST.with_borrow_mut(|(json, payload)| {
            if json != self.json {
                self.json.clone_into(json);
                *payload = serde_json::from_str(json).unwrap_or_default();
            }
            let mut steps = self.path.iter().map(String::as_str).chain(steps);
            let node = steps.try_fold(&*payload, |node, step| {
                (node.fields.iter()).find(|it| it.field.as_deref() == Some(step))
            })?;
            match node.name.as_deref()? {
                "org.apache.kafka.connect.data.Decimal" => {
                    let written = node.parameters["scale"].to_string();
                    let scale = json::unquoted(&written).parse().ok();
                    Some(Declared::Decimal { scale })
                }
                "org.apache.kafka.connect.data.Timestamp" => Some(Declared::Milliseconds),
                _ => None,
            }
        })
    }
}
