//! `payonce resolve`: one key on a person's word, or all by a ledger.

use jiff::Timestamp;
use serde::Serialize;

use super::options::{NamedKey, text, user_name};
use super::output::{Column, Exit, cell, escaped, headed_table, key_cell, print};
use crate::audit::report::timestamp;
use crate::config::Settings;
use crate::kafka::Cluster;
use crate::operations::Servers;
use crate::operations::resolve::{self, ByLedger, Line, Word};
use crate::operations::wording::describe;
use crate::payment::Status;
use crate::protocol::machine::{Decision, Finding, Resolution};

#[derive(clap::Args)]
#[command(
    override_usage = "payonce resolve <KEY> --account <ACCOUNT> <--charged <PAYMENT_ID>|--declined|--not-charged> [OPTIONS]\n       \
                      payonce resolve <--ledger <FILE>...|--stripe-ledger> <--reason <TEXT>|--dry-run> [OPTIONS]",
    group = clap::ArgGroup::new("finding").args(["ledger", "stripe_ledger"]).multiple(true).required(true),
    group = clap::ArgGroup::new("grounds").args(["reason", "dry_run"]).multiple(true),
    group = clap::ArgGroup::new("ledgers").args(["ledger", "stripe_ledger"])
        .conflicts_with_all(["idempotency_key", "account", "charged", "declined", "if_waiting"]),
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
    /// With --not-charged: fail the key only if it is still waiting, and so was never sent
    #[arg(long, requires = "not_charged", conflicts_with_all = ["charged", "declined"])]
    if_waiting: bool,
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
    all: ByLedger,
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
        };
        let report = resolve::resolve_by_ledger(arguments.all, word, settings).await?;
        print(&report, arguments.json, for_people)?;
        return Ok(Exit::fine_if(report.left == 0));
    };
    let lands_within = settings.gateway.lands_within;
    let decision = Decision {
        finding: match arguments.charged {
            Some(payment_id) => Finding::Charged { payment_id },
            None if arguments.declined => Finding::Declined {
                lands_within,
                gateway_takes_resends: settings.gateway.takes_resends(),
            },
            None if arguments.if_waiting => Finding::NeverSent,
            None => Finding::NotCharged { lands_within },
        },
        who,
        reason: (arguments.reason).unwrap_or_else(|| "found at the gateway".into()),
    };
    let servers = Servers::new(settings)?;
    let publisher = Cluster::new(settings)?.publisher()?;
    let resolution = resolve::resolve(&servers, publisher, key.id(), decision).await?;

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
        Resolution::NotWaiting => {
            let sentence = "Not changed. This key is not waiting, and may have been charged. Look at the gateway.";
            ("not_waiting", None, None, sentence.into())
        }
        Resolution::TooSoon { until_ms } => {
            let until = timestamp(until_ms.saturating_add(999) / 1000 * 1000);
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
    print(&report, arguments.json, |_| escaped(&sentence))?;
    Ok(Exit::fine_if(result == "settled"))
}

fn for_people(report: &resolve::Report) -> String {
    if report.keys.is_empty() {
        return "No open keys.".into();
    }
    let columns: [Column<Line>; _] = [
        ("ACCOUNT", |it| cell(it.account.as_ref())),
        ("KEY", |it| key_cell(&it.idempotency_key, &it.gateway_key)),
        ("AMOUNT", |it| cell(it.payment.money)),
        ("RESULT", |it| match it.status {
            Some(status) if it.is_settled() => status.to_string(),
            _ => "not settled".into(),
        }),
        ("DETAIL", |it| {
            cell(it.detail.as_ref().or(it.payment_id.as_ref()))
        }),
    ];
    let mut keys = headed_table(columns, &report.keys);
    for warning in &report.warnings {
        keys += &format!("\n{}\n", escaped(warning));
    }
    let resolve::Report { settled, left, .. } = report;
    match report.dry_run {
        true => format!(
            "{keys}\nDry run: nothing was changed. Would settle: {settled}. Would leave: {left}."
        ),
        false => format!("{keys}\nSettled: {settled}. Left: {left}."),
    }
}
