//! The stores: one contract for all of them, and what only Redis can do wrong.

#[path = "../support/memory.rs"]
mod memory_faults;
#[path = "../support/proxy.rs"]
mod proxy;
#[path = "../support/redis.rs"]
mod servers;

mod connections;
mod contract;
mod helpers;
mod layout;
mod losses;
mod memory;
mod refusals;
mod urls;
