//! The HTTP front door.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use smart_default::SmartDefault;

use super::{Misconfigured, Secret};

#[derive(Clone, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServeSettings {
    #[default(SocketAddr::from(([127, 0, 0, 1], 8080)))]
    pub listen: SocketAddr,
    #[serde(deserialize_with = "tokens")]
    pub tokens: Vec<AccountToken>,
    /// How long a request waits for its reply.
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(25))]
    pub wait: Duration,
    #[default(16_384)]
    pub max_waiting: usize,
    /// In bytes.
    #[default(256 << 10)]
    pub max_body: usize,
    /// For the TLS handshake, for the headers and for the body, each.
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(10))]
    pub header_timeout: Duration,
    pub tls_certificate: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AccountToken {
    pub account: String,
    pub token: Secret,
}

impl ServeSettings {
    pub fn check(&self) -> Result<(), Misconfigured> {
        let hour = Duration::from_hours(1);
        let problem = if self.tokens.is_empty() {
            "serve.tokens is empty: give each account a token, as in \
             tokens = [{ account = \"shop-7\", token = \"...\" }]"
        } else if self.wait > hour {
            "serve.wait must be at most 1h"
        } else if self.header_timeout.is_zero() || self.header_timeout > hour {
            "serve.header_timeout must be more than zero, and at most 1h"
        } else if !(1..=1_000_000).contains(&self.max_waiting) {
            "serve.max_waiting must be between 1 and 1000000"
        } else if !(1..=4 << 20).contains(&self.max_body) {
            "serve.max_body must be between 1 and 4194304 bytes"
        } else if self.tls_certificate.is_some() != self.tls_key.is_some() {
            "serve.tls_certificate and serve.tls_key need each other"
        } else {
            return Ok(());
        };
        Err(Misconfigured(problem.into()))
    }
}

/// The environment has no lists, so `account=token,account=token` does too. No error quotes a value.
fn tokens<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<AccountToken>, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "expected a list of { account = \"...\", token = \"...\" }"
    )]
    enum Tokens {
        List(Vec<AccountToken>),
        Text(String),
    }
    let pair = |pair: &str| {
        let (account, token) = (pair.split_once('='))
            .filter(|(_, token)| !token.trim_matches(['=', ' ']).is_empty())
            .ok_or_else(|| D::Error::custom("expected account=token, with commas between"))?;
        Ok(AccountToken {
            account: account.trim().into(),
            token: Secret::Text(token.into()),
        })
    };
    match Tokens::deserialize(deserializer)? {
        Tokens::List(tokens) => Ok(tokens),
        Tokens::Text(text) => (text.split(',').filter(|pair| !pair.trim().is_empty()))
            .map(pair)
            .collect(),
    }
}
