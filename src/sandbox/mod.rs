//! A gateway to try things on, with a ledger of its own.

mod behaviour;
mod ledger;
mod options;
mod payments;
mod server;
mod stripe;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, MutexGuard};
use std::thread::JoinHandle;

use tokio_util::sync::CancellationToken;

pub use behaviour::{Behaviour, Call, Ending, Hold, Payment, Wait};
pub use ledger::LedgerRow;
pub use options::{Options, Tls};
use payments::Payments;
pub use payments::State;
use server::PAYMENTS_PATH;

/// Serves on a thread of its own until it is dropped.
pub struct Sandbox {
    address: SocketAddr,
    payments: Arc<Payments>,
    stop: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

impl Sandbox {
    pub fn start(options: Options) -> io::Result<Self> {
        let payments = Arc::new(Payments::open(options)?);
        let stop = CancellationToken::new();
        let (address, thread) = server::spawn(payments.clone(), stop.clone().cancelled_owned())?;
        Ok(Self {
            address,
            payments,
            stop,
            thread: Some(thread),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        let tls = self.payments.options.tls.as_ref();
        let scheme = tls.map_or("http", |_| "https");
        format!("{scheme}://{}{PAYMENTS_PATH}", self.address)
    }

    /// With `{key}` in it, as `gateway.lookup_url` takes it.
    pub fn lookup_url(&self) -> String {
        format!("{}/{{key}}", self.url())
    }

    /// Decides what becomes of each POST from now on, instead of [`Behaviour::by_payment_method`].
    pub fn script(&self, script: impl Fn(&Call) -> Behaviour + Send + Sync + 'static) {
        self.state().script = Arc::new(script);
    }

    /// One row for each booked operation, in order of booking, with its latest status.
    ///
    /// Panics if the ledger's file can no longer be read.
    pub fn ledger(&self) -> Vec<LedgerRow> {
        let rows = self.state().ledger.rows();
        rows.expect("the sandbox's ledger is readable")
    }

    /// No call is served while this is held.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.payments.state()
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
