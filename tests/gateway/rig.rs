//! A sandbox and a gateway that points at it.

use std::time::Duration;

use bytes::Bytes;
use payonce::config::GatewaySettings;
use payonce::gateway::{Answer, Gateway, HttpGateway, Request};
use payonce::payment::{KeyId, Kind, Money, Outcome, Status, Subject};
use payonce::sandbox::{Behaviour, Options, Sandbox, Tls};
use tempfile::TempDir;

use crate::scripting::SandboxControls;

pub const SHORT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Http1,
    Http2,
    Http1OverTls,
    Http2OverTls,
}

impl Transport {
    pub fn is_http2(self) -> bool {
        matches!(self, Self::Http2 | Self::Http2OverTls)
    }
}

pub fn run(test: impl Future<Output = ()>) {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build().unwrap();
    tokio::task::LocalSet::new().block_on(&runtime, test);
}

pub fn on_every_transport(test: impl AsyncFn(Transport)) {
    use Transport::*;
    for transport in [Http1, Http2, Http1OverTls, Http2OverTls] {
        println!("over {transport:?}");
        run(test(transport));
    }
}

pub struct Rig {
    pub sandbox: Sandbox,
    pub gateway: HttpGateway,
    _files: TempDir,
}

impl Rig {
    pub fn new(transport: Transport) -> Self {
        Self::with(transport, Options::default(), |_| {})
    }

    pub fn with(
        transport: Transport,
        mut options: Options,
        adjust: impl FnOnce(&mut GatewaySettings),
    ) -> Self {
        let files = TempDir::new().unwrap();
        if matches!(transport, Transport::Http1OverTls | Transport::Http2OverTls) {
            options.tls = Some(self_signed(&files, transport.is_http2()));
        }
        options.record_calls = true;
        let ca_file = options.tls.clone().map(|tls| tls.certificate);
        let sandbox = Sandbox::start(options).unwrap();
        let mut settings = GatewaySettings {
            lookup_url: Some(sandbox.lookup_url()),
            health_url: Some(sandbox.health_url()),
            http2: transport == Transport::Http2,
            ca_file,
            idle_timeout: Duration::from_secs(60),
            ..settings(&sandbox.url())
        };
        adjust(&mut settings);
        Self {
            sandbox,
            gateway: HttpGateway::new(&settings).unwrap(),
            _files: files,
        }
    }

    pub async fn charge(&self, key: &str) -> Answer {
        charge(&self.gateway, key, &|| true).await
    }

    /// Also checks that exactly one POST arrived.
    pub async fn meet(&self, behaviour: Behaviour) -> Answer {
        self.sandbox.script(move |_| behaviour.clone());
        let before = self.sandbox.calls().len();
        let answer = self.charge("key").await;
        assert_eq!(self.sandbox.calls().len(), before + 1, "{answer:?}");
        answer
    }

    pub async fn look_up(&self, key: &str) -> Option<Status> {
        let request = Request {
            id: KeyId::of("shop", key),
            subject: &subject(key),
            body: &body(key),
        };
        let found = self.gateway.look_up(request, None).await;
        found.map(|outcome| outcome.status)
    }
}

pub fn settings(url: &str) -> GatewaySettings {
    GatewaySettings {
        url: Some(url.into()),
        ..GatewaySettings::default()
    }
}

pub fn self_signed(files: &TempDir, offers_http2: bool) -> Tls {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let tls = Tls {
        certificate: files.path().join("certificate.pem"),
        key: files.path().join("key.pem"),
        offers_http2,
    };
    std::fs::write(&tls.certificate, made.cert.pem()).unwrap();
    std::fs::write(&tls.key, made.signing_key.serialize_pem()).unwrap();
    tls
}

pub fn subject(key: &str) -> Subject {
    Subject {
        account: "shop".into(),
        key: key.into(),
        kind: Kind::Charge,
        money: Some(Money {
            amount: 1999,
            currency: "USD".parse().unwrap(),
        }),
    }
}

/// The key is also the payment method.
pub fn body(key: &str) -> Bytes {
    let command = serde_json::json!({
        "account": "shop", "idempotency_key": key, "type": "charge",
        "amount": 1999, "currency": "USD", "payment_method": key,
    });
    command.to_string().into()
}

pub async fn charge(gateway: &HttpGateway, key: &str, may_send: &dyn Fn() -> bool) -> Answer {
    let request = Request {
        id: KeyId::of("shop", key),
        subject: &subject(key),
        body: &body(key),
    };
    gateway.call(request, may_send).await
}

pub async fn until(holds: impl AsyncFn() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let waited = tokio::time::timeout(Duration::from_secs(30), waiting).await;
    waited.expect("the condition came true");
}

#[track_caller]
pub fn said(answer: Answer, status: Status) -> Outcome {
    match answer {
        Answer::Said(outcome) if outcome.status == status => outcome,
        other => panic!("expected {status}, got {other:?}"),
    }
}

#[track_caller]
pub fn doubt(answer: Answer, words: &str) {
    let fits = matches!(&answer, Answer::Doubt(cause) if cause.contains(words));
    assert!(fits, "expected doubt with {words:?}, got {answer:?}");
}

#[track_caller]
pub fn not_run(answer: Answer, words: &str) {
    let fits = matches!(&answer, Answer::NotRun(refusal) if refusal.cause.contains(words));
    assert!(fits, "expected a refusal with {words:?}, got {answer:?}");
}
