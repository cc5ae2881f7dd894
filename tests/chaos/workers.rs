//! Three workers, which are killed, frozen, stopped and replaced.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use rdkafka::consumer::BaseConsumer;
use serde_json::Value;

use crate::schedule::{Target, Turn};
use crate::supervisor::keep_log;
use crate::support::kafka::{self, Cluster};
use crate::support::process::Process;
use crate::support::{admin, wait};

pub const COUNT: usize = 3;
pub const TODAY: &str = env!("CARGO_BIN_EXE_payonce");
const SETTINGS_FILE: &str = "payonce.toml";

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    FreezePastLease,
    Terminate,
}

/// All else is left at its default.
pub struct Settings<'a> {
    pub name: &'a str,
    pub brokers: &'a str,
    pub redis_url: &'a str,
    pub gateway_url: &'a str,
    pub deduplicates_for: Option<Duration>,
}

impl Settings<'_> {
    fn to_toml(&self) -> String {
        let window = (self.deduplicates_for)
            .map(|window| format!("gateway.deduplicates_for = '{}s'\n", window.as_secs()));
        format!(
            "name = '{}'\nkafka.brokers = '{}'\nredis.url = '{}'\ngateway.url = '{}'\n\
             gateway.timeout = '5s'\nadmin.listen = '127.0.0.1:0'\nlog.format = 'json'\n{}",
            self.name,
            self.brokers,
            self.redis_url,
            self.gateway_url,
            window.unwrap_or_default()
        )
    }
}

pub struct Workers {
    /// As the workers read them.
    pub settings: payonce::config::Settings,
    pub kills_ms: Vec<u64>,
    /// What each command and each new worker runs.
    pub program: PathBuf,
    folder: PathBuf,
    pub processes: Vec<Process>,
    starts: usize,
    group: BaseConsumer,
}

impl Workers {
    pub fn start(folder: &Path, settings: &Settings, program: &Path) -> Self {
        let file = folder.join(SETTINGS_FILE);
        std::fs::write(&file, settings.to_toml()).unwrap();
        let mut workers = Self {
            settings: payonce::config::Settings::load(Some(&file)).unwrap(),
            kills_ms: Vec::new(),
            program: program.into(),
            folder: folder.into(),
            processes: Vec::new(),
            starts: 0,
            group: Cluster::new(settings.brokers).consumer(settings.name),
        };
        workers.succeed(&["init"]).unwrap();
        workers.processes = (0..COUNT).map(|slot| workers.launch(slot)).collect();
        workers.await_balance();
        workers
    }

    pub fn await_balance(&self) {
        let total = self.settings.kafka.partitions as usize;
        wait::until("the workers to share the partitions", || {
            let held = Vec::from_iter(self.processes.iter().map(Process::partitions));
            held.iter().sum::<usize>() == total && held.iter().all(|count| *count >= total / COUNT)
        });
    }

    pub fn await_reply_from(&self, slot: usize) {
        wait::until(&format!("a reply from worker {slot}"), || {
            admin::total(&self.processes[slot], "payonce_replies_total") > 0.0
        });
    }

    pub fn partitions_of(&self, slot: usize) -> Vec<u32> {
        let count = |message, partition: u32| {
            let events = self.processes[slot].events(message).into_iter();
            events
                .filter(|event| event["partition"] == partition)
                .count()
        };
        (0..self.settings.kafka.partitions)
            .filter(|&it| count("partition assigned", it) > count("partition released", it))
            .collect()
    }

    /// As the kernel sees it.
    pub fn runs(&self, slot: usize, program: &Path) -> bool {
        let running = format!("/proc/{}/exe", self.processes[slot].id());
        std::fs::read_link(running).unwrap() == program.canonicalize().unwrap()
    }

    /// Runs a command to its end, and returns all that it printed.
    pub fn succeed(&self, arguments: &[&str]) -> Result<String> {
        let mut command = self.spawn(arguments);
        let (code, output) = (command.await_exit(), command.log());
        ensure!(code == 0, "payonce {arguments:?}: {output}");
        Ok(output)
    }

    /// What `payonce list` shows, or why it shows nothing.
    pub fn list(&self) -> Result<Vec<Value>> {
        let output = self.succeed(&["list", "--json"])?;
        // Its log lines come before the report.
        let values = serde_json::Deserializer::from_str(&output).into_iter::<Value>();
        let mut reports = values.map_while(Result::ok);
        (reports.find_map(|report| report["keys"].as_array().cloned()))
            .with_context(|| format!("payonce list printed no keys: {output}"))
    }

    pub fn assert_running(&mut self) {
        for (slot, worker) in self.processes.iter_mut().enumerate() {
            assert!(worker.is_running(), "worker {slot} stopped by itself");
        }
    }

    pub fn stop(&mut self) {
        self.processes.iter_mut().for_each(Process::stop);
    }

    /// The committed offset in each partition of the command topic that has one.
    pub fn commits(&self) -> Option<Vec<(u32, u64)>> {
        let topic = format!("{}.commands", self.settings.name);
        kafka::commits(&self.group, &topic, self.settings.kafka.partitions)
    }

    fn spawn(&self, arguments: &[&str]) -> Process {
        let mut payonce = Command::new(&self.program);
        payonce.env("PAYONCE_CONFIG", self.folder.join(SETTINGS_FILE));
        Process::start(payonce.args(arguments))
    }

    pub fn launch(&mut self, slot: usize) -> Process {
        let process = self.spawn(&["run"]);
        self.starts += 1;
        let name = format!("worker-{slot}-start-{}", self.starts);
        keep_log(&process, &self.folder, &name);
        process
    }

    /// Waits until every partition has moved on, so that no parked key can be blamed on two kills.
    fn await_recovery(&self, turn: &Turn) -> Option<()> {
        let stuck = turn.await_some(|| self.commits())?;
        let have_moved = |now: &Vec<_>| now.iter().all(|commit| !stuck.contains(commit));
        turn.await_some(|| self.commits().filter(have_moved).map(drop))
    }
}

impl Target for Workers {
    type Fault = Fault;
    const NAME: &str = "workers";
    const DECK: &[Fault] = &[
        Fault::Kill,
        Fault::Kill,
        Fault::FreezePastLease,
        Fault::Terminate,
        Fault::Terminate,
    ];
    const GAP_MS: Range<u64> = 2000..6000;

    fn inject(&mut self, fault: Fault, turn: &mut Turn) -> Option<String> {
        self.assert_running();
        let slot = turn.random.usize(..COUNT);
        let victim = &mut self.processes[slot];
        let held = turn.await_some(|| Some(victim.partitions()).filter(|held| *held > 0))?;
        let proof = format!("worker {slot} had {held} partitions");
        match fault {
            Fault::Kill => {
                victim.kill();
                self.kills_ms.push(wait::now_ms());
                turn.pause(1000..3000);
                self.processes[slot] = self.launch(slot);
                self.await_recovery(turn);
            }
            Fault::FreezePastLease => {
                victim.signal(Signal::SIGSTOP);
                std::thread::sleep(self.settings.keys.lease);
                turn.pause(500..4000);
                let status = std::fs::read_to_string(format!("/proc/{}/status", victim.id()));
                victim.signal(Signal::SIGCONT);
                return status.unwrap().contains("T (stopped)").then_some(proof);
            }
            Fault::Terminate => {
                victim.signal(Signal::SIGTERM);
                // It exits with 1 if other faults keep it from draining in time.
                let code = victim.await_exit();
                assert!(code <= 1, "worker {slot} exited with {code} on SIGTERM");
                self.processes[slot] = self.launch(slot);
                return Some(format!("{proof}, and exited with {code}"));
            }
        }
        Some(proof)
    }
}
