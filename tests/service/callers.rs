//! Replies for callers that name a topic of their own, as Spring and NestJS do.

use payonce::config::Settings;
use payonce::kafka::Cluster;
use payonce::payment::Status::Succeeded;
use payonce::sandbox::Behaviour;

use crate::support::manual::section;
use crate::support::record::{ACCOUNT, Record, charge};
use crate::support::stack::Stack;
use crate::support::tap::{Tap, contains};
use crate::support::{kafka, kafka_brokers, wait};

const NOT_COPIED: &str = "a reply was not copied to its caller's topic";
const TRACE: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

/// A stack whose workers may answer on any topic with a name that begins `test-`, and one such topic.
struct Scene {
    stack: Stack,
    inbox: String,
}

impl Scene {
    fn new() -> Self {
        let stack = Stack::start(&[("replies.allowed_topics", "unused, test-*")]);
        let inbox = stack.topic("inbox");
        stack.kafka.create_topic(&inbox, 3, &[]);
        Self { stack, inbox }
    }

    #[track_caller]
    fn await_copies(&self, count: usize) -> Vec<Record> {
        let kafka = &self.stack.kafka;
        wait::until("the copies", || {
            kafka.ends(&self.inbox).iter().sum::<u64>() >= count as u64
        });
        let copies = kafka.read(&self.inbox, |record| record);
        assert_eq!(copies.len(), count);
        copies
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        self.stack.kafka.delete(&[&self.inbox], &self.inbox);
    }
}

fn asking(key: impl ToString, topic: &str) -> Record {
    charge(key).with_header("kafka_replyTopic", topic)
}

fn status(record: &Record) -> String {
    let value: serde_json::Value = serde_json::from_slice(record.value.as_ref().unwrap()).unwrap();
    value["status"].as_str().unwrap().into()
}

#[test]
fn each_caller_gets_the_answer_in_its_partition_with_its_own_headers() {
    let scene @ Scene { stack, inbox } = &Scene::new();
    let _worker = stack.worker();
    let ids: [&[u8]; 3] = [&[0xff; 16], b"nest", b"quoted"];
    let places: [(&str, &[u8]); 3] = [
        (inbox, &[0, 0, 0, 2]),
        (inbox, b"1"),
        (&format!("\"{inbox}\""), b"\"0\""),
    ];
    for (id, (topic, partition)) in ids.iter().zip(places) {
        stack.send(&[asking("once", topic)
            .with_header("kafka_replyPartition", partition)
            .with_header("kafka_correlationId", *id)
            .with_header("traceparent", TRACE)
            .with_header("tracestate", "shop=7")]);
    }
    let copies = scene.await_copies(3);
    for (id, partition) in ids.into_iter().zip([2, 1, 0]) {
        let copy = copies.iter().find(|copy| copy.partition == partition);
        let copy = copy.unwrap();
        assert_eq!(copy.header("kafka_correlationId"), Some(id));
        assert_eq!(copy.header("traceparent"), Some(TRACE.as_bytes()));
        assert_eq!(copy.header("tracestate"), Some(&b"shop=7"[..]));
        assert!(copy.header("kafka_nest-is-disposed").is_some());
        assert_eq!(copy.header("kafka_replyTopic"), None);
        assert_eq!(copy.value, copies[0].value);
    }
    assert_eq!(stack.finish().statuses(), [Succeeded]);
    assert_eq!((stack.charges(), stack.reply_count()), (1, 3));
}

#[test]
fn a_topic_that_cannot_be_used_is_logged_and_costs_no_reply() {
    let scene @ Scene { stack, inbox } = &Scene::new();
    let other = stack.topic("other");
    let tight = format!("{inbox}-tight");
    stack.kafka.create_topic(&other, 1, &[]);
    (stack.kafka).create_topic(&tight, 1, &[("max.message.bytes", "100")]);
    let allowed = format!("{inbox}*");
    let mut worker = stack.spawn(&["run"], &[("replies.allowed_topics", &allowed)]);
    let cases = [
        (asking(0, &other), "not in replies.allowed_topics"),
        (asking(1, &format!("{inbox}-missing")), "no such topic"),
        (
            asking(2, inbox).with_header("kafka_replyPartition", "3"),
            "no such partition",
        ),
        (asking(3, &tight), "too large"),
        (asking(4, "a\0b\n"), "not a topic's name"),
    ];
    for (record, reason) in cases {
        stack.send(&[record]);
        worker.await_log(reason);
        // Warnings that follow within a second are only counted.
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    stack.send(&[asking(5, inbox)]);
    scene.await_copies(1);
    assert_eq!(stack.finish().statuses(), [Succeeded]);
    assert_eq!(worker.events(NOT_COPIED).last().unwrap()["so_far"], 5);
    assert_eq!(stack.kafka.ends(&other), [0]);
    stack.kafka.delete(&[&other, &tight], &other);
}

#[test]
fn no_pattern_opens_the_command_topic_or_an_internal_one() {
    let stack = Stack::start(&[("replies.allowed_topics", "*")]);
    let mut worker = stack.worker();
    let topics = ["commands", "journal", "epochs", "dead-letters"].map(|role| stack.topic(role));
    stack.send(&Vec::from_iter(
        topics.iter().map(|name| asking(name, name)),
    ));
    stack.send(&[asking("own", &stack.topic("replies"))]);
    stack.finish();
    worker.stop();
    worker.await_log("or to an internal one");
    assert_eq!(stack.reply_count(), 5);
    for topic in &topics {
        let is_reply = |record: Record| record.header("idempotent-replayed").is_some();
        assert!(
            !stack.kafka.read(topic, is_reply).contains(&true),
            "{topic}"
        );
    }
    let wrong = ["__consumer_offsets", "other.journal", "a*b", "a b*"];
    for name in topics.iter().map(String::as_str).chain(wrong) {
        let (code, output) = stack.run(&["init", "--print"], &[("replies.allowed_topics", name)]);
        assert_eq!(code, 2, "{output}");
        assert!(output.contains("replies.allowed_topics"), "{output}");
    }
    let (_, plan) = stack.run(&["init", "--print"], &[("replies.allowed_topics", "a,b.*")]);
    assert!(plan.contains("topic a: Write, Describe\ntopics with the prefix b.: Write, Describe"));
}

#[test]
fn thousands_of_made_up_names_never_reach_kafka_or_crowd_out_a_real_one() {
    let scene @ Scene { stack, inbox } = &Scene::new();
    let tap = Tap::before_kafka(&kafka_brokers());
    // A client that is given a name asks the broker about it, and then remembers it for ever.
    tap.hold(|request| contains(request, "made-up"));
    let worker = stack.spawn(&["run"], &[("kafka.brokers", &tap.address().to_string())]);
    stack.send(&[charge("same")]);
    stack.await_replies(1);
    let records = (0..10_000).map(|index| match index % 1000 {
        999 => asking("same", inbox),
        _ => asking("same", &format!("test-made-up-{index}")),
    });
    stack.send(&Vec::from_iter(records));
    scene.await_copies(10);
    stack.finish();
    assert_eq!((stack.charges(), stack.reply_count()), (1, 10_001));
    assert!(!worker.events(NOT_COPIED).is_empty());
}

#[test]
fn a_copy_that_hangs_holds_up_no_commit_and_is_sent_again() {
    let scene @ Scene { stack, inbox } = &Scene::new();
    let tap = Tap::before_kafka(&kafka_brokers());
    let name = inbox.clone();
    tap.hold(move |request| contains(request, &name) && contains(request, "kafka_nest"));
    let _worker = stack.spawn(&["run"], &[("kafka.brokers", &tap.address().to_string())]);
    stack.send(&[asking("first", inbox).keyed("lane")]);
    tap.await_held();
    stack.send(&[charge("second").keyed("lane")]);
    stack.finish();
    assert_eq!(stack.kafka.ends(inbox), [0, 0, 0]);
    tap.cut();
    tap.release();
    assert_eq!(status(&scene.await_copies(1)[0]), "succeeded");
}

#[test]
fn a_refusal_to_write_one_topic_leaves_the_others_alone() {
    let scene @ Scene { stack, inbox } = &Scene::new();
    let forbidden = stack.topic("forbidden");
    stack.kafka.create_topic(&forbidden, 1, &[]);
    let tap = Tap::before_kafka(&kafka_brokers());
    // A write's answer for partition 0, up to its error code. 29 is TOPIC_AUTHORIZATION_FAILED.
    let answer = |code: u8| [forbidden.as_bytes(), &[2, 0, 0, 0, 0, 0, code]].concat();
    tap.edit_answers(&answer(0), &answer(29));
    let mut worker = stack.spawn(&["run"], &[("kafka.brokers", &tap.address().to_string())]);
    stack.send(&[asking(0, &forbidden)]);
    worker.await_log("authorization failed");
    stack.send(&[asking(1, &forbidden), asking(2, inbox)]);
    scene.await_copies(1);
    assert_eq!(stack.finish().statuses(), [Succeeded]);
    stack.kafka.delete(&[&forbidden], &forbidden);
}

#[test]
fn topics_that_come_and_go_are_forgotten() {
    let scene @ Scene { stack, inbox } = &Scene::new();
    let mut worker = stack.worker();
    stack.send(&[asking("same", inbox)]);
    scene.await_copies(1);
    let topics = Vec::from_iter((0..64).map(|index| stack.topic(&format!("brief-{index}"))));
    let topics = Vec::from_iter(topics.iter().map(String::as_str));
    for topic in &topics {
        stack.kafka.create_topic(topic, 1, &[]);
        stack.send(&[asking("same", topic)]);
    }
    wait::until("a copy in each topic", || {
        topics.iter().all(|topic| stack.kafka.end(topic, 0) == 1)
    });
    stack.kafka.delete(&topics, inbox);
    wait::until("the topics to be forgotten", || {
        stack.send(&[asking("same", "test-missing")]);
        worker.log().contains("forgot the deleted topics")
    });
    stack.send(&[asking("same", inbox)]);
    scene.await_copies(2);
    worker.stop();
}

#[test]
fn the_documented_setting_allows_its_topics() {
    let page = include_str!("../../docs/sending.md");
    let page = section(page, "A caller's own reply topic");
    let (_, rest) = page.split_once("```toml\n").unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, rest.split_once("```").unwrap().0).unwrap();
    let settings = Settings::from_sources(Some(file.path()), std::iter::empty()).unwrap();
    let plan = Cluster::new(&settings)
        .unwrap()
        .acls(payonce::kafka::Role::Worker);
    assert!(plan.contains("topic checkout.replies: Write"), "{plan}");
    assert!(plan.contains("prefix orders.replies.: Write"), "{plan}");
}

#[test]
fn a_later_final_and_a_replay_reach_the_caller_too() {
    let scene @ Scene { stack, inbox } = &Scene::new();
    stack.script(|_| Behaviour::succeed().server_error());
    stack.send(&[asking("parked", inbox)
        .with_header("kafka_replyPartition", "1")
        .with_header("kafka_correlationId", "7")]);
    stack.succeed(&["run", "--until-drained"]);
    stack.succeed(&["resolve", "parked", "--account", ACCOUNT, "--charged", "p1"]);
    stack.succeed(&["replay", "--send-replies"]);
    assert_eq!(stack.kafka.ends(inbox), [0, 3, 0]);
    let copies = scene.await_copies(3);
    let statuses = Vec::from_iter(copies.iter().map(status));
    assert_eq!(statuses, ["unknown", "succeeded", "succeeded"]);
    assert!((copies.iter()).all(|copy| copy.header("kafka_correlationId") == Some(b"7")));

    let none = [("replies.allowed_topics", "")];
    let (_, output) = stack.run(&["replay", "--send-replies"], &none);
    assert!(output.contains("their callers' topics: 1"), "{output}");
}

#[test]
fn a_reply_that_comes_back_as_a_command_is_not_answered() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    stack.send(&[charge("paid"), Record::raw("garbage")]);
    stack.await_replies(2);
    let mut returned = stack.kafka.read(&stack.topic("replies"), |record| record);
    let headers = returned[0].headers.clone();
    for bare in returned.clone() {
        returned.push(Record::raw(bare.value.unwrap()));
    }
    let producer = stack.kafka.producer(&[]);
    kafka::send(&producer, &stack.topic("commands"), &returned);
    // Some frameworks pass a reply's headers on to the next command.
    let next = charge("next").with("status", "pending");
    stack.send(&[Record { headers, ..next }]);
    stack.await_drained();
    assert_eq!((stack.reply_count(), stack.charges()), (3, 2));
    assert_eq!(stack.dead_letters().len(), 5);
    let (_, report) = stack.run(&["verify", "--json"], &[]);
    assert!(report.contains("findings"), "{report}");
    assert!(!report.contains("it has no reply"), "{report}");
}
