//! Real faults under load, on private servers. See docs/testing.md.

mod brokers;
mod gateway;
mod load;
mod plan;
mod schedule;
mod soak;
mod stale_end;
mod stores;
mod supervisor;
#[path = "../support/mod.rs"]
mod support;
mod upgrade;
mod verdict;
mod workers;

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use payonce::sandbox::Options;

use brokers::Brokers;
use gateway::Gateway;
use plan::Plan;
use schedule::Schedule;
use stores::Stores;
use support::stack::Stack;
use workers::Workers;

fn main() -> Result<ExitCode> {
    if std::env::args().any(|argument| argument == "soak") {
        return soak::run().map(|()| ExitCode::SUCCESS);
    }
    let plan = Plan::from_environment()?;
    match supervisor::folder_of_this_run() {
        Some(folder) => run(&plan, &folder),
        None => supervisor::supervise(&plan),
    }
}

fn run(plan: &Plan, folder: &Path) -> ! {
    println!("chaos: {plan}");
    let mut brokers = Brokers::start(folder);
    let mut stores = Stores::start();
    let sandbox = Options {
        latency: gateway::LATENCY,
        deduplicates_for: plan.deduplicates_for(),
        ..Options::default()
    };
    let stack = Stack::bare(&[("kafka.brokers", &brokers.addresses())], sandbox);
    let mut gateway = Gateway::in_front_of(&stack);
    let settings = workers::Settings {
        name: &stack.name,
        brokers: &stack.kafka.brokers,
        redis_url: &stores.url(),
        gateway_url: &gateway.url(),
        deduplicates_for: plan.deduplicates_for(),
    };
    let program = plan.release.as_deref().unwrap_or(workers::TODAY.as_ref());
    let mut workers = Workers::start(folder, &settings, program);
    if let Some(release) = &plan.release {
        supervisor::finish(upgrade::run(&stack, &mut workers, plan, release));
    }
    brokers.aim_at(&workers.settings);

    let schedule = Schedule::begin(plan, folder);
    std::thread::scope(|scope| {
        scope.spawn(|| schedule.follow(&mut workers));
        scope.spawn(|| schedule.follow(&mut brokers));
        scope.spawn(|| schedule.follow(&mut stores));
        scope.spawn(|| schedule.follow(&mut gateway));
        load::send(&stack, plan);
    });
    print!("{}", schedule.summary());

    let faults_ended = Instant::now();
    let verdict = (|| -> Result<()> {
        verdict::drain(&stack, &mut workers, plan)?;
        println!("drained in {} s", faults_ended.elapsed().as_secs());
        verdict::judge(&stack, &mut workers, plan)?;
        let (count, least) = (schedule.count(), plan.least_faults());
        ensure!(count >= least, "only {count} faults of {least} happened");
        Ok(())
    })();
    // Nothing is dropped: the supervisor ends the servers, and their files stay for a failed run.
    supervisor::finish(verdict)
}
