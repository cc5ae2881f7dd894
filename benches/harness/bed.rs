//! One contestant with its own topics, group, Redis and sandbox.

use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use tempfile::NamedTempFile;

use crate::cases::Setup;
use crate::check::Checker;
use crate::contestant::{Contestant, Site};
use crate::load::Round;
use crate::meter::{self, Run};
use crate::options::Options;
use crate::support::process::Process;
use crate::support::redis::{Flavor, Server};
use crate::support::wait;
use crate::topics::Topics;

/// Half of the shortest lease or session timeout that a contestant has.
const LONGEST_PAUSE: Duration = Duration::from_millis(4500);
/// For the reader of replies to reach Kafka.
const HEAD_START: Duration = Duration::from_millis(150);

pub struct Bed {
    pub contestant: Contestant,
    site: Site,
    pub topics: Topics,
    pub redis: Server,
    redis_process: u32,
    empty_redis_bytes: f64,
    sandbox: Process,
    pub ledger: NamedTempFile,
    pub checker: Checker,
}

impl Bed {
    pub fn new(contestant: &Contestant, setup: Setup, options: &Options) -> Self {
        let redis = Server::start(Flavor::System);
        let ledger = NamedTempFile::new().unwrap();
        let latency = humantime::format_duration(setup.gateway_latency).to_string();
        let mut sandbox = Process::start(
            Command::new(&options.sandbox)
                .args(["sandbox", "--listen", "127.0.0.1:0", "--latency", &latency])
                .arg("--ledger")
                .arg(ledger.path()),
        );
        sandbox.await_log("/payments\n");
        let site = Site {
            // As long as the default name, which begins every key in Redis.
            name: format!("b{:07x}", fastrand::u32(..1 << 28)),
            setup,
            redis_address: redis.address().to_string(),
            gateway_url: sandbox.log().trim().into(),
        };
        let topics = Topics::new(&site.name, setup.partitions);
        // payonce creates the peers' topics too, so that all have the same settings.
        let creator = if contestant.is_peer {
            &options.payonce
        } else {
            contestant
        };
        let mut init = Process::start(creator.command(&site).arg("init"));
        assert_eq!(init.await_exit(), 0);
        if contestant.is_peer {
            redis.run("FLUSHALL");
        }
        Self {
            contestant: contestant.clone(),
            site,
            topics,
            redis_process: redis.info("process_id").parse().unwrap(),
            empty_redis_bytes: data_bytes(&redis),
            redis,
            sandbox,
            checker: Checker::new(ledger.path(), setup.partitions),
            ledger,
        }
    }

    pub fn name(&self) -> &str {
        &self.site.name
    }

    pub fn command(&self) -> Command {
        self.command_of(&self.contestant)
    }

    /// Another program, on this contestant's topics and servers.
    pub fn command_of(&self, contestant: &Contestant) -> Command {
        contestant.command(&self.site)
    }

    pub fn start(&self) -> Process {
        let mut worker = self.contestant.start(&self.site);
        self.contestant.await_partitions(&mut worker, &self.site);
        worker
    }

    pub fn stop(&mut self, mut worker: Process) {
        worker.signal(Signal::SIGTERM);
        wait::until("the worker to stop", || !worker.is_running());
        self.checker.check_that_nothing_followed(&self.topics);
    }

    pub fn redis_bytes_for_each_key(&self) -> f64 {
        (data_bytes(&self.redis) - self.empty_redis_bytes) / self.checker.keys() as f64
    }

    pub fn await_replies(&self, round: &Round) {
        let before = self.checker.deliveries();
        let after = before + round.commands.len() as u64;
        self.topics.await_count(&self.topics.replies, before, after);
    }

    /// Pauses the worker while the round is published, and times it from then to the last reply.
    pub fn backlog(&mut self, worker: &mut Process, round: &Round, bystanders: &[u32]) -> Run {
        worker.signal(Signal::SIGSTOP);
        let paused = Instant::now();
        self.topics.publish(&round.commands);
        let pause = paused.elapsed();
        assert!(pause < LONGEST_PAUSE, "a pause of {pause:?} risks leases");

        let meter = self.meter(worker, bystanders);
        worker.signal(Signal::SIGCONT);
        self.await_replies(round);
        let run = meter.finish(round);
        self.checker.check(round, &self.topics);
        run
    }

    /// Latency counts from the planned send, so a stall of the sender hides nothing.
    pub fn steady(
        &mut self,
        worker: &Process,
        round: &Round,
        per_second: u32,
        bystanders: &[u32],
    ) -> Run {
        let meter = self.meter(worker, bystanders);
        let began = Instant::now() + HEAD_START;
        let planned = |place: usize| began + Duration::from_secs(place as u64) / per_second;
        let arrivals = std::thread::scope(|scope| {
            scope.spawn(|| self.topics.publish_on_time(&round.commands, planned));
            self.checker.check(round, &self.topics)
        });
        let run = meter.finish(round);
        let latencies = arrivals.into_iter().enumerate();
        run.with_latencies(latencies.map(|(place, arrival)| arrival - planned(place)))
    }

    fn meter(&self, worker: &Process, bystanders: &[u32]) -> meter::Meter {
        meter::Meter::start(
            worker.id(),
            self.redis_process,
            self.sandbox.id(),
            bystanders,
        )
    }
}

/// Without the buffers of connections.
fn data_bytes(redis: &Server) -> f64 {
    let bytes = |field| redis.info(field).parse::<f64>().unwrap();
    bytes("used_memory") - bytes("mem_clients_normal")
}
