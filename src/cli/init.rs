//! `payonce init`.

use super::output::{Exit, Stdout};
use crate::config::Settings;
use crate::kafka::{Cluster, Role, Topic};
use crate::operations::Servers;
use crate::operations::init::{Start, initialise};
use crate::store::RedisStore;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to begin in partitions that hold records but no commit of the group
    #[arg(long)]
    from: Option<Start>,
    /// List the topics, settings and ACLs for someone else to create, and change nothing
    #[arg(long)]
    print: bool,
}

pub async fn execute(arguments: Arguments, settings: &Settings) -> anyhow::Result<Exit> {
    if arguments.print {
        return print_plan(settings);
    }
    let servers = Servers::new(settings)?;
    let begin = initialise(&servers, settings, arguments.from, uuid::Uuid::new_v4());
    let epoch = servers.patiently(begin).await?.number;
    let topic = servers.topic(Topic::Commands);
    Stdout::line(format!("{topic} is ready, at epoch {epoch}."))?;
    Ok(Exit::Fine)
}

fn print_plan(settings: &Settings) -> anyhow::Result<Exit> {
    let cluster = Cluster::new(settings)?;
    let store = RedisStore::new(&settings.name, &settings.redis)?;
    Stdout::line(cluster.plan())?;
    Stdout::line("Rights, for each role: Kafka's ACLs, and the rules for Redis's ACL SETUSER.")?;
    Stdout::line("Add Create on the topics for the worker if payonce is to create them.")?;
    for role in Role::ALL {
        let redis = store.acl(role.writes_to_the_store());
        let (heading, acls) = (role.heading(), cluster.acls(role));
        Stdout::line(format!("\n{heading}\n{acls}redis: {redis}"))?;
    }
    Ok(Exit::Fine)
}
