//! Each way in which Redis loses data must end the marker.

use payonce::store::SlotResult::Written;
use payonce::store::{Expect, Marker, Store};

use crate::helpers::*;
use crate::servers::{Cluster, Flavor, Sentinel, Server, wait_until};

on_each_flavor!(
    flush,
    flush_during_a_build,
    restart_from_a_snapshot,
    eviction,
    eviction_and_then_failover,
    demotion_and_promotion,
    clock_set_back,
    slot_of_another_type,
    sentinel_failover,
    cluster_failover,
);

/// No claim is granted, and only a new epoch mends that.
async fn assert_needs_a_rebuild(store: &dyn Store, marker: Marker, cause: &str) {
    assert_untrusted(check_patiently(store, marker).await, cause);
    assert_untrusted(store.apply(marker, &[claim(0, "again")]).await, cause);
    assert_untrusted(store.finish_build(marker).await, cause);
    let next = build(store, marker.epoch + 1).await;
    assert_eq!(
        results(store, next, &[claim(0, "rebuilt")]).await,
        [Written]
    );
}

/// Has the server evict the one expiring key, and leaves it fit again.
async fn evict(server: &Server, store: &dyn Store, marker: Marker) {
    let later_ms = in_an_hour_ms(store, marker).await;
    results(
        store,
        marker,
        &[write(1, Expect::Absent, "final", later_ms)],
    )
    .await;
    server.run("CONFIG SET maxmemory-policy volatile-lru maxmemory 1");
    wait_until("the key is evicted", || server.info("evicted_keys") == "1");
    server.run("CONFIG SET maxmemory 0 maxmemory-policy noeviction");
}

async fn flush(flavor: Flavor) {
    let server = Server::start(flavor);
    let (store, marker) = built(&server.url()).await;
    server.run("FLUSHALL");
    assert_needs_a_rebuild(&store, marker, "missing").await;
}

async fn flush_during_a_build(flavor: Flavor) {
    let server = Server::start(flavor);
    let store = open("pay", &server.url());
    store.begin_build(building(1)).await.unwrap();
    server.run("FLUSHALL");
    assert_needs_a_rebuild(&store, building(1), "missing").await;
}

async fn restart_from_a_snapshot(flavor: Flavor) {
    let mut server = Server::start(flavor);
    let (store, marker) = built(&server.url()).await;
    server.run("SAVE");
    results(&store, marker, &[claim(0, "lost")]).await;
    server.restart();
    assert_eq!(server.query::<String>("HGET pay:lasting phase"), "ready");
    assert_needs_a_rebuild(&store, marker, "restarted").await;
}

async fn eviction(flavor: Flavor) {
    let server = Server::start(flavor);
    let (store, marker) = built(&server.url()).await;
    evict(&server, &store, marker).await;
    assert_untrusted(store.apply(marker, &[]).await, "evicted");
    server.run("CONFIG RESETSTAT");
    assert_eq!(server.info("evicted_keys"), "0");
    assert_needs_a_rebuild(&store, marker, "evicted").await;
}

async fn eviction_and_then_failover(flavor: Flavor) {
    let primary = Server::start(flavor);
    let replica = primary.start_replica();
    let (store, marker) = built(&primary.url()).await;
    evict(&primary, &store, marker).await;
    replica.catch_up_with(&primary);
    replica.promote();
    assert_eq!(replica.info("evicted_keys"), "0");
    assert_eq!(replica.query::<u32>("DBSIZE"), 1);
    assert_needs_a_rebuild(&open("pay", &replica.url()), marker, "failed over").await;
}

async fn demotion_and_promotion(flavor: Flavor) {
    let first = Server::start(flavor);
    let second = first.start_replica();
    let (store, marker) = built(&first.url()).await;
    let run_id = first.info("run_id");
    second.catch_up_with(&first);
    second.promote();
    assert_eq!(
        results(&store, marker, &[claim(0, "lost")]).await,
        [Written]
    );

    first.follow(&second);
    assert_unavailable(store.apply(marker, &[]).await);
    first.promote();
    assert_eq!(first.info("run_id"), run_id);
    assert!(
        !first
            .try_query::<bool>(("HEXISTS", "pay:lasting", key_of(0)))
            .unwrap()
    );
    assert_needs_a_rebuild(&store, marker, "master_replid").await;
}

async fn clock_set_back(flavor: Flavor) {
    let server = Server::start(flavor);
    let (store, marker) = built(&server.url()).await;
    // The time that it remembers is moved instead of the machine's clock.
    let remember = |time_ms: u64| server.run(&format!("HSET pay:lasting clock_ms {time_ms}"));
    remember(5);
    let now_ms = store.apply(marker, &[]).await.unwrap().now_ms;
    assert_eq!(server.query::<u64>("HGET pay:lasting clock_ms"), now_ms);
    remember(now_ms + 50_000);
    store.apply(marker, &[]).await.unwrap();
    remember(now_ms + 600_000);
    assert_untrusted(store.apply(marker, &[]).await, "clock");
    remember(now_ms);
    assert_needs_a_rebuild(&store, marker, "clock").await;
}

async fn slot_of_another_type(flavor: Flavor) {
    let server = Server::start(flavor);
    let (store, marker) = built(&server.url()).await;
    let later_ms = in_an_hour_ms(&store, marker).await;
    results(
        &store,
        marker,
        &[write(1, Expect::Absent, "final", later_ms)],
    )
    .await;
    server
        .try_query::<()>(("RPUSH", key_of(0), "stray"))
        .unwrap();
    let batch = [read(1), claim(0, "claim"), claim(2, "claim")];
    assert_untrusted(store.apply(marker, &batch).await, "another type");
    assert_needs_a_rebuild(&store, marker, "another type").await;
    assert_eq!(
        results(&store, ready(2), &[read(1)]).await,
        [found("final")]
    );
}

async fn sentinel_failover(flavor: Flavor) {
    let mut sentinel = Sentinel::start(flavor);
    let (store, marker) = built(&sentinel.url()).await;
    sentinel.replica.catch_up_with(&sentinel.primary);
    sentinel.failover();
    sentinel.replica.kill();
    sentinel.sentinels[0].freeze();
    sentinel.sentinels[1].kill();
    assert_needs_a_rebuild(&store, marker, "failed over").await;
    assert_eq!(sentinel.primary.query::<u64>("HGET pay:lasting epoch"), 2);
}

async fn cluster_failover(flavor: Flavor) {
    let mut cluster = Cluster::start(flavor);
    cluster.add_replica();
    let (store, marker) = built(&cluster.url()).await;
    cluster
        .replica
        .as_ref()
        .unwrap()
        .catch_up_with(&cluster.primaries[0]);
    cluster.primaries[0].freeze();
    cluster.failover();
    assert_needs_a_rebuild(&store, marker, "failed over").await;
}

#[tokio::test]
async fn flush_of_one_cluster_node() {
    let cluster = Cluster::start(Flavor::System);
    let (store, marker) = built(&cluster.url()).await;
    cluster.primaries[0].run("FLUSHALL");
    assert_eq!(
        store.survey().await.unwrap().installation,
        Some(INSTALLATION)
    );
    assert_needs_a_rebuild(&store, marker, "missing").await;
}

#[tokio::test]
async fn marker_of_another_format() {
    let server = Server::start(Flavor::System);
    for (field, cause) in [("version", "version"), ("shards", "number of shards")] {
        server.run("FLUSHALL");
        let (store, marker) = built(&server.url()).await;
        server.run(&format!("HSET pay:lasting {field} 2"));
        assert_needs_a_rebuild(&store, marker, cause).await;
    }
}
