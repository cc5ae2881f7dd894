//! The hard sequences that the simulation must reach. Each is judged by what happened, not by what was aimed at.

use std::collections::{BTreeMap, BTreeSet};

use payonce::payment::{KeyId, Status};
use payonce::protocol::{Record, merge};

use crate::faults::Change;
use crate::gateway::Mishap;
use crate::process::{Process, Role};
use crate::world::World;
use Milestone::*;

macro_rules! milestones {
    ($($name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Milestone { $($name,)* }

        impl Milestone {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

milestones! {
    EvictionHiddenByFailover,
    PrimaryReturnsWithoutAKey,
    OperatorMeetsAStalledOutcome,
    ReleaseOnTheOldPrimaryAfterACharge,
    TwoServersRebuiltAtOnce,
    ConnectionFlipsDuringARebuild,
    KeyParkedDuringARebuild,
    DeathWithAReplyOwed,
    KeySettledAfterItsLifetime,
    ConflictReplayedAfterExpiry,
    InvalidRecordReplayedOnceValid,
    FlushUnderLoadWithNoDeath,
    BacklogRunAfterTheWindowIsRaised,
    RefusedCommandFailsAlone,
    RebuildFromACutJournal,
    TakeoverBesideARunningHolder,
    TakeoverBesideAFrozenHolder,
    ResendChargesAfterA404,
    ResendChargesAfterA400,
    ResendChargesAfterAnUnfitRequest,
    RejectedCommandFails,
    UnfitCommandFails,
    OperatorRecordsADecline,
    OperatorRewinds,
    RewindStopsAtAnUnansweredRecord,
    OperatorPauses,
    ImportedKeyIsRetried,
    ImportIsRunAgain,
    WaitingKeyIsCharged,
    WaitingKeyIsRebuilt,
    WaitingKeyLapses,
    OperatorFailsAWaitingKey,
    CommandWaitsBehindAnother,
    AnotherWorkerSetsAKeyAside,
    SendingKeyIsTakenOver,
}

struct Build {
    epoch: u64,
    server: usize,
    /// What happened before it began, and counts once it has finished.
    follows: BTreeSet<Milestone>,
}

struct FirstClaim {
    process: u64,
    /// What befell its first call, once it has made one.
    call: Option<Option<Mishap>>,
}

#[derive(Default)]
pub struct Witness {
    pub reached: BTreeSet<Milestone>,
    pub window_raised_ms: Option<u64>,
    /// What the whole journal comes to.
    pub records: BTreeMap<KeyId, Record>,
    awaiting_rebuild: BTreeSet<Milestone>,
    /// By the number of the process.
    builds: BTreeMap<u64, Build>,
    /// The first final in the journal, by key.
    finals: BTreeMap<KeyId, Record>,
    highest_claim_epochs: BTreeMap<KeyId, u64>,
    /// The server on which a key was claimed, by key and epoch.
    claim_servers: BTreeMap<(KeyId, u64), usize>,
    /// The process that stored a final, while its reply is owed.
    debtors: BTreeMap<KeyId, u64>,
    /// The process that last stored a claim or a takeover, while it holds the key.
    holders: BTreeMap<KeyId, u64>,
    /// The latest first claim of a key.
    first_claims: BTreeMap<KeyId, FirstClaim>,
}

impl Witness {
    /// The milestone counts once Redis has been rebuilt after it.
    pub fn expect_rebuild(&mut self, milestone: Milestone) {
        self.awaiting_rebuild.insert(milestone);
    }

    pub fn settled_ms(&self, id: KeyId) -> Option<u64> {
        let record = self.finals.get(&id)?;
        Some(record.version.born_ms + record.as_final()?.aging_after_ms)
    }

    pub fn journalled(&mut self, world: &World, process: &Process, id: KeyId, record: &Record) {
        self.note_waiting(process, id, record);
        let epoch = record.version.epoch;
        let highest = self.highest_claim_epochs.entry(id).or_default();
        *highest = epoch.max(*highest);
        let server = |epoch| self.claim_servers.get(&(id, epoch));
        let was_claimed_elsewhere = *highest > epoch && server(*highest) != server(epoch);
        let is_operator = matches!(process.role, Role::Resolve { .. });
        match Change::from(record) {
            Change::Release if was_claimed_elsewhere && world.bank.charge(id).is_some() => {
                self.expect_rebuild(ReleaseOnTheOldPrimaryAfterACharge);
            }
            Change::Takeover if is_operator && self.finals.contains_key(&id) => {
                self.expect_rebuild(OperatorMeetsAStalledOutcome);
            }
            Change::Park if !self.builds.is_empty() => self.expect_rebuild(KeyParkedDuringARebuild),
            Change::Final | Change::OwedFinal if !self.finals.contains_key(&id) => {
                self.finals.insert(id, record.clone());
                if world.now_ms()
                    > record.version.born_ms + world.topics.epoch().windows.lifetime_ms()
                {
                    self.expect_rebuild(KeySettledAfterItsLifetime);
                }
            }
            _ => {}
        }
    }

    fn note_waiting(&mut self, process: &Process, id: KeyId, record: &Record) {
        let earlier = self.records.remove(&id);
        let status = record.as_final().map(|it| it.outcome.status);
        let is_operator = matches!(process.role, Role::Resolve { .. });
        let change = Change::from(record);
        if change == Change::SetAside {
            self.expect_rebuild(WaitingKeyIsRebuilt);
        }
        if let Some(open) = earlier.as_ref().and_then(Record::open) {
            let is_sending = open.is_set_aside() && open.is_first_try();
            self.reached
                .extend(match (status, open.waiting_until_ms()) {
                    (Some(Status::Succeeded), _) if is_sending => Some(WaitingKeyIsCharged),
                    (Some(Status::Failed), Some(_)) if is_operator => {
                        Some(OperatorFailsAWaitingKey)
                    }
                    _ if is_sending && change == Change::Takeover => Some(SendingKeyIsTakenOver),
                    _ if open.is_to_be_set_aside()
                        && open.doubt.is_some()
                        && change == Change::SetAside =>
                    {
                        Some(AnotherWorkerSetsAKeyAside)
                    }
                    _ => None,
                });
        }
        let merged = earlier.map_or_else(|| record.clone(), |it| merge(it, record.clone()));
        self.records.insert(id, merged);
    }

    pub fn stored(&mut self, world: &World, process: &Process, id: KeyId, record: &Record) {
        let earlier = match record.holder() {
            Some(holder) => self.holders.insert(id, holder.worker),
            None => self.holders.remove(&id),
        };
        let rival = earlier
            .filter(|earlier| *earlier != process.number)
            .map(|earlier| world.processes.borrow()[earlier as usize].clone())
            .filter(|rival| !rival.is_dead.get());
        let is_holder = record.holder().map(|holder| holder.worker) == Some(process.number);
        match (Change::from(record), rival) {
            (Change::Claim, _) => {
                let (process, call) = (process.number, None);
                self.first_claims.insert(id, FirstClaim { process, call });
            }
            (Change::Takeover, Some(rival)) if is_holder => {
                self.reached.insert(match rival.runs() {
                    true => TakeoverBesideARunningHolder,
                    false => TakeoverBesideAFrozenHolder,
                });
            }
            _ => {}
        }
        if record.unsent_reply().is_some() {
            self.debtors.insert(id, process.number);
        } else if record.as_final().is_some() {
            self.debtors.remove(&id);
        } else {
            let claim = self.claim_servers.entry((id, record.version.epoch));
            claim.or_insert(process.route.get());
        }
    }

    pub fn called(&mut self, world: &World, process: &Process, id: KeyId, mishap: Option<Mishap>) {
        let Some(claim) = self.first_claims.get_mut(&id) else {
            return;
        };
        if claim.process == process.number {
            claim.call.get_or_insert(mishap);
            return;
        }
        let is_alive = !world.processes.borrow()[claim.process as usize]
            .is_dead
            .get();
        if is_alive && world.bank.charge(id).is_some() {
            self.reached.extend(match claim.call.flatten() {
                Some(Mishap::NotFound) => Some(ResendChargesAfterA404),
                Some(Mishap::BadRequest) => Some(ResendChargesAfterA400),
                Some(Mishap::Unfit) => Some(ResendChargesAfterAnUnfitRequest),
                _ => None,
            });
        }
    }

    pub fn died(&mut self, number: u64) {
        self.left_build(number);
        if self.debtors.values().any(|debtor| *debtor == number) {
            self.expect_rebuild(DeathWithAReplyOwed);
        }
    }

    pub fn flushing(&mut self, world: &World) {
        let is_held = |id| {
            world
                .servers
                .record(id)
                .is_some_and(|record| record.holder().is_some())
        };
        if world.plan.only_flushes && world.producer.ids().into_iter().any(is_held) {
            self.expect_rebuild(FlushUnderLoadWithNoDeath);
        }
    }

    pub fn began_build(&mut self, process: &Process, epoch: u64) {
        let (server, follows) = (process.route.get(), self.awaiting_rebuild.clone());
        self.builds.insert(
            process.number,
            Build {
                epoch,
                server,
                follows,
            },
        );
        if self.builds.values().any(|build| build.server != server) {
            self.reached.insert(TwoServersRebuiltAtOnce);
        }
    }

    pub fn building_on(&mut self, process: &Process, epoch: u64) {
        let build = self.builds.get(&process.number);
        if build.is_some_and(|build| build.epoch == epoch && build.server != process.route.get()) {
            self.reached.insert(ConnectionFlipsDuringARebuild);
        }
    }

    pub fn finished_build(&mut self, process: &Process) {
        let build = self.builds.remove(&process.number);
        self.reached
            .extend(build.into_iter().flat_map(|build| build.follows));
    }

    pub fn left_build(&mut self, number: u64) {
        self.builds.remove(&number);
    }

    /// Adds the milestones that show in the replies.
    pub fn review(&mut self, world: &World) {
        let history = world.history.borrow();
        let mut first_replies = BTreeMap::new();
        for reply in &history.replies {
            let first = *first_replies.entry(reply.source).or_insert(reply);
            self.reached.extend(match (first.status, reply.status) {
                (Status::Conflict, Status::Expired) => Some(ConflictReplayedAfterExpiry),
                (Status::Invalid, Status::Expired) => Some(InvalidRecordReplayedOnceValid),
                _ => None,
            });
            let reason = reply.reason.as_deref().unwrap_or_default();
            self.reached.extend(match (reply.status, reason) {
                (Status::Failed, "400") => Some(RejectedCommandFails),
                (Status::Failed, "unfit") => Some(UnfitCommandFails),
                (Status::Failed, _) if reason.contains("keeps refusing") => {
                    Some(RefusedCommandFailsAlone)
                }
                (Status::Failed, _) if reason.contains("never sent") => Some(WaitingKeyLapses),
                (Status::Pending, _) if reason.contains("record key") => {
                    Some(CommandWaitsBehindAnother)
                }
                (Status::Declined, _) if reason.contains("operator") => {
                    Some(OperatorRecordsADecline)
                }
                _ => None,
            });
        }
        for order in world.producer.orders.borrow().iter() {
            let Some(reply) = first_replies.get(&Some(order.source)) else {
                continue;
            };
            let mut calls = history.calls.iter();
            let called_ms = calls
                .find(|call| call.key == order.key)
                .map(|call| call.at_ms);
            let waited_too_long = |raised_ms| {
                raised_ms >= order.published_ms + world.plan.windows.max_age_ms
                    && called_ms >= Some(raised_ms)
            };
            if reply.status == Status::Succeeded
                && self.window_raised_ms.is_some_and(waited_too_long)
            {
                self.reached.insert(BacklogRunAfterTheWindowIsRaised);
            }
        }
    }
}
