//! One seed from start to verdict: a storm of faults, then calm until all work has ended.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use tokio::task::LocalSet;

use crate::gateway::Mishap;
use crate::memory_faults::StoreFaults;
use crate::milestones::Milestone;
use crate::plan::Plan;
use crate::process::Role;
use crate::world::{World, sleep_ms};

pub const TICK_MS: u64 = 250;
const LONGEST_CALM_MS: u64 = 900_000;

pub struct Report {
    pub verdict: Result<()>,
    pub reached: BTreeSet<Milestone>,
    pub trace: Vec<String>,
}

pub fn simulate(seed: u64, is_traced: bool) -> Report {
    let mut random = Rng::with_seed(seed);
    play(Plan::draw(&mut random), random, is_traced, World::storm)
}

/// Starts an installation, lets `trouble` loose on it, and judges it once it has calmed down.
pub fn play(
    plan: Plan,
    random: Rng,
    is_traced: bool,
    trouble: impl AsyncFnOnce(&Rc<World>),
) -> Report {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    let _inside = runtime.enter();
    let tasks = Rc::new(LocalSet::new());
    let world = World::new(plan, random, is_traced, &tasks);
    world.log(format_args!("{:?}", world.plan));
    let ended = tasks.block_on(&runtime, async {
        world.init();
        sleep_ms(TICK_MS).await;
        trouble(&world).await;
        world.calm().await
    });
    let verdict = world.judge(ended);
    let mut witness = world.witness.take();
    witness.review(&world);
    Report {
        verdict,
        reached: witness.reached,
        trace: world
            .trace
            .as_ref()
            .map(|trace| trace.take())
            .unwrap_or_default(),
    }
}

impl World {
    async fn storm(self: &Rc<Self>) {
        let plan = &self.plan;
        self.is_stormy.set(true);
        for _ in 0..plan.payments {
            self.after(self.draw(0..plan.storm_ms), Self::order);
        }
        for _ in 0..plan.bad_accounts {
            self.after(self.draw(0..plan.storm_ms / 2), Self::trouble_an_account);
        }
        for _ in 0..self.draw(2..9) * u64::from(!plan.only_accounts) {
            self.after(self.draw(0..plan.storm_ms * 3 / 4), |world| {
                world.begin_story()
            });
        }
        for _ in 0..plan.storm_ms / TICK_MS + 4 {
            if self.one_in(8) {
                self.servers.replicate();
            }
            self.tick().await;
        }
        self.stories.take();
        self.is_stormy.set(false);
        self.log(format_args!("the storm is over"));
    }

    /// Halfway, Redis is lost once more: all that the run left must come back from the journal.
    async fn calm(self: &Rc<Self>) -> Result<()> {
        self.await_rest().await?;
        if self.plan.cuts_journal && self.one_in(8) {
            self.jump_clock();
            // Until retention has had its turn.
            for _ in 0..40_000 / TICK_MS {
                self.tick().await;
            }
        }
        self.log(format_args!("the last flush"));
        self.servers.store().flush();
        if self.one_in(2) {
            self.rewind(false);
        }
        self.await_rest().await
    }

    async fn await_rest(self: &Rc<Self>) -> Result<()> {
        for tick in 1..LONGEST_CALM_MS / TICK_MS {
            self.tick().await;
            let is_quiet = self
                .living(|process| !process.runs() || process.role != Role::Worker)
                .is_empty();
            let is_quiet = is_quiet && self.operators.jobs.get() == 0 && !self.topics.is_paused();
            if is_quiet && self.all_work_has_ended().is_ok() {
                return Ok(());
            }
            // A command is blamed for its refusals only while others go through.
            let gets_404 = |id| {
                self.bank.mishap(id, self.now_ms()) == Some(Mishap::NotFound)
                    && (self.servers.record(id)).is_none_or(|record| record.as_final().is_none())
            };
            if tick % 40 == 0
                && self.producer.ids().into_iter().any(gets_404)
                && tick < LONGEST_CALM_MS / TICK_MS / 2
            {
                (0..self.plan.command_partitions)
                    .for_each(|partition| self.place(&self.plain_order(partition)));
            }
        }
        self.all_work_has_ended()?;
        bail!("an operator's command still runs")
    }

    async fn tick(self: &Rc<Self>) {
        if !self.stands_still.get() {
            let is_short_handed = self.workers().len() < self.plan.workers;
            if is_short_handed && !self.operators.keeps_workers_down.get() {
                self.start_worker();
            }
            self.coordinate();
            self.resume_if_paused();
            // An alert outlives its cause by a moment.
            if self.one_in(12) {
                self.heed_alerts();
            }
            if self.plan.cuts_journal && self.one_in(8) {
                self.cut_journal();
            }
        }
        sleep_ms(TICK_MS).await;
    }

    fn judge(&self, ended: Result<()>) -> Result<()> {
        self.guarantees_hold()?;
        if let Some(complaint) = self.complaints.borrow().first() {
            bail!("{complaint}");
        }
        ended.context("work did not end")?;
        self.is_fair()?;
        self.no_needless_answer()
    }
}
