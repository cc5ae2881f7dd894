//! A steady stream of charges, with retries, conflicts, declines and ordered record keys among them.

use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::brokers::IMPATIENT;
use crate::plan::Plan;
use crate::support::record::{ACCOUNT, Record};
use crate::support::stack::Stack;

const TICK: Duration = Duration::from_millis(20);
const LARGEST_BATCH: u64 = 5000;
const ORDERED_CUSTOMERS: u32 = 600;
/// A retry of one of this many latest keys is likely to race with the original.
const RECENT_KEYS: u64 = 50;

pub fn send(stack: &Stack, plan: &Plan) {
    let mut producer = Producer::new(
        plan.seed,
        stack.kafka.ends(&stack.topic("commands")).len() as u32,
    );
    let client = stack.kafka.producer(&[IMPATIENT]);
    let (began, mut sent) = (Instant::now(), 0);
    while sent < plan.commands {
        sleep(TICK);
        let share = began.elapsed().div_duration_f64(plan.duration).min(1.0);
        let due = ((plan.commands as f64 * share) as u64).min(sent + LARGEST_BATCH);
        stack.send_through(
            &client,
            &Vec::from_iter((sent..due).map(|_| producer.next_record())),
        );
        sent = due;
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
        let record = Record::raw(format!(
            r#"{{"idempotency_key":"key-{key}","account":"{ACCOUNT}","type":"charge","amount":{amount},"currency":"USD","payment_method":"{method}"}}"#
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
