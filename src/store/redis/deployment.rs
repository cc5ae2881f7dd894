//! What the `redis` settings say.

use std::path::Path;

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use redis::{RedisConnectionInfo, TlsCertificates};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use url::Url;

use crate::config::{Misconfigured, RedisSettings};

pub struct Deployment {
    pub kind: Kind,
    /// Never empty.
    pub seeds: Vec<Address>,
    pub tls: bool,
    /// In place of the system's authorities.
    pub authorities: Option<TlsCertificates>,
    /// The user, the password and the database.
    pub login: RedisConnectionInfo,
}

#[derive(PartialEq, Eq)]
pub enum Kind {
    /// One server, which may turn out to be part of a Cluster.
    Server,
    Sentinel {
        master: String,
    },
    Cluster,
}

pub type Address = (String, u16);

/// Quotes nothing of the URL, since any part of a mistyped one may be the password.
fn wrong(cause: &str) -> Misconfigured {
    Misconfigured(format!("redis.url {cause}"))
}

fn require(holds: bool, cause: &str) -> Result<(), Misconfigured> {
    holds.then_some(()).ok_or_else(|| wrong(cause))
}

impl Deployment {
    /// By hand as far as the hosts, because a list of them is not a URL's syntax.
    pub fn parse(settings: &RedisSettings) -> Result<Self, Misconfigured> {
        let (scheme, rest) = settings.url.trim().split_once("://").unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        let (transport, variant) = scheme.split_once('+').unwrap_or((&scheme, ""));
        require(
            matches!(transport, "redis" | "rediss")
                && matches!(variant, "" | "cluster" | "sentinel"),
            "must start with redis://, redis+sentinel:// or redis+cluster:// (rediss for TLS)",
        )?;
        let tls = transport == "rediss";
        let default_port = if variant == "sentinel" { 26379 } else { 6379 };
        let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        require(!rest.contains(['?', '#']), "takes no options after ? or #")?;
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let seeds = hosts
            .split(',')
            .map(|host| parse_address(host.trim(), default_port))
            .collect::<Option<Vec<_>>>()
            .ok_or_else(|| wrong("has a host or a port that cannot be read; write host:port"))?;

        let mut path = path.split('/').filter(|part| !part.is_empty());
        let kind = match variant {
            "sentinel" => {
                let unnamed = "must name the master, as in redis+sentinel://host:26379/mymaster";
                let master = decode(path.next().ok_or_else(|| wrong(unnamed))?)?;
                Kind::Sentinel { master }
            }
            "cluster" => Kind::Cluster,
            _ if seeds.len() == 1 => Kind::Server,
            _ => {
                let cause = "has several hosts, so it needs redis+sentinel:// or redis+cluster://";
                return Err(wrong(cause));
            }
        };
        let database = path.next().map_or(Some(0), |part| part.parse::<u32>().ok());
        let database = (database.filter(|_| path.next().is_none()))
            .ok_or_else(|| wrong("may only end in the number of a database, such as /0"))?;
        require(
            kind != Kind::Cluster || database == 0,
            "names a database, but a Cluster is used with database 0 only",
        )?;

        let mut login = RedisConnectionInfo::default().set_db(database.into());
        let (user, password) = match (credentials.split_once(':'), &settings.password) {
            (Some(both), _) => both,
            (None, Some(_)) => (credentials, ""),
            // As for redis-cli, a lone word is the password.
            (None, None) => ("", credentials),
        };
        if let Some(secret) = &settings.password {
            let twice = "holds a password, and so does redis.password; keep one";
            require(password.is_empty(), twice)?;
            login = login.set_password(secret.reveal("redis.password")?);
        } else if !credentials.is_empty() {
            login = login.set_password(decode(password)?);
        }
        if !user.is_empty() {
            login = login.set_username(decode(user)?);
        }
        if settings.ca_file.is_some() && !tls {
            return Err(wrong("must start with rediss, since redis.ca_file is set"));
        }
        Ok(Self {
            authorities: (settings.ca_file.as_deref().map(read_authorities)).transpose()?,
            kind,
            seeds,
            tls,
            login,
        })
    }

    /// Workers compare this with the epoch's, so it leaves out all that two URLs of one deployment may
    /// differ in: credentials, TLS, the order of the hosts, and whether a Cluster is declared as one.
    pub fn name(&self) -> String {
        let hosts = self.seeds.iter().map(|(host, port)| match host.as_str() {
            "localhost" | "::1" => format!("127.0.0.1:{port}"),
            _ if host.contains(':') => format!("[{host}]:{port}"),
            _ => format!("{host}:{port}"),
        });
        let hosts = hosts.sorted().dedup().join(",");
        let place = match &self.kind {
            Kind::Sentinel { master } => format!("redis+sentinel://{hosts}/{master}"),
            Kind::Server | Kind::Cluster => format!("redis://{hosts}"),
        };
        match self.login.db() {
            0 => place,
            database => format!("{place}/{database}"),
        }
    }
}

fn read_authorities(file: &Path) -> Result<TlsCertificates, Misconfigured> {
    let pem =
        std::fs::read(file).map_err(|error| Misconfigured(format!("redis.ca_file: {error}")))?;
    CertificateDer::from_pem_slice(&pem)
        .map_err(|_| Misconfigured("redis.ca_file holds no PEM certificate".into()))?;
    Ok(TlsCertificates {
        client_tls: None,
        root_cert: Some(pem),
    })
}

fn parse_address(text: &str, default_port: u16) -> Option<Address> {
    let url = Url::parse(&format!("redis://{text}")).ok()?;
    let host = url.host_str()?.to_ascii_lowercase();
    let host = host.trim_matches(['[', ']']);
    // Messages show the host, so `host;password=...` must not pass for one.
    let is_in_host = |it: char| it.is_ascii_alphanumeric() || ".-_:".contains(it);
    (host.chars().all(is_in_host)).then(|| (host.into(), url.port().unwrap_or(default_port)))
}

fn decode(text: &str) -> Result<String, Misconfigured> {
    let decoded = percent_decode_str(text).decode_utf8().map(String::from);
    decoded.map_err(|_| wrong("has a % escape that is not UTF-8; write a % itself as %25"))
}
