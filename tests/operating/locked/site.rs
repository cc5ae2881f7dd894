//! One installation on the locked servers, set up from the output of `init --print`.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use payonce::sandbox::Options;

use super::servers::{PASSWORD, Servers};
use crate::support::process::Process;
use crate::support::record::ACCOUNT;
use crate::support::stack::{Settings, Stack};

pub const TOKEN: &str = "6f1d0c5b9e2a47d38c41b7e09a5f2d63";

/// Each takes its secrets from another kind of place.
#[derive(Clone, Copy)]
pub enum Login {
    Certificate,
    Plain,
    Scram,
}

pub struct Site<'a> {
    pub servers: &'a Servers,
    pub stack: Stack,
}

impl<'a> Site<'a> {
    /// `edit` may take rights out of the plan.
    pub fn new(servers: &'a Servers, edit: impl FnOnce(String) -> String) -> Self {
        let brokers = servers.broker.address();
        let stack = Stack::bare(&[("kafka.brokers", &brokers)], Options::default());
        let plan = edit(stack.succeed(&["init", "--print"]));
        // The broker applies changes in order, so the rights hold once the topics are seen.
        servers.grant(&stack.name, &plan);
        for topic in plan.split("\n\n").filter(|it| it.starts_with(&stack.name)) {
            let lines = topic.lines().filter_map(|line| line.trim().split_once('='));
            let settings: Vec<_> = lines.collect();
            let (name, partitions) = (topic.lines().next().unwrap(), settings[0].1);
            (stack.kafka).create_topic(name, partitions.parse().unwrap(), &settings[1..]);
        }
        Self { servers, stack }
    }

    /// `variables` override the environment. It logs all that might show a secret.
    pub fn spawn(
        &self,
        (user, login): (&str, Login),
        arguments: &[&str],
        variables: Settings,
    ) -> Process {
        let Self { servers, stack } = self;
        let [authority, certificate, key, password] =
            ["authority.pem", "worker.pem", "worker.key", "password"].map(|it| servers.file(it));
        let (port, properties) = match login {
            Login::Certificate => (
                servers.certificate_port,
                format!(
                    r#""security.protocol" = "ssl"
                    "ssl.certificate.location" = {certificate:?}
                    "ssl.key.pem" = {{ file = {key:?} }}"#
                ),
            ),
            Login::Plain | Login::Scram => (
                servers.sasl_port,
                format!("\"security.protocol\" = \"sasl_ssl\"\n\"sasl.username\" = {user:?}"),
            ),
        };
        let secrets: Settings = match login {
            Login::Certificate => &[("REDIS__PASSWORD__FILE", &password)],
            Login::Plain => &[
                ("KAFKA__PROPERTIES__SASL_MECHANISM", "PLAIN"),
                ("KAFKA__PROPERTIES__SASL_PASSWORD", PASSWORD),
                ("REDIS__PASSWORD", PASSWORD),
            ],
            Login::Scram => &[
                ("KAFKA__PROPERTIES__SASL_MECHANISM", "SCRAM-SHA-512"),
                ("KAFKA__PROPERTIES__SASL_PASSWORD__FILE", &password),
                ("REDIS__PASSWORD__FILE", &password),
            ],
        };
        let redis = format!(
            "rediss://{}-{user}@127.0.0.1:{}",
            stack.name, servers.redis_port
        );
        let mut payonce = Command::new(env!("CARGO_BIN_EXE_payonce"));
        let overrides = [
            ("kafka.brokers", &*format!("127.0.0.1:{port}")),
            ("kafka.properties.ssl.ca.location", &authority),
            ("kafka.properties.debug", "security,conf"),
            ("redis.url", &redis),
            ("redis.ca_file", &authority),
            ("serve.listen", "127.0.0.1:0"),
            ("serve.wait", "1m"),
            ("log.level", "trace"),
        ];
        stack.configure(&mut payonce, &overrides);

        let file = payonce.get_envs().find(|it| it.0 == "PAYONCE_CONFIG");
        let file = File::options().append(true).open(file.unwrap().1.unwrap());
        let mut file = file.unwrap();
        let tokens = format!("[{{ account = {ACCOUNT:?}, token = {TOKEN:?} }}]");
        writeln!(file, "serve.tokens = {tokens}").unwrap();
        let unquoted = [r#""socket.timeout.ms" = 5000"#, r#""check.crcs" = true"#];
        for line in properties.lines().chain(unquoted) {
            writeln!(file, "kafka.properties.{}", line.trim()).unwrap();
        }
        for (name, value) in secrets.iter().chain(variables) {
            payonce.env(format!("PAYONCE_{name}"), value);
        }
        Process::start(payonce.args(arguments))
    }

    #[track_caller]
    pub fn succeed(&self, who: (&str, Login), arguments: &[&str]) -> String {
        let mut process = self.spawn(who, arguments, &[]);
        let code = process.await_exit();
        let output = self.without_refusals(&process);
        assert_eq!(code, 0, "{arguments:?}: {output}");
        output
    }

    #[track_caller]
    pub fn without_refusals(&self, process: &Process) -> String {
        let log = self.without_secrets(process);
        let is_refusal = |line: &&str| line.to_lowercase().contains("authorization failed");
        assert_eq!(log.lines().find(is_refusal), None);
        log
    }

    #[track_caller]
    pub fn without_secrets(&self, process: &Process) -> String {
        let (log, key) = (process.log(), self.servers.file("worker.key"));
        let key = fs::read_to_string(key).unwrap();
        for secret in [PASSWORD, TOKEN, key.lines().nth(2).unwrap()] {
            assert_eq!(log.lines().find(|line| line.contains(secret)), None);
        }
        log
    }
}
