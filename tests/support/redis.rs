//! Private Redis servers, Sentinels and Clusters on loopback. Each stops when it is dropped.

// Each test binary uses its own part of this.
#![allow(dead_code)]

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use ::redis::{Client, FromRedisValue, InfoDict, RedisResult, ToRedisArgs};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub enum Flavor {
    /// The `redis-server` on the path: 7.0 on Debian 12.
    System,
    Redis8,
    Valkey,
}

/// Where `tests/servers/install.sh` puts what it fetches.
pub fn cache() -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME")
        .filter(|path| !path.is_empty())
        .map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    cache.join("payonce")
}

impl Flavor {
    fn program(self) -> PathBuf {
        match self {
            Self::System => "redis-server".into(),
            Self::Redis8 => cache().join("redis-8/bin/redis-server"),
            Self::Valkey => cache().join("valkey/bin/valkey-server"),
        }
    }
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// Below the ports that the system hands out, so that none is taken while its server restarts.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..10_000).into());
    loop {
        let port = 20_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 10_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

/// One process. It saves nothing unless it is told to `SAVE`.
pub struct Server {
    flavor: Flavor,
    port: u16,
    is_sentinel: bool,
    directory: TempDir,
    process: Option<Child>,
}

impl Server {
    pub fn start(flavor: Flavor) -> Self {
        Self::start_with(flavor, "")
    }

    /// `settings` are lines of `redis.conf`.
    pub fn start_with(flavor: Flavor, settings: &str) -> Self {
        let common = "save \"\"\nrepl-diskless-sync-delay 0\nrepl-diskless-load swapdb";
        Self::launch(flavor, &format!("{common}\n{settings}"), false)
    }

    fn launch(flavor: Flavor, settings: &str, is_sentinel: bool) -> Self {
        let (port, directory) = (free_port(), TempDir::new().unwrap());
        let settings = format!("bind 127.0.0.1\nport {port}\n{settings}\n");
        fs::write(directory.path().join("redis.conf"), settings).unwrap();
        let mut server = Self {
            flavor,
            port,
            is_sentinel,
            directory,
            process: None,
        };
        server.restart();
        server
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn address(&self) -> SocketAddr {
        ([127, 0, 0, 1], self.port).into()
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    pub fn try_query<T: FromRedisValue>(&self, words: impl ToRedisArgs) -> RedisResult<T> {
        let mut connection = Client::open(self.url())?.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        ::redis::Cmd::new().arg(words).query(&mut connection)
    }

    /// Runs a command, written as words with spaces between them.
    pub fn query<T: FromRedisValue>(&self, command: &str) -> T {
        self.try_query(Vec::from_iter(command.split(' ')))
            .unwrap_or_else(|error| panic!("{command} on port {}: {error}", self.port))
    }

    pub fn run(&self, command: &str) {
        self.query(command)
    }

    /// A field of `INFO`, or an empty string.
    pub fn info(&self, field: &str) -> String {
        self.query::<InfoDict>("INFO")
            .get(field)
            .unwrap_or_default()
    }

    /// As by `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Kills it if it runs, and starts it on the same port, from its last `SAVE` if there was one.
    pub fn restart(&mut self) {
        self.kill();
        let (program, log) = (self.flavor.program(), self.directory.path().join("log"));
        let output = File::create(&log).unwrap();
        let process = Command::new(&program)
            .arg(self.directory.path().join("redis.conf"))
            .args(self.is_sentinel.then_some("--sentinel"))
            .current_dir(self.directory.path())
            .stderr(output.try_clone().unwrap())
            .stdout(output)
            .spawn()
            .unwrap_or_else(|error| {
                panic!(
                    "{}: {error}; `make test-all` installs it",
                    program.display()
                )
            });
        let process = self.process.insert(process);
        // Its own log, as an answer on the port could come from another process.
        let ready = if self.is_sentinel {
            "+monitor"
        } else {
            "Ready to accept"
        };
        wait_until("the server is ready", || {
            let exited = process.try_wait().unwrap().is_some();
            let log = fs::read_to_string(&log).unwrap();
            assert!(!exited, "the server exited:\n{log}");
            log.contains(ready)
        });
    }

    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::SIGCONT);
    }

    fn signal(&self, signal: Signal) {
        let process = self.process.as_ref().expect("the server runs");
        kill(Pid::from_raw(process.id().cast_signed()), signal).unwrap();
    }

    /// A new server that follows this one. The first replica changes a primary's `master_replid`.
    pub fn start_replica(&self) -> Self {
        let replica = Self::start(self.flavor);
        replica.follow(self);
        replica
    }

    /// Becomes a replica, and waits until it has the primary's data.
    pub fn follow(&self, primary: &Self) {
        self.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
        self.catch_up_with(primary);
    }

    pub fn catch_up_with(&self, primary: &Self) {
        wait_until("the replica is linked", || {
            self.info("master_link_status") == "up"
        });
        let offset = |server: &Self| server.info("master_repl_offset").parse::<u64>().unwrap();
        let goal = offset(primary);
        wait_until("the replica has caught up", || offset(self) >= goal);
    }

    pub fn promote(&self) {
        self.run("REPLICAOF NO ONE");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

fn host_list(servers: &[Server]) -> String {
    Vec::from_iter(servers.iter().map(|server| server.address().to_string())).join(",")
}

/// A primary, its replica and three Sentinels, which fail over only when they are told to.
pub struct Sentinel {
    pub sentinels: Vec<Server>,
    pub primary: Server,
    pub replica: Server,
}

impl Sentinel {
    pub fn start(flavor: Flavor) -> Self {
        let primary = Server::start(flavor);
        let replica = primary.start_replica();
        let settings = format!("sentinel monitor main 127.0.0.1 {} 2", primary.port);
        let sentinels = (0..3)
            .map(|_| Server::launch(flavor, &settings, true))
            .collect();
        Self {
            sentinels,
            primary,
            replica,
        }
    }

    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/main", host_list(&self.sentinels))
    }

    /// Has Sentinel promote the replica, whether or not the primary runs. The two fields swap.
    pub fn failover(&mut self) {
        let has_moved = |sentinel: &Server| {
            let (_, port): (String, u16) = sentinel.query("SENTINEL GET-MASTER-ADDR-BY-NAME main");
            port == self.replica.port
        };
        let leader = &self.sentinels[0];
        // It refuses until it has found the replica, and while a failover is under way.
        wait_until("Sentinel has failed over", || {
            has_moved(leader)
                || leader
                    .try_query::<()>(&["SENTINEL", "FAILOVER", "main"])
                    .is_ok()
        });
        wait_until("all Sentinels agree", || {
            self.sentinels.iter().all(has_moved)
        });
        std::mem::swap(&mut self.primary, &mut self.replica);
    }
}

/// Three primaries, each with a third of the hash slots.
pub struct Cluster {
    pub primaries: Vec<Server>,
    /// Of the first primary, after [`add_replica`](Self::add_replica).
    pub replica: Option<Server>,
}

impl Cluster {
    pub fn start(flavor: Flavor) -> Self {
        let mut primaries = Vec::new();
        for (index, slots) in ["0 5460", "5461 10922", "10923 16383"].iter().enumerate() {
            let (node, bus_port) = Self::start_node(flavor);
            node.run(&format!("CLUSTER ADDSLOTSRANGE {slots}"));
            node.run(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
            Self::introduce(&node, bus_port, &primaries);
            primaries.push(node);
        }
        for node in &primaries {
            Self::await_health(node);
        }
        Self {
            primaries,
            replica: None,
        }
    }

    fn start_node(flavor: Flavor) -> (Server, u16) {
        let bus_port = free_port();
        let settings = format!("cluster-enabled yes\ncluster-port {bus_port}");
        (Server::start_with(flavor, &settings), bus_port)
    }

    fn introduce(node: &Server, bus_port: u16, others: &[Server]) {
        for other in others {
            other.run(&format!("CLUSTER MEET 127.0.0.1 {} {bus_port}", node.port));
        }
    }

    fn await_health(node: &Server) {
        wait_until("the Cluster is up", || {
            node.query::<String>("CLUSTER INFO")
                .contains("cluster_state:ok")
        });
    }

    pub fn url(&self) -> String {
        format!("redis+cluster://{}", host_list(&self.primaries))
    }

    pub fn add_replica(&mut self) {
        let primary = &self.primaries[0];
        let (replica, bus_port) = Self::start_node(primary.flavor);
        Self::introduce(&replica, bus_port, &self.primaries);
        Self::await_health(&replica);
        replica.run(&format!(
            "CLUSTER REPLICATE {}",
            primary.query::<String>("CLUSTER MYID")
        ));
        replica.catch_up_with(primary);
        self.replica = Some(replica);
    }

    /// The replica takes over from the first primary, whether or not that runs. The two swap places.
    pub fn failover(&mut self) {
        let replica = self.replica.as_mut().expect("a replica was added");
        replica.run("CLUSTER FAILOVER TAKEOVER");
        let address = format!(":{}@", replica.port);
        for node in &self.primaries[1..] {
            wait_until("the Cluster knows of the takeover", || {
                let nodes: String = node.query("CLUSTER NODES");
                nodes
                    .lines()
                    .any(|line| line.contains(&address) && line.ends_with(" 0-5460"))
            });
        }
        Self::await_health(replica);
        std::mem::swap(&mut self.primaries[0], replica);
    }
}
