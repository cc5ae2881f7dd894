//! What goes wrong, and the stories that aim it at the steps of the protocol.

use std::collections::VecDeque;
use std::rc::Rc;

use payonce::kafka::Revocation;
use payonce::protocol::{PendingReply, Record, State};

use crate::gateway::Mishap;
use crate::memory_faults::StoreFaults;
use crate::plan::LANDS_WITHIN_MS;
use crate::process::Process;
use crate::world::World;
use Change::*;
use Fault::*;
use Moment::*;
use Step::*;

/// Of several changes in one batch, the last of these names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Claim,
    Final,
    Release,
    Park,
    SetAside,
    Resume,
    Takeover,
    OwedFinal,
}

impl From<&Record> for Change {
    fn from(record: &Record) -> Self {
        match &record.state {
            State::Open(open) if open.doubt.is_none() => Claim,
            State::Open(open) if open.is_first_try() => Resume,
            State::Open(open) if open.holder.is_some() => Takeover,
            State::Open(open) if open.is_set_aside() => SetAside,
            State::Open(_) => Park,
            State::Released => Release,
            State::Final(settled) if matches!(settled.pending_reply, PendingReply::Unsent(_)) => {
                OwedFinal
            }
            State::Final(_) => Final,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Store(Change),
    Journal(Change),
    ReadEpoch,
    Call,
    LookUp,
    Reply,
    BeginEpoch,
    BeginBuild,
    ReadEnd,
    ReadLog,
    Restore,
    FinishBuild,
    StoreUpkeep,
    JournalUpkeep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Before(Step),
    After(Step),
}

/// Those that need a victim strike the process that sprang the trap.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Crash,
    /// A freeze that is shorter than a lease.
    Stumble,
    Freeze,
    /// A freeze that outlasts a short deduplication window.
    Coma,
    /// A freeze that lasts until a script ends it.
    Hang,
    Sigterm,
    Flush,
    Restart,
    Evict,
    FillMemory,
    FailOver,
    /// A failover after which the old primary goes on taking writes from the victim.
    Split,
    Flip,
    Rebalance,
    LosePartition,
    Rewind,
    NewGroup,
    GatewayOutage,
    /// The next call gets a 404 or a 400, or is unfit.
    Refuse,
    /// The next call is booked, and never answered.
    LoseAnswer,
    Init,
    Rebuild,
    StopAndRewind,
    Pause,
    Import,
    Resolve,
    Order,
    Retries,
    JumpClock,
}

const ALL_FAULTS: &[Fault] = &[
    Crash,
    Crash,
    Stumble,
    Stumble,
    Freeze,
    Freeze,
    Coma,
    Sigterm,
    Flush,
    Flush,
    Restart,
    Evict,
    FillMemory,
    FailOver,
    Split,
    Split,
    Flip,
    Rebalance,
    LosePartition,
    Rewind,
    NewGroup,
    GatewayOutage,
    Refuse,
    Init,
    Rebuild,
    StopAndRewind,
    Pause,
    Import,
    Resolve,
    Resolve,
    Retries,
    Retries,
    JumpClock,
];

const ALL_STEPS: &[Step] = &[
    Store(Claim),
    Journal(Claim),
    ReadEpoch,
    Call,
    Call,
    Journal(Final),
    Store(Final),
    Reply,
    Store(Release),
    Journal(Release),
    Journal(Park),
    Store(Park),
    Store(Takeover),
    Journal(Takeover),
    Journal(SetAside),
    Store(SetAside),
    Store(Resume),
    Journal(Resume),
    Journal(OwedFinal),
    Store(OwedFinal),
    LookUp,
    BeginEpoch,
    BeginBuild,
    ReadEnd,
    ReadLog,
    Restore,
    FinishBuild,
    StoreUpkeep,
    JournalUpkeep,
];

/// Traps that are set one after the other.
pub type Story = VecDeque<(Moment, Vec<Fault>)>;

/// Sequences that chance alone seldom finds.
const STORIES: &[&[(Moment, &[Fault])]] = &[
    &[(After(Reply), &[Evict, FailOver, Retries])],
    &[
        (After(Reply), &[FailOver]),
        (After(Reply), &[FailOver, Retries]),
    ],
    &[
        (After(Journal(Final)), &[Freeze, Resolve]),
        (After(Journal(Takeover)), &[Flush, Retries]),
    ],
    &[
        (Before(Store(Claim)), &[Split, Stumble, Retries]),
        (After(Journal(Release)), &[Flush, Retries]),
    ],
    &[
        (After(Reply), &[Flush]),
        (After(BeginBuild), &[Split, Stumble, Rebuild]),
        (Before(Restore), &[Flip]),
    ],
    &[
        (After(Reply), &[Split]),
        (Before(BeginEpoch), &[Stumble, Order, Order]),
        (After(Call), &[Freeze, Retries]),
    ],
    &[
        (After(Reply), &[Flush]),
        (Before(FinishBuild), &[Flush, Retries]),
    ],
    &[(Before(Journal(Park)), &[Flush, Rebuild])],
    &[
        (After(Reply), &[Import]),
        (After(Journal(Claim)), &[Crash, Flush]),
    ],
    &[(After(Store(OwedFinal)), &[Crash, Flush])],
    &[(Before(Journal(SetAside)), &[Crash, Flush])],
    &[(Before(Journal(SetAside)), &[Freeze, Resolve, Retries])],
    &[
        (After(Store(SetAside)), &[Resolve]),
        (After(Journal(Takeover)), &[Freeze]),
    ],
    &[
        (After(Journal(Resume)), &[]),
        (After(Call), &[Freeze, Retries]),
        (Before(Journal(SetAside)), &[Flush]),
    ],
    &[
        (Before(Journal(Resume)), &[Split, Stumble, Rebalance]),
        (After(Journal(SetAside)), &[Flush]),
    ],
    &[
        (After(Store(Final)), &[Retries]),
        (Before(Store(Claim)), &[JumpClock]),
    ],
    &[
        (After(Store(Park)), &[JumpClock]),
        (After(Reply), &[Resolve]),
        (After(Store(OwedFinal)), &[Flush]),
    ],
    &[
        (After(Reply), &[Order, JumpClock]),
        (After(JournalUpkeep), &[Rewind, Retries]),
    ],
    &[
        (Before(Journal(Claim)), &[Crash, Retries]),
        (After(Call), &[Coma, Flush]),
    ],
    &[
        (Before(Journal(Claim)), &[Crash]),
        (After(Store(Takeover)), &[]),
        (After(Call), &[Crash, Flush, JumpClock]),
    ],
    &[
        (After(Call), &[Crash]),
        (Before(Journal(Takeover)), &[Freeze, Rebuild]),
    ],
    &[
        (Before(Call), &[Refuse]),
        (After(Call), &[Retries, Retries, Coma]),
    ],
    &[
        (Before(Call), &[Refuse]),
        (After(Call), &[Freeze, Retries]),
        (After(Store(Takeover)), &[]),
        (After(Call), &[Freeze]),
    ],
    &[
        (Before(Call), &[LoseAnswer]),
        (After(Call), &[Freeze, Resolve]),
        (Before(Journal(Takeover)), &[Coma, Rebuild]),
        (After(Journal(Takeover)), &[Flush]),
    ],
];

impl World {
    pub fn begin_story(&self) {
        let story = if self.plan.only_flushes {
            [(After(self.pick(&ALL_STEPS[..8]).unwrap()), vec![Flush])].into()
        } else if self.one_in(2) {
            let traps = self.pick(STORIES).unwrap().iter();
            traps
                .map(|(moment, faults)| (*moment, faults.to_vec()))
                .collect()
        } else {
            (0..self.draw(1..4)).map(|_| self.any_trap()).collect()
        };
        self.stories.borrow_mut().push(story);
    }

    fn any_trap(&self) -> (Moment, Vec<Fault>) {
        let side = if self.one_in(2) { Before } else { After };
        let faults = (0..self.draw(1..4)).filter_map(|_| self.pick(ALL_FAULTS));
        (side(self.pick(ALL_STEPS).unwrap()), faults.collect())
    }

    pub fn spring_traps(self: &Rc<Self>, moment: Moment, victim: &Rc<Process>) {
        let sprung = |story: &mut Story| story.pop_front_if(|(awaited, _)| *awaited == moment);
        let trap = self.stories.borrow_mut().iter_mut().find_map(sprung);
        for fault in trap.into_iter().flat_map(|(_, faults)| faults) {
            self.log(format_args!(
                "FAULT {fault:?} at p{} {moment:?}",
                victim.number
            ));
            self.inflict(fault, victim);
        }
    }

    fn inflict(self: &Rc<Self>, fault: Fault, victim: &Rc<Process>) {
        let lease_ms = self.plan.lease_ms;
        match fault {
            _ if self.stands_still.get() => {}
            Crash => victim.kill(),
            Stumble => self.freeze(victim, self.draw(20..lease_ms * 3 / 4)),
            Freeze => self.freeze(victim, self.draw(lease_ms..3 * lease_ms)),
            Coma => self.freeze(victim, self.draw(10_000..20_000)),
            Hang => victim.freeze(),
            Sigterm => victim.sigterm.cancel(),
            Flush => {
                self.witness.borrow_mut().flushing(self);
                self.servers.store().flush();
            }
            Restart => self.servers.restart(),
            Evict => self.evict(),
            FillMemory => self.fill_memory(self.draw(100..3000)),
            FailOver => self.fail_over(0),
            Split => {
                self.fail_over(self.draw(500..8000));
                for process in self.living(|process| process.number != victim.number) {
                    process.route.set(self.servers.primary());
                }
            }
            Flip => self.flip(victim),
            Rebalance => self.revoke(self.any_partition(), Revocation::Orderly),
            LosePartition => self.revoke(self.any_partition(), Revocation::Lost),
            Rewind => self.rewind(false),
            NewGroup => self.rewind(true),
            GatewayOutage => self
                .bank
                .down_until_ms
                .set(self.now_ms() + self.draw(100..6000)),
            Refuse => self.bank.next_mishap.set(self.pick(Mishap::REFUSALS)),
            LoseAnswer => self.bank.next_mishap.set(Some(Mishap::LostAnswer)),
            Init => self.init(),
            Rebuild => self.rebuild(),
            StopAndRewind => self.stop_and_rewind(),
            Pause => self.pause_for_a_while(),
            Import => self.import(),
            Resolve => self.resolve_a_key(),
            Order => self.order(),
            Retries => self.retry_latest(),
            JumpClock => self.jump_clock(),
        }
    }

    fn freeze(self: &Rc<Self>, victim: &Rc<Process>, duration_ms: u64) {
        let victim = victim.clone();
        victim.freeze();
        self.after(duration_ms, move |world| {
            world.log(format_args!("p{} thaws", victim.number));
            victim.thaw();
        });
    }

    /// Every process stands still, or dies, until the calls have landed. Then much time passes at once.
    pub fn jump_clock(self: &Rc<Self>) {
        self.stands_still.set(true);
        for process in self.living(|_| true) {
            if self.one_in(3) {
                process.kill();
            }
            self.freeze(&process, LANDS_WITHIN_MS + 2);
        }
        self.after(LANDS_WITHIN_MS + 1, |world| {
            world
                .clock
                .jump(world.draw(5000..3 * world.plan.windows.lifetime_ms()));
            world.log(format_args!("the clock has jumped"));
            world.stands_still.set(false);
        });
    }
}
