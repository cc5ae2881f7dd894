//! Requests to Stripe's API: the key, the version and the connected account.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, Method};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use url::{Position, form_urlencoded};

use super::objects::{Complaint, is_id};
use crate::config::{GatewaySettings, Misconfigured};
use crate::gateway::Pace;
use crate::gateway::endpoint::{Endpoint, Failure, Response, parse_url};
use crate::payment::KeyId;

/// The forms and the answers are written for this version, so it is not a setting.
pub const API_VERSION: &str = "2026-12-16.endive";
/// Below the 25 that Stripe allows an endpoint, or a whole sandbox.
const CALLS_PER_SECOND: f64 = 20.0;

const VERSION: HeaderName = HeaderName::from_static("stripe-version");
const ACCOUNT: HeaderName = HeaderName::from_static("stripe-account");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// Its calls must run inside a `LocalSet`.
pub struct Client {
    endpoint: Endpoint,
    pub(super) pace: Rc<Pace>,
    /// The URL's own path, without a slash at its end.
    base_path: String,
    authorization: HeaderValue,
    connected_account: Option<String>,
    account_from_command: bool,
    pub(super) identity: u64,
}

/// Why a GET gave nothing.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Unanswered {
    /// Quotes none of Stripe's messages.
    pub cause: String,
    /// Trying again may help.
    pub may_pass: bool,
    pub retry_after: Option<Duration>,
}

type Outgoing = http::Request<Bytes>;

/// Where a request goes. The path begins with `/v1/`, and needs no escaping.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub account: Option<&'a str>,
    pub path: &'a str,
}

impl Client {
    pub fn new(settings: &GatewaySettings) -> Result<Self, Misconfigured> {
        let wrong = |problem: &str| Misconfigured(problem.into());
        let stripe = &settings.stripe;
        let url = settings.url.as_deref();
        let url = url.ok_or_else(|| wrong("gateway.url is not set: give that of Stripe's API"))?;
        let url = parse_url("gateway.url", url)?;
        let base_path = url.path().trim_end_matches('/').trim_end_matches("/v1");
        if url.query().is_some() || base_path.contains("/v1/") {
            let problem = "gateway.url must be the root of Stripe's API, not one of its endpoints";
            return Err(wrong(problem));
        }

        let api_key = stripe.api_key.as_ref();
        let api_key = api_key.ok_or_else(|| wrong("gateway.stripe.api_key is not set"))?;
        let api_key = api_key.reveal("gateway.stripe.api_key")?;
        let is_secret_key =
            !api_key.starts_with("pk_") && api_key.bytes().all(|byte| byte.is_ascii_graphic());
        let authorization = HeaderValue::try_from(format!("Bearer {api_key}")).ok();
        let mut authorization = (authorization.filter(|_| is_secret_key))
            .ok_or_else(|| wrong("gateway.stripe.api_key must be a secret or restricted key"))?;
        authorization.set_sensitive(true);
        let is_live = api_key.contains("_live_");
        if is_live && url.scheme() != "https" {
            return Err(wrong("gateway.url must start with https:// for a live key"));
        }
        let connected_account = stripe.connected_account.clone();
        if (connected_account.as_deref()).is_some_and(|it| !it.starts_with("acct_") || !is_id(it)) {
            let problem = "gateway.stripe.connected_account must be an id that begins with acct_";
            return Err(wrong(problem));
        }

        // Keys in doubt are stored with this hash. Change its first word whenever a form changes.
        let digest = Sha256::digest(format!(
            "stripe-1 {API_VERSION} {}://{}{base_path} {is_live} {} {} {}",
            url.scheme(),
            &url[Position::BeforeHost..Position::AfterPort],
            connected_account.as_deref().unwrap_or_default(),
            stripe.account_from_command,
            stripe.marks_captures,
        ));
        let rate_limit = settings.rate_limit.unwrap_or(CALLS_PER_SECOND);
        let pace = Rc::new(Pace::new(Some(rate_limit)));
        Ok(Self {
            endpoint: Endpoint::new(&url, settings, &pace)?,
            pace,
            base_path: base_path.into(),
            authorization,
            connected_account,
            account_from_command: stripe.account_from_command,
            identity: u64::from_be_bytes(std::array::from_fn(|index| digest[index])),
        })
    }

    /// The connected account that a command's `account` runs on. `None` is the key's own.
    pub fn account_for<'a>(&'a self, command_account: &'a str) -> Option<&'a str> {
        if self.account_from_command && command_account.starts_with("acct_") {
            return Some(command_account);
        }
        self.connected_account.as_deref()
    }

    /// Waits for the rate limit, then reads a path such as `/v1/refunds`.
    pub async fn get<T: DeserializeOwned>(
        &self,
        account: Option<&str>,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<T, Unanswered> {
        let _place = self.pace.join_line().await;
        self.pace.take_turn().await;
        self.get_at_once(Target { account, path }, query).await
    }

    pub(super) async fn get_at_once<T: DeserializeOwned>(
        &self,
        target: Target<'_>,
        query: &[(&str, &str)],
    ) -> Result<T, Unanswered> {
        let passing = |cause| Unanswered {
            cause,
            may_pass: true,
            retry_after: None,
        };
        let response = self.fetch(target, query).await.map_err(passing)?;
        if !response.status.is_success() {
            return Err(Unanswered {
                cause: Complaint::of(&response).describe(response.status),
                may_pass: response.status == 429 || response.status.is_server_error(),
                retry_after: response.retry_after,
            });
        }
        // serde's errors quote the body.
        serde_json::from_slice(&response.body.map_err(passing)?).map_err(|_| Unanswered {
            may_pass: false,
            ..passing("Stripe's answer is not what was asked for".into())
        })
    }

    pub(super) async fn fetch(
        &self,
        target: Target<'_>,
        query: &[(&str, &str)],
    ) -> Result<Response, String> {
        let mut path = target.path.to_owned();
        if !query.is_empty() {
            path.push('?');
            let start = path.len();
            form_urlencoded::Serializer::for_suffix(&mut path, start).extend_pairs(query);
        }
        let path = &path;
        let get = self.request(Method::GET, Target { path, ..target }, Bytes::new())?;
        self.endpoint.fetch(get).await
    }

    pub(super) async fn post(
        &self,
        target: Target<'_>,
        key: KeyId,
        form: Bytes,
        may_send: &dyn Fn() -> bool,
    ) -> Result<Response, Failure> {
        let post = self.request(Method::POST, target, form);
        let mut post = post.map_err(Failure::NotRun)?;
        let form_type = const { HeaderValue::from_static("application/x-www-form-urlencoded") };
        post.headers_mut().insert(CONTENT_TYPE, form_type);
        let key = key.to_string().try_into().expect("a UUID is ASCII");
        post.headers_mut().insert(IDEMPOTENCY_KEY, key);
        self.endpoint.exchange(&mut post, may_send).await
    }

    fn request(&self, method: Method, target: Target<'_>, body: Bytes) -> Result<Outgoing, String> {
        let path = [&self.base_path, target.path].concat().try_into();
        let path = path.map_err(|_| "the path cannot be sent")?;
        let mut request = self.endpoint.request(method, Some(path), body);
        let headers = request.headers_mut();
        headers.insert(AUTHORIZATION, self.authorization.clone());
        headers.insert(VERSION, const { HeaderValue::from_static(API_VERSION) });
        if let Some(account) = target.account {
            let account = account.try_into();
            headers.insert(ACCOUNT, account.map_err(|_| "the account cannot be sent")?);
        }
        Ok(request)
    }
}
