use std::fmt::Debug;
use std::time::Duration;

use bytes::Bytes;
use payonce::config::RedisSettings;
use payonce::store::{
    Applied, Expect, Marker, Operation, Phase, RedisStore, Slot, SlotResult, Store, StoreError,
    Write,
};

/// Too long for a Lua number, so that rounding would show.
pub const INSTALLATION: u128 = u128::MAX - 7;

pub fn open(name: &str, url: &str) -> RedisStore {
    RedisStore::new(
        name,
        &RedisSettings {
            url: url.into(),
            ..RedisSettings::default()
        },
    )
    .unwrap()
}

pub fn building(epoch: u64) -> Marker {
    Marker {
        installation: INSTALLATION,
        epoch,
        phase: Phase::Building,
    }
}

pub fn ready(epoch: u64) -> Marker {
    Marker {
        phase: Phase::Ready,
        ..building(epoch)
    }
}

pub async fn build(store: &dyn Store, epoch: u64) -> Marker {
    store.survey().await.unwrap();
    store.begin_build(building(epoch)).await.unwrap();
    store.finish_build(building(epoch)).await.unwrap();
    ready(epoch)
}

/// Sixteen numbers in a row fall in sixteen shards.
pub fn slot(number: u32) -> Slot {
    (u128::from(number / 3) << 64 | u128::from(number)).to_be_bytes()
}

pub fn bytes(text: &str) -> Bytes {
    Bytes::copy_from_slice(text.as_bytes())
}

pub fn read(number: u32) -> Operation {
    Operation::Read(slot(number))
}

pub fn write(number: u32, expect: Expect, value: &str, expires_ms: Option<u64>) -> Operation {
    Operation::Write(Write {
        slot: slot(number),
        expect,
        value: bytes(value),
        expires_ms,
    })
}

pub fn claim(number: u32, value: &str) -> Operation {
    write(number, Expect::Absent, value, None)
}

pub fn holding(value: &str) -> Expect {
    Expect::Value(bytes(value))
}

pub fn found(value: &str) -> SlotResult {
    SlotResult::Found(Some(bytes(value)))
}

pub async fn results(
    store: &dyn Store,
    marker: Marker,
    operations: &[Operation],
) -> Vec<SlotResult> {
    store.apply(marker, operations).await.unwrap().results
}

pub async fn in_an_hour_ms(store: &dyn Store, marker: Marker) -> Option<u64> {
    Some(store.apply(marker, &[]).await.unwrap().now_ms + 3_600_000)
}

#[track_caller]
pub fn assert_untrusted(result: Result<impl Debug, StoreError>, cause: &str) {
    assert!(
        matches!(&result, Err(StoreError::Untrusted(text)) if text.contains(cause)),
        "expected Untrusted({cause}), got {result:?}"
    );
}

#[track_caller]
pub fn assert_unfit(result: Result<impl Debug, StoreError>, cause: &str) {
    assert!(
        matches!(&result, Err(StoreError::Unfit(text)) if text.contains(cause)),
        "expected Unfit({cause}), got {result:?}"
    );
}

#[track_caller]
pub fn assert_unavailable(result: Result<impl Debug, StoreError>) {
    assert!(
        matches!(result, Err(StoreError::Unavailable(_))),
        "expected Unavailable, got {result:?}"
    );
}

/// Checks every shard, trying again while the store is unavailable, as a worker does.
pub async fn check_patiently(store: &dyn Store, marker: Marker) -> Result<Applied, StoreError> {
    for _ in 0..20 {
        match store.apply(marker, &[]).await {
            Err(StoreError::Unavailable(_)) => tokio::time::sleep(Duration::from_millis(100)).await,
            verdict => return verdict,
        }
    }
    store.apply(marker, &[]).await
}

/// A store named `pay`, built for epoch 1.
pub async fn built(url: &str) -> (RedisStore, Marker) {
    let store = open("pay", url);
    let marker = build(&store, 1).await;
    (store, marker)
}

pub fn key_of(number: u32) -> Vec<u8> {
    [&b"pay:"[..], &slot(number)].concat()
}

/// A store that is full, with "claim" in slot 1 and nothing in slots 2 and 3.
pub async fn assert_only_claims_are_refused(store: &dyn Store, marker: Marker) {
    let later_ms = in_an_hour_ms(store, marker).await;
    let operations = [
        claim(2, "new"),
        claim(1, "claim"),
        claim(1, "other"),
        write(1, holding("claim"), "final", later_ms),
        write(3, Expect::Anything, "floor", None),
        read(2),
    ];
    let expected = [
        SlotResult::Full,
        SlotResult::Written,
        found("claim"),
        SlotResult::Written,
        SlotResult::Written,
        SlotResult::Found(None),
    ];
    assert_eq!(results(store, marker, &operations).await, expected);
    assert!(store.lock(1, Duration::from_secs(1)).await.unwrap());
}

/// Makes a test of each function for each kind of server.
macro_rules! on_each_flavor {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use $crate::servers::Flavor;

            #[tokio::test]
            async fn system_redis() {
                super::$test(Flavor::System).await;
            }

            #[tokio::test]
            #[ignore = "needs Redis 8: run make test-all"]
            async fn redis_8() {
                super::$test(Flavor::Redis8).await;
            }

            #[tokio::test]
            #[ignore = "needs Valkey: run make test-all"]
            async fn valkey() {
                super::$test(Flavor::Valkey).await;
            }
        }
    )+};
}
pub(crate) use on_each_flavor;
