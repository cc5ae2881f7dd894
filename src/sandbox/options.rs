//! How a sandbox is set up.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use smart_default::SmartDefault;

#[derive(Clone, SmartDefault)]
pub struct Options {
    /// By default, a free port on loopback.
    #[default(SocketAddr::from(([127, 0, 0, 1], 0)))]
    pub listen: SocketAddr,
    /// Appended to. Without a file, the ledger is kept in memory.
    pub ledger: Option<PathBuf>,
    /// Passes between every booking and its answer.
    pub latency: Duration,
    /// For this long a key that was booked gets its answer again, or 409 while its first call runs.
    /// A [`super::Behaviour`] that books nothing comes first, as a proxy's failure would.
    pub deduplicates_for: Option<Duration>,
    /// A connection is closed without notice when it has been idle this long.
    pub idle_timeout: Option<Duration>,
    /// Keep every POST in [`super::State::calls`].
    pub record_calls: bool,
    pub tls: Option<Tls>,
    /// How many calls one HTTP/2 connection may carry at once.
    #[default(4096)]
    pub max_streams: u32,
}

/// Both files are PEM.
#[derive(Clone)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub offers_http2: bool,
}
