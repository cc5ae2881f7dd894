//! `payonce verify`, as its users run it, on real Kafka and Redis.

#[path = "../support/mod.rs"]
mod support;

mod coverage;
mod evidence;
mod exports;
mod findings;
mod holds;
mod ledgers;
mod live;
mod moving;
mod orders;
mod ranges;
mod recipe;
mod sound;
mod stripe;
mod stripe_mock;
mod tools;
