//! Holds docs/reference.md against the code: the same names, and the same defaults.

use std::collections::{BTreeMap, BTreeSet};

use payonce::{Misconfigured, Settings};

use crate::manual::section;

const PAGE: &str = include_str!("../../docs/reference.md");

fn load(text: &str) -> Result<Settings, Misconfigured> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Settings::from_sources(Some(file.path()), std::iter::empty())
}

fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// Each setting of the page, with the cell that has its default.
fn documented() -> BTreeMap<&'static str, &'static str> {
    let mut settings = BTreeMap::new();
    let tables = section(PAGE, "Settings");
    for row in tables.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        for name in quoted(cells[1]) {
            assert_eq!(settings.insert(name, cells[2]), None, "{name} stands twice");
        }
    }
    settings
}

/// The settings under `prefix`. The loader lists a table's fields when it refuses an unknown one.
fn accepted(prefix: &str) -> BTreeSet<String> {
    let refusal = load(&format!("{prefix}stray = 1")).err();
    let refusal = refusal.map(|error| error.0).unwrap_or_default();
    let Some((_, fields)) = refusal.split_once("unknown field `stray`, expected") else {
        return [prefix.trim_end_matches('.').to_owned()].into();
    };
    let (fields, _) = fields.split_once(" for key").unwrap_or((fields, ""));
    let below = |field| match format!("{prefix}{field}") {
        name if name == "gateway.requests" => accepted("gateway.requests.TYPE."),
        // The page describes this table once, as gateway.answers.
        name if name == "gateway.requests.TYPE.answers" => [name].into(),
        name => accepted(&format!("{name}.")),
    };
    quoted(fields).flat_map(below).collect()
}

#[test]
fn the_page_lists_every_setting_and_no_other() {
    let code = accepted("");
    let page: BTreeSet<_> = documented().into_keys().map(String::from).collect();
    let missing: Vec<_> = code.difference(&page).collect();
    let unknown: Vec<_> = page.difference(&code).collect();
    assert!(
        missing.is_empty() && unknown.is_empty(),
        "the page lacks {missing:?}, and the code lacks {unknown:?}"
    );
}

/// The value of one setting, as text.
fn value(settings: &Settings, name: &str) -> String {
    macro_rules! fields {
        ($($first:ident $(.$rest:ident)*),+; $($pattern:pat => $text:expr),+) => {
            match name {
                $(concat!(stringify!($first) $(, ".", stringify!($rest))*) =>
                    format!("{:?}", settings.$first$(.$rest)*),)+
                $($pattern => $text,)+
                _ => panic!("add {name} to this list"),
            }
        };
    }
    let unless = |is_unset: bool| String::from(if is_unset { "None" } else { "set" });
    let gateway = &settings.gateway;
    fields!(
        name, shutdown_grace,
        kafka.brokers, kafka.group, kafka.commands, kafka.replies, kafka.dead_letters,
        kafka.journal, kafka.epochs, kafka.partitions, kafka.journal_partitions, kafka.retention,
        redis.url, redis.ca_file,
        keys.retry_window, keys.max_age, keys.lease, replies.allowed_topics,
        gateway.kind, gateway.url, gateway.timeout, gateway.concurrency, gateway.rate_limit,
        gateway.lands_within, gateway.deduplicates_for, gateway.lookup_url, gateway.health_url,
        gateway.http2, gateway.ca_file, gateway.client_certificate_file, gateway.client_key_file,
        gateway.idle_timeout, gateway.key_header, gateway.key, gateway.only_account,
        gateway.scopes_keys_by_account, gateway.headers,
        gateway.answers.http, gateway.answers.proves_nothing_ran, gateway.answers.id,
        gateway.answers.status, gateway.answers.amount, gateway.answers.amount_unit,
        gateway.answers.currency, gateway.answers.reason, gateway.answers.result,
        gateway.answers.succeeded, gateway.answers.declined, gateway.answers.pending,
        gateway.answers.lookup_root,
        gateway.stripe.connected_account, gateway.stripe.account_from_command,
        gateway.stripe.resends, gateway.stripe.marks_captures,
        serve.listen, serve.wait, serve.max_waiting, serve.max_body, serve.header_timeout,
        serve.tls_certificate, serve.tls_key,
        admin.listen, log.format, log.level;
        "commands.order" => settings.commands.is_ordered().to_string(),
        "redis.password" => unless(settings.redis.password.is_none()),
        "kafka.properties" => unless(settings.kafka.properties.is_empty()),
        "gateway.secret_headers" => unless(gateway.secret_headers.is_empty()),
        "gateway.stripe.api_key" => unless(gateway.stripe.api_key.is_none()),
        "serve.tokens" => unless(settings.serve.tokens.is_empty()),
        "commands.times" | "commands.fields" | "commands.metadata" | "commands.params"
            | "commands.types" | "commands.root" | "commands.amounts" =>
            format!("{:?}", settings.commands)
    )
}

#[test]
fn the_page_has_the_defaults_of_the_code() {
    let defaults = load("").unwrap();
    let empty_table = |name| load(&format!("{name} = {{}}"));
    for (name, cell) in documented() {
        let is_as_default = |settings| value(&settings, name) == value(&defaults, name);
        let holds = match quoted(cell).next() {
            Some(written) => is_as_default(load(&format!("{name} = {written}")).expect(name)),
            None if cell != "none" => panic!("{name}: write its default in TOML, or none"),
            None if name.starts_with("gateway.requests.") => defaults.gateway.requests.is_empty(),
            None if name == "commands.times" => value(&defaults, name).contains("times: None"),
            None if name.starts_with("commands.") => is_as_default(empty_table(name).unwrap()),
            None => ["None", "[]", "{}"].contains(&&*value(&defaults, name)),
        };
        assert!(holds, "{name} is {}, not {cell}", value(&defaults, name));
    }
}

#[test]
fn no_other_page_has_a_table_of_settings() {
    for page in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap() {
        let path = page.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        let has_one = text.contains("| Setting | Default |");
        assert_eq!(has_one, path.ends_with("reference.md"), "{path:?}");
    }
}
