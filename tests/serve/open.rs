//! 202, and what its `Location` says later.

use payonce::sandbox::Behaviour;

use crate::door::{Door, SHORT_WAIT, final_charges, payment, payment_with, poll, published};
use crate::support::stack::Stack;

#[test]
fn a_wait_that_runs_out_gives_a_location_that_any_instance_answers() {
    let stack = Stack::start(&[("kafka.partitions", "4")]);
    let [mut first, second] = [(); 2].map(|()| Door::start(&stack, &[SHORT_WAIT]));
    let requests = [payment("plain"), payment("a/b?c=%2F #..")];
    let locations = (requests.each_ref()).map(|request| first.ask(request).location());
    assert_eq!(published(&stack), 2);
    first.process.kill();
    for location in &locations {
        assert_eq!(second.ask(&poll(location)).location(), *location);
    }

    let _worker = stack.worker();

    for (request, location) in requests.iter().zip(&locations) {
        let polled = second.settle(&poll(location)).expect(200);
        assert_eq!(polled.receipt(), second.settle(request).receipt());
        let newcomer = Door::start(&stack, &[]);
        assert_eq!(newcomer.settle(&poll(location)).receipt(), polled.receipt());
    }
    assert_eq!(final_charges(&stack), 2);
}

#[test]
fn the_location_of_a_conflict_never_shows_the_other_payment_as_its_own() {
    let stack = Stack::start(&[]);
    let doors = [(); 2].map(|()| Door::start(&stack, &[SHORT_WAIT]));
    let original = doors[0].ask(&payment("key")).location();
    let reuse = doors[0]
        .ask(&payment_with("key", "amount", 9_000))
        .location();

    let _worker = stack.worker();

    for door in &doors {
        assert_eq!(
            door.settle(&poll(&original)).expect(200).json()["amount"],
            450
        );
        door.settle(&poll(&reuse)).expect_problem(422);
    }
    assert_eq!(final_charges(&stack), 1);
}

#[test]
fn a_parked_key_is_202_until_an_operator_settles_it() {
    let stack = Stack::start(&[]);
    stack.script(|_| Behaviour::succeed().server_error());
    let _worker = stack.worker();
    let [first, second] = [(); 2].map(|()| Door::start(&stack, &[("serve.wait", "1s")]));
    let location = first.ask(&payment("key")).location();
    stack.await_replies(1);
    for request in [payment("key"), poll(&location)] {
        let open = second.ask(&request).expect(202);
        assert_eq!(open.json()["status"], "unknown");
    }

    let id = stack.sandbox.ledger().remove(0).id;
    stack.succeed(&["resolve", "key", "--account", "parking", "--charged", &id]);

    let settled = second.settle(&poll(&location)).expect(200);
    assert_eq!(settled.json()["payment_id"], *id);
    assert_eq!(first.settle(&payment("key")).receipt(), settled.receipt());
    assert_eq!(final_charges(&stack), 1);
}
