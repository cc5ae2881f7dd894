//! One installation of payonce under a name of its own, with a sandbox that does not deduplicate.
//!
//! A test starts a stack and some workers, sends records, causes its fault, and ends with
//! [`Stack::finish`], which checks every guarantee.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use payonce::sandbox::{self, Behaviour, Hold, Options, Sandbox};
use rdkafka::producer::FutureProducer;
use redis::Commands;
use tempfile::NamedTempFile;

use super::commits::CommitWatch;
use super::history::{Booking, Call, DeadLetter, Delivery, History, Key, Reply, Source};
use super::kafka::{self, Cluster};
use super::process::Process;
use super::record::Record;
use super::scripting::Scripting;
use super::{checks, wait};

/// Names and values, as in `("gateway.timeout", "1s")`. In a value, `{sandbox}` is the sandbox's address.
pub type Settings<'a> = &'a [(&'a str, &'a str)];

const DEFAULTS: Settings = &[
    ("kafka.partitions", "1"),
    // The least that a stock broker accepts.
    ("kafka.properties.session.timeout.ms", "6000"),
    ("kafka.properties.heartbeat.interval.ms", "300"),
    ("gateway.url", "http://{sandbox}/payments"),
    // Held calls must not time out unless the test says so.
    ("gateway.timeout", "2m"),
    ("keys.lease", "4s"),
    ("admin.listen", "127.0.0.1:0"),
    ("log.format", "json"),
];
const TOPICS: [&str; 5] = ["commands", "replies", "dead-letters", "journal", "epochs"];

pub struct Stack {
    pub name: String,
    pub kafka: Cluster,
    /// Script it through [`Stack::script`], which also notes each call.
    pub sandbox: Sandbox,
    settings: BTreeMap<String, String>,
    settings_files: RefCell<Vec<NamedTempFile>>,
    producer: FutureProducer,
    deliveries: RefCell<Vec<Delivery>>,
    calls: Arc<Mutex<Vec<Call>>>,
    commits: OnceCell<CommitWatch>,
}

impl Stack {
    /// A stack on which `payonce init` has run. By default it has one partition.
    pub fn start(settings: Settings) -> Self {
        let stack = Self::bare(settings, Options::default());
        stack.succeed(&["init"]);
        stack
    }

    /// A stack with no topics yet.
    pub fn bare(overrides: Settings, sandbox: Options) -> Self {
        let name = format!("test-{:016x}", fastrand::u64(..));
        let (brokers, redis_url) = (super::kafka_brokers(), super::redis_url());
        let own = [
            ("name", name.as_str()),
            ("kafka.brokers", &brokers),
            ("redis.url", &redis_url),
        ];
        let settings: BTreeMap<_, _> = (DEFAULTS.iter().chain(&own).chain(overrides))
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect();
        let kafka = Cluster::new(&settings["kafka.brokers"]);
        let stack = Self {
            name,
            producer: kafka.producer(&[]),
            kafka,
            sandbox: Sandbox::start(sandbox).unwrap(),
            settings,
            settings_files: RefCell::default(),
            deliveries: RefCell::default(),
            calls: Arc::default(),
            commits: OnceCell::new(),
        };
        stack.script(|_| Behaviour::succeed());
        stack
    }

    /// The full name of `commands`, `replies`, `dead-letters`, `journal` or `epochs`.
    pub fn topic(&self, role: &str) -> String {
        format!("{}.{role}", self.name)
    }

    /// Points a program at this stack's settings, with some changed, and at no others.
    pub fn configure(&self, program: &mut Command, overrides: Settings) {
        let mut settings = self.settings.clone();
        settings
            .extend((overrides.iter()).map(|(name, value)| (name.to_string(), value.to_string())));
        let lines = settings.iter().map(|(name, value)| {
            let value = value.replace("{sandbox}", &self.sandbox.address().to_string());
            match name.strip_prefix("kafka.properties.") {
                Some(property) => format!("kafka.properties.{property:?} = {value:?}\n"),
                None => format!("{name} = {value:?}\n"),
            }
        });
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, lines.collect::<String>()).unwrap();
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("PAYONCE_")) {
            program.env_remove(name);
        }
        program.env("PAYONCE_CONFIG", file.path());
        self.settings_files.borrow_mut().push(file);
    }

    pub fn spawn(&self, arguments: &[&str], overrides: Settings) -> Process {
        let mut payonce = Command::new(env!("CARGO_BIN_EXE_payonce"));
        self.configure(&mut payonce, overrides);
        Process::start(payonce.args(arguments))
    }

    /// Runs `payonce` to its end, and returns its exit code and all that it printed.
    #[track_caller]
    pub fn run(&self, arguments: &[&str], overrides: Settings) -> (i32, String) {
        let mut process = self.spawn(arguments, overrides);
        (process.await_exit(), process.log())
    }

    #[track_caller]
    pub fn succeed(&self, arguments: &[&str]) -> String {
        let (code, output) = self.run(arguments, &[]);
        assert_eq!(code, 0, "payonce {arguments:?}: {output}");
        output
    }

    pub fn worker(&self) -> Process {
        self.spawn(&["run"], &[])
    }

    /// Starts workers, and waits until they have shared out the partitions.
    pub fn workers<const COUNT: usize>(&self) -> [Process; COUNT] {
        let workers = std::array::from_fn(|_| self.worker());
        self.await_balance(&workers.each_ref());
        workers
    }

    #[track_caller]
    pub fn await_balance(&self, workers: &[&Process]) {
        let total = self.kafka.ends(&self.topic("commands")).len();
        wait::until("the workers to share the partitions", || {
            let held: Vec<_> = workers.iter().map(|worker| worker.partitions()).collect();
            held.iter().sum::<usize>() == total
                && held.iter().all(|count| *count >= total / held.len())
        });
    }

    /// Decides what the gateway does with each call from now on.
    pub fn script(&self, script: impl Fn(&sandbox::Call) -> Behaviour + Send + Sync + 'static) {
        let calls = self.calls.clone();
        self.sandbox.script(move |call| {
            let key = Key {
                account: call.command.account.clone(),
                idempotency_key: call.command.idempotency_key.clone(),
            };
            let at_ms = wait::now_ms();
            calls.lock().unwrap().push(Call { key, at_ms });
            script(call)
        });
    }

    /// Scripts the gateway to book every call, and to keep back the answers for keys that begin so.
    pub fn hold(&self, key_prefix: &'static str) -> Hold {
        let hold = Hold::new();
        let held = Behaviour::succeed().hold_answer(&hold);
        self.script(
            move |call| match call.command.idempotency_key.starts_with(key_prefix) {
                true => held.clone(),
                false => Behaviour::succeed(),
            },
        );
        hold
    }

    pub fn send(&self, records: &[Record]) -> Vec<Source> {
        self.send_through(&self.producer, records)
    }

    pub fn send_through(&self, producer: &FutureProducer, records: &[Record]) -> Vec<Source> {
        self.commit_watch();
        let offsets = kafka::send(producer, &self.topic("commands"), records);
        let delivered = records.iter().zip(offsets).map(|(record, offset)| {
            let (partition, value) = (
                record.partition,
                record.value.as_deref().unwrap_or_default(),
            );
            let source = Source { partition, offset };
            let key = serde_json::from_slice(value).ok();
            self.deliveries.borrow_mut().push(Delivery {
                source,
                record_key: record.key.clone(),
                command: key.zip(serde_json::from_slice(value).ok()),
            });
            source
        });
        delivered.collect()
    }

    /// Leaves out of the checks records that no worker will see, such as those compacted away.
    pub fn forget(&self, sources: &[Source]) {
        (self.deliveries.borrow_mut()).retain(|delivery| !sources.contains(&delivery.source));
    }

    /// The idempotency key of every call so far, in order of arrival.
    pub fn calls(&self) -> Vec<String> {
        let calls = self.calls.lock().unwrap();
        calls
            .iter()
            .map(|call| call.key.idempotency_key.clone())
            .collect()
    }

    pub fn charges(&self) -> usize {
        self.sandbox.ledger().len()
    }

    pub fn replies(&self) -> Vec<Reply> {
        self.kafka.read(&self.topic("replies"), |record| {
            let value = record.value.as_deref().expect("a reply has a value");
            let replayed = record.header("idempotent-replayed");
            Reply::parse(
                value,
                record.header("payonce-source"),
                replayed,
                record.at_ms(),
            )
        })
    }

    pub fn reply_count(&self) -> usize {
        self.kafka.ends(&self.topic("replies")).iter().sum::<u64>() as usize
    }

    pub fn dead_letters(&self) -> Vec<Record> {
        self.kafka
            .read(&self.topic("dead-letters"), |record| record)
    }

    /// The latest commit that was seen, or 0.
    pub fn committed(&self, partition: u32) -> u64 {
        let mut seen = self.commit_watch().seen().into_iter();
        let latest = seen.rfind(|commit| commit.next.partition == partition);
        latest.map_or(0, |commit| commit.next.offset)
    }

    #[track_caller]
    pub fn await_calls(&self, count: usize) {
        wait::until(&format!("{count} calls"), || self.calls().len() >= count);
    }

    #[track_caller]
    pub fn await_charges(&self, count: usize) {
        wait::until(&format!("{count} charges"), || self.charges() >= count);
    }

    #[track_caller]
    pub fn await_replies(&self, count: usize) {
        wait::until(&format!("{count} replies"), || self.reply_count() >= count);
    }

    /// Waits until the group has committed the end of every partition.
    #[track_caller]
    pub fn await_drained(&self) {
        for (partition, end) in (0..).zip(self.kafka.ends(&self.topic("commands"))) {
            wait::until(
                &format!("a commit of {end} in partition {partition}"),
                || self.committed(partition) == end,
            );
        }
    }

    /// Waits until all that was sent is committed, and checks the guarantees.
    #[track_caller]
    pub fn finish(&self) -> History {
        self.await_drained();
        self.check()
    }

    /// Checks the guarantees on what has happened so far.
    #[track_caller]
    pub fn check(&self) -> History {
        let history = self.history();
        if let Err(violation) = checks::all(&history) {
            panic!("{violation:#}");
        }
        history
    }

    fn history(&self) -> History {
        // Workers may still run, so all is cut at one moment: no effect appears without its cause.
        let commits = self.commit_watch().seen();
        let cut_ms = wait::now_ms();
        let mut replies = self.replies();
        replies.retain(|reply| reply.at_ms <= cut_ms);
        let letters = self.dead_letters().into_iter().map(|letter| DeadLetter {
            source: Source::parse(letter.header("payonce-source").unwrap()),
            at_ms: letter.at_ms(),
        });
        let mut calls = self.calls.lock().unwrap().clone();
        calls.retain(|call| call.at_ms <= cut_ms);
        History {
            deliveries: self.deliveries.borrow().clone(),
            replies,
            dead_letters: letters.collect(),
            ledger: self
                .sandbox
                .ledger()
                .into_iter()
                .map(Booking::from)
                .collect(),
            calls,
            commits,
        }
    }

    fn commit_watch(&self) -> &CommitWatch {
        self.commits.get_or_init(|| {
            let topic = self.topic("commands");
            let partitions = self.kafka.ends(&topic).len() as u32;
            CommitWatch::start(self.kafka.consumer(&self.name), topic, partitions)
        })
    }

    fn delete_shared_keys(&self) -> redis::RedisResult<()> {
        let mut redis = redis::Client::open(super::redis_url())?.get_connection()?;
        let ours = redis::ScanOptions::default().with_pattern(format!("*{}*", self.name));
        let keys: Result<Vec<Vec<u8>>, _> = redis.scan_options(ours.with_count(10_000))?.collect();
        keys?.chunks(1000).try_for_each(|keys| redis.unlink(keys))
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        let topics = TOPICS.map(|role| self.topic(role));
        self.kafka
            .delete(&topics.each_ref().map(String::as_str), &self.name);
        let _ = self.delete_shared_keys();
    }
}
