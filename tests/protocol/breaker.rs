use std::time::Duration;

use payonce::protocol::Breaker;
use payonce::protocol::CallResult::{Answered, Doubtful, Refused, Rejected, Unfit};

fn fail(breaker: &mut Breaker, times: u32) {
    (0..times).for_each(|_| breaker.count(Refused));
}

#[test]
fn only_failures_in_a_row_open_it() {
    let mut breaker = Breaker::default();
    fail(&mut breaker, Breaker::THRESHOLD - 1);
    breaker.count(Answered);
    fail(&mut breaker, Breaker::THRESHOLD - 1);
    assert_eq!(breaker.pause(), None);
    breaker.count(Doubtful);
    assert_eq!(breaker.pause(), Some(Duration::from_millis(250)));
}

#[test]
fn probes_slow_down_to_a_limit_until_one_is_answered() {
    for (result, longest_seconds) in [(Refused, 5), (Doubtful, 60)] {
        let mut breaker = Breaker::default();
        fail(&mut breaker, Breaker::THRESHOLD);
        breaker.count_probe(result);
        assert_eq!(breaker.pause(), Some(Duration::from_millis(500)));
        (0..100).for_each(|_| breaker.count_probe(result));
        assert_eq!(breaker.pause(), Some(Duration::from_secs(longest_seconds)));
        breaker.count_probe(Answered);
        assert_eq!(breaker.pause(), None);
    }
}

#[test]
fn a_long_run_of_rejections_slows_to_probes_that_never_get_slower() {
    for result in [Rejected, Unfit] {
        let mut breaker = Breaker::default();
        (1..Breaker::REJECTIONS).for_each(|_| breaker.count(result));
        assert_eq!(breaker.pause(), None);
        breaker.count(result);
        (0..100).for_each(|_| breaker.count_probe(result));
        assert_eq!(breaker.pause(), Some(Duration::from_millis(200)));
        breaker.count_probe(Answered);
        assert_eq!(breaker.pause(), None);
    }
}

#[test]
fn an_unfit_command_does_not_end_an_outage() {
    let mut breaker = Breaker::default();
    fail(&mut breaker, Breaker::THRESHOLD);
    breaker.count_probe(Unfit);
    assert!(breaker.pause().is_some());
    breaker.count_probe(Rejected);
    assert_eq!(breaker.pause(), None);
}
