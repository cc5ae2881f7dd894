//! Sequences that are played step by step, so that they need no lucky seed. A seed only varies the latencies.

use std::rc::Rc;

use fastrand::Rng;
use payonce::kafka::Topic;
use payonce::payment::{KeyId, Message, Status};
use payonce::protocol::{Batch, Checkpoint, Entry, Epoch, Floor, Stamp, Stored, Windows, slot};

use crate::faults::Change::{Final, OwedFinal, Park, SetAside, Takeover};
use crate::faults::Fault::{self, Crash, Flush, Hang, Rebuild};
use crate::faults::Moment::{self, After, Before};
use crate::faults::Step::{Call, Journal, JournalUpkeep, Store};
use crate::gateway::Mishap;
use crate::kafka::INSTALLATION;
use crate::memory_faults::StoreFaults;
use crate::plan::{LANDS_WITHIN_MS, Plan};
use crate::run::{TICK_MS, play};
use crate::world::{World, sleep_ms};

const WINDOWS: Windows = Windows {
    max_age_ms: 120_000,
    retry_window_ms: 20_000,
};

/// Nothing goes wrong but what a script does.
const PLAIN: Plan = Plan {
    workers: 1,
    concurrency: 1,
    command_partitions: 1,
    journal_partitions: 2,
    windows: WINDOWS,
    lease_ms: 2000,
    session_ms: 1000,
    deduplicates_for_ms: None,
    looks_up: false,
    producers_stamp: false,
    cuts_journal: false,
    only_flushes: false,
    only_accounts: false,
    bad_accounts: 0,
    storm_ms: 0,
    payments: 0,
    network_trouble_permille: 0,
    gateway_trouble_permille: 0,
    refusal_permille: 0,
    lost_lease_permille: 0,
};
const DEDUPLICATING: Plan = Plan {
    deduplicates_for_ms: Some(86_400_000),
    ..PLAIN
};

/// The verdict is the one that every seed gets.
fn run(plan: Plan, script: impl AsyncFn(&Rc<World>)) {
    for seed in 0..10 {
        let report = play(plan, Rng::with_seed(seed), true, &script);
        if let Err(failure) = report.verdict {
            panic!("{}\nseed {seed}: {failure:#}", report.trace.join("\n"));
        }
    }
}

impl World {
    async fn wait_ms(&self, duration_ms: u64) {
        for _ in 0..duration_ms.div_ceil(TICK_MS) {
            self.coordinate();
            sleep_ms(TICK_MS).await;
        }
    }

    /// Fails the script if it never comes true, so each of its steps is proved.
    async fn until(&self, what: &str, holds: impl Fn() -> bool) {
        for _ in 0..240 {
            if holds() {
                return;
            }
            self.wait_ms(TICK_MS).await;
        }
        self.complain(format!("the script waited in vain for {what}"));
    }

    fn set_trap(&self, moment: Moment, faults: &[Fault]) {
        let story = [(moment, faults.to_vec())].into();
        self.stories.borrow_mut().push(story);
    }

    async fn strike(&self, moment: Moment, faults: &[Fault]) {
        self.set_trap(moment, faults);
        let has_sprung = || self.stories.borrow().iter().all(|story| story.is_empty());
        self.until(&format!("{moment:?}"), has_sprung).await;
    }

    fn order_meeting(&self, mishap: Mishap) -> KeyId {
        let order = self.plain_order(0);
        self.bank.afflict(order.id, mishap, u64::MAX);
        self.place(&order);
        order.id
    }

    /// Its command is refused while another goes through.
    async fn order_that_waits(&self, mishap: Mishap) -> KeyId {
        let id = self.order_meeting(mishap);
        self.strike(After(Call), &[]).await;
        self.place(&self.plain_order(0));
        self.until("`pending`", || self.has_replied(Status::Pending))
            .await;
        id
    }

    /// Returns when the next 404 is the one that convicts its command.
    async fn order_at_its_last_404(&self) -> KeyId {
        let id = self.order_that_waits(Mishap::NotFound).await;
        // Each try follows an answer. They are far enough apart to tell which is the last.
        let mut tries_ms = Vec::new();
        while tries_ms.len() < 2
            || self.now_ms() + (self.now_ms() - tries_ms[0]) / 4 < tries_ms[1] + 60_000
        {
            self.strike(After(Store(SetAside)), &[]).await;
            tries_ms.push(self.now_ms());
            self.place(&self.plain_order(0));
            self.strike(After(Store(Final)), &[]).await;
        }
        id
    }

    fn holder_of(&self, id: KeyId) -> Option<u64> {
        Some(self.servers.record(id)?.holder()?.worker)
    }

    fn has_replied(&self, status: Status) -> bool {
        let replies = &self.history.borrow().replies;
        replies.iter().any(|reply| reply.status == status)
    }

    /// If it sends the key, it hangs before it can journal the answer.
    async fn let_another_worker_take(self: &Rc<Self>, id: KeyId) {
        let version = || self.servers.record(id).map(|record| record.version);
        let before = version();
        self.set_trap(After(Call), &[Hang]);
        self.start_worker();
        self.until("a takeover", || version() > before).await;
        self.wait_ms(1000).await;
    }

    fn end_all_hangs(&self) {
        self.stories.take();
        for process in self.living(|process| !process.runs()) {
            process.thaw();
        }
    }
}

#[test]
fn a_refused_call_does_not_fail_a_key_that_another_worker_has_sent() {
    for refusal in [Mishap::BadRequest, Mishap::Unfit] {
        run(DEDUPLICATING, async |world| {
            let first = world.start_worker();
            let id = world.order_meeting(refusal);
            world.strike(After(Call), &[Hang]).await;

            world.bank.heal(id);
            let second = world.start_worker();
            world.strike(After(Call), &[Hang]).await;
            assert_eq!(world.holder_of(id), Some(second.number));
            assert!(world.bank.status(id).is_some());

            first.thaw();
            world.wait_ms(500).await;
            second.thaw();
        });
    }
}

/// A worker that knows of its lapse believes no 404, so here the lease goes missing behind its back.
#[test]
fn a_last_404_does_not_fail_a_key_that_another_worker_has_sent() {
    let plan = Plan {
        workers: 2,
        command_partitions: 2,
        lost_lease_permille: 1000,
        ..DEDUPLICATING
    };
    run(plan, async |world| {
        let workers = [world.start_worker(), world.start_worker()];
        world.wait_ms(3000).await;
        world.is_stormy.set(true);
        let id = world.order_at_its_last_404().await;
        world.strike(After(Call), &[Hang]).await;
        let [first, second] = &workers;
        assert_eq!(world.holder_of(id), Some(first.number));

        world.bank.heal(id);
        world.publish_order(&world.producer.orders.borrow()[0], 1, 100);
        world.strike(After(Call), &[Hang]).await;
        assert_eq!(world.holder_of(id), Some(second.number));
        assert!(world.bank.status(id).is_some());

        world.is_stormy.set(false);
        first.thaw();
        world.wait_ms(500).await;
        second.thaw();
    });
}

#[test]
fn nobody_sends_a_key_that_a_stalled_worker_is_failing() {
    for refusal in Mishap::REFUSALS {
        run(DEDUPLICATING, async |world| {
            let first = world.start_worker();
            let (id, settled) = match refusal {
                Mishap::NotFound => (world.order_at_its_last_404().await, OwedFinal),
                _ => (world.order_meeting(*refusal), Final),
            };
            world.strike(Before(Journal(settled)), &[Hang]).await;
            assert_eq!(world.holder_of(id), Some(first.number));

            world.bank.heal(id);
            world.let_another_worker_take(id).await;
            first.thaw();
            world
                .until("`failed`", || world.has_replied(Status::Failed))
                .await;
            world.end_all_hangs();
        });
    }
}

#[test]
fn nobody_sends_a_waiting_key_that_a_stalled_operator_is_failing() {
    run(PLAIN, async |world| {
        world.start_worker();
        let id = world.order_that_waits(Mishap::TooManyRequests).await;
        let operator = world.resolve(id);
        world.strike(Before(Journal(OwedFinal)), &[Hang]).await;
        assert_eq!(world.holder_of(id), Some(operator.number));
        world.bank.heal(id);
        world.wait_ms(20_000).await;
        world.end_all_hangs();
        world
            .until("`failed`", || world.has_replied(Status::Failed))
            .await;
        assert_eq!(world.bank.status(id), None);
    });
}

#[test]
fn a_worker_that_dies_as_it_sets_a_key_aside_leaves_no_doubt() {
    run(PLAIN, async |world| {
        world.start_worker();
        let id = world.order_meeting(Mishap::TooManyRequests);
        world.strike(After(Call), &[]).await;
        world.place(&world.plain_order(0));
        world
            .strike(Before(Journal(SetAside)), &[Crash, Flush])
            .await;
        world.bank.heal(id);
        world.start_worker();
        world
            .until("the charge", || world.bank.status(id).is_some())
            .await;
        assert!(!world.has_replied(Status::Unknown));
    });
}

#[test]
fn nobody_sends_a_key_that_a_stalled_operator_is_failing() {
    run(DEDUPLICATING, async |world| {
        let worker = world.start_worker();
        let id = world.order_meeting(Mishap::Unavailable);
        let is_parked = || world.has_replied(Status::Unknown) && world.holder_of(id).is_none();
        world.until("the key to be parked", is_parked).await;
        worker.kill();
        world.bank.heal(id);
        world.wait_ms(2 * LANDS_WITHIN_MS).await;
        let operator = world.resolve(id);
        world.strike(Before(Journal(OwedFinal)), &[Hang]).await;
        assert_eq!(world.holder_of(id), Some(operator.number));

        world.let_another_worker_take(id).await;
        operator.thaw();
        world.wait_ms(500).await;
        world.end_all_hangs();
        world
            .until("`failed`", || world.has_replied(Status::Failed))
            .await;
    });
}

#[test]
fn a_stalled_operator_does_not_cost_a_parked_key_its_final_reply() {
    run(PLAIN, async |world| {
        let worker = world.start_worker();
        let id = world.order_meeting(Mishap::LostAnswer);
        world.strike(After(Call), &[Hang]).await;
        // This takeover has no case, and reaches the journal only after the key is parked.
        let operator = world.resolve(id);
        world
            .strike(Before(Journal(Takeover)), &[Hang, Rebuild])
            .await;
        world.wait_ms(3000).await;
        worker.thaw();
        world
            .until("`unknown`", || world.has_replied(Status::Unknown))
            .await;
        world
            .until("the commit", || world.coordinator.committed(0) == 1)
            .await;

        operator.thaw();
        world.strike(After(Journal(Takeover)), &[Flush]).await;
        let is_final = || {
            world
                .servers
                .record(id)
                .is_some_and(|it| it.as_final().is_some())
        };
        world.until("the operator's final", is_final).await;
    });
}

#[test]
fn a_key_that_was_parked_after_its_final_is_never_told_as_unknown() {
    run(PLAIN, async |world| {
        let worker = world.start_worker();
        let id = world.order_meeting(Mishap::LostAnswer);
        world.strike(Before(Journal(Park)), &[Hang]).await;
        world.resolve(id);
        world.strike(After(Store(Final)), &[]).await;
        worker.thaw();
        world.strike(After(Journal(Park)), &[Crash]).await;

        world.clock.jump(2 * WINDOWS.lifetime_ms());
        world.rebuild();
        world.wait_ms(1000).await;
        assert_eq!(world.servers.record(id).unwrap().stage(), "unknown");
        assert!(world.history.borrow().replies.is_empty());
        world.start_worker();
        world
            .until("a reply", || !world.history.borrow().replies.is_empty())
            .await;
        assert!(!world.has_replied(Status::Unknown));
    });
}

#[test]
fn a_stalled_workers_checkpoint_does_not_make_a_rebuild_need_what_was_cut() {
    run(PLAIN, async |world| {
        world.start_worker();
        world.place(&world.plain_order(0));
        world.wait_ms(WINDOWS.checkpoint_period_ms() + 2000).await;
        world
            .wait_ms(WINDOWS.lifetime_ms() + WINDOWS.future_tolerance_ms())
            .await;
        world.cut_journal();
        assert!(world.topics.cuts.get() > 0);

        // As if it had found the journal's ends at the very start, and woke only now.
        let stale = Checkpoint {
            at_ms: world.now_ms(),
            journal_from: vec![0, 0],
            origin_ms: world.topics.epoch().origin.at_ms,
            floors: Vec::new(),
        };
        let mut batch = Batch::new(INSTALLATION);
        batch.push(&Entry::Checkpoint(stale).encode());
        let message = Message {
            value: Some(batch.finish()),
            ..Message::default()
        };
        let checkpoints = world
            .topics
            .log(Topic::Journal, Epoch::CHECKPOINT_PARTITION);
        checkpoints.push(Stamp::Broker(world.now_ms()), message);
        world.clock.jump(2 * WINDOWS.lifetime_ms());
    });
}

/// One worker bars a record as dated too far ahead, and stalls before its reply. By then the date is
/// near enough, so another worker runs it, and dies at `death`.
async fn bar_a_record_that_runs(world: &Rc<World>, death: Moment) -> KeyId {
    let first = world.start_worker();
    world.wait_ms(2000).await;
    let mut order = world.plain_order(0);
    order.created_ms = Some(world.now_ms() + WINDOWS.future_tolerance_ms() + 500);
    world.place(&order);
    world.strike(Before(JournalUpkeep), &[Hang]).await;
    world.start_worker();
    world.strike(death, &[Crash]).await;
    assert!(world.bank.status(order.id).is_some());

    // The bar lands, and nobody is left who knows that the record had no reply.
    first.thaw();
    world.strike(After(JournalUpkeep), &[Crash, Flush]).await;
    world.rebuild();
    world.wait_ms(3000).await;
    let floor = world.servers.store().peek(slot::floor(0)).unwrap();
    assert!(Floor::decode(&floor).unwrap().refused.contains(&0));
    assert!(world.history.borrow().replies.is_empty());
    order.id
}

#[test]
fn a_barred_record_gets_the_final_of_a_key_whose_worker_died() {
    run(PLAIN, async |world| {
        let id = bar_a_record_that_runs(world, After(Call)).await;
        assert!(world.holder_of(id).is_some());
        world.start_worker();
        world
            .until("a reply", || !world.history.borrow().replies.is_empty())
            .await;
        world.resolve(id);
    });
}

#[test]
fn a_barred_record_gets_a_final_that_has_outlived_its_record() {
    run(PLAIN, async |world| {
        let id = bar_a_record_that_runs(world, After(Store(Final))).await;
        assert!(world.servers.record(id).unwrap().as_final().is_some());
        world.clock.jump(2 * WINDOWS.lifetime_ms());
        assert_eq!(world.servers.record(id), None);
    });
}
