//! Redis: its rights, its policy, its memory, and whether it is the epoch's.

use indicatif::HumanBytes;

use super::findings::{CORRECT_THE_SETTING, Findings, Level};
use crate::config::Settings;
use crate::keys::Current;
use crate::store::{Marker, Phase, RedisStore, Store, StoreError, Vitals};

const NEARLY_FULL_PERCENT: u64 = 80;

/// Returns the store if a worker could use it.
pub async fn examine(settings: &Settings, findings: &Findings) -> Option<RedisStore> {
    let store = RedisStore::new(&settings.name, &settings.redis)
        .map_err(|error| findings.fail("settings", error, CORRECT_THE_SETTING))
        .ok()?;
    let shards = store.vitals().await;
    let shards = shards.map_err(|error| refused(&error, findings)).ok()?;
    let denied = shards.iter().map(|shard| &shard.denied_commands);
    for commands in denied.filter(|commands| !commands.is_empty()) {
        let found = format!("the Redis user may not run {}", commands.join(", "));
        let (name, rules) = (&settings.name, commands.join(" +"));
        let remedy = format!("run ACL SETUSER <user> ~{name}:* +{rules}");
        findings.fail("redis.rights", found, remedy);
    }
    if let Some(fullest) = shards.iter().max_by_key(|shard| percent_used(shard)) {
        judge_memory(fullest, findings);
    }
    let nobodys = Marker {
        installation: 0,
        epoch: 0,
        phase: Phase::Ready,
    };
    match store.rehearse(nobodys).await {
        Ok(()) | Err(StoreError::Untrusted(_)) => {
            let found = format!("{} is a primary that evicts nothing", store.name());
            findings.pass("redis", found);
            Some(store)
        }
        Err(error) => {
            refused(&error, findings);
            None
        }
    }
}

pub async fn compare(store: &RedisStore, current: &Current, findings: &Findings) {
    let (ours, epochs) = (store.name(), &current.epoch.store);
    if *epochs != ours {
        let found = format!("redis.url is {ours}, but the epoch is built on {epochs}");
        let remedy = "correct redis.url, or move every worker to this Redis with `payonce rebuild`";
        return findings.fail("epoch.redis", found, remedy);
    }
    match store.rehearse(current.marker()).await {
        Ok(()) => findings.pass("redis.marker", "Redis has lost nothing in this epoch"),
        Err(StoreError::Untrusted(cause)) => findings.add(
            Level::Warning,
            "redis.marker",
            cause,
            "a running worker rebuilds Redis by itself, or says why not; otherwise run `payonce rebuild`",
        ),
        Err(error) => refused(&error, findings),
    }
}

fn refused(error: &StoreError, findings: &Findings) {
    let remedy = match error {
        StoreError::Unfit(_) => {
            "change that on the server, and in its configuration file so that it lasts: \
             see \"What Redis must allow\" in docs/deploying.md"
        }
        _ => {
            "check the host, port, TLS, user and password in redis.url, and that Redis 7.0 or later runs there as a primary"
        }
    };
    findings.fail("redis", error, remedy);
}

fn percent_used(vitals: &Vitals) -> Option<u64> {
    (vitals.used_bytes * 100).checked_div(vitals.limit_bytes)
}

fn judge_memory(vitals: &Vitals, findings: &Findings) {
    let used = HumanBytes(vitals.used_bytes);
    let Some(percent) = percent_used(vitals) else {
        let found = format!("Redis uses {used}, and has no maxmemory");
        return findings.pass("redis.memory", found);
    };
    let found = format!("Redis uses {used}, {percent}% of its maxmemory");
    let level = match percent {
        ..NEARLY_FULL_PERCENT => return findings.pass("redis.memory", found),
        NEARLY_FULL_PERCENT..100 => Level::Warning,
        _ => Level::Failure,
    };
    findings.add(
        level,
        "redis.memory",
        format!("{found}; at the limit, new payments wait"),
        "raise maxmemory, or shorten keys.max_age and keys.retry_window and run `payonce rebuild`",
    );
}
