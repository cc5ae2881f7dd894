//! Words what the gateway's URLs answered.

use super::findings::{CORRECT_THE_SETTING, Findings, Level};
use crate::config::GatewaySettings;
use crate::gateway::{self, Reach};

pub async fn examine(settings: &GatewaySettings, findings: &Findings) {
    match gateway::examine(settings).await {
        Ok(reached) => (reached.into_iter()).for_each(|(url, reach)| word(&url, reach, findings)),
        Err(error) => findings.fail("settings", error, CORRECT_THE_SETTING),
    }
}

fn word(setting: &str, reach: Reach, findings: &Findings) {
    let compare = format!("compare {setting} with the gateway's documentation");
    let (level, found, remedy) = match reach {
        Reach::Confirmed => {
            return findings.pass("gateway", format!("{setting}: the gateway knows this URL"));
        }
        Reach::HostOnly(why) => (
            Level::Note,
            format!("the host answers, but the path cannot be checked safely: {why}"),
            compare,
        ),
        Reach::NotFound => (
            Level::Warning,
            "the host answers, but not at this path. The path is wrong, or this gateway answers \
             OPTIONS with 404 everywhere: no safe request can tell which"
                .into(),
            compare,
        ),
        Reach::Redirected(status) => (
            Level::Warning,
            format!("OPTIONS is redirected with {status}, and payonce follows no redirect"),
            format!("{compare}: look at https and at a slash at the end"),
        ),
        Reach::MethodRefused(method) => (
            Level::Failure,
            format!("the gateway lists the methods of this path, and {method} is not among them"),
            compare,
        ),
        Reach::ServerError(status) => (
            Level::Failure,
            format!("the host answers {status}"),
            format!("see whether the gateway behind it is up, and {compare}"),
        ),
        Reach::Unreachable(cause) if cause.to_lowercase().contains("certificate") => (
            Level::Failure,
            cause,
            "use the host name in the gateway's certificate, and name a private authority in \
             gateway.ca_file. If it refuses ours, check gateway.client_certificate_file"
                .into(),
        ),
        Reach::Unreachable(cause) => (
            Level::Failure,
            cause,
            format!(
                "correct the scheme, host and port of {setting}, or open the way to the gateway"
            ),
        ),
        Reach::Unhealthy => (
            Level::Failure,
            "a GET got no success".into(),
            format!("see whether the gateway is up, and {compare}"),
        ),
        Reach::StripeRefused(cause) => (
            Level::Failure,
            format!("listing PaymentIntents failed: {cause}"),
            format!("check {setting}, and gateway.stripe.api_key with its permissions"),
        ),
    };
    findings.add(level, "gateway", format!("{setting}: {found}"), remedy);
}
