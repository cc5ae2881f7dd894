//! The faults that the simulation causes must look as they do on Redis.

use std::cell::Cell;
use std::rc::Rc;

use payonce::store::{Expect, Marker, MemoryStore, Store};

use crate::helpers::*;
use crate::memory_faults::StoreFaults;

async fn with_a_claim() -> (MemoryStore, Marker, Rc<Cell<u64>>) {
    let now_ms = Rc::new(Cell::new(1_000_000));
    let clock = now_ms.clone();
    let store = MemoryStore::new("pay", Rc::new(move || clock.get()));
    let marker = build(&store, 1).await;
    results(&store, marker, &[claim(1, "claim")]).await;
    (store, marker, now_ms)
}

#[tokio::test]
async fn a_flush_takes_the_marker() {
    let (store, marker, _) = with_a_claim().await;
    store.flush();
    assert_eq!(store.peek(slot(1)), None);
    assert_untrusted(store.apply(marker, &[]).await, "missing");
}

#[tokio::test]
async fn a_snapshot_is_trusted_by_no_other_identity() {
    let (store, marker, _) = with_a_claim().await;
    let replica = MemoryStore::new("pay", Rc::new(|| 1_000_000)).with_identity(1);
    replica.restore(store.snapshot());
    store.change_identity();
    for store in [store, replica] {
        assert_eq!(store.peek(slot(1)), Some(bytes("claim")));
        assert_untrusted(store.apply(marker, &[]).await, "failed over");
        build(&store, 2).await;
    }
}

#[tokio::test]
async fn only_a_live_expiring_value_is_evicted() {
    let (store, marker, now_ms) = with_a_claim().await;
    results(
        &store,
        marker,
        &[write(2, Expect::Absent, "final", Some(1_000_001))],
    )
    .await;
    now_ms.set(1_000_001);
    assert_eq!(store.evict(7), None);
    results(
        &store,
        marker,
        &[write(3, Expect::Absent, "final", Some(2_000_000))],
    )
    .await;
    assert_eq!(store.evict(7), Some(slot(3)));
    assert_untrusted(store.apply(marker, &[]).await, "evicted");
}

#[tokio::test]
async fn a_full_store_refuses_only_claims() {
    let (store, marker, _) = with_a_claim().await;
    store.set_full(true);
    assert_only_claims_are_refused(&store, marker).await;
}

#[tokio::test]
async fn a_clock_that_went_back_ends_the_marker_for_good() {
    let (store, marker, now_ms) = with_a_claim().await;
    now_ms.set(950_000);
    store.apply(marker, &[]).await.unwrap();
    for time_ms in [900_000, 1_000_000] {
        now_ms.set(time_ms);
        assert_untrusted(store.apply(marker, &[]).await, "clock");
    }
}
