//! A Redis primary and two replicas under three Sentinels, and the ways they fail.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use redis::{Client, FromRedisValue, InfoDict};

use crate::schedule::{Target, Turn};
use crate::support::redis::{Flavor, Sentinel, Server};
use crate::support::wait;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Flush,
    /// From a snapshot that is a moment old.
    Restart,
    Failover,
    KillAndFailover,
    CutReplicationAndFailover,
    Freeze,
    CutConnections,
}

pub struct Stores {
    url: String,
    sentinels: Vec<Server>,
    /// The primary comes first.
    servers: [Server; 3],
}

impl Stores {
    pub fn start() -> Self {
        let group = Sentinel::start(Flavor::System);
        let second_replica = group.primary.start_replica();
        Self {
            url: group.url(),
            sentinels: group.sentinels,
            servers: [group.primary, group.replica, second_replica],
        }
    }

    pub fn url(&self) -> String {
        self.url.clone()
    }

    fn primary(&self) -> &Server {
        &self.servers[0]
    }

    fn replicas(&self) -> &[Server] {
        &self.servers[1..]
    }

    /// Whether Sentinel has finished its last failover, and has a replica for the next.
    fn is_settled(&self) -> bool {
        type Fields = HashMap<String, String>;
        let sentinel = &self.sentinels[0];
        let master: Fields = ask(sentinel, "SENTINEL MASTER main");
        let replicas: Vec<Fields> = ask(sentinel, "SENTINEL REPLICAS main");
        let is_linked = |replica| info(replica, "master_link_status") == "up";
        master["flags"] == "master"
            && replicas.iter().any(|replica| replica["flags"] == "slave")
            && self.replicas().iter().all(is_linked)
    }

    fn fail_over(&mut self) -> String {
        let named_port =
            |sentinel| ask::<(String, u16)>(sentinel, "SENTINEL GET-MASTER-ADDR-BY-NAME main").1;
        let (leader, old_port) = (&self.sentinels[0], self.primary().port());
        // Another Sentinel may demote the chosen replica before it hears of the failover, which then hangs this long.
        ask::<()>(leader, "SENTINEL SET main failover-timeout 10000");
        let new_port = wait::for_some("Sentinel to fail over", || {
            let port = named_port(leader);
            if port == old_port {
                // It refuses while a failover is under way.
                let _ = leader.try_query::<()>(&["SENTINEL", "FAILOVER", "main"]);
            }
            (port != old_port).then_some(port)
        });
        let promoted = (self.servers.iter()).position(|server| server.port() == new_port);
        self.servers.swap(0, promoted.expect("it is one of ours"));
        assert_eq!(info(self.primary(), "role"), "master");
        format!("the primary went from port {old_port} to {new_port}")
    }

    /// Sentinel would take ten seconds or more to demote the old primary.
    fn end_split(&self, turn: &mut Turn) {
        turn.pause(500..3000);
        for replica in self.replicas() {
            ask::<()>(replica, "CONFIG SET masterauth ");
            let follow = format!("REPLICAOF 127.0.0.1 {}", self.primary().port());
            ask::<()>(replica, &follow);
        }
        ask::<()>(self.primary(), "CONFIG SET masterauth ");
        for server in &self.servers {
            ask::<()>(server, "CONFIG REWRITE");
        }
    }

    /// Returns how many bytes of writes no replica got.
    fn cut_replication(&self, turn: &mut Turn) -> u64 {
        for replica in self.replicas() {
            // The primary has no password, so it refuses a replica that gives one.
            ask::<()>(replica, "CONFIG SET masterauth wrong");
            ask::<()>(replica, "CLIENT KILL TYPE master");
        }
        turn.pause(1000..2000);
        let offset = |server| info(server, "master_repl_offset").parse::<u64>().unwrap();
        let is_cut = |replica| info(replica, "master_link_status") == "down";
        let furthest = self.replicas().iter().map(offset).max().unwrap_or(0);
        match self.replicas().iter().all(is_cut) {
            true => offset(self.primary()).saturating_sub(furthest),
            false => 0,
        }
    }

    fn freeze(&self, turn: &mut Turn) -> Option<String> {
        let client = Client::open(self.primary().url()).unwrap();
        let mut connection = client.get_connection().ok()?;
        let span = Duration::from_millis(turn.random.u64(1000..5000));
        connection.set_read_timeout(Some(span)).unwrap();
        self.primary().freeze();
        let answer = redis::cmd("PING").exec(&mut connection);
        self.primary().thaw();
        (answer.is_err_and(|error| error.is_timeout())).then(|| format!("silent for {span:?}"))
    }

    fn cut_connections(&self) -> Option<String> {
        let clients: String = ask(self.primary(), "CLIENT LIST TYPE normal");
        let cut: u32 = (clients.lines())
            .filter(|client| client.contains(" cmd=eval"))
            .filter_map(|client| client.strip_prefix("id=")?.split(' ').next())
            .map(|id| ask::<u32>(self.primary(), &format!("CLIENT KILL ID {id}")))
            .sum();
        (cut > 0).then(|| format!("{cut} workers' connections were closed"))
    }
}

impl Target for Stores {
    type Fault = Fault;
    const NAME: &str = "Redis";
    /// The first five each cost a rebuild of every key so far.
    const DECK: &[Fault] = &[
        Fault::Flush,
        Fault::Restart,
        Fault::Failover,
        Fault::KillAndFailover,
        Fault::CutReplicationAndFailover,
        Fault::Freeze,
        Fault::Freeze,
        Fault::CutConnections,
        Fault::CutConnections,
        Fault::CutConnections,
        Fault::CutConnections,
        Fault::CutConnections,
    ];
    const GAP_MS: Range<u64> = 2000..9000;

    fn inject(&mut self, fault: Fault, turn: &mut Turn) -> Option<String> {
        turn.await_some(|| self.is_settled().then_some(()))?;
        match fault {
            Fault::Flush => {
                let keys: u64 = ask(self.primary(), "DBSIZE");
                ask::<()>(self.primary(), "FLUSHALL ASYNC");
                (keys > 0).then(|| format!("{keys} keys were dropped"))
            }
            Fault::Restart => {
                let old_id = info(self.primary(), "run_id");
                ask::<()>(self.primary(), "SAVE");
                turn.pause(500..1500);
                self.servers[0].restart();
                let new_id = info(self.primary(), "run_id");
                (new_id != old_id).then(|| format!("run_id went from {old_id} to {new_id}"))
            }
            Fault::Failover => {
                let proof = self.fail_over();
                self.end_split(turn);
                Some(proof)
            }
            Fault::KillAndFailover => {
                let port = self.primary().port();
                self.servers[0].kill();
                let proof = self.fail_over();
                let killed = self.servers.iter_mut().find(|server| server.port() == port);
                killed.expect("it is one of ours").restart();
                self.end_split(turn);
                Some(proof)
            }
            Fault::CutReplicationAndFailover => {
                let lost_bytes = self.cut_replication(turn);
                let proof = self.fail_over();
                self.end_split(turn);
                (lost_bytes > 0).then(|| format!("{proof}, {lost_bytes} bytes or more behind"))
            }
            Fault::Freeze => self.freeze(turn),
            Fault::CutConnections => self.cut_connections(),
        }
    }
}

/// Tries again, since Sentinel closes a server's connections when it changes its role.
#[track_caller]
fn ask<T: FromRedisValue>(server: &Server, command: &str) -> T {
    let words = Vec::from_iter(command.split(' '));
    wait::for_some(command, || server.try_query(&words).ok())
}

fn info(server: &Server, field: &str) -> String {
    (ask::<InfoDict>(server, "INFO").get(field)).unwrap_or_default()
}
