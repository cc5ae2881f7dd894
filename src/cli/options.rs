//! What several commands take from their user.

use std::io;

use clap::builder::NonEmptyStringValueParser;
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use crate::audit::Bound;
use crate::payment::json::unquoted;
use crate::payment::{KeyId, Mapping, canonical_key};

/// The journal keeps these texts, and a reply carries the payment id.
const LONGEST_TEXT_BYTES: usize = 4096;

#[derive(clap::Args, Serialize)]
pub struct NamedKey {
    /// The idempotency key
    #[arg(value_name = "KEY", value_parser = |key: &str| anyhow::Ok(canonical_key(&unquoted(key.trim()))))]
    pub idempotency_key: String,
    /// The account that the key belongs to
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub account: String,
}

impl NamedKey {
    pub fn id(&self) -> KeyId {
        KeyId::of(&self.account, &self.idempotency_key)
    }

    /// For a key that was not found, lest its payment be taken for one that never ran.
    pub fn note_misspelling(&self, mapping: &Mapping) {
        if let Err(cause) = mapping.check_spelling(&self.account, &self.idempotency_key) {
            eprintln!("note: {cause}");
        }
    }
}

#[derive(clap::Args)]
pub struct RangeArguments {
    /// The first command: `earliest`, a time (UTC if it has no zone), or offsets as in 0:120,1:80
    #[arg(long, value_name = "WHERE", default_value = "earliest")]
    pub from: Bound,
    /// Where to stop, not included: `latest`, a time, or offsets
    #[arg(long, value_name = "WHERE", default_value = "latest")]
    pub to: Bound,
}

pub fn text(text: &str) -> Result<String, String> {
    let text = text.trim();
    match text.len() {
        1..=LONGEST_TEXT_BYTES => Ok(text.into()),
        _ => Err(format!("it must have 1 to {LONGEST_TEXT_BYTES} bytes")),
    }
}

/// A container often has no USER, and there the user's number is all that is known.
pub fn user_name() -> String {
    let name = std::env::var("USER").ok().and_then(|name| text(&name).ok());
    // SAFETY: it takes no argument and cannot fail.
    name.unwrap_or_else(|| format!("uid {}", unsafe { libc::getuid() }))
}

/// Catches SIGTERM and SIGINT from now on. The future ends at the first of them. SIGHUP is ignored.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    // Its handler stays for as long as the process.
    drop(signal(SignalKind::hangup())?);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
