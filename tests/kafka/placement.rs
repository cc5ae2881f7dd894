use payonce::kafka::Placement;

#[test]
fn witnesses_are_followers_in_sync_and_meet_every_majority() {
    for (replicas, needed) in [(1, 0), (2, 0), (3, 1), (4, 1), (5, 2)] {
        let placement = Placement {
            leader: 0,
            replicas: (0..replicas).collect(),
            in_sync: (0..=needed).collect(),
        };
        let mut witnesses = placement.choose_witnesses();
        witnesses.sort_unstable();
        assert_eq!(witnesses, Vec::from_iter(1..=needed));
    }
}
