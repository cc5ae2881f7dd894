//! The state machine by itself, given one event at a time.

use std::time::Duration;

use payonce::payment::{Command, Message, Status};
use payonce::protocol::machine::{
    Action, Context, Delivery, Ending, Event, KeyMachine, Receipt, Reply,
};
use payonce::protocol::{
    Abilities, Answer, Epoch, Floor, Lease, Progress, Record, SeenEnd, Stamp, Stored,
};

use crate::samples::*;

const EPOCH: u64 = 1000;
const NOW_MS: u64 = 1_800_000_000_000;

struct Rig {
    machine: KeyMachine,
    progress: Progress,
    epoch: Epoch,
}

impl Rig {
    fn new() -> Self {
        let value = r#"{"idempotency_key":"k","account":"a","type":"custom"}"#;
        let message = Message {
            value: Some(value.into()),
            ..Message::default()
        };
        let command = Command::read(&message).unwrap();
        let (id, stamp) = (command.id, Stamp::Broker(NOW_MS));
        let delivery = Delivery::new(SOURCE, stamp, message, Ok(command));
        let (offset, at_ms) = (0, NOW_MS);
        Self {
            machine: KeyMachine::new(id, 1, Box::new(delivery)),
            progress: Progress::new(
                SOURCE.partition,
                Floor::new(0, SeenEnd { offset, at_ms }),
                0,
            ),
            epoch: epoch(),
        }
    }

    fn step(&mut self, event: Event) -> Action {
        let lease = Lease::new(Duration::from_secs(10)).renewed(NOW_MS - 6000, NOW_MS - 6000);
        let mut context = Context {
            epoch_number: EPOCH,
            epoch: &self.epoch,
            earliest_ms: NOW_MS,
            latest_ms: NOW_MS + 1,
            worker: 77,
            lease,
            journal_ends: &[0; 64],
            command_topic: "commands",
            gateway: Abilities::default(),
            outlook: Default::default(),
            is_ordered: true,
            may_call: true,
            is_closing: false,
            partition: Some(&mut self.progress),
            alert: None,
        };
        self.machine.step(event, &mut context)
    }

    /// The record that the next action writes.
    fn writes(&mut self, event: Event) -> Record {
        let Action::Write { write, .. } = self.step(event) else {
            panic!("it does not write");
        };
        Record::decode(&write.value).unwrap()
    }

    fn journals(&mut self, event: Event) {
        assert!(matches!(self.step(event), Action::Journal { .. }));
    }

    /// Steps 1 and 2.
    fn claim(&mut self) {
        assert!(matches!(self.step(Event::Done), Action::Admit { .. }));
        assert_eq!(self.writes(Event::Admitted).stage(), "claimed");
        self.journals(Event::Written);
    }
}

fn journalled(epoch: u64) -> Event {
    Event::Journalled(Receipt { offset: 5, epoch })
}

#[test]
fn a_new_key_takes_the_seven_steps() {
    let mut rig = Rig::new();
    rig.claim();
    // A partition's first claim looks at the floor.
    assert!(matches!(rig.step(journalled(EPOCH)), Action::Read(_)));
    assert!(matches!(rig.step(Event::Found(None)), Action::Call { .. }));
    assert!(!rig.machine.may_be_dropped());
    let (answer, sent_ms) = (Some(Answer::Said(outcome(Status::Succeeded))), NOW_MS);
    rig.journals(Event::Called { answer, sent_ms });
    assert!(rig.machine.is_admitted());
    assert_eq!(rig.writes(journalled(EPOCH)).stage(), "succeeded");
    assert!(!rig.machine.is_admitted());
    let Action::Reply(Reply {
        status, is_replay, ..
    }) = rig.step(Event::Written)
    else {
        panic!("it does not reply");
    };
    assert_eq!((status, is_replay), (Status::Succeeded, false));
    assert!(matches!(
        rig.step(Event::Done),
        Action::Finish(Ending::Done)
    ));
}

#[test]
fn a_claim_whose_epoch_has_ended_is_released_with_no_call() {
    let mut rig = Rig::new();
    rig.claim();
    assert_eq!(rig.writes(journalled(EPOCH + 1)).stage(), "released");
}

/// The refused payment may have claimed the key in an epoch in between, and would win the next rebuild.
#[test]
fn a_conflict_rests_on_no_unconfirmed_record_of_an_earlier_epoch() {
    for earlier in [claimed(), taken_over(), released()] {
        let mut rig = Rig::new();
        let mut event = Event::Found(Some(earlier.encode()));
        if earlier.holder().is_some() {
            assert!(matches!(rig.step(event), Action::Read(_)), "its lease");
            event = Event::Found(None);
        }
        let renewed = rig.writes(event);
        assert_eq!(renewed.fingerprint, earlier.fingerprint);
        assert_eq!(renewed.version.epoch, EPOCH);
        rig.journals(Event::Written);
    }
}
