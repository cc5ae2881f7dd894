//! A steady stream of charges, with retries, conflicts, declines and ordered record keys among them.

use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rdkafka::producer::FutureProducer;

use crate::brokers::IMPATIENT;
use crate::plan::Plan;
use crate::support::record::{ACCOUNT, Record};
use crate::support::stack::Stack;

/// It has one key in twenty, and now and then the gateway refuses it.
pub const SECOND_ACCOUNT: &str = "shop-8";
const TICK: Duration = Duration::from_millis(20);
const LARGEST_BATCH: u64 = 5000;
const ORDERED_CUSTOMERS: u32 = 600;
/// A retry of one of this many latest keys is likely to race with the original.
const RECENT_KEYS: u64 = 50;

pub fn send(stack: &Stack, plan: &Plan) {
    let mut load = Load::begin(stack, plan);
    while load.sent < plan.commands {
        load.send_due(plan.commands);
    }
}

pub struct Load<'a> {
    stack: &'a Stack,
    producer: Producer,
    client: FutureProducer,
    per_second: f64,
    began: Instant,
    sent: u64,
}

impl<'a> Load<'a> {
    pub fn begin(stack: &'a Stack, plan: &Plan) -> Self {
        let partitions = stack.kafka.ends(&stack.topic("commands")).len() as u32;
        Self {
            stack,
            producer: Producer::new(plan.seed, partitions),
            client: stack.kafka.producer(&[IMPATIENT]),
            per_second: plan.commands as f64 / plan.duration.as_secs_f64(),
            began: Instant::now(),
            sent: 0,
        }
    }

    /// Waits a moment, and sends what the plan's rate asks for by then, up to `total` in all.
    pub fn send_due(&mut self, total: u64) {
        sleep(TICK);
        let due = (self.per_second * self.began.elapsed().as_secs_f64()) as u64;
        let due = due.min(total).min(self.sent + LARGEST_BATCH);
        let records = Vec::from_iter((self.sent..due).map(|_| self.producer.next_record()));
        self.stack.send_through(&self.client, &records);
        self.sent = due;
    }
}

pub struct Producer {
    random: Rng,
    partitions: u32,
    /// How many it has used.
    pub keys: u64,
}

impl Producer {
    pub fn new(seed: u64, partitions: u32) -> Self {
        Self {
            random: Rng::with_seed(seed),
            partitions,
            keys: 0,
        }
    }

    pub fn next_record(&mut self) -> Record {
        let (percentile, keys) = (self.random.u8(..100), self.keys);
        let (key, amount) = match percentile {
            0 if keys > 0 => (self.used_key(), 2999),
            1..=10 if keys > 0 => (self.used_key(), 1999),
            _ => {
                self.keys += 1;
                (keys, 1999)
            }
        };
        let method = if key % 50 == 0 {
            "pm_declined"
        } else {
            "pm_123"
        };
        let account = if key % 20 == 7 {
            SECOND_ACCOUNT
        } else {
            ACCOUNT
        };
        let record = Record::raw(format!(
            r#"{{"idempotency_key":"key-{key}","account":"{account}","type":"charge","amount":{amount},"currency":"USD","payment_method":"{method}"}}"#
        ));
        if self.random.u8(..10) > 0 {
            return record.on(self.random.u32(..self.partitions));
        }
        let customer = self.random.u32(..ORDERED_CUSTOMERS);
        (record.on(customer % self.partitions)).keyed(&format!("customer-{customer}"))
    }

    fn used_key(&mut self) -> u64 {
        let first = match self.random.bool() {
            true => self.keys.saturating_sub(RECENT_KEYS),
            false => 0,
        };
        self.random.u64(first..self.keys)
    }
}
