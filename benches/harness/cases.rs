//! The base case, and those that differ from it in one thing.

use std::time::Duration;

use crate::load::{Duplicates, Shape};

pub const CONCURRENCY: usize = 256;

/// What a contestant is started with.
#[derive(Clone, Copy, PartialEq)]
pub struct Setup {
    pub partitions: u32,
    pub gateway_latency: Duration,
    pub http2: bool,
    /// Untimed rounds in the shape of the base case, and the size of each.
    pub warm_up_rounds: usize,
    pub warm_up_commands: usize,
}

pub struct Case {
    pub name: &'static str,
    pub title: &'static str,
    pub setup: Setup,
    pub shape: Shape,
    /// In each run. About two seconds of work.
    pub commands: usize,
    /// Commands a second. Without it, they come as a backlog.
    pub fixed_rate: Option<u32>,
}

pub const BASE: Case = Case {
    name: "base",
    title: "Base case",
    setup: Setup {
        partitions: 6,
        gateway_latency: Duration::ZERO,
        http2: false,
        warm_up_rounds: 5,
        warm_up_commands: 60_000,
    },
    shape: Shape {
        duplicates: Duplicates::OneInTen,
        has_one_record_key: false,
        is_large: false,
    },
    commands: 60_000,
    fixed_rate: None,
};

/// Neighbours with one setup share their processes. `8-kib` is the last of those, as heaps stay grown.
pub static CASES: [Case; 9] = [
    BASE,
    Case {
        name: "no-duplicates",
        title: "No duplicates",
        shape: Shape {
            duplicates: Duplicates::None,
            ..BASE.shape
        },
        ..BASE
    },
    Case {
        name: "all-duplicates",
        title: "All duplicates",
        shape: Shape {
            duplicates: Duplicates::All,
            ..BASE.shape
        },
        commands: 160_000,
        ..BASE
    },
    Case {
        name: "hot-key",
        title: "One hot record key",
        shape: Shape {
            has_one_record_key: true,
            ..BASE.shape
        },
        commands: 1000,
        ..BASE
    },
    Case {
        name: "latency",
        title: "A fixed rate",
        commands: 5000,
        fixed_rate: Some(2000),
        ..BASE
    },
    Case {
        name: "8-kib",
        title: "Commands of 8 KiB",
        shape: Shape {
            is_large: true,
            ..BASE.shape
        },
        commands: 12_000,
        ..BASE
    },
    Case {
        name: "one-partition",
        title: "One partition",
        setup: Setup {
            partitions: 1,
            ..BASE.setup
        },
        ..BASE
    },
    Case {
        name: "http2",
        title: "HTTP/2",
        setup: Setup {
            http2: true,
            ..BASE.setup
        },
        ..BASE
    },
    Case {
        name: "slow-gateway",
        title: "A gateway at 200 ms",
        // The gateway is the limit here, not cold code.
        setup: Setup {
            gateway_latency: Duration::from_millis(200),
            warm_up_rounds: 1,
            warm_up_commands: 10 * CONCURRENCY,
            ..BASE.setup
        },
        // Its new keys fill every place at the gateway exactly 18 times.
        commands: 20 * CONCURRENCY,
        ..BASE
    },
];
