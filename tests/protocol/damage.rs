//! Values that decode, but that payonce cannot have written. Acting on one could charge again.

use std::borrow::Cow;

use payonce::payment::Status;
use payonce::protocol::*;

use crate::samples::*;

fn changed<Value>(mut value: Value, change: impl FnOnce(&mut Value)) -> Value {
    change(&mut value);
    value
}

fn open_with(change: impl FnOnce(&mut Open)) -> Record {
    changed(taken_over(), |record| match &mut record.state {
        State::Open(open) => change(open),
        _ => unreachable!(),
    })
}

#[track_caller]
fn assert_refused_in_a_batch(entry: Entry) {
    let mut batch = Batch::new(1);
    batch.push(&entry.encode());
    let read = Batch::read(&batch.finish(), 1, |entry| panic!("{entry:?}"));
    assert_eq!(read, Err(FormatError::Damaged));
}

#[test]
fn impossible_records_are_damaged() {
    for record in [
        changed(released(), |record| record.version.born_ms = u64::MAX),
        changed(claimed(), |record| record.version.sequence = u32::MAX),
        settled(Status::Unknown, PendingReply::None),
        open_with(|open| open.changed_ms = u64::MAX),
        open_with(|open| open.holder.as_mut().unwrap().send_by_ms = u64::MAX),
        open_with(|open| open.doubt.as_mut().unwrap().outcome.status = Status::Failed),
    ] {
        assert_eq!(Record::decode(&record.encode()), Err(FormatError::Damaged));
        assert_refused_in_a_batch(Entry::Key {
            id: ID,
            record: Cow::Owned(record),
            note: Note::None,
        });
    }
}

#[test]
fn impossible_epochs_floors_and_checkpoints_are_damaged() {
    let late_floor = changed(floor(), |floor| floor.seen_end.at_ms = u64::MAX);
    let no_time = Windows {
        max_age_ms: 0,
        retry_window_ms: 0,
    };
    for epoch in [
        changed(epoch(), |epoch| epoch.journal_from.clear()),
        changed(epoch(), |epoch| epoch.journal_from.truncate(1)),
        changed(epoch(), |epoch| epoch.windows = no_time),
        changed(epoch(), |epoch| epoch.windows.retry_window_ms = u64::MAX),
        changed(epoch(), |epoch| epoch.longest_tolerance_ms = u64::MAX),
        changed(epoch(), |epoch| epoch.origin.floors[0] = late_floor.clone()),
    ] {
        assert_eq!(Epoch::decode(&epoch.encode()), Err(FormatError::Damaged));
    }
    assert_refused_in_a_batch(Entry::Floor {
        origin_ms: 1,
        partition: 0,
        floor: late_floor,
    });
    assert_refused_in_a_batch(Entry::Checkpoint(Checkpoint {
        at_ms: u64::MAX,
        journal_from: vec![0, 0],
        origin_ms: 1,
        floors: Vec::new(),
    }));
}

#[test]
fn a_huge_lifetime_does_not_wrap_around_to_the_past() {
    let record = claimed();
    let paid = outcome(Status::Succeeded);
    let record = record.settled(record.open().unwrap(), paid, Some(u64::MAX), 0);
    let record = Record::decode(&record.encode()).unwrap();
    assert_eq!(record.expires_ms(epoch().windows), Some(u64::MAX));
}
