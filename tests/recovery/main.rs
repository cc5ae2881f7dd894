//! The `payonce` binary through crashes, failovers and damaged topics, on real Kafka and Redis.

#[path = "../support/mod.rs"]
mod support;

mod command_topic;
mod crashes;
mod evidence;
mod failovers;
mod journal;
mod late_finals;
mod outages;
mod redis_losses;
mod redis_refusals;
mod rejections;
mod two_servers;
