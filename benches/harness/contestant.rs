//! Who is measured, and how each is told its settings.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cases::{CONCURRENCY, Setup};
use crate::support::process::Process;
use crate::support::{self, wait};
use crate::topics;

pub const PAYONCE: &str = "payonce";
pub const MAPPED: &str = "mapped";
pub const STRIPE: &str = "stripe";

const FIELDS: [&str; 15] = [
    "idempotency_key",
    "account",
    "type",
    "amount",
    "currency",
    "payment_id",
    "destination",
    "payment_method",
    "customer",
    "description",
    "reference",
    "metadata",
    "params",
    "created_at",
    "execute_before",
];

#[derive(Clone)]
pub struct Contestant {
    pub name: String,
    pub program: PathBuf,
    pub is_peer: bool,
    argument: Option<&'static str>,
}

/// Where one contestant's topics, Redis and gateway are.
pub struct Site {
    pub name: String,
    pub setup: Setup,
    pub redis_address: String,
    pub gateway_url: String,
}

impl Contestant {
    pub fn payonce(name: String, program: PathBuf) -> Self {
        Self {
            name,
            program,
            is_peer: false,
            argument: Some("run"),
        }
    }

    /// What follows a `-` in the name is the program's argument.
    pub fn peer(name: &'static str, folder: &Path) -> Self {
        let (language, argument) = name.split_once('-').unzip();
        Self {
            name: name.into(),
            program: folder.join(language.unwrap_or(name)).join("run.sh"),
            is_peer: true,
            argument,
        }
    }

    pub fn command(&self, site: &Site) -> Command {
        let (prefix, settings) = if self.is_peer {
            ("PEER", site.peer_settings())
        } else {
            ("PAYONCE", site.payonce_settings())
        };
        let mut command = Command::new(&self.program);
        for (name, value) in settings {
            command.env(format!("{prefix}_{name}"), value);
        }
        match self.name.as_str() {
            MAPPED => map_every_field(&mut command),
            STRIPE => call_as_stripe(&mut command, site),
            _ => {}
        }
        command
    }

    pub fn start(&self, site: &Site) -> Process {
        Process::start(self.command(site).args(self.argument))
    }

    pub fn await_partitions(&self, worker: &mut Process, site: &Site) {
        wait::until("the worker to get its partitions", || {
            assert!(worker.is_running(), "{} has exited", self.name);
            if self.is_peer {
                worker.log().lines().any(|line| line == "ready")
            } else {
                worker.partitions() == site.setup.partitions as usize
            }
        });
    }
}

fn map_every_field(payonce: &mut Command) {
    payonce.env("PAYONCE_COMMANDS__AMOUNTS", "minor");
    for field in FIELDS {
        let variable = format!("PAYONCE_COMMANDS__FIELDS__{}", field.to_uppercase());
        payonce.env(variable, format!("/{field}"));
    }
}

/// The sandbox has no rate limit, and does not deduplicate.
fn call_as_stripe(payonce: &mut Command, site: &Site) {
    let settings = [
        ("KIND", "stripe"),
        ("URL", site.gateway_url.trim_end_matches("/payments")),
        ("RATE_LIMIT", "1000000"),
        ("STRIPE__API_KEY", "sk_test_sandbox"),
        ("STRIPE__RESENDS", "false"),
    ];
    payonce.envs(settings.map(|(name, value)| (format!("PAYONCE_GATEWAY__{name}"), value)));
}

impl Site {
    fn payonce_settings(&self) -> Vec<(&str, String)> {
        vec![
            ("NAME", self.name.clone()),
            ("KAFKA__BROKERS", support::kafka_brokers()),
            ("KAFKA__PARTITIONS", self.setup.partitions.to_string()),
            ("REDIS__URL", format!("redis://{}", self.redis_address)),
            ("GATEWAY__URL", self.gateway_url.clone()),
            ("GATEWAY__CONCURRENCY", CONCURRENCY.to_string()),
            ("GATEWAY__HTTP2", self.setup.http2.to_string()),
            ("ADMIN__LISTEN", "127.0.0.1:0".into()),
            ("LOG__FORMAT", "json".into()),
        ]
    }

    fn peer_settings(&self) -> Vec<(&str, String)> {
        vec![
            ("BROKERS", support::kafka_brokers()),
            ("GROUP", self.name.clone()),
            ("COMMANDS", topics::name(&self.name, "commands")),
            ("REPLIES", topics::name(&self.name, "replies")),
            ("REDIS", self.redis_address.clone()),
            ("GATEWAY_URL", self.gateway_url.clone()),
            ("CONCURRENCY", CONCURRENCY.to_string()),
            ("HTTP2", self.setup.http2.to_string()),
        ]
    }
}
