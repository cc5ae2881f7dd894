//! The settings under `[gateway]`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use smart_default::SmartDefault;

use super::{AnswerSettings, KeyChoice, RequestSettings, Secret};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GatewayKind {
    #[default]
    Http,
    Stripe,
}

#[derive(Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GatewaySettings {
    pub kind: GatewayKind,
    pub url: Option<String>,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(30))]
    pub timeout: Duration,
    #[default(256)]
    pub concurrency: usize,
    /// Calls a second, for one worker.
    pub rate_limit: Option<f64>,
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_hours(1))]
    pub lands_within: Duration,
    #[serde(with = "humantime_serde")]
    pub deduplicates_for: Option<Duration>,
    pub lookup_url: Option<String>,
    pub health_url: Option<String>,
    /// Speak HTTP/2 without asking. Over TLS it is negotiated anyway.
    pub http2: bool,
    /// Trusted instead of the system's certificate authorities.
    pub ca_file: Option<PathBuf>,
    pub client_certificate_file: Option<PathBuf>,
    /// Not needed if the certificate's file has the key.
    pub client_key_file: Option<PathBuf>,
    /// An HTTP/1.1 connection that has been idle this long is not used again.
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_millis(500))]
    pub idle_timeout: Duration,
    pub stripe: StripeSettings,
    /// Empty for none.
    #[default("Idempotency-Key")]
    pub key_header: String,
    pub key: KeyChoice,
    /// Commands of any other account fail without a call.
    pub only_account: Option<String>,
    /// The operator's word that one key under two accounts is two keys to the gateway.
    pub scopes_keys_by_account: bool,
    pub headers: BTreeMap<String, String>,
    pub secret_headers: BTreeMap<String, Secret>,
    /// By type of command, or `default`.
    pub requests: BTreeMap<String, RequestSettings>,
    pub answers: AnswerSettings,
}

impl GatewaySettings {
    /// Whether a key in doubt may be sent again.
    pub(crate) fn takes_resends(&self) -> bool {
        match self.kind {
            GatewayKind::Stripe => self.stripe.resends,
            _ => self.deduplicates_for.is_some(),
        }
    }

    /// A setting that is given, and that another kind of gateway would ignore.
    pub fn first_for_http_only(&self) -> Option<&'static str> {
        let usual = Self::default();
        let given = [
            ("lookup_url", self.lookup_url.is_some()),
            ("health_url", self.health_url.is_some()),
            ("key_header", self.key_header != usual.key_header),
            ("key", self.key != usual.key),
            ("only_account", self.only_account.is_some()),
            ("scopes_keys_by_account", self.scopes_keys_by_account),
            ("headers", !self.headers.is_empty()),
            ("secret_headers", !self.secret_headers.is_empty()),
            ("requests", !self.requests.is_empty()),
            ("answers", self.answers != usual.answers),
        ];
        given
            .into_iter()
            .find_map(|(name, is_given)| is_given.then_some(name))
    }
}

#[derive(Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StripeSettings {
    pub api_key: Option<Secret>,
    /// Commands run on this account instead of the key's own.
    pub connected_account: Option<String>,
    /// A command whose `account` begins with `acct_` runs on that connected account.
    pub account_from_command: bool,
    /// Whether a call that ended in doubt may be sent again under its key.
    #[default(true)]
    pub resends: bool,
    /// Whether a capture leaves its key in the PaymentIntent's metadata.
    #[default(true)]
    pub marks_captures: bool,
}
