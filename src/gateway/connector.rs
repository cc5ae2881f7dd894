//! Opens a connection: TCP, TLS, and the choice of HTTP version.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::Full;
use hyper::client::conn::http2;
use hyper_util::rt::tokio::{TokioIo, TokioLocalExecutor};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::task::spawn_local;
use tokio::time::Instant;
use tokio_rustls::TlsConnector;
use url::{Host, Url};

use super::http1::{Http1, Stream};
use crate::config::{GatewaySettings, Misconfigured};

pub(super) enum Connection {
    Http1(Box<Http1>),
    /// Each call in flight holds a clone.
    Http2(Rc<Shared>),
}

pub(super) struct Shared {
    pub sender: RefCell<http2::SendRequest<Full<Bytes>>>,
    /// The peer may change it at any time.
    pub stream_limit: Box<dyn Fn() -> usize>,
    pub last_used: Cell<Instant>,
}

pub(super) struct Connector {
    host: String,
    port: u16,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    insists_on_http2: bool,
}

impl Connector {
    pub fn new(url: &Url, settings: &GatewaySettings) -> Result<Self, Misconfigured> {
        let host = match url.host().expect("an HTTP URL has a host") {
            Host::Ipv6(address) => address.to_string(),
            host => host.to_string(),
        };
        let tls = (url.scheme() == "https").then(|| {
            let name = ServerName::try_from(host.clone())
                .map_err(|error| Misconfigured(format!("the host in a gateway's URL: {error}")))?;
            Ok((tls_connector(settings)?, name))
        });
        Ok(Self {
            tls: tls.transpose()?,
            host,
            port: url.port_or_known_default().expect("HTTP has default ports"),
            insists_on_http2: settings.http2,
        })
    }

    pub fn may_speak_http2(&self) -> bool {
        self.insists_on_http2 || self.tls.is_some()
    }

    pub async fn connect(&self) -> io::Result<Connection> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        let Some((tls, name)) = &self.tls else {
            return handshake(stream, self.insists_on_http2).await;
        };
        let stream = tls.connect(name.clone(), stream).await?;
        let agreed_on_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        handshake(stream, self.insists_on_http2 || agreed_on_http2).await
    }
}

async fn handshake(stream: impl Stream, is_http2: bool) -> io::Result<Connection> {
    if !is_http2 {
        return Ok(Connection::Http1(Http1::new(stream)));
    }
    let (sender, driver) = http2::Builder::new(TokioLocalExecutor::new())
        .initial_max_send_streams(0)
        .handshake(TokioIo::new(stream))
        .await
        .map_err(io::Error::other)?;
    let driver = Rc::new(RefCell::new(driver));
    let watched = Rc::downgrade(&driver);
    let drive = poll_fn(move |context| driver.borrow_mut().poll_unpin(context));
    spawn_local(drive);
    let stream_limit = move || {
        let driver = watched.upgrade();
        driver.map_or(0, |driver| driver.borrow().current_max_send_streams())
    };
    // The limit is 0 until the peer's settings arrive, and hyper gives no signal when they do.
    while stream_limit() == 0 {
        if sender.is_closed() {
            return Err(io::Error::other("it hung up instead of speaking HTTP/2"));
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(Connection::Http2(Rc::new(Shared {
        sender: RefCell::new(sender),
        stream_limit: Box::new(stream_limit),
        last_used: Cell::new(Instant::now()),
    })))
}

fn tls_connector(settings: &GatewaySettings) -> Result<TlsConnector, Misconfigured> {
    let (certificates, if_none) = match &settings.ca_file {
        Some(file) => (
            CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect)
                .map_err(|error| Misconfigured(format!("gateway.ca_file: {error}")))?,
            "gateway.ca_file holds no PEM certificate",
        ),
        None => (
            rustls_native_certs::load_native_certs().certs,
            "this system has no certificate authorities: install them, or set gateway.ca_file",
        ),
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() {
        return Err(Misconfigured(if_none.into()));
    }
    let builder = ClientConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()
        .expect("ring has TLS 1.2 and 1.3")
        .with_root_certificates(roots);
    let mut config = match &settings.client_certificate_file {
        None => builder.with_no_client_auth(),
        Some(file) => {
            // A PEM error can quote a line of the key.
            let chain: Vec<_> = CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect)
                .unwrap_or_default();
            let wrong = |why: &str| Misconfigured(format!("gateway.client_{why}"));
            if chain.is_empty() {
                let why = "certificate_file cannot be read, or holds no PEM certificate";
                return Err(wrong(why));
            }
            let key_file = settings.client_key_file.as_ref().unwrap_or(file);
            let key = PrivateKeyDer::from_pem_file(key_file)
                .map_err(|_| wrong("key_file cannot be read, or holds no unencrypted PEM key"))?;
            (builder.with_client_auth_cert(chain, key)).map_err(|error| {
                wrong(&format!("key_file does not fit the certificate: {error}"))
            })?
        }
    };
    config.alpn_protocols.push(b"h2".into());
    if !settings.http2 {
        config.alpn_protocols.push(b"http/1.1".into());
    }
    Ok(Arc::new(config).into())
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is the one provider we build"
)]
pub fn cryptography() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
