//! A running `payonce serve`, and its two kinds of callers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Instant;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::{ACCOUNT, Batch, Pace};
use crate::bed::Bed;
use crate::meter::{self, Run};
use crate::support::process::Process;
use crate::support::wait::{self, PATIENCE};

const TOKEN: &str = "a-token-for-the-benchmark-and-nothing-else";
const BODY: &str = r#"{"amount":1999,"currency":"USD","payment_method":"pm_000001"}"#;

pub struct Door {
    process: Process,
    address: String,
}

impl Door {
    pub fn open(bed: &Bed) -> Self {
        let settings = format!(
            "[serve]\nlisten = '127.0.0.1:0'\nwait = '60s'\n\
             tokens = [{{ account = '{ACCOUNT}', token = '{TOKEN}' }}]"
        );
        let file = file_with(&settings);
        let mut process =
            Process::start(bed.command().args(["serve", "--config"]).arg(file.path()));
        process.await_log("listening");
        let address = wait::for_some("the front door's address", || {
            let event = process.events("listening").pop()?;
            event["address"].as_str().map(String::from)
        });
        Self { process, address }
    }

    pub fn close(mut self) {
        self.process.stop();
    }

    pub fn peak_mib(&self) -> f64 {
        meter::peak_mib(self.process.id()).expect("the front door runs")
    }

    /// wrk runs for a time, not for a number of requests, so it is interrupted after the last answer.
    pub fn drive(&self, pace: Pace) -> Batch {
        let script = file_with(include_str!("keys.lua"));
        let prefix = &uuid::Uuid::new_v4().to_string()[..24];
        let patience = PATIENCE.as_secs().to_string();
        let began = Instant::now();
        let mut wrk = Command::new("wrk")
            .args(["--threads", "1", "--connections", &pace.callers.to_string()])
            .args(["--duration", &patience, "--timeout", "10"])
            .args(["--header", &format!("Authorization: Bearer {TOKEN}")])
            .args(["--header", "Content-Type: application/json", "--script"])
            .arg(script.path())
            .arg(format!("http://{}/v1/payments", self.address))
            .args(["--", prefix, &pace.requests.to_string(), BODY])
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .expect("wrk is installed");
        let mut lines = BufReader::new(wrk.stderr.take().unwrap()).lines();
        let status = lines.next().expect("wrk reports").unwrap();
        let seconds = began.elapsed().as_secs_f64();
        kill(Pid::from_raw(wrk.id() as i32), Signal::SIGINT).unwrap();
        let p50_us = lines.last();
        wrk.wait().unwrap();
        assert_eq!(status, "200", "the status of every answer");
        let keys = (1..=pace.requests).map(|number| format!("{prefix}{number:012}"));
        Batch {
            keys: keys.collect(),
            run: Run {
                per_second: pace.requests as f64 / seconds,
                p50_ms: p50_us.unwrap().unwrap().parse::<f64>().unwrap() / 1e3,
                ..Run::default()
            },
        }
    }

    /// Sends one request on a connection of its own.
    pub fn ask(&self) -> Waiting {
        let key = uuid::Uuid::new_v4().to_string();
        let request = format!(
            "POST /v1/payments HTTP/1.1\r\nHost: {}\r\nAuthorization: Bearer {TOKEN}\r\n\
             Idempotency-Key: {key}\r\nContent-Type: application/json\r\n\
             Content-Length: {}\r\nConnection: close\r\n\r\n{BODY}",
            self.address,
            BODY.len()
        );
        let mut connection = TcpStream::connect(&self.address).unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        connection.write_all(request.as_bytes()).unwrap();
        Waiting { key, connection }
    }
}

pub struct Waiting {
    key: String,
    connection: TcpStream,
}

impl Waiting {
    /// Returns the key.
    pub fn await_receipt(mut self) -> String {
        let mut answer = String::new();
        self.connection.read_to_string(&mut answer).unwrap();
        let is_receipt = answer.starts_with("HTTP/1.1 200 ") && answer.contains(&self.key);
        assert!(is_receipt, "{} got: {answer}", self.key);
        self.key
    }
}

fn file_with(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}
