//! The sandbox's HTTP: both versions on one port, TLS, and the ways to end an answer badly.

use std::cell::Cell;
use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Method, Request, Response};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::Notify;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;

use super::behaviour::Ending;
use super::payments::{Dialect, Payments};
use super::{Behaviour, Options, stripe};
use crate::gateway::LocalExecutor;
use crate::listener::{accept, acceptor, listen};

pub(super) const PAYMENTS_PATH: &str = "/payments";
const HEALTH_PATH: &str = "/health";
const LARGEST_REQUEST_BYTES: usize = 16 << 20;

pub(super) struct Server {
    listener: TcpListener,
    runtime: Runtime,
    site: Site,
}

struct Site {
    payments: Arc<Payments>,
    tls: Option<TlsAcceptor>,
    idle_timeout: Option<Duration>,
    max_streams: u32,
}

impl Server {
    pub fn bind(options: &Options, payments: Arc<Payments>) -> io::Result<Self> {
        let tls = options.tls.as_ref();
        let tls = tls.map(|tls| acceptor(&tls.certificate, &tls.key, tls.offers_http2));
        let site = Site {
            payments,
            tls: tls.transpose()?,
            idle_timeout: options.idle_timeout,
            max_streams: options.max_streams,
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listener = {
            let _entered = runtime.enter();
            listen(options.listen)
        };
        match listener {
            Ok(listener) => Ok(Self {
                listener,
                runtime,
                site,
            }),
            Err(error) => {
                // A plain drop panics if the caller is itself asynchronous.
                runtime.shutdown_background();
                Err(error)
            }
        }
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    pub fn run_until(self, stopped: impl Future<Output = ()>) {
        let site = Rc::new(self.site);
        let accept = async {
            loop {
                spawn_local(site.clone().attend(accept(&self.listener).await));
            }
        };
        LocalSet::new().block_on(&self.runtime, async {
            tokio::select! {
                () = stopped => {}
                () = accept => {}
            }
        });
        site.payments.flush();
    }
}

/// What the calls on one connection share.
struct Link {
    payments: Arc<Payments>,
    reset: Notify,
    /// Each unanswered call holds a clone.
    last_answer: Rc<Cell<Instant>>,
}

impl Site {
    async fn attend(self: Rc<Self>, mut stream: TcpStream) {
        self.payments.state().connections += 1;
        let link = Rc::new(Link {
            payments: self.payments.clone(),
            reset: Notify::new(),
            last_answer: Rc::new(Cell::new(Instant::now())),
        });
        tokio::select! {
            biased;
            served = self.negotiate(&mut stream, &link) => {
                if let Err(error) = served {
                    tracing::debug!("a connection to the sandbox failed: {error}");
                }
            }
            () = link.reset.notified() => drop(stream.set_zero_linger()),
            () = link.idle_for(self.idle_timeout) => {}
        }
    }

    async fn negotiate(&self, stream: &mut TcpStream, link: &Rc<Link>) -> io::Result<()> {
        stream.set_nodelay(true)?;
        if let Some(tls) = &self.tls {
            let stream = tls.accept(stream).await?;
            let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
            return self.serve(stream, is_http2, link).await;
        }
        let mut start = [0; 3];
        stream.peek(&mut start).await?;
        self.serve(stream, &start == b"PRI", link).await
    }

    async fn serve(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        is_http2: bool,
        link: &Rc<Link>,
    ) -> io::Result<()> {
        let (stream, link) = (TokioIo::new(stream), link.clone());
        let service = hyper::service::service_fn(move |request| link.clone().respond(request));
        let served = if is_http2 {
            let mut builder = http2::Builder::new(LocalExecutor);
            builder.max_concurrent_streams(self.max_streams);
            builder.serve_connection(stream, service).await
        } else {
            let builder = http1::Builder::new();
            builder.serve_connection(stream, service).await
        };
        served.map_err(io::Error::other)
    }
}

impl Link {
    async fn idle_for(&self, timeout: Option<Duration>) {
        let Some(timeout) = timeout else {
            return pending().await;
        };
        while self.last_answer.get().elapsed() < timeout {
            tokio::time::sleep_until(self.last_answer.get() + timeout).await;
            if Rc::strong_count(&self.last_answer) > 1 {
                self.last_answer.set(Instant::now());
            }
        }
    }

    fn respond(
        self: Rc<Self>,
        request: Request<Incoming>,
    ) -> impl Future<Output = Result<Response<AnswerBody>, Infallible>> {
        // A task of its own, as hyper drops this future when the caller hangs up.
        let routed = spawn_local(route(self.payments.clone(), request));
        let last_answer = self.last_answer.clone();
        async move {
            let behaviour = routed.await.unwrap_or_else(|_| Behaviour::refuse(500));
            if behaviour.ending == Ending::Reset {
                self.reset.notify_one();
            }
            if matches!(behaviour.ending, Ending::Reset | Ending::Silence) {
                return pending().await;
            }
            last_answer.set(Instant::now());
            Ok(response(behaviour))
        }
    }
}

async fn route(payments: Arc<Payments>, request: Request<Incoming>) -> Behaviour {
    let (head, body) = request.into_parts();
    match (head.method, head.uri.path()) {
        (Method::POST, path @ (PAYMENTS_PATH | stripe::PATH)) => {
            let dialect = match path {
                PAYMENTS_PATH => Dialect::Plain,
                _ => Dialect::Stripe,
            };
            let key = head.headers.get("idempotency-key");
            let key = key.and_then(|key| key.to_str().ok()).unwrap_or_default();
            match Limited::new(body, LARGEST_REQUEST_BYTES).collect().await {
                Ok(body) => payments.post(dialect, key.into(), body.to_bytes()).await,
                Err(_) => Behaviour::refuse(400),
            }
        }
        (Method::OPTIONS, PAYMENTS_PATH) => Behaviour::refuse(405),
        (Method::GET, HEALTH_PATH) if payments.state().healthy => Behaviour::default(),
        (Method::GET, HEALTH_PATH) => Behaviour::refuse(503),
        (Method::GET, path) => match path.rsplit_once('/') {
            Some((PAYMENTS_PATH, key)) => payments.look_up(key),
            _ => Behaviour::refuse(404),
        },
        _ => Behaviour::refuse(404),
    }
}

fn response(behaviour: Behaviour) -> Response<AnswerBody> {
    let mut body = behaviour.body.unwrap_or(Bytes::from_static(b"{}"));
    let content_type = HeaderValue::from_static(match body.first() {
        Some(b'<') => "text/html",
        _ => "application/json",
    });
    let mut response = Response::builder()
        .status(behaviour.status)
        .header(CONTENT_TYPE, content_type)
        .header(CONTENT_LENGTH, body.len());
    if let Some(delay) = behaviour.retry_after {
        response = response.header(RETRY_AFTER, delay.as_secs());
    }
    let stalls = behaviour.ending == Ending::HalfBody;
    if stalls {
        body.truncate(body.len() / 2);
    }
    let data = Some(body);
    let response = response.body(AnswerBody { data, stalls });
    response.expect("the headers are valid")
}

struct AnswerBody {
    data: Option<Bytes>,
    stalls: bool,
}

impl Body for AnswerBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        match self.data.take() {
            None if self.stalls => Poll::Pending,
            data => Poll::Ready(data.map(Frame::data).map(Ok)),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_none() && !self.stalls
    }
}
