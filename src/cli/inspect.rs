//! `payonce inspect`.

use serde::Serialize;

use super::options::NamedKey;
use super::output::{Column, Exit, cell, headed_table, print, table, to_the_second};
use crate::config::Settings;
use crate::operations::Servers;
use crate::operations::inspect::{Event, Report, inspect};
use crate::payment::Source;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    key: NamedKey,
    /// Read the whole journal, to include earlier uses of the key
    #[arg(long)]
    all: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Named<'a> {
    #[serde(flatten)]
    key: &'a NamedKey,
    #[serde(flatten)]
    report: &'a Report,
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let (servers, key) = (Servers::to_read(settings)?, &arguments.key);
    let report = &inspect(&servers, &settings.commands, key.id(), arguments.all).await?;
    print(&Named { key, report }, arguments.json, for_people)?;
    let is_absent = report.state == "absent";
    if is_absent {
        key.note_misspelling(&settings.commands);
    }
    Ok(Exit::fine_if(!is_absent))
}

fn for_people(Named { key, report }: &Named<'_>) -> String {
    let facts = [
        ("Key", key.idempotency_key.clone()),
        ("Account", key.account.clone()),
        ("Gateway key", report.gateway_key.clone()),
        ("Type", cell(report.payment.kind)),
        ("Amount", cell(report.payment.money)),
        ("Reference", cell(report.reference.as_ref())),
        ("Payment id", cell(report.said.payment_id.as_ref())),
        ("State", report.state.into()),
        ("Outcome", cell(report.said.text.as_ref())),
        ("Kept until", cell(report.expires_at.map(to_the_second))),
    ];
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    let facts = table(known.map(|(name, value)| [name.into(), value]));
    if report.history.is_empty() {
        return facts + "\nThe journal has no entry for this key.";
    }
    let columns: [Column<Event>; _] = [
        ("TIME", |it| cell(it.at.map(|at| format!("{at:.3}")))),
        ("EVENT", |it| it.event.into()),
        ("BY", author),
        ("OUTCOME", |it| cell(it.said.text.as_ref())),
    ];
    format!("{facts}\n{}", headed_table(columns, &report.history))
}

fn author(event: &Event) -> String {
    match (&event.by, &event.why, event.source) {
        (Some(by), Some(why), _) => format!("{by}: {why}"),
        (.., Some(Source { partition, offset })) => format!("delivery {partition}/{offset}"),
        _ => String::new(),
    }
}
