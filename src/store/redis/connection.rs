//! Reaching today's primary, or a Cluster.

use std::io;
use std::time::Duration;

use futures_util::future::select_ok;
use redis::aio::MultiplexedConnection as Server;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, ErrorKind, FromRedisValue,
    InfoDict, IntoConnectionInfo, RedisConnectionInfo as Login, RedisResult, ServerErrorKind,
};

use super::deployment::{Address, Deployment, Kind};
use super::script::Script;

const RESPONSE_TIMEOUT: Duration = Duration::from_secs(3);
/// For all the steps of connecting.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// Shorter, so that a Cluster is still reached when one of its nodes is silent.
const NODE_CONNECT_TIMEOUT: Duration = Duration::from_millis(1500);

pub enum Connection {
    Server(Server),
    Cluster(ClusterConnection),
}

impl Connection {
    pub async fn open(deployment: &Deployment) -> RedisResult<Self> {
        match &deployment.kind {
            Kind::Server => {
                let seed = &deployment.seeds[0];
                let mut server = deployment.connect(seed, &deployment.login).await?;
                if info(&mut server, "cluster", "cluster_enabled").await? == "1" {
                    deployment.connect_cluster().await
                } else {
                    Ok(Self::Server(server))
                }
            }
            Kind::Sentinel { master } => {
                let attempt = |sentinel| Box::pin(deployment.connect_through(sentinel, master));
                let attempts = deployment.seeds.iter().map(attempt);
                Ok(Self::Server(select_ok(attempts).await?.0))
            }
            Kind::Cluster => deployment.connect_cluster().await,
        }
    }

    pub async fn run<T: FromRedisValue>(&self, script: &Script, call: &Cmd) -> RedisResult<T> {
        within(RESPONSE_TIMEOUT, async {
            match self.send(call).await {
                Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                    self.send(&script.with_source(call)).await
                }
                answer => answer,
            }
        })
        .await
    }

    pub async fn run_plain<T: FromRedisValue>(&self, call: &Cmd) -> RedisResult<T> {
        within(RESPONSE_TIMEOUT, self.send(call)).await
    }

    async fn send<T: FromRedisValue>(&self, call: &Cmd) -> RedisResult<T> {
        match self {
            Self::Server(server) => call.query_async(&mut server.clone()).await,
            Self::Cluster(cluster) => call.query_async(&mut cluster.clone()).await,
        }
    }
}

pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = RedisResult<T>>,
) -> RedisResult<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
        let cause = format!("no answer within {} s", limit.as_secs());
        Err(io::Error::new(io::ErrorKind::TimedOut, cause).into())
    })
}

fn tcp_settings() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

async fn info(server: &mut Server, section: &str, field: &str) -> RedisResult<String> {
    let info: InfoDict = redis::cmd("INFO").arg(section).query_async(server).await?;
    Ok(info.get(field).unwrap_or_default())
}

impl Deployment {
    fn describe(&self, address: &Address, login: &Login) -> RedisResult<ConnectionInfo> {
        let (host, port) = address.clone();
        let address = if self.tls {
            ConnectionAddr::TcpTls {
                host,
                port,
                insecure: false,
                tls_params: None,
            }
        } else {
            ConnectionAddr::Tcp(host, port)
        };
        Ok(address
            .into_connection_info()?
            .set_redis_settings(login.clone())
            .set_tcp_settings(tcp_settings()))
    }

    async fn connect(&self, address: &Address, login: &Login) -> RedisResult<Server> {
        // Callers set the limits, through `within`.
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let server = self.describe(address, login)?;
        let client = match &self.authorities {
            Some(authorities) => Client::build_with_tls(server, authorities.clone()),
            None => Client::open(server),
        };
        client?
            .get_multiplexed_async_connection_with_config(&config)
            .await
    }

    async fn connect_through(&self, sentinel: &Address, master: &str) -> RedisResult<Server> {
        let ask = async |login: Login| -> RedisResult<Option<Address>> {
            redis::cmd("SENTINEL")
                .arg("GET-MASTER-ADDR-BY-NAME")
                .arg(master)
                .query_async(&mut self.connect(sentinel, &login).await?)
                .await
        };
        // Sentinels often have no password though their servers do, and then they refuse one.
        let address = match ask(Login::default()).await {
            Err(error) if error.code() == Some("NOAUTH") => ask(self.login.clone().set_db(0)).await,
            answer => answer,
        };
        let cause = "Sentinel knows no master of that name";
        let unknown = (ErrorKind::MasterNameNotFoundBySentinel, cause);
        let mut server = self.connect(&address?.ok_or(unknown)?, &self.login).await?;
        if info(&mut server, "replication", "role").await? == "master" {
            Ok(server)
        } else {
            Err(io::Error::other("the server that Sentinel names is a replica").into())
        }
    }

    async fn connect_cluster(&self) -> RedisResult<Connection> {
        let describe = |seed| self.describe(seed, &self.login);
        let seeds = self.seeds.iter().map(describe);
        let seeds = seeds.collect::<RedisResult<Vec<_>>>()?;
        let mut builder = ClusterClient::builder(seeds);
        if let Some(authorities) = &self.authorities {
            builder = builder.certs(authorities.clone());
        }
        // Enough retries to follow a redirection. The caller does the waiting.
        let client = builder
            .tcp_settings(tcp_settings())
            .connection_timeout(NODE_CONNECT_TIMEOUT)
            .response_timeout(RESPONSE_TIMEOUT)
            .retries(3)
            .min_retry_wait(10)
            .max_retry_wait(100)
            .build()?;
        Ok(Connection::Cluster(client.get_async_connection().await?))
    }
}
