//! What a `Location` carries, so that any instance can answer it with no state of its own.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::payment::{Command, Fingerprint, Kind, Money, Subject};

pub const PREFIX: &str = "/v1/requests/";
const CHECK_BYTES: usize = 8;

/// It is no secret, and names no account: the key is looked up under the account of whoever asks.
/// Callers keep tickets, so this is a stored format.
#[derive(Serialize, Deserialize)]
pub struct Ticket {
    key: String,
    kind: Kind,
    money: Option<Money>,
    fingerprint: Fingerprint,
    created_ms: Option<u64>,
    pub arrived_ms: u64,
    /// Where each partition of the command topic ended, some time after Kafka had the command.
    pub ends: Vec<u64>,
}

impl Ticket {
    pub fn new(command: &Command, arrived_ms: u64, ends: Vec<u64>) -> Self {
        Self {
            key: command.subject.key.clone(),
            kind: command.subject.kind,
            money: command.subject.money,
            fingerprint: command.fingerprint,
            created_ms: command.created_ms,
            arrived_ms,
            ends,
        }
    }

    pub fn location(&self, account: &str) -> String {
        let mut bytes = postcard::to_vec(self).expect("writing to memory cannot fail");
        bytes.extend(check(account, &bytes));
        [PREFIX, &BASE64_URL_SAFE_NO_PAD.encode(bytes)].concat()
    }

    /// `None` if it is damaged, or was made for another account.
    pub fn read(account: &str, text: &str) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let (content, found) = bytes.split_last_chunk()?;
        (*found == check(account, content)).then(|| postcard::from_bytes(content).ok())?
    }

    /// Enough of the command to judge it and to write its reply, but not to run it.
    pub fn command(&self, account: &str) -> Command {
        let subject = Subject {
            account: account.into(),
            key: self.key.clone(),
            kind: self.kind,
            money: self.money,
        };
        Command {
            id: subject.id(),
            fingerprint: self.fingerprint,
            subject,
            body: Bytes::new(),
            reference: None,
            created_ms: self.created_ms,
            original_ms: None,
            execute_before_ms: None,
            objection: None,
        }
    }
}

fn check(account: &str, content: &[u8]) -> [u8; CHECK_BYTES] {
    let digest = Sha256::new()
        .chain_update(b"payonce ticket 1")
        .chain_update(Sha256::digest(account))
        .chain_update(content)
        .finalize();
    std::array::from_fn(|index| digest[index])
}
