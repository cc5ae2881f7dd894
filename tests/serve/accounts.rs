//! Tokens, and the wall between accounts.

use crate::door::{
    Door, OTHER_TOKEN, SHORT_WAIT, TOKEN, final_charges, payment, payment_with, poll, published,
};
use crate::support::stack::Stack;

#[test]
fn it_does_not_start_without_a_token() {
    let stack = Stack::start(&[]);

    let (code, output) = stack.run(&["serve"], &[("serve.listen", "127.0.0.1:0")]);

    assert_eq!(code, 2, "{output}");
    assert!(output.contains("serve.tokens"), "{output}");
}

#[test]
fn only_a_whole_token_gets_in_and_none_is_logged() {
    let stack = Stack::start(&[]);
    let mut door = Door::start(&stack, &[SHORT_WAIT, ("log.level", "trace")]);
    let location = door.ask(&payment("key")).location();
    let (shorter, longer) = (&TOKEN[..TOKEN.len() - 1], format!("{TOKEN}0"));

    for request in [payment("key"), poll(&location)] {
        let wrong = ["", "mistyped-token", shorter, &longer].map(|it| request.clone().token(it));
        for request in wrong.iter().chain([&request.without("Authorization")]) {
            let refusal = door.ask(request).expect_problem(401);
            assert!(refusal.headers["www-authenticate"].starts_with("Bearer"));
        }
    }

    assert_eq!(published(&stack), 1);
    door.process.stop();
    let commands = (stack.kafka).read(&stack.topic("commands"), |command| {
        let headers = command
            .headers
            .into_iter()
            .flat_map(|(_, value)| value.unwrap_or_default());
        String::from_utf8_lossy(&headers.chain(command.value.unwrap()).collect::<Vec<_>>())
            .into_owned()
    });
    for secret in [shorter, OTHER_TOKEN, "mistyped-token"] {
        assert!(!door.process.log().contains(secret) && !commands[0].contains(secret));
    }
    assert!(!door.process.log().contains("pm_card_1881"));
}

#[test]
fn an_account_can_neither_read_nor_use_the_keys_of_another() {
    let stack = Stack::start(&[]);
    let door = Door::start(&stack, &[SHORT_WAIT]);
    let location = door.ask(&payment("key")).location();
    let _worker = stack.worker();
    let own = door.settle(&poll(&location)).expect(200).json();
    let payment_id = own["payment_id"].as_str().unwrap();

    let peek = door.ask(&poll(&location).token(OTHER_TOKEN));
    assert!(!peek.expect_problem(404).body.contains(payment_id));
    let posing = payment_with("key", "account", "parking").token(OTHER_TOKEN);
    door.ask(&posing).expect_problem(403);
    assert_eq!(published(&stack), 1);

    let other = door
        .settle(&payment("key").token(OTHER_TOKEN))
        .expect(200)
        .json();
    assert_eq!([&own["account"], &other["account"]], ["parking", "bank"]);
    assert_ne!(other["payment_id"], payment_id);
    assert_eq!(final_charges(&stack), 2);
}
