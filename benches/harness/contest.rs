//! Starts and warms every contestant once, then lets them take turns at the same rounds.

use crate::bed::Bed;
use crate::cases::{BASE, Case};
use crate::load::{Load, Round};
use crate::meter::{self, Run};
use crate::options::Options;
use crate::standings::{Entry, Standings};
use crate::support::process::Process;

struct Contest {
    // Dropped before their beds.
    workers: Vec<Process>,
    beds: Vec<Bed>,
    rounds_played: usize,
}

/// The cases share one setup.
pub fn hold(cases: &[&'static Case], options: &Options) -> Vec<Standings> {
    let setup = cases[0].setup;
    let beds = options.contestants.iter();
    let beds = Vec::from_iter(beds.map(|contestant| Bed::new(contestant, setup, options)));
    let mut contest = Contest {
        workers: beds.iter().map(Bed::start).collect(),
        beds,
        rounds_played: 0,
    };
    let mut load = Load::new(setup.partitions);
    for _ in 0..setup.warm_up_rounds {
        let commands = options.scaled(setup.warm_up_commands);
        contest.play(&load.round(BASE.shape, commands), None);
    }
    let standings = cases.iter().map(|case| {
        let standings = contest.run(case, &mut load, options);
        standings.print();
        standings
    });
    let standings = standings.collect();
    for (bed, worker) in contest.beds.iter_mut().zip(contest.workers) {
        bed.stop(worker);
    }
    standings
}

impl Contest {
    fn run(&mut self, case: &'static Case, load: &mut Load, options: &Options) -> Standings {
        let commands = options.scaled(case.commands);
        // Untimed, for the code that only this case reaches.
        self.play(&load.round(case.shape, commands / 4), case.fixed_rate);
        let rounds: Vec<_> = (0..options.runs)
            .map(|_| self.play(&load.round(case.shape, commands), case.fixed_rate))
            .collect();
        let entries = self.beds.iter().enumerate().map(|(index, bed)| Entry {
            contestant: bed.contestant.clone(),
            runs: rounds.iter().map(|runs| runs[index]).collect(),
            redis_bytes: bed.redis_bytes_for_each_key(),
        });
        Standings {
            case,
            commands,
            keys: self.beds[0].checker.keys(),
            entries: entries.collect(),
        }
    }

    /// One run for each contestant. Each round, the next one goes first.
    fn play(&mut self, round: &Round, fixed_rate: Option<u32>) -> Vec<Run> {
        let processes = Vec::from_iter(self.workers.iter().map(Process::id));
        let mut runs = vec![Run::default(); processes.len()];
        for turn in 0..processes.len() {
            let index = (self.rounds_played + turn) % processes.len();
            let (bed, worker) = (&mut self.beds[index], &mut self.workers[index]);
            let mut bystanders = processes.clone();
            bystanders.remove(index);
            meter::await_quiet(&processes);
            let _turn = Turn(bed.contestant.name.clone());
            runs[index] = match fixed_rate {
                Some(per_second) => bed.steady(worker, round, per_second, &bystanders),
                None => bed.backlog(worker, round, &bystanders),
            };
        }
        self.rounds_played += 1;
        runs
    }
}

/// Names the contestant whose run fails a check.
struct Turn(String);

impl Drop for Turn {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- that was a run of {}", self.0);
        }
    }
}
