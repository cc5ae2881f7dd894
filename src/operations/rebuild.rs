//! `payonce rebuild`: a new epoch on an operator's word.

use std::rc::Rc;
use std::time::Duration;

use anyhow::ensure;

use super::Servers;
use super::init::{Start, check_retention, origin, usable_journal};
use super::remap;
use crate::config::{Misconfigured, Settings};
use crate::kafka::{Commit, Topic};
use crate::keys::{Current, KeyRepository, Rebuilt, read_epochs};
use crate::protocol::{Epoch, Floor, SkippedIn, Windows};

#[derive(Default, clap::Args)]
pub struct Options {
    /// Answer a backlog that waited longer than max_age with `expired`, rather than hold it
    #[arg(long)]
    pub expire_backlog: bool,
    /// Let keys.max_age or keys.retry_window be shorter than in the current epoch
    #[arg(long)]
    pub shorten_windows: bool,
    /// Take over a command topic that was created again, at its earliest or latest offsets
    #[arg(long, value_name = "FROM")]
    pub new_command_topic: Option<Start>,
    /// Go on without the journal's history. No command published or created before now will run
    #[arg(long, conflicts_with = "new_command_topic")]
    pub accept_lost_journal: bool,
    /// Adopt the `commands` settings that find the key and the account, once no retry of an earlier key can come
    #[arg(long, conflicts_with_all = ["new_command_topic", "accept_lost_journal"])]
    pub new_key_mapping: bool,
}

pub async fn rebuild(
    servers: &Servers,
    settings: &Settings,
    options: &Options,
) -> anyhow::Result<Rebuilt> {
    let repository = servers.repository();
    let work = async {
        repository.await_the_lock().await?;
        let begin = begin_epoch(options, settings, servers, &repository);
        repository.holding_the_lock(begin).await
    };
    servers.patiently(work).await
}

async fn begin_epoch(
    options: &Options,
    settings: &Settings,
    servers: &Servers,
    repository: &Rc<KeyRepository>,
) -> anyhow::Result<Rebuilt> {
    let earlier = servers.current().await?;
    repository.check_ownership(repository.survey().await?, &earlier.epoch)?;
    let now_ms = repository.clock.earliest_ms();
    let windows = settings.keys.windows();
    check_shortening(earlier.epoch.windows, windows, options.shorten_windows)?;
    let mut epoch = earlier
        .successor("payonce rebuild".into(), now_ms)
        .with_windows(windows);
    epoch.store = repository.store_name();
    if options.expire_backlog {
        epoch.expire_backlog_before_ms = now_ms;
    }
    if options.new_key_mapping {
        remap::adopt(servers, &earlier, &mut epoch, &settings.commands).await?;
    }
    if let Some(from) = options.new_command_topic {
        take_new_command_topic(servers, repository, &mut epoch, from).await?;
    } else if options.accept_lost_journal {
        accept_lost_journal(servers, repository, &earlier, &mut epoch).await?;
    } else if windows != earlier.epoch.windows && repository.journal_serves(&earlier.epoch).await? {
        check_retention(servers, windows).await?;
        ensure!(
            repository.journal_serves(&epoch).await?,
            "the journal is sound, but does not reach back as far as these windows need. Raise them by less, or \
             wait until it holds that much"
        );
    }
    Ok(repository.rebuild(epoch).await?)
}

/// A settings file that merely leaves the windows out must not make payonce forget keys sooner.
fn check_shortening(earlier: Windows, wanted: Windows, allowed: bool) -> Result<(), Misconfigured> {
    let text = |ms| humantime::format_duration(Duration::from_millis(ms));
    let check = |setting, earlier_ms, wanted_ms| {
        if wanted_ms < earlier_ms && !allowed {
            let (wanted, earlier) = (text(wanted_ms), text(earlier_ms));
            return Err(Misconfigured(format!(
                "{setting} is {wanted} here and {earlier} in the current epoch. Set it as it was, or add --shorten-windows"
            )));
        }
        Ok(())
    };
    check("keys.max_age", earlier.max_age_ms, wanted.max_age_ms)?;
    check(
        "keys.retry_window",
        earlier.retry_window_ms,
        wanted.retry_window_ms,
    )
}

async fn take_new_command_topic(
    servers: &Servers,
    repository: &KeyRepository,
    epoch: &mut Epoch,
    from: Start,
) -> anyhow::Result<()> {
    servers.require_stopped_group().await?;
    servers.admin.create_missing_topics().await?;
    epoch.origin = origin(servers, repository, &[], Some(from)).await?;
    let (_, epochs) = read_epochs(servers.logs()).await?;
    let is_known = (epochs.iter()).any(|(_, it)| it.origin.topic_id == epoch.origin.topic_id);
    ensure!(
        !(is_known && matches!(from, Start::Earliest)),
        "the command topic is one that payonce has answered, and running it from the start would charge again"
    );
    // The old topic's offsets mean nothing here.
    epoch.skipped.retain(|it| it.topic != SkippedIn::Commands);
    let commit = |floor: &Floor| Commit {
        offset: floor.offset,
        tag: epoch.commit_tag(),
    };
    let commits: Vec<_> = epoch.origin.floors.iter().map(commit).collect();
    Ok(servers.admin.commit(&commits).await?)
}

async fn accept_lost_journal(
    servers: &Servers,
    repository: &Rc<KeyRepository>,
    earlier: &Current,
    epoch: &mut Epoch,
) -> anyhow::Result<()> {
    ensure!(
        !repository.journal_serves(&earlier.epoch).await?,
        "the journal is sound, so its history is kept: leave out --accept-lost-journal"
    );
    servers.require_stopped_group().await?;
    servers.admin.create_missing_topics().await?;
    check_retention(servers, epoch.windows).await?;
    epoch.origin = origin(servers, repository, &[], Some(Start::Latest)).await?;
    epoch.forgotten_before_ms = epoch.origin.at_ms;
    epoch.skipped.retain(|it| it.topic != SkippedIn::Journal);
    epoch.journal_id = usable_journal(servers).await?.0;
    let extents = servers.extents(Topic::Journal).await?;
    epoch.journal_from = extents.into_iter().map(|extent| extent.end).collect();
    match repository.salvage(earlier, epoch).await {
        Some(count) => eprintln!("Redis still had {count} open keys, and they are kept."),
        None => eprintln!("Redis is lost too, so keys that were open are forgotten."),
    }
    eprintln!(
        "A retry of a forgotten key runs again if it has no created_at, or one that is later than now."
    );
    Ok(())
}
