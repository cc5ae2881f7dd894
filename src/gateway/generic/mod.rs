//! Any gateway that speaks HTTP, as the settings describe it. By default it takes commands as they are.

mod answers;
mod body;
mod document;
mod headers;
mod identity;
mod route;
mod table;
mod target;
mod template;

use std::cell::OnceCell;
use std::rc::Rc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::join_all;
use http::{HeaderMap, Method};

use super::endpoint::Endpoint;
use super::secrets::Secrets;
use super::{Abilities, Answer, Gateway, Pace, Reach, Request};
use crate::config::{GatewaySettings, KeyChoice, Misconfigured};
use crate::entry_name;
use crate::payment::{Kind, Outcome};
use answers::{Reader, Rules};
use route::{Planner, Route};
use template::Values;

/// Its calls must run inside a `LocalSet`.
pub struct HttpGateway {
    abilities: Abilities,
    pace: Rc<Pace>,
    key: KeyChoice,
    only_account: Option<String>,
    secrets: Secrets,
    operations: Vec<Operation>,
    lookup: Option<Route>,
    health: Option<(Endpoint, HeaderMap)>,
}

struct Operation {
    /// The one without a type is for all the other types.
    kind: Option<Kind>,
    route: Route,
    rules: Rules,
}

impl HttpGateway {
    pub fn new(settings: &GatewaySettings) -> Result<Self, Misconfigured> {
        let mut planner = Planner::new(settings)?;
        let operations = operations(&mut planner)?;
        let lookup = settings.lookup_url.as_ref().map(|url| planner.lookup(url));
        let lookup = lookup.transpose()?;
        let health = settings.health_url.as_ref().map(|url| {
            if url.contains('{') {
                let why = "gateway.health_url can have no fields";
                return Err(Misconfigured(why.into()));
            }
            let route = planner.get("gateway.health_url", url)?;
            let origin = route.target.url.origin();
            let mut headers = HeaderMap::new();
            // A status page elsewhere has no use for our credentials.
            if (operations.iter()).any(|it| it.route.target.url.origin() == origin) {
                planner.headers.write_constant(&mut headers);
            }
            Ok((route.endpoint, headers))
        });
        Ok(Self {
            abilities: Abilities {
                identity: identity::identity(settings),
                deduplicates_for: settings.deduplicates_for,
                looks_up: lookup.is_some(),
                timeout: settings.timeout,
            },
            health: health.transpose()?,
            pace: planner.pace,
            key: settings.key,
            only_account: settings.only_account.clone(),
            secrets: planner.secrets,
            operations,
            lookup,
        })
    }

    pub(super) async fn examine(&self, settings: &GatewaySettings) -> Vec<(String, Reach)> {
        let calls = self.operations.iter().map(|operation| {
            let name = operation.kind.map_or("default", Kind::as_str);
            let setting = match settings.requests.get(name).and_then(|it| it.url.as_ref()) {
                Some(_) => format!("gateway.requests.{name}.url"),
                None => "gateway.url".into(),
            };
            (setting, &operation.route)
        });
        let lookup = (self.lookup.iter()).map(|route| ("gateway.lookup_url".into(), route));
        let routes = (calls.chain(lookup))
            .map(async |(setting, route): (String, &Route)| (setting, route.examine().await));
        let (mut reached, is_healthy) = tokio::join!(join_all(routes), self.seems_healthy());
        if self.health.is_some() {
            let reach = match is_healthy {
                true => Reach::Confirmed,
                false => Reach::Unhealthy,
            };
            reached.push(("gateway.health_url".into(), reach));
        }
        reached
    }

    fn operation(&self, request: Request<'_>) -> Result<&Operation, String> {
        let subject = request.subject;
        if (self.only_account.as_ref()).is_some_and(|only| *only != subject.account) {
            return Err("the account is not gateway.only_account".into());
        }
        let named = |kind| self.operations.iter().find(|it| it.kind == kind);
        let found = named(Some(subject.kind)).or_else(|| named(None));
        found.ok_or_else(|| format!("gateway.requests has no request for {}", subject.kind))
    }

    fn values<'a>(&self, request: Request<'a>) -> Values<'a> {
        Values {
            request,
            key: self.key,
            looked_up_id: None,
            fields: OnceCell::new(),
        }
    }

    fn reader<'a>(&'a self, operation: &'a Operation, request: Request<'a>) -> Reader<'a> {
        Reader {
            rules: &operation.rules,
            secrets: &self.secrets,
            request,
        }
    }
}

fn operations(planner: &mut Planner<'_>) -> Result<Vec<Operation>, Misconfigured> {
    let settings = planner.settings;
    let mut requests = settings.requests.clone();
    if let Some(url) = &settings.url {
        target::Target::parse("gateway.url", url)?;
        requests.entry("default".into()).or_default();
    }
    if requests.is_empty() {
        return Err(Misconfigured(
            "gateway.url is not set: put it in the settings file or in PAYONCE_GATEWAY__URL".into(),
        ));
    }
    let operations = requests.iter().map(|(name, request)| {
        let earlier = settings.requests.keys().take_while(|it| *it != name);
        let shown = entry_name::shown(name, earlier.count());
        let setting = format!("gateway.requests.{shown}");
        let kind = Kind::ALL.into_iter().find(|kind| kind.as_str() == name);
        if kind.is_none() && name != "default" {
            let kinds = Kind::ALL.map(Kind::as_str).join(", ");
            let why = format!("{setting} must be named {kinds} or default");
            return Err(Misconfigured(why));
        }
        let rules = match &request.answers {
            Some(answers) => Rules::new(&format!("{setting}.answers"), answers)?,
            None => Rules::new("gateway.answers", &settings.answers)?,
        };
        let route = planner.call(&setting, request)?;
        Ok(Operation { kind, route, rules })
    });
    operations.collect()
}

#[async_trait(?Send)]
impl Gateway for HttpGateway {
    fn abilities(&self) -> Abilities {
        self.abilities
    }

    fn pace(&self) -> Rc<Pace> {
        self.pace.clone()
    }

    async fn call(&self, request: Request<'_>, may_send: &dyn Fn() -> bool) -> Answer {
        let operation = match self.operation(request) {
            Ok(operation) => operation,
            Err(cause) => return Answer::Unfit(cause),
        };
        let mut outgoing = match operation.route.request(&self.values(request)) {
            Ok(outgoing) => outgoing,
            Err(cause) => return Answer::Unfit(cause),
        };
        let endpoint = &operation.route.endpoint;
        match endpoint.exchange(&mut outgoing, may_send).await {
            Ok(response) => self.reader(operation, request).call(response),
            Err(failure) => failure.into(),
        }
    }

    async fn look_up(&self, request: Request<'_>, payment_id: Option<&str>) -> Option<Outcome> {
        let (lookup, operation) = (self.lookup.as_ref()?, self.operation(request).ok()?);
        let values = Values {
            looked_up_id: Some(payment_id),
            ..self.values(request)
        };
        let outgoing = lookup.request(&values).ok()?;
        let response = lookup.endpoint.fetch(outgoing).await;
        let found = response.and_then(|it| self.reader(operation, request).lookup(it));
        found.unwrap_or_else(|cause| {
            tracing::warn!(key = %request.id, "a lookup failed: {cause}");
            None
        })
    }

    async fn seems_healthy(&self) -> bool {
        let Some((health, headers)) = &self.health else {
            return true;
        };
        let mut get = health.request(Method::GET, None, Bytes::new());
        get.headers_mut().extend(headers.clone());
        let response = health.fetch(get).await;
        response.is_ok_and(|response| response.status.is_success())
    }
}
