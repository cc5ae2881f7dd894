//! Order for each record key, and none between them.

use std::time::Duration;

use payonce::payment::Status::Succeeded;
use payonce::sandbox::Behaviour;

use crate::support::record::charge;
use crate::support::scripting::Scripting;
use crate::support::stack::Stack;

#[test]
fn commands_with_one_record_key_reach_the_gateway_in_order() {
    let stack = Stack::start(&[("kafka.partitions", "2")]);
    // Uneven delays and refusals would let a later command overtake, if it could.
    stack.script(|call| match (call.arrival % 97, call.attempt) {
        (0, 1) => Behaviour::refuse(429),
        (spread, _) => Behaviour::succeed().book_after(Duration::from_millis(spread % 13)),
    });
    let _worker = stack.worker();
    let commands: Vec<_> = (0..400)
        .map(|index| {
            charge(index)
                .keyed(&format!("customer-{}", index % 20))
                .on(index % 2)
        })
        .collect();
    stack.send(&commands);

    let history = stack.finish();
    assert_eq!(history.tally(), [(Succeeded, 400)]);
    assert!(history.calls.len() > 400, "some calls were refused");
    for customer in 0..20 {
        let booked =
            (history.ledger.iter()).map(|row| row.key.idempotency_key.parse::<u32>().unwrap());
        let booked: Vec<_> = booked.filter(|index| index % 20 == customer).collect();
        assert!(booked.is_sorted(), "{booked:?}");
    }
}

#[test]
fn a_stalled_record_key_holds_up_only_its_own_commands() {
    let stack = Stack::start(&[]);
    let hold = stack.hold("stalled");
    let _worker = stack.worker();
    stack.send(&[
        charge("stalled").keyed("first customer"),
        charge("behind").keyed("first customer"),
        charge("beside").keyed("second customer"),
        charge("keyless"),
    ]);
    stack.await_replies(2);
    stack.await_calls(3);
    assert!(!stack.calls().contains(&"behind".into()));
    hold.release();

    assert_eq!(stack.finish().tally(), [(Succeeded, 4)]);
}
