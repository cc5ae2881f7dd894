//! Which account a bearer token speaks for.

use http::HeaderMap;
use http::header::AUTHORIZATION;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::answer::Problem;
use crate::config::{AccountToken, Misconfigured};
use crate::payment::identifier;

/// It keeps digests, which are all of one length and give no token away.
pub struct Accounts(Vec<([u8; 32], String)>);

impl Accounts {
    pub fn new(tokens: &[AccountToken]) -> Result<Self, Misconfigured> {
        let mut accounts = Self(Vec::new());
        for (index, AccountToken { account, token }) in tokens.iter().enumerate() {
            let setting = format!("serve.tokens[{index}]");
            let account = identifier(&format!("{setting}.account"), Some(account.clone()))
                .map_err(Misconfigured)?;
            let token = token.reveal(&format!("{setting}.token"))?;
            let refuse = |problem| Err(Misconfigured(format!("{setting}.token {problem}")));
            if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return refuse("must be ASCII without spaces, and without `Bearer`");
            }
            if accounts.owner(&token).is_some() {
                return refuse("is the same as an earlier one");
            }
            accounts.0.push((Sha256::digest(token).into(), account));
        }
        Ok(accounts)
    }

    /// The account is part of the key, so repeated headers must agree on it.
    pub fn of(&self, headers: &HeaderMap) -> Result<&str, Problem> {
        let mut owners = headers.get_all(AUTHORIZATION).iter().map(|value| {
            (value.to_str().ok()?.split_once(' '))
                .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
                .and_then(|(_, token)| self.owner(token.trim_ascii()))
        });
        (owners.next().flatten())
            .filter(|first| owners.flatten().all(|other| other == *first))
            .ok_or(Problem::Unauthorized)
    }

    /// Compares with every token, each in constant time.
    fn owner(&self, token: &str) -> Option<&str> {
        let digest = Sha256::digest(token);
        self.0.iter().fold(None, |owner, (known, account)| {
            let matches = bool::from(known[..].ct_eq(&digest[..]));
            if matches { Some(account) } else { owner }
        })
    }
}
