//! Bytes that running installations hold. If a test here fails, add a format version: do not edit the bytes.

use std::borrow::Cow;
use std::fmt::Debug;

use payonce::payment::{KeyId, Kind, Status};
use payonce::protocol::slot::{self, Content};
use payonce::protocol::{
    Batch, Checkpoint, Entry, Epoch, FormatError, Note, PauseCommand, PendingReply, Skipped,
    SkippedIn, Stage, State, Stored,
};

use crate::samples::*;

/// A record's fingerprint and version.
const HEAD: &str = "f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1f1 03 e807 02";
const SUBJECT: &str = "0161 016b 04 01 cf0f 555344";
const ADDRESS: &str = "05 ac02 01 0172 01 0168 01 0176";
const UNKNOWN: &str = "04 00 010174 00";
const FLOOR: &str = "20 02 21 23 24 25";
const INSTALLATION: u128 = 0x000102030405060708090a0b0c0d0e0f;
const BATCH_HEAD: &str = "01 000102030405060708090a0b0c0d0e0f";

fn bytes(hex: &str) -> Vec<u8> {
    let digits = hex.replace(' ', "");
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    (0..digits.len()).step_by(2).map(byte).collect()
}

/// Checks both directions, and that a cut, padded or newer value is refused.
#[track_caller]
fn assert_stored<T: Stored + Debug + PartialEq>(value: T, hex: &str) {
    let mut golden = bytes(hex);
    assert_eq!(value.encode(), golden);
    assert_eq!(T::decode(&golden), Ok(value));
    for length in 0..golden.len() {
        assert_eq!(T::decode(&golden[..length]), Err(FormatError::Damaged));
    }
    assert_eq!(
        T::decode(&[&golden[..], &[0]].concat()),
        Err(FormatError::Damaged)
    );
    for version in [0, 3, 255] {
        golden[0] = version;
        assert_eq!(T::decode(&golden), Err(FormatError::Version(version)));
    }
}

#[test]
fn open_and_released_records() {
    let held = format!("01 {HEAD} 00 01 11 12 13 06 07 08 09");
    assert_stored(claimed(), &format!("{held} 00"));
    assert_stored(taken_over(), &format!("{held} 01 {UNKNOWN} 00 0b 00"));
    let unheld = format!("01 {HEAD} 00 00 06 07 08 09 01 {UNKNOWN} 01 0b");
    assert_stored(parked(None), &format!("{unheld} 00"));
    assert_stored(
        parked(Some(case())),
        &format!("{unheld} 01 {SUBJECT} 027b7d 010c {ADDRESS}"),
    );
    assert_stored(released(), &format!("01 {HEAD} 01"));
}

#[test]
fn only_a_key_that_was_set_aside_takes_format_2_and_so_does_its_batch() {
    let until_ms = 10;
    for (stage, hex) in [
        (Stage::Waiting { until_ms }, "02 0a"),
        (Stage::Sending { until_ms }, "03 0a"),
    ] {
        let mut record = parked(Some(case()));
        let State::Open(open) = &mut record.state else {
            unreachable!()
        };
        open.doubt.as_mut().unwrap().stage = stage;
        let saved = format!("01 {SUBJECT} 027b7d 010c {ADDRESS}");
        assert_stored(
            record.clone(),
            &format!("02 {HEAD} 00 00 06 07 08 09 01 {UNKNOWN} {hex} 0b {saved}"),
        );

        let entries = [record, released()].map(|record| Entry::Key {
            id: ID,
            record: Cow::Owned(record),
            note: Note::None,
        });
        let mut batch = Batch::new(INSTALLATION);
        entries.iter().for_each(|entry| batch.push(&entry.encode()));
        let (value, mut read) = (batch.finish(), Vec::new());
        Batch::read(&value, INSTALLATION, |entry| read.push(entry)).unwrap();
        assert_eq!((value[0], &read[..]), (2, &entries[..]));
    }
}

#[test]
fn only_an_epoch_with_skipped_records_takes_format_2() {
    let skipped = vec![Skipped {
        topic: SkippedIn::Journal,
        partition: 3,
        offsets: 4..5,
        who: "w".into(),
        reason: "y".into(),
    }];
    let fields = String::from_iter(
        epoch().encode()[1..]
            .iter()
            .map(|byte| format!("{byte:02x}")),
    );
    assert_stored(
        Epoch { skipped, ..epoch() },
        &format!("02 {fields} 01 01 03 04 05 0177 0179"),
    );
}

#[test]
fn final_records() {
    let owed_hex = format!("01 {SUBJECT} {ADDRESS} 07");
    for (status, status_hex, pending_reply, debt_hex) in [
        (Status::Succeeded, "00", PendingReply::None, "00"),
        (Status::Declined, "01", owed(), &owed_hex),
        (Status::Failed, "02", PendingReply::Sent, "02"),
    ] {
        let hex = format!("01 {HEAD} 02 {status_hex} 010170 00 01027b7d 0d {debt_hex}");
        assert_stored(settled(status, pending_reply), &hex);
    }
}

#[test]
fn the_usual_result_takes_one_byte() {
    let mut usual = outcome(Status::Succeeded);
    usual.result = Some(r#"{"status":"succeeded"}"#.into());
    let golden = bytes("00 010170 00 02");
    assert_eq!(postcard::to_vec(&usual).unwrap(), golden);
    assert_eq!(postcard::from_bytes(&golden), Ok(usual));
}

#[test]
fn statuses_and_kinds_keep_their_positions() {
    use Kind::*;
    use Status::*;
    let statuses = [
        Succeeded, Declined, Failed, Pending, Unknown, Conflict, Expired, Invalid,
    ];
    assert_eq!(
        postcard::to_vec(&statuses).unwrap(),
        [0, 1, 2, 3, 4, 5, 6, 7]
    );
    let kinds = [Charge, Authorize, Capture, Cancel, Refund, Transfer, Custom];
    assert_eq!(postcard::to_vec(&kinds).unwrap(), [0, 1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_floor_and_an_epoch() {
    assert_stored(floor(), &format!("01 {FLOOR}"));
    let installation = "808080808080808080808080808080808080 02";
    assert_stored(
        epoch(),
        &format!(
            "01 {installation} 0173 64 14 2f 30 02 31 32 33 34 01 {FLOOR} 35 36 2e 37 0163 016b"
        ),
    );
    assert_eq!(
        epoch().commit_tag(),
        "payonce:80000000000000000000000000000000"
    );
}

fn read(hex: &str, installation: u128) -> Result<Vec<Entry<'static>>, FormatError> {
    let mut entries = Vec::new();
    Batch::read(&bytes(hex), installation, |entry| entries.push(entry))?;
    Ok(entries)
}

#[test]
fn a_journal_batch_with_every_entry_and_note() {
    let key = |note| Entry::Key {
        id: ID,
        record: Cow::Owned(released()),
        note,
    };
    let entries = vec![
        key(Note::None),
        key(Note::Delivery {
            subject: Cow::Owned(subject()),
            source: SOURCE,
        }),
        key(Note::Operator {
            who: "w".into(),
            reason: "y".into(),
        }),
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
    let key_hex = format!("00 1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d1d {HEAD} 01");
    let hex = format!(
        "{BATCH_HEAD} \
         {key_hex} 00 \
         {key_hex} 01 {SUBJECT} 05 ac02 \
         {key_hex} 02 0177 0179 \
         01 34 05 {FLOOR} \
         02 40 02 41 42 34 01 05 {FLOOR}"
    );
    let mut batch = Batch::new(INSTALLATION);
    for entry in &entries {
        batch.push(&entry.encode());
    }
    assert_eq!(batch.finish(), bytes(&hex));
    assert_eq!(read(&hex, INSTALLATION), Ok(entries));
}

#[test]
fn a_newer_foreign_or_damaged_batch_is_refused() {
    assert_eq!(read("03 00", INSTALLATION), Err(FormatError::Version(3)));
    assert_eq!(
        read(BATCH_HEAD, INSTALLATION + 1),
        Err(FormatError::Foreign)
    );
    for damaged in [
        "",
        "01 0001",
        &format!("{BATCH_HEAD} 01 34"),
        &format!("{BATCH_HEAD} 03"),
    ] {
        assert_eq!(read(damaged, INSTALLATION), Err(FormatError::Damaged));
    }
}

#[test]
fn slots() {
    for (slot, hex) in [
        (
            slot::lease(0xf1f2f3f4f5f6f7f8),
            "0100000000000000 f1f2f3f4f5f6f7f8",
        ),
        (slot::floor(258), "0200000000000000 0000000000000102"),
        (slot::RESOLVER, "0300000000000000 0000000000000000"),
        (slot::CHECKPOINT, "0400000000000000 0000000000000000"),
    ] {
        assert_eq!(slot[..], bytes(hex));
    }
    assert!(matches!(
        slot::content(slot::floor(258)),
        Content::Floor { partition: 258 }
    ));
    for other in [slot::lease(u64::MAX), slot::RESOLVER, slot::CHECKPOINT] {
        assert!(matches!(slot::content(other), Content::Other));
    }
    // Enough keys that some begin as a reserved slot does.
    for number in 0..2000 {
        let id = KeyId::of("a", &number.to_string());
        assert!(matches!(slot::content(id.0), Content::Key(found) if found == id));
    }
}

#[test]
fn a_pause_keeps_its_bytes_and_its_partition() {
    let order = PauseCommand {
        paused: true,
        who: "w".into(),
        reason: Some("r".into()),
        at_ms: 1000,
    };
    assert_stored(order, "01 01 0177 010172 e807");
    assert_eq!(PauseCommand::PARTITION, 1);
}

#[test]
fn keys_and_floors_keep_their_journal_partitions() {
    let with = |partitions| Epoch {
        journal_from: vec![0; partitions],
        ..epoch()
    };
    let id = KeyId(0xf1020304_ffffffff_ffffffff_ffffffff_u128.to_be_bytes());
    // 0xf1020304 is 4,043,440,900.
    let chosen = [2, 4, 8, 1001].map(|partitions| with(partitions).partition_of_key(id));
    assert_eq!(chosen, [1, 2, 3, 901]);
    assert_eq!(
        [0, 1, 2, 3].map(|partition| with(4).partition_of_floor(partition)),
        [1, 2, 3, 1]
    );
    assert_eq!(Epoch::CHECKPOINT_PARTITION, 0);
}
