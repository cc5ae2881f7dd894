//! Slips in the settings that put a secret where none belongs.

use crate::payonce;

const SECRET: &str = "hunter2hunter2";
/// Between them, these use every setting before they would connect to anything.
const COMMANDS: [&[&str]; 2] = [&["init", "--print"], &["run"]];

/// In the file and the environment, `PW` is the secret.
#[track_caller]
fn assert_named_only(file: &str, variable: Option<(&str, &str)>, named: &str) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("s.toml"), file.replace("PW", SECRET)).unwrap();
    let variable = variable.map(|(name, value)| (name, value.replace("PW", SECRET)));
    let mut environment = vec![("PAYONCE_CONFIG", "s.toml")];
    environment.extend(variable.as_ref().map(|(name, value)| (*name, &**value)));
    let mut runs = COMMANDS.iter();
    let refusal = runs.find_map(|arguments| {
        Some(payonce(folder.path(), arguments, &environment)).filter(|run| run.code != 0)
    });
    let refusal = refusal.unwrap();
    assert!(
        refusal.code == 2 && refusal.errors.contains(named),
        "{file}: {refusal:?}"
    );
    let help = payonce(folder.path(), &["--help"], &environment);
    let shown = format!("{refusal:?} {help:?}");
    assert!(!shown.contains("hunter2"), "{file}: {shown}");
}

#[test]
fn a_slip_in_the_file_is_named_without_its_value() {
    for (file, named) in [
        ("redis = 'redis://:PW@127.0.0.1'", "redis: expected a table"),
        ("gateway = 'http://a:PW@127.0.0.1'", "gateway: expected"),
        ("gateway.stripe = 'sk_live_PW'", "gateway.stripe: expected"),
        ("gateway.secret_headers = 'PW'", "gateway.secret_headers"),
        ("kafka.properties = 'sasl.password=PW'", "kafka.properties"),
        (
            "kafka.properties = ['sasl.password=PW']",
            "kafka.properties",
        ),
        (
            "kafka = ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'PW']",
            "kafka[7]",
        ),
        ("kafka.partitions = 'PW'", "kafka.partitions: expected"),
        ("gateway.http2 = 'PW'", "gateway.http2: expected"),
        ("gateway.timeout = 'a, expected PW'", "expected a duration"),
        ("gateway.kind = 'a, expected PW'", "gateway.kind: is not"),
        ("gateway.key = 'PW'", "gateway.key: is not"),
        ("gateway.key = { PW = 1 }", "gateway.key: is not"),
        ("commands.times = 'PW'", "commands.times: is not"),
        ("admin.listen = 'a:PW@127.0.0.1'", "admin.listen"),
        ("serve.tokens = ['PW']", "serve.tokens"),
        ("redis.password = ['PW']", "redis.password"),
        ("redis.pasword = 'PW'", "unknown field `pasword`"),
        ("password = 'PW'", "unknown field `password`"),
        ("redis.'password=PW' = ''", "unknown field `password…`"),
        ("redis.password = PW", "line 1"),
        ("redis.password = \"PW", "line 1"),
        ("redis.password = \"\\PW\"", "line 1"),
        ("redis.password: 'PW'", "line 1"),
        ("redis.url = 'PW'\nredis.url = 'PW'", "line 2"),
        ("redis.url = 'redis://:PW'", "redis.url"),
        ("redis.url = 'redis://127.0.0.1?password=PW'", "redis.url"),
        ("redis.url = 'redis://127.0.0.1;password=PW'", "redis.url"),
        ("kafka.brokers = 'ssl://a:PW@127.0.0.1'", "kafka.brokers"),
        ("kafka.commands = 'a:PW@127.0.0.1/t'", "kafka.commands"),
        ("kafka = { journal = 'PW', epochs = 'PW' }", "kafka.epochs"),
        ("kafka.properties.sasl.password = 'PW'", "kafka.properties"),
        ("kafka.properties.'sasl.pasword' = 'PW'", "sasl.pasword"),
        ("kafka.properties.'sasl.password=PW' = ''", "sasl.password"),
        ("kafka.properties.'security.protocol' = 'PW'", "protocol"),
        ("replies.allowed_topics = ['a:PW']", "allowed_topics[0]"),
        ("log.level = 'a[{PW=(}]=PW'", "log.level"),
        ("gateway.url = 'http://a:PW/x@127.0.0.1'", "gateway.url"),
        ("gateway.url = '127.0.0.1/?code=PW'", "gateway.url"),
        ("gateway.secret_headers.'A: PW' = 'x'", "secret_headers.A"),
        ("gateway.headers.'A: PW' = ''", "gateway.headers.A"),
    ] {
        assert_named_only(file, None, named);
    }
}

#[test]
fn a_slip_in_the_environment_is_named_without_its_value() {
    for (name, named) in [
        ("PAYONCE_GATEWAY__STRIPE", "gateway.stripe"),
        ("PAYONCE_GATEWAY__SECRET_HEADERS", "gateway.secret_headers"),
        ("PAYONCE_GATEWAY__KEY", "gateway.key"),
        ("PAYONCE_KAFKA__PROPERTIES", "kafka.properties"),
        ("PAYONCE_REDIS__PASWORD", "pasword"),
        ("PAYONCE_REDIS__PASSWORD__FILE", "redis.password"),
        ("PAYONCE_SERVE__TOKENS", "serve.tokens"),
        ("PAYONCE_SERVE__MAX_BODY", "serve.max_body"),
        ("PAYONCE_SHUTDOWN_GRACE", "shutdown_grace"),
    ] {
        assert_named_only("", Some((name, "PW")), named);
    }
    let text_for_path = ("PAYONCE_CONFIG", "[redis]\npassword = 'PW'");
    assert_named_only("", Some(text_for_path), "the settings file");
}

#[test]
fn a_key_in_the_place_of_its_path_is_not_shown_in_part_either() {
    let file = format!(
        "[kafka.properties]\n'security.protocol' = 'ssl'\n'ssl.keystore.password' = 'x'\n\
         'ssl.keystore.location' = '{}'",
        "PW".repeat(100)
    );
    assert_named_only(&file, None, "ssl.keystore.location");
}

#[test]
fn a_secret_in_braces_or_as_a_tables_key_is_named_by_its_place() {
    for (line, named) in [
        (
            "gateway.lookup_url = 'http://127.0.0.1/{key}?t={PW}'",
            "lookup_url: its field number 2",
        ),
        (
            "gateway.headers.A = 'Bearer ${PW}'",
            "headers.A: its field number 1",
        ),
        (
            "gateway.requests.charge.json.a = '{PW}'",
            "json.a: its field number 1",
        ),
        (
            "commands.fields = { amount = '/a', PW = '/x' }",
            "commands.fields.<name 2",
        ),
        (
            "commands.fields.'Bearer PW' = 'x'",
            "commands.fields.<name 1",
        ),
        ("commands.metadata.PW = 'x'", "commands.metadata.<name 1"),
        ("commands.params.PW = 'x'", "commands.params.<name 1"),
        ("commands.types.PW = 'x'", "commands.types.<name 1"),
        ("gateway.answers.result.PW = 'x'", "answers.result.<name 1"),
        ("gateway.answers.http.PW = 'failed'", "answers.http.<name 1"),
        ("gateway.requests.PW = {}", "gateway.requests.<name 1"),
        ("commands.fields.PW = {}", "commands.fields"),
        ("commands.types.PW = 1", "commands.types"),
        ("gateway.answers.result.PW = []", "gateway.answers.result"),
        ("gateway.answers.http.PW = 'x'", "gateway.answers.http"),
        ("gateway.requests.PW = 1", "gateway.requests"),
    ] {
        assert_named_only(
            &format!("gateway.url = 'http://127.0.0.1/'\n{line}"),
            None,
            named,
        );
    }
}
