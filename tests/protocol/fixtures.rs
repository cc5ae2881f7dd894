//! Opens the files in tests/fixtures/format-1. Every later release must read these values from them.

use std::borrow::Cow;
use std::fmt::Debug;
use std::path::{Path, PathBuf};

use payonce::http_api::Ticket;
use payonce::payment::{Command, Message, Status, reply};
use payonce::protocol::{
    Batch, Checkpoint, Entry, Note, PauseCommand, PendingReply, Record, State, Stored,
};
use serde::Deserialize;

use crate::samples::*;

fn path(name: &str) -> PathBuf {
    (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1")).join(name)
}

fn file(name: &str) -> Vec<u8> {
    std::fs::read(path(name)).expect(name)
}

fn assert_holds<T: Stored + Debug + PartialEq>(name: &str, value: T) {
    assert_eq!(T::decode(&file(name)), Ok(value), "{name}");
}

fn records() -> [(&'static str, Record); 9] {
    let mut pending = parked(Some(case()));
    if let State::Open(open) = &mut pending.state {
        open.doubt.as_mut().unwrap().outcome = outcome(Status::Pending);
    }
    [
        ("claimed", claimed()),
        ("released", released()),
        ("taken-over", taken_over()),
        ("unknown", parked(Some(case()))),
        ("unknown-without-case", parked(None)),
        ("pending", pending),
        ("succeeded", settled(Status::Succeeded, PendingReply::None)),
        ("declined-reply-owed", settled(Status::Declined, owed())),
        (
            "failed-reply-sent",
            settled(Status::Failed, PendingReply::Sent),
        ),
    ]
}

fn order(paused: bool) -> PauseCommand {
    PauseCommand {
        paused,
        who: "w".into(),
        reason: paused.then(|| "y".into()),
        at_ms: 70,
    }
}

fn entries() -> Vec<Entry<'static>> {
    let notes = [
        Note::None,
        Note::Delivery {
            subject: Cow::Owned(subject()),
            source: SOURCE,
        },
        Note::Operator {
            who: "w".into(),
            reason: "y".into(),
        },
    ];
    let noted = records().into_iter().zip(notes.into_iter().cycle());
    let keys = noted.map(|((_, record), note)| Entry::Key {
        id: ID,
        record: Cow::Owned(record),
        note,
    });
    let others = [
        Entry::Floor {
            origin_ms: 52,
            partition: 5,
            floor: floor(),
        },
        Entry::Checkpoint(Checkpoint {
            at_ms: 64,
            journal_from: vec![65, 66],
            origin_ms: 52,
            floors: vec![(5, floor())],
        }),
    ];
    keys.chain(others).collect()
}

#[test]
fn a_redis_record_in_every_state() {
    for (state, record) in records() {
        assert_holds(&format!("records/{state}.bin"), record);
    }
    let files = std::fs::read_dir(path("records")).unwrap();
    assert_eq!(files.count(), records().len());
}

#[test]
fn a_floor_an_epoch_and_orders() {
    assert_holds("floor.bin", floor());
    assert_holds("epoch.bin", epoch());
    assert_holds("pause.bin", order(true));
    assert_holds("resume.bin", order(false));
}

#[test]
fn a_journal_record_with_every_kind_of_entry() {
    let mut found = Vec::new();
    let installation = epoch().installation;
    Batch::read(&file("journal.bin"), installation, |it| found.push(it)).unwrap();
    assert_eq!(found, entries());
}

#[test]
fn a_journal_record_of_an_import() {
    let imported = Entry::Key {
        id: ID,
        record: Cow::Owned(claimed()),
        note: Note::Import {
            subject: Box::new(subject()),
            who: "w".into(),
            reason: "y".into(),
        },
    };
    let mut found = Vec::new();
    let installation = epoch().installation;
    Batch::read(&file("import.bin"), installation, |it| found.push(it)).unwrap();
    assert_eq!(found, [imported]);
}

#[derive(Deserialize)]
struct Known {
    command: String,
    canonical: String,
    fingerprint: String,
    gateway_key: String,
    ticket: String,
    reply: String,
}

#[test]
fn known_commands_keep_their_keys_fingerprints_tickets_and_replies() {
    let samples: Vec<Known> = serde_json::from_slice(&file("commands.json")).unwrap();
    let mut kinds = Vec::new();
    for known in samples {
        let message = Message {
            key: None,
            value: Some(known.command.into()),
            headers: Vec::new(),
        };
        let command = Command::read(&message).unwrap();
        let fingerprint = format!("{:032x}", u128::from_be_bytes(command.fingerprint.0));
        assert_eq!(command.body, known.canonical);
        assert_eq!(fingerprint, known.fingerprint);
        assert_eq!(command.id.to_string(), known.gateway_key);
        let succeeded = reply::value(&command.subject, &outcome(Status::Succeeded));
        assert_eq!(succeeded, known.reply);

        let account = &command.subject.account;
        let text = known.ticket.strip_prefix("/v1/requests/").unwrap();
        let ticket = Ticket::read(account, text).unwrap();
        assert_eq!(ticket.arrived_ms, 1_798_804_801_000);
        assert_eq!(ticket.ends, [0, 300, 70_000]);
        let named = ticket.command(account);
        assert_eq!(
            (named.subject, named.fingerprint, named.created_ms),
            (
                command.subject.clone(),
                command.fingerprint,
                command.created_ms
            )
        );
        kinds.push(command.subject.kind.as_str());
    }
    assert_eq!(
        kinds.join(" "),
        "charge authorize capture cancel refund transfer custom"
    );
}
