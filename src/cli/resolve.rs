//! `payonce resolve`: settles one open key on a person's word.

use jiff::Timestamp;
use serde::Serialize;

use super::Exit;
use super::inspect::NamedKey;
use super::report::{self, describe, escaped};
use super::resolve_all::{self, Word};
use super::wiring::Wiring;
use crate::config::Settings;
use crate::payment::Status;
use crate::protocol::machine::{Decision, Finding, Operator, Resolution};

/// The journal keeps these texts, and a reply carries the payment id.
const LONGEST_TEXT_BYTES: usize = 4096;

#[derive(clap::Args)]
#[command(
    override_usage = "payonce resolve <KEY> --account <ACCOUNT> <--charged <PAYMENT_ID>|--declined|--not-charged> [OPTIONS]\n       \
                      payonce resolve <--ledger <FILE>...|--stripe-ledger> <--reason <TEXT>|--dry-run> [OPTIONS]",
    group = clap::ArgGroup::new("finding").args(["ledger", "stripe_ledger"]).multiple(true).required(true),
    group = clap::ArgGroup::new("grounds").args(["reason", "dry_run"]).multiple(true),
    group = clap::ArgGroup::new("ledgers").args(["ledger", "stripe_ledger"])
        .conflicts_with_all(["idempotency_key", "account", "charged", "declined"]),
)]
pub struct Arguments {
    #[command(flatten)]
    key: Option<NamedKey>,
    /// The gateway did it, under this id. The key becomes `succeeded`
    #[arg(long, group = "finding", conflicts_with = "not_charged", value_name = "PAYMENT_ID", value_parser = text)]
    charged: Option<String>,
    /// The gateway says that it refused the payment. The key becomes `declined`, once no resend can land
    #[arg(long, group = "finding", conflicts_with_all = ["charged", "not_charged"], requires = "reason")]
    declined: bool,
    /// The gateway did not do it. The key becomes `failed`. With a ledger, the keys that it lacks do
    #[arg(long, group = "finding", requires = "grounds")]
    not_charged: bool,
    /// How you know. It is kept in the journal, and left out of the reply
    #[arg(long, value_name = "TEXT", value_parser = text)]
    reason: Option<String>,
    /// Who decided. By default, the user who runs this
    #[arg(long, value_name = "NAME", value_parser = text)]
    by: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    all: resolve_all::Arguments,
}

pub fn text(text: &str) -> Result<String, String> {
    let text = text.trim();
    match text.len() {
        1..=LONGEST_TEXT_BYTES => Ok(text.into()),
        _ => Err(format!("it must have 1 to {LONGEST_TEXT_BYTES} bytes")),
    }
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    key: &'a NamedKey,
    result: &'static str,
    status: Option<Status>,
    payment_id: Option<&'a str>,
    allowed_from: Option<Timestamp>,
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let who = arguments.by.unwrap_or_else(user_name);
    let Some(key) = &arguments.key else {
        let word = Word {
            not_charged: arguments.not_charged,
            who,
            reason: arguments.reason,
            json: arguments.json,
        };
        return resolve_all::execute(arguments.all, word, settings).await;
    };
    let lands_within = settings.gateway.lands_within;
    let decision = Decision {
        finding: match arguments.charged {
            Some(payment_id) => Finding::Charged { payment_id },
            None if arguments.declined => Finding::Declined {
                lands_within,
                gateway_takes_resends: settings.gateway.takes_resends(),
            },
            None => Finding::NotCharged { lands_within },
        },
        who,
        reason: (arguments.reason).unwrap_or_else(|| "found at the gateway".into()),
    };
    let wiring = Wiring::new(settings)?;
    wiring.current().await?;
    let (table, judged) = (wiring.table()?, None);
    let resolve = async { Ok(table.resolve(key.id(), Operator { decision, judged }).await) };
    let resolution = wiring.patiently(resolve).await?;

    let (result, outcome, allowed_from, sentence) = match &resolution {
        Resolution::Settled(outcome) => {
            let sentence = format!("Settled: {}.", describe(outcome));
            ("settled", Some(outcome), None, sentence)
        }
        Resolution::AlreadyFinal(outcome) => {
            let sentence = format!("Not changed. Another final stands: {}.", describe(outcome));
            ("already_final", Some(outcome), None, sentence)
        }
        Resolution::NoRecord => {
            key.note_misspelling(&settings.commands);
            let sentence = "Not changed. This account has no such key: it never ran, or its record has expired.";
            ("no_record", None, None, sentence.into())
        }
        Resolution::TooSoon { until_ms } => {
            let until = report::time(until_ms.saturating_add(999) / 1000 * 1000);
            let sentence = format!(
                "Not changed. A call may still be booked until {until} (gateway.lands_within). Look at the gateway again after that."
            );
            ("too_soon", None, Some(until), sentence)
        }
    };
    let report = Report {
        key,
        result,
        status: outcome.map(|outcome| outcome.status),
        payment_id: outcome.and_then(|outcome| outcome.payment_id.as_deref()),
        allowed_from,
    };
    report::print(&report, arguments.json, |_| escaped(&sentence))?;
    Ok(match resolution {
        Resolution::Settled(_) => Exit::Fine,
        _ => Exit::Failed,
    })
}

/// A container often has no USER, and there the user's number is all that is known.
pub fn user_name() -> String {
    let name = std::env::var("USER").ok().and_then(|name| text(&name).ok());
    // SAFETY: it takes no argument and cannot fail.
    name.unwrap_or_else(|| format!("uid {}", unsafe { libc::getuid() }))
}
