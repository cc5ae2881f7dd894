//! The headers that the settings add to a request.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use url::Url;

use super::template::{Template, Unfit, Values};
use crate::config::{GatewaySettings, Misconfigured, name_only};
use crate::gateway::secrets::Secrets;

/// They say where a request goes and where it ends.
const RESERVED: [&str; 4] = ["host", "content-length", "transfer-encoding", "connection"];
const SECRET_WORDS: [&str; 7] = [
    "authorization",
    "apikey",
    "api-key",
    "api_key",
    "token",
    "secret",
    "password",
];

#[derive(Clone, Default)]
pub struct Headers {
    pub key: Option<HeaderName>,
    secret: HeaderMap,
    templates: Vec<(HeaderName, Template)>,
}

impl Headers {
    /// Those of every request.
    pub fn new(settings: &GatewaySettings, secrets: &mut Secrets) -> Result<Self, Misconfigured> {
        let key = Some(settings.key_header.as_str()).filter(|name| !name.is_empty());
        let key = key.map(|key| name("gateway.key_header", key));
        let mut headers = Self {
            key: key.transpose()?,
            ..Self::default()
        };
        for (header, secret) in &settings.secret_headers {
            let setting = format!("gateway.secret_headers.{}", name_only(header));
            let text = secret.reveal(&setting)?;
            let mut value = value(&setting, &text)?;
            value.set_sensitive(true);
            let header = headers.unused_name(&setting, header)?;
            headers.secret.insert(header, value);
            secrets.add(&text);
            let basic = text.strip_prefix("Basic ");
            if let Some(pair) = basic.and_then(|pair| BASE64_STANDARD.decode(pair).ok()) {
                let pair = String::from_utf8_lossy(&pair);
                let (user, password) = pair.split_once(':').unwrap_or((&pair, ""));
                note_login(user, password, secrets);
            }
        }
        headers.with("gateway", &settings.headers)
    }

    pub fn with(
        mut self,
        table: &str,
        more: &BTreeMap<String, String>,
    ) -> Result<Self, Misconfigured> {
        for (header, text) in more {
            let setting = format!("{table}.headers.{}", name_only(header));
            if sounds_secret(header) && !text.contains('{') {
                return Err(Misconfigured(format!(
                    "{setting} belongs under gateway.secret_headers, which keeps it out of replies"
                )));
            }
            value(&setting, text)?;
            let header = self.unused_name(&setting, header)?;
            let template = Template::parse(&setting, text)?;
            self.templates.push((header, template));
        }
        Ok(self)
    }

    fn unused_name(&self, setting: &str, header: &str) -> Result<HeaderName, Misconfigured> {
        let header = name(setting, header)?;
        if self.key.as_ref() == Some(&header) {
            let why = format!("{setting} is gateway.key_header. Choose its value with gateway.key");
            return Err(Misconfigured(why));
        }
        if self.secret.contains_key(&header) || self.templates.iter().any(|it| it.0 == header) {
            return Err(Misconfigured(format!("{setting} is set twice")));
        }
        Ok(header)
    }

    pub fn uses(&self, field: &str) -> bool {
        self.templates.iter().any(|(_, value)| value.uses(field))
    }

    /// Those that need no command.
    pub fn write_constant(&self, headers: &mut HeaderMap) {
        headers.extend(self.secret.clone());
        for (name, template) in &self.templates {
            let value = template.constant().and_then(|text| text.try_into().ok());
            headers.extend(value.map(|value: HeaderValue| (name.clone(), value)));
        }
    }

    pub fn write(&self, values: &Values<'_>, headers: &mut HeaderMap) -> Result<(), Unfit> {
        for (name, value) in &self.secret {
            headers.insert(name, value.clone());
        }
        for (name, template) in &self.templates {
            if let Some(text) = template.text(values)? {
                headers.insert(name, from_command(name, &text)?);
            }
        }
        Ok(())
    }
}

/// A header has no escapes, and its reader drops the spaces around it.
fn exact_value(text: &str) -> Option<HeaderValue> {
    (HeaderValue::from_str(text).ok()).filter(|_| text == text.trim_ascii())
}

pub fn from_command(name: &HeaderName, text: &str) -> Result<HeaderValue, Unfit> {
    exact_value(text).ok_or_else(|| {
        format!("the value for the header {name} has a control character, or a space at an end")
    })
}

pub fn note_secrets_in(url: &Url, secrets: &mut Secrets) {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy();
    let (user, password) = (url.username(), url.password().unwrap_or_default());
    if !(user.is_empty() && password.is_empty()) {
        note_login(&decode(user), &decode(password), secrets);
    }
    // Gateways give a credential any name: `code`, `sig`, or none.
    let query = url.query().into_iter().chain(url.fragment());
    for pair in query.flat_map(|query| query.split('&')) {
        let (name, value) = pair.split_once('=').unwrap_or(("", pair));
        let is_certain = sounds_secret(name) || name.to_lowercase().ends_with("key");
        // What lies between a template's fields.
        for text in value.split('}').filter_map(|text| text.split('{').next()) {
            match is_certain && text == value {
                true => secrets.add(text),
                false => secrets.add_possible(text),
            }
        }
        secrets.add_named(pair);
    }
}

/// Many services take an API key as the user, with no password or a dummy.
fn note_login(user: &str, password: &str, secrets: &mut Secrets) {
    secrets.add(&BASE64_STANDARD.encode([user, password].join(":")));
    secrets.add(if password.is_empty() { user } else { password });
    secrets.add_possible(user);
}

fn sounds_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

fn name(setting: &str, name: &str) -> Result<HeaderName, Misconfigured> {
    let name = HeaderName::try_from(name).ok();
    name.filter(|name| !RESERVED.contains(&name.as_str()))
        .ok_or_else(|| Misconfigured(format!("{setting} is not a header that can be set")))
}

fn value(setting: &str, text: &str) -> Result<HeaderValue, Misconfigured> {
    let why = "must be one line, with no space at an end";
    exact_value(text).ok_or_else(|| Misconfigured(format!("{setting} {why}")))
}
