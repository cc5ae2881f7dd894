//! Whatever decodes must survive being stored again, and so must all that the protocol makes of it.

use std::borrow::Cow;
use std::fmt::Debug;

use payonce::payment::{Command, Message, Status};
use payonce::protocol::*;

use crate::{Target, samples, seed};

pub const TARGET: Target = Target { seeds, check };

const INSTALLATION: u128 = 7;
const NOW_MS: u64 = 1_800_000_000_000;
const CHARGE: &str =
    r#"{"type":"charge","idempotency_key":"k","account":"a","amount":5,"currency":"USD"}"#;

fn seeds() -> Vec<Vec<u8>> {
    let records = [
        samples::claimed(),
        samples::taken_over(),
        samples::parked(Some(samples::case())),
        samples::released(),
        samples::settled(Status::Succeeded, PendingReply::None),
        samples::settled(Status::Declined, samples::owed()),
    ];
    let key = |record| Entry::Key {
        id: samples::ID,
        record: Cow::Borrowed(record),
        note: Note::Delivery {
            subject: Cow::Owned(samples::subject()),
            source: samples::SOURCE,
        },
    };
    let mut entries: Vec<_> = records.iter().map(key).collect();
    entries.push(Entry::Floor {
        origin_ms: 1,
        partition: 2,
        floor: samples::floor(),
    });
    entries.push(Entry::Checkpoint(Checkpoint {
        at_ms: 3,
        journal_from: vec![4, 5],
        origin_ms: 6,
        floors: vec![(7, samples::floor())],
    }));
    let mut seeds: Vec<_> = records.iter().map(|one| seed(0, one.encode())).collect();
    seeds.push(seed(1, samples::floor().encode()));
    seeds.push(seed(2, samples::epoch().encode()));
    seeds.extend(entries.windows(2).map(|pair| seed(3, batch_of(pair))));
    seeds
}

fn check(input: &[u8]) {
    let [choice, bytes @ ..] = input else { return };
    match choice % 4 {
        0 => decoded(bytes).map(|record| use_record(&record, &samples::epoch())),
        1 => decoded(bytes).map(|floor| use_floor(&floor)),
        2 => decoded(bytes).map(|epoch| use_epoch(&epoch)),
        _ => entries_of(bytes).map(use_entries),
    };
}

fn decoded<Value: Stored + PartialEq + Debug>(bytes: &[u8]) -> Option<Value> {
    let value = Value::decode(bytes).ok()?;
    assert_eq!(Value::decode(&value.encode()).as_ref(), Ok(&value));
    let cut = Value::decode(&bytes[..bytes.len() - 1]);
    assert_eq!(cut, Err(FormatError::Damaged));
    Some(value)
}

fn batch_of(entries: &[Entry]) -> Vec<u8> {
    let mut batch = Batch::new(INSTALLATION);
    entries.iter().for_each(|entry| batch.push(&entry.encode()));
    batch.finish().into()
}

fn entries_of(bytes: &[u8]) -> Option<Vec<Entry<'static>>> {
    let mut entries = Vec::new();
    Batch::read(bytes, INSTALLATION, |entry| entries.push(entry)).ok()?;
    Some(entries)
}

fn use_entries(entries: Vec<Entry<'static>>) {
    assert_eq!(entries_of(&batch_of(&entries)).as_ref(), Some(&entries));
    let epoch = samples::epoch();
    let mut fold = Fold::default();
    let (mut journalled, mut rebuilt) = (Vec::new(), Vec::new());
    for entry in entries {
        match entry {
            Entry::Key { id, record, .. } => {
                use_record(&record, &epoch);
                journalled.push(id);
                rebuilt.extend(fold.add(id, record.into_owned()).map(|_| id));
            }
            Entry::Floor { floor, .. } => use_floor(&floor),
            Entry::Checkpoint(checkpoint) => {
                assert!(!checkpoint.is_ripe(&epoch, NOW_MS) || checkpoint.at_ms < NOW_MS);
                (checkpoint.floors.iter()).for_each(|(_, floor)| use_floor(floor));
            }
        }
    }
    rebuilt.extend(fold.finish().into_iter().map(|(id, _)| id));
    assert!(journalled.iter().all(|id| rebuilt.contains(id)));
}

fn use_record(record: &Record, epoch: &Epoch) {
    thread_local!(static COMMAND: Command = Command::read(&Message {
        key: None,
        value: Some(CHARGE.into()),
        headers: Vec::new(),
    }).unwrap());
    let command = Command {
        fingerprint: record.fingerprint,
        ..COMMAND.with(Command::clone)
    };
    let situation = Situation {
        epoch,
        answered_before: false,
        arrived_ms: NOW_MS,
        now_ms: NOW_MS,
    };
    match judge(Some(record), &command, situation) {
        Handling::Run { .. } => assert_eq!(record.state, State::Released),
        Handling::Replay(outcome) => {
            assert_eq!(outcome.status.is_final(), record.as_final().is_some());
        }
        _ => {}
    }
    assert_eq!(&merge(record.clone(), record.clone()), record);
    if let Some(expires_ms) = record.expires_ms(epoch.windows) {
        assert!(expires_ms >= record.version.born_ms);
    }
    for next in successors(record, &command) {
        let standing = merge(record.clone(), next.clone());
        assert_eq!(standing.version, next.version);
        assert!(next.as_final().is_some() || next.version > record.version);
    }
    let longer = record.outliving(NOW_MS, epoch.windows, NOW_MS);
    assert!(
        longer.is_none_or(|it| it.expires_ms(epoch.windows) >= record.expires_ms(epoch.windows))
    );
}

fn successors(record: &Record, command: &Command) -> Vec<Record> {
    let claimant = Claimant {
        worker: 1,
        task: 2,
        epoch: record.version.epoch,
        now_ms: NOW_MS,
        patience_ms: 1000,
        gateway: 8,
        deduplicates_for_ms: Some(86_400_000),
    };
    match &record.state {
        State::Released => vec![claimant.claim(command, Some(record), NOW_MS + 1, 0)],
        State::Final(settled) => vec![record.replied(settled, NOW_MS)],
        State::Open(open) => {
            let mut next = vec![
                claimant.take_over(record, open, Some(samples::case()), true),
                record.parked(open, samples::unknown(), None, NOW_MS),
                record.settled(open, samples::outcome(Status::Succeeded), None, NOW_MS),
            ];
            next.extend(record.released());
            next
        }
    }
}

fn use_floor(floor: &Floor) {
    let other = samples::floor();
    let merged = floor.clone().merged(&other);
    let forbidden = |floor: &Floor| {
        floor
            .offset
            .checked_sub(1)
            .into_iter()
            .chain(floor.refused.clone())
    };
    assert!((forbidden(floor).chain(forbidden(&other))).all(|offset| merged.forbids(offset)));
}

fn use_epoch(epoch: &Epoch) {
    for partition in [
        epoch.partition_of_key(samples::ID),
        epoch.partition_of_floor(3),
    ] {
        assert!(epoch.key_partitions().contains(&partition));
    }
    assert!(epoch.windows.checkpoint_period_ms() > 0);
    assert_eq!(Epoch::in_force(vec![(1, epoch.clone())]).len(), 1);
    (0..3).for_each(|partition| use_floor(&epoch.origin.first_floor(partition, None)));
    let checkpoint = Checkpoint {
        at_ms: NOW_MS,
        journal_from: Vec::new(),
        origin_ms: 0,
        floors: Vec::new(),
    };
    assert!(!checkpoint.is_ripe(epoch, NOW_MS));
    use_record(&samples::released(), epoch);
    use_record(&samples::settled(Status::Failed, PendingReply::Sent), epoch);
}
