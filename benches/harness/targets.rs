//! What payonce aims at, each against the best rival on that line.

use crate::cases::CONCURRENCY;
use crate::contestant::{MAPPED, PAYONCE};
use crate::standings::{Entry, Standings};

/// On our figure over the rival's.
#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

pub struct Target {
    pub line: String,
    pub ours: f64,
    pub rival: String,
    pub theirs: f64,
    pub bound: Bound,
}

impl Target {
    pub fn ratio(&self) -> f64 {
        self.ours / self.theirs
    }
}

/// Leaves out the lines whose case or contestants did not run.
pub fn against_peers(all: &[Standings]) -> Vec<Target> {
    let case = |name: &str| all.iter().find(|standings| standings.case.name == name);
    let at_most = |name, line: &str, ratio, figure: fn(&Entry) -> f64| {
        against_the_best(case(name)?, line.into(), Bound::AtMost(ratio), figure)
    };
    let targets = [
        case("base").and_then(throughput),
        case("no-duplicates").and_then(throughput),
        case("all-duplicates").and_then(throughput),
        case("slow-gateway").and_then(against_the_limit),
        at_most("base", "Worker CPU for each command, µs", 0.5, |entry| {
            entry.median(|run| run.cpu_us[0])
        }),
        at_most("base", "Peak memory, MiB", 0.5, |entry| {
            entry.median(|run| run.peak_mib)
        }),
        at_most("base", "Redis bytes for a final key", 0.5, |entry| {
            entry.redis_bytes
        }),
        at_most("latency", "p99 at a fixed rate, ms", 1.0, |entry| {
            entry.median(|run| run.p99_ms)
        }),
    ];
    targets.into_iter().flatten().collect()
}

pub fn throughput(standings: &Standings) -> Option<Target> {
    let line = format!("{}, commands/s", standings.case.title);
    against_the_best(standings, line, Bound::AtLeast(2.0), |entry| {
        entry.median(|run| run.per_second)
    })
}

pub fn against_no_mapping(standings: &Standings) -> Option<Target> {
    let per_second = |name| {
        let entry = standings
            .entries
            .iter()
            .find(|it| it.contestant.name == name);
        Some(entry?.median(|run| run.per_second))
    };
    let target = Target {
        line: format!("Mapped, {}, commands/s", standings.case.name),
        ours: per_second(MAPPED)?,
        rival: PAYONCE.into(),
        theirs: per_second(PAYONCE)?,
        bound: Bound::AtLeast(0.8),
    };
    standings.case.fixed_rate.is_none().then_some(target)
}

fn ours(standings: &Standings) -> Option<&Entry> {
    (standings.entries.iter()).find(|entry| !entry.contestant.is_peer)
}

fn against_the_best(
    standings: &Standings,
    line: String,
    bound: Bound,
    figure: fn(&Entry) -> f64,
) -> Option<Target> {
    let peers = standings.entries.iter();
    let peers = peers.filter(|entry| entry.contestant.is_peer);
    let order = |one: &&Entry, other: &&Entry| figure(one).total_cmp(&figure(other));
    let best = match bound {
        Bound::AtLeast(_) => peers.max_by(order),
        Bound::AtMost(_) => peers.min_by(order),
    }?;
    Some(Target {
        line,
        ours: figure(ours(standings)?),
        rival: best.contestant.name.clone(),
        theirs: figure(best),
        bound,
    })
}

fn against_the_limit(standings: &Standings) -> Option<Target> {
    Some(Target {
        line: format!("{}, calls/s", standings.case.title),
        ours: ours(standings)?.median(|run| run.calls_per_second),
        rival: "the limit".into(),
        theirs: CONCURRENCY as f64 / standings.case.setup.gateway_latency.as_secs_f64(),
        bound: Bound::AtLeast(0.95),
    })
}

pub fn print(targets: &[Target]) {
    if !targets.is_empty() {
        println!(
            "\n{:<32} {:>10} {:>10} {:<16} ratio  target",
            "", "payonce", "best", "rival"
        );
    }
    for target in targets {
        let ratio = target.ratio();
        let (bound, is_met) = match target.bound {
            Bound::AtLeast(least) => (format!("at least {least}"), ratio >= least),
            Bound::AtMost(most) => (format!("at most {most}"), ratio <= most),
        };
        let decimals = usize::from(target.theirs < 1000.0);
        println!(
            "{:<32} {:>10.decimals$} {:>10.decimals$} {:<16} {ratio:>5.2}  {bound:<14} {}",
            target.line,
            target.ours,
            target.theirs,
            target.rival,
            if is_met { "met" } else { "missed" }
        );
    }
}
