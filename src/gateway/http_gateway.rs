//! A gateway that takes commands as JSON over HTTP.

use std::rc::Rc;

use async_trait::async_trait;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue, Method};
use sha2::{Digest, Sha256};
use url::Url;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::endpoint::{Endpoint, Failure, parse_url};
use super::{Abilities, Answer, Gateway, Pace, Request, answers};
use crate::config::{GatewaySettings, Misconfigured};
use crate::payment::{KeyId, Outcome};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// Stands for `{key}` while the URL is parsed, which would escape the braces.
const KEY_MARK: &str = "payonce-key-goes-here";

/// Its calls must run inside a `LocalSet`.
pub struct HttpGateway {
    abilities: Abilities,
    pace: Rc<Pace>,
    payments: Endpoint,
    lookups: Option<Endpoint>,
    health: Option<Endpoint>,
}

impl HttpGateway {
    pub fn new(settings: &GatewaySettings) -> Result<Self, Misconfigured> {
        let url = settings.url.as_deref().ok_or_else(|| {
            Misconfigured(
                "gateway.url is not set: put it in the settings file or in PAYONCE_GATEWAY__URL"
                    .into(),
            )
        })?;
        let url = parse_url("gateway.url", url)?;
        let pace = Rc::new(Pace::new(settings.rate_limit));
        let endpoint = |url: &Url| Endpoint::new(url, settings, &pace);
        let lookups = settings.lookup_url.as_ref().map(|template| {
            let url = parse_url("gateway.lookup_url", &template.replace("{key}", KEY_MARK))?;
            let lookups = endpoint(&url)?;
            if lookups.path_and_query().contains(KEY_MARK) {
                return Ok(lookups);
            }
            Err(Misconfigured(
                "gateway.lookup_url must have {key} in its path or query".into(),
            ))
        });
        let health = settings.health_url.as_ref();
        let health = health.map(|url| endpoint(&parse_url("gateway.health_url", url)?));
        Ok(Self {
            abilities: Abilities {
                identity: identity(&url),
                deduplicates_for: settings.deduplicates_for,
                looks_up: lookups.is_some(),
                timeout: settings.timeout,
            },
            payments: endpoint(&url)?,
            lookups: lookups.transpose()?,
            health: health.transpose()?,
            pace,
        })
    }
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
        let mut post = self.payments.request(Method::POST, request.body.clone());
        let headers = post.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(IDEMPOTENCY_KEY, key_header(request.id));
        match self.payments.exchange(post, may_send).await {
            Ok(response) => answers::to_call(response, request),
            Err(failure) => failure.into(),
        }
    }

    async fn look_up(&self, request: Request<'_>, _: Option<&str>) -> Option<Outcome> {
        let id = request.id;
        let lookups = self.lookups.as_ref()?;
        let path = lookups.path_and_query().replace(KEY_MARK, &id.to_string());
        let get = lookups.request_to(Method::GET, path.parse().ok()?, Bytes::new());
        let found = match lookups.exchange(get, &|| true).await {
            Ok(response) => answers::to_lookup(response, request),
            Err(Failure::NotRun(cause) | Failure::Doubt(cause)) => Err(cause),
        };
        found.unwrap_or_else(|cause| {
            tracing::warn!(key = %id, "a lookup failed: {cause}");
            None
        })
    }

    async fn seems_healthy(&self) -> bool {
        let Some(health) = &self.health else {
            return true;
        };
        let get = health.request(Method::GET, Bytes::new());
        let response = health.exchange(get, &|| true).await;
        response.is_ok_and(|response| response.status.is_success())
    }
}

/// Never change this hash: keys in doubt are stored with it. A new password is the same gateway.
fn identity(url: &Url) -> u64 {
    let mut url = url.clone();
    url.set_password(None).expect("an HTTP URL has a host");
    let digest = Sha256::new()
        .chain_update("http ")
        .chain_update(url.as_str())
        .finalize();
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

fn key_header(id: KeyId) -> HeaderValue {
    let mut text = [0; Hyphenated::LENGTH];
    Uuid::from_bytes(id.0).hyphenated().encode_lower(&mut text);
    HeaderValue::from_bytes(&text).expect("a UUID is ASCII")
}
