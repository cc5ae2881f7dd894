//! What is stored where. Workers of two releases must agree on it.

use payonce::store::{Expect, Store};

use crate::helpers::*;
use crate::servers::{Cluster, Flavor, Server};

#[tokio::test]
async fn a_slot_is_a_field_or_a_key_and_never_both() {
    let server = Server::start(Flavor::System);
    let (store, marker) = built(&server.url()).await;
    assert_eq!(
        server.query::<Vec<String>>("HMGET pay:lasting version installation epoch phase shards"),
        [
            "1",
            "fffffffffffffffffffffffffffffff8",
            "00000000000000000001",
            "ready",
            "1"
        ]
    );
    let places = || -> (Option<String>, Option<String>) {
        (
            server
                .try_query(("HGET", "pay:lasting", key_of(1)))
                .unwrap(),
            server.try_query(("GET", key_of(1))).unwrap(),
        )
    };
    let later_ms = in_an_hour_ms(&store, marker).await;
    results(&store, marker, &[claim(1, "open")]).await;
    assert_eq!(places(), (Some("open".into()), None));
    results(
        &store,
        marker,
        &[write(1, holding("open"), "final", later_ms)],
    )
    .await;
    assert_eq!(places(), (None, Some("final".into())));
    assert_eq!(server.try_query(("PEXPIRETIME", key_of(1))).ok(), later_ms);
    results(&store, marker, &[write(1, Expect::Anything, "open", None)]).await;
    assert_eq!(places(), (Some("open".into()), None));
}

#[tokio::test]
async fn a_cluster_is_detected_and_its_shards_are_spread_evenly() {
    let cluster = Cluster::start(Flavor::System);
    let (detected, marker) = built(&cluster.primaries[1].url()).await;
    let mut sixteenths = Vec::new();
    for node in &cluster.primaries {
        for hash in node.query::<Vec<String>>("KEYS *") {
            sixteenths.push(node.query::<u32>(&format!("CLUSTER KEYSLOT {hash}")) / 1024);
        }
    }
    sixteenths.sort_unstable();
    assert_eq!(sixteenths, Vec::from_iter(0..16));

    detected.apply(marker, &[claim(17, "claim")]).await.unwrap();
    let field = [&b"pay:{qp}"[..], &slot(17)].concat();
    assert!(
        cluster.primaries[0]
            .try_query::<bool>(("HEXISTS", "pay:{qp}lasting", field))
            .unwrap()
    );
    let declared = open("pay", &cluster.url());
    assert_eq!(
        results(&declared, marker, &[read(17)]).await,
        [found("claim")]
    );
}
