//! `--send-replies`.

use crate::support::record::{Record, charge};
use crate::support::stack::Stack;
use crate::{drain, replay};

#[test]
fn stored_outcomes_are_sent_again_byte_for_byte_and_nothing_else_is() {
    let stack = Stack::start(&[]);
    let paid = || charge("paid").with("reference", "order-1");
    stack.send(&[
        paid().with_header("correlation-id", "first"),
        paid().with_header("correlation-id", "second"),
        charge("paid").with("amount", 7),
        Record::raw("not JSON"),
    ]);
    drain(&stack);
    stack.send(&[charge("new"), charge("new")]);

    let report = replay(&stack, &["--send-replies"], &[]);

    assert_eq!(report["summary"]["replies_sent"], 2);
    let replies = stack.kafka.read(&stack.topic("replies"), |record| record);
    let (originals, again) = replies.split_at(4);
    assert_eq!(again.len(), 2);
    for (reply, id) in again.iter().zip(["first", "second"]) {
        let has_id = |reply: &&Record| reply.header("correlation-id") == Some(id.as_bytes());
        let original = originals.iter().find(has_id).unwrap();
        assert!(has_id(&reply));
        assert_eq!((&reply.key, &reply.value), (&original.key, &original.value));
        assert_eq!(
            reply.header("payonce-source"),
            original.header("payonce-source")
        );
        assert_eq!(reply.header("idempotent-replayed"), Some(&b"true"[..]));
        assert_eq!(reply.header("payonce-reference"), Some(&b"order-1"[..]));
    }
    assert_eq!(stack.calls(), ["paid"]);
    assert_eq!(stack.dead_letters().len(), 2);
}
