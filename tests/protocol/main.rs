//! The protocol's stored bytes and its decisions. No server is needed.

mod ages;
mod breaker;
mod damage;
mod fixtures;
mod formats;
mod machine;
mod merging;
mod pauses;
mod samples;
mod scheduler;
mod takeovers;
mod verdicts;
mod watermark;
