//! `payonce init`: the topics and the first epoch.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};

use super::Servers;
use crate::config::{Misconfigured, Settings};
use crate::kafka::{Commit, Neighbour, Topic};
use crate::keys::{Current, KeyRepository, read_current};
use crate::protocol::{Epoch, Origin, Windows};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Start {
    /// Run the records that are there
    Earliest,
    /// Never run them
    Latest,
}

/// Changes nothing if there is an epoch already.
pub async fn initialise(
    servers: &Servers,
    settings: &Settings,
    from: Option<Start>,
    installation: uuid::Uuid,
) -> anyhow::Result<Current> {
    let current = match read_current(servers.logs()).await? {
        Some(current) => current,
        None => {
            let repository = servers.repository();
            repository.await_the_lock().await?;
            let begin = begin(servers, &repository, settings, from, installation);
            repository.holding_the_lock(begin).await?
        }
    };
    (current.epoch.check_keys(&settings.commands)).map_err(Misconfigured)?;
    Ok(current)
}

async fn begin(
    servers: &Servers,
    repository: &KeyRepository,
    settings: &Settings,
    from: Option<Start>,
    installation: uuid::Uuid,
) -> anyhow::Result<Current> {
    let marked = repository.survey().await?.is_some();
    if let Some(current) = read_current(servers.logs()).await? {
        return Ok(current);
    }
    if marked {
        let store = repository.store_name();
        return refuse_afresh(servers, &format!("{store} holds a marker"));
    }
    let had_commands = servers.logs().describe(Topic::Commands).await?.is_some();
    servers.admin.create_missing_topics().await?;
    let commits = servers.admin.committed().await?;
    if (commits.iter().flatten()).any(|commit| Epoch::is_commit_tag(&commit.tag)) {
        let group = servers.admin.group_name();
        let evidence = format!("the group {group} has commits by payonce");
        return refuse_afresh(servers, &evidence);
    }
    let journal = servers.extents(Topic::Journal).await?;
    if journal.iter().any(|extent| extent.end > 0) {
        return refuse_afresh(servers, "the journal has entries");
    }
    servers.require_stopped_group().await?;
    if had_commands {
        refuse_a_second_installation(servers, from).await?;
    }
    check_retention(servers, settings.keys.windows()).await?;

    let origin = origin(servers, repository, &commits, from).await?;
    // Something else may have charged the records that are passed over, so their retries must not run.
    let passes_over = commits.iter().all(Option::is_none)
        && matches!(from, Some(Start::Latest))
        && origin.floors.iter().any(|floor| floor.offset > 0);
    let forgotten_before_ms = if passes_over { origin.at_ms } else { 0 };
    crate::keys::PauseLog::check_partition(servers.logs()).await?;
    let (journal_id, partitions) = usable_journal(servers).await?;
    let mut epoch = Epoch::first(
        installation.as_u128(),
        repository.store_name(),
        settings.keys.windows(),
        journal_id,
        partitions,
        origin,
    );
    epoch.forgotten_before_ms = forgotten_before_ms;
    epoch.key_recipe = settings.commands.key_recipe();
    Ok(repository.rebuild(epoch).await?.current)
}

/// Two installations on one topic would each charge every command.
async fn refuse_a_second_installation(
    servers: &Servers,
    from: Option<Start>,
) -> anyhow::Result<()> {
    let topic = servers.topic(Topic::Commands);
    for Neighbour { group, is_live } in servers.admin.neighbours().await? {
        ensure!(
            !is_live,
            "payonce already works on {topic} as the group {group}, and a second installation would charge \
             everything again. Use its `name`, or stop it for good first"
        );
        ensure!(
            matches!(from, Some(Start::Latest)),
            Misconfigured(format!(
                "payonce has answered {topic} as the group {group}, and under this `name` it does not know those keys. Use the \
                 earlier name. To leave its history behind, run `payonce init --from latest`, and never start its workers again"
            ))
        );
    }
    Ok(())
}

/// Topics that someone else created may have the broker's default retention of a week.
pub async fn check_retention(servers: &Servers, windows: Windows) -> anyhow::Result<()> {
    for topic in [Topic::Epochs, Topic::Journal] {
        let settings = servers.admin.topic_settings(topic).await?;
        let faults = retention_faults(topic, servers.topic(topic), &settings, windows);
        if let Some((fault, remedy)) = faults.first() {
            bail!(Misconfigured(format!("{fault}: {remedy}")));
        }
    }
    Ok(())
}

/// Each setting that keeps too little of the topic, and its remedy.
pub fn retention_faults(
    topic: Topic,
    name: &str,
    settings: &BTreeMap<String, String>,
    windows: Windows,
) -> Vec<(String, String)> {
    const FOR_EVER: u64 = u64::MAX;
    let rules = [
        (Topic::Epochs, "retention.ms", FOR_EVER),
        (Topic::Journal, "retention.ms", windows.least_retention_ms()),
        (Topic::Journal, "retention.bytes", FOR_EVER),
    ];
    let faults = rules.into_iter().filter_map(|(ruled, setting, least)| {
        // Kafka writes "for ever" as -1, which is no u64.
        let value: u64 = settings.get(setting)?.parse().ok()?;
        let remedy = match least {
            FOR_EVER => "set it to -1".into(),
            _ => format!("set it to at least {least}"),
        };
        let fault = format!(
            "the topic {name} has {setting}={value}, so Kafka would delete history that payonce needs"
        );
        (ruled == topic && value < least).then_some((fault, remedy))
    });
    faults.collect()
}

fn refuse_afresh(servers: &Servers, evidence: &str) -> anyhow::Result<Current> {
    bail!(
        "{} holds no epoch, but {evidence}, so payonce has worked here before. Starting afresh could charge \
         again. Restore the earlier `name` or topics; or, to leave all that behind, stop its workers and run \
         `payonce init --from latest` under a new `name` and group, with the same kafka.commands",
        servers.topic(Topic::Epochs)
    )
}

/// The journal's id and number of partitions.
pub async fn usable_journal(servers: &Servers) -> anyhow::Result<(u128, u32)> {
    let journal = servers.describe(Topic::Journal).await?;
    let name = servers.topic(Topic::Journal);
    let problem = format!("kafka.journal: {name} needs at least 2 partitions");
    ensure!(journal.partitions >= 2, Misconfigured(problem));
    Ok((journal.id, journal.partitions))
}

/// Takes the command topic over at the group's commits, and at `from` where there are none.
pub async fn origin(
    servers: &Servers,
    repository: &KeyRepository,
    commits: &[Option<Commit>],
    from: Option<Start>,
) -> anyhow::Result<Origin> {
    let at_ms = repository.clock.earliest_ms();
    let mut offsets = Vec::new();
    let extents = servers.extents(Topic::Commands).await?;
    for (partition, extent) in extents.into_iter().enumerate() {
        let floor = match (commits.get(partition).and_then(Option::as_ref), from) {
            (Some(commit), _) => commit.offset.clamp(extent.start, extent.end),
            (None, Some(Start::Earliest)) => extent.start,
            (None, Some(Start::Latest)) => extent.end,
            (None, None) if extent.is_empty() => extent.end,
            (None, None) => bail!(Misconfigured(format!(
                "{} holds records that the group {} has no commit for. Run `payonce init --from earliest` if nothing \
                 has charged them yet, or `payonce init --from latest` to never run them",
                servers.topic(Topic::Commands),
                servers.admin.group_name()
            ))),
        };
        offsets.push((floor, extent.end));
    }
    let topic_id = servers.describe(Topic::Commands).await?.id;
    Ok(Origin::new(topic_id, at_ms, offsets))
}
