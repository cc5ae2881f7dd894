//! `payonce doctor` names each fault with its remedy, and changes nothing.

use std::net::TcpListener;

use payonce::kafka::Replicas;
use payonce::operations::doctor::{Findings, Level, judge_replicas};
use payonce::sandbox::Options;
use serde_json::Value;

use crate::support::redis::{Cluster, Flavor, Server, free_port};
use crate::support::service::Service;
use crate::support::stack::{Settings, Stack};

const CALM: Settings = &[("gateway.timeout", "30s"), ("log.level", "off")];

struct Diagnosis {
    code: i32,
    report: Value,
}

fn diagnose(stack: &Stack, overrides: Settings) -> Diagnosis {
    let (code, output) = stack.run(&["doctor", "--json"], &[CALM, overrides].concat());
    let report: Value = serde_json::from_str(&output).expect(&output);
    assert_eq!(code, i32::from(report["ok"] != true), "{output}");
    assert!(!output.contains("hunter2"), "{output}");
    Diagnosis { code, report }
}

impl Diagnosis {
    #[track_caller]
    fn has(&self, level: &str, found: &str, remedy: &str) -> &Self {
        let says = |text: &Value, part| text.as_str().unwrap_or_default().contains(part);
        let mut findings = self.report["findings"].as_array().unwrap().iter();
        assert!(
            findings.any(|it| it["level"] == level
                && says(&it["found"], found)
                && says(&it["remedy"], remedy)),
            "no {level} with {found:?} and {remedy:?} in {:#}",
            self.report
        );
        self
    }
}

#[test]
fn a_sound_installation_passes_before_and_after_init_and_nothing_changes() {
    let redis = Server::start(Flavor::System);
    let stack = Stack::bare(&[("redis.url", &redis.url())], Options::default());
    assert_eq!(
        diagnose(&stack, &[])
            .has("note", "no epoch", "payonce init")
            .code,
        0
    );
    assert_eq!(stack.kafka.partitions(&stack.topic("epochs")), None);
    assert_eq!(redis.query::<u64>("DBSIZE"), 0);

    stack.succeed(&["init"]);
    // A batch would now move the marker's clock, and then record the loss.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let changes = redis.info("rdb_changes_since_last_save");
    let sound = diagnose(&stack, &[]);
    sound
        .has("note", "lone broker", "3 replicas")
        .has("ok", "lost nothing", "");
    sound
        .has("ok", "knows this URL", "")
        .has("ok", "needed on the topic", "");
    assert_eq!(sound.code, 0);
    assert_eq!(redis.info("rdb_changes_since_last_save"), changes);

    redis.run(&format!("HSET {}:lasting run_id earlier", stack.name));
    let (code, table) = stack.run(&["doctor"], CALM);
    assert!(code == 0 && table.contains("run_id changed"), "{table}");
    assert!(!redis.query::<bool>(&format!("HEXISTS {}:lasting loss", stack.name)));
    assert_eq!(stack.kafka.ends(&stack.topic("epochs")), [1, 0]);
    assert!(stack.calls().is_empty());
}

#[test]
fn every_fault_of_topics_and_settings_is_named_in_one_run() {
    let stack = Stack::start(&[]);
    for (role, setting, value) in [
        ("journal", "retention.ms", "3600000"),
        ("epochs", "cleanup.policy", "compact"),
        ("replies", "min.insync.replicas", "2"),
        ("commands", "unclean.leader.election.enable", "true"),
    ] {
        stack
            .kafka
            .reconfigure_topic(&stack.topic(role), setting, value);
    }
    stack.kafka.delete_topic(&stack.topic("dead-letters"));
    let other_redis = Server::start(Flavor::System);
    let differing = [
        ("shutdown_grace", "5s"),
        ("keys.max_age", "1h"),
        ("commands.fields.idempotency_key", "/order"),
        ("redis.url", &other_redis.url()),
    ];
    diagnose(&stack, &differing)
        .has(
            "failure",
            "journal has retention.ms=3600000",
            "at least 1036800000",
        )
        .has("failure", "epochs is compacted", "cleanup.policy=delete")
        .has("failure", "1 of 1 replicas in sync", "more replicas")
        .has(
            "failure",
            "commands may elect",
            "unclean.leader.election.enable=false",
        )
        .has("failure", "dead-letters is missing", "init --print")
        .has("failure", "shutdown_grace is 5s", "above gateway.timeout")
        .has("failure", "keys.max_age of 3days", "payonce rebuild")
        .has("failure", "find keys by", "`commands` settings")
        .has("failure", "the epoch is built on", "correct redis.url");
    diagnose(&stack, &[("keys.lease", "1ms")]).has("failure", "keys.lease", "correct it");
}

#[test]
fn eviction_memory_and_rights_of_redis_are_named() {
    let redis = Server::start(Flavor::System);
    let url = format!("redis://payonce:hunter2@{}", redis.address());
    let stack = Stack::bare(&[("redis.url", &url)], Options::default());
    diagnose(&stack, &[]).has("failure", "Redis at", "password");
    redis.run(&format!(
        "ACL SETUSER payonce on >hunter2 ~{}:* +eval +evalsha +info +time +exists +get +mget +set +unlink +hget +hmget +hset +hdel +hscan",
        stack.name
    ));
    assert_eq!(diagnose(&stack, &[]).code, 0);

    redis.run("ACL SETUSER payonce -hdel -set");
    redis.run("SETRANGE filler 50000000 x");
    let used: u64 = redis.info("used_memory").parse().unwrap();
    redis.run(&format!(
        "CONFIG SET maxmemory {} maxmemory-policy volatile-lru",
        used * 10 / 9
    ));
    diagnose(&stack, &[])
        .has("failure", "may not run set, hdel", "+set +hdel")
        .has(
            "failure",
            "volatile-lru, which drops keys; set it to noeviction",
            "configuration file",
        )
        .has("warning", "of its maxmemory", "raise maxmemory");
    redis.run("CONFIG SET maxmemory-policy noeviction maxmemory 10mb");
    diagnose(&stack, &[]).has("failure", "of its maxmemory", "raise maxmemory");
    redis.run("ACL SETUSER payonce resetkeys ~other:*");
    diagnose(&stack, &[]).has("failure", "permissions to access", "docs/deploying.md");
}

#[test]
#[ignore = "needs Valkey: run make test-all"]
fn one_evicting_node_of_a_redis_cluster_is_found() {
    let cluster = Cluster::start(Flavor::Valkey);
    let stack = Stack::start(&[("redis.url", &cluster.url())]);
    assert_eq!(diagnose(&stack, &[]).has("ok", "lost nothing", "").code, 0);
    cluster.primaries[1].run("CONFIG SET maxmemory-policy allkeys-lru");
    diagnose(&stack, &[]).has("failure", "allkeys-lru", "configuration file");
}

#[test]
fn silent_servers_are_each_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let stack = Stack::bare(&[], Options::default());
    let away = [
        ("kafka.brokers", address.as_str()),
        ("redis.url", &format!("redis://{address}")),
        ("gateway.url", &format!("http://{address}/payments")),
    ];
    diagnose(&stack, &away)
        .has("failure", "Kafka at", "kafka.brokers")
        .has("failure", "Redis at", "redis.url")
        .has("failure", "did not answer", "gateway.url");
}

#[test]
fn a_wrong_gateway_url_is_named_by_requests_that_cannot_act() {
    let stack = Stack::bare(&[], Options::default());
    let at = |url: &str| diagnose(&stack, &[("gateway.url", url)]);
    at(&format!("http://127.0.0.1:{}/", free_port())).has(
        "failure",
        "cannot connect",
        "host and port",
    );
    at("http://{sandbox}/paymnets").has("warning", "no safe request can tell", "gateway.url");

    let service = Service::start(None);
    let url = format!("http://user:hunter2@{}/pay?token=hunter2", service.address);
    at(&url).has("note", "cannot be checked", "gateway.url");
    service.answer("405 No\r\nallow: GET, HEAD", "");
    at(&url).has("failure", "POST is not among them", "gateway.url");
    diagnose(
        &stack,
        &[
            ("gateway.url", &url),
            ("gateway.requests.default.method", "GET"),
        ],
    )
    .has("note", "could act", "gateway.url");
    let received = service.received();
    let lines: Vec<_> = received.iter().map(|request| &request.line).collect();
    assert_eq!(
        lines,
        [
            "OPTIONS /pay",
            "OPTIONS /payonce-doctor",
            "OPTIONS /pay",
            "OPTIONS /"
        ]
    );
    assert!(
        received
            .iter()
            .all(|it| it.body.is_empty() && it.header("authorization").is_none())
    );

    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let tls = rustls::ServerConfig::builder_with_provider(payonce::gateway::cryptography())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![identity.cert.der().clone()],
            identity.signing_key.serialize_der().try_into().unwrap(),
        );
    let stranger = Service::start(Some(tls.unwrap()));
    at(&format!("https://{}/pay", stranger.address)).has(
        "failure",
        "certificate",
        "gateway.ca_file",
    );
}

#[test]
fn stripe_is_only_read() {
    let (stack, service) = (Stack::bare(&[], Options::default()), Service::start(None));
    let stripe = [
        ("gateway.kind", "stripe"),
        ("gateway.url", &format!("http://{}", service.address)),
        ("gateway.stripe.api_key", "sk_test_hunter2"),
    ];
    service.answer("401", "{}");
    diagnose(&stack, &stripe).has("failure", "401", "api_key");
    service.answer("200", r#"{"data":[]}"#);
    assert_eq!(diagnose(&stack, &stripe).code, 0);
    let lines = service.received().into_iter().map(|request| request.line);
    assert_eq!(
        Vec::from_iter(lines),
        ["GET /v1/payment_intents?limit=1"; 2]
    );
}

#[test]
fn a_cluster_must_acknowledge_with_a_majority_of_several_replicas() {
    for (assigned, in_sync, least, level) in [
        (3, 3, 2, Level::Ok),
        (3, 2, 2, Level::Warning),
        (3, 1, 2, Level::Failure),
        (3, 3, 1, Level::Failure),
        (5, 5, 2, Level::Failure),
        (1, 1, 1, Level::Failure),
    ] {
        let (findings, replicas) = (Findings::default(), Replicas { assigned, in_sync });
        judge_replicas("journal", replicas, least, false, &findings);
        assert_eq!(findings.into_report().findings[0].level, level);
    }
}
