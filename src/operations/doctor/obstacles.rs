//! What holds payments up: accounts that are stuck, and records that stop a worker.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use tokio::time::timeout;

use super::findings::{Findings, Level};
use crate::kafka::{KafkaError, Topic};
use crate::keys::{Current, SkippingReader, read_journal};
use crate::operations::Servers;
use crate::protocol::slot;
use crate::store::{Operation, SlotResult};

const READING_PATIENCE: Duration = Duration::from_secs(5);
const MOST_NAMED: usize = 20;
const MEND_THE_CAUSE: &str = "mend the cause, and the commands run by themselves: see PayonceAccountStuck in docs/runbook.md";

/// The other checks report a server that does not answer.
pub async fn examine(servers: &Servers, current: &Current, findings: &Findings) {
    let read = [Operation::Read(slot::STUCK)];
    if let Ok(applied) = servers.backends.store.apply(current.marker(), &read).await
        && let [SlotResult::Found(Some(note))] = &applied.results[..]
    {
        let found = format!(
            "a worker cannot get commands through for {}",
            String::from_utf8_lossy(note)
        );
        findings.add(Level::Warning, "accounts", found, MEND_THE_CAUSE);
    }
    let open_keys = servers.open_keys(|id, record, _| {
        let needed = (
            current.epoch.partition_of_key(id),
            record.open()?.journal_from,
        );
        Some((
            needed,
            record
                .waiting_key(id, false, &current.epoch.origin)
                .map(|key| (key.account, key.cause)),
        ))
    });
    let (open_keys, _) = open_keys.await.unwrap_or_default();
    let (needed, waiting): (Vec<_>, Vec<_>) = open_keys.into_iter().unzip();
    name_waiting(waiting.into_iter().flatten(), findings);
    let oldest = needed.into_iter().into_grouping_map().min();
    let (journal, commands) = tokio::join!(
        timeout(
            READING_PATIENCE,
            read_the_journal(servers, current, oldest.into_iter().collect())
        ),
        timeout(READING_PATIENCE, read_next_commands(servers)),
    );
    if journal.is_err() {
        let found =
            "the journal is too long to read whole here, so a stray record in it could be missed";
        findings.add(
            Level::Note,
            "records",
            found,
            "`payonce rebuild` reads all of it",
        );
    }
    for error in [journal, commands]
        .into_iter()
        .flatten()
        .filter_map(Result::err)
    {
        if let Some(KafkaError::Fatal(_) | KafkaError::Unreadable { .. }) = error.downcast_ref() {
            findings.fail(
                "records",
                error,
                "workers stop at it: see \"A record cannot be read\" in docs/runbook.md",
            );
        }
    }
}

fn name_waiting(keys: impl Iterator<Item = (String, String)>, findings: &Findings) {
    let by_account = keys.into_group_map().into_iter();
    let most_first =
        by_account.sorted_by_key(|(account, all)| (usize::MAX - all.len(), account.clone()));
    for (account, causes) in most_first.take(MOST_NAMED) {
        let (count, cause) = (causes.len(), &causes[0]);
        let found = format!("the account {account:?} has commands waiting ({count}): {cause}");
        findings.add(Level::Warning, "accounts", found, MEND_THE_CAUSE);
    }
}

/// `oldest` has, for each partition, the first offset that an open key names.
async fn read_the_journal(
    servers: &Servers,
    current: &Current,
    oldest: BTreeMap<u32, u64>,
) -> anyhow::Result<()> {
    let (logs, epoch) = (servers.logs(), &current.epoch);
    if servers.describe(Topic::Journal).await?.id != epoch.journal_id {
        return Ok(());
    }
    let extents = servers.extents(Topic::Journal).await?;
    for (partition, (kept, from)) in (0..).zip(extents.into_iter().zip(&epoch.journal_from)) {
        let start = kept.start.max(*from).min(kept.end);
        let start = oldest
            .get(&partition)
            .map_or(start, |named| start.min(*named));
        let mut reader = read_journal(logs, epoch, partition, start..kept.end);
        while reader.visit(|_, _| ()).await? {}
    }
    Ok(())
}

async fn read_next_commands(servers: &Servers) -> anyhow::Result<()> {
    let commits = servers.admin.committed().await?;
    for (partition, (kept, commit)) in (0..).zip(
        servers
            .extents(Topic::Commands)
            .await?
            .into_iter()
            .zip(commits),
    ) {
        let start = commit.map_or(kept.start, |it| it.offset.clamp(kept.start, kept.end));
        // A worker that stops may not have committed its last few seconds.
        let mut reader = SkippingReader::new(
            servers.logs(),
            Topic::Commands,
            partition,
            start..kept.end.min(start + 20_000),
        );
        while reader.next().await?.is_some() {}
    }
    Ok(())
}
