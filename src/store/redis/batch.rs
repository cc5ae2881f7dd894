//! A batch as `apply.lua` takes it, and its answer.

use redis::{Cmd, ErrorKind, RedisError, RedisResult, Value};

use super::layout::Shard;
use super::script::{Script, add_marker};
use crate::store::{Applied, Expect, Marker, Operation, Slot, SlotResult};

const READ: u8 = 0;
const IF_ABSENT: u8 = 1;
const IF_VALUE: u8 = 2;
const ALWAYS: u8 = 3;
const IF_ABSENT_BEFORE: u8 = 4;
const EXPIRING: u8 = 8;

const NOTHING: i64 = 0;
const WRITTEN: i64 = 1;
const FULL: i64 = 2;

/// Lua's numbers are exact up to here, and Redis would refuse the very largest halfway through a batch.
const LATEST_EXPIRY_MS: u64 = 1 << 53;

pub fn slot_of(operation: &Operation) -> &Slot {
    match operation {
        Operation::Read(slot) => slot,
        Operation::Write(write) => &write.slot,
    }
}

fn code_of(operation: &Operation) -> u8 {
    let Operation::Write(write) = operation else {
        return READ;
    };
    let condition = match write.expect {
        Expect::Absent => IF_ABSENT,
        Expect::AbsentBefore(_) => IF_ABSENT_BEFORE,
        Expect::Value(_) => IF_VALUE,
        Expect::Anything => ALWAYS,
    };
    condition + write.expires_ms.map_or(0, |_| EXPIRING)
}

pub fn add_keys<'a>(
    call: &mut Cmd,
    shard: &Shard,
    operations: impl IntoIterator<Item = &'a Operation>,
) {
    let mut key = shard.prefix.as_bytes().to_vec();
    for operation in operations {
        key.truncate(shard.prefix.len());
        key.extend_from_slice(slot_of(operation));
        call.arg(&key[..]);
    }
}

pub fn encode(
    script: &Script,
    shard: &Shard,
    shard_count: usize,
    marker: Marker,
    operations: &[&Operation],
) -> Cmd {
    let mut call = script.call(1 + operations.len());
    call.arg(&shard.hash);
    add_keys(&mut call, shard, operations.iter().copied());
    add_marker(&mut call, marker, shard_count);
    let codes: Vec<u8> = operations.iter().copied().map(code_of).collect();
    call.arg(&codes[..]);
    for operation in operations {
        let Operation::Write(write) = operation else {
            continue;
        };
        call.arg(&write.value[..]);
        match &write.expect {
            Expect::Value(expected) => _ = call.arg(&expected[..]),
            Expect::AbsentBefore(limit_ms) => _ = call.arg(limit_ms),
            Expect::Absent | Expect::Anything => {}
        }
        if let Some(expires_ms) = write.expires_ms {
            call.arg(expires_ms.min(LATEST_EXPIRY_MS));
        }
    }
    call
}

fn unreadable() -> RedisError {
    let cause = "unreadable answer to a batch";
    (ErrorKind::UnexpectedReturnType, cause).into()
}

/// The answer to an MGET: an effect for each key that it found.
pub fn decode_values(answer: Value, key_count: usize) -> RedisResult<Vec<Option<SlotResult>>> {
    let found = |item| match item {
        Value::BulkString(value) => Some(SlotResult::Found(Some(value.into()))),
        _ => None,
    };
    match answer {
        Value::Array(items) if items.len() == key_count => {
            Ok(items.into_iter().map(found).collect())
        }
        _ => Err(unreadable()),
    }
}

/// The answer is an effect for each operation, and then the time.
pub fn decode(answer: Value, operation_count: usize) -> RedisResult<Applied> {
    let Value::Array(mut items) = answer else {
        return Err(unreadable());
    };
    let now_ms = match items.pop() {
        Some(Value::Int(now_ms)) if items.len() == operation_count => now_ms.unsigned_abs(),
        _ => return Err(unreadable()),
    };
    let result = |item| match item {
        Value::Int(WRITTEN) => Ok(SlotResult::Written),
        Value::Int(NOTHING) => Ok(SlotResult::Found(None)),
        Value::Int(FULL) => Ok(SlotResult::Full),
        Value::BulkString(value) => Ok(SlotResult::Found(Some(value.into()))),
        _ => Err(unreadable()),
    };
    let results = items.into_iter().map(result).collect::<RedisResult<_>>()?;
    Ok(Applied { now_ms, results })
}
