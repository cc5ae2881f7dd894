//! Lost answers, errors and statuses that are not final.

use std::time::Duration;

use payonce::payment::Status::{Declined, Failed, Pending, Succeeded, Unknown};
use serde_json::json;

use crate::mock::{Act, Answer, Mock};
use crate::rig::{API_KEY, CLIENT_SECRET, Rig, TOKEN, about, cancel, command};
use crate::support::wait;

const ALL_SECRETS: &[&str] = &[API_KEY, TOKEN, CLIENT_SECRET];
const SEARCH: &str = "/v1/payment_intents/search";

fn error(status: u16, kind: &str, code: &str) -> Answer {
    Answer::error(status, json!({ "type": kind, "code": code }))
}

fn kept_500() -> Answer {
    Answer::error(500, json!({ "type": "api_error" })).with_header("Stripe-Should-Retry: false")
}

#[test]
fn a_timeout_and_two_conflicts_end_in_the_kept_success() {
    let mock = Mock::start();
    mock.script(|_, attempt| match attempt {
        1 => Act::RunSilently,
        2 | 3 => Act::Refuse(error(409, "idempotency_error", "idempotency_key_in_use")),
        _ => Act::Run,
    });
    let rig = Rig::start(mock.address, &[("gateway.timeout", "2s")]);
    assert_eq!(rig.expect(command("charge", "a"), Succeeded), "pi_1");
    let posts = mock.posts();
    assert_eq!((posts.len(), mock.bookings()), (4, 1));
    for post in &posts {
        assert_eq!((post.key(), &post.body), (posts[0].key(), &posts[0].body));
    }
    rig.finish(ALL_SECRETS);
}

#[test]
fn nothing_is_resent_once_the_key_may_be_forgotten() {
    let mock = Mock::start();
    mock.state().window = Duration::from_secs(3);
    mock.script(|_, _| Act::RunSilently);
    let window = [
        ("gateway.deduplicates_for", "3s"),
        ("gateway.timeout", "5s"),
    ];
    let mut rig = Rig::start(mock.address, &window);
    rig.stack.send(&[command("charge", "a")]);
    wait::until("the booking", || mock.bookings() == 1);
    rig.worker.kill();
    std::thread::sleep(Duration::from_secs(6));
    rig.start_worker(&[]);

    rig.await_status("a", Unknown);
    wait::until("a few searches", || mock.gets_of(SEARCH) >= 2);
    mock.state().lags = false;
    rig.await_status("a", Succeeded);
    assert_eq!((mock.posts().len(), mock.bookings()), (1, 1));
    rig.finish(&[CLIENT_SECRET]);
}

#[test]
fn nothing_is_resent_to_another_connected_account() {
    let mock = Mock::start();
    mock.script(|_, _| Act::Refuse(error(503, "api_error", "")));
    let mut rig = Rig::start(mock.address, &[]);
    rig.expect(command("charge", "a"), Unknown);
    rig.worker.stop();
    let (posts, searches) = (mock.posts().len(), mock.gets_of(SEARCH));
    assert!(posts > 1);

    rig.start_worker(&[("gateway.stripe.connected_account", "acct_2")]);
    wait::until("a few searches", || mock.gets_of(SEARCH) >= searches + 2);
    assert_eq!(mock.posts().len(), posts);
    rig.finish(ALL_SECRETS);
}

#[test]
fn a_kept_500_is_not_resent_and_each_type_is_found_later() {
    let mock = Mock::start();
    let rig = Rig::start(mock.address, &[]);
    let paid = rig.expect(command("charge", "paid"), Succeeded);
    rig.expect(
        about(&paid, "refund", "other").with("amount", 500),
        Succeeded,
    );
    let held = ["one", "two"].map(|key| rig.expect(command("authorize", key), Succeeded));

    mock.script(|_, _| Act::RunAndKeep(kept_500()));
    rig.expect(command("charge", "charge"), Unknown);
    rig.expect(
        about(&paid, "refund", "refund").with("amount", 500),
        Unknown,
    );
    let transfer = command("transfer", "transfer").with("destination", "acct_9");
    rig.expect(transfer, Unknown);
    // These two are read by id, which does not lag.
    rig.expect(about(&held[0], "capture", "capture"), Succeeded);
    rig.expect(cancel(&held[1], "cancel"), Succeeded);

    mock.state().lags = false;
    for (key, id) in [("charge", "pi_5"), ("refund", "re_6"), ("transfer", "tr_7")] {
        assert_eq!(rig.await_status(key, Succeeded).payment_id.unwrap(), id);
    }
    assert_eq!(mock.posts().len(), 9);

    // Another key's capture is not this one's.
    mock.script(|_, _| Act::Refuse(kept_500()));
    rig.expect(about(&held[0], "capture", "second-capture"), Unknown);
    rig.finish(ALL_SECRETS);
}

#[test]
fn refusals_are_tried_again_under_the_same_key() {
    let mock = Mock::start();
    mock.script(|_, attempt| match attempt {
        1 => Act::Refuse(
            error(429, "invalid_request_error", "lock_timeout").with_header("Retry-After: 1"),
        ),
        2 => Act::Refuse(error(401, "invalid_request_error", "api_key_expired")),
        3 => Act::Refuse(
            error(400, "invalid_request_error", "").with_header("Stripe-Should-Retry: true"),
        ),
        _ => Act::Run,
    });
    let rig = Rig::start(mock.address, &[]);
    rig.expect(command("charge", "a"), Succeeded);
    let posts = mock.posts();
    assert_eq!((posts.len(), mock.bookings()), (4, 1));
    assert!(posts[1].at - posts[0].at >= Duration::from_secs(1));
    rig.finish(ALL_SECRETS);
}

#[test]
fn a_400_fails_a_command_only_if_nothing_may_have_run() {
    let mock = Mock::start();
    let rig = Rig::start(mock.address, &[("gateway.timeout", "2s")]);
    let too_small = || error(400, "invalid_request_error", "amount_too_small");
    mock.script(move |_, attempt| match attempt {
        1 => Act::RunSilently,
        _ => Act::Refuse(too_small()),
    });
    rig.expect(command("charge", "resent"), Unknown);
    assert!(mock.posts().len() > 1);
    mock.script(|_, _| Act::Refuse(Answer::error(400, json!({ "type": "idempotency_error" }))));
    rig.expect(command("charge", "reused"), Unknown);

    mock.script(move |_, _| Act::Refuse(too_small()));
    let reply = rig.ask(command("charge", "first"));
    assert_eq!(
        reply.reason.unwrap(),
        "Stripe answered 400: amount_too_small"
    );
    assert_eq!(rig.statuses(), [Unknown, Unknown, Failed]);
    rig.finish(ALL_SECRETS);
}

#[test]
fn declines_come_from_the_error_or_from_the_body() {
    let mock = Mock::start();
    let rig = Rig::start(mock.address, &[]);
    let card_error = json!({
        "type": "card_error", "code": "card_declined", "decline_code": "insufficient_funds",
        "payment_intent": { "id": "pi_7", "client_secret": "pi_7_secret_Zq8" },
    });
    let intent = json!({ "status": "requires_payment_method", "last_payment_error": card_error });
    mock.script(move |_, _| Act::Refuse(Answer::error(402, card_error.clone())));
    let by_error = rig.ask(command("charge", "error"));
    mock.script(move |_, _| Act::RunAs(intent.clone()));
    let by_body = rig.ask(command("charge", "body"));
    for (reply, id) in [(by_error, "pi_7"), (by_body, "pi_1")] {
        assert_eq!(reply.status, Declined);
        assert_eq!(reply.payment_id.unwrap(), id);
        assert_eq!(reply.reason.unwrap(), "insufficient_funds");
    }
    rig.finish(ALL_SECRETS);
}

#[test]
fn what_is_not_final_is_polled_by_id() {
    let mock = Mock::start();
    let rig = Rig::start(mock.address, &[]);
    let paid = rig.expect(command("charge", "paid"), Succeeded);
    let cases = [
        (
            command("charge", "a"),
            "a",
            "processing",
            "succeeded",
            Succeeded,
        ),
        (
            command("charge", "b"),
            "b",
            "requires_action",
            "canceled",
            Declined,
        ),
        (
            about(&paid, "refund", "c"),
            "c",
            "pending",
            "failed",
            Declined,
        ),
    ];
    for (command, key, first, last, status) in cases {
        mock.script(move |_, _| Act::RunAs(json!({ "status": first })));
        let id = rig.expect(command.clone(), Pending);
        rig.expect(command, Pending);
        mock.change(&id, json!({ "status": last }));
        assert_eq!(rig.await_status(key, status).payment_id.unwrap(), id);
    }
    assert_eq!((mock.posts().len(), mock.gets_of(SEARCH)), (4, 0));
    rig.finish(&[CLIENT_SECRET]);
}

#[test]
fn a_success_for_other_money_raises_the_alarm() {
    let mock = Mock::start();
    mock.state().lags = false;
    let mut rig = Rig::start(mock.address, &[("gateway.stripe.resends", "false")]);
    let held = rig.expect(command("authorize", "held"), Succeeded);
    let cases = [
        (
            command("charge", "a"),
            json!({ "amount": 500, "amount_received": 500 }),
        ),
        (command("charge", "b"), json!({ "currency": "eur" })),
        (
            command("authorize", "c"),
            json!({ "amount_capturable": 500 }),
        ),
        (
            about(&held, "capture", "d"),
            json!({ "amount_received": 500 }),
        ),
        (about(&held, "refund", "e"), json!({ "amount": 500 })),
    ];
    for (command, fields) in cases {
        mock.script(move |_, _| Act::RunAs(fields.clone()));
        let reason = rig.ask(command).reason.unwrap();
        assert!(reason.contains("differs from the command's"), "{reason}");
    }
    rig.worker.await_log("check this payment at the gateway");
    assert!(mock.gets_of(SEARCH) >= 3);
    assert_eq!(rig.statuses()[1..], [Unknown; 5]);
    rig.finish(&[CLIENT_SECRET]);
}
