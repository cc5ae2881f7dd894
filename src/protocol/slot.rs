//! Where things live in the store, and how they are written. A key's record lives at its id,
//! whose seventh byte is never zero.

use bytes::Bytes;

use super::{FormatError, Record, Stored, Windows};
use crate::payment::KeyId;

pub type Slot = [u8; 16];

/// Held by the one worker that looks after open keys.
pub const RESOLVER: Slot = reserved(3, 0);
/// Present while the latest checkpoint is recent.
pub const CHECKPOINT: Slot = reserved(4, 0);
/// Present while a worker has stuck accounts, and names them.
pub const STUCK: Slot = reserved(5, 0);
const FLOOR_KIND: u8 = 2;

pub enum Content {
    Key(KeyId),
    Floor { partition: u32 },
    Other,
}

/// Takes effect if the slot holds what is expected, or already holds `value`, so it is safe to run
/// twice. Either way the slot then has this expiry. An expiry in the past empties the slot.
#[derive(Clone, Debug)]
pub struct Write {
    pub slot: Slot,
    pub expect: Expect,
    /// Never empty.
    pub value: Bytes,
    /// On the store's clock. Without one the value is lasting.
    pub expires_ms: Option<u64>,
}

#[derive(Clone, Debug)]
pub enum Expect {
    Absent,
    /// Absent, while the store's clock is before this time.
    AbsentBefore(u64),
    Value(Bytes),
    Anything,
}

/// A value with the exact bytes that the store has for it, which a later write is conditional on.
#[derive(Clone, Debug)]
pub struct Seen<Value = Record> {
    pub value: Value,
    pub bytes: Bytes,
}

impl<Value: Stored> Seen<Value> {
    pub fn new(value: Value) -> Self {
        let bytes = value.encode();
        Self { value, bytes }
    }

    pub fn decode(bytes: Bytes) -> Result<Self, FormatError> {
        Value::decode(&bytes).map(|value| Self { value, bytes })
    }

    pub fn over(&self, slot: Slot, earlier: Option<&Self>, expires_ms: Option<u64>) -> Write {
        let expect = earlier.map_or(Expect::Absent, |it| Expect::Value(it.bytes.clone()));
        Write {
            slot,
            expect,
            value: self.bytes.clone(),
            expires_ms,
        }
    }
}

impl Seen {
    /// The write that puts this record in the place of `earlier`.
    pub fn replacing(&self, id: KeyId, earlier: Option<&Self>, windows: Windows) -> Write {
        self.over(id.0, earlier, self.value.expires_ms(windows))
    }
}

/// Present while that worker is alive. One lease covers all its claims.
pub fn lease(worker: u64) -> Slot {
    reserved(1, worker)
}

pub fn floor(partition: u32) -> Slot {
    reserved(FLOOR_KIND, partition.into())
}

pub fn content(slot: Slot) -> Content {
    match slot {
        _ if slot[6] != 0 => Content::Key(KeyId(slot)),
        [FLOOR_KIND, ..] => Content::Floor {
            partition: u128::from_be_bytes(slot) as u32,
        },
        _ => Content::Other,
    }
}

const fn reserved(kind: u8, number: u64) -> Slot {
    ((kind as u128) << 120 | number as u128).to_be_bytes()
}
