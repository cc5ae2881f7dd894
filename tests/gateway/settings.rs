//! Settings that are wrong, and those that name the gateway.

use std::collections::BTreeSet;

use payonce::config::GatewaySettings;
use payonce::gateway::{Gateway, HttpGateway};

use crate::fitted::open;
use crate::rig::settings;

#[test]
fn a_wrong_setting_is_named_without_its_value() {
    let empty = tempfile::NamedTempFile::new().unwrap();
    let no_key = GatewaySettings {
        lookup_url: Some("http://a:s3cret@127.0.0.1/payments".into()),
        ..settings("http://127.0.0.1/")
    };
    let no_authority = GatewaySettings {
        ca_file: Some(empty.path().into()),
        ..settings("https://127.0.0.1/")
    };
    for (wrong, words) in [
        (GatewaySettings::default(), "gateway.url is not set"),
        (settings("127.0.0.1/s3cret"), "gateway.url must start with"),
        (
            settings("http://a:s3cret@127.0.0.1:x/"),
            "gateway.url: invalid port",
        ),
        (no_key, "gateway.lookup_url must have {key}"),
        (no_authority, "gateway.ca_file holds no"),
    ] {
        let error = HttpGateway::new(&wrong).err().unwrap().to_string();
        assert!(
            error.contains(words) && !error.contains("s3cret"),
            "{error}"
        );
    }
}

#[test]
fn the_identity_is_stable_and_ignores_only_the_password() {
    let of = |url| {
        HttpGateway::new(&settings(url))
            .unwrap()
            .abilities()
            .identity
    };
    assert_eq!(of("http://127.0.0.1/payments"), 0x3843835ae6da5b0c);
    assert_eq!(of("http://a:old@127.0.0.1/"), of("http://a:new@127.0.0.1/"));
    assert_ne!(of("http://a:old@127.0.0.1/"), of("http://b:old@127.0.0.1/"));
    assert_ne!(of("http://127.0.0.1/v1"), of("http://127.0.0.1/v2"));
}

#[test]
fn a_wrong_or_unsafe_fitting_is_named() {
    for (lines, words) in [
        (
            "requests.charg.method = 'PUT'",
            "requests.charg must be named",
        ),
        ("requests.charge.method = 'SEND'", "charge.method must be"),
        ("requests.charge.body = 'x'", "unknown field `body`"),
        (
            "requests.charge.json.a.b = '{amout}'",
            "json.a.b: {amout} is not",
        ),
        ("requests.charge.form.a = '{amount'", "form.a: a brace"),
        (
            "requests.charge = { json = {a = 1}, form = {a = '1'} }",
            "both",
        ),
        (
            "requests.charge.url = 'http://{account}.test/'",
            "only in its path",
        ),
        (
            "requests.charge.url = 'http://127.0.0.1{customer}'",
            "only in its path",
        ),
        (
            "requests.charge.url = 'http:///{customer}/'",
            "only in its path",
        ),
        ("requests.charge.url = '{params.url}'", "only in its path"),
        ("headers.Host = '{account}'", "headers.Host is not a header"),
        ("headers.X-Api-Key = 's3cret'", "belongs under"),
        (
            "headers.Idempotency-Key = '{reference}'",
            "is gateway.key_header",
        ),
        ("secret_headers.A = { file = 's3cret' }", "A: cannot read"),
        ("secret_headers.A = \"s3cret\\nb\"", "A must be one line"),
        ("secret_headers.A = { text = 's3cret' }", "expected text"),
        ("key = 'caller'", "gateway.only_account"),
        (
            "key = 'caller'\nscopes_keys_by_account = true\nrequests.charge.json.a = 1",
            "without {account}",
        ),
        (
            "lookup_url = 'http://127.0.0.1/{idempotency_key}'",
            "without {account}",
        ),
        (
            "key_header = ''\ndeduplicates_for = '1h'\nrequests.charge.json.a = 1",
            "sends no key",
        ),
        ("answers.http.500 = 'not_run'", "proves_nothing_ran = [500]"),
        ("answers.http.504 = 'failed'", "proves_nothing_ran = [504]"),
        ("answers.http.409 = 'not_run'", "proves_nothing_ran = [409]"),
        (
            "answers = { http.200 = 'not_run', proves_nothing_ran = [200] }",
            "cannot be not_run",
        ),
        ("answers.http.500 = 'succeeded'", "only a 2xx"),
        ("answers.http.5xx = 'doubt'", "named by a status"),
        (
            "answers.id = 'data.id'",
            "answers.id must be a JSON pointer",
        ),
        ("answers.status = ''", "which statuses are succeeded"),
        ("answers.pending = ['Succeeded']", "listed already"),
        ("rate_limit = 0", "gateway.rate_limit"),
        (
            "client_key_file = 'key.pem'",
            "needs gateway.client_certificate_file",
        ),
    ] {
        let error = open(&format!("url = 'http://127.0.0.1/'\n{lines}")).err();
        let error = error.expect(lines).0;
        assert!(
            error.contains(words) && !error.contains("s3cret"),
            "{lines}: {error}"
        );
    }
}

#[test]
fn the_identity_follows_the_request_but_not_its_secrets() {
    let of = |lines: &str| {
        let gateway = open(&format!(
            "url = 'http://127.0.0.1/'\nonly_account = 'a'\n{lines}"
        ));
        gateway.unwrap().abilities().identity
    };
    let different = [
        "",
        "key = 'caller'",
        "key_header = 'X-Key'",
        "headers.Version = '1'",
        "headers.Version = '2'",
        "requests.charge.method = 'PUT'",
        "requests.charge.url = 'http://127.0.0.1/{reference}'",
        "requests.charge.url = 'http://127.0.0.1/{customer}'",
        "requests.charge.headers.A = '1'",
        "requests.charge.json.a = '{amount}'",
        "requests.charge.json.a = '{amount_major}'",
        "requests.charge.form.a = '{amount}'",
        "requests.refund.form.a = '{amount}'",
    ];
    assert_eq!(BTreeSet::from(different.map(of)).len(), different.len());
    for same in [
        "secret_headers.A = 'new'",
        "rate_limit = 5",
        "answers.id = '/a'",
    ] {
        assert_eq!(of(same), of(""), "{same}");
    }
    assert_eq!(
        of("requests.charge.json = { b = 1, a = '{amount}' }"),
        of("requests.charge.json = { a = '{amount}', b = 1 }")
    );
}

#[test]
fn a_setting_that_stripe_would_ignore_is_refused() {
    let wrong = GatewaySettings {
        kind: payonce::config::GatewayKind::Stripe,
        only_account: Some("shop".into()),
        ..settings("http://127.0.0.1/")
    };
    let error = payonce::gateway::open(&wrong).err().unwrap().0;
    assert!(error.contains("only_account is not for Stripe"), "{error}");
}
