//! The requests that templates make.

use payonce::gateway::{Answer, Gateway};
use payonce::payment::Status;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use serde_json::{Value, json};

use crate::fitted::{Fitted, command};
use crate::manual::section;
use crate::rig::{not_run, run, said};
use crate::service::Service;

#[test]
fn json_keeps_types_and_exact_amounts() {
    let fitted = Fitted::new(
        r#"url = "http://HOST/pay"
        [gateway.requests.charge]
        method = "put"
        [gateway.requests.charge.json]
        absent = "{customer?}"
        cents = "{amount}"
        inCurrency = "{currency|lower}"
        list = ["{reference?}", 1, true, "{params.lines.1}"]
        major = "{amount_major}"
        note = { "a.b" = "{{for}} {description}{customer?}" }
        text = "{amount_major|text}""#,
    );
    run(async {
        for (amount, currency, major) in [
            (1990, "USD", "19.90"),
            (2000, "JPY", "2000"),
            (18_600, "KWD", "18.600"),
            (i64::MAX, "USD", "92233720368547758.07"),
        ] {
            let fields = json!({"amount": amount, "currency": currency,
                "description": "\",\"x\":\n{amount}", "params": {"lines": [0, {"sku": 700}]}});
            let sent = fitted.sent(fields).await;
            assert_eq!(sent.line, "PUT /pay");
            let currency = currency.to_lowercase();
            let expected = format!(
                r#"{{"cents":{amount},"inCurrency":"{currency}","list":[1,true,{{"sku":700}}],"major":{major},"note":{{"a.b":"{{for}} \",\"x\":\n{{amount}}"}},"text":"{major}"}}"#
            );
            assert_eq!(sent.body, expected);
        }
        let other = json!({"type": "authorize"});
        let sent = fitted.sent(other.clone()).await;
        assert_eq!(sent.line, "POST /pay");
        assert_eq!(sent.body, command(other).body);
    });
}

const EVERY_PLACE: &str = r#"[gateway.requests.charge]
    url = "http://HOST/{customer}/pay?ref={reference}&v=1"
    headers = { X-Note = "{params.note}" }
    form = { "card[id]" = "{payment_method}", text = "{description?}" }"#;

fn fields_with(name: &str, value: Value) -> Value {
    let mut fields =
        json!({"customer": "c", "reference": "r", "payment_method": "p", "params": {"note": "n"}});
    fields[name] = value;
    fields
}

#[test]
fn a_value_stays_text_wherever_it_goes() {
    let fitted = Fitted::new(EVERY_PLACE);
    run(async {
        let fields = json!({"customer": "/../a b?é#@", "reference": "1&v=2+%", "payment_method": "a&b=c d",
            "params": {"note": "a: b"}});
        let sent = fitted.sent(fields).await;
        let line = "POST /%2F..%2Fa%20b%3F%C3%A9%23%40/pay?ref=1%26v%3D2%2B%25&v=1";
        assert_eq!(sent.line, line);
        assert_eq!(sent.body, "card%5Bid%5D=a%26b%3Dc+d");
        assert_eq!(sent.header("x-note"), Some("a: b"));
        let form = "application/x-www-form-urlencoded";
        assert_eq!(sent.header("content-type"), Some(form));
        let sent = fitted.sent(fields_with("reference", json!(".."))).await;
        assert_eq!(sent.line, "POST /c/pay?ref=..&v=1");
    });
}

#[test]
fn a_command_that_does_not_fit_makes_no_call() {
    let fitted = Fitted::new(&format!("only_account = 'shop'\n{EVERY_PLACE}"));
    run(async {
        for (field, value, words) in [
            ("customer", json!(null), "customer is missing"),
            ("customer", json!(".."), "cannot go in a path"),
            ("customer", json!("."), "cannot go in a path"),
            ("params", json!({"other": 1}), "params.note is missing"),
            ("params", json!({"note": [1]}), "needs text"),
            ("params", json!({"note": "a\r\nb: c"}), "header x-note"),
            ("type", json!("authorize"), "no request for authorize"),
            ("account", json!("other"), "gateway.only_account"),
        ] {
            let answer = fitted.call(fields_with(field, value)).await;
            let fits = matches!(&answer, Answer::Unfit(cause) if cause.contains(words));
            assert!(fits, "{words}: {answer:?}");
        }
    });
    assert!(fitted.service.received().is_empty());
}

#[test]
fn the_callers_key_goes_with_its_account() {
    let fitted = Fitted::new(
        r#"url = "http://HOST/pay"
        lookup_url = "http://HOST/pay/{payment_id}"
        health_url = "http://HOST/health"
        key = "caller"
        key_header = "X-Request-Id"
        scopes_keys_by_account = true
        headers = { Merchant = "{account}", Version = "7" }
        secret_headers = { Authorization = "Bearer s3cret" }"#,
    );
    run(async {
        let sent = fitted.sent(json!({})).await;
        assert_eq!(sent.header("x-request-id"), Some("k1"));
        assert_eq!(sent.header("idempotency-key"), None);
        assert_eq!(fitted.look_up(None).await, None);
        assert!(fitted.look_up(Some("p/1")).await.is_some());
        assert!(fitted.gateway.seems_healthy().await);
    });
    let received = fitted.service.received();
    let seen = received.iter().map(|it| {
        assert_eq!(it.header("authorization"), Some("Bearer s3cret"));
        assert_eq!(it.header("version"), Some("7"));
        (it.line.as_str(), it.header("merchant"))
    });
    let expected = [
        ("POST /pay", Some("shop")),
        ("GET /pay/p%2F1", Some("shop")),
        ("GET /health", None),
    ];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
}

#[test]
fn a_client_certificate_is_shown_and_a_refused_one_ran_nothing() {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(rcgen::DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let names = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    let certificate = names.signed_by(&key, &authority).unwrap();
    let service = || {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(authority.der().clone()).unwrap();
        let provider = payonce::gateway::cryptography();
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let tls = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients.build().unwrap())
            .with_single_cert(vec![certificate.der().clone()], key.into());
        Service::start(Some(tls.unwrap()))
    };
    let files = tempfile::tempdir().unwrap();
    let line = |setting: &str, pem: String| {
        let file = files.path().join(setting);
        std::fs::write(&file, pem).unwrap();
        format!("{setting} = {file:?}\n")
    };
    let without = format!(
        "url = 'https://HOST/'\n{}",
        line("ca_file", authority.pem())
    );
    let with = without.clone()
        + &line("client_certificate_file", certificate.pem())
        + &line("client_key_file", key.serialize_pem());
    run(async {
        let known = Fitted::on(service(), &with);
        said(known.call(json!({})).await, Status::Succeeded);
        let stranger = Fitted::on(service(), &without);
        not_run(stranger.call(json!({})).await, "");
        assert!(stranger.service.received().is_empty());
    });
    line(
        "client_key_file",
        KeyPair::generate().unwrap().serialize_pem(),
    );
    let error = crate::fitted::open(&with.replace("HOST", "127.0.0.1")).err();
    assert!(error.unwrap().0.contains("client_key_file does not fit"));
}

#[test]
fn the_settings_on_the_page_work() {
    let token = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&token, "s3cret\n").unwrap();
    let page = section(include_str!("../../docs/gateways.md"), "Any HTTP gateway");
    let settings = page
        .split("```")
        .find_map(|block| block.strip_prefix("toml"))
        .unwrap()
        .replace("https://pay.example.com", "http://HOST")
        .replace("/run/secrets/token", token.path().to_str().unwrap());
    let fitted = Fitted::new(&settings);
    run(async {
        let charge = fitted.sent(json!({"payment_method": "pm"})).await;
        assert_eq!(
            charge.body,
            r#"{"card":{"id":"pm"},"currency":"usd","total":19.90}"#
        );
        assert_eq!(charge.header("authorization"), Some("Bearer s3cret"));
        let refund = fitted
            .sent(json!({"type": "refund", "payment_id": "p1"}))
            .await;
        let key = refund.header("idempotency-key").unwrap();
        assert_eq!(refund.line, format!("PUT /charges/p1/refunds/{key}"));
        assert_eq!(refund.body, "cents=1990");
    });
}
