//! What each answer is taken to mean.

use std::time::Duration;

use payonce::gateway::{Answer, Gateway, Refusal};
use payonce::payment::{KeyId, Outcome, Status};
use payonce::sandbox::{Behaviour, Hold};
use serde_json::json;

use crate::rig::{Rig, body, doubt, on_every_transport, said, until};
use crate::scripting::{SandboxControls, Scripting};

fn answering(status: u16, body: serde_json::Value) -> Behaviour {
    Behaviour::default().answer(status, body.to_string())
}

#[test]
fn a_2xx_gives_the_outcome_in_its_body() {
    on_every_transport(async |transport| {
        let rig = Rig::new(transport);
        let success = said(rig.meet(Behaviour::succeed()).await, Status::Succeeded);
        assert_eq!(success.payment_id.unwrap(), rig.sandbox.ledger()[0].id);
        assert_eq!(success.result.unwrap(), r#"{"status":"succeeded"}"#);
        said(
            rig.meet(Behaviour::decline().status(201)).await,
            Status::Declined,
        );
        said(rig.meet(Behaviour::pend()).await, Status::Pending);

        let loose = json!({"id": 17, "status": "SUCCEEDED", "amount": "1999", "currency": "usd",
            "card": "4".repeat(200_000)});
        let loose = said(rig.meet(answering(200, loose)).await, Status::Succeeded);
        assert_eq!(loose.payment_id.unwrap(), "17");
        assert_eq!(loose.result.unwrap(), r#"{"status":"succeeded"}"#);

        for call in rig.sandbox.calls() {
            assert_eq!(call.key, KeyId::of("shop", "key").to_string());
            assert_eq!(call.body, body("key"));
        }
    });
}

#[test]
fn a_402_declines_and_a_400_rejects_with_a_capped_reason() {
    on_every_transport(async |transport| {
        let rig = Rig::new(transport);
        let decline = said(rig.meet(Behaviour::decline()).await, Status::Declined);
        assert_eq!(decline.reason.unwrap(), "card_declined");
        let result = r#"{"status":"declined","decline_code":"card_declined"}"#;
        assert_eq!(decline.result.unwrap(), result);

        let html = rig.meet(Behaviour::default().answer(402, "<html>")).await;
        let reason = said(html, Status::Declined).reason;
        assert_eq!(reason.unwrap(), "the gateway answered 402");

        let wordy = answering(400, json!({"error": {"message": "€".repeat(500)}}));
        let failed = Outcome::because(Status::Failed, "€".repeat(66));
        assert_eq!(rig.meet(wordy).await, Answer::Rejected(failed));
    });
}

#[test]
fn five_statuses_prove_that_the_call_did_not_run() {
    on_every_transport(async |transport| {
        let rig = Rig::new(transport);
        let delay = Duration::from_secs(7);
        for status in [401, 403, 404, 405, 429] {
            let refusal = Refusal {
                cause: format!("the gateway answered {status}"),
                may_be_the_command: ![401, 429].contains(&status),
                has_reached_it: true,
                retry_after: Some(delay),
            };
            let answer = rig.meet(Behaviour::refuse(status).retry_after(delay)).await;
            assert_eq!(answer, Answer::NotRun(refusal));
        }
        assert_eq!(rig.sandbox.ledger(), []);
        assert_eq!(rig.sandbox.connections(), 1);
    });
}

#[test]
fn any_other_status_is_doubt_whatever_its_body_says() {
    on_every_transport(async |transport| {
        let rig = Rig::new(transport);
        for status in [301, 307, 408, 409, 422, 500, 502, 503, 504] {
            let answer = rig.meet(Behaviour::succeed().status(status)).await;
            doubt(answer, &status.to_string());
        }
    });
}

#[test]
fn a_2xx_that_is_unclear_or_for_other_money_is_doubt() {
    on_every_transport(async |transport| {
        let rig = Rig::new(transport);
        let html = Behaviour::succeed().answer(200, "<html>");
        doubt(rig.meet(html).await, "not a JSON object");
        for (field, value, words) in [
            ("id", json!(null), "usable id"),
            ("id", json!(""), "usable id"),
            ("id", json!("p".repeat(256)), "usable id"),
            ("status", json!("processing"), "without a status"),
            ("amount", json!(500), "amount differs"),
            ("amount", json!(-1999), "amount differs"),
            ("currency", json!("EUR"), "currency differs"),
            ("note", json!("x".repeat(1 << 20)), "larger than"),
        ] {
            let mut body = json!({"id": "p", "status": "succeeded"});
            body[field] = value;
            doubt(rig.meet(answering(200, body)).await, words);
        }
        let list = json!(["p", "succeeded", null, null, null]);
        doubt(rig.meet(answering(200, list)).await, "not a JSON object");
    });
}

#[test]
fn a_lookup_follows_a_payment_until_it_is_final() {
    on_every_transport(async |transport| {
        let (rig, hold) = (Rig::new(transport), Hold::new());
        assert_eq!(rig.look_up("key").await, None);
        let pending = Behaviour::pend().turn_on_release(Status::Declined, &hold);
        said(rig.meet(pending).await, Status::Pending);
        assert_eq!(rig.look_up("key").await, Some(Status::Pending));
        hold.release();
        until(async || rig.look_up("key").await == Some(Status::Declined)).await;
        let statuses: Vec<_> = rig.sandbox.ledger().iter().map(|row| row.status).collect();
        assert_eq!(statuses, [Status::Declined]);
    });
}

#[test]
fn health_follows_the_health_url() {
    on_every_transport(async |transport| {
        let rig = Rig::new(transport);
        assert!(rig.gateway.seems_healthy().await);
        rig.sandbox.set_healthy(false);
        assert!(!rig.gateway.seems_healthy().await);
    });
}
