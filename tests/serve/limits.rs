//! The bounds on size, time and waiting requests.

use crate::door::{Door, await_published, fee, final_charges, payment, post, published};
use crate::http::Connection;
use crate::support::stack::Stack;

#[test]
fn a_body_past_the_limit_is_413_whether_or_not_its_length_is_declared() {
    let stack = Stack::start(&[]);
    let _worker = stack.worker();
    let door = Door::start(&stack, &[("serve.max_body", "1024")]);
    let padded = |length: usize| format!("{:length$}", fee().to_string());
    let chunks = format!("401\r\n{}\r\n0\r\n\r\n", padded(0x401));
    let chunked = post("/v1/payments", "key", chunks).without("Content-Length");

    for request in [
        post("/v1/payments", "key", padded(1025)),
        payment("key").with("Content-Length", 1_u64 << 40),
        chunked.with("Transfer-Encoding", "chunked"),
    ] {
        door.ask(&request).expect_problem(413);
    }

    assert_eq!(published(&stack), 0);
    (door.ask(&post("/v1/payments", "key", padded(1024)))).expect(200);
}

#[test]
fn a_request_that_stalls_in_its_headers_or_its_body_is_408() {
    let stack = Stack::start(&[]);
    let door = Door::start(&stack, &[("serve.header_timeout", "500ms")]);
    let text = payment("key").text();

    for sent in [&text[..40], &text[..text.len() - 1]] {
        let mut caller = Connection::open(door.address).send(sent);
        caller.response().expect_problem(408);
        assert!(caller.try_response().is_err());
    }

    assert_eq!(published(&stack), 0);
}

#[test]
fn one_waiting_request_too_many_is_429_and_is_not_published() {
    let stack = Stack::start(&[]);
    let door = Door::start(&stack, &[("serve.max_waiting", "2")]);
    let callers = ["first", "second"].map(|key| door.begin(&payment(key)));
    await_published(&stack, 2);

    let refusal = door.ask(&payment("third")).expect_problem(429);
    assert!(refusal.headers.contains_key("retry-after"));

    let _worker = stack.worker();
    for mut caller in callers {
        caller.response().expect(200);
    }
    assert_eq!(final_charges(&stack), 2);
    assert!(!door.ask(&payment("third")).expect(200).is_replayed());
}
