//! How a command becomes a request.

use std::rc::Rc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::body::Body;
use super::headers::{self, Headers};
use super::target::Target;
use super::template::{Unfit, Values};
use crate::config::{GatewaySettings, KeyChoice, Misconfigured, RequestSettings};
use crate::gateway::endpoint::Endpoint;
use crate::gateway::secrets::Secrets;
use crate::gateway::{Pace, Reach, examination};

pub struct Route {
    pub endpoint: Endpoint,
    pub target: Target,
    method: Method,
    headers: Headers,
    sends_key_header: bool,
    body: Body,
}

/// Makes routes, and notes the secrets in them.
pub struct Planner<'a> {
    pub settings: &'a GatewaySettings,
    pub pace: Rc<Pace>,
    pub headers: Headers,
    pub secrets: Secrets,
}

impl<'a> Planner<'a> {
    pub fn new(settings: &'a GatewaySettings) -> Result<Self, Misconfigured> {
        let is_scoped = settings.only_account.is_some() || settings.scopes_keys_by_account;
        if settings.key == KeyChoice::Caller && !is_scoped {
            return Err(Misconfigured(
                "with gateway.key = \"caller\", the gateway could take two accounts' commands for one. \
                 Set gateway.only_account, or state gateway.scopes_keys_by_account = true"
                    .into(),
            ));
        }
        let mut secrets = Secrets::default();
        Ok(Self {
            settings,
            pace: Rc::new(Pace::new(settings.rate_limit)),
            headers: Headers::new(settings, &mut secrets)?,
            secrets,
        })
    }

    pub fn get(&mut self, setting: &str, url: &str) -> Result<Route, Misconfigured> {
        let target = Target::parse(setting, url)?;
        headers::note_secrets_in(&target.url, &mut self.secrets);
        Ok(Route {
            endpoint: Endpoint::new(&target.url, self.settings, &self.pace)?,
            target,
            method: Method::GET,
            headers: self.headers.clone(),
            sends_key_header: false,
            body: Body::None,
        })
    }

    pub fn lookup(&mut self, url: &str) -> Result<Route, Misconfigured> {
        let setting = "gateway.lookup_url";
        let route = self.get(setting, url)?;
        let names = ["key", "idempotency_key", "payment_id"];
        if !names.iter().any(|name| route.target.uses(name)) {
            return Err(Misconfigured(format!(
                "{setting} must have {{key}}, {{idempotency_key}} or {{payment_id}} in its path or query"
            )));
        }
        self.keep_accounts_apart(setting, route)
    }

    pub fn call(
        &mut self,
        setting: &str,
        request: &RequestSettings,
    ) -> Result<Route, Misconfigured> {
        let wrong = |why: &str| Misconfigured(format!("{setting}{why}"));
        let mut route = match (&request.url, &self.settings.url) {
            (Some(url), _) => self.get(&format!("{setting}.url"), url)?,
            (None, Some(url)) => self.get("gateway.url", url)?,
            (None, None) => return Err(wrong(" has no url, and gateway.url is not set")),
        };
        let method = request.method.as_deref().unwrap_or("POST");
        let method = method.to_ascii_uppercase();
        route.method = (method.parse().ok())
            .filter(|_| matches!(&*method, "POST" | "PUT" | "PATCH" | "DELETE" | "GET"))
            .ok_or_else(|| wrong(".method must be POST, PUT, PATCH, DELETE or GET"))?;
        route.body = match (Body::new(setting, request)?, &route.method) {
            (Some(_), &Method::GET) => return Err(wrong(" is a GET, which has no body")),
            (Some(body), _) => body,
            (None, &Method::GET | &Method::DELETE) => Body::None,
            (None, _) => Body::Command,
        };
        route.headers = self.headers.clone().with(setting, &request.headers)?;
        route.sends_key_header = route.headers.key.is_some();
        let sends_key = route.uses("key") || route.uses("idempotency_key");
        if self.settings.deduplicates_for.is_some() && !sends_key {
            return Err(wrong(
                " sends no key, so gateway.deduplicates_for cannot hold. Set gateway.key_header, or use {key}",
            ));
        }
        self.keep_accounts_apart(setting, route)
    }

    fn keep_accounts_apart(&self, setting: &str, route: Route) -> Result<Route, Misconfigured> {
        let sends_callers_key = match self.settings.key {
            KeyChoice::Caller => route.uses("key") || route.uses("idempotency_key"),
            KeyChoice::Derived => route.uses("idempotency_key") && !route.uses("key"),
        };
        if sends_callers_key && !route.uses("account") && self.settings.only_account.is_none() {
            return Err(Misconfigured(format!(
                "{setting} has the caller's key without {{account}}, so two accounts' commands could be \
                 taken for one. Add it, or set gateway.only_account"
            )));
        }
        Ok(route)
    }
}

impl Route {
    pub async fn examine(&self) -> Reach {
        let path = self.target.url.path();
        // A server that ignores the method would take OPTIONS for a call that has no body.
        let is_safe = !matches!(self.body, Body::None) && !path.contains("%7B");
        let path = path.parse().ok().filter(|_| is_safe);
        examination::ask(&self.endpoint, path, &self.method).await
    }

    fn uses(&self, field: &str) -> bool {
        (field == "key" && self.sends_key_header)
            || self.target.uses(field)
            || self.headers.uses(field)
            || self.body.uses(field)
    }

    pub fn request(&self, values: &Values<'_>) -> Result<http::Request<Bytes>, Unfit> {
        let (method, body) = (self.method.clone(), self.body.render(values)?);
        let target = self.target.render(values)?;
        let mut request = self.endpoint.request(method, target, body);
        let headers = request.headers_mut();
        if let Some(content_type) = self.body.content_type() {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        }
        if let Some(name) = self.headers.key.as_ref().filter(|_| self.sends_key_header) {
            let key = match values.key {
                KeyChoice::Caller => headers::from_command(name, &values.request.subject.key)?,
                KeyChoice::Derived => {
                    let mut text = [0; Hyphenated::LENGTH];
                    let key = Uuid::from_bytes(values.request.id.0);
                    key.hyphenated().encode_lower(&mut text);
                    HeaderValue::from_bytes(&text).expect("a UUID is ASCII")
                }
            };
            headers.insert(name, key);
        }
        self.headers.write(values, headers)?;
        Ok(request)
    }
}
