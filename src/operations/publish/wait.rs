//! `payonce publish --wait`: publishes through the client, and prints replies as they come.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::bail;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::timeout;

use super::send::{announce, await_kafka};
use crate::client::{Client, ClientError, Intent, Reply, Sent, Spooled};
use crate::payment::Status;
use crate::stderr::progress_bar;

/// Publishing runs this far ahead of the replies. The client has room for these, the open keys
/// that are followed, and a batch of the smallest commands.
const MOST_UNANSWERED: usize = Client::CAPACITY / 2;
const MOST_FOLLOWED: usize = Client::CAPACITY / 4;
const LINES_AT_ONCE: usize = 4096;

/// Returns whether every reply was an ordinary one.
pub async fn send_and_wait(
    client: &Client,
    mut commands: Spooled,
    topic: &str,
    patience: Duration,
    show: fn(&[Bytes]) -> std::io::Result<()>,
) -> anyhow::Result<bool> {
    let total = commands.remaining();
    let progress = progress_bar("replies", total as u64)?;
    let mut tally = Tally::default();
    let mut waits = FuturesUnordered::new();
    let (mut published, mut is_patient) = (0, true);
    loop {
        let batch = commands.next_batch()?;
        let is_last = batch.is_none();
        let mut sent = Vec::new();
        for record in batch.into_iter().flatten() {
            sent.push(client.enqueue(&Intent::from_record(record)?)?);
        }
        let acknowledged = async {
            for sent in &sent {
                sent.published().await?;
            }
            Ok::<_, ClientError>(())
        };
        await_kafka(acknowledged, patience, published, total).await?;
        published += sent.len();
        if is_last {
            progress.suspend(|| announce(topic, total));
        }
        // With no worker to answer, the rest is still published.
        if is_patient {
            waits.extend(sent.into_iter().map(|sent| hear(sent, None)));
        }

        let most_unanswered = if is_last { 0 } else { MOST_UNANSWERED };
        while is_patient && published - tally.answered > most_unanswered {
            let Ok(mut next) = timeout(patience, waits.next()).await else {
                is_patient = false;
                break;
            };
            let mut lines = Vec::new();
            while let Some(heard) = next {
                let (sent, earlier, reply) = heard?;
                tally.count(earlier, &reply);
                let followed = waits.len() - (published - tally.answered);
                if reply.is_open() && followed < MOST_FOLLOWED {
                    waits.push(hear(sent, Some(reply.status)));
                }
                lines.push(reply.value);
                if lines.len() == LINES_AT_ONCE {
                    break;
                }
                next = waits.next().now_or_never().flatten();
            }
            progress.suspend(|| show(&lines))?;
            progress.set_position(tally.answered as u64);
        }
        if is_last {
            drop(progress);
            return tally.summarize(total);
        }
    }
}

/// A command's first reply or, after an `earlier` one that was open, its last.
async fn hear(
    sent: Sent,
    earlier: Option<Status>,
) -> Result<(Sent, Option<Status>, Reply), ClientError> {
    let reply = match earlier {
        None => sent.reply().await?,
        Some(_) => sent.final_reply().await?,
    };
    Ok((sent, earlier, reply))
}

#[derive(Default)]
struct Tally {
    /// Each command counts once, with its latest status.
    statuses: BTreeMap<Status, usize>,
    answered: usize,
    replayed: usize,
}

impl Tally {
    fn count(&mut self, earlier: Option<Status>, reply: &Reply) {
        *self.statuses.entry(reply.status).or_default() += 1;
        match earlier {
            Some(status) => *self.statuses.entry(status).or_default() -= 1,
            None => {
                self.answered += 1;
                self.replayed += usize::from(reply.replayed);
            }
        }
    }

    fn summarize(mut self, total: usize) -> anyhow::Result<bool> {
        if self.answered < total {
            bail!(
                "{} of {total} commands had no reply in time. They stay in Kafka and may still run, \
                 so do not give them new keys. Is `payonce run` running?",
                total - self.answered
            );
        }
        self.statuses.retain(|_, count| *count > 0);
        let parts: String = (self.statuses.iter())
            .map(|(status, count)| format!(", {count} {status}"))
            .collect();
        eprintln!("replies: {total}{parts} ({} replayed)", self.replayed);
        let ordinary = [Status::Succeeded, Status::Declined, Status::Pending];
        Ok(self.statuses.keys().all(|status| ordinary.contains(status)))
    }
}
