//! Producers that retry, reuse keys and send rubbish, but keep within `retry_window` or keep `created_at`.

use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;
use payonce::kafka::Topic;
use payonce::payment::{KeyId, Message};
use payonce::protocol::Stamp;

use crate::gateway::Mishap;
use crate::history::{Delivery, Key, Payment, Source};
use crate::waiting::ACCOUNTS;
use crate::world::World;

const FOR_EVER_MS: u64 = u64::MAX / 2;

#[derive(Clone)]
pub struct Order {
    pub id: KeyId,
    pub key: Key,
    /// Its first delivery.
    pub source: Source,
    pub published_ms: u64,
    pub created_ms: Option<u64>,
    execute_before_ms: Option<u64>,
    pub record_key: Option<Bytes>,
}

#[derive(Default)]
pub struct Producer {
    pub orders: RefCell<Vec<Order>>,
}

impl Order {
    pub fn body(&self, amount: u64) -> String {
        let mut body = serde_json::json!({
            "idempotency_key": self.key.idempotency_key,
            "account": self.key.account,
            "type": "charge",
            "amount": amount,
            "currency": "USD",
        });
        for (name, time_ms) in [
            ("created_at", self.created_ms),
            ("execute_before", self.execute_before_ms),
        ] {
            if let Some(time_ms) = time_ms {
                body[name] = jiff::Timestamp::from_millisecond(time_ms as i64)
                    .unwrap()
                    .to_string()
                    .into();
            }
        }
        body.to_string()
    }
}

impl Producer {
    pub fn ids(&self) -> Vec<KeyId> {
        self.orders.borrow().iter().map(|order| order.id).collect()
    }
}

impl World {
    pub fn any_partition(&self) -> u32 {
        self.draw(0..self.plan.command_partitions.into()) as u32
    }

    /// A new payment, and the retries that will follow it.
    pub fn order(self: &Rc<Self>) {
        self.order_for(ACCOUNTS[0]);
    }

    pub fn order_for(self: &Rc<Self>, account: &'static str) {
        let now_ms = self.now_ms();
        let mut order = self.plain_order(self.any_partition());
        order.id = KeyId::of(account, &order.key.idempotency_key);
        order.key.account = account.into();
        self.bank.accounts.borrow_mut().insert(order.id, account);
        order.created_ms = self.one_in(2).then_some(now_ms);
        order.record_key = self
            .one_in(3)
            .then(|| format!("customer {}", self.draw(0..2)).into());
        match self.draw(0..40) {
            0 | 1 => return self.publish(order.source.partition, None, "{".into(), None),
            2 | 3 => {
                order.created_ms =
                    Some(now_ms + self.plan.windows.retry_window_ms + self.draw(1..10_000))
            }
            4 | 5 => order.execute_before_ms = Some(now_ms + self.draw(0..3000)),
            _ => {}
        }
        if self.is_troubled(self.plan.refusal_permille) {
            let most_ms = self.pick(&[100, 1000, 10_000, FOR_EVER_MS]).unwrap();
            let refusal = self.pick(Mishap::REFUSALS).unwrap();
            (self.bank).afflict(order.id, refusal, now_ms + self.draw(0..most_ms));
        }
        self.place(&order);
        for _ in 0..self.draw(0..4) {
            let most_ms = self.pick(&[1, 30, 1000, self.plan.storm_ms]).unwrap();
            let order = order.clone();
            self.after(self.draw(0..most_ms), move |world| world.retry(&order));
        }
    }

    pub fn plain_order(&self, partition: u32) -> Order {
        let number = self.producer.orders.borrow().len();
        self.order_with_key(format!("00000000-0000-4000-8000-{number:012}"), partition)
    }

    pub fn next_source(&self, partition: u32) -> Source {
        let offset = self.topics.log(Topic::Commands, partition).end();
        Source { partition, offset }
    }

    pub fn is_in_retry_window(&self, order: &Order) -> bool {
        self.now_ms() < order.published_ms + self.plan.windows.retry_window_ms
    }

    pub fn order_with_key(&self, idempotency_key: String, partition: u32) -> Order {
        Order {
            id: KeyId::of(ACCOUNTS[0], &idempotency_key),
            key: Key {
                account: ACCOUNTS[0].into(),
                idempotency_key,
            },
            source: self.next_source(partition),
            published_ms: self.now_ms(),
            created_ms: None,
            execute_before_ms: None,
            record_key: None,
        }
    }

    pub fn place(&self, order: &Order) {
        self.producer.orders.borrow_mut().push(order.clone());
        self.publish_order(order, order.source.partition, 100);
    }

    pub fn retry(&self, order: &Order) {
        let is_in_window = self.is_in_retry_window(order);
        if self.is_stormy.get() && (is_in_window || order.created_ms.is_some()) {
            let amount = if is_in_window && self.one_in(8) {
                200
            } else {
                100
            };
            self.publish_order(order, self.any_partition(), amount);
        }
    }

    /// Sends the latest payments again, each to any partition.
    pub fn retry_latest(&self) {
        for order in self.producer.orders.borrow().iter().rev().take(3) {
            self.retry(order);
        }
    }

    pub fn publish_order(&self, order: &Order, partition: u32, amount: u64) {
        let payment = Payment {
            amount: Some(amount),
            currency: Some("USD".into()),
        };
        self.log(format_args!("a producer sends {}", order.id));
        self.publish(
            partition,
            order.record_key.clone(),
            order.body(amount),
            Some((order.key.clone(), payment)),
        );
    }

    fn publish(
        &self,
        partition: u32,
        key: Option<Bytes>,
        value: String,
        command: Option<(Key, Payment)>,
    ) {
        let log = self.topics.log(Topic::Commands, partition);
        let source = Source {
            partition,
            offset: log.end(),
        };
        self.log(format_args!(
            "{source:?} with record key {key:?} is {value}"
        ));
        let record_key = key.as_deref().map(<[u8]>::to_vec);
        self.history.borrow_mut().deliveries.push(Delivery {
            source,
            record_key,
            command,
        });
        let stamp = if self.plan.producers_stamp {
            Stamp::Producer
        } else {
            Stamp::Broker
        };
        log.push(
            stamp(self.now_ms()),
            Message {
                key,
                value: Some(value.into()),
                headers: Vec::new(),
            },
        );
        self.coordinator.command_arrived.notify_waiters();
    }
}
