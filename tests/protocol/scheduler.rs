//! The scheduler by itself, with a gateway that is a function.

use std::collections::BTreeMap;

use payonce::payment::{KeyId, Source, Status};
use payonce::protocol::scheduler::*;
use payonce::protocol::{Answer, Refusal};

use crate::samples::outcome;

fn success() -> Answer {
    Answer::Said(outcome(Status::Succeeded))
}

fn forbidden() -> Answer {
    Answer::NotRun(Refusal {
        cause: "403".into(),
        may_be_the_command: true,
        has_reached_it: true,
        retry_after: None,
    })
}

fn position(offset: u64, lane: Option<u64>) -> Position {
    Position {
        source: Source {
            partition: 0,
            offset,
        },
        lane,
    }
}

fn apply(scheduler: &mut Scheduler, task: u64, account: &str, now_ms: u64) -> Option<Denial> {
    let applicant = Applicant {
        task,
        account,
        position: position(task, None),
        is_brief: false,
        refused_alone: None,
    };
    scheduler.apply(applicant, now_ms)
}

fn waiting_key(account: &str, offset: u64, lane: Option<u64>) -> WaitingKey {
    WaitingKey {
        id: KeyId::of(account, &offset.to_string()),
        account: account.into(),
        cause: "403".into(),
        position: position(offset, lane),
        size_bytes: 100,
    }
}

fn call(scheduler: &mut Scheduler, answer: &Answer, now_ms: u64) -> Option<Grantee> {
    let (grantee, permit) = scheduler.grant(now_ms)?;
    let call = scheduler.begin_call(permit, now_ms);
    scheduler.end_call(
        call,
        Some(answer),
        matches!(grantee, Grantee::Task(_)),
        now_ms,
    );
    scheduler.release(permit);
    if let Grantee::Waiting { id, .. } = grantee {
        let refused = Tried::Refused {
            may_be_the_command: true,
        };
        scheduler.end_try(
            id,
            answer.refusal().map_or(Tried::Gone, |_| refused),
            now_ms,
        );
    }
    Some(grantee)
}

#[test]
fn a_lone_account_gets_every_call_and_a_slow_one_only_its_share() {
    let mut scheduler = Scheduler::new(90);
    (0..1000).for_each(|task| assert_eq!(apply(&mut scheduler, task, "slow", 0), None));
    let mut held = Vec::from_iter(std::iter::from_fn(|| scheduler.grant(0)));
    assert_eq!(held.len(), 90);
    for task in 1000..21_000 {
        apply(
            &mut scheduler,
            task,
            ["quick", "quick too"][task as usize % 2],
            0,
        );
    }
    // In each round the quick ones' calls all end, and one of the slow one's.
    let account = |grantee: &Grantee| match grantee {
        Grantee::Task(task @ 1000..) => task % 2,
        _ => 2,
    };
    for _ in 0..200 {
        let oldest = held.iter().position(|(grantee, _)| account(grantee) == 2);
        scheduler.release(held.remove(oldest.unwrap()).1);
        (held.extract_if(.., |(grantee, _)| account(grantee) < 2))
            .for_each(|it| scheduler.release(it.1));
        held.extend(std::iter::from_fn(|| scheduler.grant(0)));
    }
    let mut shares = BTreeMap::<_, u32>::new();
    held.iter()
        .for_each(|(grantee, _)| *shares.entry(account(grantee)).or_default() += 1);
    assert_eq!(Vec::from_iter(shares.into_values()), [30; 3]);
}

#[test]
fn a_million_accounts_are_forgotten_whether_they_succeed_or_fail() {
    let mut scheduler = Scheduler::new(8);
    for task in 0..1_000_000 {
        let now_ms = task / 100;
        apply(&mut scheduler, task, &task.to_string(), now_ms);
        let answer = if task % 5 == 0 {
            forbidden()
        } else {
            success()
        };
        assert_eq!(
            call(&mut scheduler, &answer, now_ms),
            Some(Grantee::Task(task))
        );
        if task % 100_000 == 99_999 {
            scheduler.tick(now_ms);
            let known = (0..=task)
                .step_by(5)
                .filter(|it| scheduler.is_suspect(AccountId::of(&it.to_string())));
            assert!(known.count() <= 20_000);
        }
    }
    scheduler.tick(200_000);
    assert!(scheduler.is_idle());
}

#[test]
fn only_a_minute_of_its_own_accounts_answers_blames_a_command() {
    let last_try_ms = |account: &str, answers_until_ms: u64| {
        let mut scheduler = Scheduler::new(8);
        scheduler.add_waiting(waiting_key("shop", 0, None));
        (1..2000).map(|tick| tick * TICK_MS).find(|&now_ms| {
            scheduler.tick(now_ms);
            let tried = call(&mut scheduler, &forbidden(), now_ms);
            if now_ms < answers_until_ms {
                apply(&mut scheduler, now_ms, account, now_ms);
                assert_eq!(
                    call(&mut scheduler, &success(), now_ms),
                    Some(Grantee::Task(now_ms))
                );
            }
            matches!(
                tried,
                Some(Grantee::Waiting {
                    is_last_try: true,
                    ..
                })
            )
        })
    };
    assert!((60_000..80_000).contains(&last_try_ms("shop", u64::MAX).unwrap()));
    assert_eq!(last_try_ms("shop", 30_000), None);
    assert_eq!(last_try_ms("another shop", u64::MAX), None);
}

#[test]
fn waiting_keys_of_one_record_key_go_in_order_however_they_were_found() {
    let mut scheduler = Scheduler::new(8);
    let keys = [("b", 7), ("a", 3), ("b", 5)]
        .map(|(account, offset)| waiting_key(account, offset, Some(1)));
    keys.iter()
        .for_each(|key| scheduler.add_waiting(key.clone()));
    for index in [1, 2, 0] {
        let (grantee, permit) = scheduler.grant(0).unwrap();
        assert!(matches!(grantee, Grantee::Waiting { id, .. } if id == keys[index].id));
        assert!(scheduler.grant(0).is_none());
        scheduler.release(permit);
        scheduler.end_try(keys[index].id, Tried::Gone, 0);
    }
    assert!(scheduler.is_idle());
}

#[test]
fn past_the_limit_nothing_more_steps_aside() {
    let mut scheduler = Scheduler::new(8);
    let follower = |scheduler: &mut Scheduler| {
        let position = position(u64::MAX, Some(1));
        let applicant = Applicant {
            task: 1,
            account: "shop",
            position,
            is_brief: false,
            refused_alone: None,
        };
        scheduler.apply(applicant, 0)
    };
    (1..MOST_WAITING_KEYS as u64)
        .for_each(|offset| scheduler.add_waiting(waiting_key("shop", offset, Some(1))));
    assert!(matches!(
        follower(&mut scheduler),
        Some(Denial::StepAside(_))
    ));
    scheduler.add_waiting(waiting_key("shop", 0, Some(1)));
    assert_eq!(follower(&mut scheduler), Some(Denial::Later));
    scheduler.forget_partition(0);
    assert_eq!(follower(&mut scheduler), None);
    assert_eq!(scheduler.grant(0).unwrap().0, Grantee::Task(1));
}
