//! Reaching today's primary, or a Cluster.

use std::io;
use std::time::Duration;

use futures_util::future::select_ok;
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, ErrorKind, FromRedisValue,
    InfoDict, IntoConnectionInfo, RedisConnectionInfo, RedisResult, ServerErrorKind,
};

use super::deployment::{Address, Deployment, Kind};
use super::script::Script;

const RESPONSE_TIMEOUT: Duration = Duration::from_secs(3);
/// For all the steps of connecting.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// Shorter, so that a Cluster is still reached when one of its nodes is silent.
const NODE_CONNECT_TIMEOUT: Duration = Duration::from_millis(1500);

pub enum Connection {
    Server(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl Connection {
    pub async fn open(deployment: &Deployment) -> RedisResult<Self> {
        match &deployment.kind {
            Kind::Server => {
                let mut server =
                    connect(deployment, &deployment.seeds[0], &deployment.login).await?;
                if reports(&mut server, "cluster", "cluster_enabled", "1").await? {
                    connect_cluster(deployment).await
                } else {
                    Ok(Self::Server(server))
                }
            }
            Kind::Sentinel { master } => {
                let attempts = deployment
                    .seeds
                    .iter()
                    .map(|sentinel| Box::pin(connect_through(deployment, sentinel, master)));
                Ok(Self::Server(select_ok(attempts).await?.0))
            }
            Kind::Cluster => connect_cluster(deployment).await,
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

fn describe(
    deployment: &Deployment,
    address: &Address,
    login: &RedisConnectionInfo,
) -> RedisResult<ConnectionInfo> {
    let (host, port) = address.clone();
    let address = if deployment.tls {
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

async fn connect(
    deployment: &Deployment,
    address: &Address,
    login: &RedisConnectionInfo,
) -> RedisResult<MultiplexedConnection> {
    // Callers set the limits, through `within`.
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(None)
        .set_response_timeout(None);
    let server = describe(deployment, address, login)?;
    let client = match &deployment.authorities {
        Some(authorities) => Client::build_with_tls(server, authorities.clone()),
        None => Client::open(server),
    };
    client?
        .get_multiplexed_async_connection_with_config(&config)
        .await
}

async fn reports(
    server: &mut MultiplexedConnection,
    section: &str,
    field: &str,
    value: &str,
) -> RedisResult<bool> {
    let info: InfoDict = redis::cmd("INFO").arg(section).query_async(server).await?;
    Ok(info.get::<String>(field).as_deref() == Some(value))
}

async fn connect_through(
    deployment: &Deployment,
    sentinel: &Address,
    master: &str,
) -> RedisResult<MultiplexedConnection> {
    let ask = async |login: RedisConnectionInfo| -> RedisResult<Option<Address>> {
        redis::cmd("SENTINEL")
            .arg("GET-MASTER-ADDR-BY-NAME")
            .arg(master)
            .query_async(&mut connect(deployment, sentinel, &login).await?)
            .await
    };
    // Sentinels often have no password though their servers do, and then they refuse one.
    let address = match ask(RedisConnectionInfo::default()).await {
        Err(error) if error.code() == Some("NOAUTH") => {
            ask(deployment.login.clone().set_db(0)).await
        }
        answer => answer,
    };
    let unknown = (
        ErrorKind::MasterNameNotFoundBySentinel,
        "Sentinel knows no master of that name",
    );
    let mut server = connect(deployment, &address?.ok_or(unknown)?, &deployment.login).await?;
    if reports(&mut server, "replication", "role", "master").await? {
        Ok(server)
    } else {
        Err(io::Error::other("the server that Sentinel names is a replica").into())
    }
}

async fn connect_cluster(deployment: &Deployment) -> RedisResult<Connection> {
    let seeds = deployment
        .seeds
        .iter()
        .map(|seed| describe(deployment, seed, &deployment.login))
        .collect::<RedisResult<Vec<_>>>()?;
    let mut builder = ClusterClient::builder(seeds);
    if let Some(authorities) = &deployment.authorities {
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
