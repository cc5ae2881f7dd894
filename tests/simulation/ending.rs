//! What must be true once the faults have stopped.

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use payonce::kafka::Topic;
use payonce::payment::Status;
use payonce::store::{Marker, Phase, Store};

use crate::checks;
use crate::history::History;
use crate::kafka::INSTALLATION;
use crate::producer::Order;
use crate::world::World;

/// Longer than the resolver's pauses: with this much of the window left, it must try again.
const RESEND_SLACK_MS: u64 = 60_000;

impl World {
    pub fn guarantees_hold(&self) -> Result<()> {
        let history = &*self.history.borrow();
        checks::at_most_once(history).context("G1, at most once")?;
        checks::nothing_lost(history).context("G2, nothing lost")?;
        let since_settled =
            self.while_keys_lived(|order| self.witness.borrow().settled_ms(order.id));
        checks::one_answer(&since_settled).context("G3, one answer")?;
        checks::no_guess(history).context("G4, no guess")?;
        let since_published = self.while_keys_lived(|order| Some(order.published_ms));
        checks::one_intent_per_key(&since_published).context("G5, one intent per key")?;
        checks::order(history).context("G6, order")?;
        checks::replay_is_harmless(history).context("G7, replay is harmless")
    }

    /// The history without the replies that came when their key's record may have expired, which is
    /// a lifetime after `aging_ms`. G3 and G5 promise nothing of those.
    fn while_keys_lived(&self, aging_ms: impl Fn(&Order) -> Option<u64>) -> History {
        let (mut history, orders) = (self.history.borrow().clone(), self.producer.orders.borrow());
        history.replies.retain(|reply| {
            let order = orders
                .iter()
                .find(|order| reply.key.as_ref() == Some(&order.key));
            order
                .and_then(&aging_ms)
                .is_none_or(|aging_ms| reply.at_ms < aging_ms + self.plan.windows.lifetime_ms())
        });
        history
    }

    pub fn all_work_has_ended(&self) -> Result<()> {
        for partition in 0..self.plan.command_partitions {
            let committed = self.coordinator.committed(partition);
            let end = self.topics.log(Topic::Commands, partition).end();
            ensure!(
                committed == end,
                "partition {partition} stays at {committed} of {end}"
            );
        }
        let marker = Marker {
            installation: INSTALLATION,
            epoch: self.topics.epoch_number(),
            phase: Phase::Ready,
        };
        self.servers
            .store()
            .apply(marker, &[])
            .now_or_never()
            .unwrap()?;
        self.producer
            .orders
            .borrow()
            .iter()
            .try_for_each(|order| self.is_at_rest(order))
    }

    fn is_at_rest(&self, order: &Order) -> Result<()> {
        let (id, history) = (order.id, self.history.borrow());
        let record = self.servers.record(id);
        let replies = || {
            history
                .replies
                .iter()
                .filter(|reply| reply.key.as_ref() == Some(&order.key))
        };
        ensure!(
            record
                .as_ref()
                .is_none_or(|record| record.unsent_reply().is_none()),
            "{id} still owes a reply"
        );
        let was_open =
            replies().any(|reply| matches!(reply.status, Status::Unknown | Status::Pending));
        let has_final = replies().any(|reply| reply.status.is_final());
        // An operator may let a backlog expire whose charge is older than any record.
        let has_expired = replies().any(|reply| reply.status == Status::Expired);
        let was_booked = self.bank.status(id).is_some() && !(has_expired && self.plan.cuts_journal);
        let open = record.as_ref().and_then(|record| record.open());
        ensure!(
            has_final
                || !(was_open || was_booked)
                || open.is_some_and(|open| open.saved_command().is_some()),
            "{id} had no final reply, and is not open with an address for one"
        );
        let Some(open) = open else {
            return Ok(());
        };
        ensure!(!open.is_set_aside(), "{id} is still waiting");
        ensure!(open.holder.is_none(), "{id} is still held");
        if open.saved_command().is_some() && self.bank.mishap(id, self.now_ms()).is_none() {
            let can_resend = self.now_ms() + RESEND_SLACK_MS < open.resend_until_ms;
            let can_find = self.plan.looks_up && self.bank.charge(id).is_some();
            ensure!(
                !can_resend && !can_find,
                "{id} is open, though the gateway could settle it"
            );
        }
        Ok(())
    }

    /// Answers that the guarantees allow, but that this run gave no cause for.
    pub fn no_needless_answer(&self) -> Result<()> {
        let history = self.history.borrow();
        let unknown = history
            .replies
            .iter()
            .find(|reply| reply.status == Status::Unknown);
        ensure!(
            !self.plan.only_flushes || unknown.is_none(),
            "a flush alone led to {unknown:?}"
        );
        for order in self.producer.orders.borrow().iter() {
            let first = history
                .replies
                .iter()
                .find(|reply| reply.source == Some(order.source));
            let is_dropped = first
                .and_then(|reply| reply.reason.as_ref())
                .is_some_and(|reason| reason.contains("too old"));
            ensure!(
                !is_dropped || self.plan.cuts_journal,
                "{} expired in a backlog without an operator's word",
                order.id
            );
        }
        Ok(())
    }
}
