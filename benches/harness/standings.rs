//! The results of one case, and their table.

use crate::cases::Case;
use crate::contestant::Contestant;
use crate::meter::{self, Run, Spread};

pub struct Standings {
    pub case: &'static Case,
    pub commands: usize,
    /// In each contestant's Redis by the end of the case.
    pub keys: usize,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub contestant: Contestant,
    pub runs: Vec<Run>,
    /// For each key.
    pub redis_bytes: f64,
}

impl Entry {
    pub fn spread(&self, figure: impl Fn(&Run) -> f64) -> Spread {
        Spread::of(self.runs.iter().map(figure))
    }

    pub fn median(&self, figure: impl Fn(&Run) -> f64) -> f64 {
        self.spread(figure).median
    }
}

impl Standings {
    pub fn print(&self) {
        let Case { name, title, .. } = self.case;
        println!("\n{title} ({name}): {} commands a run", self.commands);
        match self.case.fixed_rate {
            Some(per_second) => self.print_latencies(per_second),
            None => self.print_throughput(),
        }
    }

    fn print_throughput(&self) {
        println!(
            "{:<10} {:>23}  CPU µs each: worker   Redis   Kafka gateway  peak MiB  Redis B/key  bystanders",
            "", "commands/s"
        );
        for entry in &self.entries {
            let [worker, redis, kafka, gateway] =
                [0, 1, 2, 3].map(|index| entry.median(|run| run.cpu_us[index]));
            println!(
                "{:<10} {:>23} {worker:>20.2} {redis:>7.2} {kafka:>7.2} {gateway:>7.2} {:>9.1} {:>12.0} {:>10.1}%",
                entry.contestant.name,
                entry.spread(|run| run.per_second).text(0),
                entry.median(|run| run.peak_mib),
                entry.redis_bytes,
                entry.median(|run| run.bystanders_percent),
            );
        }
        let servers_us = |entry: &Entry| entry.median(|run| run.cpu_us[1..].iter().sum());
        let least_us = self.entries.iter().map(servers_us).fold(f64::NAN, f64::min);
        println!(
            "Redis holds {} keys. At {least_us:.2} µs for each command, the servers alone allow {:.0} a second",
            self.keys,
            meter::cores() * 1e6 / least_us
        );
    }

    fn print_latencies(&self, per_second: u32) {
        println!("From the planned send to the reply, at {per_second} commands a second");
        println!(
            "{:<10} {:>23} {:>23}  worker CPU µs each",
            "", "p50 ms", "p99 ms"
        );
        for entry in &self.entries {
            println!(
                "{:<10} {:>23} {:>23} {:>19.1}",
                entry.contestant.name,
                entry.spread(|run| run.p50_ms).text(2),
                entry.spread(|run| run.p99_ms).text(2),
                entry.median(|run| run.cpu_us[0]),
            );
        }
    }
}
