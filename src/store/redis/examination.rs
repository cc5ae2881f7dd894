//! Questions about the server, in scripts that Redis itself keeps from writing.

use redis::{InfoDict, Value};

use super::RedisStore;
use super::script::{REHEARSAL, RIGHTS, add_marker};
use crate::store::{Marker, StoreError};

/// What the server of one shard says of itself.
pub struct Vitals {
    pub denied_commands: Vec<String>,
    pub used_bytes: u64,
    /// Zero for no limit.
    pub limit_bytes: u64,
}

impl RedisStore {
    pub async fn vitals(&self) -> Result<Vec<Vitals>, StoreError> {
        self.on_every_shard(async |link, shard| {
            let mut call = RIGHTS.call(1);
            // A slot's name, which an ACL for only the hash and the lock would not cover.
            call.arg(format!("{}0123456789abcdef", shard.prefix));
            let (denied_commands, memory): (_, InfoDict) =
                link.connection.run(&RIGHTS, &call).await?;
            Ok(Vitals {
                denied_commands,
                used_bytes: memory.get("used_memory").unwrap_or(0),
                limit_bytes: memory.get("maxmemory").unwrap_or(0),
            })
        })
        .await
    }

    /// Fails as a batch would now, but records no loss.
    pub async fn rehearse(&self, marker: Marker) -> Result<(), StoreError> {
        let rehearsed = self.on_every_shard(async |link, shard| {
            let mut call = REHEARSAL.call(1);
            call.arg(&shard.hash);
            add_marker(&mut call, marker, link.shards.len());
            link.connection.run::<Value>(&REHEARSAL, &call).await
        });
        rehearsed.await.map(drop)
    }
}
