//! Which brokers to ask, so that a partition's end is never stale.
//!
//! A leader that was frozen or cut off may not know that it was replaced, and reports its old end.
//! But its successor acknowledges a write only once a majority of the replicas have it, and those
//! know of the change. So an end counts only if a majority, the leader among them, agree on who leads.

/// One broker's view of a partition.
#[derive(Clone, Debug)]
pub struct Placement {
    pub leader: i32,
    pub replicas: Vec<i32>,
    pub in_sync: Vec<i32>,
}

impl Placement {
    pub const NO_LEADER: i32 = -1;

    /// Enough followers that every majority without the leader has one of them.
    pub fn choose_witnesses(&self) -> Vec<i32> {
        let mut followers = self.replicas.clone();
        followers.retain(|broker| *broker != self.leader);
        fastrand::shuffle(&mut followers);
        followers.sort_by_key(|broker| !self.in_sync.contains(broker));
        followers.truncate(followers.len() / 2);
        followers
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        self.leader == other.leader && self.replicas == other.replicas
    }
}
