//! `payonce publish`.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use jiff::tz::Offset;

use super::output::{Exit, Stdout, to_the_second};
use crate::client::Client;
use crate::config::{Misconfigured, Settings};
use crate::input::commands;
use crate::kafka::{Cluster, Topic};
use crate::operations::publish::{check, send, send_and_wait};

#[derive(clap::Args)]
pub struct Arguments {
    /// JSON Lines or CSV. Standard input if left out, or `-`
    file: Option<PathBuf>,
    /// The created_at of rows that have none
    #[arg(long, value_name = "TIME|now", value_parser = created_at)]
    created_at: Option<String>,
    /// Print each reply, as a line of JSON
    #[arg(long)]
    wait: bool,
    /// Give up after this long with no word from Kafka, or no reply
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Check the file and print its commands as a worker would read them. Publish nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
}

fn created_at(text: &str) -> Result<String, String> {
    match text.eq_ignore_ascii_case("now") {
        true => Ok(to_the_second(Timestamp::now())),
        false => Ok(to_the_second(commands::read_time(text, Some(Offset::UTC))?)),
    }
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let path = arguments.file.as_deref().filter(|path| *path != "-");
    let name = path.map_or("standard input".into(), Path::to_string_lossy);
    let unreadable = |error| Misconfigured(format!("{name}: {error}"));
    let input: Box<dyn Read> = match path {
        Some(path) => Box::new(File::open(path).map_err(unreadable)?),
        None => Box::new(io::stdin().lock()),
    };
    let created_at = arguments.created_at.as_deref();
    let mut commands = check(input, path, created_at, &settings.commands)
        .with_context(|| format!("nothing from {name} was published"))?;
    if arguments.dry_run {
        let total = commands.remaining();
        while let Some(batch) = commands.next_batch()? {
            let shown: Vec<_> = batch.iter().filter_map(commands::as_understood).collect();
            print_lines(&shown)?;
        }
        eprintln!("commands checked: {total}");
        return Ok(Exit::Fine);
    }

    let cluster = Cluster::new(settings)?;
    let (topic, patience) = (cluster.topic(Topic::Commands), arguments.timeout);
    if arguments.wait {
        let client = Client::connect(settings).await?;
        let waited = send_and_wait(&client, commands, topic, patience, print_lines);
        return Ok(Exit::fine_if(waited.await?));
    }
    send(&cluster, commands, patience).await?;
    Ok(Exit::Fine)
}

fn print_lines(lines: &[impl AsRef<[u8]>]) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 * 1024, Stdout);
    for line in lines {
        out.write_all(line.as_ref())?;
        out.write_all(b"\n")?;
    }
    out.flush()
}
