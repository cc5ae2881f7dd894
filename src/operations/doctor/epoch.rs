//! Compares the settings and the topics with the epoch in force.

use std::time::Duration;

use super::findings::{Findings, Level};
use crate::config::Settings;
use crate::kafka::{Cluster, KafkaError};
use crate::keys::{Current, check_topics, read_current};

pub async fn examine(
    cluster: &Cluster,
    settings: &Settings,
    findings: &Findings,
) -> Option<Current> {
    let see_runbook = "see docs/runbook.md before starting a worker";
    let failed = |error: KafkaError| match error {
        KafkaError::Unavailable(_) => findings.unreachable(error),
        _ => findings.fail("epoch", error, see_runbook),
    };
    let logs = cluster.logs_to_read().map_err(failed).ok()?;
    let Some(current) = read_current(&*logs).await.map_err(failed).ok()? else {
        let found = format!("{:?} has no epoch yet", settings.name);
        let remedy = "run `payonce init`; if payonce has worked here before, check `name` instead";
        findings.add(Level::Note, "epoch", found, remedy);
        return None;
    };
    let epoch = &current.epoch;
    match check_topics(&*logs, epoch).await {
        Ok(()) => findings.pass("epoch", format!("epoch {} is in force", current.number)),
        Err(error) => failed(error),
    }
    if let Err(difference) = epoch.check_keys(&settings.commands) {
        let remedy = "restore the `commands` settings: no worker starts with these";
        findings.fail("epoch.keys", difference, remedy);
    }
    if epoch.windows != settings.keys.windows() {
        let [max_age, retry_window] = [epoch.windows.max_age_ms, epoch.windows.retry_window_ms]
            .map(|ms| humantime::format_duration(Duration::from_millis(ms)));
        findings.fail(
            "epoch.windows",
            format!("workers follow the epoch's keys.max_age of {max_age} and keys.retry_window of {retry_window}, not these settings'"),
            "set them as the epoch has them, or put yours in force with `payonce rebuild`",
        );
    }
    Some(current)
}
