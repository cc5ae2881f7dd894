//! A request's body: the command itself, JSON or a form.

use bytes::Bytes;
use serde_json::Value;

use super::template::{Template, Unfit, Values};
use crate::config::{Misconfigured, RequestSettings};

pub enum Body {
    None,
    Command,
    Json(Json),
    Form(Vec<(String, Template)>),
}

impl Body {
    /// `None` if the settings describe no body.
    pub fn new(setting: &str, request: &RequestSettings) -> Result<Option<Self>, Misconfigured> {
        Ok(Some(match (&request.json, &request.form) {
            (None, None) => return Ok(None),
            (Some(json), None) => Self::Json(Json::new(&format!("{setting}.json"), json)?),
            (None, Some(form)) => {
                let fields = form.iter().map(|(name, text)| {
                    let template = Template::parse(&format!("{setting}.form.{name}"), text)?;
                    Ok((name.clone(), template))
                });
                Self::Form(fields.collect::<Result<_, Misconfigured>>()?)
            }
            (Some(_), Some(_)) => {
                return Err(Misconfigured(format!("{setting} has both json and form")));
            }
        }))
    }

    pub fn content_type(&self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::Command | Self::Json(_) => Some("application/json"),
            Self::Form(_) => Some("application/x-www-form-urlencoded"),
        }
    }

    pub fn uses(&self, field: &str) -> bool {
        match self {
            Self::None => false,
            Self::Command => matches!(field, "account" | "idempotency_key"),
            Self::Json(json) => json.uses(field),
            Self::Form(fields) => fields.iter().any(|(_, value)| value.uses(field)),
        }
    }

    pub fn render(&self, values: &Values<'_>) -> Result<Bytes, Unfit> {
        Ok(match self {
            Self::None => Bytes::new(),
            Self::Command => values.request.body.clone(),
            Self::Json(template) => {
                let mut json = Vec::with_capacity(values.request.body.len());
                if !template.write(values, &mut json)? {
                    json.extend(b"{}");
                }
                json.into()
            }
            Self::Form(fields) => {
                let mut form = url::form_urlencoded::Serializer::new(String::new());
                for (name, template) in fields {
                    if let Some(text) = template.text(values)? {
                        form.append_pair(name, &text);
                    }
                }
                form.finish().into()
            }
        })
    }
}

pub enum Json {
    Constant(String),
    Text(Template),
    /// An object or a list, by its brackets. Each member comes after its label: `"name":`, or nothing.
    Group([u8; 2], Vec<(String, Json)>),
}

impl Json {
    fn new(setting: &str, value: &Value) -> Result<Self, Misconfigured> {
        let (brackets, members): (_, Result<_, Misconfigured>) = match value {
            Value::String(text) => return Template::parse(setting, text).map(Self::Text),
            Value::Array(items) => {
                let item = |item| Ok((String::new(), Self::new(setting, item)?));
                (b"[]", items.iter().map(item).collect())
            }
            Value::Object(members) => {
                let members = members.iter().map(|(name, value)| {
                    let label = format!("{}:", Value::from(name.as_str()));
                    Ok((label, Self::new(&format!("{setting}.{name}"), value)?))
                });
                (b"{}", members.collect())
            }
            constant => return Ok(Self::Constant(constant.to_string())),
        };
        Ok(Self::Group(*brackets, members?))
    }

    fn uses(&self, field: &str) -> bool {
        match self {
            Self::Constant(_) => false,
            Self::Text(template) => template.uses(field),
            Self::Group(_, members) => members.iter().any(|(_, member)| member.uses(field)),
        }
    }

    /// False if it is an optional field that is absent.
    fn write(&self, values: &Values<'_>, json: &mut Vec<u8>) -> Result<bool, Unfit> {
        match self {
            Self::Constant(constant) => json.extend(constant.as_bytes()),
            Self::Text(template) => return template.write_json(values, json),
            Self::Group([open, close], members) => {
                json.push(*open);
                let first = json.len();
                for (label, member) in members {
                    let start = json.len();
                    json.extend((start > first).then_some(b','));
                    json.extend(label.as_bytes());
                    if !member.write(values, json)? {
                        json.truncate(start);
                    }
                }
                json.push(*close);
            }
        }
        Ok(true)
    }
}
