//! The page's example, wrong settings, and the sandbox as Stripe.

use payonce::config::Settings;
use payonce::gateway;
use payonce::payment::Status::Succeeded;
use tempfile::NamedTempFile;

use crate::mock::Mock;
use crate::rig::{API_KEY, CLIENT_SECRET, Rig, command};
use crate::support::manual::section;
use crate::support::process::Process;
use crate::support::record::{Record, charge};
use crate::support::stack::Stack;

#[test]
fn the_pages_settings_charge_its_command() {
    let page = section(include_str!("../../docs/gateways.md"), "Stripe");
    let block = |language| {
        page.split_once(language)
            .unwrap()
            .1
            .split_once("```")
            .unwrap()
            .0
    };
    let key_file = NamedTempFile::new().unwrap();
    std::fs::write(&key_file, format!("{API_KEY}\n")).unwrap();

    let mock = Mock::start();
    let mut rig = Rig::start(mock.address, &[]);
    rig.worker.await_log("partition assigned");
    rig.worker.stop();
    let example = block("```toml")
        .replace(
            "https://api.stripe.com",
            &format!("http://{}", mock.address),
        )
        .replace("/run/secrets/stripe", key_file.path().to_str().unwrap());
    let settings = load(&example);
    assert!(
        settings
            .gateway
            .url
            .unwrap()
            .starts_with("http://127.0.0.1:")
    );

    let mut payonce = std::process::Command::new(env!("CARGO_BIN_EXE_payonce"));
    rig.stack.configure(&mut payonce, &[]);
    let file = payonce
        .get_envs()
        .find(|(name, _)| *name == "PAYONCE_CONFIG");
    let file = file.unwrap().1.unwrap().to_owned();
    let own = std::fs::read_to_string(&file).unwrap();
    let own = own.lines().filter(|line| !line.starts_with("gateway."));
    std::fs::write(&file, Vec::from_iter(own.chain([&*example])).join("\n")).unwrap();
    rig.worker = Process::start(payonce.arg("run"));

    rig.expect(Record::raw(block("```json")), Succeeded);
    assert_eq!(
        mock.posts()[0].headers["authorization"],
        format!("Bearer {API_KEY}")
    );
    assert_eq!(
        mock.state().objects[0]["client_secret"],
        format!("pi_1{CLIENT_SECRET}Zq8")
    );
    rig.finish(&[]);
}

#[test]
fn wrong_settings_are_named() {
    let url = "url = 'http://127.0.0.1:1'";
    let key = format!("stripe.api_key = '{API_KEY}'");
    let cases = [
        (vec![key.as_str()], "gateway.url is not set"),
        (vec![url], "api_key is not set"),
        (
            vec![url, "stripe.api_key = 'pk_test_NotAReal'"],
            "secret or restricted",
        ),
        (vec![url, "stripe.api_key = 'sk_live_NotAReal'"], "https://"),
        (vec!["url = 'http://127.0.0.1:1/v1/charges'", &key], "root"),
        (
            vec![url, &key, "stripe.connected_account = 'shop'"],
            "acct_",
        ),
        (vec![url, &key, "deduplicates_for = '25h'"], "24h"),
        (
            vec![url, &key, "health_url = 'http://127.0.0.1:1'"],
            "not for Stripe",
        ),
    ];
    for (lines, cause) in cases {
        let error = gateway::open(&stripe(&lines).gateway)
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.contains(cause) && !error.contains("NotAReal"),
            "{error}"
        );
    }
}

#[test]
fn a_rotated_key_is_the_same_gateway_but_a_live_key_is_not() {
    let identity = |key: &str| {
        let settings = stripe(&[
            "url = 'https://127.0.0.1:1'",
            &format!("stripe.api_key = '{key}'"),
        ]);
        gateway::open(&settings.gateway)
            .unwrap()
            .abilities()
            .identity
    };
    assert_eq!(identity("sk_test_a"), identity("rk_test_b"));
    assert_ne!(identity("sk_test_a"), identity("sk_live_a"));
}

#[test]
fn the_sandbox_books_stripes_form() {
    let stack = Stack::start(&[
        ("gateway.kind", "stripe"),
        ("gateway.url", "http://{sandbox}"),
        ("gateway.stripe.api_key", API_KEY),
        ("gateway.stripe.resends", "false"),
    ]);
    stack.script(payonce::sandbox::Behaviour::by_payment_method);
    let _worker = stack.worker();
    let declined = charge("b").with("payment_method", "pm_declined");
    stack.send(&[
        charge("a"),
        charge("a"),
        declined,
        command("authorize", "c"),
    ]);
    let history = stack.finish();
    let succeeded = history
        .replies
        .iter()
        .filter(|reply| reply.status == Succeeded);
    assert_eq!((succeeded.count(), stack.charges()), (3, 3));
}

fn stripe(lines: &[&str]) -> Settings {
    load(&format!("[gateway]\nkind = 'stripe'\n{}", lines.join("\n")))
}

fn load(text: &str) -> Settings {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Settings::from_sources(Some(file.path()), std::iter::empty()).unwrap()
}
