//! Consuming, committing and rebalancing.

use payonce::kafka::{Admin, Commit, Group, KafkaError, MockBroker, Revocation};
use rdkafka::admin::NewPartitions;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::*;

const PATIENCE: Duration = Duration::from_secs(30);

async fn assigned(group: &dyn Group) -> Box<dyn Assignment> {
    soon(group.assigned()).await.unwrap()
}

fn commit(offset: u64, tag: &str) -> Option<Commit> {
    Some(Commit {
        offset,
        tag: tag.into(),
    })
}

async fn hand_over_a_partition(settings: Settings) {
    let cluster = created(&settings).await;
    publish_commands(&cluster, 60_000).await;
    let first = cluster.join(PATIENCE).unwrap();
    let (one, other) = (assigned(&*first).await, assigned(&*first).await);
    let mut seen = [
        fetch_until(&*one, 100).await,
        fetch_until(&*other, 100).await,
    ];
    assert!(cluster.group_is_live().await.unwrap());

    let second = cluster.join(PATIENCE).unwrap();
    let revocation = soon(async {
        tokio::select! {
            revocation = one.revoked() => (revocation, true),
            revocation = other.revoked() => (revocation, false),
        }
    });
    let (revocation, one_goes) = revocation.await;
    assert_eq!(revocation, Revocation::Orderly);
    let (going, kept) = if one_goes { (one, other) } else { (other, one) };
    going.commit(42, "handed over");
    let partition = going.position().partition;
    drop(going);

    let taken = assigned(&*second).await;
    let position = taken.position();
    assert_eq!(
        (position.partition, position.committed),
        (partition, Some(42))
    );
    assert!(
        fetch_until(&*taken, position.end)
            .await
            .into_iter()
            .eq(42..position.end)
    );
    let seen = &mut seen[usize::from(one_goes)];
    seen.extend(fetch_until(&*kept, kept.position().end).await);
    assert!(seen.iter().copied().eq(0..kept.position().end));

    // The partition comes back, and its old holder can no longer commit.
    taken.commit(50, "left");
    second.leave().await.unwrap();
    taken.commit(60, "too late");
    let back = assigned(&*first).await;
    assert!(
        fetch_until(&*back, position.end)
            .await
            .into_iter()
            .eq(50..position.end)
    );
    first.leave().await.unwrap();
    assert_eq!(
        cluster.committed().await.unwrap()[partition as usize],
        commit(50, "left")
    );
    assert!(!cluster.group_is_live().await.unwrap());
}

#[tokio::test]
async fn a_partition_is_handed_over_at_its_last_commit() {
    hand_over_a_partition(settings(2)).await;
}

#[tokio::test]
async fn a_partition_is_handed_over_under_the_consumer_protocol() {
    let mut settings = settings(2);
    settings
        .kafka
        .properties
        .insert("group.protocol".into(), "consumer".into());
    hand_over_a_partition(settings).await;
}

#[tokio::test]
async fn a_full_partition_stalls_no_other_and_commits_need_no_leave() {
    let cluster = created(&settings(2)).await;
    publish_commands(&cluster, 100_000).await;
    let group = cluster.join(PATIENCE).unwrap();
    let (_paused, active) = (assigned(&*group).await, assigned(&*group).await);
    let (partition, end) = (active.position().partition as usize, active.position().end);
    soon(active.fetch(1)).await.unwrap();
    active.skip_to(20_000);
    active.commit(20_000, "skipped");
    assert!(fetch_until(&*active, end).await.into_iter().eq(20_000..end));
    soon(async {
        while cluster.committed().await.unwrap()[partition] != commit(20_000, "skipped") {}
    })
    .await;
}

#[tokio::test]
async fn aborted_records_and_markers_are_passed() {
    let cluster = created(&settings(1)).await;
    let mut config = client_config();
    let producer: BaseProducer = config
        .set("transactional.id", cluster.group_name())
        .create()
        .unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    for end in [
        BaseProducer::commit_transaction,
        BaseProducer::abort_transaction,
    ] {
        producer.begin_transaction().unwrap();
        producer
            .send(BaseRecord::<(), _>::to(cluster.topic(Topic::Commands)).payload("x"))
            .unwrap();
        producer.flush(PATIENCE).unwrap();
        end(&producer, PATIENCE).unwrap();
    }
    let group = cluster.join(PATIENCE).unwrap();
    assert_eq!(fetch_until(&*assigned(&*group).await, 4).await, [0]);
    assert_eq!(
        offsets(&read_all(&*cluster.logs().unwrap(), Topic::Commands, 0..4).await),
        [0]
    );
}

#[tokio::test]
async fn a_position_shows_records_that_were_deleted_unanswered() {
    let cluster = created(&settings(1)).await;
    publish_commands(&cluster, 10).await;
    cluster.commit(&[commit(2, "").unwrap()]).await.unwrap();
    delete_before(cluster.topic(Topic::Commands), 8).await;
    let group = cluster.join(PATIENCE).unwrap();
    let assignment = assigned(&*group).await;
    let position = assignment.position();
    assert_eq!(
        (position.committed, position.start, position.end),
        (Some(2), 8, 10)
    );
    assert_eq!(fetch_until(&*assignment, 10).await, [8, 9]);
}

#[tokio::test]
async fn a_new_partition_is_assigned() {
    let cluster = created(&settings(1)).await;
    let group = cluster.join(PATIENCE).unwrap();
    let _first = assigned(&*group).await;
    let more = NewPartitions::new(cluster.topic(Topic::Commands), 2);
    let results = admin()
        .create_partitions([&more], &AdminOptions::new())
        .await;
    assert!(results.unwrap()[0].is_ok());
    assert_eq!(assigned(&*group).await.position().partition, 1);
}

/// On the mock, as the real broker is shared with other tests.
#[tokio::test]
async fn leaving_without_a_broker_reports_the_lost_commit() {
    let mut settings = settings(1);
    let broker = MockBroker::start(&mut settings).unwrap();
    let cluster = Cluster::new(&settings).unwrap();
    let (logs, group) = (cluster.logs().unwrap(), cluster.join(PATIENCE).unwrap());
    let assignment = assigned(&*group).await;
    drop(broker);
    soon(async { while logs.end(Topic::Epochs, 0).await.is_ok() {} }).await;
    assignment.commit(1, "unheard");
    assert!(matches!(
        soon(group.leave()).await,
        Err(KafkaError::Unavailable(_))
    ));
}
