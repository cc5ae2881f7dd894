//! Who calls the gateway next. Accounts share the calls, and each has a breaker beside the
//! gateway's. Commands that cannot be sent are told to step aside, but only while others could go on.
//!
//! No guarantee but order rests on it. Its times are on any clock that never goes back.

mod account;
mod circuit;
mod gateway;
mod terms;
mod waitlist;

use std::collections::{BTreeMap, BTreeSet};

pub use self::account::AccountId;
use self::account::{Account, Turn};
pub use self::gateway::CallCounts;
use self::gateway::Gateway;
pub use self::terms::{Applicant, Call, Denial, Grantee, Outlook, Permit, Stuck, Tried};
pub use self::waitlist::{MOST_WAITING_KEYS, Position, WaitingKey, lane_of};
use self::waitlist::{Progress, Waitlist};
use super::{Answer, Breaker, CallResult, millis};
use crate::payment::KeyId;

/// How often [`Scheduler::tick`] is due, unless it is idle.
pub const TICK_MS: u64 = 125;
const BRIEF_WAIT_MS: u64 = 250;
/// Trouble that ends sooner sets nothing aside.
pub const STEP_ASIDE_AFTER_MS: u64 = 1000;
/// Of all the accounts whose waiting keys keep being refused.
const FUTILE_RETRIES_EACH_TICK: u32 = 8;
/// Of the waiting commands that are being tried.
const MOST_RETRY_BYTES: usize = 8 << 20;
/// Past this, an account with nothing under way is forgotten, with its trouble.
const MOST_ACCOUNTS: usize = 20_000;
const SILENCE: &str = "its calls get no answer";
const BEHIND_ANOTHER: &str = "an earlier command with its record key is waiting";

pub struct Scheduler {
    concurrency: usize,
    permits: usize,
    gateway: Gateway,
    accounts: BTreeMap<AccountId, Box<Account>>,
    /// The accounts that may have something to send.
    turns: BTreeSet<Turn>,
    turns_so_far: u64,
    waitlist: Waitlist,
    futile_retries_left: u32,
    retry_bytes: usize,
    /// Until then, other accounts' commands are known to lie behind those that are stuck.
    others_behind_until_ms: u64,
}

impl Scheduler {
    pub fn new(concurrency: usize) -> Self {
        Self {
            concurrency,
            permits: 0,
            gateway: Gateway::default(),
            accounts: BTreeMap::new(),
            turns: BTreeSet::new(),
            turns_so_far: 0,
            waitlist: Waitlist::default(),
            futile_retries_left: FUTILE_RETRIES_EACH_TICK,
            retry_bytes: 0,
            others_behind_until_ms: 0,
        }
    }

    /// Puts the delivery in its account's line, unless it is denied at once.
    pub fn apply(&mut self, applicant: Applicant<'_>, now_ms: u64) -> Option<Denial> {
        let (id, has_room) = (AccountId::of(applicant.account), !self.waitlist.is_full());
        if self.waitlist.first_in_lane(applicant.position).is_some() {
            let others_go_on = !self.gateway.is_open() || now_ms < self.others_behind_until_ms;
            return Some(match has_room && others_go_on {
                true => Denial::StepAside(BEHIND_ANOTHER.into()),
                false => Denial::Later,
            });
        }
        if let Some(cause) = applicant.refused_alone.filter(|_| has_room) {
            return Some(Denial::StepAside(cause));
        }
        self.change(id, |account| match applicant.is_brief {
            true => account.brief.push_back((applicant.task, now_ms)),
            false => account.patient.push_back(applicant.task),
        });
        let account = self.accounts.get_mut(&id)?;
        if account.name.is_empty() {
            account.name = applicant.account.into();
        }
        // Only a held account is ever sent away, and the check spares the others the rest.
        (account.is_held(now_ms) && self.is_in_the_way(&self.accounts[&id], now_ms)).then(|| {
            self.change(id, |account| {
                match applicant.is_brief {
                    true => drop(account.brief.pop_back()),
                    false => drop(account.patient.pop_back()),
                }
                Denial::StepAside(account.cause.clone())
            })
        })
    }

    /// `None` if nobody may call now. Otherwise whether the next call probes the gateway as a whole.
    pub fn peek(&mut self, now_ms: u64) -> Option<bool> {
        let circuits = &self.gateway.circuits;
        if self.is_crowded() || !circuits.iter().any(|circuit| circuit.admits(now_ms)) {
            return None;
        }
        loop {
            let account = (self.accounts.get_mut(&self.turns.first()?.2)).expect("it has a turn");
            while let Some(id) = account
                .ready
                .pop_front_if(|id| !self.waitlist.is_first(*id))
            {
                self.waitlist.set_progress(id, Progress::BehindAnother);
            }
            let may_retry = account.may_retry(now_ms)
                && self.retry_bytes < MOST_RETRY_BYTES
                && (self.futile_retries_left > 0 || account.retries.failing_since_ms.is_none());
            if (account.has_tasks() || may_retry)
                && now_ms >= account.held_until_ms
                && account.circuit.admits(now_ms)
                && circuits[usize::from(account.is_suspect())].admits(now_ms)
            {
                return Some(self.gateway.is_open());
            }
            // The next tick or change brings it back.
            account.turn = None;
            self.turns.pop_first();
        }
    }

    pub fn grant(&mut self, now_ms: u64) -> Option<(Grantee, Permit)> {
        self.peek(now_ms)?;
        let id = self.turns.first()?.2;
        let account = self.accounts.get_mut(&id)?;
        let circuit = usize::from(account.is_suspect());
        account.is_odd_turn = !account.is_odd_turn;
        let is_retry = !account.has_tasks()
            || (account.is_odd_turn
                && account.may_retry(now_ms)
                && self.retry_bytes < MOST_RETRY_BYTES);
        let mut permit = Permit {
            account: id,
            probes_account: account.circuit.admit(),
            probes_gateway: self.gateway.circuits[circuit].admit().then_some(circuit),
            retry_bytes: None,
        };
        let grantee = if is_retry {
            let is_futile = account.retries.failing_since_ms.is_some();
            self.futile_retries_left = self.futile_retries_left.saturating_sub(is_futile.into());
            account.retries.running += 1;
            let id = account.ready.pop_front()?;
            let entry = self.waitlist.set_progress(id, Progress::BeingTried);
            permit.retry_bytes = Some(entry.size_bytes);
            self.retry_bytes += entry.size_bytes;
            Grantee::Waiting {
                id,
                partition: entry.position.source.partition,
                is_last_try: entry.is_at_last_try(account.last_answered, now_ms),
            }
        } else {
            Grantee::Task(account.next_task()?)
        };
        (self.permits, self.turns_so_far) = (self.permits + 1, self.turns_so_far + 1);
        (account.permits, account.last_turn) = (account.permits + 1, self.turns_so_far);
        self.change(id, |_| ());
        Some((grantee, permit))
    }

    pub fn release(&mut self, permit: Permit) {
        self.permits -= 1;
        self.retry_bytes -= permit.retry_bytes.unwrap_or(0);
        if let Some(circuit) = permit.probes_gateway {
            self.gateway.circuits[circuit].is_probing = false;
        }
        self.change(permit.account, |account| {
            account.permits -= 1;
            account.retries.running -= usize::from(permit.retry_bytes.is_some());
            account.circuit.is_probing &= !permit.probes_account;
        });
    }

    /// Whether a call that was permitted should still leave.
    pub fn is_wanted(&self, permit: Permit, now_ms: u64) -> bool {
        let account = &self.accounts[&permit.account];
        (permit.probes_gateway.is_some() || !self.gateway.is_open())
            && (permit.probes_account || !account.circuit.is_open())
            && now_ms >= account.held_until_ms
    }

    pub fn begin_call(&mut self, permit: Permit, now_ms: u64) -> Call {
        let account = self.accounts.get_mut(&permit.account);
        let own = account.map(|account| &mut account.circuit);
        (self.gateway.circuits.iter_mut().chain(own)).for_each(|it| it.begin_call(now_ms));
        self.gateway.calls.begun += 1;
        Call {
            permit,
            number: self.gateway.calls.begun,
            began_ms: now_ms,
        }
    }

    /// With no answer, nothing was sent. `is_first` says that the command was not refused before.
    pub fn end_call(&mut self, call: Call, answer: Option<&Answer>, is_first: bool, now_ms: u64) {
        let (permit, gateway) = (call.permit, &mut self.gateway);
        let account = (self.accounts.get_mut(&permit.account)).expect("it has a permit");
        let counted = answer.map(Answer::for_breaker);
        for circuit in gateway.circuits.iter_mut().chain([&mut account.circuit]) {
            circuit.end_call(counted.map(|(result, _)| result));
        }
        let Some((result, cause)) = counted else {
            return;
        };
        if permit.retry_bytes.is_some() {
            account.retries.count(result, now_ms);
        }
        if result == CallResult::Answered {
            gateway.note_answer(call.number, now_ms - call.began_ms);
            account.last_answered = account.last_answered.max(call.number);
            return self.count_answer(permit.account, now_ms);
        }
        let refusal = answer.and_then(Answer::refusal);
        let is_probe = permit.probes_account || permit.probes_gateway.is_some();
        // One bad command must open no breaker, and one bad account not the gateway's.
        let counts = refusal.is_none() || is_first || is_probe;
        let (was_open, was_held) = (gateway.is_open(), account.circuit.is_open());
        if counts && (!was_held || permit.probes_gateway.is_some()) {
            gateway.count(result, permit.probes_gateway, cause, now_ms);
        }
        if refusal.is_some_and(|refusal| refusal.has_reached_it) {
            gateway.try_another_account_soon(now_ms);
        }
        if counts && refusal.is_none_or(|refusal| refusal.has_reached_it) {
            (account.circuit).count(result, permit.probes_account, now_ms);
        }
        if let Some(pause) = refusal.and_then(|it| it.retry_after) {
            let hold = |until_ms: &mut u64| *until_ms = (now_ms + millis(pause)).max(*until_ms);
            match counts {
                true => hold(&mut account.held_until_ms),
                false => hold(&mut account.retries.next_ms),
            }
        }
        let is_passing = matches!(result, CallResult::Rejected | CallResult::Unfit);
        match is_passing && !account.circuit.is_open() {
            true => account.trouble = None,
            false => account.note_trouble(gateway.calls.begun, refusal.is_some(), now_ms),
        }
        cause.clone_into(&mut account.cause);
        self.note_closing(was_open);
    }

    /// Also for the answer to a resend, which needs no permit.
    pub fn count_answer(&mut self, id: AccountId, now_ms: u64) {
        let was_open = self.gateway.is_open();
        self.gateway.count(CallResult::Answered, None, "", now_ms);
        if let Some(account) = self.accounts.get_mut(&id) {
            if account.circuit.is_open() {
                account.retries.next_ms = now_ms;
            }
            account.circuit.count(CallResult::Answered, false, now_ms);
            account.trouble = None;
        }
        self.note_closing(was_open);
    }

    pub fn count_failed_health_check(&mut self, now_ms: u64) {
        for circuit in 0..self.gateway.circuits.len() {
            (self.gateway).count(
                CallResult::Refused,
                Some(circuit),
                "its health check fails",
                now_ms,
            );
        }
    }

    /// Lets none of the account's calls go before then.
    pub fn hold(&mut self, id: AccountId, until_ms: u64) {
        let account = self.accounts.entry(id).or_default();
        account.held_until_ms = account.held_until_ms.max(until_ms);
    }

    /// For a call or lookup that brought no outcome. With too few calls for a breaker to notice
    /// silence, those that hang may be all of them. Their account then waits as long as one took.
    pub fn make_way(&mut self, id: AccountId, took_ms: u64, now_ms: u64) {
        let may_have_blocked =
            self.concurrency < Breaker::THRESHOLD as usize && took_ms > BRIEF_WAIT_MS;
        let mut others = self.accounts.iter().filter(|(other, _)| **other != id);
        if may_have_blocked && others.any(|(_, it)| !it.is_suspect() && !it.is_idle()) {
            self.hold(id, now_ms + took_ms);
        }
    }

    /// Ends brief waits, notices silence, and sends away the deliveries that are in others' way.
    pub fn tick(&mut self, now_ms: u64) -> Vec<(u64, Denial)> {
        self.futile_retries_left = FUTILE_RETRIES_EACH_TICK;
        let (patience_ms, calls_begun) = (self.gateway.patience_ms(), self.gateway.calls.begun);
        for circuit in &mut self.gateway.circuits {
            if circuit.opens_on_silence(patience_ms, now_ms) {
                self.gateway.cause = SILENCE.into();
            }
        }
        let (mut denials, mut excess) = (
            Vec::new(),
            self.accounts.len().saturating_sub(MOST_ACCOUNTS),
        );
        for id in Vec::from_iter(self.accounts.keys().copied()) {
            let is_in_the_way = self.is_in_the_way(&self.accounts[&id], now_ms);
            self.change(id, |account| {
                if account.circuit.opens_on_silence(patience_ms, now_ms) {
                    account.note_trouble(calls_begun, false, now_ms);
                    account.cause = SILENCE.into();
                }
                if is_in_the_way {
                    let tasks =
                        (account.brief.drain(..).map(|it| it.0)).chain(account.patient.drain(..));
                    denials
                        .extend(tasks.map(|task| (task, Denial::StepAside(account.cause.clone()))));
                }
                let is_over = |(_, since_ms): &mut (u64, u64)| now_ms >= *since_ms + BRIEF_WAIT_MS;
                while let Some((task, _)) = account.brief.pop_front_if(is_over) {
                    denials.push((task, Denial::LookAgain));
                }
                if account.is_idle() && (excess > 0 || !account.has_recent_trouble(now_ms)) {
                    (account.trouble, account.held_until_ms) = (None, 0);
                    excess = excess.saturating_sub(1);
                }
            });
        }
        denials
    }

    pub fn add_waiting(&mut self, key: WaitingKey) {
        if self.waitlist.entries.contains_key(&key.id) {
            return;
        }
        let id = AccountId::of(&key.account);
        self.waitlist.add(&key, id);
        self.change(id, |account| {
            (account.waiting, account.name) = (account.waiting + 1, key.account);
            if account.cause.is_empty() {
                account.cause = key.cause;
            }
        });
        self.queue_waiting(key.id);
    }

    pub fn end_try(&mut self, id: KeyId, tried: Tried, now_ms: u64) {
        let entry = self.waitlist.entries.get_mut(&id);
        let Some(entry) = entry.filter(|it| it.progress == Progress::BeingTried) else {
            return;
        };
        let account = (self.accounts.get_mut(&entry.account)).expect("it has a waiting key");
        entry.progress = Progress::BehindAnother;
        match tried {
            Tried::Gone => return self.remove_waiting(id),
            Tried::NotSent => {
                account.retries.next_ms = account.retries.next_ms.max(now_ms + TICK_MS)
            }
            Tried::Refused { may_be_the_command } => {
                let is_alone = may_be_the_command && !account.circuit.is_open();
                let calls_begun = is_alone.then_some(self.gateway.calls.begun);
                entry.note_refusal(calls_begun, account.last_answered, now_ms);
            }
        }
        self.queue_waiting(id);
    }

    /// For a partition that was given up.
    pub fn forget_partition(&mut self, partition: u32) {
        let entries = self.waitlist.entries.iter();
        let its = entries.filter(|(_, entry)| entry.position.source.partition == partition);
        let its = BTreeSet::from_iter(its.map(|(id, _)| *id));
        for account in self.accounts.values_mut() {
            account.ready.retain(|id| !its.contains(id));
        }
        for id in its {
            if let Some(entry) = self.waitlist.remove(id) {
                self.change(entry.account, |account| account.waiting -= 1);
            }
        }
    }

    pub fn retain_tasks(&mut self, stays: impl Fn(&u64) -> bool) {
        for account in self.accounts.values_mut() {
            account.patient.retain(&stays);
            account.brief.retain(|(task, _)| stays(task));
        }
    }

    /// Whether only accounts in trouble are in sight, so that others may be stuck behind them in Kafka.
    pub fn sees_only_trouble(&self, now_ms: u64) -> bool {
        let accounts = || self.accounts.values();
        accounts().any(|it| it.is_suspect() && it.has_recent_trouble(now_ms))
            && accounts().all(|it| it.is_suspect() || it.is_idle())
    }

    pub fn is_suspect(&self, id: AccountId) -> bool {
        (self.accounts.get(&id)).is_some_and(|account| account.is_suspect())
    }

    pub fn note_others_behind(&mut self, until_ms: u64) {
        self.others_behind_until_ms = until_ms;
    }

    /// Whether no more claims can be made just now.
    pub fn is_crowded(&self) -> bool {
        self.permits >= self.gateway.most_permits(self.concurrency)
    }

    pub fn is_idle(&self) -> bool {
        self.accounts.is_empty()
    }

    pub fn is_waitlist_full(&self) -> bool {
        self.waitlist.is_full()
    }

    /// Whether the account's calls go out freely.
    pub fn lets_through(&self, id: AccountId, now_ms: u64) -> bool {
        !self.gateway.is_open() && (self.accounts.get(&id)).is_none_or(|it| !it.is_held(now_ms))
    }

    pub fn held_until_ms(&self, id: AccountId) -> u64 {
        (self.accounts.get(&id)).map_or(0, |account| account.held_until_ms)
    }

    /// The cause, while the breaker of the gateway as a whole is open.
    pub fn outage(&self) -> Option<&str> {
        self.gateway.is_open().then_some(&self.gateway.cause)
    }

    pub fn outlook(&self, now_ms: u64) -> Outlook {
        Outlook {
            calls: self.gateway.calls,
            is_breaker_open: self.gateway.is_open(),
            are_others_behind: now_ms < self.others_behind_until_ms,
        }
    }

    pub fn stuck(&mut self, now_ms: u64) -> Vec<Stuck<'_>> {
        let last_answered = self.gateway.calls.last_answered;
        let mut stuck = Vec::new();
        for account in self.accounts.values_mut() {
            let is_refused = account.keeps_being_refused(now_ms);
            let is_stuck = is_refused || account.waiting > 0 || account.circuit.is_open();
            let was_reported = std::mem::replace(&mut account.was_reported, is_stuck);
            let is_alone = account
                .trouble
                .is_some_and(|it| last_answered > it.calls_before);
            stuck.extend(is_stuck.then(|| Stuck {
                account: &account.name,
                cause: &account.cause,
                waiting: account.waiting,
                is_new: !was_reported,
                stops_all: is_refused && !is_alone && account.waiting == 0,
            }));
        }
        stuck
    }

    /// Whether its commands cannot be sent, while others' could.
    fn is_in_the_way(&self, account: &Account, now_ms: u64) -> bool {
        let Some(trouble) = account.trouble.filter(|_| account.is_held(now_ms)) else {
            return false;
        };
        let lasts = |since_ms: u64| now_ms >= since_ms + STEP_ASIDE_AFTER_MS;
        // After an outage of the whole gateway, it first gets a probe of its own.
        let others_go_on = self.gateway.calls.last_answered > trouble.calls_before
            && !self.gateway.is_open()
            && lasts(self.gateway.closed_since_ms);
        lasts(trouble.since_ms)
            && (others_go_on || now_ms < self.others_behind_until_ms)
            && !self.waitlist.is_full()
    }

    fn note_closing(&mut self, was_open: bool) {
        if was_open && !self.gateway.is_open() {
            for id in Vec::from_iter(self.accounts.keys().copied()) {
                self.change(id, |account| account.circuit.next_probe_ms = 0);
            }
        }
    }

    /// Puts the key in its account's line, if no other with its record key is before it.
    fn queue_waiting(&mut self, id: KeyId) {
        if self.waitlist.is_first(id)
            && self.waitlist.entries[&id].progress == Progress::BehindAnother
        {
            let account = self.waitlist.set_progress(id, Progress::InLine).account;
            self.change(account, |account| account.ready.push_back(id));
        }
    }

    fn remove_waiting(&mut self, id: KeyId) {
        if let Some(entry) = self.waitlist.remove(id) {
            self.change(entry.account, |account| account.waiting -= 1);
            if let Some(next) = self.waitlist.first_in_lane(entry.position) {
                self.queue_waiting(next);
            }
        }
    }

    /// Keeps the account's turn in step with the change, and forgets it if nothing is left to know.
    fn change<T>(&mut self, id: AccountId, change: impl FnOnce(&mut Account) -> T) -> T {
        let account = self.accounts.entry(id).or_default();
        let result = change(account);
        let has_work = account.has_tasks() || !account.ready.is_empty();
        let turn = has_work.then_some((account.permits, account.last_turn, id));
        if turn != account.turn {
            account.turn.map(|earlier| self.turns.remove(&earlier));
            self.turns.extend(turn);
            account.turn = turn;
        }
        if account.is_idle() && account.trouble.is_none() && account.held_until_ms == 0 {
            self.accounts.remove(&id);
        }
        result
    }
}
