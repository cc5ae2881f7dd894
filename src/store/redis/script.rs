//! The Lua scripts, and the arguments that they share.

use std::sync::LazyLock;

use redis::{Arg, Cmd};

use crate::store::{MAX_CLOCK_SETBACK_MS, Marker, Phase};

macro_rules! script {
    ($flag:literal: $($file:literal),+) => {
        LazyLock::new(|| Script::new(concat!("#!lua flags=", $flag, "\n", $(include_str!($file)),+)))
    };
}

// `allow-oom`, because an outcome must be stored even when memory is full.
pub static APPLY: LazyLock<Script> = script!("allow-oom": "marker.lua", "apply.lua");
pub static UPKEEP: LazyLock<Script> = script!("allow-oom": "marker.lua", "upkeep.lua");
// These two can only read.
pub static HARMLESS_APPLY: LazyLock<Script> =
    script!("no-writes": "harmless.lua", "marker.lua", "apply.lua");
pub static HARMLESS_UPKEEP: LazyLock<Script> =
    script!("no-writes": "harmless.lua", "marker.lua", "upkeep.lua");
pub static LOCK: LazyLock<Script> = script!("allow-oom": "lock.lua");
pub static RIGHTS: LazyLock<Script> = script!("no-writes": "rights.lua");
pub static REHEARSAL: LazyLock<Script> =
    script!("no-writes": "harmless.lua", "marker.lua", "rehearsal.lua");

pub struct Script {
    source: &'static str,
    digest: String,
}

impl Script {
    fn new(source: &'static str) -> Self {
        let digest = redis::Script::new(source).get_hash().to_owned();
        Self { source, digest }
    }

    /// The start of a call, to be followed by that many keys and then the arguments.
    pub fn call(&self, key_count: usize) -> Cmd {
        let mut call = Cmd::with_capacity(16 + 4 * key_count, 256 + 192 * key_count);
        call.arg("EVALSHA").arg(&self.digest).arg(key_count);
        call
    }

    /// The same call for a server that lacks the script, which keeps it from then on.
    pub fn with_source(&self, call: &Cmd) -> Cmd {
        let mut spelled_out = redis::cmd("EVAL");
        spelled_out.arg(self.source);
        for argument in call.args_iter().skip(2) {
            if let Arg::Simple(bytes) = argument {
                spelled_out.arg(bytes);
            }
        }
        spelled_out
    }
}

/// Adds the arguments that `marker.lua` reads.
pub fn add_marker(call: &mut Cmd, marker: Marker, shard_count: usize) {
    call.arg(format!("{:032x}", marker.installation))
        .arg(format!("{:020}", marker.epoch))
        .arg(match marker.phase {
            Phase::Building => "building",
            Phase::Ready => "ready",
        })
        .arg(shard_count)
        .arg(MAX_CLOCK_SETBACK_MS);
}
