//! The sandbox itself, which every count of charges relies on.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use payonce::gateway::HttpGateway;
use payonce::payment::Status::{Declined, Pending, Succeeded};
use payonce::sandbox::{Behaviour, Hold, LedgerRow, Options};

use crate::rig::*;
use crate::scripting::{SandboxControls, Scripting};

#[test]
fn every_call_is_booked_and_written_before_its_answer_across_restarts() {
    run(async {
        let file = tempfile::NamedTempFile::new().unwrap();
        let options = Options {
            ledger: Some(file.path().into()),
            ..Options::default()
        };
        let mut ids = Vec::new();
        for known in [None, Some(Succeeded)] {
            let rig = Rig::with(Transport::Http1, options.clone(), |_| {});
            assert_eq!(rig.look_up("key").await, known);
            for _ in 0..2 {
                ids.extend(said(rig.charge("key").await, Succeeded).payment_id);
                let rows = LedgerRow::read_file(file.path()).unwrap();
                assert_eq!(Vec::from_iter(rows.into_iter().map(|row| row.id)), ids);
            }
        }
    });
}

#[test]
fn a_booking_goes_ahead_after_the_caller_hangs_up() {
    on_every_transport(async |transport| {
        let (rig, hold) = (Rig::new(transport), Hold::new());
        tokio::select! {
            answer = rig.meet(Behaviour::succeed().hold_booking(&hold)) => panic!("{answer:?}"),
            () = until(async || rig.sandbox.calls().len() == 1) => {}
        }
        assert_eq!(rig.look_up("key").await, None);
        hold.release();
        until(async || rig.look_up("key").await == Some(Succeeded)).await;
    });
}

#[test]
fn when_asked_it_deduplicates_until_the_window_ends() {
    run(async {
        let window = Duration::from_secs(2);
        let options = Options {
            deduplicates_for: Some(window),
            ..Options::default()
        };
        let (rig, hold) = (Rig::with(Transport::Http1, options, |_| {}), Hold::new());
        let held = Behaviour::succeed().hold_answer(&hold);
        rig.sandbox.script(move |_| held.clone());
        let (first, ()) = tokio::join!(rig.charge("key"), async {
            until(async || rig.sandbox.ledger().len() == 1).await;
            doubt(rig.charge("key").await, "409");
            hold.release();
        });
        assert_eq!(rig.charge("key").await, first);
        tokio::time::sleep(window).await;
        assert_ne!(rig.charge("key").await, first);
        assert_eq!(rig.sandbox.ledger().len(), 2);
        assert_eq!(rig.sandbox.calls()[3].attempt, 4);
    });
}

#[test]
fn the_program_honours_magic_payment_methods_and_stops_cleanly() {
    run(async {
        let files = tempfile::tempdir().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_payonce"));
        command.args(["sandbox", "--listen", "127.0.0.1:0"]);
        command.current_dir(files.path());
        let (output, input) = std::io::pipe().unwrap();
        command.stdout(Stdio::from(input));
        let spawned = tokio::process::Command::from(command)
            .kill_on_drop(true)
            .spawn();
        let mut program = spawned.unwrap();
        let url = BufReader::new(output).lines().next().unwrap().unwrap();

        let gateway = HttpGateway::new(&settings(&url)).unwrap();
        said(charge(&gateway, "pm_declined", &|| true).await, Declined);
        said(charge(&gateway, "pm_pending", &|| true).await, Pending);
        doubt(charge(&gateway, "pm_error", &|| true).await, "500");

        kill(Pid::from_raw(program.id().unwrap() as i32), Signal::SIGTERM).unwrap();
        assert!(program.wait().await.unwrap().success());
        let rows = LedgerRow::read_file(&files.path().join("ledger.jsonl")).unwrap();
        assert_eq!((rows.len(), rows[2].status), (3, Succeeded));
    });
}
