use payonce::protocol::{Claimant, Record};

use crate::samples::*;

const CLAIMANT: Claimant = Claimant {
    worker: 1,
    task: 2,
    epoch: 4,
    now_ms: 5,
    patience_ms: 100,
    gateway: 8,
    deduplicates_for_ms: Some(1000),
};

fn take_over(record: &Record, runnable: bool) -> Record {
    CLAIMANT.take_over(record, record.open().unwrap(), Some(case()), runnable)
}

fn may_send(record: &Record) -> bool {
    CLAIMANT.now_ms < record.holder().unwrap().send_by_ms
}

#[test]
fn a_key_that_was_never_parked_is_resent_only_for_a_delivery_that_could_run() {
    for record in [claimed(), take_over(&claimed(), true)] {
        assert!(record.open().unwrap().awaits_delivery());
        assert!(may_send(&take_over(&record, true)));

        let unvouched = take_over(&record, false);
        assert!(!may_send(&unvouched));
        assert!(!unvouched.open().unwrap().awaits_delivery());
        let parked = unvouched.parked(unvouched.open().unwrap(), unknown(), None, 0);
        assert!(!may_send(&take_over(&parked, false)));
    }
}

#[test]
fn nobody_sends_a_key_whose_holder_means_to_fail_it() {
    for record in [claimed(), take_over(&parked(Some(case())), false)] {
        assert!(may_send(&take_over(&record, true)));
        assert!(!may_send(&take_over(&record.without_resend(), true)));
    }
}

#[test]
fn a_key_that_was_parked_is_resent_without_a_delivery() {
    let parked = parked(Some(case()));
    for record in [take_over(&parked, false), parked] {
        assert!(!record.open().unwrap().awaits_delivery());
        assert!(may_send(&take_over(&record, false)));
    }
}

#[test]
fn a_waiting_key_is_bound_by_windows_that_were_shortened_since() {
    let claim = claimed();
    let waiting = claim.set_aside(claim.open().unwrap(), case(), "403", 9000);
    let windows = |max_age_ms| payonce::protocol::Windows {
        max_age_ms,
        retry_window_ms: 20,
    };
    assert_eq!(waiting.may_run_until_ms(windows(50_000)), Some(9000));
    assert_eq!(waiting.may_run_until_ms(windows(100)), Some(1100));
}
