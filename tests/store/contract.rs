//! What every store must do, run on each of them.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use payonce::store::SlotResult::{Found, Written};
use payonce::store::{
    Cursor, Expect, MAX_BATCH, Marker, MemoryStore, Operation, Slot, Store, Write,
};

use crate::helpers::*;
use crate::servers::{Cluster, Flavor, Sentinel, Server};

/// `fresh` gives an empty store for each name.
async fn keeps_the_contract<S: Store>(fresh: impl Fn(&str) -> S) {
    grants_nothing_without_its_marker(&fresh("marker")).await;
    builds_only_forwards(&fresh("build")).await;
    writes_on_conditions(&fresh("conditions")).await;
    refuses_a_late_claim(&fresh("late")).await;
    expires_values(&fresh("expiry")).await;
    walks_the_lasting_values(&fresh("walk")).await;
    reads_many_at_once(&fresh("reads")).await;
    locks_for_one_holder(&fresh("lock")).await;
    agrees_with_memory_on_random_batches(&fresh("random")).await;
}

fn memory(name: &str) -> MemoryStore {
    MemoryStore::new(
        name,
        Rc::new(|| UNIX_EPOCH.elapsed().unwrap().as_millis() as u64),
    )
}

#[tokio::test]
async fn in_memory() {
    keeps_the_contract(memory).await;
}

#[tokio::test]
async fn on_redis_url() {
    let url = std::env::var("REDIS_URL").unwrap_or_else(|_| "redis://127.0.0.1:6379".into());
    let run = fastrand::u64(..);
    keeps_the_contract(|name| open(&format!("test-{run:x}-{name}"), &url)).await;
}

on_each_flavor!(on_one_server, through_sentinel, on_a_cluster);

async fn on_one_server(flavor: Flavor) {
    let server = Server::start(flavor);
    keeps_the_contract(|name| open(name, &server.url())).await;
}

async fn through_sentinel(flavor: Flavor) {
    let sentinel = Sentinel::start(flavor);
    keeps_the_contract(|name| open(name, &sentinel.url())).await;
}

async fn on_a_cluster(flavor: Flavor) {
    let cluster = Cluster::start(flavor);
    keeps_the_contract(|name| open(name, &cluster.url())).await;
}

async fn walk(store: &dyn Store, marker: Marker) -> BTreeMap<Slot, Bytes> {
    let (mut values, mut next) = (BTreeMap::new(), Some(Cursor::default()));
    while let Some(cursor) = next {
        let page = store.lasting(marker, cursor).await.unwrap();
        values.extend(page.values);
        next = page.next;
    }
    values
}

async fn refuses_a_late_claim(store: &dyn Store) {
    let marker = build(store, 1).await;
    let now_ms = store.apply(marker, &[]).await.unwrap().now_ms;
    let later_ms = in_an_hour_ms(store, marker).await;
    let late = || Expect::AbsentBefore(now_ms);
    let timely = || Expect::AbsentBefore(u64::MAX);
    let (operations, expected): (Vec<_>, Vec<_>) = [
        (write(1, late(), "late", None), Found(None)),
        (write(1, timely(), "first", later_ms), Written),
        (write(1, timely(), "second", None), found("first")),
        (write(1, late(), "second", None), found("first")),
        // A repeat of a write that took effect says so, however late.
        (write(1, late(), "first", None), Written),
    ]
    .into_iter()
    .unzip();
    assert_eq!(results(store, marker, &operations).await, expected);
}

/// Redis takes another path for a large batch of reads.
async fn reads_many_at_once(store: &dyn Store) {
    let marker = build(store, 1).await;
    let later_ms = in_an_hour_ms(store, marker).await;
    let is_present = |number: &u32| !number.is_multiple_of(3);
    let put = |number: u32| {
        write(
            number,
            Expect::Absent,
            &number.to_string(),
            later_ms.filter(|_| number % 3 == 1),
        )
    };
    results(
        store,
        marker,
        &Vec::from_iter((0..900).filter(is_present).map(put)),
    )
    .await;

    let reads = Vec::from_iter((0..900).map(read));
    let expected = (0..900).map(|number| match is_present(&number) {
        true => found(&number.to_string()),
        false => Found(None),
    });
    assert_eq!(
        results(store, marker, &reads).await,
        Vec::from_iter(expected)
    );
    let expiring = Vec::from_iter((1..900).step_by(3).map(read));
    assert_untrusted(store.apply(ready(2), &expiring).await, "another epoch");
}

async fn grants_nothing_without_its_marker(store: &dyn Store) {
    let claims = [claim(1, "refused")];
    assert_eq!(store.survey().await.unwrap().installation, None);
    assert_untrusted(store.apply(ready(1), &claims).await, "missing");
    assert_untrusted(store.apply(ready(1), &[]).await, "missing");
    assert_untrusted(store.lasting(ready(1), Cursor::default()).await, "missing");
    assert_untrusted(store.finish_build(building(1)).await, "missing");

    store.begin_build(building(1)).await.unwrap();
    assert_eq!(
        store.survey().await.unwrap().installation,
        Some(INSTALLATION)
    );
    assert_untrusted(store.apply(ready(1), &claims).await, "another phase");
    assert_untrusted(store.finish_build(building(2)).await, "another epoch");

    store.finish_build(building(1)).await.unwrap();
    store.finish_build(building(1)).await.unwrap();
    let stranger = Marker {
        installation: INSTALLATION - 1,
        ..ready(1)
    };
    assert_untrusted(store.apply(stranger, &claims).await, "another installation");
    assert_untrusted(store.apply(ready(2), &claims).await, "another epoch");
    assert_untrusted(store.apply(building(1), &claims).await, "another phase");
    assert_eq!(results(store, ready(1), &[read(1)]).await, [Found(None)]);
}

async fn builds_only_forwards(store: &dyn Store) {
    let marker = build(store, 9).await;
    let later_ms = in_an_hour_ms(store, marker).await;
    results(
        store,
        marker,
        &[
            claim(1, "open"),
            write(2, Expect::Absent, "final", later_ms),
        ],
    )
    .await;
    let both = [read(1), read(2)];
    for stale in [9, 8] {
        store.begin_build(building(stale)).await.unwrap();
        assert_eq!(
            results(store, marker, &both).await,
            [found("open"), found("final")]
        );
    }

    // 10 sorts before 9 as text, and the last two are one number to Lua.
    for epoch in [10, u64::MAX - 1, u64::MAX] {
        store.begin_build(building(epoch)).await.unwrap();
        assert_untrusted(store.apply(marker, &[]).await, "another epoch");
        assert_eq!(
            results(store, building(epoch), &both).await,
            [Found(None), found("final")]
        );
        results(store, building(epoch), &[claim(1, "merged")]).await;
        store.begin_build(building(epoch)).await.unwrap();
        assert_eq!(
            results(store, building(epoch), &[read(1)]).await,
            [found("merged")]
        );
    }

    let successor = Marker {
        installation: 5,
        ..building(1)
    };
    store.begin_build(successor).await.unwrap();
    assert_eq!(results(store, successor, &[read(1)]).await, [Found(None)]);
}

async fn writes_on_conditions(store: &dyn Store) {
    let marker = build(store, 1).await;
    let later_ms = in_an_hour_ms(store, marker).await;
    let steps = |number| {
        [
            (write(number, holding("mine"), "done", None), Found(None)),
            (claim(number, "mine"), Written),
            (claim(number, "mine"), Written),
            (claim(number, "theirs"), found("mine")),
            (
                write(number, holding("theirs"), "done", later_ms),
                found("mine"),
            ),
            (write(number, holding("mine"), "done", later_ms), Written),
            (write(number, holding("mine"), "done", later_ms), Written),
            (claim(number, "theirs"), found("done")),
            (write(number, Expect::Anything, "\0\r\n1", None), Written),
            (read(number), found("\0\r\n1")),
        ]
    };
    for (operation, result) in steps(1) {
        assert_eq!(results(store, marker, &[operation]).await, [result]);
    }
    let (operations, expected): (Vec<_>, Vec<_>) = steps(2).into_iter().unzip();
    assert_eq!(results(store, marker, &operations).await, expected);
    assert_eq!(results(store, marker, &[read(2)]).await, [found("\0\r\n1")]);
}

async fn expires_values(store: &dyn Store) {
    let marker = build(store, 1).await;
    let later_ms = in_an_hour_ms(store, marker).await;
    let first = [
        claim(1, "value"),
        claim(2, "value"),
        write(3, Expect::Absent, "value", later_ms),
        write(4, Expect::Absent, "value", Some(u64::MAX)),
    ];
    let soon_ms = store.apply(marker, &first).await.unwrap().now_ms + 200;
    let changes = [
        write(1, Expect::Absent, "value", Some(soon_ms)),
        write(2, holding("value"), "gone", Some(0)),
        write(3, holding("value"), "gone", Some(1)),
        write(5, Expect::Anything, "value", Some(soon_ms)),
    ];
    assert_eq!(results(store, marker, &changes).await, vec![Written; 4]);
    let after = results(store, marker, &[read(2), read(3), claim(5, "value")]).await;
    assert_eq!(after, [Found(None), Found(None), Written]);

    while store.apply(marker, &[]).await.unwrap().now_ms <= soon_ms + 10 {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let left = results(store, marker, &[read(1), read(4), read(5)]).await;
    assert_eq!(left, [Found(None), found("value"), found("value")]);
    results(
        store,
        marker,
        &[write(4, Expect::Anything, "gone", Some(0))],
    )
    .await;
}

async fn walks_the_lasting_values(store: &dyn Store) {
    let marker = build(store, 1).await;
    assert!(walk(store, marker).await.is_empty());
    let later_ms = in_an_hour_ms(store, marker).await;
    let claims = Vec::from_iter((0..3000).map(|number| claim(number, &number.to_string())));
    let finals = Vec::from_iter(
        (0..1024).map(|number| write(number, holding(&number.to_string()), "final", later_ms)),
    );
    for batch in claims.chunks(MAX_BATCH).chain([&finals[..]]) {
        assert_eq!(
            results(store, marker, batch).await,
            vec![Written; batch.len()]
        );
    }
    let open = (1024..3000).map(|number| (slot(number), bytes(&number.to_string())));
    assert_eq!(walk(store, marker).await, open.collect());
    assert!(walk(store, build(store, 2).await).await.is_empty());
}

async fn locks_for_one_holder(store: &dyn Store) {
    let (first, second, long) = (u64::MAX, u64::MAX - 1, Duration::from_secs(600));
    let lock = async |holder, duration| store.lock(holder, duration).await.unwrap();
    assert!(lock(first, long).await);
    assert!(lock(first, long).await);
    assert!(!lock(second, Duration::ZERO).await);
    build(store, 1).await;
    assert!(!lock(second, long).await);
    assert!(!lock(first, Duration::ZERO).await);
    assert!(lock(second, long).await);
    assert!(lock(second, Duration::from_millis(20)).await);
    tokio::time::sleep(Duration::from_millis(60)).await;
    assert!(lock(first, long).await);
}

async fn agrees_with_memory_on_random_batches(store: &dyn Store) {
    let model = memory("model");
    build(&model, 1).await;
    let marker = build(store, 1).await;
    let expiries = [None, Some(1), in_an_hour_ms(store, marker).await];
    let values = [&b"0"[..], b"1", b"\xff\0", &[7; 300]].map(Bytes::from_static);
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..150 {
        let operations = Vec::from_iter((0..random.usize(..60)).map(|_| {
            let slot = slot(random.u32(..40));
            let expect = match random.u8(..4) {
                0 => return Operation::Read(slot),
                1 => Expect::Absent,
                2 => Expect::Value(values[random.usize(..4)].clone()),
                _ => Expect::Anything,
            };
            let (value, expires_ms) = (
                values[random.usize(..4)].clone(),
                expiries[random.usize(..3)],
            );
            Operation::Write(Write {
                slot,
                expect,
                value,
                expires_ms,
            })
        }));
        let expected = results(&model, marker, &operations).await;
        assert_eq!(
            results(store, marker, &operations).await,
            expected,
            "round {round}"
        );
    }
    assert_eq!(walk(store, marker).await, walk(&model, marker).await);
}
