//! Settings, topics, and the offsets of a stopped group.

use payonce::kafka::{Admin, Commit, MockBroker};

use super::*;

#[test]
fn unsafe_and_unknown_properties_are_named_without_their_values() {
    for (name, value) in [
        ("request.required.acks", "0"),
        ("topic.auto.offset.reset", "latest"),
        ("isolation.level", "read_uncommitted"),
        ("transactional.id", "hunter2"),
        ("sasl.pasword", "hunter2"),
        ("linger.ms", "hunter2"),
        ("max.in.flight", "77"),
    ] {
        let mut settings = settings(1);
        settings.kafka.properties.insert(name.into(), value.into());
        let refusal = Cluster::new(&settings).err().expect(name).0;
        assert!(
            refusal.contains(name) && !refusal.contains(value),
            "{refusal}"
        );
    }
    let mut settings = settings(1);
    settings
        .kafka
        .properties
        .insert("acks".into(), "all".into());
    assert!(Cluster::new(&settings).is_ok());
}

#[test]
fn two_roles_cannot_share_a_topic() {
    let mut settings = settings(1);
    settings.kafka.replies = Some(format!("{}.commands", settings.name));
    let refusal = Cluster::new(&settings).err().unwrap().0;
    assert!(
        refusal.contains("kafka.commands and kafka.replies"),
        "{refusal}"
    );
}

#[tokio::test]
async fn racing_creators_make_the_planned_topics() {
    let settings = settings(3);
    let cluster = Cluster::new(&settings).unwrap();
    let logs = cluster.logs().unwrap();
    assert_eq!(logs.describe(Topic::Commands).await.unwrap(), None);
    tokio::join!(created(&settings), created(&settings));

    let commands = logs.describe(Topic::Commands).await.unwrap().unwrap();
    let epochs = logs.describe(Topic::Epochs).await.unwrap().unwrap();
    assert_eq!((commands.partitions, epochs.partitions), (3, 2));
    assert_ne!(commands.id, epochs.id);
    let retention = cluster.topic_settings(Topic::Epochs).await;
    let retention = retention.map(|mut settings| settings.remove("retention.ms"));
    assert_eq!(retention.unwrap().as_deref(), Some("-1"));
    assert_eq!(
        cluster.topic(Topic::DeadLetters),
        format!("{}.dead-letters", settings.name)
    );
    assert!(
        cluster
            .plan()
            .contains(&format!("{}.commands\n  partitions=3", settings.name))
    );
}

#[tokio::test]
async fn a_stopped_group_can_be_moved() {
    let cluster = created(&settings(2)).await;
    assert!(!cluster.group_is_live().await.unwrap());
    assert_eq!(cluster.committed().await.unwrap(), [None, None]);
    let commits = [
        Commit {
            offset: 0,
            tag: "first".into(),
        },
        Commit {
            offset: 7,
            tag: String::new(),
        },
    ];
    cluster.commit(&commits).await.unwrap();
    assert_eq!(cluster.committed().await.unwrap(), commits.map(Some));

    publish_commands(&cluster, 20).await;
    assert_eq!(
        cluster.offsets_at(Topic::Commands, 0).await.unwrap(),
        [0, 0]
    );
    let ends = cluster.offsets_at(Topic::Commands, u64::MAX).await.unwrap();
    assert_eq!(ends.iter().sum::<u64>(), 20);
}

#[tokio::test]
async fn the_mock_broker_serves_logs_publisher_and_group() {
    let mut settings = settings(1);
    let _broker = MockBroker::start(&mut settings).unwrap();
    let cluster = Cluster::new(&settings).unwrap();
    let logs = cluster.logs().unwrap();
    assert_eq!(
        logs.describe(Topic::Journal)
            .await
            .unwrap()
            .unwrap()
            .partitions,
        2
    );
    assert_eq!(
        soon(logs.append(Topic::Epochs, 0, "one".into()))
            .await
            .unwrap(),
        0
    );
    assert_eq!(logs.end(Topic::Epochs, 0).await.unwrap(), 1);
    assert_eq!(offsets(&read_all(&*logs, Topic::Epochs, 0..1).await), [0]);
    publish_commands(&cluster, 3).await;
    let group = cluster.join(Duration::from_secs(1)).unwrap();
    let assignment = soon(group.assigned()).await.unwrap();
    assert_eq!(fetch_until(&*assignment, 3).await, [0, 1, 2]);
    assignment.commit(3, "tag");
    group.leave().await.unwrap();
}
