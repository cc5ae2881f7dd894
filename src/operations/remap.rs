//! `payonce rebuild --new-key-mapping`: changing how keys are found, when none that ran can come again.

use std::time::Duration;

use anyhow::{Context, ensure};

use super::Servers;
use super::run::{command_spans, has_committed};
use crate::kafka::Topic;
use crate::keys::{Current, read_journal};
use crate::payment::Mapping;
use crate::protocol::slot::{self, Content};
use crate::protocol::{Entry, Epoch};

const UNTRUSTED: &str = "Redis is not trusted, so it cannot say which keys have run: run a plain `payonce rebuild` first";

pub async fn adopt(
    servers: &Servers,
    earlier: &Current,
    epoch: &mut Epoch,
    mapping: &Mapping,
) -> anyhow::Result<()> {
    epoch.key_recipe = mapping.key_recipe();
    if epoch.key_recipe == earlier.epoch.key_recipe {
        return Ok(());
    }
    servers.require_stopped_group().await?;
    let checked = servers.backends.store.apply(earlier.marker(), &[]).await;
    let now_ms = checked.context(UNTRUSTED)?.now_ms;
    require_no_open_key(servers, earlier).await?;
    let Some(last_outcome_ms) = last_outcome_ms(servers, &earlier.epoch).await? else {
        return Ok(());
    };
    let spans = command_spans(&*servers.admin, servers.logs()).await?;
    ensure!(
        has_committed(&*servers.admin, &spans).await?,
        "the command topic has unanswered records, which may be retries. Pause the producers, and run \
         `payonce run --until-drained` with the earlier settings"
    );
    let wait_ms = (last_outcome_ms + earlier.epoch.windows.retry_window_ms).saturating_sub(now_ms);
    ensure!(
        wait_ms == 0,
        "a producer may still retry a key that has run, and the retry would be charged again. Keep the \
         producers paused for another {}, the rest of keys.retry_window. Or leave this topic as it is, and \
         send new payments to a new topic under a new `name`",
        humantime::format_duration(Duration::from_secs(wait_ms.div_ceil(1000)))
    );
    epoch.forgotten_before_ms = now_ms;
    Ok(())
}

/// A walk of the store meets only the keys that are open, or whose outcome is yet to be told.
async fn require_no_open_key(servers: &Servers, current: &Current) -> anyhow::Result<()> {
    let mut has_open_key = false;
    let note = async |slot, _| has_open_key |= matches!(slot::content(slot), Content::Key(_));
    let walked = servers.repository().walk(current, note).await;
    walked.context(UNTRUSTED)?;
    ensure!(
        !has_open_key,
        "some keys are still open, and their records would look new. Run a worker with the earlier settings, \
         and settle what `payonce list` shows"
    );
    Ok(())
}

/// `None` if the journal has no outcome.
async fn last_outcome_ms(servers: &Servers, epoch: &Epoch) -> anyhow::Result<Option<u64>> {
    let mut last_ms = None;
    let mut note = |_: &_, entry| {
        if let Entry::Key { record, .. } = entry
            && let Some(settled) = record.as_final()
        {
            last_ms = last_ms.max(Some(record.version.born_ms + settled.aging_after_ms));
        }
    };
    let extents = servers.extents(Topic::Journal).await?;
    for (partition, offsets) in (0..).zip(extents) {
        let mut reader = read_journal(servers.logs(), epoch, partition, offsets);
        while reader.visit(&mut note).await? {}
    }
    Ok(last_ms)
}
