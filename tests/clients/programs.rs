//! Starting Java and Python with the libraries that were installed for the tests.

use std::process::Command;

use crate::support::process::Process;
use crate::support::redis::cache;

/// Compiles and runs one source file.
pub fn java(jars: &str, source: &str) -> Command {
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"])
        .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
        .arg("--class-path")
        .arg(cache().join(jars).join("*"))
        .arg(source);
    java
}

pub fn python(source: &str) -> Command {
    let mut python = Command::new(cache().join("python/bin/python"));
    python.args(["-u", source]);
    python
}

/// All that a program printed, once it has exited without an error.
#[track_caller]
pub fn output(mut process: Process) -> String {
    assert_eq!(process.await_exit(), 0);
    process.log()
}

#[track_caller]
pub fn run(program: &mut Command) -> String {
    output(Process::start(program))
}

/// The rest of each line that begins with this word.
pub fn lines_after<'a>(word: &str, output: &'a str) -> Vec<&'a str> {
    let lines = output.lines();
    (lines.filter_map(|line| line.strip_prefix(word)?.strip_prefix(' '))).collect()
}
