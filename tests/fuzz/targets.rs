//! Coverage-guided fuzzing of our own parsers: `make fuzz`. `FUZZ_TARGET` chooses the parser.

#![no_main]

mod amount;
mod command;
mod ledger;
#[allow(dead_code, reason = "the protocol tests use more of them")]
#[path = "../protocol/samples.rs"]
mod samples;
mod stored;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

struct Target {
    seeds: fn() -> Vec<Vec<u8>>,
    check: fn(&[u8]),
}

static TARGET: LazyLock<Target> = LazyLock::new(|| match env::var("FUZZ_TARGET").as_deref() {
    Ok("amount") => amount::TARGET,
    Ok("command") => command::TARGET,
    Ok("ledger") => ledger::TARGET,
    Ok("stored") => stored::TARGET,
    _ => panic!("FUZZ_TARGET must be amount, command, ledger or stored"),
});

fn write_seeds() {
    if let Some(folder) = env::var_os("FUZZ_SEED_FOLDER") {
        for (number, seed) in (TARGET.seeds)().iter().enumerate() {
            fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

/// A seed whose first byte chooses among a target's settings.
fn seed(choice: u8, rest: impl AsRef<[u8]>) -> Vec<u8> {
    [&[choice], rest.as_ref()].concat()
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| (TARGET.check)(input));
