//! `payonce doctor`: checks the settings and the servers, says what to change, and changes nothing.

mod epoch;
mod findings;
mod gateway;
mod obstacles;
mod store;
mod topics;

use std::time::Duration;

use humantime::format_duration;

use self::findings::CORRECT_THE_SETTING;
pub use self::findings::{Findings, Level, Report};
pub use self::topics::judge_replicas;
use super::Servers;
use crate::config::{Misconfigured, Settings};
use crate::kafka::Cluster;

/// Each request has a shorter limit of its own. This is for a cluster that fails halfway.
const KAFKA_PATIENCE: Duration = Duration::from_secs(15);

pub async fn diagnose(settings: Result<Settings, Misconfigured>) -> Report {
    let findings = Findings::default();
    match settings {
        Ok(settings) => examine(&settings, &findings).await,
        Err(error) => findings.fail(
            "settings",
            error,
            format!("{CORRECT_THE_SETTING}, and run this again: no server was checked"),
        ),
    }
    findings.into_report()
}

async fn examine(settings: &Settings, findings: &Findings) {
    compare_settings(settings, findings);
    let kafka = async {
        let cluster = Cluster::new(settings)
            .map_err(|error| findings.fail("settings", error, CORRECT_THE_SETTING))
            .ok()?;
        let checks = topics::examine(&cluster, settings, findings);
        let checked = tokio::time::timeout(KAFKA_PATIENCE, checks).await;
        checked.unwrap_or_else(|_| {
            findings.unreachable("Kafka did not answer every question in time");
            None
        })
    };
    let (current, store, ()) = tokio::join!(
        kafka,
        store::examine(settings, findings),
        gateway::examine(&settings.gateway, findings)
    );
    if let (Some(current), Some(store)) = (current, store) {
        store::compare(&store, &current, findings).await;
        if let Ok(mut servers) = Servers::to_read(settings) {
            servers.backends.store = std::rc::Rc::new(store.harmless());
            let checks = obstacles::examine(&servers, &current, findings);
            let _others_report_it = tokio::time::timeout(KAFKA_PATIENCE, checks).await;
        }
    }
}

fn compare_settings(settings: &Settings, findings: &Findings) {
    findings.pass("settings", "every setting is known and within its range");
    let gateway = &settings.gateway;
    let timeout = format_duration(gateway.timeout);
    if settings.shutdown_grace <= gateway.timeout {
        let grace = format_duration(settings.shutdown_grace);
        let found = format!(
            "shutdown_grace is {grace}, so a stop can cut off a call and leave its payment unknown"
        );
        let remedy = format!("raise it above gateway.timeout, which is {timeout}");
        findings.fail("settings.shutdown_grace", found, remedy);
    }
    if gateway.lands_within < gateway.timeout {
        let found = format!("gateway.lands_within is below gateway.timeout, which is {timeout}");
        let remedy = "set it to how late the gateway might still book an unanswered call";
        findings.add(Level::Warning, "settings.lands_within", found, remedy);
    }
    if (gateway.deduplicates_for).is_some_and(|span| span / 2 <= gateway.timeout) {
        let found = "half of gateway.deduplicates_for is over before a call times out, so that call is never sent again";
        let remedy =
            format!("check the gateway's promise, or lower gateway.timeout from {timeout}");
        findings.add(Level::Warning, "settings.deduplicates_for", found, remedy);
    }
}
