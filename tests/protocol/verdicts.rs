use payonce::payment::{Command, Fingerprint, Objection, Outcome, Status};
use payonce::protocol::{Claimant, Handling, PendingReply, Record, Situation, judge};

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
        objection: None,
    }
}

fn verdict<'a>(
    record: Option<&'a Record>,
    command: &Command,
    answered_before: bool,
    arrived_ms: u64,
) -> Handling<'a> {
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
fn refusal(verdict: Handling) -> Status {
    match verdict {
        Handling::Refuse(outcome) => outcome.status,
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
        settled(Status::Succeeded, PendingReply::None),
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
            settled(Status::Declined, PendingReply::None),
            outcome(Status::Declined),
        ),
        (parked(Some(case())), unknown()),
    ] {
        assert_eq!(
            verdict(Some(&record), &command(), false, 0),
            Handling::Replay(&outcome)
        );
    }
}

#[test]
fn a_held_key_is_contended_and_so_is_a_parked_one_that_lacks_its_case() {
    for record in [claimed(), taken_over(), parked(None)] {
        for answered_before in [false, true] {
            assert_eq!(
                verdict(Some(&record), &command(), answered_before, 990),
                Handling::Contend
            );
        }
    }
}

#[test]
fn doubt_is_told_only_once_its_case_is_journalled_and_no_final_can_have_expired() {
    let take_over = |record: &Record| {
        let claimant = Claimant {
            worker: 1,
            task: 2,
            epoch: 4,
            now_ms: 1000,
            patience_ms: 100,
            gateway: 8,
            deduplicates_for_ms: None,
        };
        claimant.take_over(record, record.open().unwrap(), Some(case()), true)
    };
    let is_told =
        |record: &Record| verdict(Some(record), &command(), false, 990) != Handling::Contend;
    let mut old = parked(Some(case()));
    old.version.born_ms = 1000 - epoch().windows.lifetime_ms();
    assert!(is_told(&take_over(&parked(Some(case())))));
    for record in [parked(None), old] {
        let taken = take_over(&record);
        assert!(!is_told(&record) && !is_told(&taken));
        assert!(is_told(&taken.parked(
            taken.open().unwrap(),
            unknown(),
            None,
            0
        )));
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
        assert_eq!(dated(None, Some(1001)), Handling::Run { until_ms: 1090 });
        assert_eq!(dated(None, Some(1000)), Handling::Lapse);
        assert_eq!(refusal(dated(Some(900), Some(1000))), Status::Expired);
        assert_eq!(refusal(dated(Some(1021), None)), Status::Invalid);
        assert_eq!(verdict(record, &command(), false, 900), Handling::Hold);
        assert_eq!(
            refusal(verdict(record, &command(), true, 990)),
            Status::Expired
        );
    }
}

#[test]
fn an_objection_refuses_only_a_command_that_would_run_or_lapse() {
    for execute_before_ms in [None, Some(1)] {
        let plain = Command {
            execute_before_ms,
            ..command()
        };
        let objected = Command {
            objection: Some(Box::new(Objection {
                reason: "no".into(),
            })),
            ..plain.clone()
        };
        let records = [
            None,
            Some(released()),
            Some(claimed()),
            Some(taken_over()),
            Some(parked(Some(case()))),
            Some(settled(Status::Succeeded, PendingReply::None)),
        ];
        for record in records.iter().map(Option::as_ref) {
            for (answered_before, arrived_ms) in [(false, 990), (true, 990), (false, 0)] {
                let expected = match verdict(record, &plain, answered_before, arrived_ms) {
                    Handling::Run { .. } | Handling::Lapse => {
                        Handling::Refuse(Outcome::because(Status::Invalid, "no"))
                    }
                    other => other,
                };
                assert_eq!(
                    verdict(record, &objected, answered_before, arrived_ms),
                    expected
                );
            }
        }
        assert_eq!(
            refusal(verdict(None, &objected, false, 990)),
            Status::Invalid
        );
    }
}
