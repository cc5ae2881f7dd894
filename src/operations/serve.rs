//! `payonce serve`: the HTTP front door.

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::ensure;
use tokio_util::sync::CancellationToken;

use crate::client::{Client, ClientError};
use crate::config::{Misconfigured, ServeSettings, Settings};
use crate::http_api::{Accounts, Capacity, Door, Lookup, Server};
use crate::kafka::Cluster;
use crate::listener::{acceptor, listen};
use crate::store::RedisStore;

const CONNECT_PAUSE: Duration = Duration::from_secs(1);

pub async fn serve(settings: &Settings, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    let mut stop = pin!(stop);
    let serve = &settings.serve;
    serve.check()?;
    let accounts = Accounts::new(&serve.tokens)?;
    let tls = (serve.tls_certificate.as_ref().zip(serve.tls_key.as_ref()))
        .map(|(certificate, key)| acceptor(certificate, key, false))
        .transpose()
        .map_err(|error| {
            Misconfigured(format!("serve.tls_certificate or serve.tls_key: {error}"))
        })?;
    let capacity = Capacity::secure(serve.max_waiting)?;
    let store = Rc::new(RedisStore::new(&settings.name, &settings.redis)?);
    let lookup = Lookup::new(Cluster::new(settings)?.logs_to_read()?, store);
    let client = tokio::select! {
        client = connect(settings) => client?,
        () = &mut stop => return Ok(()),
    };

    let listener = listen(serve.listen)?;
    let address = listener.local_addr()?;
    if tls.is_none() && !address.ip().is_loopback() {
        tracing::warn!(
            "tokens cross the network in the clear: set serve.tls_certificate, or end TLS in a proxy"
        );
    }
    let within_capacity = ServeSettings {
        max_waiting: capacity.waiting,
        ..serve.clone()
    };
    let mapping = settings.commands.clone();
    let server = Server {
        door: Door::new(within_capacity, mapping, accounts, client.clone(), lookup),
        tls,
        header_timeout: serve.header_timeout,
        most_connections: capacity.connections,
        closing: CancellationToken::new(),
    };
    tracing::info!(%address, "listening");
    let mut failure = None;
    let stop = async {
        tokio::select! {
            () = stop => {}
            cause = client.stopped() => failure = Some(cause),
        }
    };
    let is_drained = server.run(listener, stop, settings.shutdown_grace).await;
    failure.map_or(Ok(()), Err)?;
    ensure!(is_drained, "some connections outlasted shutdown_grace");
    Ok(())
}

/// Waits for a Kafka that is not there yet.
async fn connect(settings: &Settings) -> Result<Client, ClientError> {
    loop {
        match Client::connect(settings).await {
            Err(ClientError::Unavailable(cause)) => tracing::warn!(%cause, "waiting for Kafka"),
            result => return result,
        }
        tokio::time::sleep(CONNECT_PAUSE).await;
    }
}
