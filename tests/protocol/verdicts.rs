use payonce::payment::{Command, Fingerprint, Status};
use payonce::protocol::{Debt, Record, Situation, Verdict, judge};

use crate::samples::*;

pub fn command() -> Command {
    Command {
        id: ID,
        fingerprint: claimed().fingerprint,
        subject: subject(),
        body: "{}".into(),
        reference: None,
        created_ms: None,
        original_ms: None,
        execute_before_ms: None,
    }
}

fn verdict<'a>(
    record: Option<&'a Record>,
    command: &Command,
    answered_before: bool,
    arrived_ms: u64,
) -> Verdict<'a> {
    judge(
        record,
        command,
        Situation {
            epoch: &epoch(),
            answered_before,
            arrived_ms,
            now_ms: 1000,
        },
    )
}

#[track_caller]
fn refusal(verdict: Verdict) -> Status {
    match verdict {
        Verdict::Refuse(outcome) => outcome.status,
        other => panic!("{other:?} is no refusal"),
    }
}

#[test]
fn another_payment_conflicts_in_every_state() {
    let other = Command {
        fingerprint: Fingerprint([0; 16]),
        ..command()
    };
    for record in [
        claimed(),
        parked(None),
        released(),
        settled(Status::Succeeded, Debt::None),
    ] {
        assert_eq!(
            refusal(verdict(Some(&record), &other, false, 990)),
            Status::Conflict
        );
    }
}

#[test]
fn an_outcome_is_replayed_whatever_the_commands_age() {
    for (record, outcome) in [
        (
            settled(Status::Declined, Debt::None),
            outcome(Status::Declined),
        ),
        (parked(Some(case())), unknown()),
    ] {
        assert_eq!(
            verdict(Some(&record), &command(), false, 0),
            Verdict::Replay(&outcome)
        );
    }
}

#[test]
fn a_held_key_is_contended_and_so_is_a_parked_one_that_lacks_its_case() {
    for record in [claimed(), taken_over(), parked(None)] {
        for answered_before in [false, true] {
            assert_eq!(
                verdict(Some(&record), &command(), answered_before, 990),
                Verdict::Contend
            );
        }
    }
}

#[test]
fn a_free_key_runs_only_for_a_timely_record_that_was_never_answered() {
    for record in [None, Some(&released())] {
        let dated = |created_ms, execute_before_ms| {
            verdict(
                record,
                &Command {
                    created_ms,
                    execute_before_ms,
                    ..command()
                },
                false,
                990,
            )
        };
        assert_eq!(dated(None, Some(1001)), Verdict::Run { until_ms: 1090 });
        assert_eq!(dated(None, Some(1000)), Verdict::Lapse);
        assert_eq!(refusal(dated(Some(900), Some(1000))), Status::Expired);
        assert_eq!(refusal(dated(Some(1021), None)), Status::Invalid);
        assert_eq!(verdict(record, &command(), false, 900), Verdict::Hold);
        assert_eq!(
            refusal(verdict(record, &command(), true, 990)),
            Status::Expired
        );
    }
}
