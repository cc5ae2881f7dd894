//! What happens on the way to Redis.

use std::process::Command;
use std::{env, fs};

use futures_util::future::join_all;
use payonce::store::SlotResult::Written;
use payonce::store::Store;

use crate::helpers::*;
use crate::proxy::Proxy;
use crate::servers::{Flavor, Sentinel, Server, free_port};

fn proxied(server: &Server) -> (Proxy, String) {
    let proxy = Proxy::start(server.address());
    let url = format!("redis://{}", proxy.address());
    (proxy, url)
}

#[tokio::test]
async fn a_silent_socket_is_given_up() {
    let server = Server::start(Flavor::System);
    let (proxy, url) = proxied(&server);
    let (store, marker) = built(&url).await;
    proxy.go_silent();
    assert_unavailable(store.apply(marker, &[claim(1, "lost")]).await);
    assert!(proxy.dropped_bytes() > 0);
    // Now connecting is what hangs.
    assert_unavailable(store.apply(marker, &[]).await);
    proxy.heal();
    assert_eq!(
        results(&store, marker, &[claim(1, "claim")]).await,
        [Written]
    );
}

#[tokio::test]
async fn a_claim_whose_answer_was_dropped_knows_itself() {
    let server = Server::start(Flavor::System);
    let (proxy, url) = proxied(&server);
    let (store, marker) = built(&url).await;
    store.apply(marker, &[]).await.unwrap();
    proxy.drop_answer_to(b"my token");
    assert_unavailable(store.apply(marker, &[claim(1, "my token")]).await);
    let again = [claim(1, "another"), claim(1, "my token")];
    assert_eq!(
        results(&store, marker, &again).await,
        [found("my token"), Written]
    );
}

#[tokio::test]
async fn waiting_calls_share_a_connection_and_keep_their_answers() {
    let server = Server::start(Flavor::System);
    let (proxy, url) = proxied(&server);
    let (store, marker) = built(&url).await;
    proxy.cut();
    assert_unavailable(store.apply(marker, &[]).await);
    let before = proxy.connections();
    join_all((0..50).map(async |number| {
        let value = number.to_string();
        let batch = [claim(number, &value), read(number)];
        assert_eq!(
            results(&store, marker, &batch).await,
            [Written, found(&value)]
        );
    }))
    .await;
    assert_eq!(proxy.connections(), before + 1);
}

#[tokio::test]
async fn a_survey_reaches_the_server_of_today() {
    let (old, new) = (Server::start(Flavor::System), Server::start(Flavor::System));
    let (proxy, url) = proxied(&old);
    let (store, marker) = built(&url).await;
    proxy.switch_to(new.address());
    store.apply(marker, &[]).await.unwrap();
    assert_eq!(store.survey().await.unwrap().installation, None);
    assert_untrusted(store.apply(marker, &[]).await, "missing");
}

#[tokio::test]
async fn a_request_to_begin_that_is_sent_again_marks_nothing() {
    let first = Server::start_with(Flavor::System, "slowlog-log-slower-than 0");
    let second = Server::start(Flavor::System);
    open("pay", &second.url()).survey().await.unwrap();
    open("pay", &first.url())
        .begin_build(building(1))
        .await
        .unwrap();
    let log: Vec<(u64, u64, u64, Vec<String>, String, String)> = first.query("SLOWLOG GET 100");
    let mut requests = log.into_iter().map(|entry| entry.3);
    let begin = requests
        .find(|words| words.contains(&"begin".into()))
        .unwrap();
    first.try_query::<()>(&begin).unwrap();

    first.run("FLUSHALL");
    // As if the ticket had been replicated.
    second
        .try_query::<()>(("HSET", "pay:lasting", "ticket", begin.last()))
        .unwrap();
    for server in [first, second] {
        assert_eq!(
            server.try_query::<()>(&begin).unwrap_err().code(),
            Some("UNTRUSTED")
        );
        assert!(!server.query::<bool>("HEXISTS pay:lasting epoch"));
    }
}

#[tokio::test]
async fn errors_name_the_server_and_not_the_password() {
    let mut server = Server::start_with(Flavor::System, "requirepass right");
    let address = server.address().to_string();
    built(&format!("redis://:right@{address}/3")).await;
    let store = open("pay", &format!("redis://:hunter2@{address}"));
    let refused = store.survey().await.unwrap_err().to_string();
    server.kill();
    let unreachable = store.survey().await.unwrap_err().to_string();
    for text in [refused, unreachable] {
        assert!(
            text.contains(&address) && !text.contains("hunter2"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn sentinels_may_have_the_password_or_none() {
    let sentinel = Sentinel::start(Flavor::System);
    let url = sentinel.url().replace("://", "://worker:secret@");
    let add_user = "ACL SETUSER worker on >secret ~* +@all";
    sentinel.primary.run(add_user);
    let (store, _) = built(&format!("{url}/2")).await;
    assert!(sentinel.primary.info("db2").starts_with("keys=1,"));
    for server in &sentinel.sentinels {
        server.run(add_user);
        server.run("ACL SETUSER default off");
    }
    store.survey().await.unwrap();

    let unknown = open("pay", &url.replace("/main", "/other")).survey().await;
    assert!(
        unknown
            .unwrap_err()
            .to_string()
            .contains("no master of that name")
    );
}

/// Authorities are read from the environment, so the trusting half runs as a child process.
#[tokio::test]
async fn tls_needs_a_trusted_certificate() {
    const URL_VARIABLE: &str = "STORE_TEST_TLS_URL";
    if let Ok(url) = env::var(URL_VARIABLE) {
        built(&url).await;
        return;
    }
    let directory = tempfile::tempdir().unwrap();
    let (certificate, key) = (
        directory.path().join("certificate"),
        directory.path().join("key"),
    );
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    fs::write(&certificate, issued.cert.pem()).unwrap();
    fs::write(&key, issued.signing_key.serialize_pem()).unwrap();
    let port = free_port();
    let settings = format!(
        "tls-port {port}\ntls-auth-clients no\ntls-cert-file {certificate:?}\ntls-key-file {key:?}"
    );
    let server = Server::start_with(Flavor::System, &settings);
    let url = format!("rediss://127.0.0.1:{port}");

    let refusal = open("pay", &url).survey().await.unwrap_err().to_string();
    assert!(refusal.contains("certificate"), "{refusal}");
    let child = Command::new(env::current_exe().unwrap())
        .arg("tls_needs_a_trusted_certificate")
        .env(URL_VARIABLE, &url)
        .env("SSL_CERT_FILE", &certificate)
        .output()
        .unwrap();
    assert!(child.status.success(), "{child:?}");
    assert_eq!(server.query::<String>("HGET pay:lasting phase"), "ready");
}
