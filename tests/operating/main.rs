//! Doubt, time and the commands for operators, on real Kafka and Redis.

#[path = "../support/mod.rs"]
mod support;

mod ages;
mod commands;
mod doctor;
mod doubt;
mod drill;
mod evidence;
mod importing;
mod ledgers;
mod letters;
mod locked;
mod mistakes;
mod monitoring;
mod outages;
mod pausing;
mod pipes;
mod replays;
mod settling;
mod spellings;
mod tools;
