//! Values whose neighbouring fields all differ, so that swapping two changes the bytes.

use payonce::payment::*;
use payonce::protocol::*;

pub const ID: KeyId = KeyId([0x1d; 16]);
pub const SOURCE: Source = Source {
    partition: 5,
    offset: 300,
};

pub fn subject() -> Subject {
    Subject {
        account: "a".into(),
        key: "k".into(),
        kind: Kind::Refund,
        money: Some(Money {
            amount: 1999,
            currency: "USD".parse().unwrap(),
        }),
    }
}

fn address() -> ReturnAddress {
    ReturnAddress {
        source: SOURCE,
        key: Some("r".into()),
        headers: vec![Header::new("h", "v")],
    }
}

pub fn case() -> SavedCommand {
    SavedCommand {
        subject: subject(),
        body: "{}".into(),
        created_ms: Some(12),
        address: address(),
    }
}

pub fn owed() -> PendingReply {
    PendingReply::Unsent(Box::new(UnsentReply {
        subject: subject(),
        address: address(),
        journal_from: 7,
    }))
}

fn record(state: State) -> Record {
    Record {
        fingerprint: Fingerprint([0xf1; 16]),
        version: Version {
            epoch: 3,
            born_ms: 1000,
            sequence: 2,
        },
        state,
    }
}

fn open(held: bool, doubt: Option<Doubt>) -> Record {
    record(State::Open(Open {
        holder: held.then_some(Holder {
            worker: 17,
            task: 18,
            send_by_ms: 19,
        }),
        changed_ms: 6,
        journal_from: 7,
        gateway: 8,
        resend_until_ms: 9,
        doubt: doubt.map(Box::new),
    }))
}

pub fn unknown() -> Outcome {
    Outcome::because(Status::Unknown, "t")
}

fn doubt(parked: bool, saved: Option<SavedCommand>) -> Option<Doubt> {
    Some(Doubt {
        outcome: unknown(),
        stage: if parked {
            Stage::Parked
        } else {
            Stage::Unparked
        },
        last_send_ms: 11,
        saved,
    })
}

pub fn claimed() -> Record {
    open(true, None)
}

pub fn taken_over() -> Record {
    open(true, doubt(false, None))
}

pub fn parked(saved: Option<SavedCommand>) -> Record {
    open(false, doubt(true, saved))
}

pub fn released() -> Record {
    record(State::Released)
}

pub fn outcome(status: Status) -> Outcome {
    Outcome {
        status,
        payment_id: Some("p".into()),
        reason: None,
        result: Some("{}".into()),
    }
}

pub fn settled(status: Status, pending_reply: PendingReply) -> Record {
    record(State::Final(Final {
        outcome: outcome(status),
        aging_after_ms: 13,
        pending_reply,
    }))
}

pub fn floor() -> Floor {
    Floor {
        offset: 32,
        refused: [33, 35].into(),
        seen_end: SeenEnd {
            offset: 36,
            at_ms: 37,
        },
    }
}

pub fn epoch() -> Epoch {
    Epoch {
        skipped: Vec::new(),
        installation: 1 << 127,
        store: "s".into(),
        windows: Windows {
            max_age_ms: 100,
            retry_window_ms: 20,
        },
        longest_tolerance_ms: 47,
        journal_id: 48,
        journal_from: vec![49, 50],
        origin: Origin {
            topic_id: 51,
            at_ms: 52,
            floors: vec![floor()],
        },
        expire_backlog_before_ms: 53,
        forgotten_before_ms: 54,
        follows: 46,
        begun_ms: 55,
        cause: "c".into(),
        key_recipe: "k".into(),
    }
}
