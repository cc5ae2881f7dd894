//! Accounts in trouble, and what must hold of the commands that wait for them.

use anyhow::{Result, ensure};
use payonce::payment::{KeyId, Status};
use payonce::protocol::Record;

use crate::gateway::Mishap;
use crate::history::{Delivery, Key};
use crate::plan::GATEWAY_TIMEOUT_MS;
use crate::world::World;

pub const ACCOUNTS: [&str; 3] = ["shop", "second shop", "third shop"];
/// For the group to form, for calls that hang to end, and for a turn at one call at a time.
const FAIR_WAIT_MS: u64 = 2 * GATEWAY_TIMEOUT_MS + 3000;

impl World {
    /// The first account is never the one. It sends a burst of payments.
    pub fn trouble_an_account(self: &std::rc::Rc<Self>) {
        let account = self.pick(&ACCOUNTS[1..]).unwrap();
        let mishap = self.pick(Mishap::OF_ACCOUNTS).unwrap();
        let most_ms = self.pick(&[3000, 12_000, 12_000, 100_000]).unwrap();
        let until_ms = self.now_ms() + self.draw(1000..most_ms);
        self.log(format_args!("{account} gets {mishap:?} until {until_ms}"));
        (self.bank).afflict_account(account, mishap, until_ms);
        for _ in 0..self.draw(1..14) {
            self.after(self.draw(0..1500), move |world| world.order_for(account));
        }
    }

    /// G6 for commands that were set aside: no call passes one, though its caller has had a reply.
    pub fn check_turn(&self, id: KeyId, key: &Key) {
        let (history, witness) = (self.history.borrow(), self.witness.borrow());
        let is_before = |record: &Record, delivery: &Delivery| {
            let open = record
                .open()
                .filter(|open| open.waiting_until_ms().is_some());
            open.and_then(|open| open.saved_command())
                .is_some_and(|saved| {
                    let (address, source) = (&saved.address, saved.address.source);
                    (address.key.is_some()
                        && address.key.as_deref() == delivery.record_key.as_deref())
                        && source.partition == delivery.source.partition
                        && source.offset < delivery.source.offset
                })
        };
        let mut its = (history.deliveries.iter())
            .filter(|it| it.command.as_ref().is_some_and(|it| it.0 == *key));
        let others = || witness.records.iter().filter(|(other, _)| **other != id);
        if its.all(|delivery| others().any(|(_, record)| is_before(record, delivery))) {
            self.complain(format!("G6, order: {id} passed a command that is waiting"));
        }
    }

    /// Where nothing goes wrong but other accounts, a sound one is served at once, and only as it would be alone.
    pub fn is_fair(&self) -> Result<()> {
        let history = self.history.borrow();
        let orders = self.producer.orders.borrow();
        let sound = orders
            .iter()
            .filter(|it| it.key.account == ACCOUNTS[0] && it.record_key.is_none());
        for order in sound.filter(|_| self.plan.only_accounts) {
            let reply = (history.replies.iter()).find(|reply| reply.source == Some(order.source));
            let is_served = reply.is_some_and(|reply| {
                reply.at_ms <= order.published_ms + FAIR_WAIT_MS
                    && !matches!(reply.status, Status::Pending | Status::Unknown)
            });
            ensure!(is_served, "fairness: {} got {reply:?}", order.id);
        }
        Ok(())
    }
}
