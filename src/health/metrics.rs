//! The numbers behind `/metrics`. Labels are looked up once, so counting is one addition.

use std::cell::Cell;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::{Family, MetricConstructor};
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use strum::VariantArray;
use tokio::time::Instant;

use crate::gateway::{self, Answer};
use crate::payment::Status;

const STATUSES: [Status; Status::VARIANTS.len()] = *Status::VARIANTS.as_array().unwrap();
const CALL_RESULTS: [&str; 6] = [
    "succeeded",
    "declined",
    "pending",
    "rejected",
    "not_run",
    "doubt",
];

type Label<Value = &'static str> = [(&'static str, Value); 1];

pub struct Metrics {
    registry: Registry,
    replies: [Counter; STATUSES.len()],
    duplicates: Counter,
    calls: [Counter; CALL_RESULTS.len()],
    open_keys: Family<Label, Gauge>,
    /// The oldest open key's age at the last count, and when that was.
    oldest: Cell<Option<(u64, Instant)>>,
    oldest_seconds: Gauge,
    lag: Family<Label<u32>, Gauge>,
    stalled: Gauge,
    pub stuck_accounts: Gauge,
    other_money: Counter,
    pub contradictions: Counter,
    pub rebuilds: Counter,
    pub breaker_open: Gauge,
    pub paused: Gauge,
    pub redis: Step,
    pub journal: Step,
    pub gateway: Step,
    pub reply: Step,
}

pub struct Step(Histogram);

/// Records its step's time when it is dropped.
pub struct Timer<'a>(&'a Step, Instant);

impl Step {
    pub fn time(&self) -> Timer<'_> {
        Timer(self, Instant::now())
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        let Self(Step(histogram), began) = self;
        histogram.observe(began.elapsed().as_secs_f64());
    }
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

/// Creating every series at the start lets `increase` see a first event.
fn members<M: Clone, C: MetricConstructor<M>, const COUNT: usize>(
    family: &Family<Label, M, C>,
    label: &'static str,
    values: [&'static str; COUNT],
) -> [M; COUNT] {
    values.map(|value| family.get_or_create_owned(&[(label, value)]))
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("payonce");
        let all = &mut registry;
        let mut counters = |name, help| add::<Family<Label, Counter>>(all, name, help);
        let replies = counters("replies", "Replies, by status");
        let calls = counters("gateway_calls", "Calls of the gateway, by how they ended");
        let alarms = counters("alarms", "Answers of the gateway that a person must check");
        let [contradictions, other_money] =
            members(&alarms, "kind", ["contradiction", "other_money"]);
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.00025, 2.0, 18));
        let steps = Family::<Label, Histogram>::new_with_constructor(histogram);
        let help = "Time of one gateway call, or of one batch of another step";
        all.register("step_seconds", help, steps.clone());
        let [redis, journal, gateway, reply] =
            members(&steps, "step", ["redis", "journal", "gateway", "reply"]).map(Step);
        Self {
            replies: members(&replies, "status", STATUSES.map(Status::as_str)),
            duplicates: add(all, "duplicates", "Replies that repeated a stored outcome"),
            calls: members(&calls, "result", CALL_RESULTS),
            open_keys: add(
                all,
                "open_keys",
                "Keys with no final outcome, in the whole installation",
            ),
            oldest: Cell::default(),
            oldest_seconds: add(all, "oldest_open_key_seconds", "Age of the oldest open key"),
            lag: add(
                all,
                "lag_records",
                "Records from the first unfinished one to the partition's end",
            ),
            stuck_accounts: add(
                all,
                "stuck_accounts",
                "Accounts whose commands do not get through",
            ),
            stalled: add(all, "stalled", "1 while a fault holds this worker up"),
            rebuilds: add(all, "rebuilds", "Rebuilds of Redis that this worker began"),
            breaker_open: add(all, "breaker_open", "1 while the circuit breaker is open"),
            paused: add(all, "paused", "1 while an operator has paused payments"),
            other_money,
            contradictions,
            redis,
            journal,
            gateway,
            reply,
            registry,
        }
    }
}

impl Metrics {
    pub fn count_reply(&self, status: Status, replayed: bool) {
        self.replies[status as usize].inc();
        if replayed {
            self.duplicates.inc();
        }
    }

    /// Returns the name that it was counted under.
    pub fn count_call(&self, answer: &Answer) -> &'static str {
        let index = match answer {
            Answer::Said(outcome) if outcome.status == Status::Succeeded => 0,
            Answer::Said(outcome) if outcome.status == Status::Pending => 2,
            Answer::Said(_) => 1,
            Answer::Rejected(_) | Answer::Unfit(_) => 3,
            Answer::NotRun(_) => 4,
            Answer::Doubt(_) => 5,
        };
        self.calls[index].inc();
        CALL_RESULTS[index]
    }

    pub fn set_open_keys(&self, status: &'static str, count: usize) {
        (self.open_keys.get_or_create(&[("status", status)])).set(count as i64);
    }

    pub fn set_oldest_open_key(&self, age_ms: Option<u64>) {
        self.oldest
            .set(age_ms.map(|age_ms| (age_ms, Instant::now())));
    }

    pub fn set_lag(&self, partition: u32, records: u64) {
        (self.lag.get_or_create(&[("partition", partition)])).set(records.cast_signed());
    }

    pub fn forget_lag(&self, partition: u32) {
        self.lag.remove(&[("partition", partition)]);
    }

    /// In the OpenMetrics text format.
    pub fn render(&self, is_stalled: bool) -> String {
        self.stalled.set(is_stalled.into());
        // A key goes on ageing while Redis cannot be asked.
        let age_seconds = (self.oldest.get()).map_or(0, |(age_ms, counted)| {
            (age_ms + crate::protocol::millis(counted.elapsed())) / 1000
        });
        self.oldest_seconds.set(age_seconds.cast_signed());
        (self.other_money).inc_by(gateway::other_money_alarms() - self.other_money.get());
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}
