//! `payonce skip`.

use super::options::{text, user_name};
use super::output::{Exit, print};
use crate::config::Settings;
use crate::operations::Servers;
use crate::operations::skip::{Request, skip};
use crate::payment::Source;

#[derive(clap::Args)]
pub struct Arguments {
    /// The record, as the message that stopped the worker names it
    #[arg(value_name = "TOPIC/PARTITION/OFFSET", value_parser = place)]
    place: (String, Source),
    /// Why. It is kept in Kafka
    #[arg(long, value_name = "TEXT", value_parser = text)]
    reason: String,
    /// Who decided. By default, the user who runs this
    #[arg(long, value_name = "NAME", value_parser = text)]
    by: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

fn place(text: &str) -> anyhow::Result<(String, Source)> {
    let [topic, partition, offset] = Vec::from_iter(text.trim().split('/'))[..] else {
        anyhow::bail!("it must be like payments.commands/0/120");
    };
    let (partition, offset) = (partition.parse()?, offset.parse()?);
    Ok((topic.into(), Source { partition, offset }))
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let (topic, source) = arguments.place;
    let request = Request {
        topic: topic.clone(),
        source,
        who: arguments.by.unwrap_or_else(user_name),
        reason: arguments.reason,
    };
    let offsets = skip(&Servers::new(settings)?, request).await?;
    let (partition, first, last) = (source.partition, offsets.start, offsets.end - 1);
    let report =
        serde_json::json!({ "topic": topic, "partition": partition, "first": first, "last": last });
    print(&report, arguments.json, |_| {
        format!(
            "Skipped offsets {first} to {last} of {topic} partition {partition}. Start the workers again."
        )
    })?;
    Ok(Exit::Fine)
}
