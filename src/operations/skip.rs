//! `payonce skip`: passes what cannot be read, and never what can.

use std::ops::Range;

use anyhow::{Context, bail, ensure};

use super::Servers;
use crate::config::Misconfigured;
use crate::kafka::{KafkaError, Topic};
use crate::keys::{Current, read_epochs_and_strays};
use crate::payment::Source;
use crate::protocol::{Batch, Epoch, FormatError, Skipped, SkippedIn, Stored};

/// Formats up to this one are taken for a later release's. Text begins with a higher byte.
const LAST_PLAUSIBLE_VERSION: u8 = 8;

pub struct Request {
    pub topic: String,
    pub source: Source,
    pub who: String,
    pub reason: String,
}

/// Begins an epoch that names the offsets, and returns them.
pub async fn skip(servers: &Servers, request: Request) -> anyhow::Result<Range<u64>> {
    let topics = [
        (Topic::Commands, SkippedIn::Commands),
        (Topic::Journal, SkippedIn::Journal),
        (Topic::Epochs, SkippedIn::Epochs),
    ];
    let mut named = topics
        .into_iter()
        .filter(|it| servers.topic(it.0) == request.topic);
    let Some((topic, skipped_in)) = named.next() else {
        let [commands, journal, epochs] = topics.map(|it| servers.topic(it.0));
        bail!(Misconfigured(format!(
            "the topic must be {commands}, {journal} or {epochs}"
        )));
    };
    let repository = servers.repository();
    let begin = async {
        let (number, mut epochs, _) = read_epochs_and_strays(servers.logs()).await?;
        let (_, epoch) = epochs.pop().context("there is no epoch: check `name`")?;
        repository.check_ownership(repository.survey().await?, &epoch)?;
        let store = repository.store_name();
        ensure!(
            epoch.store == store,
            "the epoch is built on {}, not on {store}: correct redis.url",
            epoch.store
        );
        let offsets = unreadable_offsets(servers, &epoch, topic, request.source).await?;
        let now_ms = repository.clock.earliest_ms();
        let mut epoch = Current { number, epoch }.successor("payonce skip".into(), now_ms);
        epoch.skipped.push(Skipped {
            topic: skipped_in,
            partition: request.source.partition,
            offsets: offsets.clone(),
            who: request.who,
            reason: request.reason,
        });
        repository.rebuild(epoch).await?;
        Ok(offsets)
    };
    let work = async {
        repository.await_the_lock().await?;
        repository.holding_the_lock(begin).await
    };
    servers.patiently(work).await
}

async fn unreadable_offsets(
    servers: &Servers,
    epoch: &Epoch,
    topic: Topic,
    Source { partition, offset }: Source,
) -> anyhow::Result<Range<u64>> {
    let extents = servers.extents(topic).await?;
    let kept = extents
        .get(partition as usize)
        .context("the topic has no such partition")?;
    // It lets takeovers go on. A rebuild that needs those entries still refuses.
    if topic == Topic::Journal && offset < kept.start {
        return Ok(0..kept.start);
    }
    ensure!(kept.contains(&offset), "the partition has no such offset");
    ensure!(
        topic != Topic::Epochs || partition == 0,
        "run `payonce pause` or `payonce resume` instead"
    );
    let read = async |offset| {
        servers
            .logs()
            .read(topic, partition, offset..offset + 1)
            .next()
            .await
    };
    let mut end = offset;
    // Records that were compressed together can only be passed together.
    let record = loop {
        match read(end).await {
            Err(KafkaError::Unreadable { .. })
                if topic == Topic::Commands && end + 1 < kept.end =>
            {
                end += 1
            }
            Err(KafkaError::Unreadable { .. }) if topic == Topic::Commands => {
                return Ok(offset..end + 1);
            }
            Ok(_) if end > offset => return Ok(offset..end),
            read => break read?.and_then(|mut records| records.pop()),
        }
    };
    let value = record.and_then(|it| it.message.value).unwrap_or_default();
    let fault = match topic {
        Topic::Journal if Batch::is_of(&value, epoch.installation) => bail!(
            "payonce wrote that record, so it may hold a charge. If it cannot be read, upgrade payonce, or see \
             docs/runbook.md on a damaged journal"
        ),
        Topic::Journal => Some(FormatError::Foreign),
        Topic::Epochs => Epoch::decode(&value).err(),
        _ => None,
    };
    match fault {
        None => bail!("that record can be read, so nothing was skipped"),
        Some(fault @ FormatError::Version(1..=LAST_PLAUSIBLE_VERSION)) => {
            bail!("nothing was skipped: {fault}")
        }
        Some(_) => Ok(offset..offset + 1),
    }
}
