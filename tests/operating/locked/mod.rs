//! Kafka and Redis with TLS, logins, and only the rights that `init --print` lists.

mod servers;
mod site;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::{fs, thread};

use payonce::sandbox::Behaviour;
use tempfile::NamedTempFile;

use self::servers::{PASSWORD, Servers};
use self::site::{Login, Site, TOKEN};
use crate::support::record::{ACCOUNT, Record, charge};
use crate::support::wait;
use crate::tools::{charged, payment_id};

const WORKER: (&str, Login) = ("worker", Login::Certificate);
const PRODUCER: (&str, Login) = ("producer", Login::Plain);
const AUDITOR: (&str, Login) = ("auditor", Login::Scram);
const OPERATOR: (&str, Login) = ("operator", Login::Plain);

/// One test, since its parts share a broker that takes seconds to start.
#[test]
fn the_printed_rights_suffice_and_each_refusal_is_named() {
    let servers = &Servers::start();
    let parts = [
        each_role_does_its_work,
        a_front_door_takes_a_payment,
        a_wrong_login_is_named,
        a_missing_right_is_named,
    ];
    thread::scope(|scope| {
        for part in parts {
            scope.spawn(move || part(servers));
        }
    });
}

fn each_role_does_its_work(servers: &Servers) {
    let site @ Site { stack, .. } = &Site::new(servers, |plan| plan);
    stack.script(|call| match &*call.command.idempotency_key {
        "doubtful" => Behaviour::succeed().server_error(),
        _ => Behaviour::succeed(),
    });
    site.succeed(WORKER, &["init"]);
    stack.send(&[
        charge("a"),
        charge("a"),
        Record::raw("{"),
        charge("doubtful"),
    ]);
    let log = site.succeed(WORKER, &["run", "--until-drained"]);
    assert!(log.contains("security.protocol = ssl"), "no debug lines");
    assert_eq!((stack.reply_count(), stack.dead_letters().len()), (4, 1));

    let marker = format!("{}:lasting", stack.name);
    assert_eq!(servers.redis.query::<u32>(&format!("DEL {marker}")), 1);
    stack.send(&[charge("a"), charge("b")]);
    site.succeed(("worker", Login::Scram), &["run", "--until-drained"]);
    assert_eq!(stack.kafka.end(&stack.topic("epochs"), 0), 2);

    assert!(site.succeed(AUDITOR, &["list"]).contains("doubtful"));
    let id = payment_id(stack, "doubtful");
    assert_eq!(servers.redis.query::<u32>(&format!("DEL {marker}")), 1);
    site.succeed(OPERATOR, &charged("doubtful", &id));
    assert_eq!(stack.kafka.end(&stack.topic("epochs"), 0), 3);
    let history = site.succeed(AUDITOR, &["inspect", "doubtful", "--account", ACCOUNT]);
    assert!(history.contains(&id));
    site.succeed(AUDITOR, &["replay", "--summary"]);
    let mut ledger = NamedTempFile::with_suffix(".jsonl").unwrap();
    for row in stack.sandbox.ledger() {
        writeln!(ledger, "{}", serde_json::to_string(&row).unwrap()).unwrap();
    }
    site.succeed(
        AUDITOR,
        &["verify", "--ledger", ledger.path().to_str().unwrap()],
    );
    stack.finish();
    let mut doctor = site.spawn(WORKER, &["doctor"], &[("SHUTDOWN_GRACE", "3m")]);
    assert_eq!(doctor.await_exit(), 0);
    site.without_refusals(&doctor);
    site.succeed(OPERATOR, &["pause"]);
    site.succeed(OPERATOR, &["resume"]);
    site.succeed(WORKER, &["rebuild"]);
    site.succeed(WORKER, &["rewind", "--to", "earliest"]);
    site.succeed(WORKER, &["run", "--until-drained"]);
    assert_eq!(stack.charges(), 3);
}

fn a_front_door_takes_a_payment(servers: &Servers) {
    let site = Site::new(servers, |plan| plan);
    site.succeed(("worker", Login::Plain), &["init"]);
    let mut worker = site.spawn(("worker", Login::Plain), &["run"], &[]);
    let mut door = site.spawn(PRODUCER, &["serve"], &[("SERVE__WAIT", "200ms")]);
    let listening = wait::for_some("the door", || door.events("listening").pop());
    let ask = |request: &str, body: &str| {
        let mut stream = TcpStream::connect(listening["address"].as_str().unwrap()).unwrap();
        let (length, mut answer) = (body.len(), String::new());
        let request = format!(
            "{request} HTTP/1.1\r\nhost: door\r\nconnection: close\r\nauthorization: Bearer {TOKEN}\r\n\
             idempotency-key: fee\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n{body}"
        );
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer
    };
    let hold = site.stack.hold("fee");
    let fee = r#"{"amount": 450, "currency": "EUR", "payment_method": "pm_123"}"#;
    let location = wait::for_some("a location", || {
        let answer = ask("POST /v1/payments", fee);
        Some(
            answer
                .lines()
                .find_map(|it| it.strip_prefix("Location: "))?
                .to_owned(),
        )
    });
    site.stack.await_charges(1);
    hold.release();
    for (request, body) in [("POST /v1/payments", fee), (&format!("GET {location}"), "")] {
        wait::until(request, || ask(request, body).contains("succeeded"));
    }
    let file = NamedTempFile::with_suffix(".jsonl").unwrap();
    fs::write(&file, charge("filed").value.unwrap()).unwrap();
    let path = file.path().to_str().unwrap();
    let publish = ["publish", path, "--wait", "--created-at", "now"];
    assert!(site.succeed(PRODUCER, &publish).contains("succeeded"));
    for process in [&mut door, &mut worker] {
        process.stop();
        site.without_refusals(process);
    }
    assert_eq!(site.stack.charges(), 2);
}

fn a_wrong_login_is_named(servers: &Servers) {
    let site = Site::new(servers, |plan| plan);
    let (wrong, stranger) = (format!("{PASSWORD}!"), servers.file("worker.pem"));
    let (kafka, redis) = ("cannot log in to Kafka", "it refuses the login");
    for (login, setting, value, message) in [
        (
            Login::Plain,
            "KAFKA__PROPERTIES__SASL_PASSWORD",
            &wrong,
            kafka,
        ),
        (
            Login::Scram,
            "KAFKA__PROPERTIES__SASL_PASSWORD__FILE",
            &stranger,
            kafka,
        ),
        (
            Login::Plain,
            "KAFKA__PROPERTIES__SSL_CA_LOCATION",
            &stranger,
            kafka,
        ),
        (Login::Plain, "REDIS__PASSWORD", &wrong, redis),
        (
            Login::Plain,
            "REDIS__CA_FILE",
            &stranger,
            "invalid peer certificate",
        ),
    ] {
        let mut worker = site.spawn(("worker", login), &["run"], &[(setting, value)]);
        worker.await_log(message);
        site.without_secrets(&worker);
    }
    let mut list = site.spawn(
        PRODUCER,
        &["list"],
        &[("KAFKA__PROPERTIES__SASL_PASSWORD", &wrong)],
    );
    assert_eq!(list.await_exit(), 1);
    assert!(site.without_secrets(&list).contains(kafka));
}

fn a_missing_right_is_named(servers: &Servers) {
    let cases = [
        (
            ".commands: Read, ",
            ".commands: ",
            "grant Read on the topic",
        ),
        (
            ".replies: Write, ",
            ".replies: ",
            "grant Write on the topic",
        ),
        (
            ".journal: Read, Write, ",
            ".journal: Read, ",
            "grant Write on the topic",
        ),
        (
            "Read, Describe\nredis",
            "Describe\nredis",
            "grant Read on the group",
        ),
        (" +time", "", "`payonce init --print` lists"),
    ];
    let check = |(granted, lesser, message): (&str, &str, &str)| {
        let site = Site::new(servers, |plan| plan.replacen(granted, lesser, 1));
        let mut worker = site.spawn(WORKER, &["run"], &[]);
        if !granted.contains("time") {
            await_epoch(&site);
            site.stack.send(&[charge("a")]);
        }
        worker.await_log(message);
        assert_eq!(site.stack.reply_count(), 0);
        let mut doctor = site.spawn(WORKER, &["doctor"], &[]);
        assert_eq!(doctor.await_exit(), 1);
        let remedy = match granted {
            " +time" => format!("-> run ACL SETUSER <user> ~{}:* +time", site.stack.name),
            _ => format!("-> {message} {}", site.stack.name),
        };
        assert!(site.without_secrets(&doctor).contains(&remedy), "{remedy}");

        let plan = site.stack.succeed(&["init", "--print"]);
        servers.grant(&site.stack.name, &plan);
        await_epoch(&site);
        site.stack.send(&[charge("a")]);
        site.stack.finish();
        assert_eq!(site.stack.charges(), 1);
    };
    thread::scope(|scope| {
        for case in cases {
            scope.spawn(move || check(case));
        }
    });
}

fn await_epoch(Site { stack, .. }: &Site) {
    let epochs = stack.topic("epochs");
    wait::until("the first epoch", || stack.kafka.end(&epochs, 0) > 0);
}
