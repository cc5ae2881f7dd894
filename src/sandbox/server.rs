//! The sandbox's HTTP: both versions on one port, TLS, and the ways to end an answer badly.

use std::cell::Cell;
use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Method, Request, Response};
use http_body_util::{BodyExt, Either, Full, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper_util::rt::tokio::{TokioIo, TokioLocalExecutor};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime;
use tokio::sync::Notify;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;

use super::behaviour::{Behaviour, Ending};
use super::payments::{Dialect, Payments};
use super::stripe;
use crate::listener::{accept, acceptor, listen};

pub(super) const PAYMENTS_PATH: &str = "/payments";
const HEALTH_PATH: &str = "/health";
const LARGEST_REQUEST_BYTES: usize = 16 << 20;

type Frames = stream::LocalBoxStream<'static, Result<Frame<Bytes>, Infallible>>;
type AnswerBody = Either<Full<Bytes>, StreamBody<Frames>>;

/// Serves on a new thread until `stopped`.
pub(super) fn spawn(
    payments: Arc<Payments>,
    stopped: impl Future<Output = ()> + Send + 'static,
) -> io::Result<(SocketAddr, JoinHandle<()>)> {
    let tls = payments.options.tls.as_ref();
    let tls = tls.map(|tls| acceptor(&tls.certificate, &tls.key, tls.offers_http2));
    let tls = tls.transpose()?;
    let runtime = runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let listener = {
        let _entered = runtime.enter();
        listen(payments.options.listen)
    };
    let listener = match listener {
        Ok(listener) => listener,
        Err(error) => {
            // A plain drop panics if the caller is itself asynchronous.
            runtime.shutdown_background();
            return Err(error);
        }
    };
    let address = listener.local_addr()?;
    let thread = thread::Builder::new().name("sandbox".into());
    let thread = thread.spawn(move || {
        let accept = async {
            loop {
                let stream = accept(&listener).await;
                spawn_local(attend(payments.clone(), tls.clone(), stream));
            }
        };
        LocalSet::new().block_on(&runtime, async {
            tokio::select! {
                () = stopped => {}
                () = accept => {}
            }
        });
        payments.flush();
    })?;
    Ok((address, thread))
}

/// What the calls on one connection share.
struct Link {
    payments: Arc<Payments>,
    reset: Notify,
    /// Each unanswered call holds a clone.
    last_answer: Rc<Cell<Instant>>,
}

async fn attend(payments: Arc<Payments>, tls: Option<TlsAcceptor>, mut stream: TcpStream) {
    payments.state().connections += 1;
    let link = Rc::new(Link {
        payments,
        reset: Notify::new(),
        last_answer: Rc::new(Cell::new(Instant::now())),
    });
    let negotiate = async {
        stream.set_nodelay(true)?;
        if let Some(tls) = tls {
            let stream = tls.accept(&mut stream).await?;
            let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
            return link.clone().serve(stream, is_http2).await;
        }
        let mut start = [0; 3];
        stream.peek(&mut start).await?;
        link.clone().serve(&mut stream, &start == b"PRI").await
    };
    tokio::select! {
        biased;
        served = negotiate => {
            if let Err(error) = served {
                tracing::debug!("a connection to the sandbox failed: {error}");
            }
        }
        () = link.reset.notified() => drop(stream.set_zero_linger()),
        () = link.idle_for(link.payments.options.idle_timeout) => {}
    }
}

impl Link {
    async fn serve(
        self: Rc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        is_http2: bool,
    ) -> io::Result<()> {
        let (stream, max_streams) = (TokioIo::new(stream), self.payments.options.max_streams);
        let service = hyper::service::service_fn(move |request| self.clone().respond(request));
        let served = if is_http2 {
            let mut builder = http2::Builder::new(TokioLocalExecutor::new());
            builder.max_concurrent_streams(max_streams);
            builder.serve_connection(stream, service).await
        } else {
            let builder = http1::Builder::new();
            builder.serve_connection(stream, service).await
        };
        served.map_err(io::Error::other)
    }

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
    let body = behaviour.body.unwrap_or(Bytes::from_static(b"{}"));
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
    let body = if behaviour.ending == Ending::HalfBody {
        let half = stream::iter([Ok(Frame::data(body.slice(..body.len() / 2)))]);
        Either::Right(StreamBody::new(half.chain(stream::pending()).boxed_local()))
    } else {
        Either::Left(Full::new(body))
    };
    response.body(body).expect("the headers are valid")
}
