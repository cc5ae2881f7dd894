//! What is shipped around the binary: its version, completions, and the Kubernetes example.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use payonce::Settings;

use crate::payonce;

const WORKERS: &str = include_str!("../../examples/kubernetes/workers.yaml");
const SETTINGS: &str = include_str!("../../examples/kubernetes/payonce.toml");
const STEPS: &str = include_str!("../../docs/deploying.md");

/// Its settings file is missing, which must not matter.
fn printed(arguments: &[&str]) -> String {
    let run = payonce(Path::new("."), arguments, &[("PAYONCE_CONFIG", "absent")]);
    assert_eq!((run.code, &*run.errors), (0, ""));
    run.out
}

#[test]
fn the_version_is_the_crates() {
    let version = concat!("payonce ", env!("CARGO_PKG_VERSION"), "\n");
    assert_eq!(printed(&["--version"]), version);
}

#[test]
fn bash_completes_commands_and_their_options() {
    let script = printed(&["completions", "bash"]);
    for (words, expected) in [
        ("payonce rew", "rewind"),
        ("payonce run --unt", "--until-drained"),
    ] {
        let press_tab = format!(
            r#"{script}
            COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _payonce payonce "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"
            echo "${{COMPREPLY[@]}}""#
        );
        let bash = Command::new("bash").args(["-c", &press_tab]).output();
        let offered = String::from_utf8(bash.unwrap().stdout).unwrap();
        assert_eq!(offered.trim(), expected);
    }
}

#[test]
fn other_shells_get_a_script_and_an_unknown_one_gets_the_choices() {
    for shell in ["zsh", "fish", "PowerShell", "elvish"] {
        assert!(printed(&["completions", shell]).contains("until-drained"));
    }
    let run = payonce(Path::new("."), &["completions", "tcsh"], &[]);
    assert!(run.code == 2 && run.errors.contains("zsh"), "{run:?}");
}

/// The value of the first `field` that follows `after` in the manifest.
fn manifest(after: &str, field: &str) -> &'static str {
    let (_, rest) = WORKERS.split_once(after).expect(after);
    let (_, rest) = rest.split_once(&format!(" {field}: ")).expect(field);
    rest.lines().next().unwrap()
}

#[test]
fn the_kubernetes_settings_load_and_fit_their_deployment() {
    let folder = tempfile::tempdir().unwrap();
    let create = STEPS.lines().find(|line| line.contains("create secret"));
    for name in create.unwrap().split(" --from-file=").skip(1) {
        std::fs::write(folder.path().join(name), format!("{name}\n")).unwrap();
    }
    let mount = manifest("- name: secrets", "mountPath");
    let file = folder.path().join("payonce.toml");
    let text = SETTINGS.replace(mount, folder.path().to_str().unwrap());
    std::fs::write(&file, text).unwrap();

    let settings = Settings::from_sources(Some(&file), std::iter::empty()).unwrap();

    let secrets = [
        &settings.kafka.properties["sasl.password"],
        settings.redis.password.as_ref().unwrap(),
        &settings.gateway.secret_headers["Authorization"],
    ];
    assert_eq!(
        secrets.map(|secret| secret.reveal("a secret").unwrap()),
        ["kafka-password", "redis-password", "Bearer gateway-token"]
    );
    let grace_seconds = manifest("template:", "terminationGracePeriodSeconds");
    assert!(Duration::from_secs(grace_seconds.parse().unwrap()) > settings.shutdown_grace);
    assert!(settings.shutdown_grace > settings.gateway.timeout);
    assert_eq!(
        settings.admin.listen.to_string(),
        format!("0.0.0.0:{}", manifest("ports:", "containerPort"))
    );
    assert_eq!(
        manifest("PAYONCE_CONFIG", "value"),
        format!("{}/payonce.toml", manifest("- name: settings", "mountPath"))
    );
    assert_eq!(manifest("livenessProbe:", "path"), "/healthz");
    assert_eq!(manifest("readinessProbe:", "path"), "/readyz");
}
