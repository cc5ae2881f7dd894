//! Commands that need no server, with nobody reading what they print.

use std::fs::File;
use std::process::{Command, Stdio};

fn closed() -> Stdio {
    std::io::pipe().unwrap().1.into()
}

fn payonce(line: &str) -> Command {
    let mut payonce = Command::new(env!("CARGO_BIN_EXE_payonce"));
    payonce.args(line.split(' ')).env_clear();
    payonce
}

#[test]
fn a_closed_pipe_changes_no_exit_code_and_causes_no_message() {
    for (line, code) in [
        ("--help", 0),
        ("init --print", 0),
        ("completions bash", 0),
        ("key --count 1000000000000", 0),
        (
            "publish examples/payments.csv --dry-run --created-at now",
            0,
        ),
        ("publish examples/payments.csv --dry-run", 1),
        ("doctor --config missing.toml", 1),
        ("list --config missing.toml", 2),
        ("no-such-command", 2),
    ] {
        let output = payonce(line).stdout(closed()).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(code), "{line}: {errors}");
        assert!(!errors.contains("pipe"), "{line}: {errors}");
        let unheard = payonce(line).stdout(closed()).stderr(closed()).status();
        assert_eq!(unheard.unwrap().code(), Some(code), "{line}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_still_a_failure() {
    for line in ["init --print", "key"] {
        let full = File::options().write(true).open("/dev/full").unwrap();
        let output = payonce(line).stdout(full).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
    }
}
