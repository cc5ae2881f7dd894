//! `payonce publish`.

mod check;
mod wait;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use jiff::tz::Offset;
use tokio::time::timeout;

use super::Exit;
use super::output::Stdout;
use super::report::progress_bar;
use crate::client::{self, Client, Spooled};
use crate::config::{Misconfigured, Settings};
use crate::input::commands;
use crate::kafka::{Cluster, Publisher, Topic};
use check::check;

/// Of the smallest commands too, these fit the 100,000 records that a producer queues.
const BATCHES_UNDER_WAY: usize = 4;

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
    let time = match text.eq_ignore_ascii_case("now") {
        true => Timestamp::now(),
        false => commands::read_time(text, Some(Offset::UTC))?,
    };
    Ok(format!("{time:.0}"))
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    let path = arguments.file.as_deref().filter(|path| *path != "-");
    let name = path.map_or("standard input".into(), Path::to_string_lossy);
    let input: Box<dyn Read> = match path {
        Some(path) => {
            Box::new(File::open(path).map_err(|error| Misconfigured(format!("{name}: {error}")))?)
        }
        None => Box::new(io::stdin().lock()),
    };
    let created_at = arguments.created_at.as_deref();
    let mut commands = check(input, path, created_at, &settings.commands)
        .with_context(|| format!("nothing from {name} was published"))?;
    let total = commands.remaining();
    if arguments.dry_run {
        while let Some(batch) = commands.next_batch()? {
            let shown: Vec<_> = batch.iter().filter_map(commands::as_understood).collect();
            print_lines(shown.iter().map(|line| line.as_bytes()))?;
        }
        eprintln!("commands checked: {total}");
        return Ok(Exit::Fine);
    }

    let cluster = Cluster::new(settings)?;
    let (topic, patience) = (cluster.topic(Topic::Commands), arguments.timeout);
    if arguments.wait {
        let client = Client::connect(settings).await?;
        return wait::send_and_wait(&client, commands, topic, patience).await;
    }
    let publisher = cluster.publisher()?;
    client::create_topics_if_new(&cluster).await?;
    send(&*publisher, commands, patience).await?;
    announce(topic, total);
    Ok(Exit::Fine)
}

fn announce(topic: &str, total: usize) {
    eprintln!("commands published to {topic}: {total}");
}

/// Publishes in order. A few batches are under way, so that Kafka works while the next is queued.
async fn send(
    publisher: &dyn Publisher,
    mut commands: Spooled,
    patience: Duration,
) -> anyhow::Result<()> {
    let total = commands.remaining();
    let progress = progress_bar("publishing", total as u64)?;
    let mut under_way = VecDeque::new();
    let (mut queued, mut published) = (0, 0);
    loop {
        while under_way.len() < BATCHES_UNDER_WAY
            && let Some(batch) = commands.next_batch()?
        {
            queued += batch.len();
            under_way.push_back((client::begin_publishing(publisher, batch).await, queued));
        }
        let Some((acknowledged, count)) = under_way.pop_front() else {
            return Ok(());
        };
        await_kafka(acknowledged, patience, published, total).await?;
        published = count;
        progress.set_position(published as u64);
    }
}

/// Waits for a batch to be acknowledged. If it is not, says how far publishing came.
async fn await_kafka<E: Into<anyhow::Error>>(
    acknowledged: impl Future<Output = Result<(), E>>,
    patience: Duration,
    published: usize,
    total: usize,
) -> anyhow::Result<()> {
    let result = match timeout(patience, acknowledged).await {
        Ok(result) => result.map_err(E::into),
        Err(_) => Err(anyhow!("Kafka did not answer in time")),
    };
    result.with_context(|| {
        format!(
            "only {published} of {total} commands are known to be published \
             (it is safe to publish them all again, with the same keys)"
        )
    })
}

fn print_lines<'a>(lines: impl Iterator<Item = &'a [u8]>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 * 1024, Stdout);
    for line in lines {
        out.write_all(line)?;
        out.write_all(b"\n")?;
    }
    out.flush()
}
