//! The formats of commands and replies, and the files that people publish.

mod commands;
mod demo;
mod envelopes;
mod filling;
mod fingerprints;
mod ledgers;
mod ledgers_amounts;
mod ledgers_edges;
#[path = "../support/manual.rs"]
mod manual;
mod mappings;
mod packaging;
mod pipes;
mod publishing;
mod reading;
mod replies;
mod settings;
mod slips;
mod times;

use payonce::payment::{Header, Message};

fn record(value: &str, headers: &[(&'static str, &str)]) -> Message {
    let header = |&(name, value): &(&'static str, &str)| Header::new(name, value.to_owned());
    Message {
        key: None,
        value: Some(value.to_owned().into()),
        headers: headers.iter().map(header).collect(),
    }
}

/// Runs the binary in a folder. `environment` is all that it sees.
fn payonce(folder: &std::path::Path, arguments: &[&str], environment: &[(&str, &str)]) -> Run {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_payonce"))
        .current_dir(folder)
        .args(arguments)
        .env_clear()
        .envs(environment.iter().copied())
        .output()
        .unwrap();
    Run {
        code: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        errors: String::from_utf8(output.stderr).unwrap(),
    }
}

#[derive(Debug)]
struct Run {
    code: i32,
    out: String,
    errors: String,
}

fn dry_run(file: impl AsRef<[u8]>) -> Run {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("rows"), file).unwrap();
    let arguments = ["publish", "rows", "--dry-run", "--created-at", "2027-01-01"];
    payonce(folder.path(), &arguments, &[])
}

fn utf_16(text: &str) -> Vec<u8> {
    let units = "\u{feff}".encode_utf16().chain(text.encode_utf16());
    units.flat_map(u16::to_le_bytes).collect()
}
