//! Servers that cannot be used for a while, and lose nothing meanwhile.

use payonce::store::SlotResult::Written;
use payonce::store::Store;

use crate::helpers::*;
use crate::servers::{Cluster, Flavor, Server};

on_each_flavor!(
    evicting_policy,
    out_of_memory,
    read_only,
    scripts_flushed,
    least_permissions
);

/// The commands that `payonce init --print` lists, for one server.
const PERMISSIONS: &str = "~pay:* +eval +evalsha +info +time +exists +get +mget +set +unlink +hget +hmget +hset +hdel +hscan";

async fn evicting_policy(flavor: Flavor) {
    let server = Server::start_with(
        flavor,
        "maxmemory-policy volatile-lru\nrename-command CONFIG SETTINGS",
    );
    assert!(
        server
            .try_query::<()>(&["CONFIG", "GET", "maxmemory-policy"])
            .is_err()
    );
    let store = open("pay", &server.url());
    assert_unfit(store.survey().await, "maxmemory-policy is volatile-lru");
    assert_unfit(store.begin_build(building(1)).await, "maxmemory-policy");

    server.run("SETTINGS SET maxmemory-policy noeviction");
    let marker = build(&store, 1).await;
    server.run("SETTINGS SET maxmemory-policy allkeys-lfu");
    assert_unfit(
        store.apply(marker, &[claim(1, "refused")]).await,
        "maxmemory-policy",
    );
    server.run("SETTINGS SET maxmemory-policy noeviction");
    assert_eq!(
        results(&store, marker, &[claim(1, "claim")]).await,
        [Written]
    );
}

async fn out_of_memory(flavor: Flavor) {
    let server = Server::start(flavor);
    let (store, marker) = built(&server.url()).await;
    results(&store, marker, &[claim(1, "claim")]).await;
    server.run("SCRIPT FLUSH");
    server.run("CONFIG SET maxmemory 1");
    let refusal = server.try_query::<()>(&["SET", "a", "b"]).unwrap_err();
    assert_eq!(refusal.code(), Some("OOM"));
    assert_only_claims_are_refused(&store, marker).await;
    server.run("CONFIG SET maxmemory 1gb");
    assert_eq!(results(&store, marker, &[claim(2, "new")]).await, [Written]);
}

async fn read_only(flavor: Flavor) {
    let server = Server::start(flavor);
    let replica = server.start_replica();
    let (store, marker) = built(&server.url()).await;
    server.run("CONFIG SET min-replicas-to-write 2");
    assert_unavailable(store.apply(marker, &[claim(1, "refused")]).await);
    server.run("CONFIG SET min-replicas-to-write 0");
    assert_eq!(
        results(&store, marker, &[claim(1, "claim")]).await,
        [Written]
    );

    let misled = open("pay", &replica.url());
    assert_unavailable(misled.survey().await);
    replica.run("CONFIG SET replica-read-only no");
    assert_unavailable(misled.begin_build(building(2)).await);
}

async fn scripts_flushed(flavor: Flavor) {
    let server = Server::start(flavor);
    let (store, marker) = built(&server.url()).await;
    results(&store, marker, &[claim(1, "first")]).await;
    server.run("SCRIPT FLUSH");
    server.run("CONFIG RESETSTAT");
    for _ in 0..2 {
        let batch = [claim(2, "second"), claim(1, "other")];
        assert_eq!(
            results(&store, marker, &batch).await,
            [Written, found("first")]
        );
    }
    assert_eq!(server.info("errorstat_NOSCRIPT"), "count=1");
}

async fn least_permissions(flavor: Flavor) {
    let server = Server::start(flavor);
    server.run(&format!("ACL SETUSER worker on >p@ss/w:rd {PERMISSIONS}"));
    let url = format!("redis://worker:p%40ss%2Fw:rd@{}", server.address());
    let (store, marker) = built(&url).await;
    results(&store, marker, &[claim(1, "claim")]).await;
    assert_eq!(
        store
            .lasting(marker, Default::default())
            .await
            .unwrap()
            .values
            .len(),
        1
    );
    server.run("CONFIG SET maxmemory 1");
    assert_only_claims_are_refused(&store, marker).await;
    assert_eq!(results(&store, marker, &[read(1)]).await, [found("final")]);

    server.run("ACL SETUSER worker -time");
    assert_unfit(store.apply(marker, &[]).await, "must allow");
    server.run("ACL SETUSER worker -info");
    assert_unfit(store.survey().await, "must allow");
}

#[tokio::test]
async fn info_without_the_signs_of_a_loss() {
    // LOLWUT takes any arguments, and answers with a text that has none of the fields.
    let settings = "rename-command INFO HIDDEN\nrename-command LOLWUT INFO";
    let server = Server::start_with(Flavor::System, settings);
    let store = open("pay", &server.url());
    assert_unfit(store.survey().await, "INFO does not report");
    assert_unfit(store.begin_build(building(1)).await, "INFO does not report");
}

#[tokio::test]
async fn foreign_key_in_place_of_the_hash() {
    let server = Server::start(Flavor::System);
    let (store, marker) = built(&server.url()).await;
    server.run("SET pay:lasting stray");
    assert_unfit(store.apply(marker, &[claim(1, "claim")]).await, "\"pay:\"");
    server.run("DEL pay:lasting");
    assert_untrusted(store.apply(marker, &[]).await, "missing");
}

#[tokio::test]
async fn a_shard_on_the_move_is_never_read_as_empty() {
    let cluster = Cluster::start(Flavor::System);
    for node in &cluster.primaries {
        node.run(&format!(
            "ACL SETUSER worker on >secret {PERMISSIONS} +cluster|slots +ping +asking"
        ));
    }
    let (store, marker) = built(&cluster.url().replace("://", "://worker:secret@")).await;
    results(&store, marker, &[claim(1, "claim")]).await;

    let (from, to) = (&cluster.primaries[0], &cluster.primaries[1]);
    let hash_slot: u16 = from.query("CLUSTER KEYSLOT {qp}");
    let [from_id, to_id] = [from, to].map(|node| node.query::<String>("CLUSTER MYID"));
    to.run(&format!("CLUSTER SETSLOT {hash_slot} IMPORTING {from_id}"));
    from.run(&format!("CLUSTER SETSLOT {hash_slot} MIGRATING {to_id}"));
    from.run(&format!(
        "MIGRATE 127.0.0.1 {} pay:{{qp}}lasting 0 10000",
        to.port()
    ));
    assert!(store.apply(marker, &[claim(1, "other")]).await.is_err());
    assert_untrusted(check_patiently(&store, marker).await, "run_id");

    for node in [to, from, &cluster.primaries[2]] {
        node.run(&format!("CLUSTER SETSLOT {hash_slot} NODE {to_id}"));
    }
    let next = build(&store, 2).await;
    assert_eq!(
        results(&store, next, &[claim(1, "rebuilt")]).await,
        [Written]
    );
}
