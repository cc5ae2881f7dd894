//! What a Kafka Connect schema says about a field that JSON alone cannot.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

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

#[derive(Deserialize)]
struct Node<'a> {
    #[serde(borrow, default)]
    name: Option<Name<'a>>,
    #[serde(borrow, default)]
    field: Option<Name<'a>>,
    #[serde(borrow, default)]
    parameters: Option<Parameters<'a>>,
    #[serde(default)]
    fields: Vec<Node<'a>>,
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct Parameters<'a> {
    #[serde(borrow)]
    scale: Option<&'a RawValue>,
}

impl Schema<'_> {
    pub fn declares<'s>(&'s self, steps: impl Iterator<Item = &'s str>) -> Option<Declared> {
        let payload: Node = serde_json::from_str(self.json).ok()?;
        let mut steps = self.path.iter().map(String::as_str).chain(steps);
        let node = steps.try_fold(&payload, |node, step| {
            (node.fields.iter()).find(|it| it.field.as_ref().is_some_and(|name| name.0 == step))
        })?;
        match &*node.name.as_ref()?.0 {
            "org.apache.kafka.connect.data.Decimal" => {
                let scale = node.parameters.as_ref().and_then(|it| it.scale);
                let scale = scale.and_then(|scale| json::unquoted(scale.get()).parse().ok());
                Some(Declared::Decimal { scale })
            }
            "org.apache.kafka.connect.data.Timestamp" => Some(Declared::Milliseconds),
            _ => None,
        }
    }
}
