//! Accepts a bounded number of connections, speaks HTTP/1.1 on each, and drains them.

use std::cell::Cell;
use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::spawn_local;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::answer::{PROBLEM_JSON, Problem};
use super::door::Door;
use crate::listener::accept;

/// Beyond the waiting requests, so that there is room to answer 429.
const SPARE_CONNECTIONS: usize = 2048;
/// For Kafka, Redis and the runtime.
const RESERVED_FILES: usize = 128;
const MOST_HEAD_BYTES: usize = 16 << 10;
const LINGER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Capacity {
    pub waiting: usize,
    pub connections: usize,
}

impl Capacity {
    /// Raises the process's limit on open files, and takes fewer requests if that is not enough.
    pub fn secure(max_waiting: usize) -> io::Result<Self> {
        let wanted = max_waiting + SPARE_CONNECTIONS;
        let files = rlimit::increase_nofile_limit((wanted + RESERVED_FILES) as u64)? as usize;
        let connections = files.saturating_sub(RESERVED_FILES).clamp(2, wanted);
        let waiting = max_waiting.min(connections - connections.div_ceil(16));
        if waiting < max_waiting {
            tracing::warn!(
                "only {waiting} requests can wait, not serve.max_waiting, as the limit on open files is {files}"
            );
        }
        Ok(Self {
            waiting,
            connections,
        })
    }
}

pub struct Server {
    pub door: Door,
    pub tls: Option<TlsAcceptor>,
    pub header_timeout: Duration,
    pub most_connections: usize,
    pub closing: CancellationToken,
}

impl Server {
    /// Returns whether every connection ended within `grace` of the stop.
    pub async fn run(
        self,
        listener: TcpListener,
        stop: impl Future<Output = ()>,
        grace: Duration,
    ) -> bool {
        let server = Rc::new(self);
        let places = Arc::new(Semaphore::new(server.most_connections));
        let accepting = async {
            while let Ok(place) = places.clone().acquire_owned().await {
                let (server, stream) = (server.clone(), accept(&listener).await);
                spawn_local(async move {
                    if let Err(error) = server.attend(stream).await {
                        tracing::debug!("a connection failed: {error}");
                    }
                    drop(place);
                });
            }
        };
        tokio::select! {
            () = accepting => {}
            () = stop => {}
        }
        drop(listener);
        tracing::info!("draining");
        server.closing.cancel();
        let all_places = server.most_connections as u32;
        let drained = || timeout(grace / 2, places.acquire_many(all_places));
        if drained().await.is_ok() {
            return true;
        }
        server.door.end_waits();
        drained().await.is_ok()
    }

    async fn attend(&self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        // Or a caller that never reads its answers would keep its connection for ever.
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(self.header_timeout))?;
        let Some(tls) = &self.tls else {
            return self.converse(stream).await;
        };
        // Boxed, so that a plain connection does not carry room for TLS.
        Box::pin(async {
            let handshake = timeout(self.header_timeout, tls.accept(stream));
            match self.closing.run_until_cancelled(handshake).await {
                Some(stream) => self.converse(stream??).await,
                None => Ok(()),
            }
        })
        .await
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let is_unused = Cell::new(true);
        let service = service_fn(|request| {
            is_unused.set(false);
            async { Ok::<_, Infallible>(self.door.respond(request).await) }
        });
        let mut connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.header_timeout)
            .max_buf_size(MOST_HEAD_BYTES)
            .auto_date_header(false)
            .title_case_headers(true)
            .serve_connection(TokioIo::new(stream), service);
        let ended = match self.closing.run_until_cancelled(&mut connection).await {
            Some(ended) => ended,
            None => {
                Pin::new(&mut connection).graceful_shutdown();
                (&mut connection).await
            }
        };
        let parts = connection.into_parts();
        // A connection that was only kept alive ends in silence, or its next request would read the 408.
        let is_late = ended.as_ref().is_err_and(hyper::Error::is_timeout)
            && (is_unused.get() || !parts.read_buf.is_empty());
        let _gone_already = timeout(LINGER, part(parts.io.into_inner(), is_late)).await;
        ended.map_err(io::Error::other)
    }
}

/// Reads on for a moment: closing with a body unread resets the connection, and loses our answer.
async fn part(mut stream: impl AsyncRead + AsyncWrite + Unpin, is_late: bool) -> io::Result<u64> {
    if is_late {
        // hyper has no way to answer a request whose head it never got.
        let body = Problem::TooSlow.body();
        let head = format!(
            "HTTP/1.1 408 Request Timeout\r\nContent-Type: {PROBLEM_JSON}\r\n\
             Content-Length: {}\r\nConnection: close\r\n\r\n",
            body.len()
        );
        stream.write_all(&[head.as_bytes(), &body].concat()).await?;
    }
    stream.shutdown().await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}
