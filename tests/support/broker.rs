//! A private Kafka broker, for tests that take it away.

use std::process::Command;

use tempfile::TempDir;

use super::process::Process;
use super::redis::free_port;

pub struct Broker {
    process: Option<Process>,
    folder: TempDir,
    ports: [u16; 2],
}

impl Broker {
    /// Picks its address, and leaves it stopped.
    pub fn stopped() -> Self {
        Self {
            process: None,
            folder: TempDir::new().unwrap(),
            ports: [free_port(), free_port()],
        }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.ports[0])
    }

    /// Starts it, with whatever data it had.
    pub fn start(&mut self) {
        self.start_with(&[]);
    }

    pub fn controller_address(&self) -> String {
        format!("127.0.0.1:{}", self.ports[1])
    }

    /// `variables` are those of `kafka.sh`.
    pub fn start_with(&mut self, variables: &[(&str, &str)]) {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/kafka.sh");
        let process = Process::start(
            Command::new(script)
                .envs(variables.iter().copied())
                .arg(self.folder.path())
                .args(self.ports.map(|port| port.to_string())),
        );
        self.process
            .insert(process)
            .await_log("Kafka Server started");
    }

    pub fn kill(&mut self) {
        self.process.take().expect("the broker runs").kill();
    }
}
