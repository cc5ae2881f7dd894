//! Connections that fail, idle or fill up.

use std::cell::Cell;
use std::time::Duration;

use futures_util::future::{join, join_all};
use payonce::gateway::Gateway;
use payonce::payment::Status::Succeeded;
use payonce::sandbox::{Behaviour, Hold, Options};

use crate::rig::*;
use crate::scripting::{SandboxControls, Scripting};

#[test]
fn the_timeout_covers_silence_and_half_a_body() {
    on_every_transport(async |transport| {
        let rig = Rig::with(transport, Options::default(), |it| {
            it.timeout = SHORT_TIMEOUT
        });
        rig.sandbox
            .script(|call| match &*call.command.idempotency_key {
                "half" => Behaviour::succeed().half_body(),
                _ => Behaviour::by_payment_method(call),
            });
        let (half, silent) = join(rig.charge("half"), rig.charge("pm_timeout")).await;
        doubt(half, "within 1s");
        doubt(silent, "within 1s");
        assert_eq!(rig.sandbox.ledger().len(), 2);
        said(rig.meet(Behaviour::succeed()).await, Succeeded);
    });
}

#[test]
fn a_reset_of_a_reused_connection_is_doubt_and_is_not_resent() {
    on_every_transport(async |transport| {
        let rig = Rig::new(transport);
        said(rig.charge("first").await, Succeeded);
        doubt(rig.meet(Behaviour::succeed().reset()).await, "broke off");
        assert_eq!(rig.sandbox.connections(), 1);
        said(rig.meet(Behaviour::succeed()).await, Succeeded);
        assert_eq!(rig.sandbox.ledger().len(), 3);
    });
}

#[test]
fn an_idle_connection_that_either_side_gave_up_is_replaced() {
    let (short, long) = (Duration::from_millis(150), Duration::from_secs(60));
    on_every_transport(async |transport| {
        for (theirs, ours) in [(short, long), (long, short)] {
            let options = Options {
                idle_timeout: Some(theirs),
                ..Options::default()
            };
            let rig = Rig::with(transport, options, |it| it.idle_timeout = ours);
            said(rig.charge("first").await, Succeeded);
            tokio::time::sleep(short * 4).await;
            said(rig.charge("second").await, Succeeded);
            assert_eq!(rig.sandbox.connections(), 2);
        }
    });
}

#[test]
fn calls_share_connections_and_never_queue_behind_a_stream_limit() {
    on_every_transport(async |transport| {
        let options = Options {
            max_streams: 8,
            ..Options::default()
        };
        let rig = Rig::with(transport, options, |_| {});
        for round in 1..=2 {
            let hold = Hold::new();
            let held = Behaviour::succeed().hold_answer(&hold);
            rig.sandbox.script(move |_| held.clone());
            let calls = join_all((0..20).map(|_| rig.charge("key")));
            let (answers, ()) = join(calls, async {
                until(async || rig.sandbox.calls().len() == 20 * round).await;
                hold.release();
            })
            .await;
            for answer in answers {
                said(answer, Succeeded);
            }
            let expected = if transport.is_http2() { 3 } else { 20 };
            assert_eq!(rig.sandbox.connections(), expected);
        }
    });
}

#[test]
fn permission_is_asked_once_and_a_no_sends_nothing() {
    on_every_transport(async |transport| {
        let (rig, asked) = (Rig::new(transport), Cell::new(0));
        let refuse = || {
            asked.set(asked.get() + 1);
            false
        };
        not_run(charge(&rig.gateway, "key", &refuse).await, "unsent");
        said(rig.charge("other").await, Succeeded);
        assert_eq!((asked.get(), rig.sandbox.calls().len()), (1, 1));
    });
}

#[test]
fn an_untrusted_certificate_gets_no_request() {
    run(async {
        let files = tempfile::tempdir().unwrap();
        let other = self_signed(&files, true).certificate;
        let rig = Rig::with(Transport::Http2OverTls, Options::default(), |it| {
            it.ca_file = Some(other);
        });
        let answer = charge(&rig.gateway, "key", &|| panic!("asked before connecting")).await;
        not_run(answer, "certificate");
        assert!(rig.sandbox.calls().is_empty());
        assert!(!rig.gateway.seems_healthy().await);
    });
}
