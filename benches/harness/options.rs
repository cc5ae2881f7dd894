//! What the arguments and the environment ask for. `main.rs` explains them.

use std::path::PathBuf;
use std::str::FromStr;

use crate::cases::CASES;
use crate::contestant::{Contestant, MAPPED, PAYONCE, STRIPE};

const OTHER_PARTS: [&str; 5] = ["growth", "audit", "large-audit", "publish", "front-door"];
/// payonce with other settings. These run only by name.
const VARIANTS: [&str; 2] = [MAPPED, STRIPE];
const PEERS: [&str; 3] = ["go", "jvm", "jvm-plain"];

pub struct Options {
    parts: Vec<String>,
    scale: f64,
    pub runs: usize,
    pub contestants: Vec<Contestant>,
    /// The first binary, even if it is not among the contestants.
    pub payonce: Contestant,
    pub sandbox: PathBuf,
    pub chart: PathBuf,
}

impl Options {
    pub fn read() -> Self {
        let known_parts = Vec::from_iter(CASES.iter().map(|case| case.name).chain(OTHER_PARTS));
        // Cargo adds `--bench`.
        let words = std::env::args().skip(1).filter(|word| word != "--bench");
        let (mut parts, named): (Vec<_>, Vec<_>) =
            words.partition(|word| known_parts.contains(&word.as_str()));
        let known_contestants = [&[PAYONCE][..], &VARIANTS, &PEERS].concat();
        let is_contestant = |word: &str| known_contestants.contains(&word);
        if let Some(word) = named.iter().find(|word| !is_contestant(word)) {
            let known = [&known_parts[..], &known_contestants].concat().join(", ");
            refuse(&format!("`{word}` is none of {known}"));
        }
        if variable("QUICK", 0) != 0 {
            parts = vec!["base".into()];
        }
        let enters = |name: &str| named.is_empty() || named.iter().any(|word| word == name);

        let binaries = variable("BINARIES", env!("CARGO_BIN_EXE_payonce").to_owned());
        let mut contestants = Vec::new();
        for (number, binary) in (1..).zip(binaries.split(',')) {
            let name = if binaries.contains(',') {
                format!("{PAYONCE}-{number}")
            } else {
                PAYONCE.into()
            };
            contestants.push(Contestant::payonce(name, binary.into()));
        }
        let payonce = contestants[0].clone();
        contestants.retain(|_| enters(PAYONCE));
        let variants = VARIANTS
            .into_iter()
            .filter(|name| !named.is_empty() && enters(name));
        contestants
            .extend(variants.map(|name| Contestant::payonce(name.into(), payonce.program.clone())));
        let folder = variable("PEERS", PathBuf::from("benches/peers"));
        let peers = PEERS.into_iter().filter(|name| enters(name));
        contestants.extend(peers.map(|name| Contestant::peer(name, &folder)));

        Self {
            parts,
            scale: variable("SCALE", 1.0),
            runs: variable("RUNS", 5).max(1),
            contestants,
            sandbox: variable("SANDBOX", payonce.program.clone()),
            payonce,
            chart: variable("CHART", "target/bench.svg".into()),
        }
    }

    pub fn names(&self, part: &str) -> bool {
        self.parts.iter().any(|named| named == part)
    }

    pub fn wants(&self, part: &str) -> bool {
        self.parts.is_empty() || self.names(part)
    }

    pub fn scaled(&self, commands: usize) -> usize {
        ((commands as f64 * self.scale) as usize).max(10)
    }
}

fn variable<T: FromStr>(name: &str, default: T) -> T {
    match std::env::var(name) {
        Ok(text) if !text.is_empty() => text
            .parse()
            .unwrap_or_else(|_| refuse(&format!("{name} cannot be `{text}`"))),
        _ => default,
    }
}

fn refuse(reason: &str) -> ! {
    eprintln!("error: {reason}");
    std::process::exit(2)
}
