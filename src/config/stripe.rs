//! The settings under `[gateway.stripe]`.

use serde::Deserialize;

use super::Secret;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StripeSettings {
    pub api_key: Option<Secret>,
    /// Commands run on this account instead of the key's own.
    pub connected_account: Option<String>,
    /// A command whose `account` begins with `acct_` runs on that connected account.
    pub account_from_command: bool,
    /// Whether a call that ended in doubt may be sent again under its key.
    pub resends: bool,
    /// Whether a capture leaves its key in the PaymentIntent's metadata.
    pub marks_captures: bool,
}

impl Default for StripeSettings {
    fn default() -> Self {
        Self {
            api_key: None,
            connected_account: None,
            account_from_command: false,
            resends: true,
            marks_captures: true,
        }
    }
}
