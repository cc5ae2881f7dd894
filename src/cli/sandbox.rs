//! `payonce sandbox`: serves a gateway to try things on.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use humantime::parse_duration;

use super::output::{Exit, Stdout};
use crate::config::Misconfigured;
use crate::sandbox::{Behaviour, Call, Options, Sandbox, Tls};

#[derive(clap::Args)]
#[command(
    after_help = "Every payment succeeds, but for these values of payment_method:
  pm_declined  is declined
  pm_timeout   is booked and never answered
  pm_error     is booked and answered with 500
  pm_pending   is pending, and succeeds after 5 seconds"
)]
pub struct Arguments {
    /// Where to listen. Payments go to the path /payments
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8900")]
    listen: SocketAddr,
    /// The JSON Lines file that every booking is appended to
    #[arg(long, value_name = "FILE", default_value = "ledger.jsonl")]
    ledger: PathBuf,
    /// How long each answer takes, such as 200ms
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_duration)]
    latency: Duration,
    /// Book a repeated key only once within this time. By default every call is booked
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    deduplicates_for: Option<Duration>,
    /// Close connections that have been idle this long
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    idle_timeout: Option<Duration>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_certificate: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_certificate")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    faults: Faults,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Faults, each a share of calls from 0 to 1")]
struct Faults {
    /// Declined
    #[arg(long, value_name = "SHARE", default_value_t = 0.0)]
    decline_rate: f64,
    /// Booked, then answered with 500
    #[arg(long, value_name = "SHARE", default_value_t = 0.0)]
    error_rate: f64,
    /// Booked, and never answered
    #[arg(long, value_name = "SHARE", default_value_t = 0.0)]
    timeout_rate: f64,
    /// Booked, then the connection is reset
    #[arg(long, value_name = "SHARE", default_value_t = 0.0)]
    reset_rate: f64,
    /// Not booked, and answered with 429
    #[arg(long, value_name = "SHARE", default_value_t = 0.0)]
    throttle_rate: f64,
    /// The same seed gives the same faults to calls in the same order
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl Faults {
    fn script(self) -> Result<impl Fn(&Call) -> Behaviour, Misconfigured> {
        let faults = [
            (self.decline_rate, Behaviour::decline()),
            (self.error_rate, Behaviour::succeed().server_error()),
            (self.timeout_rate, Behaviour::succeed().never_answer()),
            (self.reset_rate, Behaviour::succeed().reset()),
            (self.throttle_rate, Behaviour::refuse(429)),
        ];
        let rates = || faults.iter().map(|(rate, _)| *rate);
        if !rates().all(|rate| rate >= 0.0) || rates().sum::<f64>() > 1.0 + f64::EPSILON {
            let problem = "fault rates must be from 0 to 1, and add up to at most 1";
            return Err(Misconfigured(problem.into()));
        }
        let random = Mutex::new(fastrand::Rng::with_seed(self.seed));
        Ok(move |call: &Call| {
            let mut draw = random.lock().unwrap_or_else(PoisonError::into_inner).f64();
            for (rate, fault) in &faults {
                if draw < *rate {
                    return fault.clone();
                }
                draw -= rate;
            }
            Behaviour::by_payment_method(call)
        })
    }
}

pub async fn execute(arguments: Arguments) -> anyhow::Result<Exit> {
    let stopped = super::options::stop_signal()?;
    let script = arguments.faults.script()?;
    let tls = arguments.tls_certificate.zip(arguments.tls_key);
    let sandbox = Sandbox::start(Options {
        listen: arguments.listen,
        ledger: Some(arguments.ledger),
        latency: arguments.latency,
        deduplicates_for: arguments.deduplicates_for,
        idle_timeout: arguments.idle_timeout,
        tls: tls.map(|(certificate, key)| Tls {
            certificate,
            key,
            offers_http2: true,
        }),
        ..Options::default()
    })?;
    sandbox.script(script);
    Stdout::line(sandbox.url())?;
    stopped.await;
    Ok(Exit::Fine)
}
