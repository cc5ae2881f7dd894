//! The identity of an idempotency key.

use derive_more::Display;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

/// A UUID in any spelling becomes lower case with hyphens. Any other key stays as it is.
pub fn canonical_key(key: &str) -> String {
    match Uuid::try_parse(key) {
        Ok(uuid) => String::from(&*uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer())),
        Err(_) => key.to_owned(),
    }
}

/// An account's key as a version 8 UUID. It names the key in Redis, in the journal and at the gateway.
#[derive(
    Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize,
)]
#[display("{}", Uuid::from_bytes(self.0))]
pub struct KeyId(pub [u8; 16]);

impl KeyId {
    /// Never change this hash: every stored key would look new, and be charged again.
    pub fn of(account: &str, key: &str) -> Self {
        let digest = Sha256::new()
            .chain_update(b"payonce key 1")
            .chain_update((account.len() as u32).to_be_bytes())
            .chain_update(account)
            .chain_update(key)
            .finalize();
        let head = std::array::from_fn(|index| digest[index]);
        let uuid = uuid::Builder::from_custom_bytes(head).into_uuid();
        Self(uuid.into_bytes())
    }
}

impl std::fmt::Debug for KeyId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, formatter)
    }
}
