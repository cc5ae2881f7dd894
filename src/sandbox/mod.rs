//! A gateway to try things on, with a ledger of its own.

mod behaviour;
mod ledger;
mod payments;
mod server;
mod stripe;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub use behaviour::{Behaviour, Call, Hold, Payment};
pub use ledger::LedgerRow;
use payments::Payments;
use server::Server;

const PAYMENTS_PATH: &str = "/payments";
const HEALTH_PATH: &str = "/health";

#[derive(Clone)]
pub struct Options {
    /// By default, a free port on loopback.
    pub listen: SocketAddr,
    /// Appended to. Without a file, the ledger is kept in memory.
    pub ledger: Option<PathBuf>,
    /// Passes between every booking and its answer.
    pub latency: Duration,
    /// For this long a key that was booked gets its answer again, or 409 while its first call runs.
    /// A [`Behaviour`] that books nothing comes first, as a proxy's failure would.
    pub deduplicates_for: Option<Duration>,
    /// A connection is closed without notice when it has been idle this long.
    pub idle_timeout: Option<Duration>,
    /// Keep every POST for [`Sandbox::calls`].
    pub record_calls: bool,
    pub tls: Option<Tls>,
    /// How many calls one HTTP/2 connection may carry at once.
    pub max_streams: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: SocketAddr::from(([127, 0, 0, 1], 0)),
            ledger: None,
            latency: Duration::ZERO,
            deduplicates_for: None,
            idle_timeout: None,
            record_calls: false,
            tls: None,
            max_streams: 4096,
        }
    }
}

/// Both files are PEM.
#[derive(Clone)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub offers_http2: bool,
}

/// Serves on a thread of its own until it is dropped.
pub struct Sandbox {
    address: SocketAddr,
    scheme: &'static str,
    payments: Arc<Payments>,
    stop: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

impl Sandbox {
    pub fn start(options: Options) -> io::Result<Self> {
        let payments = Arc::new(Payments::open(&options)?);
        let server = Server::bind(&options, payments.clone())?;
        let address = server.address()?;
        let stop = CancellationToken::new();
        let stopped = stop.clone().cancelled_owned();
        let thread = std::thread::Builder::new()
            .name("sandbox".into())
            .spawn(move || server.run_until(stopped))?;
        Ok(Self {
            address,
            scheme: options.tls.map_or("http", |_| "https"),
            payments,
            stop,
            thread: Some(thread),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("{}://{}{PAYMENTS_PATH}", self.scheme, self.address)
    }

    /// With `{key}` in it, as `gateway.lookup_url` takes it.
    pub fn lookup_url(&self) -> String {
        format!("{}/{{key}}", self.url())
    }

    pub fn health_url(&self) -> String {
        format!("{}://{}{HEALTH_PATH}", self.scheme, self.address)
    }

    /// Decides what becomes of each POST from now on, instead of [`Behaviour::by_payment_method`].
    pub fn script(&self, script: impl Fn(&Call) -> Behaviour + Send + Sync + 'static) {
        self.payments.state().script = Arc::new(script);
    }

    /// Whether the health path answers 200 or 503.
    pub fn set_healthy(&self, healthy: bool) {
        self.payments.state().healthy = healthy;
    }

    /// One row for each booked operation, in order of booking, with its latest status.
    ///
    /// Panics if the ledger's file can no longer be read.
    pub fn ledger(&self) -> Vec<LedgerRow> {
        let rows = self.payments.state().ledger.rows();
        rows.expect("the sandbox's ledger is readable")
    }

    /// Every POST in order of arrival. Panics unless [`Options::record_calls`] is set, since
    /// an empty list would pass for proof that nothing was sent.
    pub fn calls(&self) -> Vec<Call> {
        let calls = self.payments.state().calls.clone();
        calls.expect("Options::record_calls is set")
    }

    /// How many connections have been accepted.
    pub fn connections(&self) -> u64 {
        self.payments.state().connections
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.stop.cancel();
        if let Some(thread) = self.thread.take() {
            // A panic there has been printed already.
            let _ = thread.join();
        }
    }
}
