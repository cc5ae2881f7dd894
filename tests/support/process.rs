//! A child process with its output in files. It is killed when dropped.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait;

pub struct Process {
    child: Child,
    output: NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(output.as_file().try_clone().unwrap())
            .stderr(output.as_file().try_clone().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { child, output }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Standard output and standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.output.path()).unwrap()).into_owned()
    }

    /// The JSON log lines with this message.
    pub fn events(&self, message: &str) -> Vec<Value> {
        let log = self.log();
        let events = log.lines().filter_map(|line| line.parse::<Value>().ok());
        events.filter(|event| event["message"] == message).collect()
    }

    pub fn first_event(&self, message: &str) -> Option<Value> {
        let lines = BufReader::new(self.output.reopen().unwrap()).lines();
        let mut events =
            (lines.map_while(Result::ok)).filter_map(|line| line.parse::<Value>().ok());
        events.find(|event| event["message"] == message)
    }

    /// The number of partitions that this worker holds.
    pub fn partitions(&self) -> usize {
        let released = self.events("partition released").len();
        self.events("partition assigned").len() - released
    }

    #[track_caller]
    pub fn await_log(&mut self, text: &str) {
        wait::until(&format!("`{text}` in the log"), || {
            let was_running = self.is_running();
            let found = self.log().contains(text);
            assert!(found || was_running, "it exited without logging `{text}`");
            found
        });
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "it exited before {signal}");
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    #[track_caller]
    pub fn await_exit(&mut self) -> i32 {
        let status = wait::for_some("the process to exit", || self.child.try_wait().unwrap());
        status.code().unwrap_or_else(|| panic!("ended by {status}"))
    }

    /// Sends SIGTERM, and expects a clean exit.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::SIGTERM);
        assert_eq!(self.await_exit(), 0);
    }

    pub fn kill(&mut self) {
        self.signal(Signal::SIGKILL);
        self.child.wait().unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let status = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(40)..].join("\n");
            eprintln!("--- process {} ({status:?})\n{tail}", self.child.id());
        }
    }
}
