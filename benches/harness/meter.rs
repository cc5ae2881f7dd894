//! Figures, and how they are read from the kernel.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::load::Round;

/// One contestant at one round.
#[derive(Clone, Copy, Default)]
pub struct Run {
    pub per_second: f64,
    pub calls_per_second: f64,
    /// For each command: the worker, Redis, Kafka and the gateway.
    pub cpu_us: [f64; 4],
    /// The share of the machine that the harness and the waiting contestants took.
    pub bystanders_percent: f64,
    pub peak_mib: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

impl Run {
    pub fn with_latencies(self, latencies: impl Iterator<Item = Duration>) -> Self {
        let mut latencies = Vec::from_iter(latencies);
        latencies.sort_unstable();
        let milliseconds =
            |percent: usize| latencies[latencies.len() * percent / 100].as_secs_f64() * 1e3;
        Self {
            p50_ms: milliseconds(50),
            p99_ms: milliseconds(99),
            ..self
        }
    }
}

pub struct Meter {
    worker: u32,
    /// The four of [`Run::cpu_us`], then the bystanders, each with its CPU time at the start.
    processes: Vec<(Option<u32>, f64)>,
    began: Instant,
}

impl Meter {
    pub fn start(worker: u32, redis: u32, gateway: u32, bystanders: &[u32]) -> Self {
        // Resets the peak of resident memory to what is resident now.
        std::fs::write(format!("/proc/{worker}/clear_refs"), "5").unwrap();
        let processes = [Some(worker), Some(redis), kafka_process(), Some(gateway)]
            .into_iter()
            .chain([Some(std::process::id())])
            .chain(bystanders.iter().copied().map(Some));
        Self {
            worker,
            processes: processes.map(|id| (id, cpu_us(id))).collect(),
            began: Instant::now(),
        }
    }

    pub fn finish(self, round: &Round) -> Run {
        let seconds = self.began.elapsed().as_secs_f64();
        let used = self.processes.iter();
        let used_us = Vec::from_iter(used.map(|(id, before_us)| cpu_us(*id) - before_us));
        let commands = round.commands.len() as f64;
        let machine_us = seconds * 1e6 * cores();
        Run {
            per_second: commands / seconds,
            calls_per_second: round.new.len() as f64 / seconds,
            cpu_us: std::array::from_fn(|index| used_us[index] / commands),
            bystanders_percent: 100.0 * used_us[4..].iter().sum::<f64>() / machine_us,
            peak_mib: peak_mib(self.worker).expect("the worker runs"),
            ..Run::default()
        }
    }
}

/// Lets the workers and Kafka finish what a run left them with, such as compiling or collecting garbage.
pub fn await_quiet(workers: &[u32]) {
    const LOOK: Duration = Duration::from_millis(40);
    const MOST_LOOKS: usize = 50;
    const QUIET_SHARE_OF_A_CORE: f64 = 0.2;
    let processes = || workers.iter().copied().chain(kafka_process());
    let total_us = || processes().map(Some).map(cpu_us).sum::<f64>();
    for _ in 0..MOST_LOOKS {
        let before_us = total_us();
        std::thread::sleep(LOOK);
        if total_us() - before_us < QUIET_SHARE_OF_A_CORE * LOOK.as_micros() as f64 {
            return;
        }
    }
}

pub struct Spread {
    pub median: f64,
    least: f64,
    most: f64,
}

impl Spread {
    pub fn of(figures: impl IntoIterator<Item = f64>) -> Self {
        let mut figures = Vec::from_iter(figures);
        figures.sort_by(f64::total_cmp);
        let last = figures.len() - 1;
        Self {
            median: figures[last / 2].midpoint(figures[last.div_ceil(2)]),
            least: figures[0],
            most: figures[last],
        }
    }

    pub fn range(&self) -> [f64; 2] {
        [self.least, self.most]
    }

    pub fn text(&self, decimals: usize) -> String {
        let [median, least, most] = [self.median, self.least, self.most];
        format!("{median:.decimals$} ({least:.decimals$}-{most:.decimals$})")
    }
}

pub fn cores() -> f64 {
    std::thread::available_parallelism().unwrap().get() as f64
}

/// User and system time of all threads, from the process's CPU clock.
/// Not a number for a process that is not on this machine.
fn cpu_us(process: Option<u32>) -> f64 {
    let Some(process) = process else {
        return f64::NAN;
    };
    let mut clock = 0;
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: each call writes only to the variable that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(process as libc::pid_t, &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0
    };
    assert!(is_read, "process {process} has ended");
    time.tv_sec as f64 * 1e6 + time.tv_nsec as f64 / 1e3
}

/// `None` once the process has ended.
pub fn peak_mib(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(peak.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0)
}

/// Runs a program that must succeed, and discards its output. Returns its seconds and peak MiB.
pub fn run_to_the_end(command: &mut Command) -> (f64, f64) {
    let began = Instant::now();
    let child = command.stdout(Stdio::null()).spawn();
    let mut child = child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    // The kernel's own figure for an ended child starts from its parent's peak.
    let mut last_mib = 0.0;
    while let Some(mib) = peak_mib(child.id()) {
        last_mib = mib;
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success(), "{command:?} failed");
    (began.elapsed().as_secs_f64(), last_mib)
}

/// The broker that `make up` started.
fn kafka_process() -> Option<u32> {
    if std::env::var_os("KAFKA_BROKERS").is_some() {
        return None;
    }
    let cache = std::env::var_os("XDG_CACHE_HOME")
        .map(Into::into)
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))?;
    std::fs::read_to_string(cache.join("payonce/servers/kafka/pid"))
        .ok()?
        .trim()
        .parse()
        .ok()
}
