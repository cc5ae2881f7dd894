//! `payonce publish`.

mod check;

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use jiff::Timestamp;
use jiff::tz::Offset;
use tokio::time::{Instant, timeout, timeout_at};

use super::Exit;
use super::report::progress_bar;
use crate::client::{self, Correlation, Replies, Spooled};
use crate::config::{Misconfigured, Settings};
use crate::input::commands;
use crate::input::time::{self, BadTime};
use crate::kafka::{Cluster, KafkaError, Publisher, Topic};
use crate::payment::Status;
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

fn created_at(text: &str) -> Result<String, BadTime> {
    let time = match text.eq_ignore_ascii_case("now") {
        true => Timestamp::now(),
        false => time::parse(text, Some(Offset::UTC))?,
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
    let mut commands = check(input, path, arguments.created_at.as_deref())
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
    let (logs, publisher) = (cluster.logs()?, cluster.publisher()?);
    if logs.describe(Topic::Commands).await?.is_none() {
        cluster.create_missing_topics().await?;
    }
    let awaited = match arguments.wait {
        true => Some((Correlation::random(), Replies::from_now(&*logs).await?)),
        false => None,
    };
    let correlation = awaited.as_ref().map(|(correlation, _)| correlation);
    send(&*publisher, commands, correlation, arguments.timeout).await?;
    eprintln!(
        "commands published to {}: {total}",
        logs.name(Topic::Commands)
    );
    match awaited {
        Some((correlation, replies)) => wait(&correlation, replies, total, arguments.timeout).await,
        None => Ok(Exit::Fine),
    }
}

/// Publishes in order. A few batches are under way, so that Kafka works while the next is queued.
async fn send(
    publisher: &dyn Publisher,
    mut commands: Spooled,
    correlation: Option<&Correlation>,
    patience: Duration,
) -> anyhow::Result<()> {
    let total = commands.remaining();
    let progress = progress_bar("publishing", total as u64)?;
    let mut under_way = VecDeque::new();
    let (mut queued, mut published) = (0, 0);
    loop {
        while under_way.len() < BATCHES_UNDER_WAY
            && let Some(mut batch) = commands.next_batch()?
        {
            if let Some(correlation) = correlation {
                for (number, command) in (queued..).zip(&mut batch) {
                    command.headers.push(correlation.header(number));
                }
            }
            queued += batch.len();
            under_way.push_back((client::begin_publishing(publisher, batch).await, queued));
        }
        let Some((acknowledged, count)) = under_way.pop_front() else {
            return Ok(());
        };
        let late = |_| {
            Err(KafkaError::Unavailable(
                "Kafka did not answer in time".into(),
            ))
        };
        let result = timeout(patience, acknowledged).await.unwrap_or_else(late);
        result.with_context(|| {
            format!(
                "only {published} of {total} commands are known to be published \
                 (it is safe to publish them all again, with the same keys)"
            )
        })?;
        published = count;
        progress.set_position(published as u64);
    }
}

/// Prints replies until each command has had one.
async fn wait(
    correlation: &Correlation,
    mut replies: Replies,
    total: usize,
    patience: Duration,
) -> anyhow::Result<Exit> {
    let progress = progress_bar("replies", total as u64)?;
    let mut statuses: Vec<Option<Status>> = vec![None; total];
    let (mut answered, mut replayed) = (0, 0);
    let mut deadline = Instant::now() + patience;
    while answered < total {
        let Ok(deliveries) = timeout_at(deadline, replies.next()).await else {
            bail!(
                "{} of {total} commands had no reply in time. They stay in Kafka and may still run, \
                 so do not give them new keys. Is `payonce run` running?",
                total - answered
            );
        };
        let mut values = Vec::new();
        for answer in deliveries?
            .into_iter()
            .filter_map(|delivery| correlation.answer(delivery.message))
        {
            let Some(status) = statuses.get_mut(answer.number) else {
                continue;
            };
            if status.is_none() {
                answered += 1;
                replayed += usize::from(answer.reply.replayed);
            }
            // A worker that restarts can answer a record twice.
            if *status != Some(answer.reply.status) && !status.is_some_and(Status::is_final) {
                *status = Some(answer.reply.status);
                values.push(answer.value);
            }
        }
        if !values.is_empty() {
            progress.suspend(|| print_lines(values.iter().map(|value| &value[..])))?;
            progress.set_position(answered as u64);
            deadline = Instant::now() + patience;
        }
    }
    drop(progress);
    Ok(summarize(&statuses, replayed))
}

fn summarize(statuses: &[Option<Status>], replayed: usize) -> Exit {
    let mut counts = BTreeMap::<Status, u64>::new();
    for status in statuses.iter().flatten() {
        *counts.entry(*status).or_default() += 1;
    }
    let parts: String = counts
        .iter()
        .map(|(status, count)| format!(", {count} {status}"))
        .collect();
    eprintln!("replies: {}{parts} ({replayed} replayed)", statuses.len());
    let is_ordinary = |status: &Status| {
        matches!(
            status,
            Status::Succeeded | Status::Declined | Status::Pending
        )
    };
    if counts.keys().all(is_ordinary) {
        Exit::Fine
    } else {
        Exit::Failed
    }
}

fn print_lines<'a>(lines: impl Iterator<Item = &'a [u8]>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 * 1024, io::stdout().lock());
    for line in lines {
        out.write_all(line)?;
        out.write_all(b"\n")?;
    }
    out.flush()
}
